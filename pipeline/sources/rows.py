"""Reading the rows of arrays in files, so that no part reads more than its own."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from hiergraph.pipeline.errors import reading
from hiergraph.pipeline.sources.samples import Samples
from hiergraph.pipeline.store.digests import key_of_bytes
from hiergraph.pipeline.store.scratch import noting

_BLOCK_BYTES = 64_000_000

Reader = Callable[[Path, np.ndarray], np.ndarray]


def read_records(path: Path, start: int, size: int, rows: np.ndarray) -> np.ndarray:
    """Rows x `size` bytes. A memory map would count the whole file against each worker."""
    records = np.empty((len(rows), size), np.uint8)
    firsts = np.flatnonzero(np.diff(rows, prepend=-2) != 1).tolist()
    with path.open("rb", buffering=0) as file:
        for first, end in zip(firsts, [*firsts[1:], len(rows)], strict=False):
            file.seek(start + int(rows[first]) * size)
            if file.readinto(records[first:end].data) != (end - first) * size:
                raise ValueError("it is cut off")
    return records


def read_npy_rows(path: Path, rows: np.ndarray) -> np.ndarray:
    array = np.load(path, mmap_mode="r")
    if not array.flags.c_contiguous:
        return np.ascontiguousarray(array[rows])
    records = read_records(path, array.offset, array[:1].nbytes, rows)
    return records.view(array.dtype).reshape(-1, *array.shape[1:])


@dataclass(frozen=True)
class _FromCopies:
    copies: dict[Path, tuple[Path, np.dtype, tuple[int, ...]]]
    original: Reader

    def __call__(self, path: Path, rows: np.ndarray) -> np.ndarray:
        copy, dtype, shape = self.copies[path]
        if not copy.exists():  # a worker on another host may not see the temporary folder
            return self.original(path, rows)
        size = dtype.itemsize * int(np.prod(shape))
        return read_records(copy, 0, size, rows).view(dtype).reshape(-1, *shape)


def with_plain_copies(samples: Samples, scratch: Path) -> Samples:
    """Decode pickled or compressed rows once, into files in which each part can seek."""
    assert samples.read_rows is not None
    copies = {}
    with noting(scratch) as note:
        for file, path in enumerate(samples.paths()):
            count = samples.table["row"][samples.table["file"] == file].max() + 1
            with (copy := note(f".rows-{file}")).open("wb") as out:
                for block in _blocks(samples.read_rows, path, np.arange(count)):
                    out.write(block.data)
                    copies[path] = copy, block.dtype, block.shape[1:]
    return replace(samples, read_rows=_FromCopies(copies, samples.read_rows))


def each_row(samples: Samples) -> Iterator[np.ndarray]:
    """The rows of samples that are in the source's order, few of them in memory at a time."""
    assert samples.read_rows is not None
    for file, path in enumerate(samples.paths()):
        rows = samples.table["row"][samples.table["file"] == file]
        for block in _blocks(samples.read_rows, path, rows):
            yield from block


def with_row_keys(samples: Samples) -> Samples:
    table = samples.table.copy()
    table["key"] = np.fromiter((key_of_bytes(row.tobytes()) for row in each_row(samples)), "u8")
    return replace(samples, table=table)


def _blocks(read: Reader, path: Path, rows: np.ndarray) -> Iterator[np.ndarray]:
    start, step = 0, 1
    while start < len(rows):
        with reading(path):
            block = np.ascontiguousarray(read(path, rows[start : start + step]))
        yield block
        start, step = start + step, max(_BLOCK_BYTES // max(block[0].nbytes, 1), 1)
