"""The HGCIC authors' released weights, run as their release runs them."""

import os

import torch
from torch import Tensor, nn
from torch_geometric.data import Data

from hiergraph.pipeline.errors import HiergraphError, reading
from hiergraph.pipeline.settings import check_choice
from hiergraph.pipeline.store.layout import Record
from hiergraph.trainer.data.loader import ShardLoader, StoreLike
from hiergraph.trainer.engine.devices import choose_device
from hiergraph.trainer.engine.settings import PAPER_ADJACENCIES
from hiergraph.trainer.kernels.pooling import pool
from hiergraph.trainer.nn.hgcic import HGCIC
from hiergraph.trainer.runs.evaluation import apply_model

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
        for layer in (self.first, self.shared):
            layer.gate_norm, layer.vertex_norm, layer.edge_norm = (
                BatchWideNorm(70) for _ in range(3)
            )
        self.head[2] = BatchWideNorm(256)
        with reading(weights):
            try:
                theirs = torch.load(weights, map_location="cpu", weights_only=True)
                self.load_state_dict({_rename(name): value for name, value in theirs.items()})
            except OSError:
                raise
            except Exception:  # torch's own message runs to pages, and suggests unsafe loading
                raise ValueError("it is not a state dict of the HGCIC release") from None

    def embed(self, batch: Data) -> Tensor:
        h, e = self.embedding.vertex(batch.x), self.embedding.edge(batch.edge_attr)
        h, e = self.first.step(h, e, batch.edge_index)
        for _ in range(int(batch.ptr.diff().max()) // 2):
            h, e = self.shared.step(h, e, batch.edge_index)
        return pool(h, batch.ptr, "max", "mean")


def _rename(name: str) -> str:
    return ".".join(_OUR_NAMES.get(word, word) for word in name.split("."))


def evaluate_released(
    weights: str | os.PathLike[str],
    store: StoreLike,
    adj: str,
    split: str,
    device: str | None = None,
) -> Record:
    """Batches of 64 in source order, since each prediction depends on the rest of its batch."""
    check_choice("adj", adj, PAPER_ADJACENCIES)
    model = ReleasedHGCIC(weights)
    loader = ShardLoader(store, split, adj, 64, columns="paper", scale=False, rank=0, world_size=1)
    if loader.store.kind != "graphs" or len(loader.store.classes) != 10:
        raise HiergraphError(
            f"The released weights are for CIFAR-10, and {store} is something else."
        )
    outcome = apply_model(model, loader.store.classes, loader, split, choose_device(device))
    return {"split": split, **outcome.metrics()}
