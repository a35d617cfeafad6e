"""The papers' experiments, each a list of runs that ends in one table."""

from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path

from hiergraph.pipeline.messages import say
from hiergraph.pipeline.store.layout import Record, Store
from hiergraph.trainer.engine.loop import train
from hiergraph.trainer.engine.settings import PAPER_ADJACENCIES, TrainSettings
from hiergraph.trainer.runs.evaluation import evaluate
from hiergraph.trainer.runs.run import Run

Table = list[list[str]]
_ABLATIONS = (("hgcic", "paper"), ("hgcic", "basic"), ("g4gcn", "paper"))
_METRICS = ("accuracy", "mean_class_accuracy", "macro_precision", "macro_f1")
# Table 2 of "On Dynamic Graph and Edge Convolution Operations", by points and k.
_PUBLISHED = {
    (2048, None): "92 / 89 / 90 / 89",
    (512, 10): "96 / 94 / 95 / 94",
    (1024, 20): "95 / 92 / 94 / 93",
    (2048, 20): "91 / 90 / 89 / 89",
}


def ablation(
    store: Store, out: Path, recipe: str, epochs: int, depth: int | None, device: str | None
) -> Table:
    """HGCIC, HGCIC on five columns, and G4GCN, each on the three adjacencies.

    `depth` caps HGCIC's repeats. At 3, all nine models apply four layers.
    """
    runs = {
        f"{model}-{columns}-{adj}": TrainSettings(
            model,
            recipe,
            epochs,
            adj=adj,
            columns=columns,
            depth=depth if model == "hgcic" else None,
        )
        for (model, columns), adj in product(_ABLATIONS, PAPER_ADJACENCIES)
    }
    table = [["model", "columns", "adjacency", "test %", "95% interval", "epochs", "core-minutes"]]
    for run, metrics in _train_all(store, out, runs, device):
        chosen = run.settings
        table.append([str(chosen.model), str(chosen.columns), str(chosen.adj)])
        table[-1] += [f"{100 * metrics['accuracy']:.2f}", *_interval_and_cost(run, metrics)]
    return table


def dgcnn_study(
    store: Store,
    out: Path,
    experiments: Sequence[tuple[int, int]],
    recipe: str,
    epochs: int | None,
    device: str | None,
) -> Table:
    """The PointNet baseline, then DGCNN at each number of points and neighbours."""
    runs = {"pointnet": TrainSettings("pointnet", recipe, epochs)}
    for points, k in experiments:
        runs[f"dgcnn-{points}-k{k}"] = TrainSettings("dgcnn", recipe, epochs, points=points, k=k)
    scores = "accuracy / class mean / precision / F1, %"
    table = [
        ["model", "points", "k", scores, "the study", "95% interval", "epochs", "core-minutes"]
    ]
    comparable = store.manifest["settings"]["split"] == "stratified"
    for run, metrics in _train_all(store, out, runs, device):
        chosen = run.settings
        ours = " / ".join(f"{100 * metrics[name]:.1f}" for name in _METRICS)
        theirs = _PUBLISHED.get((chosen.points or 0, chosen.k), "") if comparable else ""
        table.append([str(chosen.model), str(chosen.points), str(chosen.k or ""), ours, theirs])
        table[-1] += _interval_and_cost(run, metrics)
    return table


def _train_all(
    store: Store, out: Path, runs: dict[str, TrainSettings], device: str | None
) -> Iterator[tuple[Run, Record]]:
    for number, (name, settings) in enumerate(runs.items(), 1):
        say(f"Run {number} of {len(runs)}: {name}")
        train(store, out / name, settings, device=device)
        yield Run(out / name), evaluate(out / name, store, device=device)


def _interval_and_cost(run: Run, metrics: Record) -> list[str]:
    low, high = metrics["accuracy_interval"]
    history = run.history()
    minutes = sum(row["train_cpu_seconds"] for row in history) / 60
    return [f"{100 * low:.1f} to {100 * high:.1f}", str(len(history)), f"{minutes:.1f}"]
