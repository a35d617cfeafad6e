"""Arguments and options that several commands share."""

from typing import Annotated

from typer import Argument, Option

Source = Annotated[str, Argument(help="A data set's name, an archive or a folder.")]
Store = Annotated[str, Argument(help="A store's path or fsspec URL.")]
Run = Annotated[str, Argument(help="A run folder, or the name of a shipped model.")]
StoreOut = Annotated[str, Option(help="Where to build the store: a path or an fsspec URL.")]
RunsOut = Annotated[str, Option(help="The folder for the runs.")]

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
    Option(help="hierarchy, knn, complete, spatial, touching or your own. [default: the model's]"),
]
Model = Annotated[
    str | None,
    Option(help="hgcic (the default), hgcic-plus or g4gcn; dgcnn or pointnet; or your own."),
]
Columns = Annotated[
    str | None,
    Option(help="Feature sets joined by +, such as paper. [default: the store's, or the recipe's]"),
]
Points = Annotated[int | None, Option(help="[default: 1024, or 2048 for pointnet]")]
Neighbours = Annotated[int | None, Option(help="DGCNN's neighbours. [default: 20]")]
BatchSize = Annotated[int | None, Option(help="On each rank. [default: the recipe's]")]
Rate = Annotated[float | None, Option(help="The top learning rate. [default: the recipe's]")]
Seed = Annotated[int | None, Option(help="[default: 0]")]
Init = Annotated[str | None, Option(help="Fine-tune this run or shipped model.")]
Set = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Any recipe field or model argument. It repeats."),
]
Precision = Annotated[str | None, Option(help="auto (the default), float32 or bfloat16.")]
Compile = Annotated[
    bool | None,
    Option(
        help="Use torch.compile. --no-compile also turns CUDA graphs off. "
        "[default: for long runs of our models on CUDA]"
    ),
]
Deterministic = Annotated[
    bool, Option("--deterministic", help="Make a GPU's results repeat, at some cost in speed.")
]
TensorBoard = Annotated[bool, Option("--tensorboard", help="Log to RUN/tensorboard.")]
Jobs = Annotated[int | None, Option(help="Runs at once. [default: one on each core or GPU]")]
AllowMismatch = Annotated[
    bool,
    Option("--allow-mismatch", help="Go on with a store that is not built as the run's was."),
]
Recipe = Annotated[str | None, Option(help="fast (the default) or paper.")]
Epochs = Annotated[int | None, Option(help="[default: the recipe's]")]
Depth = Annotated[
    int | None, Option(help="Cap HGCIC's repeats. [default: half a graph's vertices]")
]
Device = Annotated[str | None, Option(help="auto, cpu, cuda, cuda:N or mps. [default: auto]")]
Json = Annotated[bool, Option("--json", help="Print one JSON value.")]
