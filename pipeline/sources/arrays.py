"""Images and labels held as NumPy arrays, as in an unpacked `.npz` file."""

from collections import Counter
from pathlib import Path

import numpy as np

from hiergraph.pipeline.errors import HiergraphError, reading
from hiergraph.pipeline.limits import MAX_FILE_PIXELS
from hiergraph.pipeline.sources.rows import read_npy_rows
from hiergraph.pipeline.sources.samples import TRAIN, Samples, make_table, some_of
from hiergraph.pipeline.sources.words import SPLIT_WORDS, words

_ROLES = {
    **dict.fromkeys(("x", "images", "image", "data"), "images"),
    **dict.fromkeys(("y", "labels", "label", "targets", "target"), "labels"),
}
_CLASS_NAMES = ("classes", "class_names", "label_names", "target_names")


def open_arrays(folder: Path, source: object) -> Samples:
    with reading(source):
        paths = _sort_arrays(folder)
    splits = sorted({split for split, _ in paths})
    if TRAIN not in splits or len(paths) != 2 * len(splits):
        found = ", ".join(sorted(path.stem for path in folder.glob("*.npy")))
        raise HiergraphError(
            f"{source} has the arrays {found}. Name them images and labels, "
            "or x_train, y_train, x_test and y_test."
        )
    with reading(source):
        shapes = [_image_shape(paths[split, "images"]) for split in splits]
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
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"more than one class is called {some_of(repeated)}. Rename them")
    return names, values


def _sort_arrays(folder: Path) -> dict[tuple[int, str], Path]:
    paths: dict[tuple[int, str], Path] = {}
    for path in sorted(folder.glob("*.npy")):
        found = words(path.stem)
        split = next((SPLIT_WORDS[word] for word in found if word in SPLIT_WORDS), TRAIN)
        rest = "_".join(word for word in found if word not in SPLIT_WORDS and word != "set")
        if (role := _ROLES.get(rest)) and (first := paths.setdefault((split, role), path)) != path:
            raise ValueError(f"both {first.stem} and {path.stem} could be the {role}. Keep one")
    return paths


def _image_shape(path: Path) -> tuple[int, ...]:
    """N x H x W (x C), whichever way round the file has them."""
    stored = np.load(path, mmap_mode="r")
    if stored.ndim not in (3, 4) or not stored.size or stored.dtype.kind not in "buif":
        raise ValueError(
            f"{path.stem} is {stored.dtype} of shape {stored.shape}, "
            "not numbers of N x H x W or N x H x W x C"
        )
    shape = _bands_last(stored).shape
    if shape[1] * shape[2] > MAX_FILE_PIXELS:
        raise ValueError(f"its images are over the limit of {MAX_FILE_PIXELS:,} pixels")
    return shape


def _bands_last(images: np.ndarray) -> np.ndarray:
    """The bands are an axis of at most 4, or the odd one beside a square, or else the shortest."""
    if images.ndim == 3:
        return images
    first, middle, last = images.shape[1:]
    if min(first, last) <= 4:
        is_last = last <= 4
    elif (first == middle) != (middle == last):
        is_last = first == middle
    elif first != last and min(first, last) < middle:
        is_last = last < first
    else:
        raise ValueError(
            f"images of {first} x {middle} x {last} could have their bands first or last. "
            "Save them as TIFF files, which say"
        )
    return images if is_last else images.transpose(0, 2, 3, 1)


def _read_images(path: Path, rows: np.ndarray) -> np.ndarray:
    images = _bands_last(read_npy_rows(path, rows))
    return np.ascontiguousarray(images, images.dtype.newbyteorder("="))
