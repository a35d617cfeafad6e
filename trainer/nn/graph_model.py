"""The two ends of a graph model: from a batch to vertex and edge states, and from those to rows."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch_geometric.data import Data

from hiergraph.pipeline.errors import HiergraphError
from hiergraph.trainer.nn.classifier import Classifier, graph_boundaries
from hiergraph.trainer.nn.pooling import GENERATIONS, ancestor_means, pool, tree_field
from hiergraph.trainer.nn.shortcuts import at_least_float32, mapped

COLOUR_AND_POSITION = ("mean_red", "mean_green", "mean_blue", "mean_x", "mean_y")
REGIONS_PRESET = {"adj": "spatial", "epochs": 30, "lr": 3e-3}


def columns_named(*names: str) -> Callable[[Sequence[str]], list[int]]:
    """For a preset: where these columns stand, leaving out those that a store lacks."""
    return lambda columns: [list(columns).index(name) for name in names if name in columns]


class Embedding(nn.Module):
    """Linear maps of the vertex features, and of each edge's distance, relation and cues.

    `edge_cues` are columns of x, in each of which an edge sees its ends' difference. `relations`
    is 0; 1 for whether it points up the tree; or 3 for to a parent, to a child, or to a neighbour.
    """

    edge_cues: Tensor

    def __init__(self, features: int, width: int, edge_cues: Sequence[int], relations: int) -> None:
        super().__init__()
        if not all(cue in range(features) for cue in edge_cues):
            raise HiergraphError(
                f"--set edge_cues must list columns from 0 to {features - 1}, not {edge_cues!r}."
            )
        self.features, self.relations = features, relations
        self.register_buffer("edge_cues", torch.tensor(edge_cues).long(), persistent=False)
        self.vertex = nn.Linear(features, width)
        self.edge = nn.Linear(1 + relations + len(edge_cues), width)

    def forward(self, batch: Data) -> tuple[Tensor, Tensor]:
        if batch.x.shape[1] != self.features:
            raise HiergraphError(
                f"This model reads {self.features} columns, and the batch has {batch.x.shape[1]}. "
                "Prepare a trained model's data with `Run.transform` or `Run.loader`."
            )
        source, target = batch.edge_index
        cues = batch.x.index_select(1, self.edge_cues)
        differences = cues.index_select(0, target) - cues.index_select(0, source)
        edge = [batch.edge_attr / self.features**0.5, *self._relation(batch), differences]
        return mapped(self.vertex, batch.x), mapped(self.edge, torch.cat(edge, dim=1))

    def _relation(self, batch: Data) -> list[Tensor]:
        source, target = batch.edge_index
        if self.relations < 3:
            return [(target - source).sign()[:, None]] * self.relations
        # Without types, the order decides: a parent always follows its children.
        kind = getattr(batch, "edge_type", None)
        kind = target < source if kind is None else kind
        return [2 * (kind[:, None] == torch.arange(3, device=kind.device))]


class GraphModel(Classifier):
    """Subclasses give the layers between the embedding and the head, as `propagate`.

    With `regions`, every vertex gets logits, and sees its ancestors before the layers and after
    them. Without `tree`, a leaf hears nothing from any inner region.
    """

    likes_bfloat16 = True

    def __init__(
        self, embedding: Embedding, pools: tuple[str, ...], regions: bool, tree: bool
    ) -> None:
        super().__init__()
        if not (tree or regions):
            raise HiergraphError("--set tree=false applies only to region labels. Leave it out.")
        self.embedding, self.pools, self.regions, self.tree = embedding, pools, regions, tree
        width, means = embedding.vertex.out_features, len(GENERATIONS) * tree
        self.ancestors = nn.Linear(means * width, width) if regions and tree else None
        self.embedding_width = width * (1 + means if regions else len(pools))

    def propagate(
        self, h: Tensor, e: Tensor, edge_index: Tensor, ptr: Tensor, largest: int
    ) -> Tensor:
        raise NotImplementedError

    def embed(self, batch: Data) -> Tensor:
        ptr, largest = graph_boundaries(batch)
        h, e = self.embedding(batch)
        h, edge_index = at_least_float32(h), batch.edge_index
        if not self.regions:
            return pool(self.propagate(h, e, edge_index, ptr, largest), ptr, *self.pools)
        if self.ancestors is None:
            # An inner region's edges become loops, since dropping them would change a shape.
            source, target = edge_index
            target = target.where(tree_field(batch, "level")[source] == 0, source)
            return self.propagate(h, e, torch.stack([source, target]), ptr, largest)
        parent = tree_field(batch, "parent")
        h = h + mapped(self.ancestors, ancestor_means(h, parent))
        h = self.propagate(h, e, edge_index, ptr, largest)
        return torch.cat([h, ancestor_means(h, parent)], dim=1)


def make_head(inputs: int, classes: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Linear(inputs, 256), nn.ReLU(), nn.LayerNorm(256), nn.Linear(256, classes)
    )
