"""The cloud models' last per-point layer, fused with the pooling that follows it."""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor, nn
from torch.nn.functional import leaky_relu

from hiergraph.pipeline.jit import kernel, parallel
from hiergraph.trainer.kernels.dense import gram, per_point, statistics_for
from hiergraph.trainer.kernels.pooling import pool
from hiergraph.trainer.kernels.row_math import add_to
from hiergraph.trainer.kernels.rows import STRIP, STRIP_WIDTH, get, if_greater, put
from hiergraph.trainer.kernels.slopes import TABLE_STRIPS, add_sloped_product
from hiergraph.trainer.kernels.workspace import as_array, as_strips, borrow, can_fuse, thread_count

# For each cloud: the top activation and its point, then the sums of the activation's slope,
# and of that slope times z. Every other sum that either pass needs follows from those two.
PEAK, WINNER, SLOPES, SLOPED_Z = range(4)


def pooled_layer(
    x: Tensor, weight: Tensor, norm: nn.BatchNorm1d, leak: float, ptr: Tensor
) -> Tensor:
    """Clouds x 2C: the maximum, then the mean, of `leaky_relu(norm(x @ weight.T), leak)`."""
    if can_fuse(x) and not any(width % STRIP_WIDTH for width in weight.shape):
        return _PooledLayer.apply(x.float(), weight, norm.weight, norm.bias, norm, leak, ptr)
    z = per_point(x, weight)
    # Float32, since a running sum in bfloat16 stops growing after a few hundred points.
    h = leaky_relu(norm(z.to(norm.weight.dtype)), leak, inplace=True)
    if len(set(ptr.diff().tolist())) > 1:
        return pool(h, ptr, "max", "mean")
    clouds = h.view(len(ptr) - 1, -1, h.shape[1])  # equal clouds, as in training, need no scatter
    return torch.cat([clouds.max(1).values, clouds.mean(1)], dim=1)


class _PooledLayer(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        weight: Tensor,
        gain: Tensor,
        bias: Tensor,
        norm: nn.BatchNorm1d,
        leak: float,
        ptr: Tensor,
    ) -> Tensor:
        z = per_point(x, weight)
        ctx.leak, ctx.training, ctx.products_in, z = leak, norm.training, z.dtype, z.float()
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
        ctx.save_for_backward(x, weight, z, line, pooled, mean.clone(), inverse, ptr)
        means = (line[0] * pooled[:, SLOPES] + line[1] * pooled[:, SLOPED_Z]) / ptr.diff()[:, None]
        return torch.cat([leaky_relu(pooled[:, PEAK], leak), means], dim=1)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> Any:
        """The gradient in z is never built: each of its parts has a cheaper product than it."""
        x, weight, z, line, pooled, mean, inverse, ptr = ctx.saved_tensors
        to_peak, to_each = grad.chunk(2, dim=1)
        to_peak = to_peak.where(pooled[:, PEAK] > 0, to_peak * ctx.leak)
        to_each = to_each / ptr.diff()[:, None]
        winners = pooled[:, WINNER].long() + ptr[:-1, None]
        grad_bias = (to_peak + to_each * pooled[:, SLOPES]).sum(0)
        times_z = (to_peak * z.gather(0, winners) + to_each * pooled[:, SLOPED_Z]).sum(0)
        grad_gain = (times_z - mean * grad_bias) * inverse

        if ctx.training:
            base, slope = torch.stack([grad_bias, grad_gain * inverse]) * (-line[1] / len(z))
            grad_x, grad_weight = _through_statistics(x, weight, base, slope, ctx.products_in)
        else:
            grad_x, grad_weight = x.new_zeros(x.shape), torch.zeros_like(weight)
        shares = weight.new_zeros(thread_count(), *weight.shape)
        room = TABLE_STRIPS + max(len(weight), int(ptr.diff().max()))
        _through_pooling(
            (as_strips(x), as_strips(weight)),
            (as_strips(grad_x), as_strips(shares)),
            (as_array(z), as_array(line), as_array(winners)),
            (as_array(to_peak * line[1]), as_array(to_each * line[1])),
            as_array(ptr),
            ctx.leak,
            borrow(len(shares) * room, STRIP).reshape(-1, room),
        )
        return grad_x, grad_weight + shares.sum(0), grad_gain, grad_bias, None, None, None


def _through_statistics(
    x: Tensor, weight: Tensor, base: Tensor, slope: Tensor, dtype: torch.dtype
) -> tuple[Tensor, Tensor]:
    """The gradients in x and the weight, where that in z is `base + slope * (z - mean)`."""
    mean = x.mean(0)
    centred, sloped = (x - mean).to(dtype), slope[:, None] * weight
    grad_x = per_point(centred, (weight.T @ sloped).to(dtype)).float().add_(base @ weight)
    return grad_x, torch.addr(sloped @ gram(centred).float(), base, mean, alpha=len(x))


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
def _through_pooling(
    inputs: Any, grads: Any, saved: Any, upstream: Any, ptr: Any, leak: float, scratch: Any
) -> None:
    """Add to the gradients. Each thread has its own share of the weight's, and its own scratch."""
    (x, weight), (grad_x, shares) = inputs, grads
    (z, line, winners), (to_peak, to_each) = saved, upstream
    strips = len(x) // len(z)
    for thread in prange(len(scratch)):
        share = shares[thread * len(weight) : (thread + 1) * len(weight)]
        for cloud in range(thread, len(ptr) - 1, len(scratch)):
            positive = _is_positive(z[ptr[cloud] : ptr[cloud + 1]], line)
            own = slice(ptr[cloud] * strips, ptr[cloud + 1] * strips)
            ones, each, room = np.ones(len(positive), np.float32), to_each[cloud], scratch[thread]
            add_sloped_product(grad_x[own], ones, positive, leak, each, weight, room)
            add_sloped_product(share, each, positive.T, leak, ones, x[own], room)
            _reward_winners(x, weight, grad_x, share, to_peak[cloud], winners[cloud])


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
def _is_positive(z: np.ndarray, line: np.ndarray) -> np.ndarray:
    positive = np.empty(z.shape, np.bool_)
    for point in range(len(z)):
        for column in range(z.shape[1]):
            positive[point, column] = line[0, column] + line[1, column] * z[point, column] > 0
    return positive


@kernel
def _reward_winners(
    x: Any, weight: Any, grad_x: Any, grad_weight: Any, to_peak: np.ndarray, winners: np.ndarray
) -> None:
    strips = len(weight) // len(winners)
    for column, point in enumerate(winners):
        for strip in range(strips):
            in_x, in_weight = point * strips + strip, column * strips + strip
            add_to(grad_x, in_x, get(weight, in_weight) * to_peak[column])
            add_to(grad_weight, in_weight, get(x, in_x) * to_peak[column])
