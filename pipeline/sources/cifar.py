"""CIFAR-10 and CIFAR-100 (Krizhevsky, 2009), in their Python and binary versions."""

import codecs
import io
import pickle
import pickletools
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from hiergraph.pipeline.errors import HiergraphError, reading
from hiergraph.pipeline.sources.rows import read_records
from hiergraph.pipeline.sources.samples import TEST, TRAIN, Samples, make_table

PIXELS = 3 * 32 * 32


@dataclass(frozen=True)
class _Layout:
    train: tuple[str, ...]
    test: str
    names: str
    label_bytes: int = 0
    """The bytes before a binary record's pixels. The last is the label."""
    prefix: bytes = b""
    """What the keys of a pickle's labels start with."""


_BATCHES = tuple(f"data_batch_{number}" for number in range(1, 6))
_LAYOUTS = (
    _Layout(tuple(f"{name}.bin" for name in _BATCHES), "test_batch.bin", "batches.meta.txt", 1),
    _Layout(("train.bin",), "test.bin", "fine_label_names.txt", 2),
    _Layout(_BATCHES, "test_batch", "batches.meta"),
    _Layout(("train",), "test", "meta", prefix=b"fine_"),
)


def open_cifar(folder: Path) -> Samples | None:
    """The samples, or None if the folder holds no CIFAR batches."""
    for layout in _LAYOUTS:
        files = [*layout.train, layout.test]
        # One file that happens to be called `test` is no sign of CIFAR.
        if sum((folder / name).is_file() for name in (*files, layout.names)) > 1:
            break
    else:
        return None
    if missing := [name for name in (*files, layout.names) if not (folder / name).is_file()]:
        raise HiergraphError(f"{folder} lacks {', '.join(missing)}. Unpack the whole data set.")
    classes = _read_classes(folder / layout.names, layout)
    labels = [_read_labels(folder / name, layout, len(classes)) for name in files]
    splits = [TRAIN] * len(layout.train) + [TEST]
    read_rows = partial(_read_images, label_bytes=layout.label_bytes)
    table = make_table(labels, splits)
    name = "cifar10" if len(layout.train) > 1 else "cifar100"
    return Samples(folder, files, classes, table, read_rows, (32, 32, 3), splits, benchmark=name)


def is_pickled(samples: Samples) -> bool:
    return not samples.files[0].endswith(".bin")


def _read_classes(path: Path, layout: _Layout) -> list[str]:
    with reading(path):
        if layout.label_bytes:
            return path.read_text(encoding="utf-8-sig").split()
        names = _unpickle(_checked(path))[layout.prefix + b"label_names"]
        return [name if isinstance(name, str) else name.decode() for name in names]


def _read_labels(path: Path, layout: _Layout, classes: int) -> np.ndarray:
    with reading(path):
        if layout.label_bytes:
            size = layout.label_bytes + PIXELS
            count, spare = divmod(path.stat().st_size, size)
            if spare:
                raise ValueError(f"it is cut off {spare} bytes into an image")
            with path.open("rb") as file:
                blocks = iter(partial(file.read, 1024 * size), b"")
                found = b"".join(block[layout.label_bytes - 1 :: size] for block in blocks)
            labels = np.frombuffer(found, np.uint8)
        else:
            batch = _unpickle(_checked(path))
            labels = np.fromiter(batch[layout.prefix + b"labels"], np.int64)
            count = len(_pixels_of(batch))
        if count == 0 or count != len(labels):
            raise ValueError(f"it has {count} images and {len(labels)} labels")
        if not 0 <= labels.min() <= labels.max() < classes:
            raise ValueError(f"it has labels outside the {classes} classes")
        return labels


def _read_images(path: Path, rows: np.ndarray, label_bytes: int) -> np.ndarray:
    if label_bytes:
        planes = read_records(path, 0, label_bytes + PIXELS, rows)[:, label_bytes:]
    else:
        planes = _pixels_of(_unpickle(path.read_bytes()))[rows]
    return np.ascontiguousarray(planes.reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1))


class _Pickled:
    """Stands in for NumPy's arrays and dtypes, which would trust whatever state they are given."""

    state: Any = ()

    def __init__(self, *arguments: object) -> None:
        self.arguments = arguments

    def __setstate__(self, state: object) -> None:
        self.state = state


def _pixels_of(batch: dict[bytes, Any]) -> np.ndarray:
    array = batch[b"data"]
    if array.state:
        _, shape, dtype, is_fortran, content = array.state
    else:  # pickle protocol 5
        content, dtype, shape, order = array.arguments
        is_fortran = order == "F"
    if dtype.arguments[0] not in (b"u1", "u1") or shape[1:] != (PIXELS,):
        raise ValueError(f"its data are not rows of {PIXELS} bytes")
    return np.frombuffer(content, np.uint8).reshape(shape, order="F" if is_fortran else "C")


class _ArrayUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module.split(".")[0] == "numpy" and name in (
            *("ndarray", "dtype", "_reconstruct", "_frombuffer"),
        ):
            return _Pickled
        if (module, name) == ("_codecs", "encode"):  # how Python 3 writes bytes in protocol 2
            return lambda text, _: codecs.encode(text, "latin1")
        raise pickle.UnpicklingError(f"it asks for {module}.{name}; only NumPy arrays are allowed")


def _checked(path: Path) -> bytes:
    """A pickle whose lengths and memo slots fit in it: loading allocates whatever they claim."""
    pickled = path.read_bytes()
    for opcode, slot, _ in pickletools.genops(pickled):
        if opcode.name.endswith("PUT") and int(slot or 0) > len(pickled):
            raise ValueError("it is a damaged pickle")
    return pickled


def _unpickle(pickled: bytes) -> dict[bytes, Any]:
    content = _ArrayUnpickler(io.BytesIO(pickled), encoding="bytes").load()
    return {key.encode() if isinstance(key, str) else key: value for key, value in content.items()}
