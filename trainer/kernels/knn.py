"""Exact k nearest neighbours within each cloud, a block of distances at a time."""

import numpy as np
import torch
from numba import prange
from torch import Tensor

from hiergraph.pipeline.errors import HiergraphError
from hiergraph.pipeline.jit import kernel, parallel
from hiergraph.trainer.kernels.workspace import can_fuse, thread_count

_BLOCK = {"cpu": 2**22, "other": 2**28}  # distances at once: on the CPU, what stays in the cache
_GROUPS = 64


@torch.no_grad()
def nearest_neighbours(x: Tensor, ptr: Tensor, k: int) -> Tensor:
    """N x k rows of x, in no fixed order. A point counts as its own neighbour."""
    sizes = ptr.diff().tolist()
    if min(sizes) < k:
        raise HiergraphError(f"A cloud of {min(sizes)} points has no {k} neighbours. Lower k.")
    block = _BLOCK.get(x.device.type, _BLOCK["other"])
    x = x.to(torch.promote_types(x.dtype, torch.float32))
    together = max(block // sizes[0] ** 2, 1) if len(set(sizes)) == 1 else 1
    # Small results kept between large blocks would split the heap, and no block could be reused.
    found = torch.empty(len(x), k, dtype=torch.int64, device=x.device)
    room, done = x.new_empty(min(max(block, *sizes), len(x) * max(sizes))), 0
    with torch.autocast(x.device.type, enabled=False):
        for first in range(0, len(sizes), together):
            starts, size = ptr[:-1][first : first + together], sizes[first]
            clouds = x[done : done + len(starts) * size].view(len(starts), size, -1)
            clouds = clouds - clouds.mean(1, keepdim=True)  # so that less cancels below
            # |a - b|^2 / 2 is |b|^2 / 2 - a.b, plus a term that is the same for all of a's rivals.
            halves = clouds.square().sum(2) / 2
            for queries in clouds.split(max(block // size, 1), dim=1):
                count = queries.shape[0] * queries.shape[1]
                products = room[: count * size].view(len(clouds), -1, size)
                nearest = _smallest(halves, torch.bmm(queries, clouds.mT, out=products), k)
                found[done : done + count] = (nearest + starts[:, None, None]).view(-1, k)
                done += count
    return found


def _smallest(halves: Tensor, products: Tensor, k: int) -> Tensor:
    """Where each row of `halves - products` has its k smallest values."""
    if not can_fuse(products):
        return (halves[:, None] - products).topk(k, largest=False, sorted=False).indices
    nearest = torch.empty(*products.shape[:2], k, dtype=torch.int64)
    _select(halves.numpy(), products.numpy(), nearest.numpy(), thread_count())
    return nearest


@parallel
def _select(halves: np.ndarray, products: np.ndarray, nearest: np.ndarray, threads: int) -> None:
    clouds, queries, size = products.shape
    for thread in prange(threads):
        scratch = np.empty(2 * size + _GROUPS, np.float32), np.empty(size + 1, np.int32)
        for row in range(
            clouds * queries * thread // threads, clouds * queries * (thread + 1) // threads
        ):
            cloud, query = divmod(row, queries)
            _select_row(halves[cloud], products[cloud, query], nearest[cloud, query], *scratch)


@kernel
def _select_row(
    halves: np.ndarray,
    products: np.ndarray,
    out: np.ndarray,
    scratch: np.ndarray,
    places: np.ndarray,
) -> None:
    """The k-th smallest of the groups' minima is a bound that few other values pass.

    Nothing here branches on a value: mispredictions are what makes a heap slow.
    """
    size, k = len(halves), len(out)
    values, kept, minima = scratch[:size], scratch[size:], scratch[2 * size :]
    for j in range(size):
        value = halves[j] - products[j]
        values[j] = value if value < np.inf else np.inf  # a NaN must still get a rank
    minima[:] = np.inf
    for start in range(0, size - _GROUPS + 1, _GROUPS):
        members = values[start:]
        for group in range(_GROUPS):
            minima[group] = members[group] if members[group] < minima[group] else minima[group]
    bound = np.float32(np.inf if k > _GROUPS else -np.inf)
    for group in range(_GROUPS):
        is_low = _count_below(minima, _GROUPS, minima[group]) < k
        bound = max(bound, minima[group] if is_low else bound)

    count = 0
    for j in range(size):
        places[count] = j
        count += values[j] <= bound
    for i in range(count):
        kept[i] = values[places[i]]
    if count > _GROUPS:  # many ties, or a large k
        for i, place in enumerate(np.argsort(kept[:count], kind="mergesort")[:k]):
            out[i] = places[place]
        return
    out[:] = -1
    for i in range(count):
        rank = _count_below(kept, count, kept[i])
        while rank < k and out[rank] >= 0:  # equal values take the next places
            rank += 1
        if rank < k:
            out[rank] = places[i]


@kernel
def _count_below(values: np.ndarray, count: int, limit: np.float32) -> int:
    below = np.int32(0)
    for i in range(count):
        below = np.int32(below + (values[i] < limit))
    return int(below)
