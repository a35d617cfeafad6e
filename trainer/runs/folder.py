"""A run folder's layout, for writing and reading. docs/format.md describes it."""

import io
import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import safetensors.numpy
import safetensors.torch
import torch
from safetensors import safe_open

from hiergraph.pipeline.errors import HiergraphError, reading
from hiergraph.pipeline.portable import replace
from hiergraph.pipeline.store.digests import digest_array, digest_json
from hiergraph.pipeline.store.layout import FORMAT_VERSION, Record, check_format
from hiergraph.pipeline.store.location import Location
from hiergraph.pipeline.store.ownership import claim
from hiergraph.trainer.engine.logs import EVENTS_SUFFIX
from hiergraph.trainer.engine.weights import Weights
from hiergraph.trainer.runs.overlap import Seen

CARD, METRICS, WEIGHTS = "run.json", "metrics.jsonl", "best.safetensors"
SEEN, CHECKPOINT, EVENTS, LOCK = (
    "seen.safetensors",
    "checkpoint.pt",
    "tensorboard",
    ".hiergraph-lock",
)


class RunFolder:
    def __init__(self, address: str | os.PathLike[str]) -> None:
        location = Location(address)
        # `pathlib` has turned a URL's two slashes into one by the time that it gets here.
        if not location.is_local or re.match(r"\w\w+:[/\\]", os.fspath(address)):
            raise HiergraphError(f"A run folder must be a local path, not {address}.")
        self.path = Path(location.address)

    def holds_a_run(self) -> bool:
        with suppress(OSError, ValueError, TypeError, KeyError):
            return "hiergraph" in json.loads((self.path / CARD).read_bytes())["versions"]
        return False

    def card(self) -> Record:
        with reading(self.path / CARD):
            card = json.loads((self.path / CARD).read_bytes())
            version = int(card["format_version"])
        check_format(version, self.path)
        return card

    def history(self) -> list[Record]:
        with reading(self.path / METRICS):
            return [json.loads(line) for line in (self.path / METRICS).read_bytes().splitlines()]

    def seen(self) -> Seen:
        with reading(self.path / SEEN):
            return safetensors.numpy.load_file(self.path / SEEN)

    def weights(self, card: Record) -> Weights:
        path = self.path / WEIGHTS
        if not path.is_file():
            raise HiergraphError(f"{path} is missing. Run `hiergraph train` again to make it.")
        with reading(path), safe_open(path, "pt") as file:
            weights = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
            stated = json.loads(file.metadata()["hiergraph"])
            if not stated.items() <= (card | {"digest": digest_weights(weights)}).items():
                raise ValueError(f"it is damaged, or belongs to another run than {CARD}")
        return weights

    def checkpoint(self) -> Record | None:
        if not (self.path / CHECKPOINT).exists():
            return None
        with reading(self.path / CHECKPOINT):
            return torch.load(self.path / CHECKPOINT, map_location="cpu", weights_only=True)


def digest_weights(weights: Weights) -> str:
    return digest_json({name: digest_array(tensor.numpy()) for name, tensor in weights.items()})


class RunWriter(RunFolder):
    """What only the holder of a run's lock may do."""

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Take a run folder, or one that is still empty. Anything else is refused."""
        with claim(Location(self.path), "run", LOCK, self.holds_a_run, [_partial(CARD)]):
            yield

    def begin(self, card: Record, seen: Seen, resumes: bool) -> None:
        """Nothing is written before the first `save`, so an earlier run lasts until then."""
        self._card, self._resumes = {**card, "format_version": FORMAT_VERSION}, resumes
        self._unwritten: Seen | None = seen

    def save(self, checkpoint: Record) -> None:
        """The checkpoint alone commits an epoch. The other files are copies of what it holds."""
        buffer, best = io.BytesIO(), checkpoint["best"]
        torch.save(checkpoint, buffer)
        stated = {key: self._card[key] for key in ("config", "data")}
        metadata = {"hiergraph": json.dumps(stated | {"digest": digest_weights(best)})}
        files = {
            CHECKPOINT: buffer.getvalue(),
            WEIGHTS: safetensors.torch.save(best, metadata),
            METRICS: "".join(json.dumps(row) + "\n" for row in checkpoint["history"]).encode(),
        }
        if self._unwritten is None:
            self._write(files)
            return
        if not self.holds_a_run():
            self.write_card(self._card)  # it makes the folder ours
        files = {CARD: _as_json(self._card), SEEN: safetensors.numpy.save(self._unwritten), **files}
        stale = [self.path / CHECKPOINT, *self.path.glob(f"{EVENTS}/events.out.*{EVENTS_SUFFIX}")]
        self._write(files, [] if self._resumes else stale)
        self._unwritten = None

    def write_card(self, card: Record) -> None:
        self._write({CARD: _as_json(card)})

    def finish(self, best_epoch: int) -> None:
        self.write_card({**self._card, "finished": True, "best_epoch": best_epoch})
        (self.path / CHECKPOINT).unlink()

    def _write(self, files: dict[str, bytes], stale: Sequence[Path] = ()) -> None:
        """All of them reach the disk before any takes its place, so a full disk harms nothing."""
        for name, content in files.items():
            with (self.path / _partial(name)).open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
        for path in stale:
            path.unlink(missing_ok=True)
        for name in files:
            replace(self.path / _partial(name), self.path / name)


def _partial(name: str) -> str:
    return f"{name}.partial"


def _as_json(card: Record) -> bytes:
    return json.dumps(card, indent=1, ensure_ascii=False).encode()
