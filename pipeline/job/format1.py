"""Getting along with the stores and runs of format 1."""

from collections import Counter
from dataclasses import asdict
from typing import Any

import numpy as np

from hiergraph.pipeline.settings import differences
from hiergraph.pipeline.sources.rows import each_row
from hiergraph.pipeline.sources.samples import Samples
from hiergraph.pipeline.store.digests import key_of_bytes
from hiergraph.pipeline.store.layout import Record, Store


def row_key(row: np.ndarray, kind: str) -> int:
    """The key by which format 1 knows a row of an array. It held images as bytes."""
    if kind == "graphs" and row.dtype == np.uint16:
        row = (row >> 8).astype(np.uint8)
    elif kind == "graphs" and row.dtype != np.uint8:
        scaled = row * 255 if row.dtype.kind in "fb" and row.max() <= 1 else row
        if 0 <= scaled.min() <= scaled.max() <= 255:
            row = np.rint(scaled).astype(np.uint8)
    return key_of_bytes(row.tobytes())


def changed_settings(record: Record, kind: str, settings: Any, samples: Samples) -> list[str]:
    """How a request differs from the one that made a store. Defaults have since been filled in."""
    if record["kind"] != kind:
        return differences({"kind": record["kind"]}, {"kind": kind})
    defaults = {"kind": kind, **asdict(type(settings)())}
    asked = {"kind": kind, **asdict(settings), **samples.options.settings(), "groups": None}
    if kind == "graphs":  # it always mirrored, and had one default for the segments
        defaults["mirror"] = True
        asked |= {"segments": asked["segments"] or 20, "mirror": asked["mirror"] is not False}
    return differences(defaults | record["settings"], asked)


def holds_same_samples(store: Store, samples: Samples) -> bool:
    """Whether the store has each of these files or rows, in the same class, and no others."""
    skipped = store.manifest["skipped"]
    if samples.masks or len(samples) != sum(store.splits.values()) + len(skipped):
        return False
    keys = samples.table["key"].tolist()
    if samples.read_rows is not None:
        keys = [row_key(row, store.kind) for row in each_row(samples)]
    labels = [samples.classes[label] for label in samples.table["label"].tolist()]
    held = Counter(
        (key, store.classes[label])
        for split in filter(store.splits.get, store.splits)
        for key, label in zip(
            store.column(split, "key").tolist(), store.column(split, "y"), strict=True
        )
    )
    return held <= Counter(zip(keys, labels, strict=True))
