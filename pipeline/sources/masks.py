"""Images that each have a mask, at the same path and stem in a folder of masks."""

import os
import re
import unicodedata
from collections.abc import Container
from pathlib import Path

import numpy as np

from hiergraph.pipeline.errors import HiergraphError
from hiergraph.pipeline.sources.options import SourceOptions
from hiergraph.pipeline.sources.samples import TRAIN, Samples, make_table, printable, some_of
from hiergraph.pipeline.sources.suffixes import IMAGE_SUFFIXES
from hiergraph.pipeline.sources.tree import (
    Folder,
    Route,
    find_files,
    groups_within,
    is_stray,
    say_ignored,
    shared_depth,
)
from hiergraph.pipeline.sources.words import (
    IMAGE_WORDS,
    MASK_WORDS,
    is_plain,
    split_folders,
    split_named,
    words,
)

_MASK_ENDING = re.compile(rf"[_\-. ]({'|'.join(MASK_WORDS)}|seg|l)$", re.IGNORECASE)

Pairs = dict[Route, Path | None]
"""Each image's mask, or None where it has none."""


def open_masked(
    root: Path, found: list[Route], options: SourceOptions, source: object
) -> Samples | None:
    """The samples, or None if no masks were given and none lie beside the images."""
    top = Folder.of(found).inside_wrappers()
    if options.masks:
        pairs = _pair_with_folder(root, found, top, Path(options.masks).expanduser().absolute())
    elif partners := _partners(top, source):
        pairs = _pair_within(root, found, partners)
    else:
        return None
    missing = [printable("/".join(route[len(top.route) :])) for route in pairs if not pairs[route]]
    if len(missing) == len(pairs) or (missing and not options.skip_bad):
        raise HiergraphError(
            f"{len(missing):,} of the {len(pairs):,} images in {source} have no mask: "
            f"{some_of(missing, 20)}. A mask has its image's path and stem, as train/a.png has "
            "for train/a.jpg. Add them, or pass --skip-bad to leave those images out."
        )
    places = _places(Folder.of(pairs), source)
    say_ignored([route for route in pairs if route[:-1] not in places], "outside the splits")
    masks = {route: mask for route, mask in pairs.items() if mask and route[:-1] in places}
    splits = [places[route[:-1]][0] for route in masks]
    if TRAIN not in splits:
        raise HiergraphError(f"{source} has no train folder.")
    return Samples(
        root.joinpath(*top.route),
        ["/".join(route[len(top.route) :]) for route in masks],
        [],
        make_table(np.zeros((len(masks), 1)), splits),
        file_splits=splits,
        file_groups=[places[route[:-1]][1] for route in masks],
        masks=list(masks.values()),
        skipped=dict.fromkeys(missing, "it has no mask"),
    )


def _pair_with_folder(root: Path, found: list[Route], top: Folder, folder: Path) -> Pairs:
    if not folder.is_dir() or folder.resolve() == root.resolve():
        raise HiergraphError(f"--masks must be a folder of its own, and {folder} is not.")
    images = [route for route in found if route[: len(top.route)] == top.route]
    if folder.resolve().is_relative_to(root.resolve()):
        within = folder.resolve().relative_to(root.resolve()).parts
        images = [route for route in images if route[: len(within)] != within]
    masks = _by_stem(folder, list(find_files(folder, IMAGE_SUFFIXES)))
    # The masks need not repeat a wrapper that is around all the images.
    wrappers = shared_depth(images) if images else 0
    attempts = (
        {route: masks.get(_stem(route[depth:])) for route in images}
        for depth in range(wrappers + 1)
    )
    return max(attempts, key=lambda pairs: sum(map(bool, pairs.values())))


def _partners(top: Folder, source: object) -> dict[Route, Route]:
    """Each folder of images that has one of masks beside it: `masks`, `trainannot`, `val_gt`."""
    partners: dict[Route, Route] = {}
    for parent in top.walk():
        named = {name: words(name) for name in parent.children}
        images: dict[tuple[str, ...], list[str]] = {}
        for name, found in named.items():
            if not IMAGE_WORDS.isdisjoint(found) or split_named(name) is not None:
                images.setdefault(tuple(w for w in found if w not in IMAGE_WORDS), []).append(name)
        for masks in (name for name in named if not MASK_WORDS.isdisjoint(named[name])):
            for name in images.get(tuple(w for w in named[masks] if w not in MASK_WORDS), ()):
                route = (*parent.route, name)
                if partners.setdefault(route, (*parent.route, masks))[-1] != masks:
                    raise HiergraphError(
                        f"In {source}, both {partners[route][-1]} and {masks} could hold the "
                        f"masks of {'/'.join(route)}. Give the images, and one as --masks."
                    )
    parents = {name for route in partners for name in route[len(top.route) : -1]}
    if unclear := sorted(n for n in parents - split_folders(parents).keys() if not is_plain(n)):
        raise HiergraphError(
            f"In {source}, {some_of(unclear)} could be classes, but have images beside masks. For "
            "region labels, arrange them as images/NAME/* and masks/NAME/*. For classes, move the "
            "masks out, or list the images in a table for --labels."
        )
    return partners


def _pair_within(root: Path, found: list[Route], partners: dict[Route, Route]) -> Pairs:
    def under(route: Route, folders: Container[Route]) -> Route | None:
        return next((route[:n] for n in range(len(route)) if route[:n] in folders), None)

    mask_folders = set(partners.values())
    masks = _by_stem(root, [route for route in found if under(route, mask_folders)])
    pairs: Pairs = {}
    ignored = []
    for route in (route for route in found if not under(route, mask_folders)):
        if folder := under(route, partners):
            pairs[route] = masks.get(_stem((*partners[folder], *route[len(folder) :])))
        else:
            ignored.append(route)
    # A whole split that has no masks is missing them. Anything else was never meant to have one.
    splits = Folder.of(ignored).walk()
    bare = {f.route for f in splits if f.total > 1 and split_named(f.name) is not None}
    pairs.update((route, None) for route in ignored if under(route, bare))
    say_ignored([route for route in ignored if route not in pairs], "outside the images and masks")
    return pairs


def _stem(route: Route) -> str:
    return unicodedata.normalize("NFC", os.path.splitext("/".join(route))[0])


def _by_stem(root: Path, routes: list[Route]) -> dict[str, Path]:
    """`a.png` is the mask of `a`, and failing that so is `a_mask.png`."""
    exact: dict[str, Path] = {}
    shortened: dict[str, list[Path]] = {}
    for route in routes:
        path = root.joinpath(*route)
        if (first := exact.setdefault(_stem(route), path)) != path:
            raise HiergraphError(f"{first} and {path} are masks of one image. Remove one.")
        shortened.setdefault(_MASK_ENDING.sub("", _stem(route)), []).append(path)
    return {stem: paths[0] for stem, paths in shortened.items() if len(paths) == 1} | exact


def _places(top: Folder, source: object) -> dict[Route, tuple[int, str]]:
    """The split and group of each folder of images."""
    while not (splits := split_folders(top.children)) and (inner := top.wrapped()):
        if not split_folders(folder.name for folder in inner.walk()):
            break
        top = inner
    outside = top.total - sum(top.children[name].total for name in splits)
    if splits and outside and not is_stray(outside, top.total):
        raise HiergraphError(
            f"{source} has the splits {some_of(list(splits))}, but {outside:,} images lie in none. "
            "Move them into one."
        )
    if not splits and len(set((deep := split_folders(f.name for f in top.walk())).values())) > 1:
        raise HiergraphError(
            f"{source} has folders named like splits, {some_of(list(deep))}, inside others. "
            "Put the split folders first."
        )
    folders = [(split, top.children[name]) for name, split in splits.items()] or [(TRAIN, top)]
    return {
        route: (split, group)
        for split, folder in folders
        for route, group in groups_within([folder]).items()
    }
