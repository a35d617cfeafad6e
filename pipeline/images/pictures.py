"""An encoded image, and the arrays of a part that holds many."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from hiergraph.pipeline.images.stored import join_pairs
from hiergraph.pipeline.images.tree import RegionTree
from hiergraph.pipeline.store.layout import Arrays, pixel_grids

PICTURE_ARRAYS = ("x", "parent", "ptr", "shape", "superpixels", "image")


class Picture(NamedTuple):
    image: np.ndarray
    """H x W x 3 uint8: what was segmented."""
    tree: RegionTree
    file_shape: tuple[int, int] | None = None
    """The upright image's height and width before resizing. A store does not keep them."""
    counts: np.ndarray | None = None
    """Regions x classes: pixels of the mask, at its own size."""
    mask: np.ndarray | None = None
    """H x W int16: each pixel's class, or -1."""


def join(pieces: Iterable[np.ndarray], dtype: type | np.dtype, *row: int) -> np.ndarray:
    """`np.concatenate`, of no pieces too."""
    return np.concatenate([np.empty((0, *row), dtype), *pieces], dtype=dtype, casting="unsafe")


def pack_trees(pictures: Sequence[Picture]) -> Arrays:
    """Regions are numbered in the narrowest type that holds every number in the part."""
    trees = [picture.tree for picture in pictures]
    sizes = [len(tree.parent) for tree in trees]
    narrow = np.min_scalar_type(max(sizes, default=1) - 1)
    pairs = join_pairs([tree.pairs for tree in trees])
    return {
        "parent": join((tree.parent for tree in trees), narrow),
        "ptr": np.cumsum([0, *sizes], dtype=np.int64),
        "pairs": pairs["pairs"].astype(narrow),
        "pair_ptr": pairs["pair_ptr"],
        "shape": np.array([tree.superpixels.shape for tree in trees], np.int32).reshape(-1, 2),
        "superpixels": join(
            (tree.superpixels.ravel() for tree in trees), np.promote_types(narrow, np.uint16)
        ),
        "image": join((picture.image.reshape(-1, 3) for picture in pictures), np.uint8, 3),
    }


def pack_labels(pictures: Sequence[Picture], classes: int) -> Arrays:
    """Nothing, if a picture was encoded with no mask."""
    counts = [picture.counts for picture in pictures if picture.counts is not None]
    if len(counts) < len(pictures):
        return {}
    return {
        "counts": join(counts, np.int32, classes),
        "mask": join((np.ravel(p.mask) for p in pictures if p.mask is not None), np.int16),
        "y": np.array([of_image[-1].argmax() for of_image in counts], np.int64),
    }


def unpack_picture(arrays: Arrays, row: int) -> Picture:
    """One sample of a part's expanded `PICTURE_ARRAYS`, with its labels if they were read."""

    def grid(name: str) -> np.ndarray:
        return next(pixel_grids(arrays, name, np.array([row])))

    regions = slice(*arrays["ptr"][row : row + 2])
    superpixels = grid("superpixels").astype(np.int32)
    return Picture(
        grid("image"),
        RegionTree(arrays["x"][regions], arrays["parent"][regions], superpixels),
        counts=arrays["counts"][regions] if "counts" in arrays else None,
        mask=grid("mask") if "mask" in arrays else None,
    )
