"""Commands that draw."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from hiergraph.cli import options as o
from hiergraph.cli.startup import quick_imports


def show(
    store_or_file: Annotated[str, Argument(help="A store, an image or a shape.")],
    out: Annotated[Path, Option(help="The figure: .png, .pdf or .svg.")],
    index: Annotated[int, Option(help="Which sample of the store's split.")] = 0,
    split: Annotated[str | None, Option(help="[default: test, or train if there is none]")] = None,
    adj: o.Adjacency = None,
    segments: Annotated[
        int | None, Option(help="Superpixels for an image file. [default: 20]")
    ] = None,
    run: Annotated[str | None, Option(help="Also show what this run makes of the sample.")] = None,
) -> None:
    """Draw an image's hierarchy, or a point cloud."""
    with quick_imports():
        from hiergraph.trainer.viz.figures.show import show

    show(store_or_file, out, index, split, adj, segments, run)
    print(out)


def report(
    runs: Annotated[list[str], Argument(help="Run folders, or names of shipped models.")],
    out: Annotated[Path, Option(help="The HTML file.")],
    store: Annotated[
        str | None, Option(help="[default: the store that each run trained on]")
    ] = None,
    device: o.Device = None,
) -> None:
    """Write one self-contained HTML report on one run, or on several side by side."""
    with quick_imports():
        from hiergraph.trainer.viz.report.page import write_report

    write_report(runs, out, store, device)
    print(out)
