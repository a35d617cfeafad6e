"""One task of the job: encode a range of samples, unless the store already holds them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from hiergraph.pipeline.errors import HiergraphError
from hiergraph.pipeline.images.stages import PluginError
from hiergraph.pipeline.job.format1 import row_key
from hiergraph.pipeline.sources.samples import UNKNOWN, Samples
from hiergraph.pipeline.store.layout import Arrays, Record, read_record, sound_arrays
from hiergraph.pipeline.store.location import Location
from hiergraph.pipeline.store.writer import write_part


class Encoder(Protocol):
    """What differs between the image and the shape pipelines."""

    @property
    def kind(self) -> str: ...

    @property
    def settings(self) -> Any: ...

    @property
    def views(self) -> int: ...

    def fitted(self, samples: Samples) -> Self:
        """With whatever it takes from the training samples, such as a scale."""

    def identity(self) -> Record:
        """Everything that decides its output."""

    def part_size(self, samples: Samples) -> int:
        """How many samples go into a part."""

    def expected_bytes(self, samples: Samples) -> int:
        """Roughly what one sample takes in the store."""

    def decode(self, content: Path | np.ndarray) -> Any:
        """A file or a row of an array, read once for its key and its views."""

    def content_key(self, content: Any) -> int:
        """Equal for equal content, in whatever file format."""

    def encode(self, content: Any, index: int, view: int, mask: Any = None) -> Any:
        """One view of one sample."""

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
    paths: dict[int, str]
    """The part to write for each view."""
    samples: Samples
    inputs: str
    """A digest of the encoder and the samples, which tells a stale part from a current one."""
    encoder: Encoder
    skip_bad: bool
    """Without it, files that were unreadable are tried again: the fault may have passed."""


class Committed(NamedTuple):
    record: Record
    keys: np.ndarray | None
    """For view 0, the content key of each sample that was read."""


def ensure_parts(task: PartTask) -> dict[int, Committed]:
    """Each view's commit. A part that is absent, stale or damaged is written first."""
    done = {}
    for view, path in task.paths.items():
        record = read_record(task.location / path) or {}
        is_current = record.get("inputs") == task.inputs
        is_current = is_current and (task.skip_bad or not record["unreadable"])
        if is_current and (arrays := sound_arrays(task.location, path, record["digests"])):
            done[view] = Committed(record, arrays.get("key"))
    if views := [view for view in task.paths if view not in done]:
        done |= _write_parts(task, views)
    return done


def _write_parts(task: PartTask, views: list[int]) -> dict[int, Committed]:
    samples, encoder = task.samples, task.encoder
    table, names = samples.table, samples.names()
    kept, keys, file_keys, encoded, unreadable = [], [], [], [], {}
    for position, content in enumerate(samples.contents()):
        file, index = int(table["file"][position]), int(table["index"][position])
        mask = samples.masks[file] if samples.masks else None
        try:
            decoded = encoder.decode(content)
            key = encoder.content_key(decoded) if 0 in views else UNKNOWN
            encoded.append([encoder.encode(decoded, index, view, mask) for view in views])
        except HiergraphError as error:
            if isinstance(error, PluginError) or error.__cause__ is None:  # not the file's fault
                raise type(error)(f"{names[position]}: {error}") from error.__cause__
            is_of_mask = mask is not None and str(mask) in str(error)
            unreadable[names[position]] = str(error if is_of_mask else error.__cause__)
            continue
        kept.append(position)
        keys.append(key)
        if isinstance(content, Path):
            file_keys.append(samples.file_keys[file])
        else:
            file_keys.append(row_key(content, encoder.kind))
    shared = {
        "y": table["label"][kept].astype(np.int64),
        "index": table["index"][kept].astype(np.int64),
        "name": np.array([names[position] for position in kept], np.dtypes.StringDType()),
    }
    done = {}
    for column, view in enumerate(views):
        arrays, notes = encoder.pack([of_sample[column] for of_sample in encoded])
        if view == 0:
            arrays |= {"key": np.array(keys, np.uint64), "file_key": np.array(file_keys, np.uint64)}
        notes = {**notes, "inputs": task.inputs, "unreadable": unreadable}
        record = write_part(task.location / task.paths[view], shared | arrays, notes)
        done[view] = Committed(record, arrays.get("key"))
    return done
