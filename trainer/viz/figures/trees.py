"""What the figures work out from a tree, whatever its shape and its features."""

import numpy as np

from hiergraph.pipeline.images.subtrees import add_up
from hiergraph.pipeline.images.tree import RegionTree


def summed_up(tree: RegionTree, of_leaves: np.ndarray) -> np.ndarray:
    """Each region's sum of its leaves' values."""
    sums = np.zeros((len(tree.parent), *of_leaves.shape[1:]))
    sums[: tree.leaves] = of_leaves
    add_up(sums.reshape(len(sums), -1), tree.parent)
    return sums


def pixel_sums(tree: RegionTree, planes: np.ndarray) -> np.ndarray:
    """Regions x planes, from planes x H x W."""
    labels = tree.superpixels.ravel()
    sums = [np.bincount(labels, plane.ravel(), tree.leaves) for plane in planes]
    return summed_up(tree, np.column_stack(sums))


def pixel_means(tree: RegionTree, planes: np.ndarray) -> np.ndarray:
    return pixel_sums(tree, planes) / pixel_sums(tree, np.ones_like(planes[:1]))


def partitions(tree: RegionTree, most: int) -> list[np.ndarray]:
    """H x W maps of regions, from the leaves to the root's children, evenly on a log scale.

    Each undoes the last merges. One of a tree that is not binary may add several regions.
    """
    nodes = len(tree.parent)
    added = np.bincount(tree.parent[:-1], minlength=nodes)[tree.leaves :] - 1
    counts = np.append(1, 1 + added[::-1].cumsum())
    wanted = np.geomspace(tree.leaves, counts[np.argmax(counts > 1)], most)
    maps = []
    for undone in dict.fromkeys(np.abs(counts - wanted[:, None]).argmin(1)):
        owner = np.arange(nodes)
        for node in reversed(range(nodes)):
            if tree.parent[node] < nodes - undone:
                owner[node] = owner[tree.parent[node]]
        maps.append(owner[tree.superpixels])
    return maps


def dendrogram(tree: RegionTree) -> np.ndarray:
    """Regions x 2: leaves side by side, and each region centred above its own."""
    parent, sizes = tree.parent, summed_up(tree, np.ones(tree.leaves))
    starts, used, heights = np.zeros((3, len(parent)))
    for node in reversed(range(len(parent) - 1)):
        starts[node] = starts[parent[node]] + used[parent[node]]
        used[parent[node]] += sizes[node]
    for node, above in enumerate(parent[:-1]):
        heights[above] = max(heights[above], heights[node] + 1)
    return np.column_stack([starts + sizes / 2, heights])


def spread_down(tree: RegionTree, shares: np.ndarray) -> np.ndarray:
    """H x W, where each region has spread its share evenly over its pixels."""
    density = shares / pixel_sums(tree, np.ones((1, *tree.superpixels.shape)))[:, 0]
    for node in reversed(range(len(density) - 1)):
        density[node] += density[tree.parent[node]]
    return density[tree.superpixels]
