"""Commands that use trained models."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from hiergraph.cli import options as o
from hiergraph.cli.output import print_json, print_metrics
from hiergraph.cli.startup import quick_imports
from hiergraph.cli.tables import FORMATS
from hiergraph.pipeline.errors import HiergraphError
from hiergraph.pipeline.settings import check_choice


def evaluate(
    run: o.Run,
    store: o.Store,
    split: o.Split = "test",
    predictions: Annotated[
        Path | None, Option(help="Write each sample's prediction to this CSV file.")
    ] = None,
    allow_mismatch: o.AllowMismatch = False,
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
    if released and predictions:
        raise HiergraphError("--predictions is for runs, not for --released weights.")
    with quick_imports():
        from hiergraph.trainer import evaluate
        from hiergraph.trainer.runs.released import evaluate_released

    if adj:
        metrics = evaluate_released(run, store, adj, split, device)
    else:
        metrics = evaluate(
            run, store, split, device, predictions=predictions, allow_mismatch=allow_mismatch
        )
    (print_json if json else print_metrics)(metrics)


def predict(
    run: o.Run,
    files: Annotated[list[Path], Argument(help="Images or shapes, or folders of them.")],
    out: Annotated[
        Path | None, Option(help="For a run on region labels: the folder for its masks.")
    ] = None,
    device: o.Device = None,
    json: o.Json = False,
) -> None:
    """Classify files, or label their pixels."""
    with quick_imports():
        from hiergraph.trainer import predict

    results = predict(run, files, device, out)
    if json:
        print_json(results)
        return
    for result in results:
        label = result.get("label")
        answer = result.get("mask") or f"{label} ({result['probabilities'][label]:.1%})"
        print(f"{result['file']}: {answer}")


def embed(
    run: o.Run,
    store: o.Store,
    out: Annotated[Path, Option(help="The .npz file.")],
    split: o.Split = "test",
    allow_mismatch: o.AllowMismatch = False,
    device: o.Device = None,
) -> None:
    """Save what a model's head sees of each sample, with its label and name."""
    with quick_imports():
        from hiergraph.trainer import embed

    embed(run, store, split, device, out=out, allow_mismatch=allow_mismatch)
    print(out)


def table(
    runs: Annotated[list[str], Argument(help="Runs, or folders of them.")],
    split: o.Split = "test",
    format: Annotated[str, Option(help="markdown, csv, latex or json.")] = "markdown",
    store: Annotated[
        str | None, Option(help="[default: the store that each run trained on]")
    ] = None,
    allow_mismatch: o.AllowMismatch = False,
    device: o.Device = None,
    json: o.Json = False,
) -> None:
    """Compare runs: means over seeds and folds, and whether each gap to the best may be chance."""
    check_choice("format", format, FORMATS)
    with quick_imports():
        from hiergraph.trainer import table

    rows = table(runs, split, device, store=store, allow_mismatch=allow_mismatch)
    FORMATS["json" if json else format](rows)
