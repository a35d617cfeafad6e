"""Sharing the cores or the GPUs among runs. A small run keeps one core busier than it keeps two."""

import os
import pickle
from collections.abc import Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import redirect_stderr
from pathlib import Path
from typing import Any

import psutil
import torch
from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor

from hiergraph.pipeline import plugins
from hiergraph.pipeline.errors import HiergraphError
from hiergraph.pipeline.registry import Stage
from hiergraph.pipeline.settings import check_range
from hiergraph.pipeline.user_code import home_of
from hiergraph.trainer.data.registry import ADJACENCIES
from hiergraph.trainer.engine.devices import choose_device
from hiergraph.trainer.engine.settings import TrainSettings
from hiergraph.trainer.nn.registry import MODELS
from hiergraph.trainer.runs.training import Request, train

BYTES_FOR_A_RUN = 4 * 2**30
_KILLED = "Its process was killed, most likely for lack of memory. Run again with --jobs 1."


def train_side_by_side(
    runs: Mapping[Path, Request], jobs: int | None, device: str | None, **options: Any
) -> Iterator[dict[Path, str | None]]:
    """Every second or so: the runs that have just ended, each with its problem if it failed."""
    check_range("jobs", jobs, 1)
    waiting, seats = list(runs), _seats(len(runs), jobs, device)
    if len(seats) == 1:
        for path, request in runs.items():
            yield {path: _train(path, request.store, request.given, [], device=seats[0], **options)}
        return
    threads = str(max(torch.get_num_threads() // max(len(seats), 1), 1))
    pools: dict[int, ProcessPoolExecutor] = {}  # one each, so that a kill ends one run only
    running: dict[Future[str | None], tuple[int, Path]] = {}
    try:
        while waiting or running:
            free = set(range(len(seats))) - {seat for seat, _ in running.values()}
            for seat in sorted(free)[: len(waiting)]:
                if seat not in pools:
                    pools[seat] = ProcessPoolExecutor(1, env={"OMP_NUM_THREADS": threads})
                request = runs[path := waiting.pop(0)]
                work = (path, str(request.store), request.given, [*map(_sent, request.plugins)])
                future = pools[seat].submit(_train_quietly, *work, device=seats[seat], **options)
                running[future] = seat, path
            ended = {}
            for future in wait(running, 1, FIRST_COMPLETED).done:
                seat, path = running.pop(future)
                try:
                    ended[path] = future.result()
                except BrokenProcessPool:
                    ended[path] = _KILLED
                    del pools[seat]
            yield ended
    finally:
        for pool in pools.values():
            pool.shutdown(kill_workers=bool(running))


def _seats(runs: int, jobs: int | None, device: str | None) -> list[str]:
    """The device of each run that goes at once: by default, one on each GPU or core."""
    target = choose_device(device)
    if target.type == "cuda" and device in (None, "auto", "cuda"):
        names = [f"cuda:{number}" for number in range(torch.cuda.device_count())]
    elif target.type == "cpu":
        fitting = psutil.virtual_memory().available // BYTES_FOR_A_RUN
        names = ["cpu"] * max(min(torch.get_num_threads(), fitting), 1)
    else:
        names = [str(target)]
    return [names[seat % len(names)] for seat in range(min(jobs or len(names), runs))]


def _train_quietly(*work: Any, **options: Any) -> str | None:
    with open(os.devnull, "w", encoding="utf-8") as nowhere, redirect_stderr(nowhere):
        return _train(*work, **options)


def _sent(stage: Stage) -> tuple[Any, ...]:
    source = plugins.source_of(home_of(stage.target))
    return stage.kind, stage.name, stage.code, source, pickle.dumps(stage)


def _receive(kind: str, name: str, code: str, source: str | None, pickled: bytes) -> None:
    """From its own module where that gives the same code: PyG reads a layer's source."""
    registry = MODELS if kind == MODELS.kind else ADJACENCIES
    if source:
        plugins.load(source)
    if name not in registry or registry[name].code != code:
        registry.add(pickle.loads(pickled))


def _train(path: Path, store: Any, given: Any, stages: list[Any], **options: Any) -> str | None:
    try:
        for stage in stages:
            _receive(*stage)
        torch.compiler.reset()  # or earlier runs' shapes would use up torch's limit on recompiling
        train(store, path, TrainSettings(set=given), **options)
    except Exception as error:  # a user's model may raise anything
        return str(error) if isinstance(error, HiergraphError) else repr(error)
    return None
