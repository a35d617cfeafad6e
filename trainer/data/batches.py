"""Rows of parts to PyG batches, with array operations and no Python work for each sample."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from torch_geometric.data import Batch, Data

from hiergraph.pipeline.images.stored import expand, stored_names
from hiergraph.pipeline.jit import kernel
from hiergraph.pipeline.registry import Stage
from hiergraph.pipeline.scaling import Scaling
from hiergraph.pipeline.store.layout import Arrays, Part, Record, Store
from hiergraph.trainer.data.adjacency import Forest
from hiergraph.trainer.data.edges import find_edges
from hiergraph.trainer.data.fields import Fields
from hiergraph.trainer.data.spans import Pieces, Spans

SIZE_COLUMNS = ("size_x", "size_y", "size_z")
_FEATURES = ("x", "pos")


@dataclass(frozen=True)
class Batcher:
    """Makes batches in two steps: `unpack` once for each part, then `fields` for each batch."""

    manifest: Record
    prepared: Record
    """How the batches are prepared, as `check_prepared` compares it."""
    columns: list[int]
    """The stored columns to use."""
    classes: Sequence[str] | None
    """What to number the labels by, if not the store's own classes."""

    @property
    def threads(self) -> int:
        """How many batches to assemble at a time. Nearly all of that work is off the GIL."""
        return 2

    def __call__(self, pieces: Pieces, random: np.random.Generator | None = None) -> Batch:
        """One batch from arrays as a store holds them, or as an encoder packs them."""
        unpacked = [(self.unpack(arrays), rows) for arrays, rows in pieces]
        return self.fields(unpacked, random).to_batch(self.prepared)

    def one(self, arrays: Arrays, row: int) -> Data:
        return self.separately(self.unpack(arrays), np.array([row]))[0]

    def separately(self, unpacked: Arrays, rows: np.ndarray) -> Sequence[Data]:
        return self.fields([(unpacked, rows)], None).to_data_list(self.prepared)

    def read(self, store: Store, part: Part) -> Arrays:
        """One part, unpacked."""
        return self.unpack(store.read(part, self.stored_names(part.digests)))

    def stored_names(self, available: Collection[str]) -> Sequence[str]:
        """Which of a part's arrays `unpack` needs."""
        raise NotImplementedError

    def unpack(self, arrays: Arrays) -> Arrays:
        raise NotImplementedError

    def fields(self, unpacked: Pieces, random: np.random.Generator | None) -> Fields:
        raise NotImplementedError

    def _chosen_columns(self, values: np.ndarray) -> np.ndarray:
        if self.columns == list(range(len(self.columns))):  # a slice is much the quicker
            return np.ascontiguousarray(values[..., : len(self.columns)])
        return values.take(self.columns, axis=-1)

    def _labels(self, arrays: Arrays) -> Arrays:
        """`y`, `counts` and `sample`, of which a lone file may have none."""
        labels = {name: arrays[name] for name in ("y", "counts") if name in arrays}
        if self.classes is not None and labels:
            number_of = {name: number for number, name in enumerate(self.classes)}
            numbers = np.array([number_of[name] for name in self.manifest["classes"]])
            if "y" in labels:
                labels["y"] = np.where(arrays["y"] < 0, arrays["y"], numbers[arrays["y"].clip(0)])
            if "counts" in labels:
                counts = arrays["counts"]
                labels["counts"] = np.zeros((len(counts), len(self.classes)), counts.dtype)
                labels["counts"][:, numbers] = counts
        return labels | ({"sample": arrays["index"]} if "index" in arrays else {})


@dataclass(frozen=True)
class GraphBatcher(Batcher):
    adjacency: Stage
    scaling: Scaling | None
    pixels: bool

    @property
    def threads(self) -> int:
        """A user's function is called in order, and never twice at once."""
        return super().threads if self.adjacency.is_ours else 1

    @property
    def _names(self) -> list[str]:
        names = [*_FEATURES, "parent", "ptr", "y", "index"]
        names += ["pairs", "pair_ptr"] if self.adjacency.details["touching"] else []
        names += ["counts"] if self.manifest.get("task") == "regions" else []
        names += ["shape", "superpixels", "image"] if self.pixels else []
        return names + ([] if self.adjacency.details["batched"] else ["name"])

    def stored_names(self, available: Collection[str]) -> Sequence[str]:
        return stored_names(self._names, available)

    def unpack(self, arrays: Arrays) -> Arrays:
        """The features stay compact. Expanding a batch's is quicker, as they stay in the cache."""
        names = [name for name in self._names if name not in _FEATURES]
        logical = expand(arrays, self.manifest, names)
        part = {name: logical[name] for name in names if name in logical}
        part |= {name: arrays[name] for name in stored_names(_FEATURES, arrays)}
        if self.pixels:
            part["pixel_ptr"] = np.append(0, part["shape"].prod(axis=1).cumsum())
        return part | self._labels(part)

    def fields(self, unpacked: Pieces, random: np.random.Generator | None) -> Fields:
        vertices = Spans(unpacked, "ptr")
        ptr = vertices.cuts
        compact = {name: vertices.take(name) for name in stored_names(_FEATURES, unpacked[0][0])}
        features = expand(compact, self.manifest, _FEATURES)
        x, pos = self._chosen_columns(features["x"]), features["pos"]
        if self.scaling:
            x = self.scaling.apply(x)
        parent = vertices.renumbered("parent", ptr)
        touching = np.empty((0, 2), np.int64)
        if "pairs" in unpacked[0][0]:
            touching = Spans(unpacked, "pair_ptr").renumbered("pairs", ptr)
        forest = Forest(x, pos, parent, _levels(parent), ptr, touching)
        edges = find_edges(self.adjacency, forest, partial(_name_of, unpacked))

        values = {"x": x, "edge_index": edges.edge_index, "edge_attr": edges.lengths, "pos": pos}
        values |= {"parent": parent, "level": forest.level}
        values |= {} if edges.types is None else {"edge_type": edges.types}
        if "counts" in unpacked[0][0]:
            values["counts"] = vertices.take("counts").astype(np.int64)
        cuts = {"vertex": ptr, "edge": edges.ptr, "sample": np.arange(len(ptr))}
        if self.pixels:
            pixels = Spans(unpacked, "pixel_ptr")
            cuts["pixel"], values["image"] = pixels.cuts, pixels.take("image")
            values["superpixels"] = pixels.renumbered("superpixels", ptr)
            values["image_shape"] = _per_sample(unpacked, "shape")
        return Fields(values | _labels_of(unpacked), cuts, int(np.diff(ptr).max()))


@dataclass(frozen=True)
class CloudBatcher(Batcher):
    points: int
    typical_size: float | None
    """With one, a size becomes log(1 + size / typical_size), whatever the files' units."""

    def stored_names(self, available: Collection[str]) -> Sequence[str]:
        return ["pos", "distinct", "y", "index", *(["features"] if self.columns else [])]

    def unpack(self, arrays: Arrays) -> Arrays:
        points = arrays["pos"]
        if self.columns:
            features = self._chosen_columns(arrays["features"])
            points = np.concatenate([points, features], axis=2, dtype=np.float32)
        return {"points": points, "distinct": arrays["distinct"], **self._labels(arrays)}

    def fields(self, unpacked: Pieces, random: np.random.Generator | None) -> Fields:
        """Each cloud's first points or, given `random`, a fresh subset."""
        clouds = []
        for part, rows in unpacked:
            if random is None:
                clouds.append(part["points"][rows, : self.points])
                continue
            pool = part["points"].shape[1]
            # Repeats, which fill the pool of a small cloud, are drawn last.
            turn = (
                random.random((len(rows), pool)) + np.arange(pool) // part["distinct"][rows, None]
            )
            chosen = np.argpartition(turn, self.points - 1)[:, : self.points]
            clouds.append(part["points"][rows[:, None], chosen])
        x = np.concatenate(clouds).reshape(-1, 3 + len(self.columns))
        if self.typical_size:
            sizes = 3 + np.flatnonzero(np.isin(self.prepared["columns"], SIZE_COLUMNS))
            x[:, sizes] = np.log1p(x[:, sizes] / self.typical_size)
        values = {"x": x, "pos": x[:, :3].copy()} if self.columns else {"pos": x}
        ptr = np.arange(0, len(x) + 1, self.points)
        cuts = {"vertex": ptr, "sample": np.arange(len(ptr))}
        return Fields(values | _labels_of(unpacked), cuts, self.points)


def _labels_of(pieces: Pieces) -> Arrays:
    names = [name for name in ("y", "sample") if name in pieces[0][0]]
    return {name: _per_sample(pieces, name) for name in names}


def _per_sample(pieces: Pieces, name: str) -> np.ndarray:
    return np.concatenate([part[name][rows] for part, rows in pieces], dtype=np.int64)


def _name_of(pieces: Pieces, graph: int) -> str:
    part, row = [(part, row) for part, rows in pieces for row in rows][graph]
    return f"sample {part['name'][row]}" if "name" in part else "the image"


@kernel
def _levels(parent: np.ndarray) -> np.ndarray:
    """One pass is enough, since a parent follows its children."""
    level = np.zeros(len(parent), np.int64)
    for vertex in range(len(parent)):
        if parent[vertex] != vertex:
            level[parent[vertex]] = max(level[parent[vertex]], level[vertex] + 1)
    return level
