"""A batch's graphs, as the GatedGCN kernel walks them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from torch import Tensor

from hiergraph.pipeline.jit import kernel
from hiergraph.trainer.kernels.workspace import as_array


class Graphs(NamedTuple):
    """Vertices are numbered within their own graph."""

    ptr: np.ndarray
    edge_ptr: np.ndarray
    sources: np.ndarray
    targets: np.ndarray
    sole_sources: np.ndarray
    """For each vertex: -1, or where its one edge came from, if that edge has been left out."""
    steps: np.ndarray


def lay_out(edge_index: Tensor, ptr: Tensor, steps: Tensor, vertices: int) -> Graphs | None:
    """The kernel checks no bounds: None unless the edges come graph by graph and stay inside."""
    starts, ends = as_array(ptr.long()), np.empty(edge_index.shape, np.int32)
    is_cut = starts[0] == 0 and starts[-1] == vertices and (np.diff(starts) >= 0).all()
    if not is_cut or steps.shape != (len(starts) - 1,) or len(ends) != 2:
        return None
    edge_ptr = _localise(as_array(edge_index.long()), starts, ends)
    if edge_ptr[-1] < ends.shape[1]:
        return None
    no_sources = np.full(vertices, -1, np.int32)
    return Graphs(starts, edge_ptr, ends[0], ends[1], no_sources, as_array(steps.long()))


@kernel
def _localise(edge_index: np.ndarray, ptr: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Where each graph's edges start. It stops at the first edge that is out of place."""
    edge_ptr, edge = np.zeros_like(ptr), 0
    for graph in range(len(ptr) - 1):
        while edge < edge_index.shape[1]:
            source, target = edge_index[0, edge] - ptr[graph], edge_index[1, edge] - ptr[graph]
            if min(source, target) < 0 or max(source, target) >= ptr[graph + 1] - ptr[graph]:
                break
            ends[0, edge], ends[1, edge] = source, target
            edge += 1
        edge_ptr[graph + 1] = edge
    return edge_ptr


def without_sole_edges(graphs: Graphs) -> tuple[Graphs, np.ndarray]:
    """Leave out each edge that is its target's only one, and say which edges are kept.

    The gated mean of one message is that message, to within 2e-6 if gates stay over a half. So a
    tree's edges down to its leaves, a quarter of all, need no score.
    """
    targets = graphs.targets + np.repeat(graphs.ptr[:-1], np.diff(graphs.edge_ptr))
    is_sole = np.bincount(targets)[targets] == 1
    kept, sole_sources = np.flatnonzero(~is_sole), graphs.sole_sources.copy()
    sole_sources[targets[is_sole]] = graphs.sources[is_sole]
    edges = np.searchsorted(kept, graphs.edge_ptr), graphs.sources[kept], graphs.targets[kept]
    return Graphs(graphs.ptr, *edges, sole_sources, graphs.steps), kept


def in_groups(graphs: Graphs, count: int) -> Iterator[Graphs]:
    """`count` graphs at a time."""
    for first in range(0, len(graphs.steps), count):
        ptr, edge_ptr = (starts[first : first + count + 1] for starts in graphs[:2])
        ends = (each[edge_ptr[0] : edge_ptr[-1]] for each in (graphs.sources, graphs.targets))
        sole_sources, steps = graphs.sole_sources[ptr[0] : ptr[-1]], graphs.steps[first:][:count]
        yield Graphs(
            ptr - ptr[0], edge_ptr - edge_ptr[0], next(ends), next(ends), sole_sources, steps
        )
