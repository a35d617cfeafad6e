"""DGCNN (Wang et al., 2019)."""

from collections.abc import Iterator
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu, leaky_relu_
from torch_geometric.data import Data

from hiergraph.pipeline.settings import check_range
from hiergraph.trainer.nn.batch_norm import BatchNorm, are_stock, pooled_layer
from hiergraph.trainer.nn.classifier import (
    Classifier,
    check_count,
    check_sizes,
    cloud_features,
    graph_boundaries,
)
from hiergraph.trainer.nn.neighbours import nearest_neighbours, reduce_edges
from hiergraph.trainer.nn.registry import Presets, register_model
from hiergraph.trainer.nn.shortcuts import at_least_float32, quick_linear, without_autocast

LEAK = 0.2
MAX_NEIGHBOURS = 256
PRESETS: Presets = {"fast": {"head_norm": True, "dropout": 0.2}, "paper": {"head_norm": False}}


class EdgeConv(nn.Module):
    """max over neighbours j of LeakyReLU(BatchNorm(W [x_i, x_j - x_i])).

    The map is linear, so it is a_j + b_i for two per-point products. What follows it rises with
    its input once the norm's sign is moved into W, so the maximum can be taken first.
    """

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.linear = nn.Linear(2 * inputs, outputs, bias=False)
        self.norm = BatchNorm(outputs)

    def forward(self, x: Tensor, neighbours: Tensor, ptr: Tensor) -> Tensor:
        """`neighbours` is N x k, as `nearest_neighbours` gives it."""
        x = at_least_float32(x)
        if not are_stock(self.linear, self.norm):
            return self._edge_by_edge(x, neighbours)
        sign = torch.where(self.norm.weight < 0, -1, 1)
        on_centre, on_offset = (self.linear.weight * sign[:, None]).chunk(2, dim=1)
        with without_autocast(x):  # a and b nearly cancel, so bfloat16 would lose the offset
            ab = quick_linear(x, torch.cat([on_offset, on_centre - on_offset]))
        peaks, mean, variance = reduce_edges(ab, neighbours, ptr)
        mean, inverse = self.norm.statistics(mean * sign, variance, neighbours.numel())
        scale = self.norm.weight * inverse
        return leaky_relu_(torch.addcmul(self.norm.bias - mean * scale, peaks, scale * sign), LEAK)

    def _edge_by_edge(self, x: Tensor, neighbours: Tensor) -> Tensor:
        centres = x[:, None].expand(-1, neighbours.shape[1], -1)
        edges = torch.cat([centres, x[neighbours] - centres], dim=2).flatten(0, 1)
        return (
            leaky_relu(self.norm(self.linear(edges)), LEAK).unflatten(0, neighbours.shape).amax(1)
        )


@register_model("dgcnn", "clouds", PRESETS)
class DGCNN(Classifier):
    """Four EdgeConv layers: the first on the kNN graph of `batch.pos`, the rest of their inputs.

    `head_norm` puts batch norm in the head, as the original has and the case study does not. With
    more than 3 `features`, it reads them from `batch.x`.
    """

    likes_bfloat16 = True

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
        widths = pairwise((features, 64, 64, 128, 256))
        self.layers = nn.ModuleList(EdgeConv(*pair) for pair in widths)
        self.joint, self.joint_norm = nn.Linear(512, 1024, bias=False), BatchNorm(1024)
        head: list[nn.Module] = []
        for inputs, outputs in pairwise((2048, 512, 256)):
            norm = BatchNorm(outputs) if head_norm else nn.Identity()
            linear = nn.Linear(inputs, outputs, bias=not head_norm)
            head += [linear, norm, nn.LeakyReLU(LEAK), nn.Dropout(dropout)]
        self.head = nn.Sequential(*head, nn.Linear(256, classes))

    def trace(self, batch: Data) -> Iterator[tuple[Tensor, Tensor]]:
        """Each layer's neighbours and output."""
        ptr, largest = graph_boundaries(batch)
        x, space = cloud_features(batch, self.features), batch.pos
        for layer in self.layers:
            neighbours = nearest_neighbours(space, ptr, self.k, largest)
            x = space = layer(x, neighbours, ptr)
            yield neighbours, x

    def embed(self, batch: Data) -> Tensor:
        joined = torch.cat([x for _, x in self.trace(batch)], dim=1)
        pooled = pooled_layer(joined, self.joint, self.joint_norm, LEAK, *graph_boundaries(batch))
        return torch.cat(pooled, dim=1)
