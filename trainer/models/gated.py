"""The GatedGCN layer of the HGCIC paper (after Bresson and Laurent, 2017)."""

import torch
from torch import Tensor, nn

from hiergraph.trainer.ops.gated import gated_steps
from hiergraph.trainer.ops.gated_step import GATE_EPSILON
from hiergraph.trainer.ops.workspace import can_fuse


class GatedGCN(nn.Module):
    """Updates vertex features `h` and edge features `e`, both `width` wide: equations 7 to 10.

    `gain` is the size that the updates start at, before training.
    """

    def __init__(self, width: int, gain: float = 1.0) -> None:
        super().__init__()
        self.own, self.message, self.target, self.source, self.edge = (
            nn.Linear(width, width) for _ in range(5)
        )
        self.gate_norm, self.vertex_norm, self.edge_norm = (nn.LayerNorm(width) for _ in range(3))
        for norm in (self.vertex_norm, self.edge_norm):
            nn.init.constant_(norm.weight, gain)

    def forward(
        self, h: Tensor, e: Tensor, edge_index: Tensor, ptr: Tensor, steps: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Apply the layer once, or `steps[g]` times to graph g.

        It is quickest on edges that are sorted by target, as `sort_by_target` leaves them.
        """
        steps = torch.ones_like(ptr[1:]) if steps is None else steps
        if can_fuse(h) and _is_fusable(edge_index, ptr, steps, h, e):
            maps = (self.own, self.message, self.target, self.source, self.edge)
            norms = (self.gate_norm, self.vertex_norm, self.edge_norm)
            weights = torch.stack([linear.weight for linear in maps])
            vectors: list[Tensor] = [linear.bias for linear in maps]
            vectors += [parameter for norm in norms for parameter in (norm.weight, norm.bias)]
            return gated_steps(h, e, weights, torch.stack(vectors), edge_index, ptr, steps)

        remaining = steps.repeat_interleave(ptr.diff())[:, None]
        shared, most = steps.aminmax()
        for step in range(int(most)):
            new_h, new_e = self.step(h, e, edge_index)
            if step < shared:
                h, e = new_h, new_e
            else:
                h, e = (
                    new_h.where(remaining > step, h),
                    new_e.where(remaining[edge_index[1]] > step, e),
                )
        return h, e

    def step(self, h: Tensor, e: Tensor, edge_index: Tensor) -> tuple[Tensor, Tensor]:
        """One application in plain PyTorch, for any device."""
        source, target = edge_index
        score = self.edge(e).add_(self.target(h).index_select(0, target))
        score = self.gate_norm(score.add_(self.source(h).index_select(0, source))).relu_()
        gate = score.sigmoid()
        zeros = gate.new_zeros(h.shape)
        messages = zeros.index_add(0, target, gate * self.message(h).index_select(0, source))
        mean = messages / (zeros.index_add(0, target, gate) + GATE_EPSILON)
        return h + self.vertex_norm(self.own(h) + mean).relu(), e + self.edge_norm(score).relu_()


def sort_by_target(edge_index: Tensor, edge_attr: Tensor) -> tuple[Tensor, Tensor]:
    if _is_sorted(edge_index[1]):
        return edge_index, edge_attr
    order = edge_index[1].argsort(stable=True)
    return edge_index.gather(1, order.expand(2, -1)), edge_attr.index_select(0, order)


def _is_sorted(values: Tensor) -> bool:
    return bool((values[1:] >= values[:-1]).all())


def _is_fusable(edge_index: Tensor, ptr: Tensor, steps: Tensor, h: Tensor, e: Tensor) -> bool:
    """The kernel checks no bounds: it needs sorted edges that each stay inside one graph."""
    source, target = edge_index
    if e.shape != (len(target), h.shape[1]) or ptr[-1] != len(h) or len(steps) != len(ptr) - 1:
        return False
    edges = torch.searchsorted(target.contiguous(), ptr).diff()
    if not _is_sorted(target) or edges.sum() != len(target):
        return False
    first, end = ptr[:-1].repeat_interleave(edges), ptr[1:].repeat_interleave(edges)
    return bool(((first <= source) & (source < end)).all())
