"""One GatedGCN step on one graph, forward and backward: equations 7 to 10 of the HGCIC paper.

A step leaves a record for its backward pass, and fetching it from memory is slow, so it is small.
Gates are recomputed. A step's input is not kept: it is the output less the update. The maps that
make the scores come centred over their outputs, so a score's norm has no mean to take.
"""

from typing import Any, NamedTuple

import numpy as np

from hiergraph.pipeline.jit import helper, inlined
from hiergraph.trainer.kernels.norms import add_update, inverse_deviation, update_backward
from hiergraph.trainer.kernels.products import add_transposed_product, product
from hiergraph.trainer.kernels.row_math import add_rows, add_to, add_to_tile, at_least, sigmoid
from hiergraph.trainer.kernels.rows import (
    get,
    get_tile,
    if_greater,
    put,
    put_tile,
    tile_count,
    total,
)

GATE_EPSILON = 1e-6
EDGE_BLOCK = 48
MOMENTS = 3  # numbers kept for each row of a record
# The five linear maps. The first three's biases stand at the same places among the vectors, with
# TARGET's standing for all of a score's. Each norm is a gain and then a bias.
OWN, MESSAGE, TARGET, SOURCE, EDGE = range(5)
ZERO, GATE_NORM, VERTEX_NORM, EDGE_NORM = 3, 4, 6, 8


class Layer(NamedTuple):
    weights: np.ndarray
    """For the backward pass, transposed."""
    vectors: np.ndarray
    share: np.float32
    """1 over the width."""
    gate_floor: np.float32
    paired: bool


def record_size(vertices: Any, edges: Any) -> Any:
    return 4 * vertices + edges


def scratch_size(vertices: int) -> int:
    return 2 * EDGE_BLOCK + EDGE * vertices


@inlined
def _four(rows: np.ndarray, n: int) -> tuple[np.ndarray, ...]:
    """Four runs of a row for each vertex, and the rest."""
    return rows[:n], rows[n : 2 * n], rows[2 * n : 3 * n], rows[3 * n : 4 * n], rows[4 * n :]


@inlined
def _edge_moments(moments: np.ndarray, n: int, m: int, first: int) -> tuple[np.ndarray, Any]:
    """From edge `first` on: the scores' inverse deviations, and the edge norm's moments."""
    at = 2 * n + first
    return moments[at:], (moments[at + m :], moments[at + 2 * m :])


@helper
def step_forward(
    state: Any, out: Any, tape: Any, graph: Any, layer: Layer, scratch: Any, updates_edges: bool
) -> None:
    """From `state` to `out`, which may be the same pair of vertex and edge rows."""
    (h, e), (record, moments), (sources, targets, sole_sources, first_target) = state, tape, graph
    weights, vectors, share, floor, paired = layer
    n, m = len(h), len(e)
    updates, messages, means, gates, scores = _four(record, n)
    at_target, at_source, _, _, active = _four(scratch, n)
    no_bias, bias = vectors[ZERO : ZERO + 1], vectors[TARGET : TARGET + 1]
    ahead = e, out[1], scores  # slices past an array's end stand for the next graph's rows
    product(updates, vectors[OWN : OWN + 1], h, weights[OWN], paired, (messages, out[0], h[n:]))
    product(
        messages, vectors[MESSAGE : MESSAGE + 1], h, weights[MESSAGE], paired, (means, gates, h[n:])
    )
    product(at_target[first_target:], bias, h[first_target:], weights[TARGET], paired, ahead)
    product(at_source, no_bias, h, weights[SOURCE], paired, ahead)
    for i in range(first_target, n):
        put(means, i, 0.0)
        put(gates, i, GATE_EPSILON)

    for first in range(0, m, EDGE_BLOCK):
        block = slice(first, min(first + EDGE_BLOCK, m))
        normals, into, out_of = scores[block], targets[block], sources[block]
        scales, edge_moments = _edge_moments(moments, n, m, first)
        ahead = e[block.stop :], out[1][block.stop :], scores[block.stop :]
        product(normals, no_bias, e[block], weights[EDGE], paired, ahead)
        for at in range(len(into)):
            score = get(normals, at) + get(at_target, into[at]) + get(at_source, out_of[at])
            put(normals, at, score)
            scales[at] = total(score * score)
        for at in range(len(into)):
            scales[at] = inverse_deviation(scales[at] * share)
        for tile in range(tile_count(h)):
            gain, shift = get_tile(vectors, GATE_NORM, tile), get_tile(vectors, GATE_NORM + 1, tile)
            for at in range(len(into)):
                normal = get_tile(normals, at, tile) * scales[at]
                activation = at_least(floor, normal * gain + shift)
                put_tile(normals, at, tile, normal)
                put_tile(active, at, tile, activation)
                gate = sigmoid(activation)
                add_to_tile(means, into[at], tile, gate * get_tile(messages, out_of[at], tile))
                add_to_tile(gates, into[at], tile, gate)
        if updates_edges:
            norm = vectors[EDGE_NORM:]
            add_update(out[1][block], e[block], active[: len(into)], edge_moments, norm, share)

    for i in range(n):
        if sole_sources[i] >= 0:
            add_to(updates, i, get(messages, sole_sources[i]))
        elif i >= first_target:
            put(gates, i, 1.0 / get(gates, i))
            put(means, i, get(means, i) * get(gates, i))
            add_to(updates, i, get(means, i))
    add_update(out[0], h, updates, (moments, moments[n:]), vectors[VERTEX_NORM:], share)


@helper
def step_backward(
    state: Any,
    grads: Any,
    tape: Any,
    upcoming: np.ndarray,
    graph: Any,
    layer: Layer,
    grad_layer: Any,
    scratch: np.ndarray,
    updates_edges: bool,
    rewinds: bool,
) -> None:
    """From the first pair in `grads`, the output's, to the second. It adds to `grad_layer`.

    `state` is the step's input or, with `rewinds`, its output, which is turned into its input.
    `upcoming` is the record to fetch for the next call.
    """
    (h, e), (record, moments), (sources, targets, sole_sources, first_target) = state, tape, graph
    (after_h, after_e), (grad_h, grad_e) = grads
    (transposed, vectors, share, _, paired), (grad_weights, grad_vectors) = layer, grad_layer
    n, m = len(h), len(e)
    updates, _, _, _, scores = _four(record, n)
    # The gradient of each vertex map's output, in the maps' order.
    to_own, to_message, to_target, to_source, spare = _four(scratch, n)
    norm, grad_norm, both = (
        vectors[VERTEX_NORM:],
        grad_vectors[VERTEX_NORM:],
        (moments, moments[n:]),
    )
    update_backward(to_own, after_h, updates, both, norm, grad_norm, share, h, rewinds)
    for i in range(n, EDGE * n):
        put(scratch, i, 0.0)
    for i in range(n):
        if sole_sources[i] >= 0:
            add_to(to_message, sole_sources[i], get(to_own, i))

    norm, grad_norm = vectors[EDGE_NORM:], grad_vectors[EDGE_NORM:]
    for first in range(0, m, EDGE_BLOCK):
        block = slice(first, min(first + EDGE_BLOCK, m))
        normals, into, out_of, edges = scores[block], targets[block], sources[block], e[block]
        scales, both = _edge_moments(moments, n, m, first)
        grad, active = spare[: len(into)], spare[EDGE_BLOCK : EDGE_BLOCK + len(into)]
        after = after_e[block] if updates_edges else vectors[ZERO : ZERO + 1]
        _activate(active, normals, layer)
        if updates_edges:
            update_backward(grad, after, active, both, norm, grad_norm, share, edges, rewinds)
        else:
            for at in range(len(into)):
                put(grad, at, 0.0)
        _gates_backward(
            grad, active, normals, (out_of, into), record, scratch, n, layer, grad_vectors
        )
        for at in range(len(into)):
            row, normal = get(grad, at), get(normals, at)
            row = (row - normal * (total(row * normal) * share)) * scales[at]
            put(grad, at, row)
            add_to(to_target, into[at], row)
            add_to(to_source, out_of[at], row)
        ahead = e[block.stop :], after_e[block.stop :], scores[block.stop :]
        product(grad_e[block], after, grad, transposed[EDGE], paired, ahead)
        add_transposed_product(grad_weights[EDGE], edges, grad, paired)

    for each in range(EDGE):
        rows = slice(first_target if each == TARGET else 0, n)
        grad, so_far = scratch[each * n :][rows], after_h if each == OWN else grad_h
        ahead = upcoming[each * n :], upcoming[4 * n :], (h, after_h, e, after_e)[each][max(n, m) :]
        product(grad_h[rows], so_far[rows], grad, transposed[each], paired, ahead)
        add_transposed_product(grad_weights[each], h[rows], grad, paired)
        if each != SOURCE:
            add_rows(grad_vectors, each, grad)


@inlined
def _activate(active: np.ndarray, normals: np.ndarray, layer: Layer) -> None:
    gain, shift = get(layer.vectors, GATE_NORM), get(layer.vectors, GATE_NORM + 1)
    for at in range(len(active)):
        put(active, at, at_least(layer.gate_floor, get(normals, at) * gain + shift))


@helper
def _gates_backward(
    grad: np.ndarray,
    active: np.ndarray,
    normals: np.ndarray,
    ends: Any,
    record: np.ndarray,
    scratch: np.ndarray,
    n: int,
    layer: Layer,
    grad_vectors: np.ndarray,
) -> None:
    """Add the gates' part to a block's gradient of `active`, and take it back to `normals`."""
    _, messages, means, inverse_gates, _ = _four(record, n)
    to_own, to_message, _, _, _ = _four(scratch, n)
    for tile in range(tile_count(grad)):
        gain = get_tile(layer.vectors, GATE_NORM, tile)
        to_gain = to_bias = gain * 0.0
        for at in range(len(grad)):
            j, i, activation = ends[0][at], ends[1][at], get_tile(active, at, tile)
            gate = sigmoid(activation)
            sent = get_tile(to_own, i, tile) * get_tile(inverse_gates, i, tile) * gate
            add_to_tile(to_message, j, tile, sent)
            surprise = get_tile(messages, j, tile) - get_tile(means, i, tile)
            row = get_tile(grad, at, tile) + (sent - sent * gate) * surprise
            row = if_greater(activation, layer.gate_floor, row, 0.0)
            to_gain, to_bias = to_gain + row * get_tile(normals, at, tile), to_bias + row
            put_tile(grad, at, tile, row * gain)
        add_to_tile(grad_vectors, GATE_NORM, tile, to_gain)
        add_to_tile(grad_vectors, GATE_NORM + 1, tile, to_bias)
