"""To and from Arrow arrays. `pa.array` and `to_numpy` import pandas, which doubles a small job's time."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from gpu_mifs._helpers.arrays import Array, offsets_of


def to_arrow(numbers: Array, known: Array | None = None) -> pa.Array:
    """Wraps numbers or booleans as an Arrow array, with a null wherever the mask `known` is false."""
    numbers = np.ascontiguousarray(numbers)
    data = np.packbits(numbers, bitorder="little") if numbers.dtype == bool else numbers
    validity = None if known is None else pa.py_buffer(np.packbits(known, bitorder="little"))
    return pa.Array.from_buffers(
        pa.from_numpy_dtype(numbers.dtype), len(numbers), [validity, pa.py_buffer(data)]
    )


def text_to_arrow(texts: Sequence[str]) -> pa.Array:
    """Makes an Arrow array of strings. A lone surrogate, which UTF-8 cannot hold, becomes "?"."""
    encoded = [text.encode(errors="replace") for text in texts]
    offsets = offsets_of(np.fromiter(map(len, encoded), np.int64, len(encoded)))
    buffers = pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))
    return pa.LargeStringArray.from_buffers(len(encoded), *buffers).cast(pa.string())


def to_numpy(numbers: pa.Array) -> Array:
    """A read-only view of numbers. What it holds in place of a null is arbitrary."""
    kind = (
        "f"
        if pa.types.is_floating(numbers.type)
        else "u"
        if pa.types.is_unsigned_integer(numbers.type)
        else "i"
    )
    dtype = np.dtype(f"{kind}{numbers.type.byte_width}")
    if not len(numbers):
        return np.empty(0, dtype)
    view = np.frombuffer(numbers.buffers()[1], dtype, len(numbers), numbers.offset * dtype.itemsize)
    view.flags.writeable = False
    return view


def null_mask(values: pa.Array) -> Array:
    """Returns a NumPy mask that is true where `values` is null."""
    if not values.null_count:
        return np.zeros(len(values), bool)
    if (validity := values.buffers()[0]) is None:
        return np.ones(len(values), bool)
    bits = np.unpackbits(
        np.frombuffer(validity, np.uint8), count=values.offset + len(values), bitorder="little"
    )
    return bits[values.offset :] == 0


def filled(numbers: pa.Array, filler: Any) -> Array:
    """Returns the numbers as a NumPy array, with `filler` in place of each null."""
    return (
        np.where(null_mask(numbers), filler, to_numpy(numbers)) if numbers.null_count else to_numpy(numbers)
    )


def is_text(kind: pa.DataType) -> bool:
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind))


def is_list(kind: pa.DataType) -> bool:
    return bool(pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind))


def to_mask(flags: pa.Array | pa.ChunkedArray) -> Array:
    """Returns booleans as a NumPy array, in which a null is false."""
    parts = flags.chunks if isinstance(flags, pa.ChunkedArray) else [flags]
    return np.concatenate([np.empty(0, np.uint8), *(filled(own.cast(pa.uint8()), 0) for own in parts)]) != 0
