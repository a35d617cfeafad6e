"""Small matrix products on the rows of `rows.py`."""

import numpy as np

from hiergraph.pipeline.jit import inlined, kernel
from hiergraph.trainer.kernels.rows import get_tile, lane, put_tile, tile_count

_INNER_BLOCK = 48  # rows of both factors that stay in the L1 cache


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

    These matrices fit in the cache, so unlike a BLAS it need not repack them. Past the end,
    the last row is repeated, which stores the same values twice.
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
