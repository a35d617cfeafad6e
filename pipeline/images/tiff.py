"""TIFF files with many bands, many bits or many pages, which tifffile reads and Pillow does not."""

from collections.abc import Callable
from typing import IO, Any, NamedTuple

import numpy as np
from tifffile import EXTRASAMPLE, PHOTOMETRIC, TiffFile

_PLAIN = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.RGB)
_ALPHAS = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)
_FEW_BANDS = 16


class Tiff(NamedTuple):
    values: np.ndarray
    """H x W x bands."""
    alpha: bool
    orientation: int


def read_tiff(
    file: IO[bytes], pages_are_bands: bool, check_size: Callable[[int, int, int], None]
) -> Tiff | None:
    """None for an ordinary picture, whose palette or colour space Pillow knows how to read."""
    with TiffFile(file) as tiff:
        first: Any = tiff.pages.first
        series: Any = tiff.series[0]
        pages: list[Any] = [page for page in tiff.pages if not _is_a_reduction(page, first)]
        count = max(len(pages), series.size // first.size, first.imagedepth)
        orientation = int(first.tags.valueof("Orientation", 1))
        if first.dtype is None or first.dtype.kind not in "buif":
            raise ValueError(f"its pixels are {first.dtype}; save them as real numbers")
        height, width, bands = first.imagelength, first.imagewidth, first.samplesperpixel

        if count > 1 and _is_an_array_with_bands_last(series):
            check_size(*series.shape)
            return Tiff(series.asarray(), False, orientation)
        if count > 1:
            channels = series.shape[series.axes.index("C")] if "C" in series.axes else 1
            alike = len(pages) == count and all(page.shape == first.shape for page in pages)
            if not (alike and (pages_are_bands or channels == count)):
                raise ValueError(
                    f"it has {count} pages. Save the one that you want on its own or, if they "
                    "are the bands of one image, choose three to segment with --rgb-bands"
                )
        alpha = count == 1 and bands in (2, 4) and any(e in _ALPHAS for e in first.extrasamples)
        colours = 3 if first.photometric == PHOTOMETRIC.RGB else 1
        is_ordinary = first.dtype in (np.uint8, np.bool_) and bands == colours + alpha
        if count == 1 and (is_ordinary or first.photometric not in _PLAIN):
            return None
        check_size(height, width, bands * count)
        values = np.dstack([_bands_last(page) for page in pages])
        if first.photometric == PHOTOMETRIC.MINISWHITE:
            values = -values if values.dtype.kind == "f" else ~values
        return Tiff(values, alpha, orientation)


def _bands_last(page: Any) -> np.ndarray:
    values = page.asarray()
    return np.moveaxis(values, 0, -1) if page.axes.startswith("S") else values


def _is_a_reduction(page: Any, first: Any) -> bool:
    """Whether the page is a smaller copy of the first, as in a pyramid, or marks its valid area."""
    if page.offset == first.offset:
        return False
    scale = page.imagewidth / first.imagewidth
    is_smaller_copy = scale < 0.75 and abs(page.imagelength - scale * first.imagelength) < 2
    return bool(page.is_reduced or page.is_mask or is_smaller_copy)


def _is_an_array_with_bands_last(series: Any) -> bool:
    """`tifffile.imwrite` saves an H x W x C array as H pages of W x C, and notes its shape."""
    if series.kind != "shaped" or series.axes not in ("QYX", "YXC"):
        return False
    height, width, bands = series.shape
    return height == width != bands or (bands <= _FEW_BANDS and bands < min(height, width))
