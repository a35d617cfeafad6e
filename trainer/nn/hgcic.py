"""The models of "Hierarchical Graph Convolutional Networks for Image Classification"."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch_geometric.data import Data

from hiergraph.trainer.kernels.pooling import pool
from hiergraph.trainer.nn.classifier import Classifier, graph_boundaries
from hiergraph.trainer.nn.gated import GatedGCN


class Embedding(nn.Module):
    """Linear maps of the vertex features, and of each edge's distance and cues.

    `edge_cues` are columns of x. With any, an edge also sees its ends' difference in each, and
    its `relation`.
    """

    relations = 1

    def __init__(self, features: int, width: int, edge_cues: Sequence[int]) -> None:
        super().__init__()
        self.edge_cues = list(edge_cues)
        self.vertex = nn.Linear(features, width)
        self.edge = nn.Linear(len(edge_cues) + self.relations + 1 if edge_cues else 1, width)

    def forward(self, batch: Data) -> tuple[Tensor, Tensor]:
        edge = batch.edge_attr / self.vertex.in_features**0.5
        if self.edge_cues:
            source, target = batch.edge_index
            cues = batch.x.index_select(1, target.new_tensor(self.edge_cues))
            differences = cues.index_select(0, target) - cues.index_select(0, source)
            edge = torch.cat([edge, self.relation(batch), differences], dim=1)
        return self.vertex(batch.x), self.edge(edge)

    def relation(self, batch: Data) -> Tensor:
        """Edges x `relations`: whether each points up the tree."""
        source, target = batch.edge_index
        return (target - source).sign()[:, None]


def make_head(inputs: int, classes: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Linear(inputs, 256), nn.ReLU(), nn.LayerNorm(256), nn.Linear(256, classes)
    )


class HGCIC(Classifier):
    """One GatedGCN layer, then a second that is applied floor(vertices / 2) times.

    Each row is normalised alone and each graph has its own depth, so a prediction does not depend
    on the rest of the batch. `depth` caps the repeats, and `shared_gain` is the size that each
    repeat's update starts at.
    """

    def __init__(
        self,
        features: int = 104,
        classes: int = 10,
        width: int = 70,
        depth: int | None = None,
        edge_cues: Sequence[int] = (),
        shared_gain: float = 1.0,
    ) -> None:
        super().__init__()
        self.depth = depth
        self.embedding = Embedding(features, width, edge_cues)
        self.first, self.shared = GatedGCN(width), GatedGCN(width, shared_gain)
        self.head = make_head(2 * width, classes)

    def embed(self, batch: Data) -> Tensor:
        ptr = graph_boundaries(batch)
        h, e = self.embedding(batch)
        h, e = self.first(h, e, batch.edge_index, ptr)
        h, _ = self.shared(h, e, batch.edge_index, ptr, (ptr.diff() // 2).clamp(0, self.depth))
        return pool(h, ptr, "max", "mean")


class G4GCN(Classifier):
    """The paper's ablation: four separate layers, mean pooling, and a head with no norm."""

    def __init__(
        self, features: int = 104, classes: int = 10, width: int = 70, edge_cues: Sequence[int] = ()
    ) -> None:
        super().__init__()
        self.embedding = Embedding(features, width, edge_cues)
        self.layers = nn.ModuleList(GatedGCN(width) for _ in range(4))
        self.head = nn.Sequential(nn.Linear(width, 256), nn.ReLU(), nn.Linear(256, classes))

    def embed(self, batch: Data) -> Tensor:
        ptr = graph_boundaries(batch)
        h, e = self.embedding(batch)
        for layer in self.layers:
            h, e = layer(h, e, batch.edge_index, ptr)
        return pool(h, ptr, "mean")
