"""Random changes to the features and the edges of a batch of graphs."""

import math

import torch
from torch_geometric.data import Batch


def drop(batch: Batch, chance: float) -> None:
    """Zero is each scaled column's mean."""
    batch.x = batch.x * (batch.x.new_empty(len(batch.x), 1).uniform_() >= chance)


def jitter(batch: Batch, deviation: float) -> None:
    """Uniform noise, which is much quicker to draw than normal noise."""
    reach = deviation * math.sqrt(3)
    batch.x = torch.empty_like(batch.x).uniform_(-reach, reach).add_(batch.x)


def cut(batch: Batch, chance: float) -> None:
    """An edge becomes a loop on its target, since dropping it would change a shape."""
    source, target = batch.edge_index
    is_kept = torch.rand(source.shape, device=source.device) >= chance
    batch.edge_index = torch.stack([source.where(is_kept, target), target])
    if batch.edge_attr is not None:
        batch.edge_attr = batch.edge_attr * is_kept[:, None]


def mask(batch: Batch, chance: float) -> None:
    """Dropout of whole columns, so that no region can read a lost value from its neighbours."""
    is_kept = batch.x.new_empty(batch.num_graphs, batch.x.shape[1]).uniform_() >= chance
    batch.x = batch.x * (is_kept / (1 - chance))[batch.batch]
