"""Masks: reading one, counting its pixels by region, and painting one from regions' classes."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from PIL import Image

from hiergraph.pipeline.errors import reading
from hiergraph.pipeline.images.decoding import Content, Decoder, Shape
from hiergraph.pipeline.images.pixels import opaque_value
from hiergraph.pipeline.images.subtrees import add_up
from hiergraph.pipeline.images.tree import RegionTree
from hiergraph.pipeline.images.views import View
from hiergraph.pipeline.jit import kernel

IGNORED = -1
GREY = 0x010101
"""A colour is held as the number 0xRRGGBB, so a grey is its level times this."""
_MANY_STRAYS = 8

Coding = Literal["number", "grey", "colour"]


class Mask:
    """One mask's values, kept as runs along its rows, which makes them quick to list and map."""

    def __init__(self, content: Content) -> None:
        raster = Decoder(keeps_palette=True)(content)
        self.name, self.shape, self.palette = raster.name, raster.shape, raster.palette
        self.is_jpeg = raster.format in ("JPEG", "MPO")
        with reading(self.name):
            plane, self.is_coloured = _one_plane(raster.values, raster.alpha)
        flat = plane.ravel()
        cuts = np.concatenate(([0], (flat[1:] != flat[:-1]).nonzero()[0] + 1, [len(flat)]))
        self._lengths, firsts = cuts[1:] - cuts[:-1], flat[cuts[:-1]]
        values = np.unique(firsts)
        self._runs = values.searchsorted(firsts)
        self.numbers: np.ndarray = values.astype(np.int64)
        """The distinct values, in order: numbers, places in the palette, or colours."""

    def values(self, coding: Coding) -> np.ndarray:
        """What each of `numbers` stands for under this coding."""
        if coding == "number":
            return self.numbers
        colours = self.numbers if self.is_coloured else self.numbers * GREY
        colours = colours if self.palette is None else _packed(self.palette[self.numbers])
        return colours // GREY if coding == "grey" else colours

    def mapped(self, targets: np.ndarray) -> np.ndarray:
        """H x W, with each of `numbers` replaced by its target."""
        return targets[self._runs].repeat(self._lengths).reshape(self.shape)

    def smear(self) -> str | None:
        """Why its values seem to be blends of the true ones, if they do."""
        count = len(self.numbers)
        if self.is_jpeg and count > 1 and self.numbers.tolist() != [0, 255]:
            return f"it is a JPEG, which has smeared its classes into {count:,} values"
        spans_bytes = count > 3 and self.numbers[-2] > 127 and self.numbers[-1] == 255
        if count <= _MANY_STRAYS and not spans_bytes:
            return None
        # A true class has much of its area in long runs. A blend is a pixel or two wide.
        areas = np.bincount(self._runs, self._lengths)
        strays = np.bincount(self._runs, self._lengths * (self._lengths > 3)) < areas / 4
        are_many = strays.sum() >= max(_MANY_STRAYS, count / 2)
        if (are_many or strays[1:-1].all()) and areas[strays].sum() < areas.sum() / 2:
            return f"JPEG or smooth resizing has smeared its classes into {count:,} values"
        return None


@dataclass(frozen=True)
class MaskFormat:
    """How the values in a store's masks stand for its classes."""

    coding: Coding
    values: list[int]
    labels: list[int]
    """The class of each value, or `IGNORED`."""
    classes: list[str]
    numbers: list[int]
    """What each class is in a painted mask."""
    colours: list[int]

    @cached_property
    def _label_of(self) -> dict[int, int]:
        return dict(zip(self.values, self.labels, strict=True))

    def read(self, content: Content, shape: Shape) -> np.ndarray:
        """H x W int16: the class of each pixel of a mask whose image has this shape."""
        mask = Mask(content)
        values = mask.values(self.coding).tolist()
        unknown = [value for value in values if value not in self._label_of]
        with reading(mask.name):
            if mask.shape != shape:
                raise ValueError(
                    f"this mask is {mask.shape[1]} x {mask.shape[0]}, and its image "
                    f"is {shape[1]} x {shape[0]}; give them one size"
                )
            if (unknown or mask.is_jpeg) and (smear := mask.smear()):
                raise ValueError(
                    f"this mask is spoilt: {smear}. Export the labels again as PNG, "
                    "and resize them only by nearest neighbour"
                )
            if unknown:
                raise ValueError(
                    f"this mask has the value {spell(unknown[0], self.coding)}, which "
                    "is no class; add it to --classes or to --ignore"
                )
        return mask.mapped(np.array([self._label_of[value] for value in values], np.int16))

    def paint(self, superpixels: np.ndarray, classes: np.ndarray, shape: Shape) -> Image.Image:
        """Each pixel of a mask of this shape gets the class of the leaf that counted it."""
        rows, columns = map(_cells, shape, superpixels.shape)
        numbers = np.array(self.numbers, np.min_scalar_type(max(self.numbers)))
        image = Image.fromarray(numbers[classes][superpixels].take(rows, 0).take(columns, 1))
        if numbers.dtype == np.uint8:
            palette = np.zeros((256, 3), np.uint8)
            palette[numbers] = np.array(self.colours)[:, None] >> [16, 8, 0] & 255
            image.putpalette(palette.tobytes())
        return image


def spell(value: int, coding: Coding) -> str:
    return f"#{value:06x}" if coding == "colour" else str(value)


def count_by_region(labels: np.ndarray, classes: int, tree: RegionTree, view: View) -> np.ndarray:
    """Regions x classes: pixels at the mask's own size, each under the leaf that covers it."""
    row_starts, column_starts = (
        np.searchsorted(_cells(full, stored), np.arange(stored + 1))
        for full, stored in zip(labels.shape, tree.superpixels.shape, strict=True)
    )
    counts = np.zeros((len(tree.parent), classes))
    rows, columns = (np.ascontiguousarray(places) for places in view[:2])
    superpixels = view.transposed(tree.superpixels)
    _count(labels, superpixels, rows, columns, row_starts, column_starts, counts)
    add_up(counts, tree.parent)
    return counts.astype(np.int32)


def at_stored_size(labels: np.ndarray, view: View) -> np.ndarray:
    """The view of a mask, resized by nearest neighbour."""
    sides = zip(view[:2], labels.shape, strict=True)
    rows, columns = (_cells(len(at), full)[at] for at, full in sides)
    return view._replace(rows=rows, columns=columns).of(labels)


def _cells(length: int, cells: int) -> np.ndarray:
    """The cell that holds each pixel's centre, where a side is cut into equal cells."""
    return (2 * np.arange(length) + 1) * cells // (2 * length)


@kernel
def _count(
    labels: np.ndarray,
    superpixels: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    row_starts: np.ndarray,
    column_starts: np.ndarray,
    counts: np.ndarray,
) -> None:
    """A view's pixel shows one of the stored image, which covers a block of the mask."""
    for y in range(len(rows)):
        for mask_y in range(row_starts[rows[y]], row_starts[rows[y] + 1]):
            for x in range(len(columns)):
                for mask_x in range(column_starts[columns[x]], column_starts[columns[x] + 1]):
                    label = labels[mask_y, mask_x]
                    if label != IGNORED:
                        counts[superpixels[y, x], label] += 1


def _packed(colours: np.ndarray) -> np.ndarray:
    red, green, blue = (colours[..., channel].astype(np.int64) for channel in range(3))
    return red << 16 | green << 8 | blue


def _one_plane(values: np.ndarray, has_alpha: bool) -> tuple[np.ndarray, bool]:
    """H x W whole numbers, and whether they are colours. What is transparent counts as black."""
    if has_alpha:
        values, alpha = values[..., :-1], values[..., -1:]
        if (alpha != opaque_value(alpha.dtype)).any():
            values = values * (alpha > 0) if values.any() else alpha
    if values.dtype.kind == "f" and not (np.isfinite(values).all() and (values % 1 == 0).all()):
        raise ValueError("a mask must hold whole numbers")
    if values.shape[2] == 1 or (values.shape[2] == 3 and (values == values[..., :1]).all()):
        return values[..., 0], False
    if values.shape[2] != 3 or values.min() < 0 or values.max() > 255:
        raise ValueError(
            f"a mask must have one band or 8-bit colours, not {values.shape[2]} of {values.dtype}"
        )
    return _packed(values), True
