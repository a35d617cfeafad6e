"""Commands that train models and use them."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from hiergraph.cli import options as o
from hiergraph.cli.output import print_json, print_metrics
from hiergraph.cli.startup import quick_imports
from hiergraph.pipeline.errors import HiergraphError
from hiergraph.trainer.engine.settings import TrainSettings


def train(
    store: o.Store,
    out: Annotated[Path, Option(help="The run folder.")],
    model: Annotated[
        str | None,
        Option(help="hgcic (the default), hgcic-plus or g4gcn; for clouds, dgcnn or pointnet."),
    ] = None,
    adj: o.Adjacency = None,
    columns: Annotated[
        str | None,
        Option(help="basic, paper or rich. [default: the store's, or the paper recipe's]"),
    ] = None,
    depth: o.Depth = None,
    points: Annotated[int | None, Option(help="[default: 1024, or 2048 for pointnet]")] = None,
    k: Annotated[int | None, Option(help="DGCNN's neighbours. [default: 20]")] = None,
    recipe: o.Recipe = "fast",
    epochs: o.Epochs = None,
    batch_size: Annotated[int | None, Option(help="On each rank. [default: the recipe's]")] = None,
    lr: Annotated[
        float | None, Option(help="The top learning rate. [default: the recipe's]")
    ] = None,
    seed: int = 0,
    device: o.Device = None,
    precision: Annotated[str, Option(help="auto, float32 or bfloat16.")] = "auto",
    tensorboard: Annotated[bool, Option("--tensorboard", help="Log to RUN/tensorboard.")] = False,
    overwrite: o.Overwrite = False,
) -> None:
    """Train a model, or carry on with an unfinished run."""
    settings = TrainSettings(
        model, recipe, epochs, batch_size, lr, seed, adj, columns, depth, points, k
    )
    with quick_imports():
        from hiergraph.trainer import train

    train(
        store,
        out,
        settings,
        device=device,
        precision=precision,
        tensorboard=tensorboard,
        overwrite=overwrite,
    )


def evaluate(
    run: o.Run,
    store: o.Store,
    split: o.Split = "test",
    released: Annotated[
        bool, Option("--released", help="RUN is a .pth file of the HGCIC authors' release.")
    ] = False,
    adj: Annotated[str | None, Option(help="The adjacency of the --released weights.")] = None,
    device: o.Device = None,
    json: o.Json = False,
) -> None:
    """Score a model on a split."""
    if released != bool(adj):
        raise HiergraphError("--released and --adj go together. A run knows its own adjacency.")
    with quick_imports():
        from hiergraph.trainer import evaluate
        from hiergraph.trainer.runs.released import evaluate_released

    if adj:
        metrics = evaluate_released(run, store, adj, split, device)
    else:
        metrics = evaluate(run, store, split, device)
    (print_json if json else print_metrics)(metrics)


def predict(
    run: o.Run,
    files: Annotated[list[Path], Argument(help="Images or shapes, or folders of them.")],
    device: o.Device = None,
    json: o.Json = False,
) -> None:
    """Classify files."""
    with quick_imports():
        from hiergraph.trainer import predict

    results = predict(run, files, device)
    if json:
        print_json(results)
        return
    for result in results:
        print(
            f"{result['file']}: {result['label']} ({result['probabilities'][result['label']]:.1%})"
        )
