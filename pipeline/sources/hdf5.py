"""Point clouds in HDF5 files with `data` and `label`, as PointNet and DGCNN distribute them."""

import os
from itertools import combinations, pairwise
from pathlib import Path

import numpy as np

from hiergraph.pipeline.errors import HiergraphError, reading
from hiergraph.pipeline.sources.arrays import number_classes
from hiergraph.pipeline.sources.samples import TRAIN, Samples, make_table, some_of
from hiergraph.pipeline.sources.words import SPLIT_WORDS, words

SUFFIXES = frozenset({".h5", ".hdf5"})
_BEFORE_PIECE_NUMBERS = {*SPLIT_WORDS, "", "all", "batch", "chunk", "data", "of", "part", "shard"}
# A number as large as this, unless padded with zeros, counts points and not pieces.
_FEWEST_POINTS = 256


def open_hdf5(root: Path, files: list[str], variant: str | None = None) -> Samples:
    """A file's split is in its name, as in `ply_data_test0.h5`; `shape_names.txt` names classes."""
    values = {file: _read_labels(root / file) for file in files}
    files = _one_version(root, values, variant)
    splits = [_split_of(file) for file in files] if len(files) > 1 else [TRAIN]
    if TRAIN not in splits:
        raise HiergraphError(f"{root} has no HDF5 file of training shapes.")
    with reading(root):
        listings = (folder / "shape_names.txt" for folder in ((root / files[0]).parent, root))
        text = next((path.read_text("utf-8-sig") for path in listings if path.exists()), "")
        names = [line.strip() for line in text.splitlines() if line.strip()]
        classes, labels = number_classes([values[file] for file in files], names or None)
    return Samples(root, files, classes, make_table(labels, splits), read_clouds, None, splits)


def read_clouds(path: Path, rows: np.ndarray | slice) -> np.ndarray:
    import h5py

    if isinstance(rows, np.ndarray) and len(rows) and rows[-1] - rows[0] == len(rows) - 1:
        rows = slice(rows[0], rows[-1] + 1)  # far quicker than a list of the same rows
    with h5py.File(path, "r") as file:
        return file["data"][rows]


def is_chunked(samples: Samples) -> bool:
    """Whether reading a few scattered rows means reading, and inflating, most of a file."""
    import h5py

    for path in samples.paths():
        with h5py.File(path, "r") as file:
            if file["data"].chunks:
                return True
    return False


def _read_labels(path: Path) -> np.ndarray:
    import h5py

    with reading(path), h5py.File(path, "r") as file:
        if "data" not in file or "label" not in file:
            raise ValueError(f"it has {', '.join(file)}, not data and label")
        shape, labels = file["data"].shape, file["label"]
        if len(shape) != 3 or shape[2] < 3 or labels.size != shape[0] or not labels.size:
            raise ValueError(
                f"data has shape {shape} and label {labels.shape}, not N x P x 3 and N"
            )
        return labels[...].ravel()


def _one_version(root: Path, labels: dict[str, np.ndarray], variant: str | None) -> list[str]:
    """Files of one split and the same classes, whose names differ by more than a number, rival."""
    versions = {file: _version_of(file) for file in labels}
    known = sorted(set(versions.values()))
    if variant == "all" and variant not in known:
        return list(labels)
    if variant is not None:
        if variant not in known:
            raise HiergraphError(f"--variant must be one of {', '.join(known)}, not {variant!r}.")
        return [file for file in labels if versions[file] == variant]
    held: dict[tuple[int, str], set[object]] = {}
    for file, values in labels.items():
        held.setdefault((_split_of(file), versions[file]), set()).update(values.tolist())
    if any(a[0] == b[0] and held[a] & held[b] for a, b in combinations(held, 2)):
        raise HiergraphError(
            f"{root} has several versions of its HDF5 files: {some_of(known, 40)}. Merged, they "
            "would put near copies of one object in different splits. Choose one with --variant "
            "NAME, or pass --variant all if they hold different objects."
        )
    return list(labels)


def _version_of(file: str) -> str:
    """The words of its path, without the split and the number of the piece."""
    folder, name = os.path.split(os.path.splitext(file)[0])
    kept = [
        word
        for before, word in pairwise(["", *words(name)])
        if not (
            word.isdecimal()
            and before in _BEFORE_PIECE_NUMBERS
            and (int(word) < _FEWEST_POINTS or word.startswith("0"))
        )
    ]
    return "_".join(word for word in (*words(folder), *kept) if word not in SPLIT_WORDS) or "plain"


def _split_of(file: str) -> int:
    return next((SPLIT_WORDS[word] for word in words(file)[::-1] if word in SPLIT_WORDS), TRAIN)
