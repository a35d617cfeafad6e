"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Source = Annotated[str, Argument(help="A data set's name, an archive or a folder.")]
Store = Annotated[str, Argument(help="A store's path or fsspec URL.")]
Run = Annotated[str, Argument(help="A run folder, or the name of a shipped model.")]
StoreOut = Annotated[str, Option(help="Where to build the store: a path or an fsspec URL.")]
RunsOut = Annotated[Path, Option(help="The folder for the runs.")]

Limit = Annotated[int | None, Option(help="Take this many samples of each of the source's splits.")]
Workers = Annotated[
    int | None, Option(help="Local worker processes; 0 works in this one. [default: every core]")
]
Scheduler = Annotated[str | None, Option(help="Run on the Dask cluster at this address.")]
SkipBad = Annotated[bool, Option("--skip-bad", help="Leave out unreadable files, and record them.")]
Overwrite = Annotated[
    bool, Option("--overwrite", help="Replace an output made with other settings.")
]

Split = Annotated[str, Option(help="train, val or test.")]
Adjacency = Annotated[
    str | None,
    Option(help="hierarchy, knn, complete or spatial. [default: hierarchy; hgcic-plus: spatial]"),
]
Recipe = Annotated[str, Option(help="fast or paper.")]
Epochs = Annotated[int | None, Option(help="[default: the recipe's]")]
Depth = Annotated[
    int | None, Option(help="Cap HGCIC's repeats. [default: half a graph's vertices]")
]
Device = Annotated[str | None, Option(help="cpu, cuda or cuda:N. [default: a GPU if there is one]")]
Json = Annotated[bool, Option("--json", help="Print one JSON value.")]
