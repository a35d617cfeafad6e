"""Gathers the runs' results and fills in the page."""

import os
from collections.abc import Sequence
from pathlib import Path

import jinja2

from hiergraph.pipeline.errors import HiergraphError
from hiergraph.pipeline.store.layout import Record, Store
from hiergraph.trainer.runs.evaluation import apply_run
from hiergraph.trainer.runs.run import Run
from hiergraph.trainer.viz.figures.style import styled
from hiergraph.trainer.viz.report import charts
from hiergraph.trainer.viz.report.samples import MOST_SAMPLES, describe_predictions, previews


def write_report(
    runs: Sequence[str | os.PathLike[str]],
    out: str | os.PathLike[str],
    store: str | None = None,
    device: str | None = None,
) -> None:
    """Score each run on `store`, or on its own, and write one HTML file that works offline."""
    out = Path(out)
    if out.suffix.lower() not in (".html", ".htm"):
        raise HiergraphError(f"--out must end in .html, not {out}.")
    opened = [Run(run) for run in runs]
    distinct_names = len({run.name for run in opened}) == len(opened)
    groups: dict[str, tuple[Store, dict[str, Run]]] = {}
    for given, run in zip(runs, opened, strict=True):
        data = Store(store) if store else _own_store(run)
        groups.setdefault(data.digest, (data, {}))[1][
            run.name if distinct_names else str(given)
        ] = run
    with styled():
        sections = [_section(data, members, device) for data, members in groups.values()]
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    page = templates.get_template("page.html").render(sections=sections)
    out.parent.mkdir(parents=True, exist_ok=True)
    out.write_text(page, encoding="utf-8")


def _own_store(run: Run) -> Store:
    try:
        return run.store()
    except HiergraphError as error:
        raise HiergraphError(f"{error} Pass --store to score {run.name} on another.") from error


def _section(store: Store, runs: dict[str, Run], device: str | None) -> Record:
    """The runs that share a store, side by side."""
    split = "test" if store.splits["test"] else "val"
    outcomes = {
        name: apply_run(run, store, split, device, MOST_SAMPLES) for name, run in runs.items()
    }
    metrics = {name: outcome.metrics() for name, outcome in outcomes.items()}
    histories = {name: run.history() for name, run in runs.items()}
    return {
        "store": store,
        "name": str(store).rpartition("/")[2],
        "split": split,
        "runs": [
            {
                "name": name,
                "card": run.card,
                "metrics": metrics[name],
                "history": histories[name],
                "confusion": charts.confusion_chart(metrics[name]),
            }
            for name, run in runs.items()
        ],
        "data_chart": charts.data_chart(store),
        "accuracy_chart": charts.accuracy_chart(metrics) if len(runs) > 1 else "",
        "training_chart": charts.training_chart(histories),
        "per_class_chart": charts.per_class_chart(metrics, store.classes),
        "script_data": {
            "samples": previews(store, split, next(iter(outcomes.values())).embedded),
            "runs": [describe_predictions(outcome) for outcome in outcomes.values()],
        },
    }
