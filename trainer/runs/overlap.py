"""Recognising a run's training samples in any store, so that they are never scored as new."""

import numpy as np

from hiergraph.pipeline.errors import HiergraphError
from hiergraph.pipeline.settings import MODELNET10_CLASSES
from hiergraph.pipeline.store.digests import digest_array, digest_json, key_of_bytes
from hiergraph.pipeline.store.layout import Store

Seen = dict[str, np.ndarray]
_NOTHING = np.empty(0, np.uint64)


def record_seen(store: Store, inherited: Seen | None = None) -> Seen:
    """Keys for the samples that trained a run and chose its checkpoint, or those of its parent.

    Published data sets repeat a few samples across their splits. Those are left out, so that a
    run can always be scored on its own store.
    """
    keys = {split: _keys(store, split) for split, count in store.splits.items() if count}
    seen, later = {}, keys.get("test", _NOTHING).ravel()
    for split in ("val", "train"):
        own = np.setdiff1d(keys.get(split, _NOTHING), later)
        seen[split] = np.union1d(own, inherited[split]) if inherited else own
        later = np.append(later, keys.get(split, _NOTHING))
    return seen


def check_unseen(seen: Seen, store: Store, split: str, run: str) -> None:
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


def samples_digest(store: Store) -> str:
    """Equal for stores of the same files and labels, however they are split or described."""
    splits = [split for split, count in store.splits.items() if count]
    keys = np.concatenate([store.keys(split)["file"] for split in splits])
    if store.manifest.get("task") != "regions":  # whose commonest class moves with the size
        keys += np.concatenate([store.column(split, "y") for split in splits]).astype(np.uint64)
    return digest_array(np.sort(keys))


def split_digest(store: Store) -> str:
    """Equal for stores that have the same files in each split."""
    files = {split: store.keys(split)["file"] for split, count in store.splits.items() if count}
    return digest_json({split: digest_array(np.sort(keys)) for split, keys in files.items()})


def trains_on_the_same(seen: Seen, store: Store) -> bool:
    """Whether most of a store's training samples are a run's."""
    return bool(np.isin(_keys(store, "train"), seen["train"]).any(axis=0).mean() > 0.9)


def _keys(store: Store, split: str) -> np.ndarray:
    """Kinds of key x samples.

    ModelNet circulates in many altered copies, so its training shapes are also known by name.
    """
    keys = list(store.keys(split).values())
    if store.kind == "clouds" and set(store.classes) >= MODELNET10_CLASSES:
        names = store.column(split, "name").tolist()
        by_name = [
            key_of_bytes(name.encode()) if f"/train/{name.partition('/')[0]}_" in name else key
            for name, key in zip(names, keys[0].tolist(), strict=True)
        ]
        keys.append(np.array(by_name, np.uint64))
    return np.array(keys)
