"""The GatedGCN layer of the HGCIC paper (after Bresson and Laurent, 2017)."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import linear, threshold

from hiergraph.pipeline.settings import check_range
from hiergraph.trainer.kernels.gated import gated_steps
from hiergraph.trainer.kernels.gated_step import GATE_EPSILON
from hiergraph.trainer.kernels.graphs import lay_out
from hiergraph.trainer.kernels.padded import WIDEST
from hiergraph.trainer.kernels.recompute import State, in_bounded_memory
from hiergraph.trainer.nn.pooling import owners
from hiergraph.trainer.nn.shortcuts import (
    at_least_float32,
    can_fuse,
    is_stock_layer_norm,
    is_stock_linear,
)

_SAVED_STATES = 8  # about how many times its input a plain step keeps for the backward pass


class GatedGCN(nn.Module):
    """Updates vertex features `h` and edge features `e`, both `width` wide: equations 7 to 10.

    `gain` is the size that the updates start at, before training. The paper puts a ReLU
    before the gates' sigmoid, which keeps them over a half. With a negative `gate_floor` in place
    of that ReLU's 0, they can close. A network's last layer has no use for `updates_edges`.
    """

    def __init__(
        self, width: int, gain: float = 1.0, gate_floor: float = 0.0, updates_edges: bool = True
    ) -> None:
        super().__init__()
        check_range("set gate_floor", gate_floor, -80, 0)
        self.gate_floor = gate_floor
        self.own, self.message, self.target, self.source, self.edge = (
            nn.Linear(width, width) for _ in range(5)
        )
        self.gate_norm, self.vertex_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.edge_norm = nn.LayerNorm(width) if updates_edges else None
        for norm in self._norms()[1:]:
            nn.init.constant_(norm.weight, gain)
        if not updates_edges:
            ignore_saved(self, "edge_norm")

    def forward(
        self,
        h: Tensor,
        e: Tensor,
        edge_index: Tensor,
        ptr: Tensor,
        steps: Tensor | None = None,
        *,
        most: int | None = None,
        final: bool = False,
    ) -> State:
        """Apply the layer once, or `steps[g]` times to the graph that starts at `ptr[g]`.

        `most` caps the steps, and saves asking the device for their maximum. With `final`, only
        `h` is wanted, and `e` comes back as it was.
        """
        h, e = at_least_float32(h), at_least_float32(e)
        fits = h.shape[1] <= WIDEST and e.shape == (edge_index.shape[1], h.shape[1])
        if can_fuse(h) and fits and self._is_stock(h.shape[1]):
            counts = torch.ones_like(ptr[1:]) if steps is None else steps.clamp(0, most)
            if graphs := lay_out(edge_index, ptr, counts, len(h)):
                maps = [(each.weight, each.bias) for each in self._maps()]
                norms = [vector for norm in self._norms() for vector in (norm.weight, norm.bias)]
                if self.edge_norm is None:  # a norm of zeros changes no edge
                    norms, final = [*norms, *h.new_zeros(2, h.shape[1])], True
                return gated_steps(h, e, graphs, maps, norms, self.gate_floor, final)
        if steps is None:
            return self.step(h, e, edge_index, final)
        most = int(steps.max()) if most is None else most
        remaining = steps.clamp(max=most)[owners(ptr, h.shape[0]), None]
        new_h, new_e = self._repeat(h, e, edge_index, remaining, most, final)
        return new_h, e if final else new_e

    def step(
        self,
        h: Tensor,
        e: Tensor,
        edge_index: Tensor,
        final: bool = False,
        vertex_maps: Callable[[Tensor], Sequence[Tensor]] | None = None,
    ) -> State:
        """One application in plain PyTorch, for any device."""
        source, target = edge_index
        own, message, at_target, at_source = (vertex_maps or self._vertex_maps(h.shape[1]))(h)
        score = self.edge(e) + at_target.index_select(0, target) + at_source.index_select(0, source)
        score = threshold(self.gate_norm(score.to(h.dtype)), self.gate_floor, self.gate_floor)
        gate, zeros = score.sigmoid(), torch.zeros_like(h)
        messages = zeros.index_add(0, target, gate * message.index_select(0, source))
        mean = messages / (zeros.index_add(0, target, gate) + GATE_EPSILON)
        if not final and self.edge_norm is not None:
            e = e + self.edge_norm(score).relu()
        return h + self.vertex_norm(own + mean).relu(), e

    def _repeat(
        self, h: Tensor, e: Tensor, edge_index: Tensor, remaining: Tensor, most: int, final: bool
    ) -> State:
        """Every graph takes every step, and keeps only those that it has `remaining`."""
        # A step that nothing keeps still gives each weight a gradient, as the kernel does.
        count = max(most, 1 if self.edge_norm is None else 2)
        vertex_maps = self._vertex_maps(h.shape[1])

        def advance(first: int, end: int, h: Tensor, e: Tensor) -> State:
            for step in range(first, end):
                h, e = self.kept_step(h, e, edge_index, remaining > step, final, vertex_maps)
            return h, e

        step_bytes = _SAVED_STATES * (h.numel() + e.numel()) * h.element_size()
        return in_bounded_memory(advance, 0, count, step_bytes, h, e)

    def kept_step(
        self, h: Tensor, e: Tensor, edge_index: Tensor, keeps: Tensor, final: bool, maps: Any
    ) -> State:
        """With `final`, nothing reads the edges of a graph that has stopped, so they run on."""
        new_h, new_e = self.step(h, e, edge_index, False, maps)
        return new_h.where(keeps, h), new_e if final else new_e.where(keeps[edge_index[1]], e)

    def _vertex_maps(self, width: int) -> Callable[[Tensor], Sequence[Tensor]]:
        """The four maps of `h`, as one product unless that would bypass a user's change."""
        maps = self._maps()[:4]
        if not self._is_stock(width):
            return lambda h: [each(h) for each in maps]
        weight = torch.cat([each.weight for each in maps])
        bias = torch.cat([each.bias for each in maps])
        return lambda h: linear(h, weight, bias).chunk(4, dim=1)

    def _maps(self) -> list[nn.Linear]:
        return [self.own, self.message, self.target, self.source, self.edge]

    def _norms(self) -> list[nn.LayerNorm]:
        norms = (self.gate_norm, self.vertex_norm, self.edge_norm)
        return [norm for norm in norms if norm is not None]

    def _is_stock(self, width: int) -> bool:
        has_stock_maps = all(is_stock_linear(each, width, width) for each in self._maps())
        return has_stock_maps and all(is_stock_layer_norm(norm, width) for norm in self._norms())


def ignore_saved(module: nn.Module, child: str) -> None:
    """Accept weights that hold a `child` which could not affect the output, as format 1's do."""
    module.register_load_state_dict_pre_hook(partial(_drop_saved, child))


def _drop_saved(child: str, module: nn.Module, state: dict[str, Any], prefix: str, *_: Any) -> None:
    if getattr(module, child) is None:
        for key in [key for key in state if key.startswith(f"{prefix}{child}.")]:
            del state[key]
