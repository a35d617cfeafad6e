"""An image's superpixels and the binary tree that merges them."""

import higra
import numpy as np
from skimage.segmentation import slic

from hiergraph.pipeline.jit import kernel


def find_superpixels(image: np.ndarray, segments: int) -> np.ndarray:
    """SLIC-zero labels, H x W int32, counted from 0. Their number is only near `segments`."""
    return slic(image, n_segments=segments, slic_zero=True).astype(np.int32) - 1


def merge_tree(image: np.ndarray, superpixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The watershed hierarchy by area (Cousty and Najman, 2011), made binary.

    Returns each node's parent and altitude. Leaves come first, a parent follows its children,
    and the root is its own parent.
    """
    leaves = int(superpixels.max()) + 1
    if leaves == 1:
        return np.zeros(1, np.int32), np.zeros(1)
    sources, targets = adjacent_pairs(superpixels, leaves)
    graph = higra.UndirectedGraph(leaves)
    graph.add_edges(sources, targets)
    weights = colour_distances(image, superpixels, leaves, sources, targets)
    tree, altitudes = higra.watershed_hierarchy_by_area(graph, weights, np.ones(leaves))
    binary, origin = higra.tree_2_binary_tree(tree)
    return binary.parents().astype(np.int32), altitudes[origin]


@kernel
def adjacent_pairs(superpixels: np.ndarray, leaves: int) -> tuple[np.ndarray, np.ndarray]:
    """The 8-connected pairs of superpixels, in the order of scikit-image's `RAG.edges()`.

    The order breaks ties in the watershed. Regions, and each one's neighbours, are listed as a
    raster scan first meets them, and a pair stands under whichever region was met first.
    """
    height, width = superpixels.shape
    touching = np.zeros((leaves, leaves), np.bool_)
    neighbours = np.empty((leaves, leaves), np.int32)
    degree = np.zeros(leaves, np.int32)
    met = []
    for y in range(height):
        for x in range(width):
            centre = superpixels[y, x]
            for near_y in range(max(y - 1, 0), min(y + 2, height)):
                for near_x in range(max(x - 1, 0), min(x + 2, width)):
                    other = superpixels[near_y, near_x]
                    if other == centre or touching[centre, other]:
                        continue
                    for region, neighbour in ((centre, other), (other, centre)):
                        if degree[region] == 0:
                            met.append(region)
                        touching[region, neighbour] = True
                        neighbours[region, degree[region]] = neighbour
                        degree[region] += 1

    pairs = np.empty((2, degree.sum() // 2), np.int64)
    count = 0
    for region in met:
        for neighbour in neighbours[region, : degree[region]]:
            if touching[region, neighbour]:
                touching[neighbour, region] = False
                pairs[0, count], pairs[1, count] = region, neighbour
                count += 1
    return pairs[0], pairs[1]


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
def common_ancestors(parent: np.ndarray) -> np.ndarray:
    """The lowest common ancestor of every node (rows) with every leaf (columns)."""
    nodes = len(parent)
    leaves = (nodes + 1) // 2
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
