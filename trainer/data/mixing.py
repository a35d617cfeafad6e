"""Changes that give each sample of a batch a share of a partner, and of that partner's label."""

import torch
from torch import Tensor
from torch_geometric.data import Batch

from hiergraph.pipeline.errors import HiergraphError

NEEDS_ONE_LABEL = (
    "The augmentation mix needs one label for each sample, so it does not apply to region labels "
    "or to samples with none. Leave it out."
)


def mix_graphs(batch: Batch, most: float) -> None:
    """Mixup (Zhang et al., 2018) of the features. A graph keeps its own edges.

    A vertex meets the one as far through its partner's vertices. Leaves come first, in reading
    order, and the root last, so the two tend to be alike in place and in size.
    """
    partners, shares = _draw_partners(batch, most)
    own, other, sizes = batch.batch, partners[batch.batch], batch.ptr.diff()
    places = torch.arange(len(own), device=own.device) - batch.ptr[own]
    counterparts = batch.ptr[other] + (2 * places + 1) * sizes[other] // (2 * sizes[own])
    batch.x = batch.x.lerp(batch.x.index_select(0, counterparts), shares[own, None])
    batch.partner_y, batch.partner_share = batch.y[partners], shares


def mix_clouds(batch: Batch, most: float) -> None:
    """PointCutMix (Zhang et al., 2022): around one of its points, a cloud becomes its partner."""
    partners, shares = _draw_partners(batch, most)
    clouds, starts = batch.pos.view(len(partners), -1, 3), batch.ptr[:-1, None]
    points = clouds.shape[1]
    centres = batch.pos[starts + torch.randint_like(starts, points)]
    own, other = (
        (each - centres).square().sum(2).argsort(1) for each in (clouds, clouds[partners])
    )
    counts = (shares * points).long()
    is_taken = torch.arange(points, device=counts.device) < counts[:, None]
    rows = (starts[partners] + other).where(is_taken, starts + own).flatten()
    batch.pos = batch.pos[rows]
    if batch.x is not None:
        batch.x = batch.x[rows]
    batch.partner_y, batch.partner_share = batch.y[partners], counts / points


def _draw_partners(batch: Batch, most: float) -> tuple[Tensor, Tensor]:
    """Each sample's partner, and its share. Padding, which comes last, neither gives nor takes."""
    if batch.y is None or "counts" in batch:
        raise HiergraphError(NEEDS_ONE_LABEL)
    is_real = batch.y >= 0
    places, shares = torch.rand(2, len(is_real), device=is_real.device)
    return (places * is_real.sum()).long(), most * shares * is_real
