"""A store as one of PyG's own data sets, for code that expects those."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate
from typing import Any, Self

import numpy as np
import torch
from torch_geometric.data import Data, Dataset

from hiergraph.pipeline.store.layout import Arrays
from hiergraph.trainer.data.fields import shallow_copy
from hiergraph.trainer.data.loader import StoreLike, open_store
from hiergraph.trainer.data.options import Columns, Scale, make_batcher


class GraphDataset(Dataset):
    """Random access to one split, with the fields and the options of `ShardLoader`.

    A part's samples are finished together, and then stay in memory: about 2 GB for all of CIFAR-10.
    As with PyG's `InMemoryDataset`, a sample shares its tensors with the data set, but `transform`
    gets copies. To stream a store that does not fit, or to use its views, use `ShardLoader`.
    """

    def __init__(
        self,
        store: StoreLike,
        split: str = "train",
        adj: str = "hierarchy",
        *,
        columns: Columns = None,
        scale: Scale = True,
        points: int = 1024,
        transform: Any = None,
        classes: Sequence[str] | None = None,
        pixels: bool = False,
    ) -> None:
        super().__init__(transform=transform)
        self.store = open_store(store)
        self._batcher = make_batcher(
            self.store.manifest, store, adj, columns, scale, points, classes=classes, pixels=pixels
        )
        self._parts = self.store.parts(split)
        self._starts = [0, *accumulate(part.samples for part in self._parts)]
        # These would outgrow the part many times over, so each sample's are made when it is used.
        self._keeps_arrays = adj == "complete" or pixels
        self._arrays: dict[int, Arrays] = {}
        self._finished: dict[int, Sequence[Data]] = {}

    def __getstate__(self) -> dict[str, Any]:
        """A worker reads its own parts: sending it a tensor takes a file descriptor."""
        return vars(self) | {"_arrays": {}, "_finished": {}}

    def __copy__(self) -> Self:
        """PyG slices and shuffles by copying, and the copies share what has been read."""
        twin = object.__new__(type(self))
        twin.__dict__.update(self.__dict__)
        return twin

    @property
    def num_classes(self) -> int:
        return len(self._batcher.classes or self.store.classes)

    def len(self) -> int:
        return self._starts[-1]

    def get(self, idx: int) -> Data:
        number = bisect_right(self._starts, idx) - 1
        part, row = self._parts[number], idx - self._starts[number]
        if self._keeps_arrays:
            if number not in self._arrays:
                self._arrays[number] = self._batcher.read(self.store, part)
            return self._batcher.separately(self._arrays[number], np.array([row]))[0]
        if number not in self._finished:
            arrays = self._batcher.read(self.store, part)
            self._finished[number] = self._batcher.separately(arrays, np.arange(part.samples))
        sample = shallow_copy(self._finished[number][row])
        return sample if self.transform is None else sample.apply(torch.clone)
