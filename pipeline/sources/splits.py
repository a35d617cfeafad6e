"""Choosing samples and dealing them into splits. `RandomState` never changes its stream."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from hiergraph.pipeline.sources.samples import TEST, TRAIN, VAL, Samples

_SPELLINGS = {
    **dict.fromkeys(("train", "training"), TRAIN),
    **dict.fromkeys(("val", "valid", "validation", "dev"), VAL),
    **dict.fromkeys(("test", "testing"), TEST),
}
MISSING_SHARE = {TEST: 0.15, VAL: 0.1}


def split_named(name: str) -> int | None:
    return _SPELLINGS.get(name.casefold())


def apply_limit(samples: Samples, limit: int | None) -> Samples:
    """The first `limit` of each split. Where a split is sorted by class, the classes take turns."""
    if limit is None:
        return samples
    kept = []
    for split in np.unique(samples.table["split"]):
        members = np.flatnonzero(samples.table["split"] == split)
        labels = samples.table["label"][members]
        run_starts = np.flatnonzero(np.diff(labels, prepend=-1))
        if len(run_starts) == len(np.unique(labels)):
            run_lengths = np.diff(run_starts, append=len(labels))
            turn = np.arange(len(labels)) - np.repeat(run_starts, run_lengths)
            members = members[np.argsort(turn, kind="stable")]
        kept.append(members[:limit])
    return samples.take(np.sort(np.concatenate(kept)))


def with_cifar_validation(samples: Samples) -> Samples:
    """A tenth of the training images. On all 50,000 it is the HGCIC authors' validation set."""
    table = samples.table.copy()
    training = np.flatnonzero(table["split"] == TRAIN)
    count = max(len(training) // 10, len(training) > 1)
    table["split"][np.random.RandomState(1).permutation(training)[:count]] = VAL
    return replace(samples, table=table)


def with_missing_splits(samples: Samples) -> Samples:
    """Take each absent split from the training samples, class by class."""
    table = samples.table.copy()
    for split, share in MISSING_SHARE.items():
        if split not in table["split"]:
            for members in _shuffled_classes(table):
                count = max(int(share * len(members)), len(members) > 1)
                table["split"][members[:count]] = split
    return replace(samples, table=table)


def stratified(samples: Samples) -> Samples:
    """The DGCNN study's split: pool everything, then 80%, 5% and the rest of each class."""
    table = samples.table.copy()
    table["split"], table["index"] = TRAIN, np.arange(len(table))
    for members in _shuffled_classes(table):
        train, val = max(int(0.8 * len(members)), 1), int(0.05 * len(members))
        if val == 0 and train > 1:  # a small class still needs a validation sample
            train, val = train - 1, 1
        table["split"][members[train:]] = TEST
        table["split"][members[train : train + val]] = VAL
    return replace(samples, table=table, scheme="stratified")


def _shuffled_classes(table: np.ndarray) -> Iterator[np.ndarray]:
    """The positions of each class's training samples, in a fixed random order."""
    training = np.flatnonzero(table["split"] == TRAIN)
    training = training[np.argsort(table["label"][training], kind="stable")]
    boundaries = np.flatnonzero(np.diff(table["label"][training])) + 1
    for label, members in enumerate(np.split(training, boundaries)):
        yield np.random.RandomState(label).permutation(members)
