"""Commands that train models."""

import re
from typing import Annotated, Any

from typer import Option

from hiergraph.cli import options as o
from hiergraph.cli.output import print_table
from hiergraph.cli.startup import quick_imports
from hiergraph.pipeline.errors import HiergraphError
from hiergraph.pipeline.overrides import split_assignments
from hiergraph.pipeline.settings import MODELNET10_CLASSES
from hiergraph.trainer.engine.settings import TrainSettings
from hiergraph.trainer.runs import studies
from hiergraph.trainer.runs.cells import cells


def train(
    store: o.Store,
    out: Annotated[str, Option(help="The run folder.")],
    model: o.Model = None,
    adj: o.Adjacency = None,
    columns: o.Columns = None,
    depth: o.Depth = None,
    points: o.Points = None,
    k: o.Neighbours = None,
    recipe: o.Recipe = None,
    epochs: o.Epochs = None,
    batch_size: o.BatchSize = None,
    lr: o.Rate = None,
    seed: o.Seed = None,
    init: o.Init = None,
    assignments: o.Set = None,
    device: o.Device = None,
    precision: o.Precision = None,
    compile: o.Compile = None,
    deterministic: o.Deterministic = False,
    tensorboard: o.TensorBoard = False,
    overwrite: o.Overwrite = False,
) -> None:
    """Train a model, or carry on with an unfinished run."""
    settings, options = _settings_and_options(locals())
    with quick_imports():
        from hiergraph.trainer import train

    train(store, out, settings, **options)


def sweep(
    store: o.Store,
    out: o.RunsOut,
    vary: Annotated[
        list[str],
        Option(metavar="KEY=A,B", help="Values of any key of --set, or of `store`. It repeats."),
    ],
    jobs: o.Jobs = None,
    model: o.Model = None,
    adj: o.Adjacency = None,
    columns: o.Columns = None,
    depth: o.Depth = None,
    points: o.Points = None,
    k: o.Neighbours = None,
    recipe: o.Recipe = None,
    epochs: o.Epochs = None,
    batch_size: o.BatchSize = None,
    lr: o.Rate = None,
    seed: o.Seed = None,
    init: o.Init = None,
    assignments: o.Set = None,
    device: o.Device = None,
    precision: o.Precision = None,
    compile: o.Compile = None,
    deterministic: o.Deterministic = False,
    tensorboard: o.TensorBoard = False,
    overwrite: o.Overwrite = False,
) -> None:
    """Train every combination of the --vary lists. `hiergraph table` then compares them."""
    settings, options = _settings_and_options(locals())
    lists = {
        key: [value.strip() for value in re.split(r",(?![^\[(]*[\])])", values)]  # not in brackets
        for key, values in split_assignments(vary, "vary").items()
    }
    with quick_imports():
        from hiergraph.trainer import sweep

    print(*sweep(store, out, lists, settings, jobs=jobs, **options), sep="\n")


def _settings_and_options(given: dict[str, Any]) -> tuple[TrainSettings, dict[str, Any]]:
    assignments = list(given["assignments"] or ())
    assignments += [f"{key}={given[key]}" for key in ("precision", "deterministic") if given[key]]
    named = {key: given[key] for key in TrainSettings.__dataclass_fields__ if key in given}
    options = {key: given[key] for key in ("device", "compile", "tensorboard", "overwrite")}
    return TrainSettings(**named, set=split_assignments(assignments)), options


def ablation(
    store: o.Store,
    out: o.RunsOut,
    recipe: o.Recipe = None,
    epochs: Annotated[int, Option(help="The budget of every run.")] = 1,
    depth: o.Depth = None,
    device: o.Device = None,
    jobs: o.Jobs = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Sweep the nine models of the HGCIC paper's ablation, and print their table."""
    budget = TrainSettings(recipe=recipe, epochs=epochs)
    print_table(_study(store, out, studies.ablation(depth), budget, device, jobs, overwrite))


def dgcnn_study(
    store: o.Store,
    out: o.RunsOut,
    experiments: Annotated[str, Option(help="POINTS:K pairs.")] = "512:10 1024:20 2048:20",
    recipe: o.Recipe = None,
    epochs: o.Epochs = None,
    device: o.Device = None,
    jobs: o.Jobs = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Sweep the DGCNN study's baseline and experiments, and print their table.

    On ModelNet10's stratified split, the study's own figures stand beside it.
    """
    pairs = [re.fullmatch(r"(\d+):(\d+)", word) for word in experiments.replace(",", " ").split()]
    if not all(pairs):
        raise HiergraphError(f'--experiments must be like "512:10 1024:20", not {experiments!r}.')
    runs = studies.dgcnn_study((int(pair[1]), int(pair[2])) for pair in pairs if pair)
    budget = TrainSettings(recipe=recipe, epochs=epochs)
    lines = _study(store, out, runs, budget, device, jobs, overwrite)
    from hiergraph.pipeline import Store

    data = Store(store).manifest
    if data["settings"]["split"] == "stratified" and set(data["classes"]) == MODELNET10_CLASSES:
        theirs = ["the study: accuracy / class mean / precision / F1"]
        theirs += [studies.DGCNN_STUDY.get(name, "") for name in runs]
        lines = [[*line, figures] for line, figures in zip(lines, theirs, strict=True)]
    print_table(lines)


def _study(
    store: str,
    out: str,
    runs: studies.Runs,
    budget: TrainSettings,
    device: str | None,
    jobs: int | None,
    overwrite: bool,
) -> list[list[str]]:
    with quick_imports():
        from hiergraph.trainer import table
        from hiergraph.trainer.runs.sweep import train_all

    runs = {name: budget.given() | settings for name, settings in runs.items()}
    folders = train_all(store, out, runs, device=device, jobs=jobs, overwrite=overwrite)
    return cells(table(folders, device=device))
