"""Folders with a file for each sample, and a subfolder for each class."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hiergraph.pipeline.errors import HiergraphError
from hiergraph.pipeline.settings import MODELNET10_CLASSES, SPLITS
from hiergraph.pipeline.sources.samples import TRAIN, Samples, make_table, printable, some_of
from hiergraph.pipeline.sources.tree import Folder, Route, groups_within, is_stray, say_ignored
from hiergraph.pipeline.sources.words import (
    BATCH_WORDS,
    GROUP_WORDS,
    SPLIT_HINTS,
    is_plain,
    split_folders,
    split_named,
    words,
)

LAYOUTS = "<class>/*, <train|val|test>/<class>/* or <class>/<train|val|test>/*"
# Vehicles have a class `train`, and forms have `valid` beside `invalid`.
_ALSO_CLASSES = ("train", "valid", "dev")


class _ClassFolder(NamedTuple):
    split: int
    name: str
    folder: Folder


class _UnclearError(Exception):
    """What was seen in a layout that could mean two things."""


def open_folder(root: Path, found: list[Route], source: object) -> Samples:
    top = Folder.of(found).inside_wrappers()
    try:
        class_folders = list(_class_folders(top))
    except _UnclearError as seen:
        raise HiergraphError(
            f"The layout of {source} is unclear: {printable(str(seen))}. Arrange the files as "
            f"{LAYOUTS}, or list them in a table for --labels."
        ) from None
    classes, labels = _match_classes(class_folders, source)
    places = {}
    for split in {split for split, _, _ in class_folders}:
        members = [member for member in class_folders if member.split == split]
        # A small test split may have one patient in each class, where train has several.
        groups = groups_within([m.folder for m in class_folders if m.split in (split, TRAIN)])
        for _, name, folder in members:
            places.update({f.route: (split, labels[name], groups[f.route]) for f in folder.walk()})
    say_ignored([route for route in found if route[:-1] not in places], "outside the class folders")
    routes = [route for route in found if route[:-1] in places]
    splits, numbers, names = map(list, zip(*(places[route[:-1]] for route in routes), strict=True))
    files = ["/".join(route[len(top.route) :]) for route in routes]
    table = make_table(np.array(numbers)[:, None], splits)
    return Samples(
        root.joinpath(*top.route), files, classes, table, file_splits=splits, file_groups=names
    )


def modelnet_among(samples: Samples) -> str | None:
    """Which ModelNet this is, in whatever file format, going by its classes and its names."""
    if len(samples.classes) in (10, 40) and MODELNET10_CLASSES.issubset(samples.classes):
        pattern = re.compile(r"(\w+)/(train|test)/\1_\d{4}\.\w+")
        if all(map(pattern.fullmatch, samples.files)):
            return f"modelnet{len(samples.classes)}"
    return None


def _class_folders(top: Folder) -> Iterator[_ClassFolder]:
    splits, folders = split_folders(top.children), list(top.children.values())
    others = [folder for folder in folders if folder.name not in splits]
    if len(set(splits.values())) > 1 or (splits and sum(f.total for f in others) <= 1):
        return _classes_within_splits(top, splits, others)
    within = {folder.name: _inside_plain(folder) for folder in folders}
    inner = [within[folder.name].children for folder in others]
    if sum(children[name].total for children in inner for name in split_folders(children)) > 1:
        return _splits_within_classes(within)
    for name in splits:
        if top.children[name].total == 1 and name.casefold() not in _ALSO_CLASSES:
            folders.remove(top.children[name])
        elif not _is_class_like(top.children[name], others):
            raise _UnclearError(f"{name} is named like a split, but lies beside {_listed(others)}")
    for folder in (below for outer in folders for below in outer.walk()):
        if len(set((deep := split_folders(folder.children)).values())) > 1:
            raise _UnclearError(f"{folder} holds {some_of(list(deep))}, which look like splits")
    _check_not_batches(folders)
    return (_ClassFolder(TRAIN, folder.name, folder) for folder in folders)


def _classes_within_splits(
    top: Folder, splits: dict[str, int], others: list[Folder]
) -> Iterator[_ClassFolder]:
    _check_one_each(top, splits)
    names: set[str] = set()
    for name, split in splits.items():
        folder = _inside_plain(top.children[name])
        if folder.loose > 1 and not is_stray(folder.loose, folder.total):
            raise _UnclearError(f"{folder} holds {folder.loose:,} files outside any class folder")
        _check_not_batches(list(folder.children.values()))
        names.update(map(str.casefold, folder.children))
        yield from (_ClassFolder(split, *child) for child in folder.children.items())
    for other in others:
        if other.total > 1 and any(folder.name.casefold() in names for folder in other.walk()):
            raise _UnclearError(
                f"{other} is no split, but holds samples of the classes in {some_of(list(splits))}"
            )


def _splits_within_classes(within: dict[str, Folder]) -> Iterator[_ClassFolder]:
    below = set()
    for name, folder in within.items():
        splits = split_folders(folder.children)
        _check_one_each(folder, splits)
        outside = folder.total - sum(folder.children[split].total for split in splits)
        if outside > 1 and not is_stray(outside, folder.total):
            raise _UnclearError(
                f"some classes have split folders, but {outside:,} files of {folder} lie in none"
            )
        for child, split in splits.items():
            below.add(tuple(folder.children[child].children))
            yield _ClassFolder(split, name, folder.children[child])
    if len(below) == 1 and len(shared := below.pop()) > 1:
        raise _UnclearError(f"the classes could be {some_of(list(within))}, or {some_of(shared)}")


def _inside_plain(folder: Folder) -> Folder:
    """Step into a wrapper of folders, as in `seg_test/seg_test/` or `train/images/`."""
    inner = folder.wrapped()
    if inner is None or inner.is_flat:
        return folder
    split = split_named(folder.name)
    repeats = inner.name == folder.name or (split is not None and split_named(inner.name) == split)
    return _inside_plain(inner) if repeats or is_plain(inner.name) else folder


def _is_class_like(folder: Folder, others: list[Folder]) -> bool:
    """Whether a folder that is named like a split is laid out as its neighbours are."""
    if folder.name.casefold() not in _ALSO_CLASSES:
        return False
    if folder.is_flat or (folder.wrapped() and all(other.wrapped() for other in others)):
        return True
    return all(
        not other.is_flat and other.children.keys().isdisjoint(folder.children) for other in others
    )


def _check_not_batches(folders: list[Folder]) -> None:
    """In `fold1/cat` and `fold2/cat`, or `patient1/cat`, the classes seem to lie one level down."""
    no_classes = BATCH_WORDS | GROUP_WORDS | SPLIT_HINTS
    named = [folder for folder in folders if not no_classes.isdisjoint(words(folder.name)[:1])]
    counts = Counter(name for folder in named for name in folder.children)
    shared = [name for name, count in counts.items() if count > 1]
    # Subjects may be the classes, each with subfolders that are numbered alike.
    are_numbered = all(re.search(r"\D\d|\d\d", name) for name in shared)
    if len(named) >= len(folders) - 1 and len(shared) > 1 and not are_numbered:
        raise _UnclearError(f"the classes could be {_listed(named)}, or {some_of(shared)}")


def _check_one_each(parent: Folder, splits: dict[str, int]) -> None:
    for split, word in enumerate(SPLITS):
        if len(named := [parent.children[n] for n in splits if splits[n] == split]) > 1:
            raise _UnclearError(f"{_listed(named)} could each be the {word} split")


def _listed(folders: list[Folder]) -> str:
    return some_of([str(folder) for folder in folders])


def _match_classes(folders: list[_ClassFolder], source: object) -> tuple[list[str], dict[str, int]]:
    """The training split's class names, and each folder's label. Others may differ in case."""
    names = {name: unicodedata.normalize("NFC", printable(name)) for _, name, _ in folders}
    classes = sorted({names[name] for split, name, _ in folders if split == TRAIN})
    if not classes:
        lacking = "train folder" if folders else "class folders"
        raise HiergraphError(f"{source} has no {lacking}. Arrange the files as {LAYOUTS}.")
    label_of = {name.casefold(): label for label, name in enumerate(classes)}
    exact = {name: label for label, name in enumerate(classes)}
    if unknown := sorted({name for name in names.values() if name.casefold() not in label_of}):
        raise HiergraphError(
            f"{source} has no training samples of the classes {some_of(unknown, 20)}. "
            "Rename or remove those folders."
        )
    return classes, {raw: exact.get(name, label_of[name.casefold()]) for raw, name in names.items()}
