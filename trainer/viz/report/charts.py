"""The report's charts, each as an inline SVG."""

import io
from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullFormatter, PercentFormatter

from hiergraph.pipeline.store.layout import Record, Store

WIDTH = 10.5
MOST_LABELS = 100
"""With more classes than this, an axis names only some."""


def as_svg(figure: Figure) -> str:
    text = io.StringIO()
    figure.savefig(
        text, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type"))
    )
    return "<svg" + text.getvalue().partition("<svg")[2]


def data_chart(store: Store) -> str:
    """Class balance, and the sizes of the samples, for each split."""
    measures = ["vertices"] if store.kind == "graphs" else ["vertices", "faces"]
    splits = [split for split, count in store.splits.items() if count]
    figure, (balance, *panels) = _class_panels(store.classes, 1 + len(measures), len(splits))
    balance.set_title("samples")
    for number, split in enumerate(splits):
        labels = store.column(split, "y")
        places, height = _places(len(store.classes), number, len(splits))
        balance.barh(places, np.bincount(labels, minlength=len(places)), height, label=split)
        for axes, measure in zip(panels, measures, strict=True):
            sizes = _sizes(store, split, measure)
            present = np.unique(labels)
            quartiles = [
                np.percentile(sizes[labels == label], (0, 25, 50, 75, 100)) for label in present
            ]
            least, low, median, high, most = np.transpose(quartiles)
            axes.hlines(places[present], least, most, f"C{number}", lw=0.7)
            axes.barh(places[present], high - low, height, low, color=f"C{number}", alpha=0.6)
            axes.plot(median, places[present], "o", color=f"C{number}", ms=3.5)
            axes.set_title(f"{measure}: range, quartiles and median")
            axes.use_sticky_edges = False
            if least.min() > 0 and most.max() > 30 * least.min():
                axes.set_xscale("log")
                axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.0f}"))
                axes.xaxis.set_minor_formatter(NullFormatter())
    _add_legend(figure, balance, splits)
    return as_svg(figure)


def accuracy_chart(metrics: Mapping[str, Record]) -> str:
    figure = Figure(figsize=(WIDTH, 0.7 + 0.3 * len(metrics)))
    axes = figure.subplots()
    for number, scores in enumerate(metrics.values()):
        axes.plot(scores["accuracy_interval"], [number] * 2, color=f"C{number}", lw=2)
        axes.plot(scores["accuracy"], number, "o", color=f"C{number}")
    axes.set_yticks(range(len(metrics)), list(metrics))
    axes.set(ylim=(len(metrics) - 0.5, -0.5), xlabel="accuracy, with its 95% interval")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.margins(x=0.3)
    return as_svg(figure)


def training_chart(histories: Mapping[str, list[Record]]) -> str:
    figure = Figure(figsize=(WIDTH, 3.3))
    for axes, measure in zip(figure.subplots(1, 2), ("loss", "accuracy"), strict=True):
        for number, history in enumerate(histories.values()):
            epochs = [row["epoch"] for row in history]
            style = {"color": f"C{number}", "marker": "o" if len(epochs) <= 15 else "", "ms": 3}
            axes.plot(epochs, [row[f"train_{measure}"] for row in history], "--", lw=1, **style)
            axes.plot(epochs, [row[f"val_{measure}"] for row in history], label="run", **style)
        axes.set(title=f"{measure}: validation (solid) and training (dashed)", xlabel="epoch")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.grid(alpha=0.25)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    _add_legend(figure, axes, list(histories))
    return as_svg(figure)


def per_class_chart(metrics: Mapping[str, Record], classes: list[str]) -> str:
    figure, panels = _class_panels(classes, 3, len(metrics))
    for axes, measure in zip(panels, ("precision", "recall", "f1"), strict=True):
        for number, scores in enumerate(metrics.values()):
            places, height = _places(len(classes), number, len(metrics))
            values = [scores["per_class"][name][measure] for name in classes]
            axes.barh(places, values, height, label="run")
        axes.set(title=measure.replace("f1", "F1"), xlim=(0, 1))
        axes.xaxis.set_major_formatter(PercentFormatter(1))
    _add_legend(figure, axes, list(metrics))
    return as_svg(figure)


def confusion_chart(scores: Record) -> str:
    """Coloured by each cell's share of its row, and labelled with its count."""
    counts, classes = np.array(scores["confusion_matrix"]), list(scores["per_class"])
    shares = counts / np.maximum(counts.sum(1, keepdims=True), 1)
    figure = Figure(figsize=(min(max(5, 0.2 * len(classes)), 14),) * 2)
    axes = figure.subplots()
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, interpolation="none")
    axes.set_xticks(*_ticks(classes), rotation=45, ha="right", rotation_mode="anchor")
    axes.set_yticks(*_ticks(classes))
    axes.set(xlabel="predicted", ylabel="true")
    if len(classes) <= 15:
        for row, column in np.argwhere(counts):
            colour = "white" if shares[row, column] > 0.5 else "black"
            axes.text(
                column, row, counts[row, column], ha="center", va="center", color=colour, size=8
            )
    return as_svg(figure)


def _sizes(store: Store, split: str, measure: str) -> np.ndarray:
    if store.kind == "clouds":
        return store.column(split, measure)
    return np.concatenate(
        [np.diff(store.read(part, ["ptr"])["ptr"]) for part in store.parts(split)]
    )


def _class_panels(classes: list[str], panels: int, series: int) -> tuple[Figure, list[Axes]]:
    height = 1 + min(len(classes), MOST_LABELS) * max(0.22, 0.1 * series)
    figure = Figure(figsize=(WIDTH, height))
    row = list(figure.subplots(1, panels, sharey=True))
    row[0].set_yticks(*_ticks(classes))
    row[0].set_ylim(len(classes) - 0.5, -0.5)
    for axes in row:
        axes.grid(axis="x", alpha=0.25)
        axes.set_axisbelow(True)
    return figure, row


def _ticks(classes: list[str]) -> tuple[range, list[str]]:
    places = range(0, len(classes), -(-len(classes) // MOST_LABELS))
    names = (classes[place] for place in places)
    return places, [name if len(name) <= 30 else name[:29] + "…" for name in names]


def _places(classes: int, number: int, series: int) -> tuple[np.ndarray, float]:
    """Where one series' bars stand among the others', and how thick they are."""
    return np.arange(classes) + 0.8 * ((number + 0.5) / series - 0.5), 0.8 / series


def _add_legend(figure: Figure, axes: Axes, names: list[str]) -> None:
    handles, _ = axes.get_legend_handles_labels()
    figure.legend(handles, names, loc="outside upper center", ncols=min(len(names), 3))
