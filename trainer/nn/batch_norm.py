"""Batch norm, and the layer that ends a cloud model: a map, a norm, an activation and pooling."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import batch_norm, leaky_relu

from hiergraph.trainer.kernels.dense import linear
from hiergraph.trainer.kernels.pooled_norm import column_moments, pooled_norm
from hiergraph.trainer.kernels.rows import STRIP_WIDTH
from hiergraph.trainer.nn.pooling import pool
from hiergraph.trainer.nn.shortcuts import at_least_float32, can_fuse, is_stock


class BatchNorm(nn.BatchNorm1d):
    """Its running statistics start as a plain average, so the placeholders do not outlast a small
    data set's epochs. Once that would give a batch less weight than `momentum`, it is torch's.
    """

    running_mean: Tensor
    running_var: Tensor
    num_batches_tracked: Tensor

    def forward(self, x: Tensor) -> Tensor:
        if not (self.training and self.track_running_stats):
            return super().forward(x)
        mean, variance = torch.zeros_like(self.running_mean), torch.ones_like(self.running_var)
        normal = batch_norm(x, mean, variance, self.weight, self.bias, True, 1.0, self.eps)
        self._track(mean, variance)
        return normal

    def statistics(self, mean: Tensor, variance: Tensor, count: int) -> tuple[Tensor, Tensor]:
        """The mean and inverse deviation that `forward` would use on `count` rows with these."""
        if self.training:
            self._track(mean.detach(), variance.detach() * (count / max(count - 1, 1)))
        else:
            mean, variance = self.running_mean, self.running_var
        return mean, (variance.clamp(min=0) + self.eps).rsqrt()

    def _track(self, mean: Tensor, variance: Tensor) -> None:
        self.num_batches_tracked.add_(1)
        share = self.num_batches_tracked.to(mean.dtype).reciprocal().clamp(min=self.momentum or 0)
        self.running_mean.lerp_(mean, share)
        self.running_var.lerp_(variance, share)


def are_stock(mapping: Any, norm: Any) -> bool:
    """Whether these are still an unbiased linear map and our batch norm, with no hooks."""
    return (
        is_stock(mapping, nn.Linear)
        and mapping.bias is None
        and is_stock(norm, BatchNorm)
        and norm.bias is not None
        and norm.track_running_stats
        and norm.num_features == mapping.weight.shape[0]
    )


def pooled_layer(
    x: Tensor, mapping: nn.Linear, norm: BatchNorm, leak: float, ptr: Tensor, largest: int
) -> tuple[Tensor, Tensor]:
    """Each cloud's maximum and mean of `leaky_relu(norm(mapping(x)), leak)`."""
    is_fused = can_fuse(x) and are_stock(mapping, norm) and len(x) == ptr[-1]
    if is_fused and norm.num_features % STRIP_WIDTH == 0:
        z = linear(x, mapping.weight)
        z = z if z.dtype == torch.bfloat16 else z.float()
        moments = column_moments(z, ptr) if norm.training else (norm.running_mean, norm.running_var)
        statistics = norm.statistics(*moments, len(z))
        pooled = pooled_norm(z, (norm.weight, norm.bias), statistics, norm.training, leak, ptr)
    else:
        h = leaky_relu(norm(mapping(x)), leak)
        if h.shape[0] == (ptr.shape[0] - 1) * largest:  # equal clouds need no scatter
            clouds = at_least_float32(h).view(-1, largest, h.shape[1])
            return clouds.amax(1), clouds.mean(1)
        pooled = pool(h, ptr, "max", "mean")
    peaks, means = pooled.chunk(2, dim=1)
    return peaks, means
