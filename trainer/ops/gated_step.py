"""One GatedGCN step on one graph, forward and backward: equations 7 to 10 of the HGCIC paper.

A step leaves a record of rows for its backward pass. Gates are not in it: recomputing one costs
less than fetching it from memory. Edges are sorted by target, and `starts` marks each target's.
"""

import numpy as np

from hiergraph.pipeline.jit import inlined, kernel
from hiergraph.trainer.ops.row_math import (
    Row,
    add_product,
    add_to,
    add_transposed_product,
    linear,
    normalise,
    normalise_backward,
    relu,
    sigmoid_of_positive,
)
from hiergraph.trainer.ops.rows import get, if_greater, put

GATE_EPSILON = 1e-6
# The five linear maps. Each one's bias stands at the same place among the vectors.
OWN, MESSAGE, TARGET, SOURCE, EDGE = range(5)
# The other vectors: each norm's gain with its bias after it, and 1 in every lane but the padding.
GATE_NORM, VERTEX_NORM, EDGE_NORM, REAL = 5, 7, 9, 11


def record_size(vertices: np.ndarray, edges: np.ndarray) -> np.ndarray:
    return 5 * vertices + 2 * edges


@inlined
def state_of(record: np.ndarray, vertices: int, edges: int) -> tuple[np.ndarray, np.ndarray]:
    """A record starts with the step's input: the vertex rows, then the edge rows."""
    return record[:vertices], record[vertices : vertices + edges]


@inlined
def _saved_in(record: np.ndarray, n: int, m: int) -> tuple[np.ndarray, ...]:
    """Normalised scores, messages, normalised updates, mean messages, and 1 / total gates."""
    rest = record[n + 2 * m :]
    return record[n + m : n + 2 * m], rest[:n], rest[n : 2 * n], rest[2 * n : 3 * n], rest[3 * n :]


@inlined
def _activate(normal: Row, vectors: np.ndarray, norm: int) -> Row:
    return relu(normal * get(vectors, norm) + get(vectors, norm + 1))


@inlined
def _activate_backward(
    grad: Row, normal: Row, vectors: np.ndarray, grad_vectors: np.ndarray, norm: int
) -> Row:
    grad = if_greater(normal * get(vectors, norm) + get(vectors, norm + 1), 0.0, grad, 0.0)
    add_to(grad_vectors, norm, grad * normal)
    add_to(grad_vectors, norm + 1, grad)
    return grad * get(vectors, norm)


@kernel
def step_forward(
    record: np.ndarray,
    scales: np.ndarray,
    following: np.ndarray,
    sources: np.ndarray,
    starts: np.ndarray,
    weights: np.ndarray,
    vectors: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Fill in `record` and `scales` from the record's input, and write the next record's input."""
    n, m = len(starts) - 1, len(sources)
    share = np.float32(1 / weights.shape[1])
    h, e = state_of(record, n, m)
    next_h, next_e = state_of(following, n, m)
    scores, messages, updates, means, inverse_gates = _saved_in(record, n, m)
    as_target, as_source = scratch[:n], scratch[n : 2 * n]
    linear(updates, h, weights[OWN], vectors[OWN:])
    linear(messages, h, weights[MESSAGE], vectors[MESSAGE:])
    linear(as_target, h, weights[TARGET], vectors[TARGET:])
    linear(as_source, h, weights[SOURCE], vectors[SOURCE:])
    linear(scores, e, weights[EDGE], vectors[EDGE:])

    # Each stage has its own short loop, so that the processor overlaps one row with the next.
    for i in range(n):
        for edge in range(starts[i], starts[i + 1]):
            score = get(scores, edge) + get(as_target, i) + get(as_source, sources[edge])
            normal, scales[edge] = normalise(score, get(vectors, REAL), share)
            put(scores, edge, normal)
    for edge in range(m):
        score = _activate(get(scores, edge), vectors, GATE_NORM)
        normal, _ = normalise(score, get(vectors, REAL), share)
        put(next_e, edge, get(e, edge) + _activate(normal, vectors, EDGE_NORM))
    for i in range(n):
        put(means, i, 0.0)
        put(inverse_gates, i, GATE_EPSILON)
        for edge in range(starts[i], starts[i + 1]):
            gate = sigmoid_of_positive(_activate(get(scores, edge), vectors, GATE_NORM))
            add_to(means, i, gate * get(messages, sources[edge]))
            add_to(inverse_gates, i, gate)
    for i in range(n):
        put(inverse_gates, i, 1.0 / get(inverse_gates, i))
        put(means, i, get(means, i) * get(inverse_gates, i))
        normal, scales[m + i] = normalise(
            get(updates, i) + get(means, i), get(vectors, REAL), share
        )
        put(updates, i, normal)
        put(next_h, i, get(h, i) + _activate(normal, vectors, VERTEX_NORM))


@kernel
def step_backward(
    record: np.ndarray,
    scales: np.ndarray,
    grad_state: np.ndarray,
    sources: np.ndarray,
    starts: np.ndarray,
    transposed: np.ndarray,
    vectors: np.ndarray,
    grad_weights: np.ndarray,
    grad_vectors: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Take `grad_state` from the step's output to its input, and add to the parameters' grads."""
    n, m = len(starts) - 1, len(sources)
    share = np.float32(1 / transposed.shape[1])
    h, e = state_of(record, n, m)
    grad_h, grad_e = state_of(grad_state, n, m)
    scores, messages, updates, means, inverse_gates = _saved_in(record, n, m)
    grad_scores = scratch[EDGE * n : EDGE * n + m]  # after a block of n rows for each vertex map

    for i in range(n):
        grad = _activate_backward(
            get(grad_h, i), get(updates, i), vectors, grad_vectors, VERTEX_NORM
        )
        put(scratch, OWN * n + i, normalise_backward(grad, get(updates, i), scales[m + i], share))
        for linear_map in range(MESSAGE, EDGE):
            put(scratch, linear_map * n + i, 0.0)
    for edge in range(m):
        score = _activate(get(scores, edge), vectors, GATE_NORM)
        normal, scale = normalise(score, get(vectors, REAL), share)
        grad = _activate_backward(get(grad_e, edge), normal, vectors, grad_vectors, EDGE_NORM)
        put(grad_scores, edge, normalise_backward(grad, normal, scale, share))
    for i in range(n):
        for edge in range(starts[i], starts[i + 1]):
            j = sources[edge]
            gate = sigmoid_of_positive(_activate(get(scores, edge), vectors, GATE_NORM))
            grad_message = get(scratch, OWN * n + i) * get(inverse_gates, i) * gate
            add_to(scratch, MESSAGE * n + j, grad_message)
            add_to(
                grad_scores, edge, grad_message * (get(messages, j) - get(means, i)) * (1.0 - gate)
            )
    for i in range(n):
        for edge in range(starts[i], starts[i + 1]):
            normal = get(scores, edge)
            grad = _activate_backward(
                get(grad_scores, edge), normal, vectors, grad_vectors, GATE_NORM
            )
            grad = normalise_backward(grad, normal, scales[edge], share)
            put(grad_scores, edge, grad)
            add_to(scratch, TARGET * n + i, grad)
            add_to(scratch, SOURCE * n + sources[edge], grad)

    for linear_map in range(EDGE):
        grad_mapped = scratch[linear_map * n : (linear_map + 1) * n]
        add_product(grad_h, grad_mapped, transposed[linear_map])
        add_transposed_product(grad_weights[linear_map], h, grad_mapped)
        for i in range(n):
            add_to(grad_vectors, linear_map, get(grad_mapped, i))
    add_product(grad_e, grad_scores, transposed[EDGE])
    add_transposed_product(grad_weights[EDGE], e, grad_scores)
    put(grad_vectors, EDGE, get(grad_vectors, TARGET))  # both biases add to every score
