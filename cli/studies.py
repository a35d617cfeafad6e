"""Commands that repeat the papers' experiments."""

import re
from typing import Annotated

from typer import Option

from hiergraph.cli import options as o
from hiergraph.cli.output import print_table
from hiergraph.cli.startup import quick_imports
from hiergraph.pipeline.errors import HiergraphError


def ablation(
    store: o.Store,
    out: o.RunsOut,
    recipe: o.Recipe = "fast",
    epochs: Annotated[int, Option(help="The budget of every run.")] = 1,
    depth: o.Depth = None,
    device: o.Device = None,
) -> None:
    """Train the nine models of the HGCIC paper's ablation, and print their table."""
    with quick_imports():
        from hiergraph.pipeline import Store
        from hiergraph.trainer.runs.studies import ablation

    print_table(ablation(Store(store), out, recipe, epochs, depth, device))


def dgcnn_study(
    store: o.Store,
    out: o.RunsOut,
    experiments: Annotated[str, Option(help="POINTS:K pairs.")] = "512:10 1024:20 2048:20",
    recipe: o.Recipe = "fast",
    epochs: o.Epochs = None,
    device: o.Device = None,
) -> None:
    """Train the DGCNN study's baseline and experiments, and print our table beside its own."""
    pairs = [re.fullmatch(r"(\d+):(\d+)", word) for word in experiments.replace(",", " ").split()]
    if not all(pairs):
        raise HiergraphError(f'--experiments must be like "512:10 1024:20", not {experiments!r}.')
    with quick_imports():
        from hiergraph.pipeline import Store
        from hiergraph.trainer.runs.studies import dgcnn_study

    sizes = [(int(pair[1]), int(pair[2])) for pair in pairs if pair]
    print_table(dgcnn_study(Store(store), out, sizes, recipe, epochs, device))
