"""Samples with equal content, and the units that must not be parted by a split."""

from collections.abc import Mapping

import numpy as np

from hiergraph.pipeline.sources.samples import LEFT_OUT, TRAIN, UNKNOWN, Samples

SameContent = Mapping[str, str]
"""For samples whose bytes differ but decode alike: from the key of the bytes to the content's."""


def first_alike(keys: np.ndarray) -> np.ndarray:
    """For each key, the position of the first that equals it. An unknown key equals no other."""
    _, firsts, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return np.where(keys == UNKNOWN, np.arange(len(keys)), firsts[inverse])


def originals(samples: Samples, same: SameContent) -> np.ndarray:
    """For each sample, the position of the first that is known to have its content."""
    keys = samples.table["key"]
    if same:
        contents = {int(key, 16): int(content, 16) for key, content in same.items()}
        keys = np.array([contents.get(key, key) for key in keys.tolist()], np.uint64)
    return first_alike(keys)


def same_content(samples: Samples, contents: np.ndarray) -> dict[str, str]:
    """What decoding has shown, given each sample's content key, and the bytes did not."""
    keys, firsts = samples.table["key"], first_alike(contents)
    surprising = np.isin(firsts, firsts[keys != keys[firsts]])
    pairs = zip(keys[surprising].tolist(), contents[surprising].tolist(), strict=True)
    return {f"{key:x}": f"{content:x}" for key, content in pairs}


def span(firsts: np.ndarray, splits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each sample, the earliest and the latest split that it or a copy of it is in."""
    kept = splits != LEFT_OUT
    earliest, latest = np.full(len(firsts), LEFT_OUT), np.full(len(firsts), TRAIN)
    np.minimum.at(earliest, firsts[kept], splits[kept].astype(int))
    np.maximum.at(latest, firsts[kept], splits[kept].astype(int))
    return earliest[firsts], latest[firsts]


def group_firsts(samples: Samples) -> np.ndarray:
    """For each sample, the position of the first in its group."""
    numbers = {"": UNKNOWN}
    if not (samples.options.groups and any(samples.file_groups)):
        return np.arange(len(samples))
    groups = np.array([numbers.setdefault(name, len(numbers)) for name in samples.file_groups])
    return first_alike(groups[samples.table["file"]])


def join(copies: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Units: a copy that lies in another group ties the two groups together."""
    alone = np.arange(len(copies))
    if (groups == alone).all() or (copies == alone).all():
        return np.minimum(copies, groups)
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    ends = np.tile(alone, 2), np.concatenate([copies, groups])
    links = coo_array((np.ones(len(ends[0]), bool), ends), shape=(len(alone),) * 2)
    return first_alike(connected_components(links, directed=False)[1] + 1)
