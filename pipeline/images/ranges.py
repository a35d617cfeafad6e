"""The range of a store's deep pixels: the values that become black and white."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

Range = list[float]
"""[low, high): low becomes 0, and high would become 256."""

_WINDOW_VALUES = 12_000
_LEAST_LEVELS = 16
_TAIL = 1e-4
_NO_DATA = (-99999, -32768, -32767, -9999, -999, 0, 9999, 32767, 65535)


def sample_windows(values: np.ndarray) -> np.ndarray:
    """N x bands x 9: evenly spaced 3 x 3 windows of an image, with NaN as minus infinity."""
    height, width, bands = values.shape
    if min(height, width) < 3:
        values = np.pad(values, [(1, 1), (1, 1), (0, 0)], mode="edge")
    step = int(np.ceil(np.sqrt(height * width * bands / _WINDOW_VALUES)))
    windows = sliding_window_view(values, (3, 3), (0, 1))[::step, ::step]
    found = windows.reshape(-1, bands, 9).astype(np.float64)
    return np.where(np.isnan(found), -np.inf, found)


def fit_ranges(windows: Sequence[np.ndarray], bands: int, is_float: bool) -> list[Range]:
    """A range for each band, from `sample_windows` of the training images.

    Bands share one, which keeps their balance, but for any that would fill under a quarter of it.
    """
    own = [
        _bounds(np.concatenate([w[:, min(band, w.shape[1] - 1)] for w in windows]))
        for band in range(bands)
    ]
    joint = min(low for low, _ in own), max(high for _, high in own)
    wide = [bounds for bounds in own if _fills_a_quarter(bounds, joint)] or own
    shared = min(low for low, _ in wide), max(high for _, high in wide)
    chosen = (shared if b in wide and _fills_a_quarter(b, shared) else b for b in own)
    return [_rounded(low, high, is_float) for low, high in chosen]


def _fills_a_quarter(part: tuple[float, float], whole: tuple[float, float]) -> bool:
    return 4 * (part[1] - part[0]) >= whole[1] - whole[0]


def usual_range(values: np.ndarray) -> Range:
    """For a deep image among 8-bit ones: the first customary range that holds it."""
    finite = values[np.isfinite(values)]
    low, high = finite.min(initial=0), finite.max(initial=0)
    if values.dtype.kind == "f" and low >= -0.01 and high <= 1.01:
        return [0, 1]
    for top in (2**8, 2**12, 2**16):
        if low >= 0 and high < top:
            return [0, top]
    raise ValueError(
        f"its pixels run from {low} to {high}, where 8-bit ones are expected; scale them to "
        "0 to 255, or to 0 to 1"
    )


def _bounds(windows: np.ndarray) -> tuple[float, float]:
    """One band's least and greatest value, hot pixels and no-data marks apart."""
    centres = windows[:, 4][np.isfinite(windows[:, 4])]
    medians = np.partition(windows, 4, axis=1)[:, 4]  # no lone pixel survives a median
    for values in (medians[np.isfinite(medians)], centres):  # nor does a thin line, on its own
        if len(values):
            low, high = np.quantile(_without_marks(values), [_TAIL, 1 - _TAIL], method="nearest")
            if low < high:
                margin = (high - low) / 4  # a median also blunts true peaks
                near = centres[(centres >= low - margin) & (centres <= high + margin)]
                return float(near.min(initial=low)), float(near.max(initial=high))
    return (float(centres[0]),) * 2 if len(centres) else (0.0, 0.0)


def _without_marks(values: np.ndarray) -> np.ndarray:
    """Drop an extreme value that stands alone, far from all the others.

    One that is not a usual mark for missing data may be a flat object, so it must be farther.
    """
    levels = np.unique(values)
    for _ in range(4):
        if len(levels) <= _LEAST_LEVELS:
            break
        core = levels[-2] - levels[1]
        gaps = [abs(levels[end] - levels[next_in]) for end, next_in in ((0, 1), (-1, -2))]
        drop_low, drop_high = (
            gap > core * (1 if levels[end] in _NO_DATA else 3)
            for end, gap in zip((0, -1), gaps, strict=True)
        )
        levels = levels[int(drop_low) : len(levels) - int(drop_high)]
    return values[(values >= levels[0]) & (values <= levels[-1])]


def _rounded(low: float, high: float, is_float: bool) -> Range:
    """A customary range if the values fill enough of it, or else their own.

    A deep copy of 8-bit images then gives those images again.
    """
    customary = [[0, 1], [-1, 1]] if is_float else []
    for bottom, top in [*customary, *([0, 2**bits] for bits in range(8, 17))]:
        holds = bottom <= low and (high <= top if top == 1 else high < top)
        least_share = 1 / 4 if (bottom, top) in ((0, 1), (0, 256)) else 1 / 2  # as 8-bit files are
        if holds and high - low >= least_share * (top - bottom):
            return [bottom, top]
    return [low, high if is_float and high > low else high + 1]
