"""Runs side by side: means over seeds and folds, and whether a gap may be chance."""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from statistics import mean, stdev

from hiergraph.pipeline.errors import HiergraphError
from hiergraph.pipeline.messages import say
from hiergraph.pipeline.store.digests import digest_json
from hiergraph.pipeline.store.layout import Record
from hiergraph.trainer.data.loader import StoreLike, open_store
from hiergraph.trainer.engine.config import FIELDS
from hiergraph.trainer.engine.devices import choose_device
from hiergraph.trainer.engine.inference import Outcome
from hiergraph.trainer.engine.presets import FROM_THE_DATA
from hiergraph.trainer.engine.tasks import Task
from hiergraph.trainer.runs.chance import Group, may_be_chance
from hiergraph.trainer.runs.evaluation import apply_run
from hiergraph.trainer.runs.run import Run, find_runs

Scored = tuple[Run, Outcome | None]


def table(
    runs: Iterable[str | os.PathLike[str]] | str | os.PathLike[str],
    split: str = "test",
    device: str | None = None,
    *,
    store: StoreLike | None = None,
    allow_mismatch: bool = False,
) -> list[Record]:
    """The rows of `table --json`, for runs and folders of runs. Scores are on their own stores."""
    found = find_runs([runs] if isinstance(runs, str | os.PathLike) else runs)
    target, scored = choose_device(device), {}
    for run in found:
        outcome = None
        if run.card.get("finished"):
            outcome = apply_run(
                run, open_store(store) if store else run.store(), split, target, 0, allow_mismatch
            )
        scored[run.address] = run, outcome
    return compare(scored)


def compare(runs: Mapping[str, Scored]) -> list[Record]:
    """A row for each group of runs that differ only in seed or fold."""
    opened = [run for run, _ in runs.values()]
    if len({run.task.name for run in opened}) > 1:
        raise HiergraphError("Runs on region labels and on whole samples need separate tables.")
    rules = {run.config.select_by.removeprefix("val_") for run in opened}
    score = rules.pop() if len(rules) == 1 and rules != {"loss"} else opened[0].task.headline

    groups: dict[str, tuple[Record, list[str]]] = {}
    for name, settings in zip(runs, _differing_settings(opened), strict=True):
        groups.setdefault(digest_json(settings), (settings, []))[1].append(name)
    rows, finished = [], []
    for settings, names in groups.values():
        ended = [
            (run, o) for run, o in map(runs.__getitem__, names) if o and run.card.get("finished")
        ]
        done = _without_repeats(ended)
        if "store" in settings:
            settings["store"] = ", ".join(dict.fromkeys(_store_name(runs[n][0]) for n in names))
        counts = {"runs": len(done), "unfinished": len(names) - len(ended), "names": names}
        rows.append({"settings": settings, **counts, **_summary(done, opened[0].task, score)})
        finished.append(done)

    ranked = [place for place, done in enumerate(finished) if done]
    best = max(ranked, key=lambda place: rows[place]["validation"], default=None)
    for place, row in enumerate(rows):
        row |= {"best": place == best, "margin": None, "p_value": None, "test": None}
        ours, theirs = (rows[at][f"{score}_mean"] for at in (place, best or 0))
        if place != best and None not in (ours, theirs):
            row["margin"] = ours - theirs
            row["p_value"], row["test"] = may_be_chance(finished[place], finished[best or 0], score)
    return rows


def _without_repeats(group: Group) -> Group:
    """A seed that is run again is no new draw: it would shrink the SD and the p-value."""
    firsts: dict[tuple[int, str | None], tuple[Run, Outcome]] = {}
    for run, outcome in group:
        draw = run.config.seed, run.data["settings"].get("fold")
        if (first := firsts.setdefault(draw, (run, outcome))[0]) is not run:
            say(f"{run.address} is not counted: it has the settings and seed of {first.address}.")
    return list(firsts.values())


def _summary(done: Group, task: Task, score: str) -> Record:
    metrics, histories = [outcome.metrics() for _, outcome in done], [r.history() for r, _ in done]
    row: Record = {"score": score}
    for name in (*task.scores, "macro_precision"):
        values = [scores[name] for scores in metrics if scores[name] is not None]
        row[f"{name}_mean"] = mean(values) if values else None
        row[f"{name}_std"] = stdev(values) if len(values) > 1 else None
    kept = [
        rows[run.card["best_epoch"] - 1] for (run, _), rows in zip(done, histories, strict=True)
    ]
    minutes = [sum(epoch["train_cpu_seconds"] for epoch in rows) / 60 for rows in histories]
    return row | {
        "validation": mean(epoch[f"val_{score}"] for epoch in kept) if done else None,
        "parameters": metrics[0]["parameters"] if done else None,
        "core_minutes": mean(minutes) if done else None,
        "mismatch": sorted({words for _, outcome in done for words in outcome.mismatch}),
    }


def _differing_settings(runs: list[Run]) -> list[Record]:
    """A setting that only some runs have, all alike, follows from their model and is left out."""
    settings = [_settings(run) for run in runs]
    values = defaultdict(set)
    for own in settings:
        for key, value in own.items():
            values[key].add(digest_json(value))
    differing = [key for key, found in values.items() if len(found) > 1]
    return [{key: own.get(key) for key in differing} for own in settings]


def _settings(run: Run) -> Record:
    """All that decides a run but its seed and fold. A store is its samples, and how they split."""
    card, built = run.card, dict(run.data["settings"])
    settings = {
        key: value
        for key, value in run.config.flat().items()
        if key in FIELDS or key in card.get("given", ()) or not isinstance(value, list)
        if key not in ("seed", *FROM_THE_DATA)
    }
    built["folds"] = str(built.pop("fold", None) or "").partition("/")[2] or None
    settings |= {
        f"store.{key}" if key in {*settings, "seed"} else key: v for key, v in built.items()
    }
    samples = card["store"].get("samples", card["store"]["digest"])
    settings["store"] = [samples, None if built["folds"] else card["store"].get("split")]
    code = card.get("code", {}) | {
        f"the code of {k}": v for k, v in run.data.get("plugins", {}).items()
    }
    return settings | {key: digest[:8] for key, digest in code.items()}


def _store_name(run: Run) -> str:
    address: str = run.card["store"]["address"] or run.name
    return address.removeprefix(f"{Path.cwd()}{os.sep}")
