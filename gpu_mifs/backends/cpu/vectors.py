"""Vector operations that Numba does not find by itself, in portable LLVM IR.

LLVM lowers them to AVX-512, AVX2 or NEON, whichever the machine has. None checks bounds.
"""

from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

MASK_BITS = 64  # values that `equal_mask` compares
VECTOR_WORDS = 8  # words that `common_bits` takes at a time
TILE = 16  # rows and columns that `transpose_tile` moves

_I32, _I64 = ir.IntType(32), ir.IntType(64)


def has_vector_popcount() -> bool:
    features = binding.get_host_cpu_features()
    return bool(features.get("avx512vpopcntdq") or features.get("neon"))


def _address(context: Any, builder: Any, array_type: Any, array: Any, offset: Any) -> Any:
    return builder.gep(context.make_array(array_type)(context, builder, array).data, [offset])


def _load(builder: Any, address: Any, vector: Any) -> Any:
    return builder.load(builder.bitcast(address, vector.as_pointer()), align=1)


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _shuffle(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_I32, len(lanes)), lanes))


@intrinsic
def equal_mask(_: Any, array: Any, start: Any, value: Any) -> Any:
    """Bit i is set where array[start + i] == value."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(arguments[2].type, MASK_BITS)
        values = _load(builder, _address(context, builder, array, *arguments[:2]), vector)
        single = builder.insert_element(ir.Constant(vector, None), arguments[2], _I32(0))
        compare = builder.fcmp_ordered if isinstance(array.dtype, types.Float) else builder.icmp_unsigned
        return builder.bitcast(
            compare("==", values, _shuffle(builder, single, single, [0] * MASK_BITS)), _I64
        )

    return types.uint64(array, types.int64, array.dtype), generate


@intrinsic
def popcount(_: Any, word: Any) -> Any:
    return types.int64(types.uint64), lambda context, builder, signature, arguments: builder.ctpop(*arguments)


@intrinsic
def lowest_bit(_: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], cgutils.true_bit)

    return types.int64(types.uint64), generate


@intrinsic
def common_bits(_: Any, first: Any, first_start: Any, second: Any, second_start: Any, vectors: Any) -> Any:
    """The popcount of the `and` of two runs of words, each `vectors * VECTOR_WORDS` long."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(_I64, VECTOR_WORDS)
        runs = (
            _address(context, builder, first, *arguments[:2]),
            _address(context, builder, second, *arguments[2:4]),
        )
        total = cgutils.alloca_once(builder, vector)
        builder.store(ir.Constant(vector, None), total)
        with cgutils.for_range(builder, arguments[4]) as loop:
            offset = builder.mul(loop.index, _I64(VECTOR_WORDS))
            both = builder.and_(*(_load(builder, builder.gep(run, [offset]), vector) for run in runs))
            bits = _call(builder, f"llvm.ctpop.v{VECTOR_WORDS}i64", vector, both)
            builder.store(builder.add(builder.load(total), bits), total)
        return _call(builder, f"llvm.vector.reduce.add.v{VECTOR_WORDS}i64", _I64, builder.load(total))

    return types.int64(first, types.int64, second, types.int64, types.int64), generate


@intrinsic
def transpose_tile(_: Any, source: Any, row: Any, column: Any, target: Any) -> Any:
    """Copies a tile of `source`, from (row, column) on, to `target` transposed. Both have contiguous rows."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(context.get_data_type(source.dtype), TILE)

        def line(array_type: Any, array: Any, first: Any, step: int, start: Any) -> Any:
            view = context.make_array(array_type)(context, builder, array)
            place = [builder.add(first, _I64(step)), start]
            return cgutils.get_item_pointer(context, builder, array_type, view, place)

        top, left = arguments[1:3]
        lines = [_load(builder, line(source, arguments[0], top, step, left), vector) for step in range(TILE)]
        half = TILE // 2
        halves = [[start + lane // 2 + TILE * (lane % 2) for lane in range(TILE)] for start in (0, half)]
        for _ in range(TILE.bit_length() - 1):  # interleaving log2(TILE) times transposes
            lines = [
                _shuffle(builder, lines[at], lines[at + half], lanes)
                for at in range(half)
                for lanes in halves
            ]
        for step, values in enumerate(lines):
            address = line(target, arguments[3], left, step, top)
            builder.store(values, builder.bitcast(address, vector.as_pointer()), align=1)
        return context.get_dummy_value()

    return types.void(source, types.int64, types.int64, target), generate


@intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = builder.bitcast(_address(context, builder, array, *arguments), cgutils.voidptr_t)
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, _I32(0), _I32(3), _I32(1))
        return context.get_dummy_value()

    return types.void(array, types.int64), generate


@intrinsic
def bits_of(_: Any, number: Any) -> Any:
    """The bits of a number as a 64-bit integer."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits = builder.bitcast(arguments[0], ir.IntType(number.bitwidth))
        return builder.zext(bits, _I64) if number.bitwidth < 64 else bits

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
            return builder.xor(key, _I64(-(2**63))) if number == types.uint64 else key
        bits = builder.bitcast(value, ir.IntType(width))
        magnitude = builder.and_(bits, bits.type(2 ** (width - 1) - 1))
        magnitude = builder.zext(magnitude, _I64) if width < 64 else magnitude
        magnitude = _call(builder, "llvm.usub.sat.i64", _I64, magnitude, arguments[1])
        return builder.select(builder.icmp_signed("<", bits, bits.type(0)), builder.neg(magnitude), magnitude)

    return types.int64(number, types.int64), generate
