"""Reductions over each graph's vertices, and over each vertex's ancestors."""

import torch
from torch import Tensor
from torch_geometric.data import Data

from hiergraph.pipeline.errors import HiergraphError
from hiergraph.trainer.nn.shortcuts import at_least_float32

GENERATIONS = (4, 32)


def owners(ptr: Tensor, vertices: int) -> Tensor:
    """Each vertex's graph. Compiled for a GPU, `bucketize` would misread a slice of `ptr`."""
    return torch.bucketize(torch.arange(vertices, device=ptr.device), ptr, right=True) - 1


def pool(h: Tensor, ptr: Tensor, *reductions: str) -> Tensor:
    """Each graph's "max" or "mean" over its vertices, side by side; 0 for an empty graph."""
    h, graphs, sizes = at_least_float32(h), owners(ptr, h.shape[0]), ptr.diff()[:, None]
    return torch.cat([_REDUCTIONS[kind](h, graphs, sizes) for kind in reductions], dim=1)


def _max(h: Tensor, graphs: Tensor, sizes: Tensor) -> Tensor:
    """Ties share the gradient."""
    floor = h.new_full((sizes.shape[0], h.shape[1]), -torch.inf)
    return floor.scatter_reduce(0, graphs[:, None].expand_as(h), h, "amax").where(sizes > 0, 0)


def _mean(h: Tensor, graphs: Tensor, sizes: Tensor) -> Tensor:
    return h.new_zeros(sizes.shape[0], h.shape[1]).index_add(0, graphs, h) / sizes.clamp(min=1)


_REDUCTIONS = {"max": _max, "mean": _mean}


def ancestor_means(h: Tensor, parent: Tensor) -> Tensor:
    """The mean of `h` over each vertex's nearest ancestors, for each count in `GENERATIONS`.

    Each round doubles the reach, so no shape depends on the tree. The root is its own parent.
    """
    total, means = h.index_select(0, parent), []
    for doubling in range(1, GENERATIONS[-1].bit_length()):
        total, parent = total + total.index_select(0, parent), parent.index_select(0, parent)
        if 2**doubling in GENERATIONS:
            means.append(total / 2**doubling)
    return torch.cat(means, dim=1)


def tree_field(batch: Data, name: str) -> Tensor:
    if (values := getattr(batch, name, None)) is None:
        raise HiergraphError(
            f"Labelling regions needs `batch.{name}`. Take batches from `ShardLoader` or `Run`."
        )
    return values
