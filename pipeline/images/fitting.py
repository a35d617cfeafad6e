"""The choices that an encoder makes from the data, before any image is encoded."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod
from typing import TYPE_CHECKING, cast

import numpy as np

from hiergraph.pipeline.errors import HiergraphError
from hiergraph.pipeline.images.columns import PAPER
from hiergraph.pipeline.images.compact import POSITION, SMALL_AREA, Layout
from hiergraph.pipeline.images.mask_classes import find_classes
from hiergraph.pipeline.images.pixels import PixelFormat
from hiergraph.pipeline.images.settings import (
    DEFAULT_SEGMENTS,
    DEFAULT_SIZE_WITH_MASKS,
    GraphSettings,
)
from hiergraph.pipeline.images.survey import fit_pixel_format, look_at, training_choice
from hiergraph.pipeline.images.views import views_for_all_turns
from hiergraph.pipeline.limits import MAX_SEGMENTS
from hiergraph.pipeline.sources.samples import Samples

if TYPE_CHECKING:
    from hiergraph.pipeline.images.encoder import GraphEncoder

_JPEG_SUFFIXES = (".jpg", ".jpeg", ".jfif", ".jpe")
_SEGMENTS_PER_SIDE = 2.4
"""With masks, per pixel of the side of a square of the image's area: 1,000 at 480 x 360."""


def fit(encoder: "GraphEncoder", samples: Samples) -> "GraphEncoder":
    """An encoder that is like a store keeps that store's choices."""
    _check_masks(encoder, samples)
    if samples.masks and not encoder.is_like_a_store:
        encoder = _with_masks(encoder, samples)
    glances = look_at(training_choice(samples).contents(), encoder.decoder)
    shapes = [encoder.shape_for(*glance.shape) for glance in glances]
    areas = [prod(shape) for shape in shapes] or [SMALL_AREA + 1]
    typical = float(np.median(areas))
    settings = replace(encoder.settings, parameters=encoder.maker.parameters)  # typed, not text
    if settings.segments is None:
        suited = min(float(f"{_SEGMENTS_PER_SIDE * typical**0.5:.2g}"), MAX_SEGMENTS)
        settings = replace(settings, segments=round(suited) if samples.masks else DEFAULT_SEGMENTS)
    if settings.mirror is None:
        settings = replace(settings, mirror=(samples.benchmark or "").startswith("cifar"))
    only_jpegs = all(file.lower().endswith(_JPEG_SUFFIXES) for file in samples.files)
    encoder = replace(encoder, settings=settings, typical_pixels=typical, only_jpegs=only_jpegs)
    encoder = replace(encoder, notices=[*encoder.notices, *_tell_of_turns(settings, shapes)])
    if encoder.is_like_a_store:
        return encoder

    pixels = fit_pixel_format(glances, encoder.rgb_bands)
    encoder = replace(encoder, pixel_format=pixels, notices=[*encoder.notices, *_tell_of(pixels)])
    return with_layout(encoder, areas)


def with_layout(encoder: "GraphEncoder", areas: Sequence[float]) -> "GraphEncoder":
    """The encoder that packs features compactly, for images of about these areas once resized."""
    # An image that was not looked at may be larger, but not so large that a count overflows.
    small = max(areas) <= SMALL_AREA and max(encoder.shape_for(2**15, 2**15)) < 256
    # The paper's columns are rounded only among the rich ones, which would double a store's size.
    ours = encoder.our_columns
    rounded = ours.intersection(POSITION) if ours.issubset(PAPER) else ours
    bounded = {column for columns in encoder.added_sets.values() for column in columns}
    return replace(encoder, layout=Layout.plan(encoder.columns, rounded, bounded, small))


def _check_masks(encoder: "GraphEncoder", samples: Samples) -> None:
    settings = encoder.settings
    if encoder.is_like_a_store and bool(samples.masks) != bool(encoder.mask_format):
        labelled = "masks, and these have none" if encoder.mask_format else "no masks, and these do"
        raise HiergraphError(f"The images that --like stands for had {labelled}.")
    if not samples.masks and (settings.ignore or settings.classes):
        raise HiergraphError(
            "--ignore and --classes describe masks, and these images have none. Pass --masks."
        )


def _with_masks(encoder: "GraphEncoder", samples: Samples) -> "GraphEncoder":
    lists = cast(list[Sequence[str] | None], [encoder.settings.ignore, encoder.settings.classes])
    found, notices = find_classes(samples.masks, *lists)
    return replace(encoder, longest=DEFAULT_SIZE_WITH_MASKS, mask_format=found, notices=notices)


def _tell_of_turns(settings: GraphSettings, shapes: Sequence[tuple[int, int]]) -> list[str]:
    needed = max((views_for_all_turns(shape, bool(settings.mirror)) for shape in shapes), default=0)
    if not settings.turn or settings.views >= needed:
        return []
    return [f"--views {settings.views} leaves out turns. For all of them, pass --views {needed}."]


def _tell_of(pixels: PixelFormat) -> list[str]:
    notices = []
    if pixels.measures_bands:
        shown = ", ".join(map(str, pixels.rgb_bands))
        notices.append(
            f"All {pixels.bands} bands give features. Bands {shown} are segmented and drawn; "
            "--rgb-bands chooses them."
        )
    if pixels.ranges:
        distinct = dict.fromkeys(f"{low:g} to {high:g}" for low, high in pixels.ranges)
        ranges = next(iter(distinct)) if len(distinct) == 1 else "each band's range in training"
        notices.append(f"Pixel values are scaled from {ranges}.")
    return notices
