"""The compact form in which a store holds graphs, and the way back to plain arrays.

Format 1 has all features in `x`. Format 2 splits them between `x16` and `x32`, and the manifest's
`layout` says where each column stands.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hiergraph.pipeline.images.neighbours import adjacent_pairs
from hiergraph.pipeline.jit import inlined, kernel
from hiergraph.pipeline.store.layout import Arrays, Record, pixel_grids

POSITION = ("mean_x", "mean_y")
SMALL_AREA = 2048
"""Float16 holds every whole number up to this, and so any count of a small image's pixels."""
SMALL_SIDE = 64
_HALF_MAX = float(np.finfo(np.float16).max)
_ALWAYS_WIDE = ("altitude", "lbp_sum", "edge_sum")
_GROWS_WITH_THE_IMAGE = ("colour_cube", "area", "left", "right", "top", "bottom", "euler", "hu_")


@dataclass(frozen=True)
class Layout:
    """Where each column stands in `x16` and `x32`, laid side by side."""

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
        """`ours` are built-in features, and the `bounded` ones are known to fit float16.

        Nothing is assumed of any other column, so a plug-in's values are kept exactly.
        """
        sources = [_source_of(name) if name in ours else name for name in columns]
        kept = list(dict.fromkeys(sources))
        has_position = all(name in ours for name in POSITION)
        halves = [n for n in kept if n in bounded or (n in ours and _fits_half(n, small))]
        place = {name: at for at, name in enumerate(dict.fromkeys([*halves, *kept]))}
        return cls(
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
    def row_bytes(self) -> int:
        return 4 * (max(*self.places, *self.pos) + 1) - 2 * self.halves

    def compact(self, x: np.ndarray, pos: np.ndarray | None) -> Arrays:
        """Each value is rounded on its own, so a graph's do not depend on the others in its part.

        `pos` is needed only where the columns lack it.
        """
        _, first = np.unique(self.places, return_index=True)
        wide = x[:, first[self.halves :]]
        arrays = {"x32": np.ascontiguousarray(wide if pos is None else np.hstack([wide, pos]))}
        if self.halves:
            halves = x.take(first[: self.halves], 1)
            arrays["x16"] = halves.clip(-_HALF_MAX, _HALF_MAX, out=halves).astype(np.float16)
        return arrays

    def restore(self, arrays: Arrays) -> np.ndarray:
        wide = arrays["x32"]
        halves = arrays["x16"] if self.halves else np.empty((len(wide), 0), np.float16)
        places, squared = np.array(self.places, np.uint32), np.array(self.squared, np.uint32)
        return _widen(halves.view(np.uint16), wide, places, squared)


def _source_of(name: str) -> str:
    """Co-occurrence at 180 degrees repeats that at 0, and ASM is the square of energy."""
    return name.replace("_180", "_0").replace("asm_", "energy_")


def _fits_half(name: str, small: bool) -> bool:
    if name in POSITION or name.endswith(_ALWAYS_WIDE):
        return False
    return small or not any(word in name for word in _GROWS_WITH_THE_IMAGE)


def stored_names(names: Iterable[str], available: Collection[str]) -> list[str]:
    """The arrays to read for these logical ones, from a part that has the `available`."""
    from_pixels = ("shape", "superpixels")
    sources = {
        "x": [name for name in ("x16", "x32") if name in available],
        "pos": ["x" if "x" in available else "x32"],
        "pairs": from_pixels,
        "pair_ptr": from_pixels,
    }
    found = ([name] if name in available else sources.get(name, [name]) for name in names)
    return list(dict.fromkeys(name for group in found for name in group))


def expand(
    arrays: Arrays, manifest: Mapping[str, Any], names: Collection[str] | None = None
) -> Arrays:
    """Read or packed arrays of either format, as the logical ones. Others pass through.

    With `names`, nothing is worked out but those.
    """

    def wanted(*logical: str) -> bool:
        return names is None or any(name in names for name in logical)

    out = {name: array for name, array in arrays.items() if name not in ("x16", "x32")}
    if "x32" in arrays:
        layout = Layout(**manifest["layout"])
        if wanted("x") and ("x16" in arrays or not layout.halves):
            out["x"] = layout.restore(arrays)
        if wanted("pos"):
            out["pos"] = arrays["x32"].take([place - layout.halves for place in layout.pos], 1)
    elif "x" in arrays and "pos" not in arrays and wanted("pos"):
        out["pos"] = arrays["x"].take([manifest["columns"].index(name) for name in POSITION], 1)
    has_only_pixels = "x32" not in arrays and {"shape", "superpixels"} <= arrays.keys()
    if has_only_pixels and "pairs" not in arrays and wanted("pairs", "pair_ptr"):
        grids = pixel_grids(arrays, "superpixels", np.arange(len(arrays["shape"])))
        out |= join_pairs([adjacent_pairs(g.astype(np.int32), int(g.max()) + 1) for g in grids])
    for name in ("parent", "pairs"):
        if name in out:
            out[name] = out[name].astype(np.int32, copy=False)
    return out


def join_pairs(pairs: Sequence[np.ndarray]) -> Arrays:
    """From each graph's 2 x E."""
    return {
        "pairs": np.hstack([np.empty((2, 0), np.int64), *pairs]).T.astype(np.int32, order="C"),
        "pair_ptr": np.cumsum([0] + [of_graph.shape[1] for of_graph in pairs], dtype=np.int64),
    }


def preparation(manifest: Mapping[str, Any]) -> Record:
    """What decides a store's values beside its settings and image size, in either format."""
    pixels = manifest.get("pixel_format", {})
    return {
        "bands": pixels.get("bands", 3),
        "rgb_bands": pixels.get("rgb_bands", [1, 2, 3]),
        "pixel ranges": pixels.get("ranges"),
        "plug-in code": manifest.get("plugins", {}),
        "backbone revisions": [backbone["revision"] for backbone in manifest.get("backbones", [])],
    }


@kernel
def _widen(
    halves: np.ndarray, wide: np.ndarray, places: np.ndarray, squared: np.ndarray
) -> np.ndarray:
    """`np.hstack([halves, wide])[:, places]` in one pass, with the `squared` columns squared."""
    out = np.empty((len(wide), len(places)), np.float32)
    side_by_side = np.empty(halves.shape[1] + wide.shape[1], np.float32)
    after_halves = side_by_side[halves.shape[1] :]
    for row in range(len(out)):
        for column in range(halves.shape[1]):
            side_by_side[column] = _from_half(halves[row, column])
        for column in range(wide.shape[1]):
            after_halves[column] = wide[row, column]
        for column in range(len(places)):
            out[row, column] = side_by_side[places[column]]
        for column in squared:
            out[row, column] *= out[row, column]
    return out


@inlined
def _from_half(bits: np.uint16) -> np.float32:
    """A finite float16, which Numba lacks, from its bits.

    Moving the bits and changing the exponent's bias gives a normal number. A subnormal one is its
    bits times 2^-24.
    """
    size = np.int32(bits & 0x7FFF)
    normal = np.int32((size << 13) + (127 - 15 << 23)).view(np.float32)
    value = normal if size >= 0x400 else np.float32(size) * np.float32(2.0**-24)
    return -value if bits & 0x8000 else value
