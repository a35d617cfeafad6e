"""Recognising a run's training samples in any store, so that they are never scored as new."""

import numpy as np

from hiergraph.pipeline.errors import HiergraphError
from hiergraph.pipeline.store.digests import key_of_bytes
from hiergraph.pipeline.store.layout import Store


def record_seen(store: Store) -> dict[str, np.ndarray]:
    """Keys for the samples that trained a run and chose its checkpoint.

    Published data sets repeat a few samples across their splits. Those are left out, so that a
    run can always be scored on its own store.
    """
    keys = {split: _keys(store, split) for split, count in store.splits.items() if count}
    seen = {}
    for split in ("val", "train"):
        later = [keys[name].ravel() for name in ("test", "val") if name in keys and name != split]
        seen[split] = np.setdiff1d(keys[split], np.concatenate([np.empty(0, np.uint64), *later]))
    return seen


def check_unseen(seen: dict[str, np.ndarray], store: Store, split: str, run: str) -> None:
    if split == "train":
        return
    used = np.concatenate([seen["train"], seen["val"]]) if split == "test" else seen["train"]
    overlap = np.isin(_keys(store, split), used).any(axis=0)
    if overlap.any():
        raise HiergraphError(
            f"{overlap.sum():,} of the {overlap.size:,} {split} samples of {store} were used in "
            f"training {run}, so a score on them would mislead. Evaluate on a store that is "
            "split as the run's was."
        )


def _keys(store: Store, split: str) -> np.ndarray:
    """Kinds of key x samples. Shapes are also known by name, since converting a mesh changes it."""
    content = store.column(split, "key")
    if store.kind == "graphs":
        return content[None]
    names = store.column(split, "name").tolist()
    by_name = [
        key_of_bytes(name.encode()) if "/train/" in name else key
        for name, key in zip(names, content.tolist(), strict=True)
    ]
    return np.array([content, by_name], np.uint64)
