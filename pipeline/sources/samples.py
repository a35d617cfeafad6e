"""A source's samples: where each one is, its class and its split."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from hiergraph.pipeline.errors import reading
from hiergraph.pipeline.settings import SPLITS
from hiergraph.pipeline.store.digests import digest_array, digest_json, key_of_bytes, key_of_file

TRAIN, VAL, TEST = range(3)
TABLE = np.dtype([("file", "i4"), ("row", "i4"), ("label", "i4"), ("index", "i4"), ("split", "i4")])


@dataclass(frozen=True)
class Samples:
    """Each sample is either a whole file, or one row of an array in a file."""

    root: Path
    files: list[str]
    classes: list[str]
    table: np.ndarray
    """A `TABLE` row for each sample. `index` is its place in the source's own split."""
    read_rows: Callable[[Path, np.ndarray], np.ndarray] | None = None
    """Reads ascending rows of one file. None where samples are whole files."""
    row_shape: tuple[int, ...] | None = None
    file_splits: list[int] = field(default_factory=list)
    """The source's own split of each file."""
    file_keys: list[int] = field(default_factory=list)
    scheme: str = "official"
    """Whether the source's splits were kept, or pooled and made afresh ("stratified")."""
    benchmark: str | None = None
    """The published data set that this is, such as "cifar10"."""
    masks: list[Path] = field(default_factory=list)
    """Each file's mask, where regions are labelled."""

    def __len__(self) -> int:
        return len(self.table)

    def paths(self) -> list[Path]:
        return [self.root / file for file in self.files]

    def take(self, positions: np.ndarray) -> "Samples":
        """Some of the samples, with only the files that they need."""
        table = self.table[positions]
        used, table["file"] = np.unique(table["file"], return_inverse=True)

        def of_used(values: list[Any]) -> list[Any]:
            return [values[file] for file in used] if values else []

        return replace(
            self,
            table=table,
            files=of_used(self.files),
            file_splits=of_used(self.file_splits),
            file_keys=of_used(self.file_keys),
            masks=of_used(self.masks),
        )

    def with_keys(self) -> "Samples":
        """Read every file once, to learn what it holds."""

        def key(path: Path) -> int:
            try:
                return key_of_file(path)
            except OSError:
                return 0  # reported with the other unreadable files, when it is encoded

        paths = self.paths()
        batches = (paths[start : start + 256] for start in range(0, len(paths), 256))
        with ThreadPoolExecutor(4) as pool:
            keys = pool.map(lambda batch: [key(path) for path in batch], batches)
            return replace(self, file_keys=[key for batch in keys for key in batch])

    def fingerprint(self) -> dict[str, Any]:
        """Changes with any file's name or content, but not with its place or date."""
        content = [self.files, self.file_keys, self.classes, digest_array(self.table)]
        return {"samples": len(self), "fingerprint": digest_json(content)}

    def names(self) -> list[str]:
        """A file's path within the source, or a row's split and place, such as `test/17`."""
        files, indices = self.table["file"].tolist(), self.table["index"].tolist()
        if self.read_rows is None:
            return [printable(self.files[file]) for file in files]
        places = zip(files, indices, strict=True)
        return [f"{SPLITS[self.file_splits[file]]}/{index}" for file, index in places]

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

    def key(self, position: int, content: Path | np.ndarray) -> int:
        if isinstance(content, Path):
            return self.file_keys[self.table["file"][position]]
        return key_of_bytes(content.tobytes())


def printable(name: str) -> str:
    """A file name with any bytes that are not UTF-8 spelled out."""
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")


def make_table(labels: list[np.ndarray], splits: list[int]) -> np.ndarray:
    """The table for files that each hold these labels, and belong to these splits."""
    counts = [len(of_file) for of_file in labels]
    table = np.zeros(sum(counts), TABLE)
    table["file"] = np.repeat(np.arange(len(counts)), counts)
    table["row"] = np.arange(len(table)) - np.repeat(np.cumsum(counts) - counts, counts)
    table["label"] = np.concatenate(labels)
    table["split"] = np.repeat(splits, counts)
    for split in set(splits):
        members = table["split"] == split
        table["index"][members] = np.arange(members.sum())
    return table


def read_records(path: Path, start: int, size: int, rows: np.ndarray) -> np.ndarray:
    """Rows x `size` bytes. A memory map would count the whole file against each worker."""
    records = np.empty((len(rows), size), np.uint8)
    with path.open("rb", buffering=0) as file:
        for record, row in zip(records, rows.tolist(), strict=True):
            file.seek(start + row * size)
            if file.readinto(record.data) != size:
                raise ValueError("it is cut off")
    return records
