"""What the intrinsics in `vectors.py` and `windows.py` build their LLVM IR from.

LLVM lowers that to AVX-512, AVX2 or NEON, whichever the machine has. Nothing here checks bounds.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

I32, I64 = ir.IntType(32), ir.IntType(64)


def address_of(context: Any, builder: Any, array_type: Any, array: Any, offset: Any) -> Any:
    return builder.gep(context.make_array(array_type)(context, builder, array).data, [offset])


def load_vector(builder: Any, address: Any, vector: Any) -> Any:
    return builder.load(builder.bitcast(address, vector.as_pointer()), align=1)


def call_llvm(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def shuffled(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(I32, len(lanes)), lanes))


def compared(builder: Any, dtype: Any, relation: str, first: Any, second: Any) -> Any:
    if isinstance(dtype, types.Float):
        return builder.fcmp_ordered(relation, first, second)
    return (builder.icmp_signed if dtype.signed else builder.icmp_unsigned)(relation, first, second)
