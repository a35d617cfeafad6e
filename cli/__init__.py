"""The `hiergraph` command. Heavy libraries are imported inside commands, so `--help` is quick."""

import os
import sys
from typing import Annotated

import typer

from hiergraph.cli import figures, models, stores, training
from hiergraph.cli.startup import quick_imports
from hiergraph.pipeline.errors import HiergraphError
from hiergraph.pipeline.portable import print_any_text

app = typer.Typer(
    help="Images and shapes to graphs, and graph networks that train on them.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for command in (
    *(stores.graphs, stores.points, stores.inspect, figures.show),
    *(training.train, models.evaluate, models.predict, models.embed, figures.report),
    *(training.sweep, models.table, training.ablation, training.dgcnn_study),
):
    app.command()(command)


@app.callback()
def load_plugins(
    plugin: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE_OR_MODULE", help="Your own stages or models. It repeats."),
    ] = None,
) -> None:
    for name in plugin or ():
        from hiergraph.pipeline.plugins import load

        with quick_imports():
            load(name)


def main() -> None:
    # torch and Numba each have an OpenMP pool, whose idle threads spin on the other's cores.
    os.environ.setdefault("GOMP_SPINCOUNT", "3000")
    print_any_text()
    try:
        app(prog_name="hiergraph")
    except HiergraphError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        sys.exit(
            f"Error: {error}\nFinished work is kept: put this right and run the command again."
        )
