"""An image, its superpixels and partitions, its tree and its graph."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure, SubFigure

from hiergraph.pipeline.images.columns import BASIC, PAPER
from hiergraph.pipeline.images.graph import RegionTree
from hiergraph.trainer.viz.figures.style import COLOURS

_BASIC = [PAPER.index(name) for name in BASIC]


def draw_hierarchy(
    image: np.ndarray,
    tree: RegionTree,
    adj: str,
    edge_index: np.ndarray,
    relevance: np.ndarray | None,
) -> Figure:
    """`relevance` is each region's share in a prediction, if there is one to explain."""
    heights = [1.1, 2] if relevance is None else [1.1, 2, 1.15]
    figure = Figure(figsize=(10, 1.7 * sum(heights) + 0.3))
    rows = figure.subfigures(len(heights), height_ratios=heights, hspace=0.04, squeeze=False)[:, 0]
    colours, centres = tree.x[:, _BASIC[:3]] / 255, tree.x[:, _BASIC[3:]]
    _draw_partitions(rows[0], image, tree, colours)
    left, right = rows[1].subplots(1, 2, width_ratios=(2, 1))
    _draw_tree(left, tree.parent, colours)
    _draw_image(right, image, f"{adj}: {edge_index.shape[1]:,} edges", alpha=0.35)
    pairs = np.unique(np.sort(edge_index.T, axis=1), axis=0)
    strength = min(0.9, max(0.03, 12 / np.sqrt(len(pairs) + 1) - 0.15))
    right.add_collection(LineCollection(list(centres[pairs]), color="#222", lw=0.7, alpha=strength))
    _draw_vertices(right, centres, colours, tree.parent)
    if relevance is not None:
        _draw_relevance(rows[2], image, tree, relevance)
    return figure


def partition(tree: RegionTree, regions: int) -> np.ndarray:
    """H x W: the region that holds each pixel once the last `regions - 1` merges are undone."""
    owner = np.arange(len(tree.parent))
    for node in reversed(range(len(owner))):
        if tree.parent[node] <= len(owner) - regions:
            owner[node] = owner[tree.parent[node]]
    return owner[tree.superpixels]


def _draw_partitions(
    row: SubFigure, image: np.ndarray, tree: RegionTree, colours: np.ndarray
) -> None:
    leaves = (len(tree.parent) + 1) // 2
    levels = sorted(
        {round(count) for count in np.geomspace(min(2, leaves), leaves, 4)}, reverse=True
    )
    first, second, *rest = row.subplots(1, 2 + len(levels))
    _draw_image(first, image, "image")
    _draw_image(second, image, f"{leaves} superpixels")
    _draw_borders(second, tree.superpixels, "#ffe14d")
    for axes, count in zip(rest, levels, strict=True):
        regions = partition(tree, count)
        _draw_image(axes, colours[regions], f"{count} region{'s' * (count > 1)}")
        _draw_borders(axes, regions, "white")


def _draw_tree(axes: Axes, parent: np.ndarray, colours: np.ndarray) -> None:
    """Leaves side by side, and each region centred above its own."""
    sizes, heights = _subtrees(parent)
    starts, used = np.zeros(len(parent)), np.zeros(len(parent))
    for node in reversed(range(len(parent) - 1)):
        starts[node] = starts[parent[node]] + used[parent[node]]
        used[parent[node]] += sizes[node]
    places = np.column_stack([starts + sizes / 2, heights])
    elbows = np.column_stack([places[:, 0], places[parent, 1]])
    branches = np.stack([places, elbows, places[parent]], axis=1)
    axes.add_collection(LineCollection(list(branches), color="#777", lw=0.9))
    _draw_vertices(axes, places, colours, parent)
    axes.set_title(f"tree: {len(parent)} regions, in their mean colours")
    axes.set_axis_off()


def _draw_relevance(
    row: SubFigure, image: np.ndarray, tree: RegionTree, relevance: np.ndarray
) -> None:
    """A map in which each region spreads its share over its pixels, then the strongest regions."""
    area = np.bincount(tree.superpixels.ravel(), minlength=len(relevance)).astype(float)
    for node, above in enumerate(tree.parent[:-1]):
        area[above] += area[node]
    density = relevance / area
    for node in reversed(range(len(density) - 1)):
        density[node] += density[tree.parent[node]]
    heat = density[tree.superpixels]
    first, *rest = row.subplots(1, 6)
    _draw_image(first, image.mean(2, keepdims=True).repeat(3, 2) / 255, "for (red), against (blue)")
    reach = np.abs(heat).max() or 1
    first.imshow(heat, cmap="RdBu_r", vmin=-reach, vmax=reach, alpha=0.7, interpolation="nearest")
    for axes in rest:
        axes.set_axis_off()
    for axes, region in zip(rest, np.argsort(-relevance), strict=False):
        mask = tree.mask(region)
        faded = np.where(mask[..., None], image / 255, 0.75 + image / 1020)
        _draw_image(axes, faded, f"region {region}: {relevance[region]:+.2f}")
        _draw_borders(axes, mask, COLOURS[3])


def _subtrees(parent: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each node's number of leaves, and its height."""
    sizes, heights = (
        (np.arange(len(parent)) <= len(parent) // 2).astype(float),
        np.zeros(len(parent)),
    )
    for node, above in enumerate(parent[:-1]):
        sizes[above] += sizes[node]
        heights[above] = max(heights[above], heights[node] + 1)
    return sizes, heights


def _draw_vertices(axes: Axes, places: np.ndarray, colours: np.ndarray, parent: np.ndarray) -> None:
    sizes = _subtrees(parent)[0] ** 0.4 * 40 * min(1, 60 / len(parent)) ** 0.8
    x, y = places.T
    axes.scatter(x, y, s=sizes, c=colours, edgecolors="#222", linewidths=0.6, zorder=3)


def _draw_image(axes: Axes, image: np.ndarray, title: str, alpha: float = 1) -> None:
    axes.imshow(image, interpolation="nearest", alpha=alpha)
    axes.set_title(title)
    axes.set_axis_off()


def _draw_borders(axes: Axes, labels: np.ndarray, colour: str) -> None:
    """Lines along the pixels' sides, so that they stay sharp at any size."""
    upright = np.argwhere(labels[:, 1:] != labels[:, :-1])[:, None, ::-1] + [
        [0.5, -0.5],
        [0.5, 0.5],
    ]
    level = np.argwhere(labels[1:] != labels[:-1])[:, None, ::-1] + [[-0.5, 0.5], [0.5, 0.5]]
    lines = LineCollection([*upright, *level], color=colour, lw=0.8, capstyle="projecting")
    axes.add_collection(lines, autolim=False)
