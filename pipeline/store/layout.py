"""The store's layout, and reading it. docs/format.md describes it."""

import json
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from hiergraph.pipeline.errors import DamagedPartError, HiergraphError
from hiergraph.pipeline.settings import SPLITS
from hiergraph.pipeline.store.digests import digest_array, digest_json
from hiergraph.pipeline.store.location import Location
from hiergraph.pipeline.store.shards import read_plain_shard

FORMAT_VERSION = 2
BUILD = "hiergraph-build"
METADATA = "zarr.json"
RECORD = "hiergraph"
"""The attribute of a group that holds our record: the manifest, the plan or a part's commit."""
FEW_VALIDATION_SAMPLES = (
    "which is too few to choose a checkpoint. Build from more samples, give a val folder, or "
    "raise --limit or the middle number of --shares."
)

Arrays = dict[str, np.ndarray]
Record = dict[str, Any]


@dataclass(frozen=True)
class Part:
    """One view of a fixed range of one split's samples."""

    split: str
    number: int
    view: int
    samples: int
    digests: dict[str, str]
    path: str


def part_path(split: str, number: int, view: int, generation: int = 0) -> str:
    """A store that replaces another is of the other generation, so both can lie in one folder."""
    return f"{split}/{number:05d}" + (f"-view{view}" if view else "") + "-b" * generation


def check_format(found: int, name: object) -> None:
    if found > FORMAT_VERSION:
        raise HiergraphError(
            f"{name} has format version {found}, and this hiergraph reads up to "
            f"{FORMAT_VERSION}. Upgrade hiergraph to open it."
        )


class Store:
    """A finished store, opened for reading. Every read is checked against its digest."""

    def __init__(self, address: str | os.PathLike[str]) -> None:
        self.location = Location(address)
        self.manifest = _read_manifest(self.location)
        self.kind: str = self.manifest["kind"]
        self.classes: list[str] = self.manifest["classes"]
        self.digest: str = self.manifest["digest"]
        self.all_parts = [Part(**part) for part in self.manifest["parts"]]

    def __str__(self) -> str:
        return str(self.location)

    @property
    def splits(self) -> dict[str, int]:
        """The number of samples in each split, views not counted."""
        counts: Counter[str] = Counter()
        for part in self.all_parts:
            counts[part.split] += 0 if part.view else part.samples
        return {split: counts[split] for split in SPLITS}

    def parts(self, split: str, view: int = 0) -> list[Part]:
        """A split's parts in order. Only the training split has more than one view."""
        parts = [p for p in self.all_parts if (p.split, p.view) == (split, view) and p.samples]
        if not parts:
            held = ", ".join(name for name, count in self.splits.items() if count)
            raise HiergraphError(f"{self} has no samples in split {split!r}. It has: {held}.")
        return parts

    def read(self, part: Part, names: Iterable[str]) -> Arrays:
        """The named arrays of one part, whole."""
        return read_arrays(self.location, part.path, {name: part.digests[name] for name in names})

    def column(self, split: str, name: str) -> np.ndarray:
        """One per-sample array, such as `y` or `name`, over a whole split."""
        return np.concatenate([self.read(part, [name])[name] for part in self.parts(split)])

    def keys(self, split: str) -> Arrays:
        """What recognises each sample elsewhere: its `file`, and from format 2 its `content`."""
        if "file_key" not in self.parts(split)[0].digests:
            return {"file": self.column(split, "key")}
        return {"content": self.column(split, "key"), "file": self.column(split, "file_key")}

    def samples(self) -> Iterator[dict[str, str]]:
        """Each sample's `name`, `split` and `label`. Views are not listed."""
        for part in self.all_parts:
            if not part.view:
                arrays = self.read(part, ["name", "y"])
                for name, label in zip(arrays["name"].tolist(), arrays["y"].tolist(), strict=True):
                    yield {"name": name, "split": part.split, "label": self.classes[label]}

    def check_trainable(self) -> None:
        if (count := self.splits["val"]) < 2:
            raise HiergraphError(f"{self} has {count} in its val split, {FEW_VALIDATION_SAMPLES}")

    def damaged_parts(self) -> list[str]:
        """Read everything, and list the parts that are not as they were written."""

        def is_sound(part: Part) -> bool:
            commit = read_record(self.location / part.path) or {}
            return commit.get("digests") == part.digests and bool(
                sound_arrays(self.location, part.path, part.digests)
            )

        with ThreadPoolExecutor(4) as pool:
            sound = list(pool.map(is_sound, self.all_parts))
        return [part.path for part, ok in zip(self.all_parts, sound, strict=True) if not ok]


def pixel_grids(arrays: Arrays, name: str, rows: np.ndarray) -> Iterator[np.ndarray]:
    """These samples' pieces of a part's per-pixel array, each with its height and width."""
    pixels, shapes = arrays[name], arrays["shape"]
    starts = np.append(0, shapes.prod(axis=1).cumsum())
    for row in rows:
        yield pixels[starts[row] : starts[row + 1]].reshape(*shapes[row], *pixels.shape[1:])


def is_store(address: str | os.PathLike[str]) -> bool:
    """Whether the address holds a store, finished or not."""
    return not {BUILD, METADATA}.isdisjoint(Location(address).children())


def read_record(location: Location, is_versioned: bool = False) -> Record | None:
    """Our attribute of a group, or None if it is missing or fails its checksum."""
    (content,) = location.read([METADATA])
    try:
        record = json.loads(content or b"")["attributes"][RECORD]
        version = int(record["format_version"])
    except (ValueError, KeyError, TypeError):
        return None
    if is_versioned:  # a later format may sum itself in another way
        check_format(version, location)
    checksum = record.pop("checksum", None)
    return record if checksum == digest_json(record) else None


def _read_manifest(location: Location) -> Record:
    if manifest := read_record(location, is_versioned=True):
        return manifest
    children = location.children()
    if BUILD in children:
        raise HiergraphError(
            f"{location} is unfinished, or its manifest is damaged. "
            "Run the command that built it again: finished work is kept."
        )
    problem = "is not a hiergraph store" if children else "does not exist or is empty"
    raise HiergraphError(
        f"{location} {problem}. Build a store with `hiergraph graphs` or `hiergraph points`."
    )


def read_arrays(location: Location, path: str, digests: dict[str, str]) -> Arrays:
    """The arrays that have these digests, of the part at this path."""
    arrays = {}
    for name, digest in digests.items() if location.is_local else ():
        array = read_plain_shard(f"{location}/{path}/{name}")
        if array is not None and digest_array(array) == digest:
            arrays[name] = array
    if rest := {name: digest for name, digest in digests.items() if name not in arrays}:
        arrays |= _read_with_zarr(location, path, rest)
    return arrays


def _read_with_zarr(location: Location, path: str, digests: dict[str, str]) -> Arrays:
    """Fetching comes before decoding, so that a read which fails is never taken for damage."""
    import zarr  # slow to import, and `predict` never needs it
    from zarr.buffer.cpu import Buffer

    @contextmanager
    def decoding(name: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            raise DamagedPartError(
                f"Part {path} of {location} is damaged: cannot read {name} ({error}). "
                "Run the command that built the store again to repair it."
            ) from error

    folder, names = location / path, [f"{name}/{METADATA}" for name in digests]
    files, shards = dict(zip(names, folder.read(names), strict=True)), []
    for name in digests:
        with decoding(name):
            if (metadata := files[f"{name}/{METADATA}"]) is None:
                raise ValueError("it is missing")
            shards.append(f"{name}/c" + "/0" * len(json.loads(metadata)["shape"]))
    files.update(zip(shards, folder.read(shards), strict=True))
    fetched: Any = {name: Buffer.from_bytes(content) for name, content in files.items() if content}
    arrays = {}
    for name, digest in digests.items():
        with decoding(name):
            arrays[name] = np.asarray(zarr.open_array(fetched, path=name, zarr_format=3)[...])
            # A missing shard reads as zeros, so the codec's checksum is not enough.
            if digest_array(arrays[name]) != digest:
                raise ValueError("it does not match its digest")
    return arrays


def sound_arrays(location: Location, path: str, digests: dict[str, str]) -> Arrays | None:
    """A part's arrays, or None if it is damaged."""
    try:
        return read_arrays(location, path, digests)
    except DamagedPartError:
        return None
