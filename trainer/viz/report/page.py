"""Gathers the runs' results and fills in the page."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from importlib.resources import files
from itertools import chain
from pathlib import Path

import jinja2

from hiergraph.pipeline.errors import HiergraphError
from hiergraph.pipeline.messages import say
from hiergraph.pipeline.store.layout import Record, Store
from hiergraph.trainer.engine.devices import choose_device
from hiergraph.trainer.engine.inference import Outcome
from hiergraph.trainer.runs.cells import cells
from hiergraph.trainer.runs.evaluation import apply_run
from hiergraph.trainer.runs.folder import WEIGHTS
from hiergraph.trainer.runs.overlap import samples_digest
from hiergraph.trainer.runs.run import Run, find_runs
from hiergraph.trainer.runs.table import compare
from hiergraph.trainer.viz.colours import palette_of
from hiergraph.trainer.viz.report import results
from hiergraph.trainer.viz.report.predictions import Predictions
from hiergraph.trainer.viz.report.samples import MAPPED, class_sizes, embed_samples

MAX_CLASSES = 2000
SAMPLE_BYTES = 4_500_000
"""With Plotly's 4.8 MB and the scores, this keeps a page under 10 MB."""
_FORMAT_1_SPLITS = {
    "stratified": "All samples were pooled, and each class was split 80/5/15 at random."
}
_FORMAT_1_DEFAULT = (
    "The source's own splits were kept. Any that it lacked were drawn at random from its training "
    "samples: 15% for test, then 10% for val."
)


def write_report(
    runs: Sequence[str | os.PathLike[str]],
    out: str | os.PathLike[str],
    store: str | None = None,
    device: str | None = None,
    allow_mismatch: bool = False,
) -> None:
    """Score each run on `store`, or on its own, and write one HTML file that works offline."""
    out = Path(out).expanduser()
    if out.suffix.lower() not in (".html", ".htm"):
        raise HiergraphError(f"--out must end in .html, not {out}.")
    found = find_runs(runs)
    opened = [run for run in found if not _failed_early(run)] or found
    left_out = [run.address for run in found if run not in opened]
    if left_out:
        say(f"Left out, as they have no checkpoint yet: {', '.join(left_out)}.")
    distinct_names = len({run.name for run in opened}) == len(opened)
    groups: dict[str, tuple[Store, dict[str, Run]]] = {}
    for run in opened:
        _check_size(run)
        data = Store(store) if store else _own_store(run)
        run.mismatch(data, allow_mismatch)  # before any run is scored
        name = run.name if distinct_names else run.address
        groups.setdefault(data.digest, (data, {}))[1][name] = run
    room, device = SAMPLE_BYTES / len(groups), str(choose_device(device))
    builds = defaultdict(list)
    for data, its_runs in groups.values():
        same_samples = samples_digest(data), data.manifest.get("task"), _scored_split(data)
        builds[same_samples].append((data, its_runs))
    sections = [
        section
        for stores in builds.values()
        for section in _compared_sections(stores, device, allow_mismatch, room)
    ]
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "web"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    plotly = (files("plotly") / "package_data" / "plotly.min.js").read_text("utf-8")
    page = templates.get_template("page.html").render(
        sections=sections, left_out=left_out, plotly=plotly
    )
    out.parent.mkdir(parents=True, exist_ok=True)
    out.write_bytes(page.encode(errors="backslashreplace"))


def _failed_early(run: Run) -> bool:
    """A sweep goes on past such a run, so its report does too."""
    return not (run.card.get("finished") or (run.folder / WEIGHTS).exists())


def _check_size(run: Run) -> None:
    if len(run.classes) > MAX_CLASSES:
        raise HiergraphError(
            f"{run.name} has {len(run.classes):,} classes, and a report takes up to "
            f"{MAX_CLASSES:,}. `hiergraph evaluate RUN STORE --json` scores each class, and "
            "`hiergraph table` compares runs."
        )


def _own_store(run: Run) -> Store:
    try:
        return run.store()
    except HiergraphError as error:
        raise HiergraphError(f"{error} Pass --store to score {run.name} on another.") from error


def _scored_split(store: Store) -> str:
    return "test" if store.splits["test"] else "val"


def _compared_sections(
    stores: list[tuple[Store, dict[str, Run]]], device: str, allow_mismatch: bool, room: float
) -> list[Record]:
    """A section for each build or fold of the same samples. The first compares all their runs."""
    sections = []
    everything: dict[str, tuple[Run, Outcome]] = {}
    for store, runs in stores:
        mapped = 0 if store.manifest.get("task") == "regions" else MAPPED
        scored = {
            name: (run, apply_run(run, store, _scored_split(store), device, mapped, allow_mismatch))
            for name, run in runs.items()
        }
        sections.append(_section(store, scored, room))
        everything |= scored
    rows = compare(everything)
    best = [name for row in rows if row["best"] for name in row["names"]]
    for section, (_, runs) in zip(sections, stores, strict=True):
        section["best"] = [name for name in best if name in runs]
        section["in_best_row"] = [len(rows) > 1 and name in best for name in runs]
    if len(everything) > 1:
        names = ["names", *(", ".join(row["names"]) for row in rows)]
        lines = [[name, *line] for name, line in zip(names, cells(rows), strict=True)]
        sections[0]["comparison"] = {"rows": rows, "cells": lines, "stores": len(stores)}
    return sections


def _section(store: Store, scored: dict[str, tuple[Run, Outcome]], room: float) -> Record:
    """The runs that share a store, side by side."""
    split, regions = _scored_split(store), store.manifest.get("task") == "regions"
    runs = [run for run, _ in scored.values()]
    classes = list(dict.fromkeys(chain(store.classes, *(run.classes for run in runs))))
    colours = {n: c for run in runs for n, c in palette_of(run.data).items()}
    palette = {name: colours[name] for name in classes if regions}
    predictions = [Predictions(outcome, classes) for _, outcome in scored.values()]
    samples, of_runs = embed_samples(store, split, predictions, palette, room)
    described = [results.Result(name, *pair) for name, pair in scored.items()]
    curves = dict.fromkeys(score for result in described for score in result.curves)
    return {
        "store": store,
        "name": re.split(r"[/\\]", str(store).rstrip("/"))[-1],
        "how_split": _how_split(store.manifest),
        "runs": described,
        "curves": {score: results.heading(score, regions) for score in curves},
        "palette": palette,
        "results": results.results_table(described),
        "settings": results.settings_table(described),
        "data": {
            "kind": store.kind,
            "regions": regions,
            "split": split,
            "classes": classes,
            "samples": samples,
            "sizes": class_sizes(store),
            "runs": [
                result.for_page(classes, curves) | own
                for result, own in zip(described, of_runs, strict=True)
            ],
        },
    }


def _how_split(manifest: Record) -> str:
    if "split_notes" in manifest:
        return " ".join(manifest["split_notes"])
    return _FORMAT_1_SPLITS.get(manifest["settings"].get("split"), _FORMAT_1_DEFAULT)
