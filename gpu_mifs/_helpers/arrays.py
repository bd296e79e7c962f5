"""Helpers for arrays that may live on the host or on a GPU, and for ragged ones.

A ragged array is a flat array with `offsets`: item i owns flat[offsets[i]:offsets[i + 1]].
"""

import sys
from itertools import pairwise
from typing import Any

import numpy as np

type Array = Any  # NumPy's or CuPy's
type ArrayModule = Any


def on_device(array: Any) -> bool:
    """Whether `array` is a dense array on a GPU."""
    return hasattr(array, "__cuda_array_interface__")


def module_of(array: Array) -> ArrayModule:
    """Returns NumPy or CuPy, whichever `array` belongs to."""
    return np if isinstance(array, np.ndarray) else sys.modules["cupy"]


def is_sparse(matrix: Any) -> bool:
    """Whether `matrix` is one of SciPy's or CuPy's sparse types. It imports neither."""
    return hasattr(matrix, "tocsr")


def is_on_gpu(matrix: Any) -> bool:
    """Whether a dense or a sparse matrix is on a GPU."""
    return on_device(getattr(matrix, "data", None) if is_sparse(matrix) else matrix)


def to_host(array: Array) -> Array:
    """Returns a NumPy array, which is a copy only if `array` is on a GPU."""
    return array.get() if on_device(array) else np.asarray(array)


def is_zero(values: Array) -> Array:
    """As `values == 0`. CuPy would count float32 subnormals too, so on a GPU their bits are compared."""
    if on_device(values) and values.dtype == np.float32:
        return (values.view(np.uint32) << 1) == 0
    return values == 0


def group_maxima(xp: ArrayModule, values: Array, group: Array, groups: int) -> Array:
    """The largest of each group's `values`, which are not negative; 0 for a group with none."""
    # CuPy's `maximum.at` rounds float64 to float32. Such floats are ordered as their bits are.
    bits = values.view(f"i{values.itemsize}")
    maxima = xp.zeros(groups, bits.dtype)
    xp.maximum.at(maxima, group, bits)
    return maxima.view(values.dtype)


def offsets_of(lengths: Array, xp: ArrayModule = np) -> Array:
    """Returns the offsets of a ragged array whose items have these lengths: 0 and then their running sum."""
    offsets = xp.zeros(len(lengths) + 1, np.int64)
    if len(lengths):
        xp.cumsum(lengths, out=offsets[1:])
    return offsets


def owners_of(offsets: Array, xp: ArrayModule = np) -> Array:
    """The item that owns each element of a ragged array."""
    if xp is np:
        return np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))
    return xp.searchsorted(offsets, xp.arange(int(offsets[-1]), dtype=offsets.dtype), side="right") - 1


def ranges(starts: Array, lengths: Array, xp: ArrayModule = np) -> tuple[Array, Array]:
    """Returns the positions in the ranges [start, start + length), end to end, and the range of each."""
    offsets = offsets_of(lengths, xp)
    owners = owners_of(offsets, xp)
    return xp.arange(len(owners)) + (starts - offsets[:-1])[owners], owners


def ragged_sums(values: Array, offsets: Array, xp: ArrayModule = np) -> Array:
    """Each item's sum of integers. It is exact even where the running sum wraps around."""
    return xp.diff(offsets_of(values.astype(np.int64, copy=False), xp)[offsets])


def numbered(keys: Array) -> tuple[Array, Array]:
    """Returns the distinct keys in order, and the place of each key among them.

    It equals `np.unique` with `return_inverse`, for integers from 0 up, but needs no sort if they are small.
    """
    if not len(keys) or (span := int(keys.max()) + 1) * len(keys) >= 2**62:
        return np.unique(keys, return_inverse=True)
    if span > 16 * len(keys) or span > max(len(keys), 2**24):
        return _numbered_by_sorting(keys)
    seen, numbers = np.zeros(span, bool), np.empty(span, np.int64)
    seen[keys] = True
    distinct = np.flatnonzero(seen)
    numbers[distinct] = np.arange(len(distinct))
    return distinct, numbers.take(keys)


def _numbered_by_sorting(keys: Array) -> tuple[Array, Array]:
    """Each key's place rides in its low bits, since a plain sort is several times faster than `argsort`."""
    bits = len(keys).bit_length()
    ordered = keys.astype(np.int64) << bits
    ordered |= np.arange(len(keys))
    ordered.sort()
    places, numbers, is_new = ordered & (2**bits - 1), np.empty(len(keys), np.int64), np.ones(len(keys), bool)
    ordered >>= bits
    np.not_equal(ordered[1:], ordered[:-1], out=is_new[1:])
    distinct = ordered[is_new]
    numbers[places] = np.subtract(np.cumsum(is_new, out=ordered), 1, out=ordered)
    return distinct, numbers


def batches_within(sizes: Array, budget: int) -> list[slice]:
    """Consecutive items, grouped so that a group exceeds the budget by at most one item."""
    group = offsets_of(sizes)[:-1] // max(budget, 1)
    edges = [0, *(np.flatnonzero(np.diff(group)) + 1).tolist(), len(sizes)]
    return [slice(start, stop) for start, stop in pairwise(edges) if stop > start]


def code_dtype(levels: int) -> type[np.integer[Any]]:
    """Returns the narrowest type that holds the codes of this many levels."""
    return np.uint8 if levels <= 2**8 else np.uint16 if levels <= 2**16 else np.int32


def value_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The type that kernels read values of `dtype` in. Few types keep compile times short."""
    if dtype.kind == "f":
        return np.dtype(np.float32 if dtype.itemsize <= 4 else np.float64)
    exact = (np.uint8, np.int32, np.int64, np.uint64)
    return next(np.dtype(wider) for wider in exact if np.can_cast(dtype, wider))


def index_dtype(entries: int) -> type[np.integer[Any]]:
    """Returns the type in which SciPy keeps the pointers of a sparse matrix with so many entries."""
    return np.int32 if entries < 2**31 else np.int64


def as_slice(places: Array) -> Array | slice:
    """Returns ascending `places` as a slice if they are consecutive, so that indexing makes no copy."""
    is_run = len(places) and places[-1] - places[0] == len(places) - 1
    return slice(int(places[0]), int(places[-1]) + 1) if is_run else places


def copy_to_start(target: Array, source: Array) -> None:
    """Copies a contiguous array to the start of another of its type, with no kernel launch on a GPU."""
    if on_device(target):
        target.data.copy_from_device_async(source.data, source.nbytes)
    else:
        target.reshape(-1)[: source.size] = source.reshape(-1)
