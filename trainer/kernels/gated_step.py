"""One GatedGCN step on one graph, forward and backward: equations 7 to 10 of the HGCIC paper.

A step leaves a record of rows for its backward pass. Gates are not in it: recomputing one costs
less than fetching it from memory. Edges go through in blocks that fit the cache. A norm's sums are
taken in one loop and used in the next, so that no loop waits for its own square root.
"""

from typing import Any

import numpy as np

from hiergraph.pipeline.jit import inlined, kernel
from hiergraph.trainer.kernels.products import add_product, add_transposed_product, linear
from hiergraph.trainer.kernels.row_math import Row, add_to, add_to_tile, at_least, sigmoid
from hiergraph.trainer.kernels.rows import (
    get,
    get_tile,
    if_greater,
    lane,
    put,
    put_tile,
    tile_count,
    total,
)

GATE_EPSILON = 1e-6
NORM_EPSILON = 1e-5
EDGE_BLOCK = 96
# The five linear maps. Each one's bias stands at the same place among the vectors.
OWN, MESSAGE, TARGET, SOURCE, EDGE = range(5)
# The other vectors: each norm's gain, with its bias after it. Both are 0 in the padding.
GATE_NORM, VERTEX_NORM, EDGE_NORM = 5, 7, 9
GATE_FLOOR = 11
_ZERO = np.float32(0)


def record_size(vertices: np.ndarray, edges: np.ndarray) -> np.ndarray:
    return 5 * vertices + 2 * edges


@inlined
def scratch_size(vertices: int) -> int:
    return EDGE * vertices + EDGE_BLOCK


@inlined
def _unpack(record: np.ndarray, n: int, m: int) -> tuple[np.ndarray, ...]:
    """The step's input h and e, then scores, messages, updates, mean messages and 1 / gates."""
    rest = record[n + 2 * m :]
    inputs = record[:n], record[n : n + m], record[n + m : n + 2 * m]
    return (*inputs, rest[:n], rest[n : 2 * n], rest[2 * n : 3 * n], rest[3 * n : 4 * n])


@inlined
def _keep_moments(moments: np.ndarray, at: int, linear: Any, square: Any, share: Any) -> None:
    """A row's mean and inverse deviation, from its sum and its sum of squares."""
    mean = linear * share
    variance = max(square * share - mean * mean, _ZERO)
    moments[at, 0], moments[at, 1] = (
        mean,
        np.float32(1) / np.sqrt(variance + np.float32(NORM_EPSILON)),
    )


@inlined
def _normal(x: Row, moments: np.ndarray, at: int) -> Row:
    return (x - moments[at, 0]) * moments[at, 1]


@inlined
def _affine(normal: Row, vectors: np.ndarray, norm: int, tile: int) -> Row:
    return normal * get_tile(vectors, norm, tile) + get_tile(vectors, norm + 1, tile)


@inlined
def _floor(vectors: np.ndarray, norm: int) -> np.float32:
    return lane(vectors, GATE_FLOOR, 0) if norm == GATE_NORM else _ZERO


@inlined
def _activate(normal: Row, vectors: np.ndarray, norm: int, tile: int) -> Row:
    return at_least(_floor(vectors, norm), _affine(normal, vectors, norm, tile))


@inlined
def _activate_backward(
    grad: Row, normal: Row, vectors: np.ndarray, grad_vectors: np.ndarray, norm: int, tile: int
) -> Row:
    """From the gradient of `_activate(normal)` to that of `normal`."""
    grad = if_greater(_affine(normal, vectors, norm, tile), _floor(vectors, norm), grad, 0.0)
    add_to_tile(grad_vectors, norm, tile, grad * normal)
    add_to_tile(grad_vectors, norm + 1, tile, grad)
    return grad * get_tile(vectors, norm, tile)


@inlined
def _normal_backward(grad: Row, normal: Row, means: np.ndarray, at: int, scale: Any) -> Row:
    """`means[at]` holds the row's means of `grad` and of `grad * normal`."""
    return (grad - means[at, 0] - normal * means[at, 1]) * scale


@kernel
def step_forward(
    record: np.ndarray,
    moments: np.ndarray,
    following: np.ndarray,
    graph: tuple[int, np.ndarray, np.ndarray],
    weights: np.ndarray,
    vectors: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Fill in `record` and `moments` from the record's input, and write the next one's input."""
    n, sources, targets = graph
    m, share, tiles = len(sources), np.float32(1 / weights.shape[1]), tile_count(record)
    h, e, scores, messages, updates, means, gates = _unpack(record, n, m)
    linear(updates, h, weights[OWN], vectors[OWN:])
    linear(messages, h, weights[MESSAGE], vectors[MESSAGE:])
    linear(scratch[:n], h, weights[TARGET], vectors[TARGET:])
    linear(scratch[n : 2 * n], h, weights[SOURCE], vectors[SOURCE:])
    for i in range(n):
        put(means, i, 0.0)
        put(gates, i, GATE_EPSILON)

    for first in range(0, m, EDGE_BLOCK):
        end = min(first + EDGE_BLOCK, m)
        linear(scores[first:end], e[first:end], weights[EDGE], vectors[EDGE:])
        for edge in range(first, end):
            score = (
                get(scores, edge) + get(scratch, targets[edge]) + get(scratch, n + sources[edge])
            )
            put(scores, edge, score)
            _keep_moments(moments, edge, total(score), total(score * score), share)
        for edge in range(first, end):
            i, j, sum1, sum2 = targets[edge], sources[edge], _ZERO, _ZERO
            for tile in range(tiles):
                normal = _normal(get_tile(scores, edge, tile), moments, edge)
                active = _activate(normal, vectors, GATE_NORM, tile)
                sum1, sum2 = sum1 + total(active), sum2 + total(active * active)
                gate = sigmoid(active)
                add_to_tile(means, i, tile, gate * get_tile(messages, j, tile))
                add_to_tile(gates, i, tile, gate)
            _keep_moments(moments, m + edge, sum1, sum2, share)
        for edge in range(first, end):
            for tile in range(tiles):
                normal = _normal(get_tile(scores, edge, tile), moments, edge)
                normal = _normal(_activate(normal, vectors, GATE_NORM, tile), moments, m + edge)
                change = _activate(normal, vectors, EDGE_NORM, tile)
                put_tile(following, n + edge, tile, get_tile(e, edge, tile) + change)

    for i in range(n):
        put(gates, i, 1.0 / get(gates, i))
        put(means, i, get(means, i) * get(gates, i))
        update = get(updates, i) + get(means, i)
        put(updates, i, update)
        _keep_moments(moments, 2 * m + i, total(update), total(update * update), share)
    for i in range(n):
        for tile in range(tiles):
            normal = _normal(get_tile(updates, i, tile), moments, 2 * m + i)
            change = _activate(normal, vectors, VERTEX_NORM, tile)
            put_tile(following, i, tile, get_tile(h, i, tile) + change)


@kernel
def step_backward(
    record: np.ndarray,
    moments: np.ndarray,
    grad_state: np.ndarray,
    graph: tuple[int, np.ndarray, np.ndarray],
    parameters: tuple[np.ndarray, np.ndarray],
    grad_parameters: tuple[np.ndarray, np.ndarray],
    scratch: np.ndarray,
) -> None:
    """Take `grad_state` from the step's output to its input, and add to the parameters' grads.

    `scratch` gets the gradient of each vertex map's output, then that of a block's scores.
    """
    (n, sources, _), (transposed, vectors) = graph, parameters
    grad_weights, grad_vectors = grad_parameters
    m, share, tiles = len(sources), np.float32(1 / transposed.shape[1]), tile_count(record)
    h, e, _, _, updates, _, _ = _unpack(record, n, m)
    grad_means = np.empty((max(n, EDGE_BLOCK), 2), np.float32)

    for i in range(n):
        sum1, sum2 = _ZERO, _ZERO
        for tile in range(tiles):
            normal = _normal(get_tile(updates, i, tile), moments, 2 * m + i)
            grad = get_tile(grad_state, i, tile)
            grad = _activate_backward(grad, normal, vectors, grad_vectors, VERTEX_NORM, tile)
            put_tile(scratch, i, tile, grad)
            sum1, sum2 = sum1 + total(grad), sum2 + total(grad * normal)
        grad_means[i, 0], grad_means[i, 1] = sum1 * share, sum2 * share
    for i in range(n):
        normal, scale = _normal(get(updates, i), moments, 2 * m + i), moments[2 * m + i, 1]
        put(scratch, i, _normal_backward(get(scratch, i), normal, grad_means, i, scale))
        for linear_map in range(MESSAGE, EDGE):
            put(scratch, linear_map * n + i, 0.0)

    for first in range(0, m, EDGE_BLOCK):
        end = min(first + EDGE_BLOCK, m)
        grad_e, grad_scores = grad_state[n + first : n + end], scratch[EDGE * n :][: end - first]
        _edges_backward(
            first, record, moments, grad_e, graph, vectors, grad_vectors, scratch, grad_means, share
        )
        add_product(grad_e, grad_scores, transposed[EDGE])
        add_transposed_product(grad_weights[EDGE], e[first:end], grad_scores)

    for linear_map in range(EDGE):
        grad_mapped = scratch[linear_map * n : (linear_map + 1) * n]
        add_product(grad_state[:n], grad_mapped, transposed[linear_map])
        add_transposed_product(grad_weights[linear_map], h, grad_mapped)
        for i in range(n):
            add_to(grad_vectors, linear_map, get(grad_mapped, i))
    put(grad_vectors, EDGE, get(grad_vectors, TARGET))  # both biases add to every score


@kernel
def _edges_backward(
    first: int,
    record: np.ndarray,
    moments: np.ndarray,
    grad_e: np.ndarray,
    graph: tuple[int, np.ndarray, np.ndarray],
    vectors: np.ndarray,
    grad_vectors: np.ndarray,
    scratch: np.ndarray,
    grad_means: np.ndarray,
    share: np.float32,
) -> None:
    """A block of edges: back through the edge update, then the gate, then the gate's norm."""
    n, sources, targets = graph
    m, tiles = len(sources), tile_count(record)
    _, _, scores, messages, _, means, inverse_gates = _unpack(record, n, m)
    grad_scores = scratch[EDGE * n :]
    for at in range(len(grad_e)):
        edge, sum1, sum2 = first + at, _ZERO, _ZERO
        for tile in range(tiles):
            normal = _normal(get_tile(scores, edge, tile), moments, edge)
            normal = _normal(_activate(normal, vectors, GATE_NORM, tile), moments, m + edge)
            grad = get_tile(grad_e, at, tile)
            grad = _activate_backward(grad, normal, vectors, grad_vectors, EDGE_NORM, tile)
            put_tile(grad_scores, at, tile, grad)
            sum1, sum2 = sum1 + total(grad), sum2 + total(grad * normal)
        grad_means[at, 0], grad_means[at, 1] = sum1 * share, sum2 * share
    for at in range(len(grad_e)):
        edge, sum1, sum2 = first + at, _ZERO, _ZERO
        i, j, scale = targets[edge], sources[edge], moments[m + edge, 1]
        for tile in range(tiles):
            normal = _normal(get_tile(scores, edge, tile), moments, edge)
            active = _activate(normal, vectors, GATE_NORM, tile)
            gate = sigmoid(active)
            sent = get_tile(scratch, OWN * n + i, tile) * get_tile(inverse_gates, i, tile) * gate
            add_to_tile(scratch, MESSAGE * n + j, tile, sent)
            grad = sent * (get_tile(messages, j, tile) - get_tile(means, i, tile)) * (1.0 - gate)
            grad += _normal_backward(
                get_tile(grad_scores, at, tile),
                _normal(active, moments, m + edge),
                grad_means,
                at,
                scale,
            )
            grad = _activate_backward(grad, normal, vectors, grad_vectors, GATE_NORM, tile)
            put_tile(grad_scores, at, tile, grad)
            sum1, sum2 = sum1 + total(grad), sum2 + total(grad * normal)
        grad_means[at, 0], grad_means[at, 1] = sum1 * share, sum2 * share
    for at in range(len(grad_e)):
        edge = first + at
        normal = _normal(get(scores, edge), moments, edge)
        grad = _normal_backward(get(grad_scores, at), normal, grad_means, at, moments[edge, 1])
        put(grad_scores, at, grad)
        add_to(scratch, TARGET * n + targets[edge], grad)
        add_to(scratch, SOURCE * n + sources[edge], grad)
