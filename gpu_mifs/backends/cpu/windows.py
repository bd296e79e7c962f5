"""Intrinsics on a window: 64 values that lie side by side, and a mask with a bit for each."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from gpu_mifs.backends.cpu.llvm import I32, I64, address_of, call_llvm, compared, load_vector, shuffled
from gpu_mifs.backends.cpu.vectors import MASK_BITS

_BYTES = ir.VectorType(ir.IntType(8), MASK_BITS)


def _window(context: Any, builder: Any, array_type: Any, array: Any, start: Any) -> Any:
    vector = ir.VectorType(context.get_value_type(array_type.dtype), MASK_BITS)
    return load_vector(builder, address_of(context, builder, array_type, array, start), vector)


def _repeated(builder: Any, value: Any) -> Any:
    single = builder.insert_element(ir.Constant(ir.VectorType(value.type, MASK_BITS), None), value, I32(0))
    return shuffled(builder, single, single, [0] * MASK_BITS)


def _lanes(builder: Any, mask: Any) -> Any:
    return builder.bitcast(mask, ir.VectorType(ir.IntType(1), MASK_BITS))


@intrinsic
def window_at(_: Any, array: Any, start: Any, stop: Any) -> Any:
    """Returns where a window begins, and a bit for each of its values that lies from `start` to `stop`.

    One that would stick out of `array` is moved back, so there must be at least one whole window in it.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        size, (start, stop) = context.make_array(array)(context, builder, arguments[0]).nitems, arguments[1:]
        first = call_llvm(builder, "llvm.smin.i64", I64, start, builder.sub(size, I64(MASK_BITS)))
        own = call_llvm(builder, "llvm.smin.i64", I64, builder.sub(stop, start), I64(MASK_BITS))
        mask = builder.lshr(I64(-1), builder.sub(I64(MASK_BITS), own))
        mask = builder.shl(mask, builder.sub(start, first))
        return context.make_tuple(builder, signature.return_type, [first, mask])

    return types.Tuple([types.int64, types.uint64])(array, types.int64, types.int64), generate


def _mask_of(relation: str) -> Any:
    def mask(_: Any, array: Any, start: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            values, other = _window(context, builder, array, *arguments[:2]), _repeated(builder, arguments[2])
            return builder.bitcast(compared(builder, array.dtype, relation, values, other), I64)

        return types.uint64(array, types.int64, array.dtype), generate

    return intrinsic(mask)


# (array, start, value): bit i is set where array[start + i] == value, or < value.
equal_mask, less_mask = _mask_of("=="), _mask_of("<")


@intrinsic
def known_mask(_: Any, array: Any, start: Any) -> Any:
    """Bit i is set where array[start + i] is not NaN."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = _window(context, builder, array, *arguments)
        return builder.bitcast(compared(builder, array.dtype, "==", values, values), I64)

    return types.uint64(array, types.int64), generate


@intrinsic
def fall_mask(_: Any, array: Any, start: Any, before: Any) -> Any:
    """Bit i is set where array[start + i] is no more than the value before it, which for i = 0 is given."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = _window(context, builder, array, *arguments[:2])
        earlier = shuffled(
            builder, values, _repeated(builder, arguments[2]), [MASK_BITS, *range(MASK_BITS - 1)]
        )
        return builder.bitcast(compared(builder, array.dtype, "<=", values, earlier), I64)

    return types.uint64(array, types.int64, array.dtype), generate


def _clipped_to_bytes(builder: Any, dtype: Any, values: Any) -> Any:
    for relation, end in ("<", 0), (">", 255):
        ends = ir.Constant(values.type, [end] * MASK_BITS)
        values = builder.select(compared(builder, dtype, relation, values, ends), ends, values)
    return builder.trunc(values, _BYTES)


def _cuts_below(builder: Any, dtype: Any, values: Any, cuts: Any) -> Any:
    """Counts, as bytes, the cuts below each value of a window."""
    total = cgutils.alloca_once_value(builder, ir.Constant(_BYTES, None))

    def add_up(own_type: Any, own: Any) -> None:
        with cgutils.for_range(builder, cuts.nitems) as loop:
            cut = builder.load(builder.gep(cuts.data, [loop.index]))
            cut = _repeated(builder, builder.trunc(cut, own.type.element))
            above = builder.zext(compared(builder, own_type, ">", own, cut), _BYTES)
            builder.store(builder.add(builder.load(total), above), total)

    if isinstance(dtype, types.Float) or dtype.bitwidth == 8:
        add_up(dtype, values)
        return builder.load(total)
    with builder.if_then(cgutils.is_not_null(builder, cuts.nitems)):
        ends = (
            builder.load(builder.gep(cuts.data, [at])) for at in (I64(0), builder.sub(cuts.nitems, I64(1)))
        )
        are_small = builder.and_(*(builder.icmp_unsigned("<", end, end.type(255)) for end in ends))
        with builder.if_else(are_small) as (small, large):
            with small:  # bytes are compared several times as fast
                add_up(types.uint8, _clipped_to_bytes(builder, dtype, values))
            with large:
                add_up(dtype, values)
    return builder.load(total)


def _store_run(builder: Any, vector: Any, address: Any, mask: Any) -> None:
    """Stores the lanes whose bits are set, which must lie side by side."""
    with builder.if_else(builder.icmp_signed("==", mask, I64(-1))) as (whole, part):
        with whole:
            builder.store(vector, builder.bitcast(address, vector.type.as_pointer()), align=1)
        with part:
            room = builder.bitcast(cgutils.alloca_once_value(builder, vector), address.type)
            ends = (builder.gep(own, [builder.cttz(mask, cgutils.true_bit)]) for own in (address, room))
            cgutils.raw_memcpy(builder, *ends, builder.ctpop(mask), vector.type.element.width // 8)


@intrinsic
def compare_with_cuts(
    _: Any, array: Any, start: Any, cuts: Any, presence: Any, out: Any, at: Any, mask: Any
) -> Any:
    """out[at + i] gets the code of array[start + i], as `Cuts` defines it, for the one run of bits in `mask`.

    Every code must fit a byte.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values, dtype = _window(context, builder, array, *arguments[:2]), array.dtype
        own = context.make_array(cuts)(context, builder, arguments[2])
        found = cgutils.alloca_once_value(builder, _cuts_below(builder, dtype, values, own))
        with builder.if_then(arguments[3]):
            present = compared(builder, dtype, "!=", values, ir.Constant(values.type, None))
            builder.store(builder.zext(present, _BYTES), found)
        missing = _repeated(builder, builder.trunc(builder.add(own.nitems, I64(1)), _BYTES.element))
        codes = builder.select(compared(builder, dtype, "==", values, values), builder.load(found), missing)
        codes = builder.zext(codes, ir.VectorType(context.get_value_type(out.dtype), MASK_BITS))
        _store_run(builder, codes, address_of(context, builder, out, *arguments[4:6]), arguments[6])
        return context.get_dummy_value()

    return types.void(array, types.int64, cuts, types.boolean, out, types.int64, types.uint64), generate


def _extreme_of(relation: str) -> Any:
    def extreme(_: Any, array: Any, start: Any, mask: Any, filler: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            values = _window(context, builder, array, *arguments[:2])
            values = builder.select(_lanes(builder, arguments[2]), values, _repeated(builder, arguments[3]))
            while half := values.type.count // 2:
                low, high = (shuffled(builder, values, values, [*range(at, at + half)]) for at in (0, half))
                values = builder.select(compared(builder, array.dtype, relation, low, high), low, high)
            return builder.extract_element(values, I32(0))

        return array.dtype(array, types.int64, types.uint64, array.dtype), generate

    return intrinsic(extreme)


# (array, start, mask, filler): the extreme of a window, with `filler` for each value whose bit is not set.
least_in, greatest_in = _extreme_of("<"), _extreme_of(">")


@intrinsic
def masked_sum(_: Any, array: Any, start: Any, mask: Any) -> Any:
    """The sum of the int32 array[start + i] whose bit i is set. No other is read."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(I32, MASK_BITS)
        address = builder.bitcast(address_of(context, builder, array, *arguments[:2]), vector.as_pointer())
        values = call_llvm(
            builder, f"llvm.masked.load.v{MASK_BITS}i32.p0", vector,
            address, I32(4), _lanes(builder, arguments[2]), ir.Constant(vector, None),
        )  # fmt: skip
        return call_llvm(builder, f"llvm.vector.reduce.add.v{MASK_BITS}i32", I32, values)

    return types.int32(array, types.int64, types.uint64), generate
