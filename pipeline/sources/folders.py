"""Folders with a file for each sample, and a subfolder for each class."""

import os
import unicodedata
from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np

from hiergraph.pipeline.errors import HiergraphError
from hiergraph.pipeline.messages import say
from hiergraph.pipeline.sources.samples import TRAIN, Samples, make_table, printable
from hiergraph.pipeline.sources.splits import split_named

Route = tuple[str, ...]
_LAYOUTS = "<class>/*, <train|val|test>/<class>/* or <class>/<train|val|test>/*"


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def find_files(
    folder: Path, suffixes: Collection[str], ancestors: frozenset[Path] = frozenset()
) -> Iterator[Route]:
    """Every visible file with one of the suffixes, in order. Links are followed, loops are not."""
    if (real := folder.resolve()) in ancestors:
        return
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if is_hidden(entry.name):
            continue
        if entry.is_dir():
            for route in find_files(Path(entry), suffixes, ancestors | {real}):
                yield (entry.name, *route)
        elif os.path.splitext(entry.name)[1].lower() in suffixes:
            yield (entry.name,)


def open_folder(root: Path, suffixes: Collection[str], source: object) -> Samples:
    found = list(find_files(root, suffixes))
    routes = [route for route in found if len(route) > 1]
    if not routes:
        raise HiergraphError(
            f"{source} has no class folders with {', '.join(sorted(suffixes))} files. "
            f"Arrange them as {_LAYOUTS}."
        )
    if loose := [route[0] for route in found if len(route) == 1]:
        say(f"Ignoring {len(loose)} files outside any class folder, such as {printable(loose[0])}.")
    places = _places(routes, source)
    classes, labels = _match_classes(places, source)
    splits = [split for split, _ in places]
    table = make_table(list(np.array(labels)[:, None]), splits)
    return Samples(root, ["/".join(route) for route in routes], classes, table, file_splits=splits)


def has_splits_within_classes(routes: Collection[Route]) -> bool:
    """Whether this is ModelNet's layout."""
    return all(len(route) > 2 and split_named(route[1]) is not None for route in routes)


def _places(routes: list[Route], source: object) -> list[tuple[int, str]]:
    """Each file's split, and its class folder's name."""
    # `train` may also be a class, as among vehicles: a split's files lie a level deeper.
    in_split = [len(route) > 2 and split_named(route[0]) is not None for route in routes]
    if all(in_split):
        return [(split_named(route[0]) or TRAIN, route[1]) for route in routes]
    if has_splits_within_classes(routes):
        return [(split_named(route[1]) or TRAIN, route[0]) for route in routes]
    tops = {route[0] for route in routes}
    if any(in_split) or all(split_named(top) is not None for top in tops):
        stray = "/".join(routes[in_split.index(False)])
        raise HiergraphError(
            f"{source} has split folders, but {stray} is not in a class folder inside one. "
            f"Arrange the files as {_LAYOUTS}."
        )
    return [(TRAIN, route[0]) for route in routes]


def _match_classes(places: list[tuple[int, str]], source: object) -> tuple[list[str], list[int]]:
    """The training split's class names, and each file's label. Other splits may differ in case."""
    names = {name: unicodedata.normalize("NFC", printable(name)) for _, name in set(places)}
    classes = sorted({names[name] for split, name in places if split == TRAIN})
    if not classes:
        raise HiergraphError(f"{source} has no train folder.")
    label_of = {name.casefold(): label for label, name in enumerate(classes)}
    exact = {name: label for label, name in enumerate(classes)}
    if unknown := sorted({name for name in names.values() if name.casefold() not in label_of}):
        raise HiergraphError(
            f"{source} has no training samples of the classes {', '.join(unknown)}. "
            "Rename or remove those folders."
        )
    return classes, [exact.get(names[name], label_of[names[name].casefold()]) for _, name in places]
