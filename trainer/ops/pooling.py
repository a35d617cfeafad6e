"""Batch norm, LeakyReLU, and max and mean pooling of a wide per-point tensor, in three passes."""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor, nn
from torch.nn.functional import leaky_relu

from hiergraph.pipeline.jit import kernel, parallel
from hiergraph.trainer.ops.row_math import add_to
from hiergraph.trainer.ops.rows import STRIP_WIDTH, get, if_greater, put
from hiergraph.trainer.ops.workspace import as_array, as_strips, can_fuse, thread_count

# For each cloud: the top activation and its point, then the sums of the activation's slope,
# and of that slope times z. Every other sum that either pass needs follows from those two.
PEAK, WINNER, SLOPES, SLOPED_Z = range(4)


def pool(h: Tensor, ptr: Tensor, *reductions: str) -> Tensor:
    """Each graph's reductions over its vertices, side by side."""
    return torch.cat([torch.segment_reduce(h, kind, offsets=ptr) for kind in reductions], dim=1)


def statistics_for(
    norm: nn.BatchNorm1d, mean: Tensor, variance: Tensor, count: int
) -> tuple[Tensor, Tensor]:
    """The mean and inverse deviation that `norm` would use on a batch with these moments."""
    running_mean, running_var, batches = norm.buffers()
    if not norm.training:
        return running_mean, (running_var + norm.eps).rsqrt()
    with torch.no_grad():
        batches += 1
        momentum = 1 / int(batches) if norm.momentum is None else norm.momentum
        running_mean.lerp_(mean, momentum)
        running_var.lerp_(variance * (count / max(count - 1, 1)), momentum)
    return mean, (variance.clamp(min=0) + norm.eps).rsqrt()


def normalise_and_pool(z: Tensor, norm: nn.BatchNorm1d, leak: float, ptr: Tensor) -> Tensor:
    """Clouds x 2C: the maximum, then the mean, of `leaky_relu(norm(z), leak)`."""
    if can_fuse(z) and z.shape[1] % STRIP_WIDTH == 0:
        return _NormaliseAndPool.apply(z.float(), norm.weight, norm.bias, norm, leak, ptr)
    # Float32, since a running sum in bfloat16 stops growing after a few hundred points.
    h = leaky_relu(norm(z.to(norm.weight.dtype)), leak, inplace=True)
    if len(set(ptr.diff().tolist())) > 1:
        return pool(h, ptr, "max", "mean")
    # Training comes this way. Bfloat16 products often tie, and `segment_reduce` would give each
    # tied maximum the whole of a negative gradient.
    clouds = h.view(len(ptr) - 1, -1, h.shape[1])
    return torch.cat([clouds.max(1).values, clouds.mean(1)], dim=1)


class _NormaliseAndPool(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        z: Tensor,
        gain: Tensor,
        bias: Tensor,
        norm: nn.BatchNorm1d,
        leak: float,
        ptr: Tensor,
    ) -> Tensor:
        thread_count()
        sums = z.new_zeros(len(ptr) - 1, 2, z.shape[1])
        if norm.training:
            _moments(as_strips(z), as_strips(sums), as_array(ptr))
        mean, square = sums.sum(0) / len(z)
        mean, inverse = statistics_for(norm, mean, square - mean * mean, len(z))
        line = torch.stack([bias - mean * gain * inverse, gain * inverse])
        pooled = z.new_zeros(len(sums), 4, z.shape[1])
        pooled[:, PEAK] = -torch.inf
        _forward(as_strips(z), as_strips(line), as_strips(pooled), as_array(ptr), leak)
        ctx.save_for_backward(z, line, pooled, mean.clone(), inverse, ptr)
        ctx.leak, ctx.training = leak, norm.training
        means = (line[0] * pooled[:, SLOPES] + line[1] * pooled[:, SLOPED_Z]) / ptr.diff()[:, None]
        return torch.cat([leaky_relu(pooled[:, PEAK], leak), means], dim=1)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> Any:
        z, line, pooled, mean, inverse, ptr = ctx.saved_tensors
        to_peak, to_each = grad.chunk(2, dim=1)
        to_peak = to_peak.where(pooled[:, PEAK] > 0, to_peak * ctx.leak)
        to_each = to_each / ptr.diff()[:, None]
        winners = pooled[:, WINNER].long() + ptr[:-1, None]
        grad_bias = (to_peak + to_each * pooled[:, SLOPES]).sum(0)
        times_z = (to_peak * z.gather(0, winners) + to_each * pooled[:, SLOPED_Z]).sum(0)
        grad_gain = (times_z - mean * grad_bias) * inverse

        # Through the batch's statistics, every point also gets a line in its own z.
        slope = -line[1] * grad_gain * inverse
        shared = torch.stack([-line[1] * grad_bias - slope * mean, slope]) * (ctx.training / len(z))
        grad_z = z.new_empty(z.shape)
        thread_count()
        terms = as_strips(line), as_strips(shared), as_strips(to_each * line[1])
        _backward(as_strips(z), *terms, as_strips(grad_z), as_array(ptr), ctx.leak)
        grad_z.scatter_add_(0, winners, to_peak * line[1])
        return grad_z, grad_gain, grad_bias, None, None, None


@parallel
def _moments(z: np.ndarray, sums: np.ndarray, ptr: np.ndarray) -> None:
    strips = len(z) // ptr[-1]
    for cloud in prange(len(ptr) - 1):
        _cloud_moments(
            z[ptr[cloud] * strips : ptr[cloud + 1] * strips], sums[2 * strips * cloud :], strips
        )


@parallel
def _forward(z: np.ndarray, line: np.ndarray, pooled: np.ndarray, ptr: Any, leak: float) -> None:
    strips = len(line) // 2
    for cloud in prange(len(ptr) - 1):
        points = z[ptr[cloud] * strips : ptr[cloud + 1] * strips]
        _cloud_forward(points, line, pooled[4 * strips * cloud :], leak)


@parallel
def _backward(
    z: Any, line: Any, shared: Any, to_each: Any, grad: Any, ptr: Any, leak: float
) -> None:
    strips = len(line) // 2
    for cloud in prange(len(ptr) - 1):
        first, end = ptr[cloud] * strips, ptr[cloud + 1] * strips
        _cloud_backward(
            z[first:end], line, shared, to_each[strips * cloud :], grad[first:end], leak
        )


@kernel
def _cloud_moments(z: np.ndarray, sums: np.ndarray, strips: int) -> None:
    for point in range(len(z) // strips):
        for strip in range(strips):
            value = get(z, point * strips + strip)
            add_to(sums, strip, value)
            add_to(sums, strips + strip, value * value)


@kernel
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


@kernel
def _cloud_backward(z: Any, line: Any, shared: Any, to_each: Any, grad: Any, leak: float) -> None:
    strips = len(line) // 2
    for point in range(len(z) // strips):
        for strip in range(strips):
            value = get(z, point * strips + strip)
            slope = if_greater(get(line, strip) + get(line, strips + strip) * value, 0.0, 1.0, leak)
            through_norm = get(shared, strip) + get(shared, strips + strip) * value
            put(grad, point * strips + strip, slope * get(to_each, strip) + through_norm)
