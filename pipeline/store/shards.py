"""Reading a local, uncompressed shard straight into its array.

Zarr spends more than a millisecond on each array however small, and copies the bytes three times,
which would be most of what the loader does. The layout is that of Zarr v3's sharding codec.
"""

import json
import os

import google_crc32c
import numpy as np

_PLAIN = ["bytes", "crc32c"]


def read_plain_shard(folder: str) -> np.ndarray | None:
    """The array in this folder, if it is one sound shard of uncompressed rows.

    Anything else gives None and is left to Zarr, which decodes it or says what is wrong.
    """
    try:
        return _read(folder)
    except (OSError, ValueError, LookupError, TypeError):
        return None


def _read(folder: str) -> np.ndarray | None:
    with open(os.path.join(folder, "zarr.json"), "rb") as file:
        metadata = json.load(file)
    (sharding,) = (codec["configuration"] for codec in metadata["codecs"])
    if [codec["name"] for codec in sharding["codecs"]] != _PLAIN:
        return None
    shape, chunk_shape = metadata["shape"], sharding["chunk_shape"]
    count, dtype = -(-shape[0] // max(chunk_shape[0], 1)), np.dtype(metadata["data_type"])
    with open(os.path.join(folder, "c", *"0" * len(shape)), "rb") as file:
        length = int(np.prod(chunk_shape)) * dtype.itemsize + 4
        if os.fstat(file.fileno()).st_size != count * (length + 16) + 4:
            return None
        chunks, index = np.empty((count, *chunk_shape), dtype), np.empty((count, 2), "<u8")
        for piece in (*chunks, index):  # each is followed by its checksum
            raw = piece.reshape(-1).view(np.uint8)
            file.readinto(raw.data)
            if google_crc32c.value(raw) != int.from_bytes(file.read(4), "little"):
                return None
    in_order = index.tolist() == [[chunk * length, length] for chunk in range(count)]
    return chunks.reshape(-1, *shape[1:])[: shape[0]] if in_order else None
