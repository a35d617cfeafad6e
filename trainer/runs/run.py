"""A run folder's layout, for writing and reading. docs/format.md describes it."""

import io
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
import safetensors.torch
import torch
from safetensors import safe_open
from torch import Tensor

from hiergraph.pipeline.errors import HiergraphError, reading
from hiergraph.pipeline.scaling import Scaling
from hiergraph.pipeline.settings import differences
from hiergraph.pipeline.store.digests import digest_array, digest_json
from hiergraph.pipeline.store.layout import FORMAT_VERSION, Record, Store, check_format
from hiergraph.pipeline.store.locks import file_lock
from hiergraph.trainer.data.loader import ShardLoader
from hiergraph.trainer.engine.settings import TrainSettings
from hiergraph.trainer.nn import build_model
from hiergraph.trainer.nn.classifier import Classifier

SHIPPED = Path(__file__).parent / "shipped"
CARD, METRICS, WEIGHTS = "run.json", "metrics.jsonl", "best.safetensors"
SEEN, CHECKPOINT, EVENTS, LOCK = (
    "seen.safetensors",
    "checkpoint.pt",
    "tensorboard",
    ".hiergraph-lock",
)


class Run:
    """A run folder, or a model that ships with the package, opened for reading."""

    def __init__(self, run: str | os.PathLike[str]) -> None:
        shipped = sorted(path.parent.name for path in SHIPPED.glob(f"*/{CARD}"))
        self.folder = SHIPPED / run if str(run) in shipped and not Path(run).is_dir() else Path(run)
        self.name = self.folder.resolve().name
        if not (self.folder / CARD).is_file():
            raise HiergraphError(
                f"{run} is not a run folder: it has no {CARD}. Give the --out of "
                f"`hiergraph train`, or a shipped model: {', '.join(shipped)}."
            )
        self.card = _read_card(self.folder)
        with reading(self.folder / CARD):
            self.settings = TrainSettings(**self.card["settings"])
            self.data: Record = self.card["data"]
            self.classes: list[str] = self.data["classes"]

    @cached_property
    def model(self) -> Classifier:
        """The network with its best weights, on the CPU and in evaluation mode."""
        path = self.folder / WEIGHTS
        if not path.is_file():
            raise HiergraphError(f"{path} is missing. Run `hiergraph train` again to make it.")
        with reading(path), safe_open(path, "pt") as file:
            weights = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            if json.loads(file.metadata()["hiergraph"]) != _metadata(self.card, weights):
                raise ValueError(f"it is damaged, or belongs to another run than {CARD}")
            model = build_model(self.card["settings"]["model"], self.card["arguments"])
            model.load_state_dict(weights)
        return model.eval()

    @property
    def scaling(self) -> Scaling | bool:
        return Scaling(**self.data["scaling"]) if "scaling" in self.data else False

    def store(self) -> Store:
        """The store that the run trained on."""
        address = self.card["store"]["address"]
        if address is None:
            raise HiergraphError(f"{self.name} ships without its data.")
        return Store(address)

    def history(self) -> list[Record]:
        with reading(self.folder / METRICS):
            return [json.loads(line) for line in (self.folder / METRICS).read_text().splitlines()]

    def seen(self) -> dict[str, np.ndarray]:
        with reading(self.folder / SEEN):
            return safetensors.numpy.load_file(self.folder / SEEN)

    def loader(self, store: Store, split: str) -> ShardLoader:
        """A whole split of any store, prepared as this run's data was."""
        return make_loader(store, split, self.settings, scale=self.scaling, rank=0, world_size=1)


def make_loader(store: Store, split: str, settings: TrainSettings, **options: Any) -> ShardLoader:
    for name in ("adj", "columns", "points", "batch_size", "seed"):
        if (value := getattr(settings, name)) is not None:
            options[name] = value
    return ShardLoader(store, split, **options)


def _read_card(folder: Path) -> Record:
    with reading(folder / CARD):
        card = json.loads((folder / CARD).read_text(encoding="utf-8"))
        version = int(card["format_version"])
    check_format(version, folder)
    return card


def _metadata(card: Record, weights: dict[str, Tensor]) -> Record:
    """What makes the weights usable alone, and shows whether they are whole."""
    digest = digest_json({name: digest_array(tensor.numpy()) for name, tensor in weights.items()})
    return {key: card[key] for key in ("settings", "arguments", "data")} | {"digest": digest}


class RunWriter:
    """What only the holder of a run's lock may do."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def begin(self, card: Record, overwrite: bool) -> Record | None:
        """Start afresh, or return the card of the same run to carry on with."""
        card = json.loads(json.dumps({"format_version": FORMAT_VERSION, **card}))
        if (self.folder / CARD).exists() and not overwrite:
            previous = _read_card(self.folder)
            if changes := differences(_identity(previous), _identity(card)):
                raise HiergraphError(
                    f"{self.folder} holds a different run: {'; '.join(changes)}. "
                    "Choose another --out, or pass --overwrite to replace it."
                )
            self.write_card({**previous, "store": card["store"]})
            return previous
        stale = [self.folder / name for name in (CARD, CHECKPOINT, WEIGHTS, METRICS, SEEN)]
        for path in (*stale, *self.folder.glob(f"{EVENTS}/events.out.tfevents.*")):
            path.unlink(missing_ok=True)
        self.write_card(card)
        return None

    def write_card(self, card: Record) -> None:
        self.card = card
        self._write(CARD, json.dumps(card, indent=1, ensure_ascii=False).encode())

    def write_seen(self, seen: dict[str, np.ndarray]) -> None:
        self._write(SEEN, safetensors.numpy.save(seen))

    def checkpoint(self) -> Record | None:
        if not (self.folder / CHECKPOINT).exists():
            return None
        with reading(self.folder / CHECKPOINT):
            return torch.load(self.folder / CHECKPOINT, map_location="cpu", weights_only=True)

    def save(self, checkpoint: Record) -> None:
        """The checkpoint alone commits an epoch. The other files are copies of what it holds."""
        buffer = io.BytesIO()
        torch.save(checkpoint, buffer)
        self._write(CHECKPOINT, buffer.getvalue())
        metadata = {"hiergraph": json.dumps(_metadata(self.card, checkpoint["best"]))}
        self._write(WEIGHTS, safetensors.torch.save(checkpoint["best"], metadata))
        self._write(
            METRICS, "".join(json.dumps(row) + "\n" for row in checkpoint["history"]).encode()
        )

    def finish(self, best_epoch: int) -> None:
        self.write_card({**self.card, "finished": True, "best_epoch": best_epoch})
        (self.folder / CHECKPOINT).unlink()

    def _write(self, name: str, content: bytes) -> None:
        partial = self.folder / f"{name}.partial"
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(self.folder / name)


def _identity(card: Record) -> Record:
    """What must stay the same for a run to be resumed."""
    return {
        **card["settings"],
        "the store's digest": card["store"]["digest"],
        "ranks": card["ranks"],
    }


@contextmanager
def open_run_for_writing(folder: Path) -> Iterator[RunWriter]:
    """Lock a run folder, or one that is still empty. Anything else is refused."""
    if folder.is_file() or (folder.is_dir() and not _is_ours_or_empty(folder)):
        raise HiergraphError(
            f"{folder} already exists and is not a hiergraph run, so it is left alone. "
            "Choose a new or empty folder for --out."
        )
    with file_lock(folder / LOCK, folder):
        yield RunWriter(folder)


def _is_ours_or_empty(folder: Path) -> bool:
    names = {path.name for path in folder.iterdir()} - {".DS_Store"}
    with suppress(OSError, ValueError, TypeError):
        if "hiergraph" in dict(json.loads((folder / CARD).read_bytes())).get("versions", ()):
            return True
    return not names or LOCK in names
