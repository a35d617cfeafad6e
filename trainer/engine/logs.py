"""Each epoch's figures: adding them up, and showing them in the terminal and in TensorBoard."""

import time
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor
from torch_geometric.data import Batch

from hiergraph.pipeline.errors import HiergraphError
from hiergraph.pipeline.messages import say
from hiergraph.pipeline.store.layout import Record
from hiergraph.trainer.engine.ranks import Ranks

EVENTS_SUFFIX = ".hiergraph"


class Tally:
    """An epoch's training figures. They stay on the device until its end, so that no step waits."""

    def __init__(self) -> None:
        self._steps: list[Tensor] = []
        self._started, self._first = _clocks(), _clocks()

    @staticmethod
    def entry(batch: Batch, loss: Tensor, totals: Tensor) -> Tensor:
        samples = (batch.y >= 0).sum()
        return torch.cat([torch.stack([samples, samples * loss]), totals])

    def add(self, entry: Tensor) -> None:
        self._steps.append(entry)
        if len(self._steps) == 1:
            self._first = _clocks()

    def figures(self, ranks: Ranks) -> Record:
        mine = torch.stack(self._steps).cpu().double().sum(0)
        samples, loss, labels, plain_loss, right = torch.stack(ranks.join([mine])).sum(0).tolist()
        first, rest = self._first - self._started, _clocks() - self._first
        # Kernels compile or load in the first step, so its time beyond the others' is set apart.
        usual = first.minimum(rest / (len(self._steps) - 1)) if len(self._steps) > 1 else first
        seconds, cpu_seconds = (rest + usual).tolist()
        return {
            "train_samples": int(samples),
            "train_seconds": seconds,
            "train_cpu_seconds": cpu_seconds,
            "startup_seconds": float((first - usual)[0]),
            "train_loss": loss / samples,
            "train_plain_loss": plain_loss / max(labels, 1),
            "train_accuracy": right / max(labels, 1),
        }


def _clocks() -> Tensor:
    return torch.tensor([time.perf_counter(), time.process_time()], dtype=torch.float64)


class EpochLog:
    """With a folder, also writes TensorBoard events there, from the first epoch on."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._events: Any = None
        if folder:
            try:
                from torch.utils.tensorboard import SummaryWriter
            except ImportError as error:
                raise HiergraphError("--tensorboard needs `pip install tensorboard`.") from error
            self._open_events = SummaryWriter

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._events:
            self._events.close()

    def write(self, row: Record) -> None:
        rate = row["train_samples"] / row["train_seconds"]
        loss, scores = row["train_loss"], validation_scores(row)
        say(f"epoch {row['epoch']}: loss {loss:.3f}, validation {scores}, {rate:,.0f} samples/s")
        if self._folder:
            self._events = self._events or self._open_events(
                str(self._folder), filename_suffix=EVENTS_SUFFIX
            )
            for name in row.keys() - {"epoch"}:
                self._events.add_scalar(name.replace("_", "/", 1), row[name], row["epoch"])
            self._events.flush()


def validation_scores(row: Record) -> str:
    usual = ("val_samples", "val_seconds", "val_loss", "val_accuracy")
    others = [key for key in row if key.startswith("val_") and key not in usual]
    more = (f"{key.removeprefix('val_').replace('_', ' ')} {row[key]:.2%}" for key in others)
    return ", ".join([f"{row['val_accuracy']:.2%}", *more])
