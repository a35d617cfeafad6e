"""A source's samples: where each one is, its class and its split."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from hiergraph.pipeline.errors import reading
from hiergraph.pipeline.sources.options import SourceOptions
from hiergraph.pipeline.store.digests import digest_array, digest_json, key_of_file

TRAIN, VAL, TEST, LEFT_OUT = range(4)
TABLE = np.dtype(
    [*((name, "i4") for name in ("file", "row", "label", "index", "split")), ("key", "u8")]
)
UNKNOWN = 0
"""The key of a sample that has not been read, or cannot be."""
_PER_FILE = ("files", "file_splits", "file_groups", "file_keys", "masks", "mask_keys")


@dataclass(frozen=True)
class Samples:
    """Each sample is either a whole file, or one row of an array in a file."""

    root: Path
    files: list[str]
    classes: list[str]
    table: np.ndarray
    """A `TABLE` row for each sample. `index` is its place in the source's own split, and `key`
    is equal for equal bytes."""
    read_rows: Callable[[Path, np.ndarray], np.ndarray] | None = None
    """Reads ascending rows of one file. None where samples are whole files."""
    row_shape: tuple[int, ...] | None = None
    file_splits: list[int] = field(default_factory=list)
    """The source's own split of each file."""
    file_groups: list[str] = field(default_factory=list)
    """The patient, video or the like that each file comes from, or "" for none."""
    file_keys: list[int] = field(default_factory=list)
    masks: list[Path] = field(default_factory=list)
    """Each file's mask, where regions are labelled."""
    mask_keys: list[int] = field(default_factory=list)
    benchmark: str | None = None
    """The published data set that this is, such as "cifar10"."""
    options: SourceOptions = field(default_factory=SourceOptions)
    skipped: dict[str, str] = field(default_factory=dict)
    """What --skip-bad has already left out, and why."""
    notes: tuple[str, ...] = ()
    """How the splits were made, in sentences."""
    objection: str | None = None
    """Why they will not do. It waits for the encoding, since files may be equal by being junk."""

    def __len__(self) -> int:
        return len(self.table)

    @property
    def keeps_published_splits(self) -> bool:
        """Such splits stay as others use them, even where they hold copies."""
        options = self.options
        is_repooled = options.split == "stratified" and self.benchmark != "modelnet10"
        return bool(self.benchmark) and not (options.fold or options.shares or is_repooled)

    def paths(self) -> list[Path]:
        return [self.root / file for file in self.files]

    def take(self, positions: np.ndarray) -> "Samples":
        """Some of the samples, with only the files that they need."""
        table = self.table[positions]
        used, table["file"] = np.unique(table["file"], return_inverse=True)
        lists: dict[str, Any] = {
            name: [values[file] for file in used.tolist()]
            for name in _PER_FILE
            if (values := getattr(self, name))
        }
        return replace(self, table=table, **lists)

    def with_keys(self) -> "Samples":
        """Read every file once, to learn what it holds."""
        file_keys = _keys_of([os.path.join(self.root, file) for file in self.files])
        table = self.table.copy()
        if self.read_rows is None:
            table["key"] = np.array(file_keys, np.uint64)[table["file"]]
        return replace(self, table=table, file_keys=file_keys, mask_keys=_keys_of(self.masks))

    def fingerprint(self) -> dict[str, Any]:
        """Changes with any file's name, content or label, but not with its place or date."""
        content = [
            self.classes,
            *(getattr(self, name) for name in _PER_FILE if name != "masks"),
            *(digest_array(self.table[name]) for name in ("file", "row", "label", "index")),
        ]
        return {"samples": len(self), "fingerprint": digest_json(content)}

    def names(self) -> list[str]:
        """A file's path within the source, or an array and its row, such as `images[17]`."""
        files, rows = self.table["file"].tolist(), self.table["row"].tolist()
        if self.read_rows is None:
            return [printable(self.files[file]) for file in files]
        arrays = [printable(name).removesuffix(".npy").removesuffix(".bin") for name in self.files]
        return [f"{arrays[file]}[{row}]" for file, row in zip(files, rows, strict=True)]

    def contents(self) -> Iterator[Path | np.ndarray]:
        paths = self.paths()
        if self.read_rows is None:
            return (paths[file] for file in self.table["file"])
        rows: dict[int, np.ndarray] = {}
        for file, path in enumerate(paths):
            positions = np.flatnonzero(self.table["file"] == file)
            positions = positions[np.argsort(self.table["row"][positions])]
            with reading(path):
                found = self.read_rows(path, self.table["row"][positions])
            rows.update(zip(positions.tolist(), found, strict=True))
        return (rows[position] for position in range(len(self)))


def _keys_of(paths: Sequence[str | Path]) -> list[int]:
    def key_of(path: str | Path) -> int:
        try:
            return key_of_file(path)
        except OSError:
            return UNKNOWN  # reported with the other unreadable files, when it is encoded

    batches = (paths[start : start + 256] for start in range(0, len(paths), 256))
    with ThreadPoolExecutor(4) as pool:
        keys = pool.map(lambda batch: [key_of(path) for path in batch], batches)
        return [key for batch in keys for key in batch]


def printable(name: str) -> str:
    """A file name with any bytes that are not UTF-8 spelled out."""
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")


def some_of(names: Sequence[str], most: int = 5) -> str:
    """The first few names, for a message."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return printable(", ".join(names[:most])) + more


def make_table(labels: Sequence[np.ndarray] | np.ndarray, splits: list[int]) -> np.ndarray:
    """The table for files that each hold these labels, and belong to these splits."""
    counts = [len(of_file) for of_file in labels]
    table = np.zeros(sum(counts), TABLE)
    table["file"] = np.repeat(np.arange(len(counts)), counts)
    table["row"] = np.arange(len(table)) - np.repeat(np.cumsum(counts) - counts, counts)
    table["label"] = labels.ravel() if isinstance(labels, np.ndarray) else np.concatenate(labels)
    table["split"] = np.repeat(splits, counts)
    for split in set(splits):
        members = table["split"] == split
        table["index"][members] = np.arange(members.sum())
    return table
