"""A look at some of the training images, to choose what a whole store shares."""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from hiergraph.pipeline.errors import HiergraphError
from hiergraph.pipeline.images.decoding import Content, Decoder, Raster, Shape
from hiergraph.pipeline.images.pixels import PixelFormat, opaque_value
from hiergraph.pipeline.images.ranges import fit_ranges, sample_windows, usual_range
from hiergraph.pipeline.sources.samples import TRAIN, Samples

_IMAGES = 128
_ENOUGH_IMAGES, _ENOUGH_VALUES = 16, 200_000_000


@dataclass(frozen=True)
class Glance:
    """What is kept of one image."""

    shape: Shape
    channels: int
    has_alpha: bool
    """Whether its file calls the last channel transparency."""
    translucent: float
    """The share of pixels where that channel is neither clear nor opaque."""
    windows: np.ndarray | None
    """Some of its values, if they are deeper than 8 bits."""
    is_float: bool


def training_choice(samples: Samples, count: int = _IMAGES) -> Samples:
    """Some training samples, seeded, in an order of which any start is a fair choice too."""
    training = np.flatnonzero(samples.table["split"] == TRAIN)
    return samples.take(np.random.RandomState(0).permutation(training)[:count])


def look_at(contents: Iterable[Content], decoder: Decoder) -> list[Glance]:
    """Unreadable files are passed over: the build lists them. Of huge images, few are read."""
    glances, values = [], 0
    for content in contents:
        with suppress(HiergraphError):
            raster = decoder(content)
            glances.append(_glance(raster))
            values += raster.values.size
        if len(glances) >= _ENOUGH_IMAGES and values >= _ENOUGH_VALUES:
            break
    return glances


def fit_pixel_format(glances: Sequence[Glance], rgb_bands: Sequence[int] | None) -> PixelFormat:
    """The commonest number of bands, and their ranges."""
    # Many writers call any fourth band alpha. True transparency is mostly clear or opaque.
    shares = [glance.translucent for glance in glances if glance.has_alpha]
    alpha_is_a_band = sum(shares) > len(shares) / 2 or 4 in (rgb_bands or ())

    def bands_of(glance: Glance) -> int:
        count = glance.channels - (glance.has_alpha and not alpha_is_a_band)
        return 3 if count == 1 else count

    counts = Counter(map(bands_of, glances))
    bands = max(counts, key=lambda count: (counts[count], count), default=3)
    rgb = list(rgb_bands or (1, 2, min(3, bands)))
    if glances and max(rgb) > bands:
        raise HiergraphError(
            f"--rgb-bands asks for band {max(rgb)}, and the images have {bands}, counted from 1."
        )
    alike = [glance for glance in glances if bands_of(glance) == bands]
    deep = [
        glance.windows[:, :-1] if glance.has_alpha and not alpha_is_a_band else glance.windows
        for glance in alike
        if glance.windows is not None
    ]
    is_float = any(glance.is_float for glance in alike)
    ranges = fit_ranges(deep, bands, is_float) if deep else None
    if ranges and len(deep) <= len(alike) / 2 and np.min(ranges) > 0:
        with suppress(ValueError):  # 8-bit images are not stretched, so neither are a few others
            ranges = [usual_range(np.array(ranges))] * bands
    return PixelFormat(bands, rgb, ranges)


def _glance(raster: Raster) -> Glance:
    values, translucent = raster.values, 0.0
    if has_alpha := raster.alpha and raster.format != "array":
        alpha = values[..., -1]
        if alpha.min() != alpha.max():
            translucent = float(np.mean((alpha != 0) & (alpha != opaque_value(alpha.dtype))))
    windows = None if values.dtype == np.uint8 else sample_windows(values)
    is_float = values.dtype.kind == "f"
    return Glance(raster.shape, values.shape[2], has_alpha, translucent, windows, is_float)
