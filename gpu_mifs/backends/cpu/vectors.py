"""Vector operations that Numba does not find by itself, in portable LLVM IR.

LLVM lowers them to AVX-512, AVX2 or NEON, whichever the machine has. None checks bounds.
"""

from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

MASK_BITS = 64  # values in a window, which is compared at once
VECTOR_WORDS = 8  # words that `common_bits` takes at a time
VECTOR_ROWS = MASK_BITS * VECTOR_WORDS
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


def _window(context: Any, builder: Any, array_type: Any, array: Any, start: Any) -> Any:
    vector = ir.VectorType(context.get_value_type(array_type.dtype), MASK_BITS)
    return _load(builder, _address(context, builder, array_type, array, start), vector)


def _repeated(builder: Any, value: Any) -> Any:
    single = builder.insert_element(ir.Constant(ir.VectorType(value.type, MASK_BITS), None), value, _I32(0))
    return _shuffle(builder, single, single, [0] * MASK_BITS)


def _compared(builder: Any, dtype: Any, relation: str, first: Any, second: Any) -> Any:
    if isinstance(dtype, types.Float):
        return builder.fcmp_ordered(relation, first, second)
    return (builder.icmp_signed if dtype.signed else builder.icmp_unsigned)(relation, first, second)


def _lanes(builder: Any, mask: Any) -> Any:
    return builder.bitcast(mask, ir.VectorType(ir.IntType(1), MASK_BITS))


def _mask_of(relation: str) -> Any:
    def mask(_: Any, array: Any, start: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            values, other = _window(context, builder, array, *arguments[:2]), _repeated(builder, arguments[2])
            return builder.bitcast(_compared(builder, array.dtype, relation, values, other), _I64)

        return types.uint64(array, types.int64, array.dtype), generate

    return intrinsic(mask)


# (array, start, value): bit i is set where array[start + i] == value, or < value.
equal_mask, less_mask = _mask_of("=="), _mask_of("<")


@intrinsic
def known_mask(_: Any, array: Any, start: Any) -> Any:
    """Bit i is set where array[start + i] is not NaN."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = _window(context, builder, array, *arguments)
        return builder.bitcast(_compared(builder, array.dtype, "==", values, values), _I64)

    return types.uint64(array, types.int64), generate


@intrinsic
def compare_with_cuts(_: Any, array: Any, start: Any, cuts: Any, presence: Any, out: Any, at: Any) -> Any:
    """out[at + i] gets the code of array[start + i], as `Cuts` defines it. There may be up to 254 cuts."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = _window(context, builder, array, *arguments[:2])
        own = context.make_array(cuts)(context, builder, arguments[2])
        lanes = ir.VectorType(ir.IntType(array.dtype.bitwidth), MASK_BITS)  # narrower ones would need packing
        present = _compared(builder, array.dtype, "!=", values, ir.Constant(values.type, None))
        total = cgutils.alloca_once_value(builder, ir.Constant(lanes, None))
        with cgutils.for_range(builder, own.nitems) as loop:
            cut = _repeated(builder, builder.load(builder.gep(own.data, [loop.index])))
            above = builder.zext(_compared(builder, array.dtype, ">", values, cut), lanes)
            builder.store(builder.add(builder.load(total), above), total)
        with builder.if_then(arguments[3]):
            builder.store(builder.zext(present, lanes), total)
        missing = _repeated(builder, builder.trunc(builder.add(own.nitems, _I64(1)), lanes.element))
        is_known = _compared(builder, array.dtype, "==", values, values)
        result = builder.select(is_known, builder.load(total), missing)
        resized = builder.zext if out.dtype.bitwidth > array.dtype.bitwidth else builder.trunc
        codes = resized(result, ir.VectorType(context.get_value_type(out.dtype), MASK_BITS))
        address = _address(context, builder, out, *arguments[4:])
        builder.store(codes, builder.bitcast(address, codes.type.as_pointer()), align=1)
        return context.get_dummy_value()

    return types.void(array, types.int64, cuts, types.boolean, out, types.int64), generate


def _extreme_of(relation: str) -> Any:
    def extreme(_: Any, array: Any, start: Any, mask: Any, filler: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            values = _window(context, builder, array, *arguments[:2])
            values = builder.select(_lanes(builder, arguments[2]), values, _repeated(builder, arguments[3]))
            while half := values.type.count // 2:
                low, high = (_shuffle(builder, values, values, [*range(at, at + half)]) for at in (0, half))
                values = builder.select(_compared(builder, array.dtype, relation, low, high), low, high)
            return builder.extract_element(values, _I32(0))

        return array.dtype(array, types.int64, types.uint64, array.dtype), generate

    return intrinsic(extreme)


# (array, start, mask, filler): the extreme of a window, with `filler` for each value whose bit is not set.
least_in, greatest_in = _extreme_of("<"), _extreme_of(">")


@intrinsic
def masked_sum(_: Any, array: Any, start: Any, mask: Any) -> Any:
    """The sum of the int32 array[start + i] whose bit i is set. No other is read."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(_I32, MASK_BITS)
        address = builder.bitcast(_address(context, builder, array, *arguments[:2]), vector.as_pointer())
        values = _call(
            builder, f"llvm.masked.load.v{MASK_BITS}i32.p0", vector,
            address, _I32(4), _lanes(builder, arguments[2]), ir.Constant(vector, None),
        )  # fmt: skip
        return _call(builder, f"llvm.vector.reduce.add.v{MASK_BITS}i32", _I32, values)

    return types.int32(array, types.int64, types.uint64), generate


def _choice_of(relation: str) -> Any:
    def choose(_: Any, first: Any, second: Any) -> Any:
        own = types.unliteral(first)

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return builder.select(_compared(builder, own, relation, *arguments), *arguments)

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
        return builder.sub(_I64(64), builder.ctlz(arguments[0], cgutils.false_bit))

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
