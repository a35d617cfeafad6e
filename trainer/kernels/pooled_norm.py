"""Batch norm, LeakyReLU and pooling over each cloud, in three passes over their input z.

z is a cloud model's largest tensor. It is read, and its gradient written, in its own precision.
"""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor
from torch.nn.functional import leaky_relu

from hiergraph.pipeline.jit import helper, parallel
from hiergraph.trainer.kernels.row_math import add_to
from hiergraph.trainer.kernels.rows import get, if_greater, put
from hiergraph.trainer.kernels.workspace import as_array, as_strips, thread_count

# For each cloud: the top activation and its point, then the sums of the activation's slope,
# and of that slope times z. Every other sum that either pass needs follows from those two.
PEAK, WINNER, SLOPES, SLOPED_Z = range(4)


def column_moments(z: Tensor, ptr: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and the variance, with no gradient: `pooled_norm` sees to that."""
    sums = torch.zeros(len(ptr) - 1, 2, z.shape[1])
    thread_count()
    _moments(as_strips(z), as_strips(sums), as_array(ptr))
    mean, square = sums.sum(0) / len(z)
    return mean, square - mean * mean


def pooled_norm(
    z: Tensor,
    affine: tuple[Tensor, Tensor],
    statistics: tuple[Tensor, Tensor],
    training: bool,
    leak: float,
    ptr: Tensor,
) -> Tensor:
    """Clouds x 2C: the maximum, then the mean. `statistics` are a mean and an inverse deviation."""
    return _PooledNorm.apply(z, *affine, torch.stack(statistics), training, np.float32(leak), ptr)


class _PooledNorm(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        z: Tensor,
        gain: Tensor,
        bias: Tensor,
        statistics: Tensor,
        training: bool,
        leak: float,
        ptr: Tensor,
    ) -> Tensor:
        mean, inverse = statistics
        line = torch.stack([bias - mean * gain * inverse, gain * inverse])
        pooled = line.new_zeros(len(ptr) - 1, 4, z.shape[1])
        pooled[:, PEAK] = -torch.inf
        thread_count()
        _forward(as_strips(z), as_strips(line), as_strips(pooled), as_array(ptr), leak)
        ctx.save_for_backward(z, line, pooled, statistics, ptr)
        ctx.leak, ctx.training = leak, training
        means = (line[0] * pooled[:, SLOPES] + line[1] * pooled[:, SLOPED_Z]) / ptr.diff()[:, None]
        return torch.cat([leaky_relu(pooled[:, PEAK], leak), means], dim=1)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> Any:
        z, line, pooled, (mean, inverse), ptr = ctx.saved_tensors
        to_peak, to_each = grad.chunk(2, dim=1)
        to_peak = to_peak.where(pooled[:, PEAK] > 0, to_peak * ctx.leak)
        to_each = to_each / ptr.diff()[:, None]
        winners = pooled[:, WINNER].long() + ptr[:-1, None]
        grad_bias = (to_peak + to_each * pooled[:, SLOPES]).sum(0)
        times_z = (to_peak * z.gather(0, winners) + to_each * pooled[:, SLOPED_Z]).sum(0)
        grad_gain = (times_z - mean * grad_bias) * inverse
        # Through the batch's statistics, the gradient is a line in z.
        scale = -line[1] * ctx.training / len(z)
        slope = grad_gain * inverse * scale
        lines = torch.stack([*line, grad_bias * scale - slope * mean, slope])
        grad_z = z.new_empty(z.shape)
        thread_count()
        strips = map(as_strips, (grad_z, z, lines, to_each * line[1]))
        arguments: Any = (*strips, as_array(ptr), ctx.leak)
        _backward(*arguments)
        grad_z.scatter_(0, winners, (grad_z.gather(0, winners) + to_peak * line[1]).to(z.dtype))
        return grad_z, grad_gain, grad_bias, None, None, None, None


@parallel
def _moments(z: np.ndarray, sums: np.ndarray, ptr: np.ndarray) -> None:
    strips = len(z) // ptr[-1]
    for cloud in prange(len(ptr) - 1):
        points = z[ptr[cloud] * strips : ptr[cloud + 1] * strips]
        _cloud_moments(points, sums[2 * strips * cloud :], strips)


@parallel
def _forward(z: np.ndarray, line: np.ndarray, pooled: np.ndarray, ptr: Any, leak: float) -> None:
    strips = len(line) // 2
    for cloud in prange(len(ptr) - 1):
        points = z[ptr[cloud] * strips : ptr[cloud + 1] * strips]
        _cloud_forward(points, line, pooled[4 * strips * cloud :], leak)


@parallel
def _backward(grad: Any, z: Any, lines: Any, to_each: Any, ptr: Any, leak: float) -> None:
    strips = len(lines) // 4
    for cloud in prange(len(ptr) - 1):
        own = slice(ptr[cloud] * strips, ptr[cloud + 1] * strips)
        _cloud_backward(grad[own], z[own], lines, to_each[cloud * strips :], leak)


@helper
def _cloud_moments(z: np.ndarray, sums: np.ndarray, strips: int) -> None:
    for point in range(len(z) // strips):
        for strip in range(strips):
            value = get(z, point * strips + strip)
            add_to(sums, strip, value)
            add_to(sums, strips + strip, value * value)


@helper
def _cloud_forward(z: np.ndarray, line: np.ndarray, pooled: np.ndarray, leak: float) -> None:
    strips = len(line) // 2
    for point in range(len(z) // strips):
        for strip in range(strips):
            value = get(z, point * strips + strip)
            normal = get(line, strip) + get(line, strips + strip) * value
            peak, winner = get(pooled, PEAK * strips + strip), get(pooled, WINNER * strips + strip)
            put(pooled, WINNER * strips + strip, if_greater(normal, peak, point, winner))
            put(pooled, PEAK * strips + strip, if_greater(peak, normal, peak, normal))
            slope = if_greater(normal, 0.0, 1.0, leak)
            add_to(pooled, SLOPES * strips + strip, slope)
            add_to(pooled, SLOPED_Z * strips + strip, slope * value)


@helper
def _cloud_backward(grad: Any, z: Any, lines: Any, to_each: Any, leak: float) -> None:
    """All but the maximum's part. `lines` are the norm's, then the statistics' gradient's."""
    strips = len(lines) // 4
    for point in range(len(z) // strips):
        for strip in range(strips):
            value = get(z, point * strips + strip)
            normal = get(lines, strip) + get(lines, strips + strip) * value
            shared = get(lines, 2 * strips + strip) + get(lines, 3 * strips + strip) * value
            slope = if_greater(normal, 0.0, 1.0, leak)
            put(grad, point * strips + strip, shared + slope * get(to_each, strip))
