"""The instructions that make a product quick.

Two rows side by side share the vector in which both end, so 70 columns take 4.5 vectors, not 5.
And where the processor has bfloat16, a lane holds a pair of factors and multiplies both at once.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic

from hiergraph.pipeline.jit import processor_has
from hiergraph.trainer.kernels.rows import (
    SHORT,
    Row,
    geometry,
    join,
    lanewise,
    rounded_bits,
    split,
)

HAS_PAIRS = processor_has("avx512bf16")
_INT = ir.IntType(32)


def _shuffle(builder: Any, a: Any, b: Any, a_half: int, b_half: int) -> Any:
    """One half of the vector `a`, then one half of `b`."""
    half = a.type.count // 2
    lanes = [start * half + lane for start in (a_half, 2 + b_half) for lane in range(half)]
    return builder.shuffle_vector(a, b, ir.VectorType(_INT, len(lanes))(lanes))


@intrinsic
def abreast(_: Any, rows: Any, a: Any, b: Any) -> Any:
    """Two tiles of `rows` as one value. A number stands for a tile that is full of it."""
    _, vectors, lanes = geometry(rows)
    shares = SHORT in rows.dtype.fields
    tile, both = Row(vectors, lanes), Row(2 * vectors - shares, lanes)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = split(context, builder, tile, values[1], a)
        second = split(context, builder, tile, values[2], b)
        half = int(not isinstance(b, Row))  # either half of a number will do, and a blend is quick
        shared = [_shuffle(builder, first.pop(), second.pop(), 0, half)] if shares else []
        return join(builder, both, first + shared + second)

    return both(rows, a, b), generate


@intrinsic
def apart(_: Any, both: Any) -> Any:
    """The two tiles that `abreast` joined."""
    whole, shares = divmod(both.vectors, 2)
    tile = Row(whole + shares, both.lanes)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vectors = split(context, builder, both, values[0], both)
        tiles = [vectors[:whole], vectors[whole + shares :]]
        for half in range(2 * shares):
            shared = vectors[whole]
            tiles[half].append(_shuffle(builder, shared, shared.type(None), half, 0))
        joined = [join(builder, tile, each) for each in tiles]
        return context.make_tuple(builder, signature.return_type, joined)

    return types.UniTuple(tile, 2)(both), generate


@intrinsic
def pair(_: Any, a: Any, b: Any) -> Any:
    """Round two rows to bfloat16, and keep a's in the low half of each lane and b's in the high."""

    def pack(builder: Any, a: Any, b: Any) -> Any:
        words = ir.VectorType(_INT, a.type.count)
        low, high = rounded_bits(builder, a), rounded_bits(builder, b)
        packed = builder.or_(builder.lshr(low, words(16)), builder.and_(high, words(-0x10000)))
        return builder.bitcast(packed, a.type)

    return lanewise(pack, a, b)


@intrinsic
def add_pair_products(_: Any, sums: Any, a: Any, b: Any) -> Any:
    """In each lane, `sums` plus the products of a's pair with b's. It needs `HAS_PAIRS`."""

    def multiply(builder: Any, sums: Any, a: Any, b: Any) -> Any:
        if not HAS_PAIRS or sums.type.count != 16:
            return sums.type(float("nan"))
        words = ir.VectorType(_INT, 16)
        kind = ir.FunctionType(sums.type, [sums.type, words, words])
        dot = get_or_insert_function(builder.module, kind, "llvm.x86.avx512bf16.dpbf16ps.512")
        return builder.call(dot, [sums, builder.bitcast(a, words), builder.bitcast(b, words)])

    return lanewise(multiply, sums, a, b)


@intrinsic
def prefetch(_: Any, rows: Any, i: Any) -> Any:
    """Start to bring row i into the second-level cache. It need not exist."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        byte = ir.IntType(8).as_pointer()
        start = builder.bitcast(context.make_array(rows)(context, builder, values[0]).data, byte)
        start = builder.gep(start, [builder.mul(values[1], values[1].type(rows.dtype.size))])
        kind = ir.FunctionType(ir.VoidType(), [byte, _INT, _INT, _INT])
        fetch = get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for line in range(0, rows.dtype.size, 64):
            builder.call(fetch, [builder.gep(start, [_INT(line)]), _INT(0), _INT(2), _INT(1)])
        return context.get_dummy_value()

    return types.none(rows, types.int64), generate


@intrinsic(prefer_literal=True)
def on_stack(_: Any, rows: Any, count: Any) -> Any:
    """A pointer to room for a constant `count` of rows like these, until the caller returns."""
    tiles, vectors, lanes = geometry(rows)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        with builder.goto_entry_block():
            room = builder.alloca(Row(tiles * vectors * count.literal_value, lanes).llvm())
        return builder.bitcast(room, context.get_value_type(signature.return_type))

    return types.CPointer(rows.dtype)(rows, count), generate
