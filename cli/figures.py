"""Commands that draw."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from hiergraph.cli import options as o
from hiergraph.cli.startup import quick_imports

_PANELS = (
    "image, superpixels, partitions, tree, graph, relevance, regions, truth, prediction or legend; "
    "view1, view2, view3 or neighbours"
)


def show(
    store_or_file: Annotated[str, Argument(help="A store, an image or a shape.")],
    out: Annotated[Path, Option(help="The figure: .png, .pdf or .svg.")],
    index: Annotated[int, Option(help="Which sample of the store's split.")] = 0,
    split: Annotated[str | None, Option(help="[default: test, or train if there is none]")] = None,
    adj: Annotated[str | None, Option(help="The edges to draw. [default: hierarchy]")] = None,
    run: Annotated[str | None, Option(help="Also show what this run makes of the sample.")] = None,
    panel: Annotated[str | None, Option(help=f"Draw one panel alone: {_PANELS}.")] = None,
    segments: Annotated[int | None, Option(help="For an image file. [default: 20]")] = None,
    segmenter: Annotated[str | None, Option(help="For an image file. [default: slic]")] = None,
    hierarchy: Annotated[str | None, Option(help="For an image file. [default: area]")] = None,
    rgb_bands: Annotated[str | None, Option(help="For an image file, as in 4,3,2.")] = None,
    assignments: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="For an image file: segmenter.compactness=30."),
    ] = None,
    allow_mismatch: o.AllowMismatch = False,
) -> None:
    """Draw an image's hierarchy, or a point cloud."""
    with quick_imports():
        from hiergraph.pipeline.overrides import split_assignments
        from hiergraph.trainer.viz.figures.show import show

    show(
        store_or_file,
        out,
        panel,
        index=index,
        split=split,
        adj=adj,
        run=run,
        allow_mismatch=allow_mismatch,
        segments=segments,
        segmenter=segmenter,
        hierarchy=hierarchy,
        rgb_bands=rgb_bands,
        parameters=split_assignments(assignments or ()),
    )
    print(out)


def report(
    runs: Annotated[list[str], Argument(help="Run folders, or names of shipped models.")],
    out: Annotated[Path, Option(help="The HTML file.")],
    store: Annotated[
        str | None, Option(help="[default: the store that each run trained on]")
    ] = None,
    device: o.Device = None,
    allow_mismatch: o.AllowMismatch = False,
) -> None:
    """Write one self-contained HTML report on one run, or on several side by side."""
    with quick_imports():
        from hiergraph.trainer.viz.report.page import write_report

    write_report(runs, out, store, device, allow_mismatch)
    print(out)
