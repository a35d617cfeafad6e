"""From what a user names as SOURCE to a table of samples in three splits."""

import os
from pathlib import Path

from hiergraph.pipeline.errors import HiergraphError
from hiergraph.pipeline.settings import check_choice
from hiergraph.pipeline.sources import folders, hdf5, splits
from hiergraph.pipeline.sources.archives import unpack
from hiergraph.pipeline.sources.arrays import open_arrays
from hiergraph.pipeline.sources.cifar import open_cifar
from hiergraph.pipeline.sources.digits import write_digits
from hiergraph.pipeline.sources.named import DOWNLOADS, find_or_fetch
from hiergraph.pipeline.sources.samples import Samples
from hiergraph.pipeline.sources.suffixes import IMAGE_SUFFIXES, SHAPE_SUFFIXES
from hiergraph.pipeline.store.layout import is_store


def open_images(source: str | os.PathLike[str], scratch: Path, limit: int | None) -> Samples:
    """Archives are unpacked into `scratch`, which must last as long as the samples are used."""
    if _data_set_named(source) == "digits":
        samples = open_arrays(write_digits(scratch), source)
    elif str(source).lower().endswith(".npz"):
        samples = open_arrays(_as_folder(source, scratch, ()), source)
    else:
        root = _as_folder(source, scratch, ("cifar10", "cifar100", "digits"))
        if cifar := open_cifar(root):
            return splits.with_cifar_validation(splits.apply_limit(cifar, limit)).with_keys()
        samples = folders.open_folder(root, IMAGE_SUFFIXES, source)
    return splits.with_missing_splits(splits.apply_limit(samples, limit)).with_keys()


def open_shapes(
    source: str | os.PathLike[str], scratch: Path, limit: int | None, split: str | None
) -> Samples:
    check_choice("split", split or "official", ("stratified", "official"))
    path = Path(source)
    if path.suffix.lower() in hdf5.SUFFIXES and path.is_file():
        samples = hdf5.open_hdf5(path.absolute().parent, [path.name])
    else:
        root = _as_folder(source, scratch, ("modelnet10", "modelnet40"))
        if files := ["/".join(route) for route in folders.find_files(root, hdf5.SUFFIXES)]:
            samples = hdf5.open_hdf5(root, files)
        else:
            samples = folders.open_folder(root, SHAPE_SUFFIXES, source)
    is_modelnet = folders.has_splits_within_classes([tuple(f.split("/")) for f in samples.files])
    pooled = split == "stratified" or (split is None and is_modelnet)
    deal = splits.stratified if pooled else splits.with_missing_splits
    return deal(splits.apply_limit(samples, limit)).with_keys()


def _data_set_named(source: str | os.PathLike[str]) -> str:
    """A file or folder of the same name wins, unless it is a store, as under `--out cifar10`."""
    is_own_data = os.path.exists(source) and not is_store(source)
    return "" if is_own_data else str(source).lower().replace("-", "")


def _as_folder(source: str | os.PathLike[str], scratch: Path, names: tuple[str, ...]) -> Path:
    path = Path(source).expanduser()
    if (name := _data_set_named(source)) in names and name in DOWNLOADS:
        path = find_or_fetch(DOWNLOADS[name])
    elif path.is_file():
        unpack(path, scratch)
        path = scratch
    elif not path.is_dir():
        known = f", or one of {', '.join(names)}" if names else ""
        raise HiergraphError(f"{source} does not exist. Give an archive or a folder{known}.")
    return _inside_wrappers(path.absolute())


def _inside_wrappers(folder: Path) -> Path:
    """Step into a lone subfolder, such as an archive's top level, unless it is a split."""
    inner = [p for p in folder.iterdir() if p.is_dir() and not folders.is_hidden(p.name)]
    if len(inner) == 1 and splits.split_named(inner[0].name) is None and not inner[0].is_symlink():
        return _inside_wrappers(inner[0])
    return folder
