"""NumPy stand-ins for the parts of CuPy that ship as machine code, and so cannot run here.

Each is put in at the lowest level, so that CuPy's own checks and its choice of a path still run.
"""

import math
import re
from types import SimpleNamespace

import cupy
import numpy as np
from cupy.cuda import cub, thrust
from cupyx import cusparse

from .patching import answer, functions_of, memory, redirect

DTYPES = "bBhHiIqQefdFD?"  # by CuPy's number for each
REDUCTIONS = {0: np.sum, 1: np.min, 2: np.max, 3: np.argmin, 4: np.argmax, 7: np.prod}
SCANS = {5: np.cumsum, 6: np.cumprod}


def install():
    for symbol, address in functions_of(cub.__file__).items():
        if (name := re.fullmatch(r"_Z\d+(cub_device_[a-z_]+)Pv\w+", symbol)) and name[1] in globals():
            redirect(address, globals()[name[1]])
    thrust.sort, thrust.argsort = sort, argsort
    # Only the benchmarks' inputs and rivals use these.
    cupy.random.default_rng, cupy.matmul, cusparse.spmm = default_rng, matmul, spmm
    cusparse.check_availability = "spmm".__eq__  # asking the library needs a GPU


# CUB. Each is first called with no workspace, to ask how much it needs.


def cub_device_reduce(workspace, needed, source, target, count: int, stream, operation: int, dtype: int):
    if not workspace:
        return answer(needed, 1, np.uint64)
    result = REDUCTIONS[operation](memory(source, DTYPES[dtype], count))
    is_index = REDUCTIONS[operation] in (np.argmin, np.argmax)
    answer(target, result.astype(np.int32 if is_index else DTYPES[dtype]), "i" if is_index else DTYPES[dtype])


def cub_device_segmented_reduce(
    workspace, needed, source, target, segments: int, length: int, stream, operation: int, dtype: int
):
    if not workspace:
        return answer(needed, 1, np.uint64)
    values = memory(source, DTYPES[dtype], segments * length).reshape(segments, length)
    memory(target, DTYPES[dtype], segments)[:] = REDUCTIONS[operation](values, axis=1)


def cub_device_scan(workspace, needed, source, target, count: int, stream, operation: int, dtype: int):
    if not workspace:
        return answer(needed, 1, np.uint64)
    memory(target, DTYPES[dtype], count)[:] = SCANS[operation](memory(source, DTYPES[dtype], count))


def cub_device_histogram_even(
    workspace, needed, source, target, edges: int, lowest: int, highest: int, count, stream, dtype: int
):
    if not workspace:
        return answer(needed, 1, np.uint64)
    assert (lowest, highest) == (0, edges - 1), "only bincount's use is covered"
    values = memory(source, DTYPES[dtype], count).astype(np.intp)
    memory(target, np.int64, edges - 1)[:] = np.bincount(values, minlength=edges - 1)


# Thrust


def _require_workspace(size):
    """A radix sort takes a second copy of what it moves from CuPy's pool, and fails with a C++ exception."""
    try:
        cupy.empty(size, np.uint8)
    except MemoryError:
        raise MemoryError("std::bad_alloc") from None


def sort(dtype, data, keys, shape, descending):
    assert not descending, "only ascending sorts are covered"
    values = memory(data, dtype, math.prod(shape)).reshape(shape)
    _require_workspace(values.nbytes)
    values.sort(kind="stable")


def argsort(dtype, indices, data, keys, shape, descending):
    assert not descending, "only ascending sorts are covered"
    values = memory(data, dtype, math.prod(shape)).reshape(shape)
    _require_workspace(values.nbytes + 8 * values.size)
    memory(indices, np.intp, values.size)[:] = values.argsort(kind="stable").ravel()


# cuRAND, cuBLAS and cuSPARSE, with the parameters of CuPy's functions


def default_rng(seed=None):
    host = np.random.default_rng(seed)
    return SimpleNamespace(
        integers=lambda low, high=None, size=None: cupy.asarray(host.integers(low, high, size)),
        random=lambda size=None, dtype=np.float64: cupy.asarray(host.random(size, dtype)),
        standard_normal=lambda size=None, dtype=np.float64: cupy.asarray(host.standard_normal(size, dtype)),
    )


def matmul(first, second):
    return cupy.asarray(first.get() @ second.get())


def spmm(sparse, dense, transa=False):
    return cupy.asarray((sparse.get().T if transa else sparse.get()) @ dense.get())
