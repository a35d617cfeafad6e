"""Samples read back from a store, which needs none of the stages that made them."""

from collections.abc import Iterator, Sequence

import numpy as np

from hiergraph.pipeline.images.stored import expand, stored_names
from hiergraph.pipeline.store.layout import Arrays, Part, Store


def source_order(store: Store, split: str) -> np.ndarray:
    """A split's places in the source's order, by which `--index` counts."""
    return np.argsort(store.column(split, "index"), kind="stable")


def locate(store: Store, split: str, places: np.ndarray) -> Iterator[tuple[Part, np.ndarray]]:
    """The parts that hold these places of a split, each with their rows."""
    start = 0
    for part in store.parts(split):
        rows = places[(start <= places) & (places < start + part.samples)] - start
        start += part.samples
        if len(rows):
            yield part, rows


def read(store: Store, part: Part, names: Sequence[str]) -> Arrays:
    if store.kind == "clouds":
        return store.read(part, names)
    return expand(store.read(part, stored_names(names, part.digests)), store.manifest, names)
