"""The HGCIC paper's ablation."""

from collections.abc import Sequence

from torch import Tensor, nn

from hiergraph.trainer.nn.classifier import check_sizes
from hiergraph.trainer.nn.gated import GatedGCN
from hiergraph.trainer.nn.graph_model import (
    COLOUR_AND_POSITION,
    REGIONS_PRESET,
    Embedding,
    GraphModel,
    columns_named,
)
from hiergraph.trainer.nn.registry import Presets, register_model

LAYERS = 4
PRESETS: Presets = {
    "fast": {"edge_cues": columns_named(*COLOUR_AND_POSITION)},
    "paper": {"columns": "paper"},
    "regions": REGIONS_PRESET,
}


@register_model("g4gcn", "graphs", PRESETS)
class G4GCN(GraphModel):
    """Four separate GatedGCN layers, mean pooling, and a head with no norm."""

    def __init__(
        self,
        features: int = 104,
        classes: int = 10,
        width: int = 70,
        edge_cues: Sequence[int] = (),
        regions: bool = False,
        tree: bool = True,
    ) -> None:
        check_sizes(features, classes, width)
        embedding = Embedding(features, width, edge_cues, relations=min(len(edge_cues), 1))
        super().__init__(embedding, ("mean",), regions, tree)
        self.layers = nn.ModuleList(
            GatedGCN(width, updates_edges=at < LAYERS - 1) for at in range(LAYERS)
        )
        self.head = nn.Sequential(
            nn.Linear(self.embedding_width, 256), nn.ReLU(), nn.Linear(256, classes)
        )

    def propagate(
        self, h: Tensor, e: Tensor, edge_index: Tensor, ptr: Tensor, largest: int
    ) -> Tensor:
        for layer in self.layers:
            h, e = layer(h, e, edge_index, ptr)
        return h
