"""Rows of parts to PyG batches, with array operations and no Python work for each graph."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch_geometric.data import Batch, Data

from hiergraph.pipeline.images.columns import PAPER
from hiergraph.pipeline.jit import kernel
from hiergraph.pipeline.scaling import Scaling
from hiergraph.pipeline.store.layout import Arrays, pixel_grids
from hiergraph.trainer.data.adjacency import edge_types, find_edges

Pieces = Sequence[tuple[Arrays, np.ndarray]]
"""Parts, each with the rows to take from it."""
Fields = tuple[dict[str, tuple[np.ndarray, np.ndarray]], np.ndarray]
"""Each field's values and where each sample's start, then where each sample's vertices start."""
_POSITION = slice(PAPER.index("mean_x"), PAPER.index("mean_y") + 1)


class Batcher:
    """Subclasses say which of a part's `arrays` they need, and make a sample's fields of them."""

    @property
    def arrays(self) -> tuple[str, ...]:
        raise NotImplementedError

    def __call__(self, pieces: Pieces, random: np.random.Generator | None = None) -> Batch:
        """What `Batch.from_data_list` would give."""
        fields, ptr = self._labelled_fields(pieces, random)
        graphs = len(ptr) - 1
        batch = Batch(
            **{name: torch.from_numpy(values) for name, (values, _) in fields.items()},
            batch=torch.from_numpy(np.repeat(np.arange(graphs), np.diff(ptr))),
            ptr=torch.from_numpy(ptr),
        )
        # PyG has no public way to set what indexing a batch needs. A test holds the two ways equal.
        no_offset = torch.zeros(graphs, dtype=torch.int64)
        batch._num_graphs = graphs
        batch._slice_dict = {name: torch.from_numpy(cuts) for name, (_, cuts) in fields.items()}
        batch._inc_dict = {
            name: batch.ptr[:-1] if name == "edge_index" else no_offset for name in fields
        }
        return batch

    def one(self, part: Arrays, row: int) -> Data:
        fields, _ = self._labelled_fields([(part, np.array([row]))], None)
        return Data(**{name: torch.from_numpy(values) for name, (values, _) in fields.items()})

    def _labelled_fields(self, pieces: Pieces, random: np.random.Generator | None) -> Fields:
        fields, ptr = self._fields(pieces, random)
        for field, array in (("y", "y"), ("sample", "index")):
            if array in pieces[0][0]:
                values = np.concatenate([part[array][rows] for part, rows in pieces])
                fields[field] = (values, np.arange(len(ptr)))
        return fields, ptr

    def _fields(self, pieces: Pieces, random: np.random.Generator | None) -> Fields:
        raise NotImplementedError


@dataclass(frozen=True)
class GraphBatcher(Batcher):
    adj: str
    columns: slice | list[int]
    scaling: Scaling | None

    @property
    def arrays(self) -> tuple[str, ...]:
        pixels = ("shape", "superpixels") if self.adj == "spatial" else ()
        return ("x", "parent", "ptr", "y", "index", *pixels)

    def _fields(self, pieces: Pieces, random: np.random.Generator | None) -> Fields:
        sizes = [part["ptr"][rows + 1] - part["ptr"][rows] for part, rows in pieces]
        ptr = np.cumsum(np.concatenate([[0], *sizes]))
        stored = np.empty((ptr[-1], pieces[0][0]["x"].shape[1]), np.float32)
        parent = np.empty(ptr[-1], np.int32)
        filled = 0
        for part, rows in pieces:
            filled = _gather(part["x"], part["parent"], part["ptr"], rows, stored, parent, filled)
        x = np.ascontiguousarray(stored[:, self.columns])
        if self.scaling:
            x = self.scaling.apply(x)
        spatial = self.adj == "spatial"
        grids = (grid for part, rows in pieces for grid in pixel_grids(part, "superpixels", rows))
        superpixels = list(grids) if spatial else []
        edge_index, edge_attr, edge_ptr = find_edges(self.adj, x, parent, ptr, superpixels)
        fields = {
            "x": (x, ptr),
            "edge_index": (edge_index, edge_ptr),
            "edge_attr": (edge_attr, edge_ptr),
            "pos": (stored[:, _POSITION].copy(), ptr),
        }
        if spatial:
            fields["edge_type"] = (edge_types(edge_index, parent, ptr), edge_ptr)
        return fields, ptr


@dataclass(frozen=True)
class CloudBatcher(Batcher):
    points: int

    @property
    def arrays(self) -> tuple[str, ...]:
        return ("pos", "distinct", "y", "index")

    def _fields(self, pieces: Pieces, random: np.random.Generator | None) -> Fields:
        """Each cloud's first points or, given `random`, a fresh subset."""
        clouds = []
        for part, rows in pieces:
            if random is None:
                clouds.append(part["pos"][rows, : self.points])
                continue
            pool = part["pos"].shape[1]
            # Repeats, which fill the pool of a small cloud, are drawn last.
            turn = (
                random.random((len(rows), pool)) + np.arange(pool) // part["distinct"][rows, None]
            )
            chosen = np.argpartition(turn, self.points - 1)[:, : self.points]
            clouds.append(part["pos"][rows[:, None], chosen])
        pos = np.concatenate(clouds).reshape(-1, 3)
        ptr = np.arange(0, len(pos) + 1, self.points)
        return {"pos": (pos, ptr)}, ptr


@kernel
def _gather(
    x: np.ndarray,
    parent: np.ndarray,
    ptr: np.ndarray,
    rows: np.ndarray,
    out_x: np.ndarray,
    out_parent: np.ndarray,
    filled: int,
) -> int:
    for row in rows:
        source, target = x[ptr[row] : ptr[row + 1]].ravel(), out_x[filled:].reshape(-1)
        for i in range(len(source)):
            target[i] = source[i]
        for vertex in range(ptr[row], ptr[row + 1]):
            out_parent[filled] = parent[vertex]
            filled += 1
    return filled
