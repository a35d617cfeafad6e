"""Reductions over each graph's vertices."""

import torch
from torch import Tensor


def pool(h: Tensor, ptr: Tensor, *reductions: str) -> Tensor:
    """Each graph's "max" or "mean" over its vertices, side by side."""
    return torch.cat([_REDUCTIONS[kind](h, ptr) for kind in reductions], dim=1)


def _max(h: Tensor, ptr: Tensor) -> Tensor:
    """Ties share the gradient. `segment_reduce` would give each the whole of a negative one."""
    graphs = torch.repeat_interleave(ptr.diff(), output_size=len(h))
    floor = h.new_full((len(ptr) - 1, h.shape[1]), -torch.inf)
    return floor.scatter_reduce(0, graphs[:, None].expand_as(h), h, "amax")


def _mean(h: Tensor, ptr: Tensor) -> Tensor:
    return torch.segment_reduce(h, "mean", offsets=ptr)


_REDUCTIONS = {"max": _max, "mean": _mean}
