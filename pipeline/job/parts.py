"""One task of the job: encode a part, unless the store already holds it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from hiergraph.pipeline.errors import HiergraphError
from hiergraph.pipeline.sources.samples import Samples
from hiergraph.pipeline.store.layout import Arrays, Record, part_path, sound_commit, write_part
from hiergraph.pipeline.store.location import Location


class Encoder(Protocol):
    """What differs between the image and the shape pipelines."""

    kind: str
    settings: Any
    views: int

    def part_size(self, samples: Samples) -> int:
        """How many samples go into a part."""

    def expected_bytes(self, samples: Samples) -> int:
        """Roughly what one sample takes in the store."""

    def encode(self, content: Path | np.ndarray, index: int, view: int) -> Any:
        """One sample, from a file or from a row of an array."""

    def pack(self, encoded: Sequence[Any]) -> tuple[Arrays, Record]:
        """A part's arrays, and notes for `describe`."""

    def describe(self, notes: Sequence[Record], training: Sequence[Record]) -> Record:
        """The manifest's fields, from the notes of all parts and of the training parts."""


@dataclass(frozen=True)
class PartTask:
    """Names its inputs and holds none of their content, so it is cheap to send to a worker."""

    location: Location
    split: str
    number: int
    view: int
    samples: Samples
    inputs: str
    """A digest of the settings and samples, which tells a stale part from a current one."""
    encoder: Encoder
    skip_bad: bool
    """Without it, files that were unreadable are tried again: the fault may have passed."""

    @property
    def path(self) -> str:
        return part_path(self.split, self.number, self.view)


def ensure_part(task: PartTask) -> Record:
    """Return the part's commit record, writing the part first if it is absent or damaged."""
    commit = sound_commit(task.location, task.path)
    if commit and commit["inputs"] == task.inputs and (task.skip_bad or not commit["unreadable"]):
        return commit

    table, names = task.samples.table, task.samples.names()
    kept, keys, encoded, unreadable = [], [], [], {}
    for position, content in enumerate(task.samples.contents()):
        try:
            encoded.append(task.encoder.encode(content, int(table["index"][position]), task.view))
        except HiergraphError as error:
            unreadable[names[position]] = str(error.__cause__ or error)
        else:
            kept.append(position)
            keys.append(task.samples.key(position, content))
    arrays, notes = task.encoder.pack(encoded)
    arrays["y"] = table["label"][kept].astype(np.int64)
    arrays["index"] = table["index"][kept].astype(np.int64)
    arrays["name"] = np.array([names[position] for position in kept], np.dtypes.StringDType())
    arrays["key"] = np.array(keys, np.uint64)
    notes = {**notes, "inputs": task.inputs, "unreadable": unreadable}
    return write_part(task.location, task.path, arrays, notes)
