"""A GatedGCN layer, repeated, as one torch operation for the CPU.

Each thread takes a graph through all of its steps before it starts the next. The graph's rows
and the shared weights then stay in that core's cache, and threads never wait for each other.
"""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor
from torch.nn.functional import pad

from hiergraph.pipeline.jit import kernel, parallel
from hiergraph.trainer.kernels.gated_step import (
    record_size,
    scratch_size,
    step_backward,
    step_forward,
)
from hiergraph.trainer.kernels.rows import as_rows, put, row_dtype
from hiergraph.trainer.kernels.workspace import as_array, borrow, thread_count

TAPE_BYTES = 2**31
_WIDEST = 512  # rows are unrolled, so wider ones would take minutes to compile


def lay_out(
    h: Tensor, e: Tensor, edge_index: Tensor, ptr: Tensor, steps: Tensor
) -> tuple[np.ndarray, ...] | None:
    """The kernel checks no bounds: None unless edges come graph by graph and stay inside."""
    fits = e.shape == (edge_index.shape[1], h.shape[1]) and len(steps) == len(ptr) - 1
    if not fits or len(h) != ptr[-1] or h.shape[1] > _WIDEST:
        return None
    (source, target), starts = as_array(edge_index), as_array(ptr)
    edge_ptr = np.searchsorted(target, starts)  # sound only if the check below holds
    counts = np.diff(edge_ptr)
    if counts.min() < 0 or counts.sum() != len(target):
        return None
    first, end = np.repeat(starts[:-1], counts), np.repeat(starts[1:], counts)
    inside = all(((first <= ends) & (ends < end)).all() for ends in (source, target))
    return (as_array(edge_index), starts, edge_ptr, as_array(steps)) if inside else None


def gated_steps(
    h: Tensor, e: Tensor, weights: Tensor, vectors: Tensor, graphs: tuple[np.ndarray, ...]
) -> tuple[Tensor, Tensor]:
    inputs = (h, e, weights, vectors)
    keep_records = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in inputs)
    return _GatedSteps.apply(*inputs, graphs, keep_records)


class _GatedSteps(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        h: Tensor,
        e: Tensor,
        weights: Tensor,
        vectors: Tensor,
        graphs: tuple[np.ndarray, ...],
        keep_records: bool,
    ) -> tuple[Tensor, Tensor]:
        _, ptr, edge_ptr, steps = graphs
        sizes = record_size(np.diff(ptr), np.diff(edge_ptr))
        cuts = _share_out(sizes * (steps + 1), thread_count())
        if keep_records:
            offsets, strides = np.cumsum([0, *(sizes * (steps + 1))]), sizes
        else:  # each thread rewrites one record
            threads = np.repeat(np.arange(len(cuts)), [*np.diff(cuts), 1])
            offsets, strides = threads * sizes.max(), np.zeros_like(sizes)
        dtype = row_dtype(h.shape[1])
        moments = borrow(2 * offsets[-1], np.dtype("f4")).reshape(-1, 2)
        tape = (borrow(offsets[-1], dtype), moments, offsets, strides)
        out_h, out_e = h.new_empty(h.shape), e.new_empty(e.shape)
        _forward(
            (as_array(h), as_array(e)),
            (out_h.numpy(), out_e.numpy()),
            _padded(weights.mT, dtype),
            _padded(vectors, dtype),
            graphs,
            tape,
            cuts,
        )
        if keep_records:
            # As saved tensors, the tape is released by the backward pass, not with the output.
            records = (torch.from_numpy(array.view(np.float32)) for array in tape[:2])
            ctx.save_for_backward(weights, vectors, *records)
            ctx.layout = (graphs, offsets, strides, cuts, dtype)
        return out_h, out_e

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad_h: Tensor, grad_e: Tensor) -> tuple[Tensor | None, ...]:
        weights, vectors, records, moments = ctx.saved_tensors
        graphs, offsets, strides, cuts, dtype = ctx.layout
        width, threads = grad_h.shape[1], len(cuts) - 1
        grad_weights = torch.zeros(threads, 5, width, dtype.itemsize // 4)
        grad_vectors = torch.zeros(threads, len(vectors), dtype.itemsize // 4)
        out_h, out_e = grad_h.new_empty(grad_h.shape), grad_e.new_empty(grad_e.shape)
        _backward(
            (as_array(grad_h), as_array(grad_e)),
            (out_h.numpy(), out_e.numpy()),
            _padded(weights, dtype),
            _padded(vectors, dtype),
            as_rows(grad_weights.numpy(), dtype),
            as_rows(grad_vectors.numpy(), dtype),
            graphs,
            (records.numpy().view(dtype), moments.numpy(), offsets, strides),
            cuts,
        )
        grads = grad_weights.sum(0)[..., :width].mT, grad_vectors.sum(0)[:, :width]
        return out_h, out_e, *grads, None, None


def _padded(tensor: Tensor, dtype: np.dtype) -> np.ndarray:
    return as_rows(as_array(pad(tensor, (0, dtype.itemsize // 4 - tensor.shape[-1]))), dtype)


def _share_out(costs: np.ndarray, threads: int) -> np.ndarray:
    """Cut the graphs into runs of equal cost. Fixed runs keep the order of the sums."""
    middles = np.cumsum(costs) - costs / 2
    inner = np.searchsorted(middles, np.arange(1, threads) * costs.sum() / threads)
    return np.unique([0, *inner, len(costs)])


@parallel
def _forward(
    state: Any, out: Any, weights: Any, vectors: Any, graphs: Any, tape: Any, cuts: np.ndarray
) -> None:
    for thread in prange(len(cuts) - 1):
        for graph in range(cuts[thread], cuts[thread + 1]):
            _graph_forward(graph, state, out, weights, vectors, graphs, tape)


@parallel
def _backward(
    grads: Any,
    out: Any,
    weights: np.ndarray,
    vectors: np.ndarray,
    grad_weights: np.ndarray,
    grad_vectors: np.ndarray,
    graphs: Any,
    tape: Any,
    cuts: np.ndarray,
) -> None:
    for thread in prange(len(cuts) - 1):
        for graph in range(cuts[thread], cuts[thread + 1]):
            own_grads = grad_weights[thread], grad_vectors[thread]
            _graph_backward(graph, grads, out, (weights, vectors), own_grads, graphs, tape)


@kernel
def _graph_forward(
    number: int, state: Any, out: Any, weights: Any, vectors: Any, graphs: Any, tape: Any
) -> None:
    spans, graph, steps = _one_graph(number, graphs)
    records, moments, offsets, strides = tape
    scratch = np.empty(scratch_size(graph[0]), records.dtype)
    at = offsets[number]
    _copy_in(records[at:], state, spans)
    for _ in range(steps):
        following = records[at + strides[number] :]
        step_forward(records[at:], moments[at:], following, graph, weights, vectors, scratch)
        at += strides[number]
    _copy_out(records[at:], out, spans)


@kernel
def _graph_backward(
    number: int, grads: Any, out: Any, parameters: Any, own_grads: Any, graphs: Any, tape: Any
) -> None:
    spans, graph, steps = _one_graph(number, graphs)
    records, moments, offsets, strides = tape
    scratch = np.empty(scratch_size(graph[0]), records.dtype)
    state = np.empty(graph[0] + len(graph[1]), records.dtype)
    _copy_in(state, grads, spans)
    for step in range(steps - 1, -1, -1):
        at = offsets[number] + step * strides[number]
        step_backward(records[at:], moments[at:], state, graph, parameters, own_grads, scratch)
    _copy_out(state, out, spans)


@kernel
def _one_graph(number: int, graphs: Any) -> tuple[Any, tuple[int, np.ndarray, np.ndarray], int]:
    """Its vertex and edge ranges in the batch; its size and edges on its own; and its steps."""
    edge_index, ptr, edge_ptr, steps = graphs
    (first, end), (start, stop) = spans = (
        (ptr[number], ptr[number + 1]),
        (edge_ptr[number], edge_ptr[number + 1]),
    )
    graph = end - first, edge_index[0, start:stop] - first, edge_index[1, start:stop] - first
    return spans, graph, steps[number]


@kernel
def _copy_in(rows: np.ndarray, arrays: Any, spans: Any) -> None:
    """Pad a graph's vertex features, then its edge features, into consecutive rows."""
    flat, padded, row = rows.view(np.float32), rows.itemsize // 4, 0
    for kind in range(2):
        for values in arrays[kind][spans[kind][0] : spans[kind][1]]:
            put(rows, row, 0.0)
            target = flat[row * padded :]
            for column in range(len(values)):
                target[column] = values[column]
            row += 1


@kernel
def _copy_out(rows: np.ndarray, arrays: Any, spans: Any) -> None:
    flat, padded, row = rows.view(np.float32), rows.itemsize // 4, 0
    for kind in range(2):
        for values in arrays[kind][spans[kind][0] : spans[kind][1]]:
            source = flat[row * padded :]
            for column in range(len(values)):
                values[column] = source[column]
            row += 1
