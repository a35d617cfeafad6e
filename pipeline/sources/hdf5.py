"""Point clouds in HDF5 files with `data` and `label`, as PointNet and DGCNN distribute them."""

import re
from pathlib import Path

import numpy as np

from hiergraph.pipeline.errors import HiergraphError, reading
from hiergraph.pipeline.sources.arrays import number_classes
from hiergraph.pipeline.sources.samples import TRAIN, Samples, make_table
from hiergraph.pipeline.sources.splits import split_named

SUFFIXES = frozenset({".h5", ".hdf5"})


def open_hdf5(root: Path, files: list[str]) -> Samples:
    """A file's split is in its name, as in `ply_data_test0.h5`; `shape_names.txt` names classes."""
    splits = [_split_of(file) for file in files]
    if len(files) == 1:
        splits = [TRAIN]
    if TRAIN not in splits:
        raise HiergraphError(f"{root} has no HDF5 file of training shapes.")
    values = [_read_labels(root / file) for file in files]
    with reading(root):
        listing = root / "shape_names.txt"
        lines = listing.read_text(encoding="utf-8-sig").splitlines() if listing.exists() else []
        classes, labels = number_classes(values, [x.strip() for x in lines if x.strip()] or None)
    return Samples(root, files, classes, make_table(labels, splits), read_clouds, None, splits)


def read_clouds(path: Path, rows: np.ndarray | slice) -> np.ndarray:
    import h5py

    with h5py.File(path, "r") as file:
        return file["data"][rows]


def _read_labels(path: Path) -> np.ndarray:
    import h5py

    with reading(path), h5py.File(path, "r") as file:
        if "data" not in file or "label" not in file:
            raise ValueError(f"it has {', '.join(file)}, not data and label")
        shape, labels = file["data"].shape, file["label"]
        if len(shape) != 3 or shape[2] < 3 or labels.size != shape[0]:
            raise ValueError(
                f"data has shape {shape} and label {labels.shape}, not N x P x 3 and N"
            )
        return labels[...].ravel()


def _split_of(file: str) -> int:
    splits = [split_named(word) for word in re.findall(r"[A-Za-z]+", file)]
    return next((split for split in reversed(splits) if split is not None), TRAIN)
