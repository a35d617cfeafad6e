"""Activations and sums on the rows of `rows.py`."""

from typing import Any

import numpy as np

from hiergraph.pipeline.jit import inlined
from hiergraph.trainer.kernels.rows import (
    exp2,
    get,
    get_tile,
    if_greater,
    put,
    put_tile,
)

Row = Any


@inlined
def at_least(floor: Row, x: Row) -> Row:
    return if_greater(floor, x, floor, x)  # in this order a NaN passes through


@inlined
def sigmoid(x: Row) -> Row:
    """For x over -80."""
    return 1.0 / (1.0 + exp2(if_greater(x, 80.0, 80.0, x) * -1.4426950408889634))


@inlined
def add_to(rows: np.ndarray, i: int, value: Row) -> None:
    put(rows, i, get(rows, i) + value)


@inlined
def add_to_tile(rows: np.ndarray, i: int, tile: int, value: Row) -> None:
    put_tile(rows, i, tile, get_tile(rows, i, tile) + value)


@inlined
def add_rows(sums: np.ndarray, i: int, rows: np.ndarray) -> None:
    """Add all of `rows` to row i."""
    running = get(sums, i)
    for at in range(len(rows)):
        running += get(rows, at)
    put(sums, i, running)
