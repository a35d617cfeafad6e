"""Random changes to each cloud of a batch, which its normals and its size follow."""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize
from torch_geometric.data import Batch

from hiergraph.pipeline.errors import HiergraphError


class Clouds(NamedTuple):
    """Clouds x points x columns, and the record of what those columns are."""

    values: Tensor
    columns: list[str]
    has_log_sizes: bool

    def moved(self, offsets: Tensor) -> Tensor:
        return torch.cat([self.values[..., :3] + offsets, self.values[..., 3:]], dim=2)

    def mapped(self, matrices: Tensor) -> Tensor:
        """Each cloud's rows times its own 3 x 3 matrix, with the normals and the size following."""
        values = self.values.clone()
        values[..., :3] = _times(values[..., :3], matrices)
        if normals := self._axes_of("normal"):
            values[..., normals] = normalize(
                _times(values[..., normals], _inverse_transposes(matrices)), dim=2
            )
        if sides := self._axes_of("size"):
            # The box around an ellipsoid, which is exact for any shape while the axes stay axes.
            sizes = values[..., sides].expm1() if self.has_log_sizes else values[..., sides]
            sizes = _times(sizes.square(), matrices.square()).sqrt()
            values[..., sides] = sizes.log1p() if self.has_log_sizes else sizes
        return values

    def uniform(self, low: float, high: float, *shape: int) -> Tensor:
        return self.values.new_empty(len(self.values), *shape).uniform_(low, high)

    def _axes_of(self, vector: str) -> slice | None:
        names = [f"{vector}_{axis}" for axis in "xyz"]
        found = [at for at, name in enumerate(self.columns) if name in names]
        if found and self.columns[found[0] : found[0] + 3] != names:
            raise HiergraphError(f"To turn or stretch clouds, take all of {', '.join(names)}.")
        return slice(3 + found[0], 6 + found[0]) if found else None


def on_batch(change: Callable[[Clouds, float], Tensor]) -> Callable[[Batch, float], None]:
    def apply(batch: Batch, amount: float) -> None:
        record = getattr(batch, "prepared", None) or {}
        columns = record.get("columns", [])
        values = batch.x if columns else batch.pos
        values = values.view(batch.num_graphs, -1, values.size(1))
        values = change(Clouds(values, columns, bool(record.get("scaling"))), amount)
        batch.pos = values[..., :3].reshape(-1, 3).contiguous()
        if columns:
            batch.x = values.flatten(0, 1)

    return apply


def _times(rows: Tensor, matrices: Tensor) -> Tensor:
    """Written out, because a matrix product may be rounded to TF32 or bfloat16."""
    x, y, z = (rows[..., axis, None] * matrices[:, None, axis] for axis in range(3))
    return x + y + z


def _inverse_transposes(matrices: Tensor) -> Tensor:
    """From cofactors, because `torch.linalg.inv` waits for the device to report on each."""
    cofactors = torch.linalg.cross(matrices.roll(-1, 1), matrices.roll(-2, 1))
    return cofactors / (cofactors * matrices).sum(2, keepdim=True)


def rotate(clouds: Clouds, most: float) -> Tensor:
    """The study's: any rotation about z, then jitter."""
    angle = clouds.uniform(0, 2 * math.pi)
    cos, sin, zero = angle.cos(), angle.sin(), torch.zeros_like(angle)
    turns = torch.stack([cos, sin, zero, -sin, cos, zero, zero, zero, zero + 1], dim=1)
    return jitter(clouds._replace(values=clouds.mapped(turns.view(-1, 3, 3))), most)


def stretch(clouds: Clouds, most: float) -> Tensor:
    """Scale each axis. ModelNet10's shapes are aligned, and a rotation would throw that away."""
    return clouds.mapped(clouds.uniform(1 - most, 1 + most, 3).diag_embed())


def mirror(clouds: Clouds, chance: float) -> Tensor:
    signs = clouds.values.new_ones(len(clouds.values), 3)
    signs[:, 0] -= 2 * (clouds.uniform(0, 1) < chance)
    return clouds.mapped(signs.diag_embed())


def shift(clouds: Clouds, most: float) -> Tensor:
    return clouds.moved(clouds.uniform(-most, most, 1, 3))


def jitter(clouds: Clouds, most: float) -> Tensor:
    return clouds.moved(clouds.uniform(-most, most, clouds.values.size(1), 3))


def drop(clouds: Clouds, most: float) -> Tensor:
    """Repeats of the points that are kept take the others' places."""
    values, points = clouds.values, clouds.values.size(1)
    kept = (clouds.uniform(1 - most, 1, 1) * points).ceil().long()
    order = torch.rand(values.shape[:2], device=values.device).argsort(dim=1)
    chosen = order.gather(1, torch.arange(points, device=values.device) % kept)
    return values.gather(1, chosen[..., None].expand_as(values))
