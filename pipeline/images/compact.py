"""Features in about two bytes a column: which column is kept how, and the kernels both ways."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from hiergraph.pipeline.jit import inlined, kernel
from hiergraph.pipeline.store.layout import Arrays

ARRAYS = ("x_fixed", "x16", "x32")
POSITION = ("mean_x", "mean_y")
SMALL_AREA = 2048
"""Float16 holds every whole number up to this, and so any count of a small image's pixels."""

# For a column with known bounds, 65,536 even steps leave about a twentieth of float16's error. That
# matters to a model that takes raw features, and in a column that varies little about its mean.
_STEPS = {
    r"mean_(red|green|blue)|dissimilarity|edge_mean|lab_mean_l": 2.0**-8,
    r"lbp_mean": 2.0**-11,
    r"homogeneity|energy|solidity|eccentricity|lbp_share|correlation": 2.0**-15,
}
_LOWEST_CORRELATION = -1 + 2.0**-15  # so that 1, which is common, is exact
_STEPS_IF_SMALL = {**_STEPS, "edge_sum": 255.0}
_WIDE_IF_SMALL = r"^mean_[xy]|altitude|contrast|perimeter|_sum"
_WIDE = _WIDE_IF_SMALL + r"|colour_cube|area|outline_(left|right|top|bottom|euler|hu)"


@dataclass(frozen=True)
class Layout:
    """Where each column stands in `x_fixed`, `x16` and `x32`, laid side by side."""

    steps: list[float]
    """What one unit is worth in each column of `x_fixed`."""
    lows: list[float]
    """What 0 stands for there."""
    halves: int
    """The width of `x16`."""
    places: list[int]
    squared: list[int]
    """The columns that are the square of what stands in their place."""
    pos: list[int]
    """The places of the centroid's x and y."""

    @classmethod
    def plan(
        cls, columns: Sequence[str], ours: Collection[str], bounded: Collection[str], small: bool
    ) -> "Layout":
        """`ours` are built-in columns that may be rounded, and `bounded` others that fit float16.

        Nothing is assumed of the rest, so a plug-in's values are kept exactly.
        """
        sources = [_source_of(name) if name in ours else name for name in columns]
        kept = list(dict.fromkeys(sources))
        steps = {
            name: step
            for name in kept
            for pattern, step in (_STEPS_IF_SMALL if small else _STEPS).items()
            if name in ours and re.search(pattern, name)
        }
        wide = _WIDE_IF_SMALL if small else _WIDE
        halves = [
            name
            for name in kept
            if name not in steps
            and (name in bounded or (name in ours and not re.search(wide, name)))
        ]
        place = {name: at for at, name in enumerate(dict.fromkeys([*steps, *halves, *kept]))}
        has_position = all(name in ours for name in POSITION)
        return cls(
            list(steps.values()),
            [_LOWEST_CORRELATION if "correlation" in name else 0 for name in steps],
            len(halves),
            [place[source] for source in sources],
            [at for at, name in enumerate(columns) if name in ours and "asm_" in name],
            [place[name] for name in POSITION] if has_position else [len(kept), len(kept) + 1],
        )

    @property
    def has_position(self) -> bool:
        """Whether the centroid is among the columns."""
        return self.pos[0] in self.places

    @property
    def widths(self) -> dict[str, int]:
        """Of each array. One with no columns is not stored."""
        narrow = len(self.steps) + self.halves
        widths = len(self.steps), self.halves, max(self.places + self.pos) + 1 - narrow
        return dict(zip(ARRAYS, widths, strict=True))

    def compact(self, x: np.ndarray) -> Arrays:
        """Each value is rounded on its own, so a graph's do not depend on the others in its part.

        Unless `has_position`, the centroid follows the columns in `x`.
        """
        columns = self.places if self.has_position else [*self.places, *self.pos]
        sources = np.unique(columns, return_index=True)[1].astype(np.uint32)
        steps, lows = np.array([self.steps, self.lows], np.float32)
        fixed, halves, wide = _narrow(x, sources, 1 / steps, lows, self.halves)
        arrays = zip(ARRAYS, (fixed, halves.view(np.float16), wide), strict=True)
        return {name: array for name, array in arrays if array.shape[1]}

    def restore(self, arrays: Arrays) -> np.ndarray:
        none = np.empty((len(arrays["x32"]), 0), np.uint16)
        return _widen(
            arrays.get("x_fixed", none),
            arrays.get("x16", none).view(np.uint16),
            arrays["x32"],
            np.array(self.steps, np.float32),
            np.array(self.lows, np.float32),
            np.array(self.places, np.uint32),
            np.array(self.squared, np.uint32),
        )

    def positions(self, arrays: Arrays) -> np.ndarray:
        return arrays["x32"].take(np.array(self.pos) - len(self.steps) - self.halves, 1)


def _source_of(name: str) -> str:
    """Co-occurrence at 180 degrees repeats that at 0, and ASM is the square of energy."""
    return name.replace("_180", "_0").replace("asm_", "energy_")


@kernel
def _narrow(
    x: np.ndarray, sources: np.ndarray, units: np.ndarray, lows: np.ndarray, half_columns: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Cut `x[:, sources]` into fixed-point columns, the bits of float16 ones, and the rest."""
    fixed = np.empty((len(x), len(units)), np.uint16)
    halves = np.empty((len(x), half_columns), np.uint16)
    wide = np.empty((len(x), len(sources) - len(units) - half_columns), np.float32)
    taken = np.empty(len(sources), np.float32)
    for_halves, for_wide = taken[len(units) :], taken[len(units) + half_columns :]
    for row in range(len(x)):
        for column in range(len(sources)):
            taken[column] = x[row, sources[column]]
        for column in range(len(units)):
            count = np.rint((taken[column] - lows[column]) * units[column])
            fixed[row, column] = min(max(count, 0), 65535)
        for column in range(half_columns):
            halves[row, column] = _to_half(for_halves[column])
        for column in range(wide.shape[1]):
            wide[row, column] = for_wide[column]
    return fixed, halves, wide


@kernel
def _widen(
    fixed: np.ndarray,
    halves: np.ndarray,
    wide: np.ndarray,
    steps: np.ndarray,
    lows: np.ndarray,
    places: np.ndarray,
    squared: np.ndarray,
) -> np.ndarray:
    """`np.hstack([fixed * steps + lows, halves, wide])[:, places]`, with some of it squared."""
    out = np.empty((len(wide), len(places)), np.float32)
    joined = np.empty(len(steps) + halves.shape[1] + wide.shape[1], np.float32)
    of_halves, of_wide = joined[len(steps) :], joined[len(steps) + halves.shape[1] :]
    for row in range(len(out)):
        for column in range(len(steps)):
            joined[column] = np.float32(fixed[row, column]) * steps[column] + lows[column]
        for column in range(halves.shape[1]):
            of_halves[column] = _from_half(halves[row, column])
        for column in range(wide.shape[1]):
            of_wide[column] = wide[row, column]
        for column in range(len(places)):
            out[row, column] = joined[places[column]]
        for column in squared:
            out[row, column] *= out[row, column]
    return out


# Numba has no float16. A normal one has float32's bits, less 13 of the fraction and with another
# bias in the exponent. A subnormal one is its bits times 2^-24.
_REBIAS = (127 - 15) << 23


@inlined
def _to_half(value: np.float32) -> np.int32:
    """The bits of the nearest finite float16, with ties to even."""
    size = np.float32(min(abs(value), np.float32(65504)))
    bits = size.view(np.int32)
    normal = np.int32(bits - _REBIAS + 0xFFF + (bits >> 13 & 1)) >> 13
    half = normal if size >= np.float32(2.0**-14) else np.int32(np.rint(size * np.float32(2.0**24)))
    return np.int32(half | 0x8000 if value < 0 else half)


@inlined
def _from_half(bits: np.uint16) -> np.float32:
    size = np.int32(bits & 0x7FFF)
    normal = np.int32((size << 13) + _REBIAS).view(np.float32)
    value = normal if size >= 0x400 else np.float32(size) * np.float32(2.0**-24)
    return -value if bits & 0x8000 else value
