"""An image's panels: its superpixels, partitions, tree and graph, its labels and relevance."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import FigureBase
from matplotlib.patches import Patch

from hiergraph.pipeline.images.tree import RegionTree
from hiergraph.trainer.viz.colours import Palette, paint
from hiergraph.trainer.viz.figures import trees
from hiergraph.trainer.viz.figures.layout import COLOURS, Panel, Row

PARTITIONS, STRONGEST = 4, 5


class ImagePanels:
    """Colours and places come from the pixels, since a store's features may have neither."""

    def __init__(self, image: np.ndarray, tree: RegionTree) -> None:
        self.image, self.tree = image, tree
        self.colours = trees.pixel_means(tree, image.transpose(2, 0, 1)) / 255
        self.centres = trees.pixel_means(tree, np.indices(image.shape[:2])[::-1])
        self.aspect = float(np.clip(image.shape[0] / image.shape[1], 0.4, 1.6))

    def rows(
        self, adj: str, edge_index: np.ndarray, masks: Mapping[str, np.ndarray], palette: Palette
    ) -> list[Row]:
        """`masks` are any H x W maps of class numbers, by their titles."""
        return [
            *(self._labels(masks, palette) if masks else ()),
            {
                "image": Panel(self._image, 1 / 6, self.aspect / 6),
                "superpixels": Panel(self._superpixels, 1 / 6, self.aspect / 6),
                "partitions": Panel(self._partitions, 4 / 6, self.aspect / 6),
            },
            {
                "tree": Panel(self._tree, 2 / 3, 0.3),
                "graph": Panel(partial(self._graph, adj, edge_index), 1 / 3, self.aspect / 3),
            },
        ]

    def _labels(self, masks: Mapping[str, np.ndarray], palette: Palette) -> list[Row]:
        width = 1 / (1 + len(masks))
        draws = {name: partial(self._mask, name, mask, palette) for name, mask in masks.items()}
        found = np.intersect1d(list(masks.values()), range(len(palette)))
        legend = partial(self._legend, found, palette)
        row: dict[str, Callable[[FigureBase], None]] = {"image": self._image, **draws}
        return [
            {name: Panel(draw, width, width * self.aspect) for name, draw in row.items()},
            {"legend": Panel(legend, 1, 0.022 * (len(found) // 6))},
        ]

    def relevance(self, shares: np.ndarray) -> list[Row]:
        """From each region's share in a prediction."""
        heat = Panel(partial(self._heat, shares), 1 / 6, self.aspect / 6)
        strongest = Panel(partial(self._strongest, shares), 5 / 6, self.aspect / 6)
        return [{"relevance": heat, "regions": strongest}]

    def _image(self, figure: FigureBase) -> None:
        _draw_image(figure.subplots(), self.image, "image")

    def _superpixels(self, figure: FigureBase) -> None:
        _draw_image(axes := figure.subplots(), self.image, _count(self.tree.leaves, "superpixel"))
        _draw_borders(axes, self.tree.superpixels, "#ffe14d")

    def _partitions(self, figure: FigureBase) -> None:
        maps = trees.partitions(self.tree, PARTITIONS)
        for axes, regions in zip(_side_by_side(figure, PARTITIONS), maps, strict=False):
            _draw_image(axes, self.colours[regions], _count(len(np.unique(regions)), "region"))
            _draw_borders(axes, regions, "white")

    def _tree(self, figure: FigureBase) -> None:
        axes, places, parent = figure.subplots(), trees.dendrogram(self.tree), self.tree.parent
        elbows = np.column_stack([places[:, 0], places[parent, 1]])
        branches = np.stack([places, elbows, places[parent]], axis=1)
        width = _line_width(self.tree.leaves)
        axes.add_collection(LineCollection(list(branches), color="#777", lw=width))
        self._vertices(axes, places)
        axes.set_title(f"tree: {_count(len(parent), 'region')}, in their mean colours")
        axes.set_axis_off()

    def _graph(self, adj: str, edge_index: np.ndarray, figure: FigureBase) -> None:
        title = f"{adj}: {_count(edge_index.shape[1], 'edge')}"
        _draw_image(axes := figure.subplots(), self.image, title, alpha=0.35)
        ends = self.centres[np.unique(np.sort(edge_index.T, axis=1), axis=0)]
        strength = np.clip(12 / np.sqrt(len(ends) + 1) - 0.05, 0.1, 0.9)
        axes.add_collection(LineCollection(list(ends), color="#222", lw=0.7, alpha=strength))
        self._vertices(axes, self.centres)

    def _vertices(self, axes: Axes, places: np.ndarray) -> None:
        sizes = trees.summed_up(self.tree, np.ones(self.tree.leaves)) ** 0.4
        sizes *= 40 * min(1, 60 / len(places)) ** 0.8
        outline = {"edgecolors": "#222", "linewidths": 0.7 * _line_width(self.tree.leaves)}
        axes.scatter(*places.T, s=sizes, c=self.colours, zorder=3, **outline)  # type: ignore

    def _mask(self, name: str, mask: np.ndarray, palette: Palette, figure: FigureBase) -> None:
        _draw_image(figure.subplots(), paint(mask, palette), name)

    def _legend(self, found: np.ndarray, palette: Palette, figure: FigureBase) -> None:
        names = [list(palette)[label] for label in found]
        patches = [Patch(facecolor=palette[name], edgecolor="#222", lw=0.5) for name in names]
        figure.legend(patches, names, loc="center", ncols=6)

    def _heat(self, shares: np.ndarray, figure: FigureBase) -> None:
        grey = self.image.mean(2, keepdims=True).repeat(3, 2) / 255
        _draw_image(axes := figure.subplots(), grey, "for (red), against (blue)")
        heat = trees.spread_down(self.tree, shares)
        reach = np.abs(heat).max() or 1
        axes.imshow(heat, "RdBu_r", vmin=-reach, vmax=reach, alpha=0.7, interpolation="nearest")

    def _strongest(self, shares: np.ndarray, figure: FigureBase) -> None:
        for axes, region in zip(
            _side_by_side(figure, STRONGEST), np.argsort(-shares), strict=False
        ):
            mask = self.tree.mask(region)
            faded = np.where(mask[..., None], self.image / 255, 0.75 + self.image / 1020)
            _draw_image(axes, faded, f"region {region}: {shares[region]:+.2f}")
            _draw_borders(axes, mask, COLOURS[3])


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _line_width(regions: int) -> float:
    return min(0.8, 6 / np.sqrt(regions))


def _side_by_side(figure: FigureBase, count: int) -> list[Axes]:
    row = list(figure.subplots(1, count))
    for axes in row:
        axes.set_axis_off()
    return row


def _draw_image(axes: Axes, image: np.ndarray, title: str, alpha: float = 1) -> None:
    axes.imshow(image, interpolation="nearest", alpha=alpha)
    axes.set_title(title)
    axes.set_axis_off()


def _draw_borders(axes: Axes, labels: np.ndarray, colour: str) -> None:
    """One broken line along the pixels' sides, so that it stays sharp at any size."""
    gap = [np.nan, np.nan]
    upright = np.argwhere(labels[:, 1:] != labels[:, :-1])[:, None] + [[-0.5, 0.5], [0.5, 0.5], gap]
    level = np.argwhere(labels[1:] != labels[:-1])[:, None] + [[0.5, -0.5], [0.5, 0.5], gap]
    y, x = np.concatenate([upright, level]).reshape(-1, 2).T
    width = _line_width(len(np.unique(labels)))
    axes.plot(x, y, color=colour, lw=width, scalex=False, scaley=False)
