"""Writing a store. Nothing is deleted unless one of our records names it."""

import json
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from typing import Any

from hiergraph.pipeline.settings import SPLITS
from hiergraph.pipeline.store.digests import digest_array, digest_json
from hiergraph.pipeline.store.layout import (
    BUILD,
    FORMAT_VERSION,
    METADATA,
    RECORD,
    Arrays,
    Part,
    Record,
    part_path,
    read_record,
)
from hiergraph.pipeline.store.location import PARTIAL, Location
from hiergraph.pipeline.store.locks import Confirm
from hiergraph.pipeline.store.ownership import claim

CHUNK_BYTES = 3_000_000
# Features shrink by only a fifth, and read three times more slowly, when compressed.
_COMPRESSED = ("superpixels", "image", "mask", "counts")
_PART_NAME = re.compile(r"\d{5,}(-view\d+)?(-b)?")
_ARRAY_FILE = re.compile(rf"(?P<array>[^/]+)/(zarr\.json|c(/0)+)({re.escape(PARTIAL)})?")


def write_part(folder: Location, arrays: Arrays, notes: Record) -> Record:
    """Write each array as one shard, then the commit record, which is returned."""
    import zarr
    from zarr.codecs import Crc32cCodec, ZstdCodec

    files: dict[str, Any] = {}
    for name, array in arrays.items():
        rows, row_shape = max(len(array), 1), [max(side, 1) for side in array.shape[1:]]
        chunks = min(rows, max(1, -(-array.nbytes // CHUNK_BYTES)))
        chunk_rows = -(-rows // chunks)
        zarr.create_array(
            files,
            name=name,
            shape=array.shape,
            dtype=str if array.dtype.kind == "T" else array.dtype,
            chunks=(chunk_rows, *row_shape),
            shards=(chunk_rows * chunks, *row_shape),
            compressors=ZstdCodec(level=1, checksum=True) if name in _COMPRESSED else Crc32cCodec(),
            config={"write_empty_chunks": True},
        )[...] = array
    del files[METADATA]
    _delete_part(folder)
    _write_record(folder, {"writing": list(arrays)})  # so that a killed task's files are known
    folder.write({name: buffer.as_numpy_array().data for name, buffer in files.items()})
    digests = {name: digest_array(array) for name, array in arrays.items()}
    commit = {**notes, "samples": len(arrays["y"]), "digests": digests}
    _write_record(folder, commit)
    return commit


def _delete_part(folder: Location, listed: Collection[str] = ()) -> None:
    """The arrays that its record names, or that a manifest `listed`, and then the record."""
    record = read_record(folder) or {}
    if ours := {*listed, *record.get("digests", ()), *record.get("writing", ())}:
        matches = map(_ARRAY_FILE.fullmatch, folder.find())
        folder.delete([match[0] for match in matches if match and match["array"] in ours])
        folder.delete([METADATA + PARTIAL, METADATA])


def _group(attributes: Record) -> bytes:
    return json.dumps({"zarr_format": 3, "node_type": "group", "attributes": attributes}).encode()


def _write_record(location: Location, record: Record) -> None:
    record = {**record, "format_version": FORMAT_VERSION}
    location.write({METADATA: _group({RECORD: {**record, "checksum": digest_json(record)}})})


class StoreWriter:
    """What only the holder of a store's lock may do."""

    def __init__(self, location: Location, confirm: Confirm) -> None:
        """`confirm` raises an error if the lock has been lost."""
        self.location, self.confirm = location, confirm

    def plan(self) -> Record | None:
        """The plan of the build that was last started here."""
        return read_record(self.location / BUILD, is_versioned=True)

    def manifest(self) -> Record | None:
        return read_record(self.location, is_versioned=True)

    def start(self, plan: Record) -> None:
        """Record what is being built. A finished store stays readable until `finish`."""
        self.confirm()
        _write_record(self.location / BUILD, plan)

    def finish(self, description: Record, parts: list[Part]) -> None:
        """One write, of the manifest, changes the old store for the new."""
        replaced = (self.manifest() or {}).get("parts", [])
        listed = [asdict(part) for part in parts]
        placeless = [{**asdict(p), "path": part_path(p.split, p.number, p.view)} for p in parts]
        digest = digest_json([description["classes"], placeless])
        self.confirm()
        groups = [f"{split}/{METADATA}" for split in SPLITS]
        found = zip(groups, self.location.read(groups), strict=True)
        self.location.write({name: _group({}) for name, content in found if not content})
        _write_record(self.location, {**description, "parts": listed, "digest": digest})
        self.sweep(parts, replaced)

    def sweep(self, kept: list[Part], replaced: Collection[Record] = ()) -> None:
        """Delete every other part of ours."""
        wanted = {part.path for part in kept}
        arrays = {part["path"]: part["digests"] for part in replaced}
        for split in SPLITS:
            for name in filter(_PART_NAME.fullmatch, (self.location / split).children()):
                if (path := f"{split}/{name}") not in wanted:
                    self.confirm()
                    _delete_part(self.location / path, arrays.get(path, ()))


@contextmanager
def open_for_writing(location: Location) -> Iterator[StoreWriter]:
    """Lock a store, or a place that is still empty. Anything else is refused."""

    def is_ours() -> bool:
        manifest, plan = location.read([METADATA, f"{BUILD}/{METADATA}"])
        with suppress(ValueError, KeyError, TypeError):
            return RECORD in json.loads(manifest or b"").get("attributes", ())
        return plan is not None  # the manifest is damaged, or still to come

    with claim(location, "store", f"{BUILD}/lock", is_ours) as confirm:
        yield StoreWriter(location, confirm)
