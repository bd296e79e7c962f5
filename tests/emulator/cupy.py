"""A strict stand-in for the part of CuPy 14.2 that the package may use.

What is not listed here is an AttributeError. To allow a function, read its signature in CuPy's source and add
one line: `ufunc(np.f)` if it is elementwise, and otherwise `lift(np.f, "the keywords that CuPy takes")`.
"""

from types import SimpleNamespace

import numpy as np

from . import cuda as cuda
from . import memory
from .arrays import compute, lift, ndarray, operand, store, ufunc, unwrap
from .kernel import RawModule as RawModule
from .state import device

__version__ = "14.2.0"

bool_, intp = np.bool_, np.intp
int8, int16, int32, int64 = np.int8, np.int16, np.int32, np.int64
uint8, uint16, uint32, uint64 = np.uint8, np.uint16, np.uint32, np.uint64
float16, float32, float64 = np.float16, np.float32, np.float64
inf, nan, newaxis = np.inf, np.nan, np.newaxis
dtype, finfo, iinfo = np.dtype, np.finfo, np.iinfo

get_default_memory_pool = memory.MemoryPool

# ---- To and from the device


def array(obj, dtype=None, copy=True, order="K", *, blocking=False):
    if not isinstance(obj, ndarray) and hasattr(obj, "__cuda_array_interface__"):
        # Another library's device array: share its memory, and keep it alive.
        obj = ndarray(
            np.asarray(SimpleNamespace(__array_interface__=obj.__cuda_array_interface__, owner=obj))
        )
    if isinstance(obj, ndarray):
        return obj.astype(obj.dtype if dtype is None else dtype, order or "K", copy=bool(copy))
    if isinstance(obj, list | tuple) and obj and isinstance(obj[0], ndarray):
        return store(np.array([unwrap(part) for part in obj], dtype))
    with np.errstate(all="ignore"):
        uploaded = store(np.asarray(obj, dtype), order or "K")
    device.bytes_to_device += uploaded.nbytes
    return uploaded


def asarray(a, dtype=None, order=None, *, blocking=False):
    return array(a, dtype, None, order)


def asnumpy(a, stream=None, order="C", out=None, *, blocking=True):
    if hasattr(a, "__cuda_array_interface__"):
        return asarray(a).get(stream, order, out)
    return np.asarray(a, order=order)


def from_dlpack(array):
    return ndarray(unwrap(array.__dlpack__()))


def ascontiguousarray(a, dtype=None):
    return asarray(ndarray(np.atleast_1d(unwrap(a))), dtype, "C")


def asfortranarray(a, dtype=None):
    return asarray(ndarray(np.atleast_1d(unwrap(a))), dtype, "F")


# ---- New arrays


def empty(shape, dtype=float, order="C"):
    return ndarray(memory.allocate(shape, dtype, order))


def full(shape, fill_value, dtype=None, order="C"):
    value = operand(fill_value)
    result = empty(shape, np.asarray(value).dtype if dtype is None else dtype, order)
    np.copyto(unwrap(result), value, casting="unsafe")
    return result


def zeros(shape, dtype=float, order="C"):
    return full(shape, 0, np.dtype(dtype), order)


def ones(shape, dtype=float, order="C"):
    return full(shape, 1, np.dtype(dtype), order)


def empty_like(prototype, dtype=None):
    host = unwrap(prototype)
    return empty(host.shape, host.dtype if dtype is None else dtype, "F" if np.isfortran(host) else "C")


def full_like(a, fill_value, dtype=None):
    result = empty_like(a, dtype)
    np.copyto(unwrap(result), operand(fill_value), casting="unsafe")
    return result


def zeros_like(a, dtype=None):
    return full_like(a, 0, dtype)


def ones_like(a, dtype=None):
    return full_like(a, 1, dtype)


def arange(start, stop=None, step=1, dtype=None):
    return store(np.arange(start, stop, step, dtype=dtype))


def concatenate(tup, axis=0, out=None, *, dtype=None):
    return compute(
        np.concatenate, [[unwrap(part) for part in tup]], {"axis": axis, "out": out, "dtype": dtype}
    )


def stack(tup, axis=0):
    return store(np.stack([unwrap(part) for part in tup], axis))


def broadcast_to(array, shape):
    return ndarray(np.broadcast_to(unwrap(array), shape))


def moveaxis(a, source, destination):
    return ndarray(np.moveaxis(unwrap(a), source, destination))


def expand_dims(a, axis):
    return ndarray(np.expand_dims(unwrap(a), axis))


# ---- Elementwise. `at` is built on atomics, which no type narrower than 32 bits has.

_ATOMIC_INTEGERS = "int32 int64 uint32 uint64"

add = ufunc(np.add, at_dtypes=f"{_ATOMIC_INTEGERS} float16 float32 float64")
subtract = ufunc(np.subtract, at_dtypes="int32 uint32")
maximum = ufunc(np.maximum, at_dtypes=f"{_ATOMIC_INTEGERS} float32 float64")
minimum = ufunc(np.minimum, at_dtypes=f"{_ATOMIC_INTEGERS} float32 float64")
bitwise_and = ufunc(np.bitwise_and, at_dtypes=_ATOMIC_INTEGERS)
bitwise_or = ufunc(np.bitwise_or, at_dtypes=_ATOMIC_INTEGERS)
multiply = ufunc(np.multiply)
divide = ufunc(np.divide)
floor_divide = ufunc(np.floor_divide)
power = ufunc(np.power)
abs = ufunc(np.absolute)
sign = ufunc(np.sign)
sqrt = ufunc(np.sqrt)
exp = ufunc(np.exp)
exp2 = ufunc(np.exp2)
expm1 = ufunc(np.expm1)
log = ufunc(np.log)
log2 = ufunc(np.log2)
log1p = ufunc(np.log1p)
logaddexp = ufunc(np.logaddexp)
floor = ufunc(np.floor)
ceil = ufunc(np.ceil)
rint = ufunc(np.rint)
isnan = ufunc(np.isnan)
isinf = ufunc(np.isinf)
isfinite = ufunc(np.isfinite)
equal = ufunc(np.equal)
not_equal = ufunc(np.not_equal)
logical_and = ufunc(np.logical_and)
logical_or = ufunc(np.logical_or)
logical_not = ufunc(np.logical_not)


def where(condition, x, y):
    return compute(np.where, [unwrap(condition), operand(x), operand(y)], {})


def clip(a, a_min, a_max, out=None):
    return ndarray.clip(a, a_min, a_max, out)


# ---- Reductions, scans and indexing

sum, prod, mean, cumsum = ndarray.sum, ndarray.prod, ndarray.mean, ndarray.cumsum
max, min, argmax, argmin = ndarray.max, ndarray.min, ndarray.argmax, ndarray.argmin
any, all, nonzero = ndarray.any, ndarray.all, ndarray.nonzero
take, repeat, argsort = ndarray.take, ndarray.repeat, ndarray.argsort
count_nonzero = lift(np.count_nonzero, "axis")
flatnonzero = lift(np.flatnonzero)
diff = lift(np.diff, "n axis prepend append")
tile = lift(np.tile, "reps")
isin = lift(np.isin, arrays=2)
array_equal = lift(np.array_equal, "equal_nan", arrays=2)
take_along_axis = lift(np.take_along_axis, "axis", arrays=2)
unique = lift(np.unique, "return_index return_inverse return_counts")
lexsort = lift(np.lexsort)  # of one 2-d array: CuPy takes no tuple of keys


def sort(a, axis=-1, kind=None):
    result = ndarray.flatten(a) if axis is None else ndarray.copy(a)
    result.sort(-1 if axis is None else axis, kind)
    return result


def searchsorted(a, v, side="left"):
    if not isinstance(v, ndarray | int | float):  # so np.float64 passes, and np.int64 does not
        raise NotImplementedError("Only python scalars or ndarrays are supported for v")
    return store(np.searchsorted(unwrap(a), operand(v), side))


def bincount(x, weights=None, minlength=None):
    if unwrap(x).dtype.kind == "f":
        raise TypeError("x must be int array")
    length = 0 if minlength is None else int(minlength)
    if x.size == 0:
        return zeros(length, np.intp)  # even with weights
    return compute(np.bincount, [unwrap(x).astype(np.intp)], {"weights": weights, "minlength": length})
