"""How much room a graph takes in a store."""

from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np

from hiergraph.pipeline.errors import HiergraphError
from hiergraph.pipeline.images.pictures import pack_labels, pack_trees
from hiergraph.pipeline.images.survey import training_choice
from hiergraph.pipeline.sources.samples import Samples

if TYPE_CHECKING:
    from hiergraph.pipeline.images.encoder import GraphEncoder

_PART_BYTES = 40_000_000
_REGIONS_PER_SEGMENT = 2.36  # as on CIFAR-10
_TRIAL_IMAGES, _TRIAL_PIXELS = 32, 1_500_000


def part_size(encoder: "GraphEncoder") -> int:
    """A power of two, so that a small change in the data seldom moves a sample to another part."""
    fitting = max(_PART_BYTES // _rough_bytes(encoder), 1)
    return min(1024, 2 ** (fitting.bit_length() - 1))


def expected_bytes(encoder: "GraphEncoder", samples: Samples) -> int:
    """From a trial on a few images: no formula knows their regions, or how well they compress."""
    from numcodecs import Zstd

    count = int(np.clip(_TRIAL_PIXELS // encoder.typical_pixels, 4, _TRIAL_IMAGES))
    chosen, pictures = training_choice(samples, count), []
    for file, content in zip(chosen.table["file"], chosen.contents(), strict=True):
        with suppress(HiergraphError):  # the build will say what is wrong, and with which sample
            pictures.append(
                encoder.encode(content, mask=chosen.masks[file] if chosen.masks else None)
            )
    if not pictures:
        return _rough_bytes(encoder)
    arrays = pack_trees(pictures)
    if encoder.mask_format:
        arrays |= pack_labels(pictures, len(encoder.mask_format.classes))
    compressed = sum(len(Zstd(1).encode(array)) for array in arrays.values() if array.size)
    return (len(arrays["parent"]) * _feature_bytes(encoder) + compressed) // len(pictures)


def _rough_bytes(encoder: "GraphEncoder") -> int:
    classes = len(encoder.mask_format.classes) if encoder.mask_format else 0
    regions = _REGIONS_PER_SEGMENT * encoder.maker.segments
    return int(regions * (_feature_bytes(encoder) + 4 * classes) + 3 * encoder.typical_pixels)


def _feature_bytes(encoder: "GraphEncoder") -> int:
    if not encoder.layout:
        return 4 * len(encoder.columns)
    widths = encoder.layout.widths
    return 2 * (sum(widths.values()) + widths["x32"])
