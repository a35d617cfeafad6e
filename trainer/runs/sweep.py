"""Many runs from one command: all are checked first, and one that fails stops no other."""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

from hiergraph.pipeline.errors import HiergraphError
from hiergraph.pipeline.messages import progress_bar, say
from hiergraph.pipeline.store.digests import digest_json
from hiergraph.pipeline.store.layout import Record, Store
from hiergraph.trainer.data.loader import StoreLike
from hiergraph.trainer.engine.logs import validation_scores
from hiergraph.trainer.engine.settings import TrainSettings
from hiergraph.trainer.runs.folder import RunFolder
from hiergraph.trainer.runs.side_by_side import train_side_by_side
from hiergraph.trainer.runs.training import Request


def sweep(
    store: StoreLike,
    out: str | os.PathLike[str],
    vary: Mapping[str, Sequence[Any]],
    settings: TrainSettings | None = None,
    **options: Any,
) -> list[Path]:
    """Train every combination of the `vary` lists into a folder of `out`, and return the folders.

    A key is any that `--set` takes, or "store". `options` are those of `train`, and `jobs`.
    """
    fixed = (settings or TrainSettings()).given()
    if both := [key for key in vary if key in fixed]:
        raise HiergraphError(f"{both[0]} is both fixed and varied. Keep one.")
    for key, values in vary.items():
        if not values or "" in values or len(set(map(str, values))) < len(values):
            raise HiergraphError(f"--vary {key} has an empty or a repeated value.")
    points = [dict(zip(vary, values, strict=True)) for values in product(*vary.values())]
    return train_all(store, out, {_folder_name(p): fixed | p for p in points}, **options)


def _folder_name(point: Record) -> str:
    def spell(key: str, value: Any) -> str:
        text = str(value)
        safe = re.sub(r"[^\w.+-]+", "_", text).strip("_.")[-60:]
        return f"{key}={safe}" + f"-{digest_json(text)[:4]}" * (safe != text)

    return ",".join(spell(key, value) for key, value in sorted(point.items())) or "run"


def train_all(
    store: StoreLike,
    out: str | os.PathLike[str],
    runs: Mapping[str, Record],
    *,
    jobs: int | None = None,
    device: str | None = None,
    overwrite: bool = False,
    **options: Any,
) -> list[Path]:
    """`runs` holds each folder's name and settings."""
    root, open_store = RunFolder(out).path, cache(Store)
    todo: dict[Path, Request] = {}
    first_names: dict[str, str] = {}
    for name, given in runs.items():
        given, folder = dict(given), RunFolder(root / name)
        try:
            request = Request.of(given, open_store(str(given.pop("store", store))))
            same = digest_json([request.card["config"], request.store.digest])
            if (first := first_names.setdefault(same, name)) != name:
                raise HiergraphError(f"it is the same run as {first}. Keep one of the values.")
            if not (request.earlier_card(folder, overwrite) or {}).get("finished"):
                request.rehearse()
                todo[folder.path] = request
        except HiergraphError as error:
            raise HiergraphError(f"Nothing was trained, because of {name}: {error}") from error

    say(f"{len(runs) - len(todo)} of {len(runs)} runs are finished.")
    failures: dict[str, str] = {}
    left = dict(todo)
    with progress_bar("sweep", sum(r.config.epochs for r in todo.values()), "epochs") as bar:
        total = bar.total
        for ended in train_side_by_side(todo, jobs, device, overwrite=overwrite, **options):
            for path, problem in ended.items():
                del left[path]
                failures |= {path.name: problem} if problem else {}
                place = f"{len(runs) - len(left)} of {len(runs)}"
                say(f"Run {place}, {path.name}: {f'failed. {problem}' if problem else _kept(path)}")
            remaining = sum(r.config.epochs - _epochs_done(path) for path, r in left.items())
            bar.update(max(total - remaining - bar.n, 0))
    if failures:
        lines = "".join(f"\n  {name}: {problem}" for name, problem in failures.items())
        raise HiergraphError(f"{len(failures)} of {len(runs)} runs failed:{lines}")
    return [root / name for name in runs]


def _epochs_done(path: Path) -> int:
    with suppress(HiergraphError):
        return 0 if RunFolder(path).card().get("finished") else len(RunFolder(path).history())
    return 0


def _kept(path: Path) -> str:
    folder = RunFolder(path)
    return f"validation {validation_scores(folder.history()[folder.card()['best_epoch'] - 1])}"
