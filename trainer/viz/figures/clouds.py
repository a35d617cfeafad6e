"""A point cloud, and how one point's neighbours change from layer to layer."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from hiergraph.trainer.viz.figures.style import COLOURS


def draw_cloud(pos: np.ndarray) -> Figure:
    """Three views, coloured by height."""
    figure = Figure(figsize=(10, 3.6))
    for axes, azimuth in zip(_panels(figure, 3, pos), (-55, 35, 125), strict=True):
        axes.scatter(*pos.T, c=pos[:, 2], s=_dot_size(pos), linewidths=0)
        axes.view_init(20, azimuth)
    return figure


def draw_neighbours(
    pos: np.ndarray, point: int, layers: Sequence[tuple[np.ndarray, np.ndarray]]
) -> Figure:
    """`layers` holds, for each, the point's neighbours and every point's distance from it."""
    figure = Figure(figsize=(11, 3.6))
    panels = _panels(figure, len(layers), pos)
    for number, (axes, (neighbours, distances)) in enumerate(zip(panels, layers, strict=True), 1):
        shade = distances / distances.max()
        dots = axes.scatter(*pos.T, c=shade, s=_dot_size(pos), cmap="viridis_r", linewidths=0)
        marks = {"edgecolors": "white", "linewidths": 0.5, "depthshade": False}
        axes.scatter(*pos[neighbours].T, color=COLOURS[3], s=26, label="its neighbours", **marks)
        axes.scatter(*pos[point], color="black", s=110, marker="*", label="the point", **marks)
        axes.set_title(f"layer {number}: {'xyz' if number == 1 else 'learned features'}")
        axes.view_init(20, -55)
    figure.colorbar(dots, ax=panels, shrink=0.6, pad=0.01, label="distance / largest")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=2)
    return figure


def _panels(figure: Figure, count: int, pos: np.ndarray) -> list[Any]:
    panels = list(
        figure.subplots(1, count, subplot_kw={"projection": "3d", "computed_zorder": False})
    )
    low, high = pos.min(0) - 0.02, pos.max(0) + 0.02
    for axes in panels:
        axes.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), zlim=(low[2], high[2]))
        axes.set_box_aspect(high - low, zoom=0.98)
        axes.set_axis_off()
    return panels


def _dot_size(pos: np.ndarray) -> float:
    return min(250 / np.sqrt(len(pos)), 14)
