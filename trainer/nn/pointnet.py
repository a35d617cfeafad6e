"""The simplified PointNet that the DGCNN case study takes as its baseline."""

from torch import Tensor, nn
from torch_geometric.data import Data

from hiergraph.trainer.nn.batch_norm import BatchNorm, pooled_layer
from hiergraph.trainer.nn.classifier import (
    Classifier,
    check_sizes,
    cloud_features,
    graph_boundaries,
)
from hiergraph.trainer.nn.registry import Presets, register_model
from hiergraph.trainer.nn.shortcuts import mapped

_ADAM = {"optimizer": "adam", "lr": 1e-3, "schedule": "constant", "weight_decay": 0.0}
PRESETS: Presets = {"fast": {"points": 2048}, "paper": {"points": 2048, "epochs": 1000, **_ADAM}}


@register_model("pointnet", "clouds", PRESETS)
class PointNet(Classifier):
    """Three per-point layers and max pooling. With more than 3 `features`, it reads `batch.x`."""

    likes_bfloat16 = True

    def __init__(self, classes: int = 10, features: int = 3) -> None:
        super().__init__()
        check_sizes(features, classes)
        self.features = features
        self.points = nn.Sequential(
            *(nn.Linear(features, 64, bias=False), BatchNorm(64), nn.ReLU()),
            *(nn.Linear(64, 128, bias=False), BatchNorm(128), nn.ReLU()),
        )
        self.last, self.last_norm = nn.Linear(128, 256, bias=False), BatchNorm(256)
        self.head = nn.Sequential(
            nn.Linear(256, 128), nn.ReLU(), nn.Dropout(0.3), nn.Linear(128, classes)
        )

    def embed(self, batch: Data) -> Tensor:
        x = mapped(self.points, cloud_features(batch, self.features))
        return pooled_layer(x, self.last, self.last_norm, 0.0, *graph_boundaries(batch))[0]
