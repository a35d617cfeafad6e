"""Layer norm on blocks of rows, and the residual update that ends a GatedGCN step.

`moments` is each row's mean and each row's inverse deviation, and `share` is 1 over the width. A
norm is two rows of `vectors`, its gain and then its bias, both 0 in the padding.
"""

from typing import Any

import numpy as np

from hiergraph.pipeline.jit import helper, inlined
from hiergraph.trainer.kernels.row_math import add_to_tile, at_least
from hiergraph.trainer.kernels.rows import (
    get,
    get_tile,
    if_greater,
    put,
    put_tile,
    tile_count,
    total,
)

NORM_EPSILON = 1e-5


@inlined
def inverse_deviation(variance: np.float32) -> np.float32:
    return np.float32(1) / np.sqrt(max(variance, np.float32(0)) + np.float32(NORM_EPSILON))


@helper
def find_moments(x: np.ndarray, moments: Any, share: np.float32) -> None:
    """In two loops, so that no row waits for its own square root."""
    means, scales = moments
    for i in range(len(x)):
        row = get(x, i)
        means[i], scales[i] = total(row) * share, total(row * row) * share
    for i in range(len(x)):
        scales[i] = inverse_deviation(scales[i] - means[i] * means[i])


@helper
def normal_backward(grad: np.ndarray, x: np.ndarray, moments: Any, share: np.float32) -> None:
    """In place, from the gradient of the normalised rows to that of `x`."""
    means, scales = moments
    for i in range(len(x)):
        row, normal = get(grad, i), (get(x, i) - means[i]) * scales[i]
        put(
            grad, i, (row - total(row) * share - normal * (total(row * normal) * share)) * scales[i]
        )


@helper
def add_update(out: Any, state: Any, x: Any, moments: Any, norm: Any, share: np.float32) -> None:
    """out = state + relu(norm(x))"""
    find_moments(x, moments, share)
    means, scales = moments
    for tile in range(tile_count(x)):
        gain, bias = get_tile(norm, 0, tile), get_tile(norm, 1, tile)
        for i in range(len(x)):
            change = (get_tile(x, i, tile) - means[i]) * scales[i] * gain + bias
            put_tile(out, i, tile, get_tile(state, i, tile) + at_least(0.0, change))


@helper
def update_backward(
    grad_x: np.ndarray,
    grad_out: np.ndarray,
    x: np.ndarray,
    moments: Any,
    norm: np.ndarray,
    grad_norm: np.ndarray,
    share: np.float32,
    state: np.ndarray,
    rewinds: bool,
) -> None:
    """Back through `add_update`. With `rewinds`, the update is also taken off `state` again."""
    means, scales = moments
    for tile in range(tile_count(x)):
        gain, bias = get_tile(norm, 0, tile), get_tile(norm, 1, tile)
        to_gain = to_bias = gain * 0.0
        for i in range(len(x)):
            normal = (get_tile(x, i, tile) - means[i]) * scales[i]
            change = normal * gain + bias
            grad = if_greater(change, 0.0, get_tile(grad_out, i, tile), 0.0)
            to_gain, to_bias = to_gain + grad * normal, to_bias + grad
            put_tile(grad_x, i, tile, grad * gain)
            if rewinds:
                put_tile(state, i, tile, get_tile(state, i, tile) - at_least(0.0, change))
        add_to_tile(grad_norm, 0, tile, to_gain)
        add_to_tile(grad_norm, 1, tile, to_bias)
    normal_backward(grad_x, x, moments, share)
