"""An image's superpixels and the binary tree that merges them."""

import higra
import numpy as np

from hiergraph.pipeline.images.stages import register_hierarchy
from hiergraph.pipeline.jit import kernel


@register_hierarchy("area")
def area(
    image: np.ndarray, superpixels: np.ndarray, pairs: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The watershed hierarchy by area (Cousty and Najman, 2011), made binary."""
    leaves = int(pairs.max()) + 1
    sources, targets = pairs
    graph = higra.UndirectedGraph(leaves)
    graph.add_edges(sources, targets)
    weights = colour_distances(image, superpixels, leaves, sources, targets)
    tree, altitudes = higra.watershed_hierarchy_by_attribute(graph, weights, _leaf_counts)
    binary, origin = higra.tree_2_binary_tree(tree)
    return binary.parents().astype(np.int32), altitudes[origin].astype(np.float64)


def _leaf_counts(tree: higra.Tree, _altitudes: np.ndarray) -> np.ndarray:
    """Higra's `attribute_area`, whose look-ups cost more than the sum on a tree this small."""
    counts = np.zeros((tree.num_vertices(), 1))
    counts[: tree.num_leaves()] = 1
    add_up(counts, tree.parents().astype(np.int32))
    return counts[:, 0]


@kernel
def colour_distances(
    image: np.ndarray,
    superpixels: np.ndarray,
    leaves: int,
    sources: np.ndarray,
    targets: np.ndarray,
) -> np.ndarray:
    """The distance between each pair's mean RGB colours, truncated to an integer."""
    total = np.zeros((leaves, 3))
    area = np.zeros(leaves)
    for y, x in np.ndindex(superpixels.shape):
        area[superpixels[y, x]] += 1
        for channel in range(3):
            total[superpixels[y, x], channel] += image[y, x, channel]
    distances = np.empty(len(sources), np.int64)
    for edge in range(len(sources)):
        a, b = sources[edge], targets[edge]
        squared = 0.0
        for channel in range(3):
            squared += (total[a, channel] / area[a] - total[b, channel] / area[b]) ** 2
        distances[edge] = int(np.sqrt(squared))
    return distances


@kernel
def add_up(values: np.ndarray, parent: np.ndarray) -> None:
    """Turn each node's own row of `values` into the total over its subtree, in place."""
    for node in range(len(parent) - 1):
        for column in range(values.shape[1]):
            values[parent[node], column] += values[node, column]


@kernel
def common_ancestors(parent: np.ndarray, leaves: int) -> np.ndarray:
    """The lowest common ancestor of every node (rows) with every leaf (columns)."""
    nodes = len(parent)
    table = np.full((nodes, leaves), -1, np.int32)
    for leaf in range(leaves):
        node = leaf
        while table[node, leaf] < 0:
            table[node, leaf] = node
            node = parent[node]
    # A node that does not hold the leaf meets it wherever its parent does.
    for node in range(nodes - 2, -1, -1):
        for leaf in range(leaves):
            if table[node, leaf] < 0:
                table[node, leaf] = table[parent[node], leaf]
    return table
