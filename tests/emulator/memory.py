"""Device memory: host buffers that are aligned, dirty and counted like those of CuPy's pool."""

import math
import operator
import weakref

import numpy as np

from .errors import OutOfMemoryError
from .state import device

ALIGNMENT = 256
DIRT = 0xFF  # reads as NaN, -1 or the largest unsigned value


def allocate(shape, dtype, order="C") -> np.ndarray:
    dtype = np.dtype(dtype).newbyteorder("=")
    if dtype.char not in "?bhilqBHILQefdFD":
        raise ValueError(f"Unsupported dtype {dtype}")
    shape = tuple(map(operator.index, shape if isinstance(shape, tuple | list) else [shape]))
    size = math.prod(shape) * dtype.itemsize
    if device.bytes_in_use + size > device.memory_limit:
        raise OutOfMemoryError(
            f"Out of memory allocating {size:,} bytes (allocated so far: {device.bytes_in_use:,} bytes)."
        )
    # The spare bytes at the end keep an overrun from landing in another array.
    buffer = np.full(size + 2 * ALIGNMENT, DIRT, np.uint8)
    device.bytes_in_use += size
    weakref.finalize(buffer, _release, size).atexit = False
    return np.ndarray(shape, dtype, buffer, offset=-address(buffer) % ALIGNMENT, order=order)


def address(array: np.ndarray) -> int:
    return array.__array_interface__["data"][0]


def _release(size):
    device.bytes_in_use -= size


class MemoryPool:
    """A pool that keeps nothing: freed memory is at once free on the device."""

    def used_bytes(self):
        return device.bytes_in_use

    def total_bytes(self):
        return device.bytes_in_use

    def free_bytes(self):
        return 0

    def get_limit(self):
        return 0  # CuPy's word for "none"

    def free_all_blocks(self):
        pass
