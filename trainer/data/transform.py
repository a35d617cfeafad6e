"""One image to a PyG `Data`, with no store."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

import torch
from torch_geometric.data import Data
from torch_geometric.transforms import BaseTransform

from hiergraph.pipeline.errors import HiergraphError
from hiergraph.pipeline.images.compact import SMALL_AREA
from hiergraph.pipeline.images.decoding import Content, Raster
from hiergraph.pipeline.images.encoder import GraphEncoder
from hiergraph.pipeline.images.fitting import with_layout
from hiergraph.pipeline.images.settings import GraphSettings
from hiergraph.pipeline.scaling import Scaling
from hiergraph.trainer.data.batches import Batcher
from hiergraph.trainer.data.options import Columns, make_batcher
from hiergraph.trainer.data.preparation import image_size
from hiergraph.trainer.data.registry import ADJACENCIES


class ToHierarchy(BaseTransform):
    """An image to a `Data` with the fields of `ShardLoader`, as a store of it would give them.

    The image is a file, a Pillow image, or an array or tensor of shape H x W, H x W x C or
    C x H x W. A fourth channel is transparency, unless `rgb_bands` is given. Features are raw
    unless `scale` is given, such as `run.scaling`. `adj`, `columns` and `pixels` are as for
    `ShardLoader`, and the other arguments as for `hiergraph graphs`.

    For a trained model, `run.transform` sets all of these to match.
    """

    def __init__(
        self,
        segments: int = 20,
        features: str = "rich",
        adj: str = "hierarchy",
        *,
        size: int | None = None,
        scale: Scaling | bool | None = None,
        segmenter: str = "slic",
        hierarchy: str = "area",
        parameters: Mapping[str, Any] | None = None,
        rgb_bands: Sequence[int] | str | None = None,
        columns: Columns = None,
        pixels: bool = False,
    ) -> None:
        if scale and not isinstance(scale, Scaling):
            raise HiergraphError(
                "One image has no training statistics to scale by. For a trained model, use "
                "`run.transform(image)`. Otherwise pass `scale=run.scaling`, or a store's: "
                '`scale=Scaling(**store.manifest["scaling"])`.'
            )
        stages: dict[str, Any] = {"segmenter": segmenter, "hierarchy": hierarchy}
        stages |= {"parameters": parameters or {}, "rgb_bands": rgb_bands}
        self._encoder = GraphEncoder(GraphSettings(segments, features, 1, size, **stages))
        self._adj = ADJACENCIES[adj].name  # a wrong one is refused now, not at the first image
        self._columns, self._scale, self._pixels = columns, scale or False, pixels
        self._made: dict[tuple[int, bool], tuple[GraphEncoder, Batcher]] = {}

    def forward(self, data: Content | torch.Tensor) -> Data:
        if isinstance(data, torch.Tensor):
            data = (data.float() if data.is_floating_point() else data).numpy(force=True)
        raster = self._encoder.decode(data)
        shape = self._encoder.shape_for(*raster.shape)
        encoder, batcher = self._suited_to(raster, shape[0] * shape[1])
        graph = batcher.one(encoder.pack([encoder.encode(raster)])[0], 0)
        shrunk_to = None if shape == raster.shape else max(shape)
        graph.prepared = batcher.prepared | image_size(shape, max(shape), shrunk_to)
        return graph

    def __call__(self, data: Any) -> Data:
        return self.forward(data)  # the base class would copy the image first, for nothing

    def _suited_to(self, raster: Raster, area: int) -> tuple[GraphEncoder, Batcher]:
        """The bands decide the columns, and the area how a store would round them."""
        encoder = self._encoder
        bands = raster.values.shape[2] - (raster.alpha and not encoder.rgb_bands)
        key = (3 if bands == 1 else bands, area <= SMALL_AREA)
        if key not in self._made:
            if key[0] != 3 or encoder.rgb_bands:
                # One image's own range would differ from the next one's.
                fitted = encoder.fitted_to(raster.values).pixel_format
                encoder = replace(encoder, pixel_format=replace(fitted, ranges=None))
            encoder = with_layout(encoder, [area])
            settings = asdict(encoder.settings) | {"parameters": encoder.maker.parameters}
            manifest = {"kind": "graphs", "settings": settings, **encoder.description()}
            options = (self._adj, self._columns, self._scale, 0)
            batcher = make_batcher(manifest, "The image", *options, pixels=self._pixels)
            self._made[key] = encoder, batcher
        return self._made[key]
