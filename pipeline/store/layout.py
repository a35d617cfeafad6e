"""The store's layout, for writing and reading. docs/format.md describes it."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from hiergraph.pipeline.errors import DamagedPartError, HiergraphError
from hiergraph.pipeline.settings import SPLITS
from hiergraph.pipeline.store.digests import digest_array, digest_json
from hiergraph.pipeline.store.location import Location

FORMAT_VERSION = 2
CHUNK_BYTES = 3_000_000
# Features shrink by only a fifth, and read three times more slowly, when compressed.
_COMPRESSED = ("superpixels", "image")
_BUILD = "hiergraph-build"
_RECORD = "hiergraph"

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

    @property
    def path(self) -> str:
        return part_path(self.split, self.number, self.view)


def part_path(split: str, number: int, view: int) -> str:
    return f"{split}/{number:05d}" + (f"-view{view}" if view else "")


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
        self.all_parts = [
            Part(**{name: value for name, value in part.items() if name != "path"})
            for part in self.manifest["parts"]
        ]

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
        return _read_arrays(self.location, part.path, {name: part.digests[name] for name in names})

    def column(self, split: str, name: str) -> np.ndarray:
        """One per-sample array, such as `y` or `name`, over a whole split."""
        return np.concatenate([self.read(part, [name])[name] for part in self.parts(split)])

    def keys(self, split: str) -> Arrays:
        """What recognises each sample elsewhere: its `file`, and from format 2 its `content`."""
        if "file_key" not in self.parts(split)[0].digests:
            return {"file": self.column(split, "key")}
        return {"content": self.column(split, "key"), "file": self.column(split, "file_key")}

    def check_trainable(self) -> None:
        if (count := self.splits["val"]) < 2:
            raise HiergraphError(f"{self} has {count} in its val split, which is too few.")

    def damaged_parts(self) -> list[str]:
        """Read everything, and list the parts that are not as they were written."""

        def is_sound(part: Part) -> bool:
            commit = sound_commit(self.location, part.path)
            return commit is not None and commit["digests"] == part.digests

        with ThreadPoolExecutor(4) as pool:
            sound = list(pool.map(is_sound, self.all_parts))
        return [part.path for part, ok in zip(self.all_parts, sound, strict=True) if not ok]


def pixel_grids(arrays: Arrays, name: str, rows: np.ndarray) -> Iterator[np.ndarray]:
    """These samples' pieces of a part's per-pixel array, each with its height and width."""
    pixels, shapes = arrays[name], arrays["shape"]
    starts = np.append(0, shapes.prod(axis=1).cumsum())
    for row in rows:
        yield pixels[starts[row] : starts[row + 1]].reshape(*shapes[row], *pixels.shape[1:])


def _read_record(location: Location) -> Record | None:
    """Our attributes on a group, or None if they are missing or fail their checksum."""
    try:
        record: Any = location.group("r").attrs[_RECORD]
        version = int(record["format_version"])
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return None
    check_format(version, location)
    checksum = record.pop("checksum", None)
    return record if checksum == digest_json(record) else None


def _write_record(location: Location, record: Record) -> None:
    record = {**record, "format_version": FORMAT_VERSION}
    location.group("a").attrs.put({_RECORD: {**record, "checksum": digest_json(record)}})


def _read_manifest(location: Location) -> Record:
    children = location.children()
    if "zarr.json" in children and (manifest := _read_record(location)):
        return manifest
    if _BUILD in children:
        raise HiergraphError(
            f"{location} is unfinished, or its manifest is damaged. "
            "Run the command that built it again: finished work is kept."
        )
    problem = "is not a hiergraph store" if children else "does not exist or is empty"
    raise HiergraphError(
        f"{location} {problem}. Build a store with `hiergraph graphs` or `hiergraph points`."
    )


def _read_arrays(location: Location, path: str, digests: dict[str, str]) -> Arrays:
    arrays = {}
    for name, digest in digests.items():
        try:
            arrays[name] = np.asarray((location / path / name).array()[...])
            # A missing shard reads as zeros, so the codec's checksum is not enough.
            if digest_array(arrays[name]) != digest:
                raise ValueError("it does not match its digest")
        except Exception as error:
            raise DamagedPartError(
                f"Part {path} of {location} is damaged: cannot read {name} ({error}). "
                "Run the command that built the store again to repair it."
            ) from error
    return arrays


def sound_commit(location: Location, path: str) -> Record | None:
    """A part's commit record, if it has one and all of its arrays match it."""
    try:
        if commit := _read_record(location / path):
            _read_arrays(location, path, commit["digests"])
    except HiergraphError:
        return None
    return commit


def write_part(location: Location, path: str, arrays: Arrays, notes: Record) -> Record:
    """Write each array as one shard, then the commit record, which is returned."""
    from zarr.codecs import Crc32cCodec, ZstdCodec

    group = (location / path).group("w")
    for name, array in arrays.items():
        rows, row_shape = max(len(array), 1), array.shape[1:]
        chunks = min(rows, max(1, -(-array.nbytes // CHUNK_BYTES)))
        chunk_rows = -(-rows // chunks)
        group.create_array(
            name,
            shape=array.shape,
            dtype=str if array.dtype.kind == "T" else array.dtype,
            chunks=(chunk_rows, *row_shape),
            shards=(chunk_rows * chunks, *row_shape),
            compressors=ZstdCodec(level=1, checksum=True) if name in _COMPRESSED else Crc32cCodec(),
            config={"write_empty_chunks": True},
        )[...] = array
    digests = {name: digest_array(array) for name, array in arrays.items()}
    commit = {**notes, "samples": len(arrays["y"]), "digests": digests}
    _write_record(location / path, commit)
    return commit


class StoreWriter:
    """What only the holder of a store's lock may do."""

    def __init__(self, location: Location) -> None:
        self.location = location
        self.scratch = location / _BUILD / "unpacked"

    def plan(self) -> Record | None:
        """The plan of the build that was last started here."""
        return _read_record(self.location / _BUILD) or self.manifest()

    def manifest(self) -> Record | None:
        return _read_record(self.location)

    def start(self, plan: Record) -> None:
        """Mark the store as unfinished, and record what is being built."""
        (self.location / "zarr.json").remove()
        (self.location / _BUILD / "zarr.json").remove()
        _write_record(self.location / _BUILD, plan)

    def clear(self) -> None:
        """Delete the samples, but nothing that a user has put beside them."""
        for name in ("zarr.json", *SPLITS):
            (self.location / name).remove()

    def finish(self, description: Record, parts: list[Part]) -> None:
        """Write the manifest, which makes the store readable."""
        for split in SPLITS:
            wanted = {part.path for part in parts} | {f"{split}/zarr.json"}
            (self.location / split / "zarr.json").remove()
            (self.location / split).group("a")
            for name in (self.location / split).children():
                if f"{split}/{name}" not in wanted:
                    (self.location / split / name).remove()
        listed = [{**asdict(part), "path": part.path} for part in parts]
        digest = digest_json([description["classes"], listed])
        _write_record(self.location, {**description, "parts": listed, "digest": digest})


@contextmanager
def open_for_writing(location: Location) -> Iterator[StoreWriter]:
    """Lock a store, or a place that is still empty. Anything else is refused."""
    children = [name for name in location.children() if name != ".DS_Store"]
    if children and _BUILD not in children and not _read_record(location):
        raise HiergraphError(
            f"{location} already exists and is not a hiergraph store, so it is left alone. "
            "Choose a new or empty folder for --out."
        )
    with (location / _BUILD / "lock").lock(location):
        writer = StoreWriter(location)
        try:
            yield writer
        finally:
            if location.is_local and not children and not writer.plan():
                (location / _BUILD).remove()  # refused before any work: leave no claim behind
                if not location.children():
                    location.remove()


def is_store(address: str | os.PathLike[str]) -> bool:
    """Whether the address holds a store, finished or not."""
    return not {_BUILD, "zarr.json"}.isdisjoint(Location(address).children())
