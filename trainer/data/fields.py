"""Samples laid end to end in arrays, and the PyG objects that share those arrays' memory."""

import weakref
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np
import torch
from torch_geometric.data import Batch, Data

from hiergraph.pipeline.store.layout import Arrays, Record

UNITS = {
    **dict.fromkeys(("x", "pos", "parent", "level", "counts"), "vertex"),
    **dict.fromkeys(("edge_index", "edge_attr", "edge_type"), "edge"),
    **dict.fromkeys(("superpixels", "image"), "pixel"),
    **dict.fromkeys(("y", "sample", "image_shape"), "sample"),
}
"""What each field has one entry for."""
VERTEX_NUMBERS = ("edge_index", "parent", "superpixels")


class PreparedData(Data):
    """A `Data` that knows how it was prepared, and that batching renumbers `parent`.

    `prepared` and `largest` are not among its keys, so code that walks those meets only tensors.
    """

    @property
    def prepared(self) -> Record | None:
        """What a trained model compares with its own data. Set it to None to skip that check."""
        return getattr(self._store, "_prepared", None)

    @prepared.setter
    def prepared(self, record: Record | None) -> None:
        self._store._prepared = record

    @property
    def largest(self) -> int:
        """The vertices of the largest graph or cloud. Our batches know it without counting."""
        if (known := getattr(self._store, "_largest", None)) is not None:
            return known
        return int(self.ptr.diff().max()) if "ptr" in self._store else self.num_nodes

    @largest.setter
    def largest(self, vertices: int | None) -> None:
        self._store._largest = vertices

    @property
    def num_nodes(self) -> int:
        """As PyG's own, which `torch.compile` cannot trace."""
        fields = self._store._mapping
        if "num_nodes" in fields or "pos" not in fields:
            return self._store.num_nodes
        return fields.get("x", fields["pos"]).size(0)

    @num_nodes.setter
    def num_nodes(self, count: int | None) -> None:
        self._store.num_nodes = count

    def stores_as(self, data: Data) -> Self:
        """PyG calls this on each batch that it collates, and on each sample that it separates."""
        self.prepared = getattr(data, "prepared", None)
        return self

    def __inc__(self, key: str, value: Any, *args: Any, **kwargs: Any) -> Any:
        if key in VERTEX_NUMBERS:
            return self.num_nodes
        return 0 if key in UNITS else super().__inc__(key, value, *args, **kwargs)


torch.serialization.add_safe_globals([PreparedData])
# Copying an empty one is many times quicker than PyG's constructors.
_NO_DATA, _NO_BATCH = PreparedData(), Batch(_base_cls=PreparedData)


@dataclass(frozen=True)
class Fields:
    """Each field's `values`, and for each of the `UNITS` the `cuts` at which the samples start."""

    values: Arrays
    cuts: Arrays
    largest: int

    def to_batch(self, prepared: Record) -> Batch:
        """What `Batch.from_data_list(self.to_data_list())` would give."""
        ptr = self.cuts["vertex"]
        samples = len(ptr) - 1
        owners = np.repeat(np.arange(samples), np.diff(ptr))
        batch = _filled(_NO_BATCH, {**self.values, "batch": owners, "ptr": ptr}, prepared)
        batch.largest = self.largest
        # PyG has no public way to set what indexing a batch needs. A test holds the two ways equal.
        cuts = {unit: torch.from_numpy(starts) for unit, starts in self.cuts.items()}
        offsets, none = cuts["vertex"][:-1], torch.from_numpy(np.zeros(samples, np.int64))
        batch._num_graphs = samples
        batch._slice_dict = {name: cuts[UNITS[name]] for name in self.values}
        batch._inc_dict = {n: offsets if n in VERTEX_NUMBERS else none for n in self.values}
        return batch

    def to_data_list(self, prepared: Record) -> list[PreparedData]:
        separate = []
        for name, values in self.values.items():
            cuts = self.cuts[UNITS[name]]
            if name in VERTEX_NUMBERS:
                values = values - np.repeat(self.cuts["vertex"][:-1], np.diff(cuts))
            spans = pairwise(cuts.tolist())
            if name == "edge_index":
                separate.append([values[:, start:end].copy() for start, end in spans])
            else:
                separate.append([values[start:end] for start, end in spans])
        return [
            _filled(_NO_DATA, dict(zip(self.values, own, strict=True)), prepared)
            for own in zip(*separate, strict=True)
        ]


def shallow_copy(data: Data) -> Any:
    """`copy.copy(data)` in under half the time, for one that PyG has cached nothing about."""
    store = data.__dict__["_store"]
    twin, twin_store = object.__new__(type(data)), object.__new__(type(store))
    vars(twin).update(vars(data), _store=twin_store)
    vars(twin_store).update(vars(store), _mapping=dict(store._mapping), _parent=weakref.ref(twin))
    return twin


def _filled(empty: Data, values: Arrays, prepared: Record) -> Any:
    data = shallow_copy(empty)
    data._store._mapping.update({name: torch.from_numpy(array) for name, array in values.items()})
    data.prepared = prepared
    return data
