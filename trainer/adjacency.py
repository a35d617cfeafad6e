"""A batch's edges, derived from its trees. None of the adjacencies has self loops."""

from collections.abc import Sequence
from itertools import pairwise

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
    if adj == "spatial":
        edges = [
            first + _spatial_edges(labels.astype(np.int32), parent[first:end])
            for labels, (first, end) in zip(superpixels, pairwise(ptr), strict=True)
        ]
        edge_index = np.concatenate(edges, axis=1)
        return edge_index, _lengths(x, edge_index), _boundaries([len(e.T) for e in edges])
    if adj == "hierarchy":
        edge_ptr = _boundaries(2 * (sizes - 1))
        return *_tree_edges(x, parent, ptr), edge_ptr
    reach = NEIGHBOURS if adj == "knn" else int(sizes.max())
    edge_ptr = _boundaries(sizes * np.minimum(sizes - 1, reach))
    return *_dense_edges(x, ptr, edge_ptr[-1], reach, adj == "knn"), edge_ptr


def edge_types(edge_index: np.ndarray, parent: np.ndarray, ptr: np.ndarray) -> np.ndarray:
    """0 from a child to its parent, 1 from a parent to its child, and 2 otherwise."""
    source, target = edge_index
    above = parent + np.repeat(ptr[:-1], np.diff(ptr))
    return np.select([above[source] == target, above[target] == source], [0, 1], 2)


def _boundaries(counts: np.ndarray | list[int]) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(counts)])


@reordering
def _distance(x: np.ndarray, a: int, b: int) -> np.float32:
    squared = np.float32(0)
    for column in range(x.shape[1]):
        squared += (x[a, column] - x[b, column]) ** 2
    return np.sqrt(squared)


@kernel
def _lengths(x: np.ndarray, edge_index: np.ndarray) -> np.ndarray:
    lengths = np.empty((edge_index.shape[1], 1), np.float32)
    for edge in range(len(lengths)):
        lengths[edge, 0] = _distance(x, edge_index[0, edge], edge_index[1, edge])
    return lengths


@kernel
def _spatial_edges(superpixels: np.ndarray, parent: np.ndarray) -> np.ndarray:
    """The tree's edges and those between superpixels that touch, each in both directions."""
    root = len(parent) - 1
    firsts, seconds = adjacent_pairs(superpixels, root // 2 + 1)
    ends = np.concatenate((np.arange(root), firsts)), np.concatenate((parent[:root], seconds))
    return np.stack((np.concatenate(ends), np.concatenate(ends[::-1])))


@kernel
def _tree_edges(
    x: np.ndarray, parent: np.ndarray, ptr: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Child to parent and parent to child."""
    count = 2 * (len(parent) - len(ptr) + 1)
    edge_index, lengths = np.empty((2, count), np.int64), np.empty((count, 1), np.float32)
    edge = 0
    for graph in range(len(ptr) - 1):
        for child in range(ptr[graph], ptr[graph + 1] - 1):
            above = ptr[graph] + parent[child]
            edge_index[0, edge] = edge_index[1, edge + 1] = child
            edge_index[1, edge] = edge_index[0, edge + 1] = above
            lengths[edge, 0] = lengths[edge + 1, 0] = _distance(x, child, above)
            edge += 2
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
