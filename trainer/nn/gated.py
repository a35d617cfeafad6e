"""The GatedGCN layer of the HGCIC paper (after Bresson and Laurent, 2017)."""

import numpy as np
import torch
from torch import Tensor, nn

from hiergraph.pipeline.settings import check_range
from hiergraph.trainer.kernels.gated import gated_steps
from hiergraph.trainer.kernels.gated_step import GATE_EPSILON
from hiergraph.trainer.kernels.workspace import can_fuse


class GatedGCN(nn.Module):
    """Updates vertex features `h` and edge features `e`, both `width` wide: equations 7 to 10.

    `gain` is the size that the updates start at, before training. The paper puts a ReLU
    before the gates' sigmoid, which keeps them over a half. With a negative `gate_floor` in place
    of that ReLU's 0, they can close.
    """

    def __init__(self, width: int, gain: float = 1.0, gate_floor: float = 0.0) -> None:
        super().__init__()
        check_range("gate-floor", gate_floor, -80, 0)
        self.gate_floor = gate_floor
        self.own, self.message, self.target, self.source, self.edge = (
            nn.Linear(width, width) for _ in range(5)
        )
        self.gate_norm, self.vertex_norm, self.edge_norm = (nn.LayerNorm(width) for _ in range(3))
        for norm in (self.vertex_norm, self.edge_norm):
            nn.init.constant_(norm.weight, gain)

    def forward(
        self, h: Tensor, e: Tensor, edge_index: Tensor, ptr: Tensor, steps: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Apply the layer once, or `steps[g]` times to the graph that starts at `ptr[g]`."""
        steps = torch.ones_like(ptr[1:]) if steps is None else steps
        # The kernel checks no bounds, so it gets only what is known to fit together.
        fits = e.shape == (edge_index.shape[1], h.shape[1]) and len(steps) == len(ptr) - 1
        fits = fits and h.shape == (ptr[-1], self.own.in_features)
        if can_fuse(h) and fits and (edge_ptr := _edge_boundaries(edge_index, ptr)) is not None:
            maps = (self.own, self.message, self.target, self.source, self.edge)
            norms = (self.gate_norm, self.vertex_norm, self.edge_norm)
            weights = torch.stack([linear.weight for linear in maps])
            vectors: list[Tensor] = [linear.bias for linear in maps]
            vectors += [parameter for norm in norms for parameter in (norm.weight, norm.bias)]
            vectors.append(torch.full_like(vectors[0], self.gate_floor))
            return gated_steps(
                h, e, weights, torch.stack(vectors), edge_index, ptr, edge_ptr, steps
            )

        remaining = steps.repeat_interleave(ptr.diff())[:, None]
        shared, most = map(int, steps.aminmax())
        # A step that nothing takes still gives each weight a gradient, as the kernel does.
        for step in range(max(most, 1)):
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
        score = self.gate_norm(score.add_(self.source(h).index_select(0, source)))
        score = torch.threshold_(score, self.gate_floor, self.gate_floor)
        gate = score.sigmoid()
        zeros = gate.new_zeros(h.shape)
        messages = zeros.index_add(0, target, gate * self.message(h).index_select(0, source))
        mean = messages / (zeros.index_add(0, target, gate) + GATE_EPSILON)
        return h + self.vertex_norm(self.own(h) + mean).relu(), e + self.edge_norm(score).relu_()


def _edge_boundaries(edge_index: Tensor, ptr: Tensor) -> Tensor | None:
    """Where each graph's edges start, or None unless they come graph by graph and stay inside."""
    source, target = np.ascontiguousarray(edge_index)
    edge_ptr = np.searchsorted(target, ptr.numpy())  # sound only if the check below holds
    counts = np.diff(edge_ptr)
    if counts.min() < 0 or counts.sum() != len(target):
        return None
    first, end = np.repeat(ptr[:-1].numpy(), counts), np.repeat(ptr[1:].numpy(), counts)
    inside = all(((first <= ends) & (ends < end)).all() for ends in (source, target))
    return torch.from_numpy(edge_ptr) if inside else None
