"""Activations and sums on the rows of `rows.py`."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from hiergraph.pipeline.jit import inlined
from hiergraph.trainer.kernels.rows import (
    get,
    get_tile,
    if_greater,
    lanewise,
    put,
    put_tile,
)

Row = Any


@intrinsic
def exp2(_: Any, row: Any) -> Any:
    """2 to the power of each lane, for lanes from -126 to 126, to within 2e-7."""

    def power(builder: Any, x: Any) -> Any:
        def repeated(value: float, kind: Any = x.type) -> Any:
            return kind([kind.element(value)] * kind.count)

        # Adding 1.5 x 2^23 rounds to a whole number, and leaves it in the low bits.
        shifted = builder.fadd(x, repeated(1.5 * 2**23))
        fraction = builder.fsub(x, builder.fsub(shifted, repeated(1.5 * 2**23)))
        series = repeated(_EXP2_SERIES[0])
        for coefficient in _EXP2_SERIES[1:]:
            series = builder.fmul(series, fraction, flags=("contract",))
            series = builder.fadd(series, repeated(coefficient), flags=("contract",))
        integers = ir.VectorType(ir.IntType(32), x.type.count)
        exponent = builder.shl(builder.bitcast(shifted, integers), repeated(23, integers))
        return builder.bitcast(builder.add(builder.bitcast(series, integers), exponent), x.type)

    return lanewise(power, row)


_EXP2_SERIES = (
    np.polynomial.Chebyshev.interpolate(np.exp2, 5, domain=(-0.5, 0.5))
    .convert(kind=np.polynomial.Polynomial)
    .coef[::-1]
    .tolist()
)


@inlined
def at_least(floor: Row, x: Row) -> Row:
    return if_greater(floor, x, floor, x)  # in this order a NaN passes through


@inlined
def sigmoid(x: Row) -> Row:
    """For x over -80."""
    return 1.0 / (1.0 + exp2(if_greater(x, 80.0, 80.0, x) * -1.4426950408889634))


@inlined
def gelu_and_slope(x: Row) -> tuple[Row, Row]:
    """GELU and its derivative, from Abramowitz and Stegun's 26.2.17, which is good to 1e-7."""
    bell = exp2(at_least(-100.0, x * x * -0.7213475204444817)) * 0.3989422804014327
    t = 1.0 / (1.0 + at_least(0.0 - x, x) * 0.2316419)
    series = (((t * 1.330274429 - 1.821255978) * t + 1.781477937) * t - 0.356563782) * t
    tail = (series + 0.319381530) * t * bell
    below = if_greater(x, 0.0, 1.0 - tail, tail)
    return x * below, below + x * bell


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
