"""Reductions over each graph's vertices."""

import torch
from torch import Tensor


def pool(h: Tensor, ptr: Tensor, *reductions: str) -> Tensor:
    """Each graph's reductions over its vertices, side by side."""
    return torch.cat([torch.segment_reduce(h, kind, offsets=ptr) for kind in reductions], dim=1)
