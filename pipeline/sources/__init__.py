"""From what a user names as SOURCE to a table of samples in three splits."""

import os
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

from hiergraph.pipeline.errors import HiergraphError
from hiergraph.pipeline.sources import cifar, folders, hdf5
from hiergraph.pipeline.sources.archives import unpack
from hiergraph.pipeline.sources.arrays import open_arrays
from hiergraph.pipeline.sources.classes import apply_limit, check_classes
from hiergraph.pipeline.sources.digits import write_digits
from hiergraph.pipeline.sources.labels import open_labelled
from hiergraph.pipeline.sources.masks import open_masked
from hiergraph.pipeline.sources.named import DOWNLOADS, find_or_fetch
from hiergraph.pipeline.sources.options import SourceOptions
from hiergraph.pipeline.sources.rows import with_plain_copies, with_row_keys
from hiergraph.pipeline.sources.samples import Samples, some_of
from hiergraph.pipeline.sources.splits import deal
from hiergraph.pipeline.sources.suffixes import IMAGE_SUFFIXES, SHAPE_SUFFIXES
from hiergraph.pipeline.sources.tree import Route, find_files, is_hidden, say_ignored, shared_depth
from hiergraph.pipeline.store.layout import is_store
from hiergraph.pipeline.store.scratch import noting

Address = str | os.PathLike[str]


def open_images(source: Address, scratch: Path, limit: int | None = None, **more: Any) -> Samples:
    """Archives are unpacked into `scratch`, which must last as long as the samples are used.

    `more` are the other fields of `SourceOptions`.
    """
    options, is_slow = SourceOptions(limit, **more), False
    if _data_set_named(source) == "digits":
        samples = open_arrays(write_digits(scratch), source)
    elif str(source).lower().endswith(".npz"):
        samples = open_arrays(_as_folder(source, scratch, ()), source)
    else:
        root = _as_folder(source, scratch, ("cifar10", "cifar100", "digits"))
        if batches := cifar.open_cifar(root) or cifar.open_cifar(_inside_lone_folders(root)):
            samples, is_slow = batches, cifar.is_pickled(batches)
        else:
            found = list(find_files(root, IMAGE_SUFFIXES))
            masked = found and not options.labels and open_masked(root, found, options, source)
            samples = masked or _open_files(root, found, IMAGE_SUFFIXES, options, source)
    return _prepared(replace(samples, options=options), source, scratch, is_slow)


def open_shapes(
    source: Address, scratch: Path, limit: int | None = None, split: str | None = None, **more: Any
) -> Samples:
    """As `open_images`. Unless `split` says otherwise, only ModelNet10 by name is pooled."""
    name, path = _data_set_named(source), Path(source).expanduser().absolute()
    split = split or ("stratified" if name == "modelnet10" else "official")
    options = SourceOptions(limit, split, **more)
    if path.suffix.lower() in hdf5.SUFFIXES and path.is_file():
        samples = hdf5.open_hdf5(path.parent, [path.name], options.variant)
    else:
        root = _as_folder(source, scratch, ("modelnet10", "modelnet40"))
        found = list(find_files(root, SHAPE_SUFFIXES | hdf5.SUFFIXES))
        packed = [route for route in found if Path(route[-1]).suffix.lower() in hdf5.SUFFIXES]
        found = sorted(set(found) - set(packed))
        # HDF5 files come with lists in text files, but with no shapes in folders of their own.
        homes = {route[:depth] for route in packed for depth in range(len(route))}
        if packed and sum(route[:-1] not in homes for route in found) <= len(packed):
            depth = shared_depth(packed)
            files = ["/".join(route[depth:]) for route in packed]
            samples = hdf5.open_hdf5(root.joinpath(*packed[0][:depth]), files, options.variant)
        else:
            say_ignored(packed, "of HDF5 among the shapes")
            samples = _open_files(root, found, SHAPE_SUFFIXES, options, source)
            if not options.labels:
                known = name if name in DOWNLOADS else folders.modelnet_among(samples)
                samples = replace(samples, benchmark=known)
    if options.variant and samples.read_rows is None:
        raise HiergraphError(f"--variant chooses among HDF5 files, and {source} is not those.")
    is_slow = samples.read_rows is not None and hdf5.is_chunked(samples)
    return _prepared(replace(samples, options=options), source, scratch, is_slow)


def _open_files(
    root: Path,
    found: list[Route],
    suffixes: Collection[str],
    options: SourceOptions,
    source: object,
) -> Samples:
    if found and options.labels:
        return open_labelled(root, found, options)
    if all(len(route) == 1 for route in found):
        usual = sorted(suffixes if len(suffixes) < 20 else {".jpg", ".png", ".tif"})
        masks = " For region labels, pass --masks." if suffixes == IMAGE_SUFFIXES else ""
        raise HiergraphError(
            f"{source} has no class folders with files such as {some_of(usual, 20)}. Arrange them "
            f"as {folders.LAYOUTS}, or list them in a table for --labels.{masks}"
        )
    return folders.open_folder(root, found, source)


def _prepared(samples: Samples, source: object, scratch: Path, is_slow: bool) -> Samples:
    """Where rows are slow to pick out of their files, they are first copied into plain ones."""
    has_rows = samples.read_rows is not None
    if has_rows and (samples.options.labels or samples.options.masks):
        raise HiergraphError(f"{source} holds its own labels: leave out --labels and --masks.")
    check_classes(samples, source)
    samples = apply_limit(samples).with_keys()
    if is_slow:
        samples = with_plain_copies(samples, scratch)
    if has_rows and not samples.keeps_published_splits:
        samples = with_row_keys(samples)
    return deal(samples)


def _data_set_named(source: Address) -> str:
    """A file or folder of the same name wins, unless it is a store, as under `--out cifar10`."""
    is_own_data = os.path.exists(source) and not is_store(source)
    return "" if is_own_data else str(source).lower().replace("-", "")


def _as_folder(source: Address, scratch: Path, names: tuple[str, ...]) -> Path:
    path = Path(source).expanduser()
    if (name := _data_set_named(source)) in names and name in DOWNLOADS:
        path = find_or_fetch(DOWNLOADS[name])
    elif path.is_file():
        with noting(scratch) as note:
            unpack(path, scratch, note)
        path = scratch
    elif not path.is_dir():
        known = f", or one of {', '.join(names)}" if names else ""
        raise HiergraphError(f"{source} does not exist. Give an archive or a folder{known}.")
    return Path(os.path.abspath(path))


def _inside_lone_folders(folder: Path) -> Path:
    """Step into an archive's top level."""
    entries = [entry for entry in os.scandir(folder) if not is_hidden(entry.name)]
    inner = [Path(entry) for entry in entries if entry.is_dir(follow_symlinks=False)]
    if len(inner) == 1 and not is_store(inner[0]):
        return _inside_lone_folders(inner[0])
    return folder
