"""The HGCIC paper's future work: several relations at once, and attention."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot, scaled_dot_product_attention
from torch_geometric.data import Data
from torch_geometric.utils import to_dense_batch

from hiergraph.trainer.kernels.pooling import pool
from hiergraph.trainer.nn.classifier import Classifier, graph_boundaries
from hiergraph.trainer.nn.gated import GatedGCN
from hiergraph.trainer.nn.hgcic import Embedding, make_head

HEADS = 4
GATE_FLOOR = -20.0


class RelationEmbedding(Embedding):
    """Tells edges to a parent, to a child and to a neighbour apart."""

    relations = 3

    def relation(self, batch: Data) -> Tensor:
        source, target = batch.edge_index
        # Without types, the order decides: a parent always follows its children.
        return 2 * one_hot(batch.get("edge_type", (target < source).long()), self.relations)


class Attention(nn.Module):
    """Every region attends to all those of its own graph."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.into, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)

    def forward(self, h: Tensor, ptr: Tensor) -> Tensor:
        dense, real = to_dense_batch(self.into(self.norm(h)), torch.repeat_interleave(ptr.diff()))
        query, key, value = dense.view(*real.shape, 3, HEADS, -1).permute(2, 0, 3, 1, 4)
        attended = scaled_dot_product_attention(query, key, value, real[:, None, None])
        return self.out(attended.transpose(1, 2).flatten(2)[real])


class Block(nn.Module):
    def __init__(self, width: int, attends: bool) -> None:
        super().__init__()
        self.gated = GatedGCN(width, gate_floor=GATE_FLOOR)
        self.attention = Attention(width) if attends else None
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width)
        )

    def forward(
        self, h: Tensor, e: Tensor, edge_index: Tensor, ptr: Tensor
    ) -> tuple[Tensor, Tensor]:
        h, e = self.gated(h, e, edge_index, ptr)
        if self.attention:
            h = h + self.attention(h, ptr)
        return h + self.feed_forward(h), e


class HGCICPlus(Classifier):
    """Separate GatedGCN layers with feed-forward blocks, and attention in the last but one.

    It is meant for the "spatial" adjacency, and takes any. `width` is a multiple of 4, and the
    default `edge_cues` are a region's colour and position.
    """

    def __init__(
        self,
        features: int = 195,
        classes: int = 10,
        width: int = 96,
        layers: int = 4,
        edge_cues: Sequence[int] = (0, 1, 2, 12, 13),
    ) -> None:
        super().__init__()
        self.embedding = RelationEmbedding(features, width, edge_cues)
        self.blocks = nn.ModuleList(Block(width, at == layers - 2) for at in range(layers))
        self.norm = nn.LayerNorm(width)
        self.head = make_head(2 * width, classes)

    def embed(self, batch: Data) -> Tensor:
        ptr = graph_boundaries(batch)
        h, e = self.embedding(batch)
        for block in self.blocks:
            h, e = block(h, e, batch.edge_index, ptr)
        return pool(self.norm(h), ptr, "max", "mean")
