"""Panels laid out as one figure, and one look for every figure."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import matplotlib
from matplotlib.figure import Figure, FigureBase
from matplotlib.rcsetup import cycler

from hiergraph.pipeline.settings import check_choice

# Okabe and Ito's colours, which stay apart under colour blindness.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9", "#555555")
PAGE_WIDTH = 10
PAPER_COLUMN = 3.4
"""Inches. A panel alone takes one column of a paper or two, so that its text prints at size."""
_SETTINGS: Any = {
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": cycler(color=COLOURS),
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
    "savefig.dpi": 150,
    "svg.fonttype": "none",
    "pdf.fonttype": 42,
    "text.parse_math": False,  # a class may be called "$5"
}


class Panel(NamedTuple):
    draw: Callable[[FigureBase], None]
    width: float
    """Its share of the page's width."""
    height: float
    """As a share of the page's width too."""


Row = dict[str, Panel]


def draw_all(rows: Sequence[Row], title: str) -> Figure:
    heights = [PAGE_WIDTH * max(panel.height for panel in row.values()) + 0.3 for row in rows]
    figure = Figure(figsize=(PAGE_WIDTH, sum(heights) + 0.3))
    strips = figure.subfigures(len(rows), height_ratios=heights, squeeze=False)[:, 0]
    for strip, row in zip(strips, rows, strict=True):
        widths = [panel.width for panel in row.values()]
        places = strip.subfigures(1, len(row), width_ratios=widths, squeeze=False)[0]
        for place, panel in zip(places, row.values(), strict=True):
            panel.draw(place)
    figure.suptitle(title, fontweight="bold", wrap="$" not in title)  # wrapping reads $ as maths
    return figure


def draw_alone(rows: Sequence[Row], name: str) -> Figure:
    """A paper has captions, so titles stay only where they tell a panel's parts apart."""
    panels = {name: panel for row in rows for name, panel in row.items()}
    check_choice("panel", name, panels)
    draw, width, height = panels[name]
    inches = PAPER_COLUMN * (1 if width < 0.6 else 2)
    figure = Figure(figsize=(inches, inches * height / width + 0.3))
    draw(figure)
    if len(figure.axes) == 1:
        figure.axes[0].set_title("")
    return figure


@contextmanager
def styled() -> Iterator[None]:
    with matplotlib.rc_context(_SETTINGS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        yield
