"""The maximum and the moments of a_j + b_i over kNN edges, with no per-edge tensor."""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from hiergraph.pipeline.jit import helper, parallel
from hiergraph.trainer.kernels.row_math import add_to
from hiergraph.trainer.kernels.rows import get, if_greater, put
from hiergraph.trainer.kernels.workspace import as_array, as_strips, thread_count


def stay_inside(neighbours: Tensor, ptr: Tensor, points: int) -> bool:
    """The kernel checks no bounds, so each point's neighbours must be in its own cloud."""
    found, starts = as_array(neighbours), as_array(ptr)
    if not (len(found) == points == starts[-1] and starts[0] == 0 < np.diff(starts).min()):
        return False
    flat, cuts = found.ravel(), starts[:-1] * neighbours.shape[1]
    least, most = np.minimum.reduceat(flat, cuts), np.maximum.reduceat(flat, cuts)
    return bool(((starts[:-1] <= least) & (most < starts[1:])).all())


def reduce_edges(ab: Tensor, neighbours: Tensor, ptr: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each point's maximum over its edges, then the mean and mean square over all edges.

    `ab` is N x 2C, a beside b, in whole strips.
    """
    return _ReduceEdges.apply(ab, as_array(neighbours), as_array(ptr))


class _ReduceEdges(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, ab: Tensor, neighbours: np.ndarray, ptr: np.ndarray
    ) -> tuple[Tensor, ...]:
        width = ab.shape[1] // 2
        peaks, winners = ab.new_empty(len(ab), width), ab.new_empty(len(ab), width)
        sums = ab.new_zeros(len(ptr) - 1, 2, width)
        thread_count()
        _forward(
            as_strips(ab), as_strips(peaks), as_strips(winners), as_strips(sums), neighbours, ptr
        )
        ctx.save_for_backward(ab, winners)
        ctx.edges = neighbours, ptr
        return peaks, *(sums.sum(0) / neighbours.size)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad_peaks: Tensor, grad_mean: Tensor, grad_square: Tensor) -> Any:
        ab, winners = ctx.saved_tensors
        neighbours, ptr = ctx.edges
        line = torch.stack([grad_mean, 2 * grad_square]) / neighbours.size
        grad = torch.empty_like(ab)
        thread_count()
        saved = as_strips(ab), as_strips(winners)
        _backward(*saved, as_strips(grad_peaks), as_strips(line), as_strips(grad), neighbours, ptr)
        return grad, None, None


@parallel
def _forward(ab: Any, peaks: Any, winners: Any, sums: Any, neighbours: Any, ptr: Any) -> None:
    strips = len(peaks) // len(neighbours)
    for cloud in prange(len(ptr) - 1):
        own_sums = sums[2 * strips * cloud :]
        _cloud_forward(ab, peaks, winners, own_sums, neighbours, ptr[cloud], ptr[cloud + 1])


@parallel
def _backward(
    ab: Any, winners: Any, grad_peaks: Any, line: Any, grad: Any, neighbours: Any, ptr: Any
) -> None:
    for cloud in prange(len(ptr) - 1):
        _cloud_backward(ab, winners, grad_peaks, line, grad, neighbours, ptr[cloud], ptr[cloud + 1])


@helper
def _cloud_forward(
    ab: Any, peaks: Any, winners: Any, sums: Any, neighbours: np.ndarray, first: int, end: int
) -> None:
    strips = len(peaks) // len(neighbours)
    for i in range(first, end):
        for strip in range(strips):
            b = get(ab, (2 * i + 1) * strips + strip)
            peak = linear = get(ab, 2 * neighbours[i, 0] * strips + strip) + b
            square, winner = peak * peak, peak * 0.0
            for slot in range(1, neighbours.shape[1]):
                value = get(ab, 2 * neighbours[i, slot] * strips + strip) + b
                linear, square = linear + value, square + value * value
                winner = if_greater(value, peak, slot, winner)
                peak = if_greater(value, peak, value, peak)
            put(peaks, i * strips + strip, peak)
            put(winners, i * strips + strip, winner)
            add_to(sums, strip, linear)
            add_to(sums, strips + strip, square)


@helper
def _cloud_backward(
    ab: Any,
    winners: Any,
    grad_peaks: Any,
    line: Any,
    grad: Any,
    neighbours: Any,
    first: int,
    end: int,
) -> None:
    """Through the moments, an edge's gradient is a line in its value. The winner gets more."""
    strips = len(winners) // len(neighbours)
    for at in range(2 * first * strips, 2 * end * strips):
        put(grad, at, 0.0)
    for i in range(first, end):
        for strip in range(strips):
            slope = get(line, strips + strip)
            base = get(line, strip) + slope * get(ab, (2 * i + 1) * strips + strip)
            winner, prize = get(winners, i * strips + strip), get(grad_peaks, i * strips + strip)
            grad_b = base * 0.0
            for slot in range(neighbours.shape[1]):
                a = 2 * neighbours[i, slot] * strips + strip
                miss = winner - slot
                edge = base + slope * get(ab, a) + if_greater(miss * miss, 0.0, 0.0, prize)
                add_to(grad, a, edge)
                grad_b += edge
            put(grad, (2 * i + 1) * strips + strip, grad_b)
