"""Exact k nearest neighbours within each cloud, and reductions over the edges to them."""

from itertools import pairwise

import torch
from torch import Tensor

from hiergraph.pipeline.errors import HiergraphError
from hiergraph.trainer.kernels import edges, knn
from hiergraph.trainer.kernels.rows import STRIP_WIDTH
from hiergraph.trainer.nn.shortcuts import (
    at_least_float32,
    can_fuse,
    can_use_triton,
    without_autocast,
)

_DEVICE_BLOCK = 2**26  # distances at once
_ROW_IN_REGISTERS = 8192


def nearest_neighbours(x: Tensor, ptr: Tensor, k: int, largest: int | None = None) -> Tensor:
    """N x k rows of x, in no fixed order. A point counts as its own neighbour.

    If the clouds all have `largest` points, as a loader's do, nothing is asked of the device.
    """
    x, clouds = at_least_float32(x.detach()), ptr.shape[0] - 1
    are_equal = largest is not None and x.shape[0] == clouds * largest
    smallest = x.shape[0] // clouds if are_equal else int(ptr.diff().min())
    if smallest < k:
        raise HiergraphError(f"A cloud of {smallest} points has no {k} neighbours. Lower --k.")
    with without_autocast(x):
        if can_fuse(x):
            return knn.nearest_in_clouds(x, ptr, k)
        if are_equal:
            return (
                _in_equal_clouds(x.view(clouds, smallest, -1), k) + ptr[:-1, None, None]
            ).flatten(0, 1)
        spans = pairwise(ptr.tolist())
        return torch.cat(
            [first + _in_equal_clouds(x[None, first:end], k)[0] for first, end in spans]
        )


def _in_equal_clouds(clouds: Tensor, k: int) -> Tensor:
    """A block of each cloud's points at a time, so that no matrix is N x N."""
    count, size, _ = clouds.shape
    clouds = clouds - clouds.mean(1, keepdim=True)  # so that less cancels below
    # |a - b|^2 / 2 is |b|^2 / 2 - a.b, plus a term that is the same for all of a's rivals.
    halves = clouds.square().sum(2)[:, None] / 2
    rows = max((knn.BLOCK if clouds.is_cpu else _DEVICE_BLOCK) // (count * size), 1)
    # Small results kept between large blocks would split the heap, and no block could be reused.
    found = clouds.new_empty(count, size, k, dtype=torch.int64)
    for first in range(0, size, rows):
        distances = torch.baddbmm(halves, clouds[:, first : first + rows], clouds.mT, alpha=-1)
        found[:, first : first + rows] = _smallest(distances, k)
    return found


def _smallest(distances: Tensor, k: int) -> Tensor:
    if distances.shape[-1] <= _ROW_IN_REGISTERS and can_use_triton(distances):
        return torch.ops.hiergraph.smallest(distances, k)
    return distances.topk(k, largest=False, sorted=False).indices


def reduce_edges(ab: Tensor, neighbours: Tensor, ptr: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each point's maximum of a_j + b_i over its edges, then the mean and variance over all edges.

    `ab` is N x 2C, a beside b. No tensor has a row for each edge.
    """
    fits = ab.shape[1] % (2 * STRIP_WIDTH) == 0
    if can_fuse(ab) and fits and edges.stay_inside(neighbours, ptr, len(ab)):
        peaks, mean, square = edges.reduce_edges(ab, neighbours, ptr)
        return peaks, mean, square - mean * mean
    a, b = ab.chunk(2, dim=1)
    total, winners = _sum_and_best(a, neighbours)
    mean_a, ends = total / neighbours.shape[1], neighbours.flatten()
    shares = a.new_zeros(a.shape[0]).index_add(0, ends, a.new_ones(ends.shape)) / ends.shape[0]
    mean = (mean_a + b).mean(0)
    b_less_mean = b - mean
    variance = (a * a * shares[:, None]).sum(0) + ((2 * mean_a + b_less_mean) * b_less_mean).mean(0)
    return a.gather(0, winners) + b, mean, variance


def _sum_and_best(a: Tensor, neighbours: Tensor) -> tuple[Tensor, Tensor]:
    """Over each point's neighbours: the sum of `a`, and the row that has each column's maximum."""
    if can_use_triton(a):
        return torch.ops.hiergraph.sum_and_best(a, neighbours)
    first, *others = neighbours.int().unbind(1)
    total = a.index_select(0, first)
    best, winners = total.detach(), first[:, None].expand(a.shape)
    for rows in others:
        rival = a.index_select(0, rows)
        total, rival = total + rival, rival.detach()
        best, winners = torch.maximum(best, rival), rows[:, None].where(rival > best, winners)
    return total, winners.long()
