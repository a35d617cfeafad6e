"""Content digests (XXH3). They catch damage and change, not forgery."""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np
import xxhash


def digest_json(value: object) -> str:
    return xxhash.xxh3_128_hexdigest(json.dumps(value, sort_keys=True).encode())


def digest_array(array: np.ndarray) -> str:
    """Covers the type and the shape as well as the values."""
    if array.dtype.kind == "T":
        return digest_json(array.tolist())
    digest = xxhash.xxh3_128(f"{array.dtype.str}{array.shape}".encode())
    digest.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


def key_of_bytes(content: bytes) -> int:
    """A 64-bit key that recognises a sample in another store."""
    return xxhash.xxh3_64_intdigest(content)


def key_of_file(path: str | Path) -> int:
    hasher: Any = xxhash.xxh3_64
    with open(path, "rb", buffering=0) as file:
        digest: Any = hashlib.file_digest(file, hasher)
    return digest.intdigest()
