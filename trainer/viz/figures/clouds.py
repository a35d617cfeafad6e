"""A point cloud's panels: its views, and how one point's neighbours change from layer to layer."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.figure import FigureBase

from hiergraph.trainer.viz.figures.layout import COLOURS, Panel, Row

Layers = Sequence[tuple[np.ndarray, np.ndarray]]
"""For each layer, a point's neighbours and every point's distance from it."""
_AZIMUTHS = {"view1": -55, "view2": 35, "view3": 125}


def views(pos: np.ndarray) -> list[Row]:
    """Coloured by height."""
    draws = {name: partial(_draw_view, pos, azimuth) for name, azimuth in _AZIMUTHS.items()}
    return [{name: Panel(draw, 1 / 3, 0.3) for name, draw in draws.items()}]


def neighbours(pos: np.ndarray, point: int, layers: Layers) -> list[Row]:
    return [{"neighbours": Panel(partial(_draw_neighbours, pos, point, layers), 1, 0.3)}]


def _draw_view(pos: np.ndarray, azimuth: float, figure: FigureBase) -> None:
    (axes,) = _spaces(figure, 1, pos, azimuth)
    axes.scatter(*pos.T, c=pos[:, 2], s=_dot_size(pos), linewidths=0)


def _draw_neighbours(pos: np.ndarray, point: int, layers: Layers, figure: FigureBase) -> None:
    spaces = _spaces(figure, len(layers), pos, _AZIMUTHS["view1"])
    for number, (axes, (near, distances)) in enumerate(zip(spaces, layers, strict=True), 1):
        shade = distances / (distances.max() or 1)
        dots = axes.scatter(*pos.T, c=shade, s=_dot_size(pos), cmap="viridis_r", linewidths=0)
        marks = {"edgecolors": "white", "linewidths": 0.5, "depthshade": False}
        axes.scatter(*pos[near].T, color=COLOURS[3], s=26, label="its neighbours", **marks)
        axes.scatter(*pos[point], color="black", s=110, marker="*", label="the point", **marks)
        axes.set_title(f"layer {number}: {'xyz' if number == 1 else 'features'}")
    figure.colorbar(dots, ax=spaces, shrink=0.6, pad=0.01, label="distance / largest")
    figure.legend(*axes.get_legend_handles_labels(), loc="lower center", ncols=2)


def _spaces(figure: FigureBase, count: int, pos: np.ndarray, azimuth: float) -> list[Any]:
    options = {"projection": "3d", "computed_zorder": False, "elev": 20, "azim": azimuth}
    spaces = list(figure.subplots(1, count, squeeze=False, subplot_kw=options)[0])
    low, high = pos.min(0) - 0.02, pos.max(0) + 0.02
    for axes in spaces:
        axes.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), zlim=(low[2], high[2]))
        axes.set_box_aspect(high - low, zoom=0.98)
        axes.set_axis_off()
    return spaces


def _dot_size(pos: np.ndarray) -> float:
    return min(250 / np.sqrt(len(pos)), 14)
