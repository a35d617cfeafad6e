"""Stores and images as PyG's own data sets and transforms, for code that expects those."""

from typing import Any

import numpy as np
import torch
from PIL import Image
from torch_geometric.data import Data, Dataset
from torch_geometric.transforms import BaseTransform

from hiergraph.pipeline.images.encoder import GraphEncoder
from hiergraph.pipeline.images.pixels import to_rgb, to_uint8
from hiergraph.pipeline.images.settings import GraphSettings
from hiergraph.pipeline.scaling import Scaling
from hiergraph.pipeline.store.layout import Arrays
from hiergraph.trainer.data.loader import StoreLike, make_batcher, open_store


class GraphDataset(Dataset):
    """Random access to one split, with the fields and the options of `ShardLoader`.

    A part stays in memory once it has been read, which for all of CIFAR-10 is about 2 GB. To
    stream a store that does not fit, or to use its augmented views, use `ShardLoader`.
    """

    def __init__(
        self,
        store: StoreLike,
        split: str = "train",
        adj: str = "hierarchy",
        *,
        columns: str | None = None,
        scale: bool | Scaling = True,
        points: int = 1024,
        transform: Any = None,
    ) -> None:
        super().__init__(transform=transform)
        self.store = open_store(store)
        self._batcher = make_batcher(self.store.manifest, self.store, adj, columns, scale, points)
        self._parts = self.store.parts(split)
        self._starts = np.cumsum([0] + [part.samples for part in self._parts])
        self._loaded: dict[int, Arrays] = {}

    @property
    def num_classes(self) -> int:
        return len(self.store.classes)

    def len(self) -> int:
        return int(self._starts[-1])

    def get(self, idx: int) -> Data:
        number = int(np.searchsorted(self._starts, idx, side="right")) - 1
        if number not in self._loaded:
            self._loaded[number] = self.store.read(self._parts[number], self._batcher.arrays)
        return self._batcher.one(self._loaded[number], idx - self._starts[number])


class ToHierarchy(BaseTransform):
    """An image to a `Data` with `x`, `edge_index`, `edge_attr`, `pos` and `parent`.

    The image is a Pillow image, an H x W (x C) array, or a C x H x W tensor as `ToTensor` makes.
    Features are raw unless `scale` is given, such as `Scaling(**store.manifest["scaling"])`.
    The other arguments are those of `hiergraph graphs`.
    """

    def __init__(
        self,
        segments: int = 20,
        features: str = "rich",
        adj: str = "hierarchy",
        *,
        size: int | None = None,
        scale: Scaling | None = None,
    ) -> None:
        self._encoder = GraphEncoder(GraphSettings(segments, features, 1, size))
        described = {"kind": "graphs", "columns": self._encoder.columns}
        self._batcher = make_batcher(described, self, adj, features, scale or False, 0)

    def forward(self, data: Image.Image | np.ndarray | torch.Tensor) -> Data:
        if isinstance(data, torch.Tensor):
            data = torch.atleast_3d(data.movedim(0, -1) if data.ndim == 3 else data).numpy(
                force=True
            )
        image = to_rgb(data if isinstance(data, Image.Image) else to_uint8(np.asarray(data)))
        arrays, _ = self._encoder.pack([self._encoder.encode(image)])
        graph = self._batcher.one(arrays, 0)
        graph.parent = torch.from_numpy(arrays["parent"]).long()
        return graph

    def __call__(self, data: Any) -> Data:
        return self.forward(data)  # the base class would copy the image first, for nothing
