"""Exact k nearest neighbours within each cloud, a block of distances at a time."""

from itertools import pairwise

import numpy as np
import torch
from numba import prange
from torch import Tensor

from hiergraph.pipeline.jit import helper, inlined, parallel
from hiergraph.trainer.kernels.dense import linear
from hiergraph.trainer.kernels.workspace import as_array, thread_count

BLOCK = 2**21  # distances at once: what stays in the cache
_GROUPS = 64


def nearest_in_clouds(x: Tensor, ptr: Tensor, k: int) -> Tensor:
    """N x k rows of x, in no fixed order. Every cloud has at least k."""
    found, threads = torch.empty(len(x), k, dtype=torch.int64), thread_count()
    for first, end in pairwise(ptr.tolist()):
        cloud = x[first:end] - x[first:end].mean(0)  # so that less cancels below
        # |a - b|^2 / 2 is |b|^2 / 2 - a.b, plus a term that is the same for all of a's rivals.
        halves, rivals, rows = cloud.square().sum(1) / 2, -cloud, max(BLOCK // len(cloud), 64)
        for queries, out in zip(cloud.split(rows), found[first:end].split(rows), strict=True):
            _select(as_array(linear(queries, rivals, halves)), out.numpy(), first, threads)
    return found


@parallel
def _select(values: np.ndarray, nearest: np.ndarray, offset: int, threads: int) -> None:
    for thread in prange(threads):
        rows = slice(len(values) * thread // threads, len(values) * (thread + 1) // threads)
        _select_rows(values[rows], nearest[rows], offset)


@helper
def _select_rows(values: np.ndarray, nearest: np.ndarray, offset: int) -> None:
    """The k-th smallest of the groups' minima is a bound that few other values pass.

    Column j is in group j % 64. Little here branches on a value: mispredictions are what makes a
    heap slow.
    """
    size, k = values.shape[1], nearest.shape[1]
    minima, low_groups = np.empty(_GROUPS, np.float32), np.empty(_GROUPS + 1, np.uint32)
    kept, places = np.empty(size + _GROUPS, np.float32), np.empty(size + 1, np.uint32)
    for row in range(len(values)):
        own, out = values[row], nearest[row]
        bound, groups, count = _bound(own, minima, k), 0, 0
        for group in range(_GROUPS):
            low_groups[groups] = group
            groups += minima[group] <= bound
        for at in range(groups):
            for j in range(low_groups[at], size, _GROUPS):
                places[np.uint64(count)] = j
                count += not own[np.uint64(j)] > bound
        for i in range(count):
            kept[i] = own[places[i]] if own[places[i]] < np.inf else np.inf  # a NaN needs a rank
        if count > _GROUPS:  # many ties, or a large k
            for i, place in enumerate(np.argsort(kept[:count], kind="mergesort")[:k]):
                out[i] = offset + places[place]
            continue
        kept[count:_GROUPS], out[:] = np.inf, -1
        for i in range(count):
            rank = _count_below(kept, kept[i])
            while rank < k and out[rank] >= 0:  # equal values take the next places
                rank += 1
            if rank < k:
                out[rank] = offset + places[i]


@inlined
def _bound(values: np.ndarray, minima: np.ndarray, k: int) -> np.float32:
    minima[:] = np.inf
    for start in range(0, len(values), _GROUPS):
        members = values[start : start + _GROUPS]
        for group in range(len(members)):
            minima[group] = members[group] if members[group] < minima[group] else minima[group]
    bound = np.float32(np.inf if k > _GROUPS else -np.inf)
    for group in range(_GROUPS):
        bound = max(bound, minima[group] if _count_below(minima, minima[group]) < k else bound)
    return bound


@inlined
def _count_below(values: np.ndarray, limit: np.float32) -> int:
    below = np.int32(0)
    for i in range(_GROUPS):
        below = np.int32(below + (values[i] < limit))
    return int(below)
