"""Taking a part of a source, and making sure that every class is left with something to learn."""

import numpy as np

from hiergraph.pipeline.errors import HiergraphError
from hiergraph.pipeline.messages import say
from hiergraph.pipeline.sources.copies import group_firsts
from hiergraph.pipeline.sources.samples import TRAIN, Samples, some_of


def check_classes(samples: Samples, source: object) -> None:
    if samples.masks or samples.benchmark:
        return
    if len(present := np.unique(samples.table["label"])) < 2:
        raise HiergraphError(
            f"{source} has only one class, {samples.classes[present[0]]}, and any model would "
            "score 100% on that. Give a source with at least two."
        )
    if lacking := classes_lacking(samples, samples.table["split"] == TRAIN):
        raise HiergraphError(
            f"{source} has no training samples of the classes {lacking}. "
            "Add some, or remove those classes."
        )


def classes_lacking(samples: Samples, chosen: np.ndarray, among: np.ndarray | None = None) -> str:
    """In words, the classes that have samples (`among` some), but none of the chosen."""
    labels = samples.table["label"]
    present = labels if among is None else labels[among]
    lacking = [] if samples.masks else np.setdiff1d(present, labels[chosen]).tolist()
    return some_of([samples.classes[label] for label in lacking], 20)


def apply_limit(samples: Samples) -> Samples:
    """The first so many of each split.

    Classes take turns where a split is sorted by class, or its start would miss one. Within a
    class, so do groups.
    """
    if (limit := samples.options.limit) is None:
        return samples
    kept, groups = [], group_firsts(samples)
    for split in np.unique(samples.table["split"]):
        members = np.flatnonzero(samples.table["split"] == split)
        labels = samples.table["label"][members]
        classes = len(np.unique(labels))
        is_sorted = np.count_nonzero(np.diff(labels)) < classes
        if is_sorted or not (samples.benchmark or len(np.unique(labels[:limit])) == classes):
            within = np.argsort(_turns(groups[members] * (labels.max() + 1) + labels), stable=True)
            members = members[within][np.argsort(_turns(labels[within]), stable=True)]
        kept.append(members[:limit])
    positions = np.sort(np.concatenate(kept))
    if lacking := classes_lacking(samples, positions[samples.table["split"][positions] == TRAIN]):
        problem = f"--limit {limit} leaves no training samples of the classes {lacking}."
        if not samples.benchmark:
            raise HiergraphError(f"{problem} Raise it to at least {len(samples.classes):,}.")
        say(problem)
    return samples.take(positions)


def _turns(values: np.ndarray) -> np.ndarray:
    """How many equal values come before each."""
    order = np.argsort(values, stable=True)
    turns = np.empty_like(order)
    turns[order] = np.arange(len(order)) - np.searchsorted(values[order], values[order])
    return turns
