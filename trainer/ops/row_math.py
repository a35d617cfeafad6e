"""Activations, layer normalisation and matrix products on the rows of `rows.py`."""

from typing import Any

import numpy as np

from hiergraph.pipeline.jit import inlined, kernel
from hiergraph.trainer.ops.rows import (
    exp2,
    get,
    get_tile,
    if_greater,
    lane,
    put,
    put_tile,
    tile_count,
    total,
)

Row = Any
NORM_EPSILON = 1e-5
_INNER_BLOCK = 48  # rows of both factors that stay in the L1 cache


@inlined
def relu(x: Row) -> Row:
    return if_greater(0.0, x, 0.0, x)  # in this order a NaN passes through


@inlined
def sigmoid_of_positive(x: Row) -> Row:
    return 1.0 / (1.0 + exp2(if_greater(x, 80.0, 80.0, x) * -1.4426950408889634))


@inlined
def add_to(rows: np.ndarray, i: int, value: Row) -> None:
    put(rows, i, get(rows, i) + value)


@inlined
def normalise(x: Row, real: Row, share: np.float32) -> tuple[Row, np.float32]:
    """The row at mean 0 and variance 1, and its inverse deviation.

    `real` is 0 in the padding, where x must be 0 too, and `share` is 1 / width.
    """
    centred = x - real * (total(x) * share)
    scale = np.float32(1) / np.sqrt(total(centred * centred) * share + np.float32(NORM_EPSILON))
    return centred * scale, scale


@inlined
def normalise_backward(grad: Row, normal: Row, scale: np.float32, share: np.float32) -> Row:
    return (grad - total(grad) * share - normal * (total(grad * normal) * share)) * scale


@kernel
def linear(out: np.ndarray, x: np.ndarray, weight: np.ndarray, bias: np.ndarray) -> None:
    """out = x weight + bias[0]. `weight` has a row for each real column of x."""
    _product(out, bias, 0, x, x.itemsize // 4, 1, weight)


@kernel
def add_product(out: np.ndarray, x: np.ndarray, weight: np.ndarray) -> None:
    """out += x weight"""
    _product(out, out, 1, x, x.itemsize // 4, 1, weight)


@kernel
def add_transposed_product(out: np.ndarray, x: np.ndarray, y: np.ndarray) -> None:
    """out += x' y"""
    for start in range(0, len(x), _INNER_BLOCK):
        _product(out, out, 1, x[start:], 1, x.itemsize // 4, y[start : start + _INNER_BLOCK])


@inlined
def _product(
    out: np.ndarray,
    start: np.ndarray,
    start_step: int,
    left: np.ndarray,
    row_step: int,
    inner_step: int,
    right: np.ndarray,
) -> None:
    """Four rows of a tile at once, so that each load feeds several multiplications.

    These matrices fit in the cache, where a BLAS spends a third of its time repacking them. Past
    the end, the last row is repeated, which stores the same values twice.
    """
    last = len(out) - 1
    for i0 in range(0, len(out), 4):
        i1, i2, i3 = min(i0 + 1, last), min(i0 + 2, last), min(i0 + 3, last)
        for tile in range(tile_count(out)):
            sum0 = get_tile(start, i0 * start_step, tile)
            sum1 = get_tile(start, i1 * start_step, tile)
            sum2 = get_tile(start, i2 * start_step, tile)
            sum3 = get_tile(start, i3 * start_step, tile)
            for k in range(len(right)):
                factor = get_tile(right, k, tile)
                sum0 += factor * lane(left, 0, i0 * row_step + k * inner_step)
                sum1 += factor * lane(left, 0, i1 * row_step + k * inner_step)
                sum2 += factor * lane(left, 0, i2 * row_step + k * inner_step)
                sum3 += factor * lane(left, 0, i3 * row_step + k * inner_step)
            put_tile(out, i0, tile, sum0)
            put_tile(out, i1, tile, sum1)
            put_tile(out, i2, tile, sum2)
            put_tile(out, i3, tile, sum3)
