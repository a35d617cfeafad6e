"""A batch's edges, derived from its trees. None of the adjacencies has self loops."""

from collections.abc import Sequence

import numpy as np

from hiergraph.pipeline.images.neighbours import adjacent_pairs
from hiergraph.pipeline.jit import kernel, reordering

NEIGHBOURS = 8


def find_edges(
    adj: str,
    x: np.ndarray,
    parent: np.ndarray,
    ptr: np.ndarray,
    superpixels: Sequence[np.ndarray] = (),
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The edge index, each edge's length in feature space, and where each graph's edges start.

    Only "spatial" needs each graph's `superpixels`.
    """
    sizes = np.diff(ptr)
    if adj in ("hierarchy", "spatial"):
        above = _parents_in_batch(parent, ptr)
        children = np.flatnonzero(above != np.arange(len(above)))
        pairs = np.stack([children, above[children]])
        if adj == "spatial":
            touching = (
                first + np.stack(adjacent_pairs(labels.astype(np.int32), size // 2 + 1))
                for labels, first, size in zip(superpixels, ptr[:-1], sizes, strict=True)
            )
            pairs = np.concatenate([pairs, *touching], axis=1)
            pairs = pairs.take(np.argsort(pairs[0], kind="stable"), axis=1)
        return *_both_ways(x, pairs), 2 * np.searchsorted(pairs[0], ptr)
    reach = NEIGHBOURS if adj == "knn" else int(sizes.max())
    edge_ptr = np.append(0, np.cumsum(sizes * np.minimum(sizes - 1, reach)))
    return *_dense_edges(x, ptr, edge_ptr[-1], reach, adj == "knn"), edge_ptr


def edge_types(edge_index: np.ndarray, parent: np.ndarray, ptr: np.ndarray) -> np.ndarray:
    """0 from a child to its parent, 1 from a parent to its child, and 2 otherwise."""
    source, target = edge_index
    above = _parents_in_batch(parent, ptr)
    return np.select([above[source] == target, above[target] == source], [0, 1], 2)


def _parents_in_batch(parent: np.ndarray, ptr: np.ndarray) -> np.ndarray:
    return parent + np.repeat(ptr[:-1], np.diff(ptr))


@reordering
def _distance(x: np.ndarray, a: int, b: int) -> np.float32:
    squared = np.float32(0)
    for column in range(x.shape[1]):
        squared += (x[a, column] - x[b, column]) ** 2
    return np.sqrt(squared)


@kernel
def _both_ways(x: np.ndarray, pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    count = 2 * pairs.shape[1]
    edge_index, lengths = np.empty((2, count), np.int64), np.empty((count, 1), np.float32)
    for edge in range(0, count, 2):
        a, b = pairs[0, edge // 2], pairs[1, edge // 2]
        edge_index[0, edge] = edge_index[1, edge + 1] = a
        edge_index[1, edge] = edge_index[0, edge + 1] = b
        lengths[edge, 0] = lengths[edge + 1, 0] = _distance(x, a, b)
    return edge_index, lengths


@kernel
def _dense_edges(
    x: np.ndarray, ptr: np.ndarray, count: int, reach: int, nearest: bool
) -> tuple[np.ndarray, np.ndarray]:
    """From each vertex to its `reach` nearest, the earlier on a tie; or to each from all others."""
    edge_index, lengths = np.empty((2, count), np.int64), np.empty((count, 1), np.float32)
    own_end, other_end = (0, 1) if nearest else (1, 0)
    start = 0
    for graph in range(len(ptr) - 1):
        first, size = ptr[graph], ptr[graph + 1] - ptr[graph]
        distances = np.empty((size, size), np.float32)
        for a in range(size):
            for b in range(a):
                distances[a, b] = distances[b, a] = _distance(x, first + a, first + b)
        for a in range(size):
            end = start
            for b in range(size):
                if b == a or (end == start + reach and distances[a, b] >= lengths[end - 1, 0]):
                    continue
                end = min(end + 1, start + reach)
                slot = end - 1
                while nearest and slot > start and lengths[slot - 1, 0] > distances[a, b]:
                    edge_index[other_end, slot] = edge_index[other_end, slot - 1]
                    lengths[slot, 0] = lengths[slot - 1, 0]
                    slot -= 1
                edge_index[other_end, slot], lengths[slot, 0] = first + b, distances[a, b]
            edge_index[own_end, start:end] = first + a
            start = end
    return edge_index, lengths
