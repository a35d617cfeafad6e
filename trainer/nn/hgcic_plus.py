"""The HGCIC paper's future work: several relations at once, and attention."""

from collections.abc import Sequence
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import dropout, scaled_dot_product_attention

from hiergraph.pipeline.errors import HiergraphError
from hiergraph.pipeline.settings import check_range
from hiergraph.trainer.kernels.feed_forward import feed_forward
from hiergraph.trainer.kernels.padded import WIDEST
from hiergraph.trainer.nn.classifier import check_count, check_sizes
from hiergraph.trainer.nn.gated import GatedGCN
from hiergraph.trainer.nn.graph_model import (
    COLOUR_AND_POSITION,
    REGIONS_PRESET,
    Embedding,
    GraphModel,
    columns_named,
    make_head,
)
from hiergraph.trainer.nn.pooling import owners
from hiergraph.trainer.nn.registry import Presets, register_model
from hiergraph.trainer.nn.shortcuts import (
    at_least_float32,
    can_fuse,
    is_stock,
    is_stock_layer_norm,
    is_stock_linear,
    mapped,
    without_autocast,
)

HEADS = 4
GATE_FLOOR = -20.0
MAX_LAYERS = 100
# Not cuDNN's, whose gradient is NaN once all of a row's scores are far below zero.
_BACKENDS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
_ALWAYS = {"adj": "spatial", "edge_cues": columns_named(*COLOUR_AND_POSITION, "area"), "keys": 128}
PRESETS: Presets = {
    "fast": {**_ALWAYS, "epochs": 16, "batch_size": 128},
    "paper": {**_ALWAYS, "columns": "paper"},
    "regions": {**REGIONS_PRESET, "keys": 64, "dropout": 0.1},
}


class Attention(nn.Module):
    """Each region attends to those of its graph, or to the last `keys`: the top of its tree."""

    def __init__(self, width: int, keys: int | None) -> None:
        super().__init__()
        self.keys = keys
        self.norm = nn.LayerNorm(width)
        self.into, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)

    def forward(self, h: Tensor, ptr: Tensor, largest: int) -> Tensor:
        # Each graph fills `largest` slots from its root backwards.
        slots, roots = torch.arange(largest, device=h.device), ptr[1:] - 1
        rows = (roots[:, None] - slots).clamp(min=0).flatten()
        dense = mapped(self.into, self.norm(h)).index_select(0, rows)
        dense = dense.view(roots.shape[0], largest, 3, HEADS, -1)
        query, key, value = (x.transpose(1, 2) for x in dense.unbind(2))
        real = slots[: self.keys] < ptr.diff().clamp(min=1)[:, None, None, None]
        key, value = key[:, :, : self.keys], value[:, :, : self.keys]
        if h.is_cpu:  # where bfloat16 makes the backward pass several times slower
            query, key, value = map(at_least_float32, (query, key, value))
        with without_autocast(h), sdpa_kernel(_BACKENDS):
            attended = scaled_dot_product_attention(query, key, value, real)
        graphs = owners(ptr, h.shape[0])
        slot = (roots[graphs] - torch.arange(h.shape[0], device=h.device)).clamp(max=largest - 1)
        attended = attended.transpose(1, 2).reshape(-1, h.shape[1])
        return mapped(self.out, attended.index_select(0, graphs * largest + slot))


class Block(nn.Module):
    def __init__(self, gated: GatedGCN, attention: Attention | None, dropout: float) -> None:
        super().__init__()
        width = gated.own.in_features
        self.gated, self.attention, self.dropout = gated, attention, dropout
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width)
        )

    def forward(
        self, h: Tensor, e: Tensor, edge_index: Tensor, ptr: Tensor, largest: int
    ) -> tuple[Tensor, Tensor]:
        h, e = self.gated(h, e, edge_index, ptr)
        if self.attention is not None:
            h = h + self.attention(h, ptr, largest)
        return h + dropout(self._feed_forward(h), self.dropout, self.training), e

    def _feed_forward(self, h: Tensor) -> Tensor:
        layers, width = self.feed_forward, h.shape[1]
        if can_fuse(h) and width <= WIDEST and is_stock(layers, nn.Sequential) and len(layers) == 4:
            norm, up, gelu, down = cast(Any, layers)
            if (
                is_stock_layer_norm(norm, width)
                and is_stock_linear(up, width, 2 * width)
                and is_stock(gelu, nn.GELU)
                and gelu.approximate == "none"
                and is_stock_linear(down, 2 * width, width)
            ):
                return feed_forward(h, *((each.weight, each.bias) for each in (norm, up, down)))
        return layers(h)


@register_model("hgcic-plus", "graphs", PRESETS)
class HGCICPlus(GraphModel):
    """Separate GatedGCN layers with feed-forward blocks, and attention in the last but one.

    It is meant for the "spatial" adjacency, and takes any. `width` is a multiple of 4, and the
    default `edge_cues` are a region's colour and position. With `keys`, attention reaches only
    that many regions at the top of the tree, so its cost is linear in the graph's size.
    """

    def __init__(
        self,
        features: int = 195,
        classes: int = 10,
        width: int = 96,
        layers: int = 4,
        edge_cues: Sequence[int] = (0, 1, 2, 12, 13),
        keys: int | None = None,
        dropout: float = 0.0,
        regions: bool = False,
        tree: bool = True,
    ) -> None:
        check_sizes(features, classes, width)
        check_count("set layers", layers, 1, MAX_LAYERS)
        check_count("set keys", 1 if keys is None else keys)
        check_range("set dropout", dropout, 0, 1)
        if width % HEADS:
            raise HiergraphError(f"--set width must be a multiple of {HEADS}, not {width}.")
        embedding = Embedding(features, width, edge_cues, relations=3)
        super().__init__(embedding, ("max", "mean"), regions, tree)
        self.blocks = nn.ModuleList(
            Block(
                GatedGCN(width, gate_floor=GATE_FLOOR, updates_edges=at < layers - 1),
                Attention(width, keys) if tree and at == layers - 2 else None,
                dropout,
            )
            for at in range(layers)
        )
        self.norm = nn.LayerNorm(width)
        self.head = make_head(self.embedding_width, classes)

    def propagate(
        self, h: Tensor, e: Tensor, edge_index: Tensor, ptr: Tensor, largest: int
    ) -> Tensor:
        for block in self.blocks:
            h, e = block(h, e, edge_index, ptr, largest)
        return self.norm(h)
