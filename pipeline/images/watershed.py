"""The watershed hierarchy by area (Cousty and Najman, 2011), node for node as Higra builds it.

It is the default, and on a small image Higra's calls would cost a third of the whole graph.
"""

import numpy as np

from hiergraph.pipeline.images.subtrees import grouped
from hiergraph.pipeline.jit import helper, kernel


@kernel
def watershed_by_area(
    pairs: np.ndarray, weights: np.ndarray, areas: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Parents and altitudes. Two basins merge at the area of the smaller. Weights are uint32."""
    leaves = len(areas)
    parent, spanning = _kruskal(pairs, weights, leaves)
    area, basin = np.zeros(len(parent), np.int64), np.zeros(len(parent), np.int64)
    smaller = np.full(leaves - 1, 2**32 - 1, np.uint32)
    edges = np.empty((2, leaves - 1), np.int64)
    for node in range(len(parent) - 1):
        above = parent[node]
        if node < leaves:
            area[node] = areas[node]
        elif weights[spanning[node - leaves]] != weights[spanning[above - leaves]]:
            basin[node] = area[node]  # on a plateau, it keeps its largest child's
        area[above] += area[node]
        basin[above] = max(basin[above], basin[node])
        smaller[above - leaves] = min(smaller[above - leaves], basin[node])
    for merge in range(leaves - 1):
        edges[0, merge], edges[1, merge] = pairs[0, spanning[merge]], pairs[1, spanning[merge]]

    parent, spanning = _kruskal(edges, smaller, leaves)
    altitudes = np.zeros(len(parent))
    for merge in range(leaves - 1):
        altitudes[leaves + merge] = smaller[spanning[merge]]
    return _without_plateaus(parent, altitudes, leaves)


@helper
def _kruskal(pairs: np.ndarray, weights: np.ndarray, leaves: int) -> tuple[np.ndarray, np.ndarray]:
    """The binary tree that merges by rising weight, and the edge that makes each merge."""
    edges, heaviest = np.empty(len(weights), np.uint32), 0
    for edge in range(len(weights)):
        edges[edge], heaviest = edge, max(heaviest, weights[edge])
    parent, top = np.empty(2 * leaves - 1, np.int32), np.empty(2 * leaves - 1, np.int32)
    for node in range(len(parent)):
        parent[node] = top[node] = node
    spanning, node = np.empty(leaves - 1, np.uint32), leaves
    for edge in grouped(edges, weights, heaviest + 1)[0]:
        a, b = _top_of(pairs[0, edge], top), _top_of(pairs[1, edge], top)
        if a != b:
            parent[a] = parent[b] = top[a] = top[b] = node
            spanning[node - leaves] = edge
            node += 1
    return parent, spanning


@helper
def _top_of(node: int, top: np.ndarray) -> int:
    while top[node] != node:
        top[node] = top[top[node]]
        node = top[node]
    return node


@helper
def _without_plateaus(
    parent: np.ndarray, altitudes: np.ndarray, leaves: int
) -> tuple[np.ndarray, np.ndarray]:
    """An inner node as high as its parent becomes part of it."""
    root = len(parent) - 1
    new_parent, new_altitudes = np.empty_like(parent), np.empty_like(altitudes)
    number, first = np.empty_like(parent), root + 1  # kept nodes gather at the end
    for node in range(root, -1, -1):
        if leaves <= node < root and altitudes[node] == altitudes[parent[node]]:
            number[node] = number[parent[node]]
        else:
            number[node] = first = first - 1
            new_parent[first], new_altitudes[first] = number[parent[node]], altitudes[node]
    for node in range(first, root + 1):
        new_parent[node] -= first
    return new_parent[first:], new_altitudes[first:]


@kernel
def made_binary(
    parent: np.ndarray, altitudes: np.ndarray, leaves: int
) -> tuple[np.ndarray, np.ndarray]:
    """A node with many children becomes a chain that takes them in one at a time, in order."""
    children = np.zeros(len(parent), np.int64)
    for node in range(len(parent) - 1):
        children[parent[node]] += 1
    new_parent, new_altitudes = np.empty(2 * leaves - 1, np.int32), np.empty(2 * leaves - 1)
    ends = np.zeros(len(parent) + 1, np.int64)  # a node's chain is ends[node] to ends[node + 1]
    for node in range(len(parent)):
        ends[node + 1] = ends[node] + max(children[node] - 1, 1)
        for link in range(ends[node], ends[node + 1]):
            new_parent[link], new_altitudes[link] = min(link + 1, 2 * leaves - 2), altitudes[node]
        children[node] = 0
    for node in range(len(parent) - 1):
        above = parent[node]
        new_parent[ends[node + 1] - 1] = ends[above] + max(children[above] - 1, 0)
        children[above] += 1
    return new_parent, new_altitudes
