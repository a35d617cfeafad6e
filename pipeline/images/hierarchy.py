"""The built-in hierarchies. Each returns every node's parent (int32) and altitude (float64).

With `by_pixels` a superpixel's size is its pixels, and otherwise 1. Without `binary`, regions
that merge at one altitude share a parent. Higra is slow to import, so only its users import it.
"""

import warnings
from typing import Any

import numpy as np

from hiergraph.pipeline.images.stages import PluginError, register_hierarchy
from hiergraph.pipeline.images.watershed import made_binary, watershed_by_area
from hiergraph.pipeline.jit import kernel

# Higra's docstrings give dozens of these when Python first compiles it.
warnings.filterwarnings("ignore", category=SyntaxWarning, module=r".*\bhigra\b")

Hierarchy = tuple[np.ndarray, np.ndarray]


@register_hierarchy("area")
def area(
    image: np.ndarray,
    superpixels: np.ndarray,
    pairs: np.ndarray,
    by_pixels: bool = False,
    binary: bool = True,
) -> Hierarchy:
    """The watershed hierarchy that merges the smallest basins first."""
    _, sizes, weights = _weighed(image, superpixels.view(np.uint32), pairs, by_pixels)
    tree = watershed_by_area(pairs, weights, sizes)
    return made_binary(*tree, len(sizes)) if binary else tree


@register_hierarchy("volume")
def volume(
    image: np.ndarray,
    superpixels: np.ndarray,
    pairs: np.ndarray,
    by_pixels: bool = False,
    binary: bool = True,
) -> Hierarchy:
    """The watershed hierarchy by a basin's size times its depth."""
    _, sizes, weights = _weighed(image, superpixels.view(np.uint32), pairs, by_pixels)
    tree = _higra().watershed_hierarchy_by_volume(_graph(pairs), weights.astype(float), sizes)
    return _arrays(tree, binary)


@register_hierarchy("dynamics")
def dynamics(
    image: np.ndarray, superpixels: np.ndarray, pairs: np.ndarray, binary: bool = True
) -> Hierarchy:
    """The watershed hierarchy that merges the shallowest basins first."""
    *_, weights = _weighed(image, superpixels.view(np.uint32), pairs, False)
    tree = _higra().watershed_hierarchy_by_dynamics(_graph(pairs), weights.astype(float))
    return _arrays(tree, binary)


@register_hierarchy("ward")
def ward(
    image: np.ndarray, superpixels: np.ndarray, pairs: np.ndarray, by_pixels: bool = True
) -> Hierarchy:
    """Of the regions that touch, merge the two that add least to the variance of colour."""
    colours, sizes, _ = _weighed(image, superpixels.view(np.uint32), pairs, by_pixels)
    tree = _higra().binary_partition_tree_ward_linkage(_graph(pairs), colours, sizes)
    return _arrays(tree, make_binary=False)


@register_hierarchy("none")
def none(image: np.ndarray, superpixels: np.ndarray) -> Hierarchy:
    """Every superpixel under one root, for ablations without a tree."""
    leaves = int(superpixels.max()) + 1
    return np.full(leaves + 1, leaves, np.int32), np.append(np.zeros(leaves), 1.0)


def _higra() -> Any:
    try:
        import higra
    except ModuleNotFoundError:
        raise PluginError(
            "This hierarchy needs Higra: `pip install higra`, which on Linux for ARM compiles it. "
            "The hierarchies area and none do not."
        ) from None
    return higra


def _graph(pairs: np.ndarray) -> Any:
    graph = _higra().UndirectedGraph(int(pairs.max()) + 1)
    graph.add_edges(*pairs)
    return graph


def _arrays(higras: tuple[Any, np.ndarray], make_binary: bool) -> Hierarchy:
    tree, altitudes = higras
    arrays = tree.parents().astype(np.int32), altitudes.astype(np.float64)
    return made_binary(*arrays, tree.num_leaves()) if make_binary else arrays


@kernel
def _weighed(
    image: np.ndarray, superpixels: np.ndarray, pairs: np.ndarray, by_pixels: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Mean RGB colours, sizes, and the distance between each pair's colours, truncated."""
    leaves = 0
    for edge in range(pairs.shape[1]):
        leaves = max(leaves, pairs[0, edge] + 1, pairs[1, edge] + 1)
    totals = np.zeros((leaves, 4), np.int64)
    for y in range(superpixels.shape[0]):
        for x in range(superpixels.shape[1]):
            leaf = superpixels[y, x]
            for channel in range(3):
                totals[leaf, channel] += image[y, x, channel]
            totals[leaf, 3] += 1
    colours, sizes = np.empty((leaves, 3)), np.empty(leaves)
    for leaf in range(leaves):
        for channel in range(3):
            colours[leaf, channel] = totals[leaf, channel] / totals[leaf, 3]
        sizes[leaf] = totals[leaf, 3] if by_pixels else 1
    weights = np.empty(pairs.shape[1], np.uint32)
    for edge in range(len(weights)):
        squared = 0.0
        for channel in range(3):
            squared += (colours[pairs[0, edge], channel] - colours[pairs[1, edge], channel]) ** 2
        weights[edge] = int(np.sqrt(squared))
    return colours, sizes, weights
