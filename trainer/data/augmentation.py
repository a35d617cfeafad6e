"""Random changes to point clouds: one draw for each shape, applied to a whole batch at once."""

import math

import torch
from torch import Tensor
from torch_geometric.data import Batch


def augment(batch: Batch, kind: str | None) -> Batch:
    """Images are augmented when their store is built, so "views" needs nothing here."""
    if kind in _CHANGES:
        batch.pos = _CHANGES[kind](batch.pos.view(batch.num_graphs, -1, 3)).view(-1, 3)
    return batch


def _rotate(clouds: Tensor) -> Tensor:
    """The study's: any rotation about z, then jitter of up to 0.02."""
    angle = clouds.new_empty(len(clouds), 1).uniform_(0, 2 * math.pi)
    x, y, z = clouds.unbind(2)
    turned = torch.stack(
        [x * angle.cos() - y * angle.sin(), x * angle.sin() + y * angle.cos(), z], 2
    )
    return turned + torch.empty_like(turned).uniform_(-0.02, 0.02)


def _stretch(clouds: Tensor) -> Tensor:
    """Scale each axis. ModelNet10's shapes are aligned, and a rotation would throw that away."""
    return clouds * clouds.new_empty(len(clouds), 1, 3).uniform_(0.85, 1.15)


_CHANGES = {"rotate": _rotate, "stretch": _stretch}
