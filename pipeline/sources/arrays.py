"""Images and labels held as NumPy arrays, as in an unpacked `.npz` file."""

import re
from pathlib import Path

import numpy as np

from hiergraph.pipeline.errors import HiergraphError, reading
from hiergraph.pipeline.images.pixels import to_uint8
from hiergraph.pipeline.limits import MAX_FILE_PIXELS
from hiergraph.pipeline.sources.samples import TRAIN, Samples, make_table, read_records
from hiergraph.pipeline.sources.splits import split_named

_ROLES = {
    **dict.fromkeys(("x", "images", "image", "data"), "images"),
    **dict.fromkeys(("y", "labels", "label", "targets", "target"), "labels"),
}
_CLASS_NAMES = ("classes", "class_names", "label_names", "target_names")


def open_arrays(folder: Path, source: object) -> Samples:
    """`folder` is our own unpacked copy, so images are converted to bytes in place."""
    paths = _sort_arrays(folder)
    splits = sorted({split for split, _ in paths})
    if TRAIN not in splits or len(paths) != 2 * len(splits):
        found = ", ".join(sorted(path.stem for path in folder.iterdir()))
        raise HiergraphError(
            f"{source} has the arrays {found}. Name them images and labels, "
            "or x_train, y_train, x_test and y_test."
        )
    with reading(source):
        shapes = [_prepare_images(paths[split, "images"]) for split in splits]
        values = [np.load(paths[split, "labels"]) for split in splits]
        values = [array[:, 0] if array.shape[1:] == (1,) else array for array in values]
        for shape, array in zip(shapes, values, strict=True):
            if array.shape != shape[:1]:
                raise ValueError(f"it has {shape[0]} images, but labels of shape {array.shape}")
        named = [path for path in folder.iterdir() if path.stem in _CLASS_NAMES]
        names = np.load(named[0]).astype(str).tolist() if named else None
        classes, labels = number_classes(values, names)
    files = [paths[split, "images"].name for split in splits]
    table = make_table(labels, splits)
    return Samples(folder, files, classes, table, _read_images, shapes[0][1:], splits)


def number_classes(
    values: list[np.ndarray], names: list[str] | None
) -> tuple[list[str], list[np.ndarray]]:
    """Class names and labels from 0, for labels that are numbers or text."""
    found = np.unique(np.concatenate(values))
    if found.dtype.kind in "SU":
        return found.astype(str).tolist(), [np.searchsorted(found, array) for array in values]
    if (found % 1 != 0).any():
        raise ValueError("its labels are not whole numbers or names")
    if names is None:
        return [str(int(n)) for n in found], [np.searchsorted(found, array) for array in values]
    if found[0] < 0 or found[-1] >= len(names):
        raise ValueError(f"its labels run from {found[0]} to {found[-1]}, for {len(names)} classes")
    return names, values


def _sort_arrays(folder: Path) -> dict[tuple[int, str], Path]:
    paths = {}
    for path in sorted(folder.glob("*.npy")):
        words = re.split(r"[_\- ]", path.stem.lower())
        splits = [split for word in words if (split := split_named(word)) is not None]
        rest = "_".join(word for word in words if split_named(word) is None)
        if rest in _ROLES:
            paths[splits[0] if splits else TRAIN, _ROLES[rest]] = path
    return paths


def _prepare_images(path: Path) -> tuple[int, ...]:
    """Leave the file as N x H x W (x C) bytes in C order, and return that shape."""
    stored = images = np.load(path, mmap_mode="r")
    if images.ndim == 4 and images.shape[3] > 4:
        images = images.transpose(0, 2, 3, 1)
    if images.ndim not in (3, 4) or images.shape[3:] > (4,) or not images.size:
        raise ValueError(f"{path.stem} has shape {stored.shape}, not N x H x W or N x H x W x C")
    if images.shape[1] * images.shape[2] > MAX_FILE_PIXELS:
        raise ValueError(f"its images are over the limit of {MAX_FILE_PIXELS:,} pixels")
    if images.dtype != np.uint8 or not images.flags.c_contiguous:
        converted = path.with_name("converted.npy")
        np.save(converted, np.ascontiguousarray(to_uint8(images)))
        converted.replace(path)
    return images.shape


def _read_images(path: Path, rows: np.ndarray) -> np.ndarray:
    images = np.load(path, mmap_mode="r")
    return read_records(path, images.offset, images[0].size, rows).reshape(-1, *images.shape[1:])
