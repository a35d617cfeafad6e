"""Small matrix products on the rows of `rows.py`.

With `paired`, the factors are rounded to bfloat16 and the sums stay float32. Each row of a `weight`
then holds two of its rows, as `pair_rows` makes it.
"""

from typing import Any

import numpy as np
from numba import carray

from hiergraph.pipeline.jit import inlined, kernel
from hiergraph.trainer.kernels.packing import (
    abreast,
    add_pair_products,
    apart,
    on_stack,
    pair,
    prefetch,
)
from hiergraph.trainer.kernels.rows import get, get_tile, lane, put, put_tile, tile_count

_BLOCK, _HALF_BLOCK = 48, 24  # rows of both factors that stay in the L1 cache


@kernel
def product(out: Any, start: Any, x: Any, weight: Any, paired: bool, ahead: Any) -> None:
    """out = start + x weight. `start` may be `out`, or one row for all.

    `weight` has a row for each real column of x. Multiplying leaves memory idle, so as many rows
    of each array in the tuple `ahead` are fetched meanwhile.
    """
    step, floats = int(len(start) > 1), x.itemsize // 4
    if not paired:
        # Given a constant 1, LLVM unrolls and spills one of AVX2's sums, which halves the rate.
        _product(out, start, step, x, floats, min(len(x), 1), weight, False, ahead, 0)
        return
    rounded = carray(on_stack(x, _HALF_BLOCK), _HALF_BLOCK)
    for first in range(0, len(x), _BLOCK):
        _round(rounded.view(np.uint16), x[first : first + _BLOCK].view(np.uint32))
        block = out[first : first + _BLOCK]
        _product(
            block, start[first * step :], step, rounded, floats // 2, 1, weight, True, ahead, first
        )


@kernel
def add_transposed_product(out: Any, x: Any, y: Any, paired: bool) -> None:
    """out += x' y"""
    floats = x.itemsize // 4
    if not paired:
        for first in range(0, len(x), _BLOCK):
            _product(out, out, 1, x[first:], 1, floats, y[first : first + _BLOCK], False, None, 0)
        return
    left, right = carray(on_stack(x, _BLOCK), _BLOCK), carray(on_stack(y, _BLOCK), _BLOCK)
    for first in range(0, len(x), 2 * _BLOCK):
        pair_rows(left, x[first : first + 2 * _BLOCK])
        count = pair_rows(right, y[first : first + 2 * _BLOCK])
        _product(out, out, 1, left, 1, floats, right[:count], True, None, 0)


@kernel
def pair_rows(out: np.ndarray, rows: np.ndarray) -> int:
    """Rows 2i and 2i + 1 to row i of `out`, in bfloat16. Returns how many that makes."""
    for i in range(len(rows) // 2):
        put(out, i, pair(get(rows, 2 * i), get(rows, 2 * i + 1)))
    if len(rows) % 2:
        put(out, len(rows) // 2, pair(get(rows, len(rows) - 1), 0.0))
    return (len(rows) + 1) // 2


@inlined
def _round(halves: np.ndarray, words: np.ndarray) -> None:
    for at in range(len(words)):
        halves[at] = np.uint32(words[at] + np.uint32(0x8000)) >> np.uint32(16)


@inlined
def _product(
    out: np.ndarray,
    start: np.ndarray,
    start_step: int,
    left: np.ndarray,
    row_step: int,
    inner_step: int,
    right: np.ndarray,
    paired: bool,
    ahead: Any,
    first_ahead: int,
) -> None:
    """Four rows of a tile at once, so that each load feeds several multiplications.

    These matrices fit in the cache, so unlike a BLAS it need not repack them. Past the end,
    the last row is repeated, which stores the same values twice.
    """
    last = len(out) - 1
    for i0 in range(0, len(out), 4):
        i1, i2, i3 = min(i0 + 1, last), min(i0 + 2, last), min(i0 + 3, last)
        if ahead is not None:
            for rows in ahead:
                for i in range(4):
                    prefetch(rows, first_ahead + i0 + i)
        for tile in range(tile_count(out)):
            upper = _get_two(start, i0 * start_step, i1 * start_step, tile)
            lower = _get_two(start, i2 * start_step, i3 * start_step, tile)
            for k in range(len(right)):
                factor, at = _get_two(right, k, k, tile), k * inner_step
                above = _lanes(out, left, i0 * row_step + at, i1 * row_step + at)
                upper = _multiply_add(upper, factor, above, paired)
                below = _lanes(out, left, i2 * row_step + at, i3 * row_step + at)
                lower = _multiply_add(lower, factor, below, paired)
            _put_two(out, i0, i1, tile, upper)
            _put_two(out, i2, i3, tile, lower)


@inlined
def _multiply_add(sums: Any, a: Any, b: Any, paired: bool) -> Any:
    return add_pair_products(sums, a, b) if paired else sums + a * b


@inlined
def _lanes(like: np.ndarray, left: np.ndarray, first: int, second: int) -> Any:
    return abreast(like, lane(left, 0, first), lane(left, 0, second))


@inlined
def _get_two(rows: np.ndarray, i: int, j: int, tile: int) -> Any:
    return abreast(rows, get_tile(rows, i, tile), get_tile(rows, j, tile))


@inlined
def _put_two(rows: np.ndarray, i: int, j: int, tile: int, both: Any) -> None:
    first, second = apart(both)
    put_tile(rows, i, tile, first)
    put_tile(rows, j, tile, second)
