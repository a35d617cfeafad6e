"""From the arrays of a part, in either format, to plain ones.

Format 1 has all features in `x`, and no pairs. Format 2 keeps them as its manifest's `layout` says.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from hiergraph.pipeline.images.compact import ARRAYS, POSITION, Layout
from hiergraph.pipeline.images.neighbours import adjacent_pairs
from hiergraph.pipeline.store.layout import Arrays, Record, pixel_grids


def stored_names(names: Iterable[str], available: Collection[str]) -> list[str]:
    """The arrays to read for these logical ones, from a part that has the `available`."""
    from_pixels = ("shape", "superpixels")
    sources = {
        "x": [name for name in ARRAYS if name in available],
        "pos": ["x" if "x" in available else "x32"],
        "pairs": from_pixels,
        "pair_ptr": from_pixels,
    }
    found = ([name] if name in available else sources.get(name, [name]) for name in names)
    return list(dict.fromkeys(name for group in found for name in group))


def expand(
    arrays: Arrays, manifest: Mapping[str, Any], names: Collection[str] | None = None
) -> Arrays:
    """Read or packed arrays as the logical ones. Others pass through.

    With `names`, nothing is worked out but those.
    """

    def wanted(*logical: str) -> bool:
        return names is None or any(name in names for name in logical)

    out = {name: array for name, array in arrays.items() if name not in ARRAYS}
    if "x32" in arrays:
        layout = Layout(**manifest["layout"])
        if wanted("x") and all(name in arrays for name, width in layout.widths.items() if width):
            out["x"] = layout.restore(arrays)
        if wanted("pos"):
            out["pos"] = layout.positions(arrays)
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
