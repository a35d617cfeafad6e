"""Products with a LeakyReLU's slopes, which take two values, by the Four Russians' method.

A table holds every sum of five rows, so one addition does the work of five multiply-adds.
"""

from typing import Any

import numpy as np

from hiergraph.pipeline.jit import inlined, kernel
from hiergraph.trainer.kernels.row_math import Row, add_to
from hiergraph.trainer.kernels.rows import get, put

_BITS, _TABLES = 5, 10  # 20 KB of tables, which stay in the L1 cache
_ENTRIES, _BLOCK = 2**_BITS, _BITS * _TABLES
TABLE_STRIPS = _TABLES * _ENTRIES


@kernel
def add_sloped_product(
    out: Any, left: Any, positive: Any, leak: float, right: Any, rows: Any, scratch: Any
) -> None:
    """out += (left[:, None] * where(positive, 1, leak) * right) @ rows

    `out` and `rows` are flat arrays of strips. `scratch` has `TABLE_STRIPS + len(left)` of them.
    """
    words, strips = _pack(positive), len(out) // len(left)
    tables, sums = scratch, scratch[TABLE_STRIPS:]
    for table in range(_TABLES):
        put(tables, table * _ENTRIES, 0.0)
    for strip in range(strips):
        for i in range(len(left)):
            put(sums, i, 0.0)
        all_rows = get(sums, 0)
        for block in range(len(words)):
            for j in range(block * _BLOCK, min((block + 1) * _BLOCK, len(right))):
                row = get(rows, j * strips + strip) * right[j]
                _enter(tables, j - block * _BLOCK, row)
                all_rows += row
            _look_up(sums, tables, words[block])
        for i in range(len(left)):
            mixed = get(sums, i) * (1 - leak) + all_rows * leak
            add_to(out, i * strips + strip, mixed * left[i])


@kernel
def _pack(positive: np.ndarray) -> np.ndarray:
    """For each block of columns, each row's bits as one word."""
    words = np.zeros((-(-positive.shape[1] // _BLOCK), len(positive)), np.int64)
    for block in range(len(words)):
        for bit in range(min(_BLOCK, positive.shape[1] - block * _BLOCK)):
            column, word = positive[:, block * _BLOCK + bit], words[block]
            for i in range(len(word)):
                word[i] |= np.int64(column[i]) << bit
    return words


@inlined
def _enter(tables: np.ndarray, bit: int, row: Row) -> None:
    """Double a table: each sum so far, with the row added."""
    first, known = bit // _BITS * _ENTRIES, 1 << bit % _BITS
    for entry in range(first, first + known):
        put(tables, entry + known, get(tables, entry) + row)


@inlined
def _look_up(sums: np.ndarray, tables: np.ndarray, words: np.ndarray) -> None:
    for i in range(len(words)):
        total, word = get(sums, i), words[i]
        for table in range(_TABLES):
            total += get(tables, table * _ENTRIES + (word >> table * _BITS & _ENTRIES - 1))
        put(sums, i, total)
