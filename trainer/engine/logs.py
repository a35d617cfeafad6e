"""Each epoch's figures, for the terminal and for TensorBoard."""

from pathlib import Path
from typing import Any, Self

from hiergraph.pipeline.errors import HiergraphError
from hiergraph.pipeline.messages import say
from hiergraph.pipeline.store.layout import Record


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
        say(
            f"epoch {row['epoch']}: loss {row['train_loss']:.3f}, validation "
            f"{row['val_accuracy']:.2%}, {rate:,.0f} samples/s"
        )
        if self._folder:
            self._events = self._events or self._open_events(str(self._folder))
            for name in row.keys() - {"epoch"}:
                self._events.add_scalar(name.replace("_", "/", 1), row[name], row["epoch"])
            self._events.flush()
