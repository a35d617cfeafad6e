"""A row of float32 as one Numba value, held in the processor's vector registers.

With it a kernel reads like its equation, `put(out, i, exp2(get(a, i) * gain + bias))`, and has no
inner loop or temporary. Kernels take 1-D arrays of `row_dtype(width)`: the width is then part of
the array's type, so each width is compiled, and cached, with its loops unrolled. A row is padded
to whole tiles, the pieces that a matrix product keeps in registers.
"""

import operator
from collections.abc import Callable
from functools import cache, partial, reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic, models, overload, register_model

from hiergraph.pipeline.jit import processor_has

LANES = 16 if processor_has("avx512f") else 8
SHORT = "short"
"""The field of a row that is one tile, whose last vector is at least half padding."""
_FLOAT, _INT = ir.FloatType(), ir.IntType(32)


@cache
def row_dtype(width: int, lanes: int = LANES) -> np.dtype:
    """Four tiles of sums and their factors must fit in 16 (AVX2) or 32 (AVX-512) registers."""
    vectors = -(-width // lanes)
    sizes = (3, 2) if lanes == 8 else (5, 4, 3)
    per_tile = min(sizes, key=lambda size: -vectors % size)
    is_short = vectors == per_tile and width <= vectors * lanes - lanes // 2
    shape = (-(-vectors // per_tile), per_tile, lanes)
    return np.dtype([(SHORT if is_short else "lanes", np.float32, shape)])


def as_rows(array: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """View a C-ordered float32 array, whose last axis is already padded, as rows."""
    return array.view(dtype)[..., 0]


STRIP_WIDTH = 16
STRIP = np.dtype([("lanes", np.float32, (1, STRIP_WIDTH // LANES, LANES))])
"""For kernels that treat each column alike: a row of any width is then several short ones."""
BFLOAT16_STRIP = np.dtype([("lanes", np.int16, STRIP["lanes"].shape)])
"""`get` widens it to float32, and `put` rounds."""


class Row(types.Type):
    def __init__(self, vectors: int, lanes: int) -> None:
        self.vectors, self.lanes = vectors, lanes
        super().__init__(f"Row({vectors} x {lanes})")

    def llvm(self) -> ir.ArrayType:
        return ir.ArrayType(ir.VectorType(_FLOAT, self.lanes), self.vectors)


@register_model(Row)
class _RowModel(models.PrimitiveModel):
    def __init__(self, manager: Any, row: Row) -> None:
        super().__init__(manager, row, row.llvm())


def geometry(rows: Any) -> tuple[int, int, int]:
    """Tiles in a row, vectors in a tile, and lanes in a vector."""
    ((_, tiles),) = rows.dtype.members
    return tiles.shape


def _stored_type(rows: Any) -> ir.Type:
    ((_, tiles),) = rows.dtype.members
    return _FLOAT if tiles.dtype == types.float32 else ir.IntType(16)


def rounded_bits(builder: Any, vector: Any) -> Any:
    """Whole numbers whose upper halves are the nearest bfloat16s."""
    words = ir.VectorType(_INT, vector.type.count)
    return builder.add(builder.bitcast(vector, words), words(0x8000))


def _load(builder: Any, pointer: Any, kind: ir.VectorType) -> Any:
    vector = builder.load(builder.bitcast(pointer, kind.as_pointer()), align=2)
    if kind.element == _FLOAT:
        return vector
    words = ir.VectorType(_INT, kind.count)
    widened = builder.shl(builder.zext(vector, words), words(16))
    return builder.bitcast(widened, ir.VectorType(_FLOAT, kind.count))


def _store(builder: Any, pointer: Any, kind: ir.VectorType, vector: Any) -> None:
    if kind.element != _FLOAT:
        words = rounded_bits(builder, vector)
        vector = builder.trunc(builder.lshr(words, words.type(16)), kind)
    builder.store(vector, builder.bitcast(pointer, kind.as_pointer()), align=2)


def join(builder: Any, row: Row, vectors: list[Any]) -> Any:
    value = ir.Constant(row.llvm(), ir.Undefined)
    for position, vector in enumerate(vectors):
        value = builder.insert_value(value, vector, position)
    return value


def split(context: Any, builder: Any, row: Row, value: Any, kind: Any) -> list[Any]:
    """A row's vectors, or a number repeated to match them."""
    if isinstance(kind, Row):
        return [builder.extract_value(value, position) for position in range(row.vectors)]
    empty = ir.Constant(row.llvm().element, ir.Undefined)
    first = builder.insert_element(
        empty, context.cast(builder, value, kind, types.float32), _INT(0)
    )
    return [
        builder.shuffle_vector(first, empty, ir.VectorType(_INT, row.lanes)(None))
    ] * row.vectors


def _address(context: Any, builder: Any, signature: Any, values: Any, step: int) -> Any:
    """For the arguments (rows, i[, j], ...): the float that is `j * step` into row i."""
    kinds = signature.args
    data = context.make_array(kinds[0])(context, builder, values[0]).data
    pointer = builder.bitcast(data, _stored_type(kinds[0]).as_pointer())
    strides = (int(np.prod(geometry(kinds[0]))), step)
    for value, kind, stride in zip(values[1:], kinds[1:], strides, strict=False):
        if stride:
            index = context.cast(builder, value, kind, types.int64)
            pointer = builder.gep(pointer, [builder.mul(index, index.type(stride))], inbounds=True)
    return pointer


def _transfer(rows: Any, indices: tuple[Any, ...], stored: Any = None) -> Any:
    """Load or store a whole row, given one index, or one tile of it, given two."""
    tiles, vectors, lanes = geometry(rows)
    is_tile = len(indices) == 2
    row = Row(vectors if is_tile else tiles * vectors, lanes)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        start = _address(context, builder, signature, values, vectors * lanes * is_tile)
        pointers = [builder.gep(start, [_INT(at * lanes)]) for at in range(row.vectors)]
        kind = ir.VectorType(_stored_type(rows), lanes)
        if stored is None:
            return join(builder, row, [_load(builder, pointer, kind) for pointer in pointers])
        pieces = split(context, builder, row, values[-1], stored)
        for vector, pointer in zip(pieces, pointers, strict=True):
            _store(builder, pointer, kind, vector)
        return context.get_dummy_value()

    return row(rows, *indices) if stored is None else types.none(rows, *indices, stored), generate


@intrinsic
def get(_: Any, rows: Any, i: Any) -> Any:
    return _transfer(rows, (i,))


@intrinsic
def put(_: Any, rows: Any, i: Any, value: Any) -> Any:
    """Store a row, or a number in every lane."""
    return _transfer(rows, (i,), value)


@intrinsic
def get_tile(_: Any, rows: Any, i: Any, tile: Any) -> Any:
    return _transfer(rows, (i, tile))


@intrinsic
def put_tile(_: Any, rows: Any, i: Any, tile: Any, value: Any) -> Any:
    return _transfer(rows, (i, tile), value)


@intrinsic
def lane(_: Any, rows: Any, i: Any, column: Any) -> Any:
    """One number. `column` may run on into later rows."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values, 1))

    return types.float32(rows, i, column), generate


@intrinsic
def tile_count(_: Any, rows: Any) -> Any:
    return types.int64(rows), lambda *_: ir.IntType(64)(geometry(rows)[0])


@intrinsic
def total(_: Any, row: Any) -> Any:
    """The sum of the lanes."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vectors = split(context, builder, row, values[0], row)
        # Two chains, since each addition must wait for the one before.
        add_two = partial(builder.fadd, flags=("contract",))
        halves = [reduce(add_two, vectors[start::2]) for start in range(min(row.vectors, 2))]
        vector = reduce(builder.fadd, halves)
        kind = ir.FunctionType(_FLOAT, [_FLOAT, vector.type])
        name = f"llvm.vector.reduce.fadd.v{row.lanes}f32"
        add = get_or_insert_function(builder.module, kind, name)
        return builder.call(add, [_FLOAT(-0.0), vector], fastmath=("reassoc",))

    return types.float32(row), generate


def lanewise(operation: Callable[..., Any], *kinds: Any) -> Any:
    """Apply `operation(builder, *vectors)` along rows. Any argument but one may be a number."""
    row = next(kind for kind in kinds if isinstance(kind, Row))

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = [split(context, builder, row, *pair) for pair in zip(values, kinds, strict=True)]
        return join(builder, row, [operation(builder, *v) for v in zip(*operands, strict=True)])

    return row(*kinds), generate


@intrinsic
def if_greater(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """Lane by lane, `then if a > b else otherwise`."""

    def choose(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", a, b), then, otherwise)

    return lanewise(choose, a, b, then, otherwise)


def _define_arithmetic(instruction: str, *operators: Any) -> None:
    @intrinsic
    def apply(_: Any, a: Any, b: Any) -> Any:
        # "contract" lets a product and a sum become one fused instruction.
        return lanewise(
            lambda builder, a, b: getattr(builder, instruction)(a, b, flags=("contract",)), a, b
        )

    def implement(a, b):  # type: ignore[no-untyped-def]  # Numba compares the two signatures
        return (lambda a, b: apply(a, b)) if isinstance(a, Row) or isinstance(b, Row) else None

    for function in operators:
        overload(function, jit_options={"forceinline": True})(implement)


_define_arithmetic("fadd", operator.add, operator.iadd)
_define_arithmetic("fsub", operator.sub, operator.isub)
_define_arithmetic("fmul", operator.mul, operator.imul)
_define_arithmetic("fdiv", operator.truediv)
