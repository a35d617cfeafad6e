"""A GatedGCN layer, repeated, as one torch operation for the CPU.

Each thread takes a graph through all of its steps before it starts the next. The graph's rows
and the shared weights then stay in that core's cache, and threads never wait for each other.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from hiergraph.pipeline.jit import helper, inlined, parallel
from hiergraph.trainer.kernels import recompute
from hiergraph.trainer.kernels.gated_step import (
    MOMENTS,
    TARGET,
    Layer,
    record_size,
    scratch_size,
    step_backward,
    step_forward,
)
from hiergraph.trainer.kernels.graphs import Graphs, in_groups, without_sole_edges
from hiergraph.trainer.kernels.padded import (
    as_factors,
    padded,
    rows_of,
    trimmed,
    untrimmed,
    wants_pairs,
)
from hiergraph.trainer.kernels.recompute import State
from hiergraph.trainer.kernels.rows import get, put, row_dtype
from hiergraph.trainer.kernels.workspace import borrow, thread_count


def gated_steps(
    h: Tensor,
    e: Tensor,
    graphs: Graphs,
    maps: Sequence[tuple[Tensor, Tensor]],
    norms: Sequence[Tensor],
    gate_floor: float,
    final: bool,
) -> State:
    """Apply the layer `graphs.steps[g]` times to graph g. With `final`, `e` comes back as it was.

    `maps` are weights with their biases, and `norms` gains and biases, in `gated_step.py`'s order.
    """
    width, most, rows = h.shape[1], int(graphs.steps.max(initial=0)), e
    if final and most > 1 and gate_floor == 0:
        graphs, kept = without_sole_edges(graphs)
        rows = e if len(kept) == len(e) else e.index_select(0, torch.from_numpy(kept))
    parameters = (*_arranged(maps, norms), gate_floor, wants_pairs())

    def advance(group: Graphs, first: int, end: int, h: Tensor, e: Tensor) -> State:
        stretch = group._replace(steps=np.clip(group.steps - first, 0, end - first))
        is_taped = torch.is_grad_enabled()
        return _GatedSteps.apply(h, e, *parameters, stretch, final and end == most, is_taped)

    def step_bytes(group: Graphs) -> int:
        return int(record_size(group.ptr[-1], group.edge_ptr[-1])) * row_dtype(width).itemsize

    if most <= 1 or recompute.has_room(most, step_bytes(graphs)):
        new_h, new_e = advance(graphs, 0, most, h, rows)
    else:  # a graph for each thread leaves room for the most steps
        groups = list(in_groups(graphs, thread_count()))
        vertices = h.split([group.ptr[-1] for group in groups])
        edges = rows.split([group.edge_ptr[-1] for group in groups])
        results = []
        for group, *state in zip(groups, vertices, edges, strict=True):
            stretches = (partial(advance, group), 0, most, step_bytes(group))
            results.append(
                recompute.redone(partial(recompute.in_bounded_memory, *stretches), *state)
            )
        new_h, new_e = map(torch.cat, zip(*results, strict=True))
    return new_h, e if final else new_e


def _arranged(maps: Sequence[tuple[Tensor, Tensor]], norms: Sequence[Tensor]) -> State:
    """The weights and vectors, with the maps that make the scores centred over their outputs."""
    weights, biases = (torch.stack(each) for each in zip(*maps, strict=True))
    scoring, bias = weights[TARGET:], biases[TARGET:].sum(0)
    vectors = [*biases[:TARGET], bias - bias.mean(), torch.zeros_like(bias), *norms]
    weights = torch.cat([weights[:TARGET], scoring - scoring.mean(1, keepdim=True)])
    return weights, padded(torch.stack(vectors))


class _GatedSteps(torch.autograd.Function):
    """With `final`, the last step updates no edges, and none are returned."""

    @staticmethod
    def forward(
        ctx: Any,
        h: Tensor,
        e: Tensor,
        weights: Tensor,
        vectors: Tensor,
        gate_floor: float,
        paired: bool,
        graphs: Graphs,
        final: bool,
        is_taped: bool,
    ) -> State:
        width, dtype = weights.shape[1], row_dtype(weights.shape[1])
        h, e = untrimmed(h), untrimmed(e)
        sizes = record_size(np.diff(graphs.ptr), np.diff(graphs.edge_ptr))
        cuts = _share_out(sizes * graphs.steps, thread_count())
        if is_taped:
            offsets, strides = np.append(0, np.cumsum(sizes * graphs.steps)), sizes
        else:  # each thread rewrites one record
            threads = np.repeat(np.arange(len(cuts)), [*np.diff(cuts), 1])
            offsets, strides = threads * sizes.max(initial=0), np.zeros_like(sizes)
        tape = borrow(offsets[-1], dtype), borrow(MOMENTS * offsets[-1], np.dtype("f4"))
        out = h.new_empty(h.shape), e.new_empty(e.shape)
        settings = np.float32(1 / width), np.float32(gate_floor), paired
        layer = as_factors(weights.mT, paired), rows_of(vectors, dtype), *settings
        state, result = ((rows_of(a, dtype), rows_of(b, dtype)) for a, b in ((h, e), out))
        layout = (graphs, (offsets, strides), cuts, final)
        _forward(state, result, layer, tape, _scratch(graphs, cuts, dtype), *layout)
        # As saved tensors, the tape is released by the backward pass, not with the output.
        records = (torch.from_numpy(array.view(np.float32)) for array in tape)
        ctx.save_for_backward(h, e, weights, vectors, *records, *out * int(graphs.steps.max() > 1))
        ctx.settings, ctx.layout = settings, layout
        return trimmed(out[0], width), e.new_empty(0, width) if final else trimmed(out[1], width)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, *after: Tensor) -> tuple[Tensor | None, ...]:
        h, e, weights, vectors, records, moments, *out = ctx.saved_tensors
        (graphs, _, cuts, _), width = ctx.layout, weights.shape[1]
        dtype, threads = row_dtype(width), len(cuts) - 1
        shares = h.new_zeros(threads, 5, width, h.shape[1]), h.new_zeros(threads, *vectors.shape)
        grads, rewound = (h.new_empty(h.shape), e.new_empty(e.shape)), [x.clone() for x in out]
        pairs = ((h, e), rewound or (h, e), map(untrimmed, after), grads, shares)
        arguments: Any = (
            *((rows_of(a, dtype), rows_of(b, dtype)) for a, b in pairs),
            (as_factors(weights, ctx.settings[-1]), rows_of(vectors, dtype), *ctx.settings),
            (records.numpy().view(dtype), moments.numpy()),
            _scratch(graphs, cuts, dtype),
            *ctx.layout,
        )
        _backward(*arguments)
        grad_layer = shares[0].sum(0)[..., :width].mT, shares[1].sum(0)
        return *(trimmed(grad, width) for grad in grads), *grad_layer, *[None] * 5


def _scratch(graphs: Graphs, cuts: np.ndarray, dtype: np.dtype) -> np.ndarray:
    size = scratch_size(int(np.diff(graphs.ptr).max()))
    return rows_of(torch.empty(len(cuts) - 1, size, dtype.itemsize // 4), dtype)


def _share_out(costs: np.ndarray, threads: int) -> np.ndarray:
    """Cut the graphs into runs of equal cost. Fixed runs keep the order of the sums."""
    middles = np.cumsum(costs) - costs / 2
    inner = np.searchsorted(middles, np.arange(1, threads) * costs.sum() / threads)
    return np.unique([0, *inner, len(costs)])


@parallel
def _forward(
    state: Any,
    out: Any,
    layer: Any,
    tape: Any,
    scratch: np.ndarray,
    graphs: Graphs,
    places: Any,
    cuts: np.ndarray,
    final: bool,
) -> None:
    for thread in prange(len(cuts) - 1):
        for at in range(cuts[thread], cuts[thread + 1]):
            _graph_forward(at, state, out, layer, tape, scratch[thread], graphs, places, final)


@parallel
def _backward(
    state: Any,
    rewound: Any,
    after: Any,
    grads: Any,
    shares: Any,
    layer: Any,
    tape: Any,
    scratch: np.ndarray,
    graphs: Graphs,
    places: Any,
    cuts: np.ndarray,
    final: bool,
) -> None:
    for thread in prange(len(cuts) - 1):
        for at in range(cuts[thread], cuts[thread + 1]):
            own = shares[0][thread], shares[1][thread], scratch[thread]
            _graph_backward(
                at, state, rewound, after, grads, own, layer, tape, graphs, places, final
            )


@helper
def _graph_forward(
    number: int,
    state: Any,
    out: Any,
    layer: Any,
    tape: Any,
    scratch: np.ndarray,
    graphs: Graphs,
    places: Any,
    final: bool,
) -> None:
    graph, steps = _one_graph(graphs, number), graphs.steps[number]
    state, out = _rows(state, graphs, number), _rows(out, graphs, number)
    if steps == 0:
        _copy(out[0], state[0])
        _copy(out[1], state[1])
    for step in range(steps):
        record, updates_edges = _record(tape, places, number, step), step + final < steps
        step_forward(
            out if step else state, out, record, graph, Layer(*layer), scratch, updates_edges
        )


@helper
def _graph_backward(
    number: int,
    state: Any,
    rewound: Any,
    after: Any,
    grads: Any,
    own: Any,
    layer: Any,
    tape: Any,
    graphs: Graphs,
    places: Any,
    final: bool,
) -> None:
    graph, steps = _one_graph(graphs, number), graphs.steps[number]
    state, rewound = _rows(state, graphs, number), _rows(rewound, graphs, number)
    after, grads = _rows(after, graphs, number), _rows(grads, graphs, number)
    if steps == 0:
        _copy(grads[0], after[0])
        _copy(grads[1], after[1])
    for step in range(steps - 1, -1, -1):
        step_backward(
            rewound if step else state,
            (after if step == steps - 1 else grads, grads),
            _record(tape, places, number, step),
            _record(tape, places, number, step - 1 if step else steps)[0],
            graph,
            Layer(*layer),
            own[:2],
            own[2],
            step + final < steps,
            step > 0,
        )


@inlined
def _one_graph(graphs: Graphs, number: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
    """Its sources, targets and sole sources, and the first vertex that is a target."""
    edges = slice(graphs.edge_ptr[number], graphs.edge_ptr[number + 1])
    sole_sources = graphs.sole_sources[graphs.ptr[number] : graphs.ptr[number + 1]]
    first_target = len(sole_sources)
    for target in graphs.targets[edges]:
        first_target = min(first_target, target)
    return graphs.sources[edges], graphs.targets[edges], sole_sources, first_target


@inlined
def _rows(state: Any, graphs: Graphs, number: int) -> tuple[np.ndarray, np.ndarray]:
    (h, e), ptr, edge_ptr = state, graphs.ptr, graphs.edge_ptr
    return h[ptr[number] : ptr[number + 1]], e[edge_ptr[number] : edge_ptr[number + 1]]


@inlined
def _record(tape: Any, places: Any, number: int, step: int) -> tuple[np.ndarray, np.ndarray]:
    at = places[0][number] + step * places[1][number]
    return tape[0][at:], tape[1][MOMENTS * at :]


@helper
def _copy(out: np.ndarray, rows: np.ndarray) -> None:
    """Rows that are missing count as 0."""
    for i in range(len(out)):
        put(out, i, 0.0)
    for i in range(len(rows)):
        put(out, i, get(rows, i))
