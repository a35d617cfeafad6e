"""Triton versions of the two operations that take most of a DGCNN step on an NVIDIA GPU.

Importing this registers them as `torch.ops.hiergraph`, which `torch.compile` calls as they are.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.library import custom_op

_POINTS, _COLUMNS = 16, 64


@custom_op("hiergraph::smallest", mutates_args=())
def smallest(distances: Tensor, k: int) -> Tensor:
    """The places of each row's k smallest, from one reading of it. `topk` takes five."""
    found, size = _like_smallest(distances, k), distances.shape[-1]
    block = triton.next_power_of_2(size)
    with torch.cuda.device_of(distances):
        _smallest[(found.numel() // k,)](
            distances.contiguous(), found, size, k, block, num_warps=max(block // 1024, 1)
        )
    return found


@custom_op("hiergraph::sum_and_best", mutates_args=())
def sum_and_best(a: Tensor, neighbours: Tensor) -> tuple[Tensor, Tensor]:
    """Over each point's neighbours: the sum of `a`, and the row that has each column's maximum."""
    totals, winners = _like_sum_and_best(a, neighbours)
    _launch(_gather, a.contiguous(), neighbours, totals, winners)
    return totals, winners


@custom_op("hiergraph::spread", mutates_args=())
def _spread(grad_totals: Tensor, neighbours: Tensor) -> Tensor:
    """Adds each point's row to those of its neighbours."""
    grad_a = grad_totals.new_zeros(grad_totals.shape)
    _launch(_scatter, grad_a, neighbours, grad_totals.contiguous())
    return grad_a


def _like_smallest(distances: Tensor, k: int) -> Tensor:
    return distances.new_empty(*distances.shape[:-1], k, dtype=torch.int64)


def _like_sum_and_best(a: Tensor, neighbours: Tensor) -> tuple[Tensor, Tensor]:
    return a.new_empty(a.shape), a.new_empty(a.shape, dtype=torch.int64)


smallest.register_fake(_like_smallest)
sum_and_best.register_fake(_like_sum_and_best)
_spread.register_fake(lambda grad_totals, _: grad_totals.new_empty(grad_totals.shape))
sum_and_best.register_autograd(
    lambda ctx, grad_totals, _: (_spread(grad_totals, *ctx.saved_tensors), None),
    setup_context=lambda ctx, inputs, output: ctx.save_for_backward(inputs[1]),
)


def _launch(kernel: Any, a: Tensor, neighbours: Tensor, *others: Tensor) -> None:
    (count, width), k = a.shape, neighbours.shape[1]
    tiles = triton.cdiv(count, _POINTS), triton.cdiv(width, _COLUMNS)
    with torch.cuda.device_of(a):
        kernel[tiles](a, neighbours.contiguous(), *others, count, width, k, _POINTS, _COLUMNS)


@triton.jit
def _smallest(
    distances: tl.tensor, found: tl.tensor, size: tl.tensor, k: tl.constexpr, block: tl.constexpr
) -> None:
    row, places = tl.program_id(0).to(tl.int64), tl.arange(0, block)
    left = tl.load(distances + row * size + places, places < size, float("inf"))
    for turn in range(k):
        # Where nothing equals the minimum, as with NaN, the place is still inside the row.
        place = tl.min(tl.where(left == tl.min(left, 0), places, size - 1), 0)
        tl.store(found + row * k + turn, place)
        left = tl.where(places == place, float("inf"), left)


@triton.jit
def _tile(
    count: tl.tensor, width: tl.tensor, points: tl.constexpr, columns: tl.constexpr
) -> tl.tuple:
    row = tl.program_id(0).to(tl.int64) * points + tl.arange(0, points)[:, None]
    column = tl.program_id(1) * columns + tl.arange(0, columns)[None, :]
    return row, column, (row < count) & (column < width)


@triton.jit
def _gather(
    a: tl.tensor,
    neighbours: tl.tensor,
    totals: tl.tensor,
    winners: tl.tensor,
    count: tl.tensor,
    width: tl.constexpr,
    k: tl.constexpr,
    points: tl.constexpr,
    columns: tl.constexpr,
) -> None:
    row, column, inside = _tile(count, width, points, columns)
    total = tl.zeros((points, columns), tl.float32)
    best, winner = total - float("inf"), tl.zeros((points, columns), tl.int32)
    for turn in range(k):
        rival = tl.load(neighbours + row * k + turn, row < count, 0)
        value = tl.load(a + rival * width + column, inside, 0.0)
        winner = tl.where(value > best, rival.to(tl.int32), winner)
        total, best = total + value, tl.maximum(best, value)
    tl.store(totals + row * width + column, total, inside)
    tl.store(winners + row * width + column, winner, inside)


@triton.jit
def _scatter(
    grad_a: tl.tensor,
    neighbours: tl.tensor,
    grad_totals: tl.tensor,
    count: tl.tensor,
    width: tl.constexpr,
    k: tl.constexpr,
    points: tl.constexpr,
    columns: tl.constexpr,
) -> None:
    row, column, inside = _tile(count, width, points, columns)
    grad = tl.load(grad_totals + row * width + column, inside, 0.0)
    for turn in range(k):
        end = tl.load(neighbours + row * k + turn, row < count, 0)
        tl.atomic_add(grad_a + end * width + column, grad, inside, sem="relaxed")
