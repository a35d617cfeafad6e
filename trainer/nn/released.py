"""HGCIC as its authors' release runs it, for their weights."""

import os

import torch
from torch import Tensor, nn
from torch_geometric.data import Data

from hiergraph.pipeline.errors import reading
from hiergraph.trainer.nn.classifier import graph_boundaries
from hiergraph.trainer.nn.hgcic import HGCIC
from hiergraph.trainer.nn.pooling import pool

_OUR_NAMES = {
    "node_emb": "embedding.vertex",
    "edge_emb": "embedding.edge",
    "conv1": "first",
    "conv2": "shared",
    "A": "own",
    "B": "message",
    "C": "edge",
    "D": "target",
    "E": "source",
    "bn_edge_features": "gate_norm",
    "bn_node_x": "vertex_norm",
    "bn_edge_e": "edge_norm",
    "classifier1": "head.0",
    "norm3": "head.2",
    "classifier2": "head.3",
}


class BatchWideNorm(nn.LayerNorm):
    """PyG's `LayerNorm` when it is given no batch vector, in three passes where that takes six."""

    def forward(self, x: Tensor) -> Tensor:
        mean = x.mean()
        variance = x.norm(dim=1).square().sum() / x.numel() - mean * mean
        scale = self.weight / (variance.clamp(min=0).sqrt() + self.eps)
        return torch.addcmul(self.bias - mean * scale, x, scale)


class ReleasedHGCIC(HGCIC):
    """Norms span the whole batch, and its largest graph sets the depth. It takes raw features."""

    def __init__(self, weights: str | os.PathLike[str]) -> None:
        super().__init__()
        for name, module in list(self.named_modules()):
            if isinstance(module, nn.LayerNorm):
                self.set_submodule(name, BatchWideNorm(len(module.weight)))
        with reading(weights):
            try:
                theirs = torch.load(weights, map_location="cpu", weights_only=True)
                self.load_state_dict({_rename(name): value for name, value in theirs.items()})
            except OSError:
                raise
            except Exception:  # torch's own message runs to pages, and suggests unsafe loading
                raise ValueError("it is not a state dict of the HGCIC release") from None

    def embed(self, batch: Data) -> Tensor:
        ptr, largest = graph_boundaries(batch)
        h, e = self.embedding.vertex(batch.x), self.embedding.edge(batch.edge_attr)
        for layer in [self.first] + [self.get_submodule("shared")] * (largest // 2):
            h, e = layer(h, e, batch.edge_index, ptr)
        return pool(h, ptr, "max", "mean")


def _rename(name: str) -> str:
    return ".".join(_OUR_NAMES.get(word, word) for word in name.split("."))
