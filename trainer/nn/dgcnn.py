"""DGCNN (Wang et al., 2019), and the simplified PointNet that it is compared with."""

from collections.abc import Iterator
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu_
from torch_geometric.data import Data

from hiergraph.pipeline.settings import check_range
from hiergraph.trainer.kernels.dense import per_point, statistics_for
from hiergraph.trainer.kernels.edges import reduce_edges
from hiergraph.trainer.kernels.knn import nearest_neighbours
from hiergraph.trainer.kernels.pooled_layer import pooled_layer
from hiergraph.trainer.nn.classifier import (
    Classifier,
    check_count,
    check_sizes,
    cloud_features,
    graph_boundaries,
)
from hiergraph.trainer.nn.registry import register_model

LEAK = 0.2
MAX_NEIGHBOURS = 256
PRESETS = {"fast": {"head_norm": True, "dropout": 0.2}, "paper": {"head_norm": False}}


class EdgeConv(nn.Module):
    """max over neighbours j of LeakyReLU(BatchNorm(W [x_i, x_j - x_i])).

    The map is linear, so it is a_j + b_i for two per-point products. What follows it rises with
    its input once the norm's sign is moved into W, so the maximum can be taken first.
    """

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.linear = nn.Linear(2 * inputs, outputs, bias=False)
        self.norm = nn.BatchNorm1d(outputs)

    def forward(self, x: Tensor, neighbours: Tensor, ptr: Tensor) -> Tensor:
        """`neighbours` is N x k, as `nearest_neighbours` gives it."""
        sign = torch.where(self.norm.weight < 0, -1, 1)
        on_centre, on_offset = (self.linear.weight * sign[:, None]).chunk(2, dim=1)
        ab = per_point(x, torch.cat([on_offset, on_centre - on_offset]))
        peaks, mean, square = reduce_edges(ab, neighbours, ptr)
        mean, inverse = statistics_for(self.norm, mean * sign, square - mean**2, neighbours.numel())
        scale = self.norm.weight * inverse
        return leaky_relu_(torch.addcmul(self.norm.bias - mean * scale, peaks, scale * sign), LEAK)


@register_model("dgcnn", "clouds", PRESETS)
class DGCNN(Classifier):
    """Four EdgeConv layers, each on the kNN graph of its own input. It reads `batch.pos`.

    `head_norm` puts batch norm in the head, as the original has and the case study does not.
    """

    def __init__(
        self,
        classes: int = 10,
        k: int = 20,
        head_norm: bool = True,
        dropout: float = 0.5,
        features: int = 3,
    ) -> None:
        super().__init__()
        check_sizes(features, classes)
        check_count("k", k, 1, MAX_NEIGHBOURS)
        check_range("set dropout", dropout, 0, 1)
        self.k, self.features = k, features
        self.layers = nn.ModuleList(
            EdgeConv(*pair) for pair in pairwise((features, 64, 64, 128, 256))
        )
        self.joint, self.joint_norm = nn.Linear(512, 1024, bias=False), nn.BatchNorm1d(1024)
        head: list[nn.Module] = []
        for inputs, outputs in pairwise((2048, 512, 256)):
            norm = nn.BatchNorm1d(outputs) if head_norm else nn.Identity()
            linear = nn.Linear(inputs, outputs, bias=not head_norm)
            head += [linear, norm, nn.LeakyReLU(LEAK), nn.Dropout(dropout)]
        self.head = nn.Sequential(*head, nn.Linear(256, classes))

    def trace(self, batch: Data) -> Iterator[tuple[Tensor, Tensor]]:
        """Each layer's neighbours and output."""
        x, (ptr, _) = cloud_features(batch, self.features), graph_boundaries(batch)
        for layer in self.layers:
            neighbours = nearest_neighbours(x, ptr, self.k)
            x = layer(x, neighbours, ptr)
            yield neighbours, x

    def embed(self, batch: Data) -> Tensor:
        joined = torch.cat([x for _, x in self.trace(batch)], dim=1)
        return pooled_layer(
            joined, self.joint.weight, self.joint_norm, LEAK, graph_boundaries(batch)[0]
        )


def __getattr__(name: str) -> type:
    if name != "PointNet":
        raise AttributeError(name)
    from hiergraph.trainer.nn.pointnet import PointNet

    return PointNet
