"""The model of "Hierarchical Graph Convolutional Networks for Image Classification"."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from hiergraph.trainer.nn.classifier import check_count, check_sizes
from hiergraph.trainer.nn.gated import GatedGCN, ignore_saved
from hiergraph.trainer.nn.graph_model import (
    COLOUR_AND_POSITION,
    REGIONS_PRESET,
    Embedding,
    GraphModel,
    columns_named,
    make_head,
)
from hiergraph.trainer.nn.registry import Presets, register_model

PRESETS: Presets = {
    # At full size, two dozen updates drown a vertex's own features, and learning starts slowly.
    "fast": {"edge_cues": columns_named(*COLOUR_AND_POSITION), "shared_gain": 0.1},
    "paper": {"columns": "paper"},
    "regions": {**REGIONS_PRESET, "depth": 6},
}


@register_model("hgcic", "graphs", PRESETS)
class HGCIC(GraphModel):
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
        regions: bool = False,
        tree: bool = True,
    ) -> None:
        check_sizes(features, classes, width)
        check_count("depth", depth or 0, 0)
        embedding = Embedding(features, width, edge_cues, relations=min(len(edge_cues), 1))
        super().__init__(embedding, ("max", "mean"), regions, tree)
        self.depth = depth
        self.first = GatedGCN(width, updates_edges=depth != 0)
        self.shared = None
        if depth == 0:
            ignore_saved(self, "shared")
        else:
            self.shared = GatedGCN(width, shared_gain, updates_edges=depth != 1)
        self.head = make_head(self.embedding_width, classes)

    def compile(self, **options: Any) -> None:
        """One step of each layer, since two dozen repeats unrolled take minutes to compile."""
        for layer, method in ((self.first, "step"), (self.shared, "kept_step")):
            if layer is not None:
                setattr(layer, method, torch.compile(getattr(layer, method), **options))

    def propagate(
        self, h: Tensor, e: Tensor, edge_index: Tensor, ptr: Tensor, largest: int
    ) -> Tensor:
        h, e = self.first(h, e, edge_index, ptr)
        if self.shared is None:
            return h
        most = largest // 2 if self.depth is None else min(largest // 2, self.depth)
        return self.shared(h, e, edge_index, ptr, ptr.diff() // 2, most=most, final=True)[0]
