"""Intrinsics for bits, tiles and keys, which Numba does not find by itself."""

from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from gpu_mifs.backends.cpu.llvm import I32, I64, address_of, call_llvm, compared, load_vector, shuffled

MASK_BITS = 64  # of a word, and so the values in a window
VECTOR_WORDS = 8  # words that `common_bits` takes at a time
VECTOR_ROWS = MASK_BITS * VECTOR_WORDS
TILE = 16  # rows and columns that `transpose_tile` moves


def has_vector_popcount() -> bool:
    features = binding.get_host_cpu_features()
    return bool(features.get("avx512vpopcntdq") or features.get("neon"))


def _choice_of(relation: str) -> Any:
    def choose(_: Any, first: Any, second: Any) -> Any:
        own = types.unliteral(first)

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return builder.select(compared(builder, own, relation, *arguments), *arguments)

        return own(own, own), generate

    return intrinsic(choose)


# As `min` and `max`, in the type of the first argument. Numba would compile those as functions of their own.
lesser, greater = _choice_of("<"), _choice_of(">")


@intrinsic
def popcount(_: Any, word: Any) -> Any:
    return types.int64(types.uint64), lambda context, builder, signature, arguments: builder.ctpop(*arguments)


@intrinsic
def lowest_bit(_: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], cgutils.true_bit)

    return types.int64(types.uint64), generate


@intrinsic
def bit_length(_: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.sub(I64(64), builder.ctlz(arguments[0], cgutils.false_bit))

    return types.int64(types.uint64), generate


@intrinsic
def common_bits(_: Any, first: Any, first_start: Any, second: Any, second_start: Any, vectors: Any) -> Any:
    """The popcount of the `and` of two runs of words, each `vectors * VECTOR_WORDS` long."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(I64, VECTOR_WORDS)
        runs = (
            address_of(context, builder, first, *arguments[:2]),
            address_of(context, builder, second, *arguments[2:4]),
        )
        total = cgutils.alloca_once(builder, vector)
        builder.store(ir.Constant(vector, None), total)
        with cgutils.for_range(builder, arguments[4]) as loop:
            offset = builder.mul(loop.index, I64(VECTOR_WORDS))
            both = builder.and_(*(load_vector(builder, builder.gep(run, [offset]), vector) for run in runs))
            bits = call_llvm(builder, f"llvm.ctpop.v{VECTOR_WORDS}i64", vector, both)
            builder.store(builder.add(builder.load(total), bits), total)
        return call_llvm(builder, f"llvm.vector.reduce.add.v{VECTOR_WORDS}i64", I64, builder.load(total))

    return types.int64(first, types.int64, second, types.int64, types.int64), generate


@intrinsic
def transpose_tile(_: Any, source: Any, row: Any, column: Any, target: Any) -> Any:
    """Copies a tile of `source`, from (row, column) on, to `target` transposed. Both have contiguous rows."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(context.get_data_type(source.dtype), TILE)

        def line(array_type: Any, array: Any, first: Any, step: int, start: Any) -> Any:
            view = context.make_array(array_type)(context, builder, array)
            place = [builder.add(first, I64(step)), start]
            return cgutils.get_item_pointer(context, builder, array_type, view, place)

        top, left = arguments[1:3]
        lines = [
            load_vector(builder, line(source, arguments[0], top, step, left), vector) for step in range(TILE)
        ]
        half = TILE // 2
        halves = [[start + lane // 2 + TILE * (lane % 2) for lane in range(TILE)] for start in (0, half)]
        for _ in range(TILE.bit_length() - 1):  # interleaving log2(TILE) times transposes
            lines = [
                shuffled(builder, lines[at], lines[at + half], lanes)
                for at in range(half)
                for lanes in halves
            ]
        for step, values in enumerate(lines):
            address = line(target, arguments[3], left, step, top)
            builder.store(values, builder.bitcast(address, vector.as_pointer()), align=1)
        return context.get_dummy_value()

    return types.void(source, types.int64, types.int64, target), generate


def _prefetch_with(locality: int) -> Any:
    def prefetch(_: Any, array: Any, offset: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            address = builder.bitcast(address_of(context, builder, array, *arguments), cgutils.voidptr_t)
            call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), address, I32(0), I32(locality), I32(1))
            return context.get_dummy_value()

        return types.void(array, types.int64), generate

    return intrinsic(prefetch)


# (array, offset): asks for a value in the first-level cache, or only in the second.
prefetch, prefetch_far = _prefetch_with(3), _prefetch_with(2)


@intrinsic
def bits_of(_: Any, number: Any) -> Any:
    """The bits of a number as a 64-bit integer."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits = builder.bitcast(arguments[0], ir.IntType(number.bitwidth))
        return builder.zext(bits, I64) if number.bitwidth < 64 else bits

    return types.uint64(number), generate


@intrinsic
def ordered_key(_: Any, number: Any, floor: Any) -> Any:
    """An int64 that never falls as `number` rises.

    A float's key is its magnitude's bits less `floor`, signed. Taking off the smallest magnitude
    in use closes the gap of unused exponents between negative and positive values.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value, width = arguments[0], number.bitwidth
        if isinstance(number, types.Integer):
            key = context.cast(builder, value, number, types.int64)
            return builder.xor(key, I64(-(2**63))) if number == types.uint64 else key
        bits = builder.bitcast(value, ir.IntType(width))
        magnitude = builder.and_(bits, bits.type(2 ** (width - 1) - 1))
        magnitude = builder.zext(magnitude, I64) if width < 64 else magnitude
        magnitude = call_llvm(builder, "llvm.usub.sat.i64", I64, magnitude, arguments[1])
        return builder.select(builder.icmp_signed("<", bits, bits.type(0)), builder.neg(magnitude), magnitude)

    return types.int64(number, types.int64), generate
