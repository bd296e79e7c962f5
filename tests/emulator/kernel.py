"""Launches a kernel on the CPU, with the checks that CuPy and a GPU leave out."""

import ctypes
import enum
import functools
import math
import threading
from typing import NamedTuple

import numpy as np

from . import build
from .build import MAX_SHARED_BYTES
from .errors import KernelError

MAX_GRID = (2**31 - 1, 65_535, 65_535)
MAX_BLOCK = (1024, 1024, 64)
MAX_SHAPES = MAX_GRID + MAX_BLOCK
MAX_THREADS = 1024
MAX_PARAMETERS = 256

backwards = False  # a test may set this: blocks and threads then run last to first
_one_at_a_time = threading.RLock()  # a launch and the reading of its error


class Space(enum.IntEnum):
    READ_ONLY = 0
    GLOBAL = 1
    SHARED = 2


class Schedule(enum.IntEnum):
    STRICT = 0  # every thread must reach a barrier
    LENIENT = 1  # but for those that have exited
    STRAIGHT = 2  # no thread waits for another, which is much faster


class Region(NamedTuple):
    """Memory that a kernel may touch, laid out as in native/internal.h."""

    start: int
    size: int
    space: Space
    histories: int = 0
    cell_shift: int = 0


class Parameter(NamedTuple):
    is_pointer: bool
    is_writable: bool
    dtype: np.dtype  # of kind "V" for a struct or void


def launch(run_thread, arguments, shapes, regions, schedule=Schedule.STRICT):
    """Runs a grid, and returns the error if there is one. `shapes` is the grid's and then the block's."""
    runtime = build.load_runtime()
    fields = [field for region in regions for field in region]
    with _one_at_a_time:
        failed = runtime.emulator_launch(
            run_thread,
            arguments,
            (ctypes.c_uint * len(shapes))(*shapes),
            (ctypes.c_size_t * len(fields))(*fields),
            len(regions),
            int(backwards),
            schedule,
        )
        return (ctypes.c_char * 256).in_dll(runtime, "emulator_error").value.decode() if failed else None


class Kernel:
    """Is called as CuPy's RawKernel is, but with NumPy arrays."""

    @classmethod
    @functools.cache
    def compiled(cls, code, name):
        return cls(name, build.load_kernel(code, name))

    def __init__(self, name, library):
        self.name = name
        self._library = library
        self._parameters = _read_parameters(library.symbols)
        symbols = library.symbols
        for getter in (
            symbols.emulator_image_start,
            symbols.emulator_image_end,
            symbols.emulator_shared_origin,
        ):
            getter.restype = ctypes.c_size_t
        start = symbols.emulator_image_start()
        self._constants = Region(start, symbols.emulator_image_end() - start, Space.READ_ONLY)

    def __call__(self, grid, block, args, *, shared_mem=0):
        grid = self._checked_shape("grid", grid, MAX_GRID)
        block = self._checked_shape("block", block, MAX_BLOCK)
        if math.prod(block) > MAX_THREADS:
            self._refuse(f"block {block} has over {MAX_THREADS} threads")
        room = MAX_SHARED_BYTES - sum(size for _, size in self._library.static_shared)
        if not 0 <= shared_mem <= room:
            self._refuse(f"too much shared memory: {shared_mem} of {room} bytes")
        if not isinstance(args, tuple) or len(args) != len(self._parameters):
            self._refuse(f"takes a tuple of {len(self._parameters)} arguments")

        values, arrays = [], []
        for position, (argument, parameter) in enumerate(zip(args, self._parameters, strict=True)):
            if parameter.is_pointer:
                arrays.append(self._array_region(position, argument, parameter))
                values.append(np.uintp(arrays[-1].start).tobytes())
            else:
                values.append(self._value_bytes(position, argument, parameter.dtype))
        # The first region that holds an address decides, and an array passed twice counts as writable.
        arrays.sort(key=lambda region: region.space == Space.READ_ONLY)
        self._launch(grid + block, values, [*self._shared_regions(shared_mem), *arrays, self._constants])

    def _launch(self, shapes, values, regions):
        arguments = (ctypes.c_char_p * len(values))(*values)
        if message := launch(self._library.symbols.emulator_run_thread, arguments, shapes, regions):
            return_address = ctypes.c_size_t.in_dll(build.load_runtime(), "emulator_error_caller").value
            lines = build.source_lines(self._library, max(return_address - 1 - self._constants.start, 0))
            self._refuse(f"{message}, at {' < '.join(lines)}")

    def _checked_shape(self, what, shape, limits):
        if not isinstance(shape, tuple) or not 1 <= len(shape) <= 3:
            self._refuse(f"the {what} must be a tuple of one to three sizes")
        shape = (*shape, 1, 1)[:3]
        if min(shape) < 1:
            self._refuse(f"{what} {shape} is empty: CuPy would round it up to 1 and run it")
        if any(size > limit for size, limit in zip(shape, limits, strict=True)):
            self._refuse(f"{what} {shape} is larger than {limits}")
        return shape

    def _value_bytes(self, position, value, dtype):
        if dtype.kind == "V":
            fits = isinstance(value, np.void | np.ndarray) and (value.size, value.nbytes) == (
                1,
                dtype.itemsize,
            )
        else:
            fits = isinstance(value, np.generic) and value.dtype == dtype
        if not fits:
            self._refuse(f"argument {position} must be a NumPy {dtype} scalar, not {type(value).__name__}")
        return value.tobytes()

    def _array_region(self, position, array, parameter):
        if isinstance(array, np.uint64) and array == 0:  # a null pointer
            return Region(0, 0, Space.READ_ONLY)
        if not isinstance(array, np.ndarray):
            self._refuse(f"argument {position} must be an array, not {type(array).__name__}")
        if parameter.dtype.kind != "V" and array.dtype != parameter.dtype:
            self._refuse(f"argument {position} must be an array of {parameter.dtype}, not of {array.dtype}")
        if not (array.flags.c_contiguous or array.flags.f_contiguous):
            self._refuse(f"argument {position} is not contiguous")
        return Region(
            array.ctypes.data, array.nbytes, Space.GLOBAL if parameter.is_writable else Space.READ_ONLY
        )

    def _shared_regions(self, dynamic_bytes):
        origin = self._library.symbols.emulator_shared_origin()  # differs between OS threads
        arrays = [(0, dynamic_bytes), *self._library.static_shared]
        return [Region(origin + offset, size, Space.SHARED) for offset, size in arrays]

    def _refuse(self, message):
        raise KernelError(f"{self.name}: {message}")


def _read_parameters(symbols):
    table = np.zeros((MAX_PARAMETERS, 4), np.intc)
    count = symbols.emulator_describe(table.ctypes)
    return [
        Parameter(bool(is_pointer), bool(is_writable), np.dtype(f"{chr(kind)}{size}"))
        for is_pointer, is_writable, kind, size in table[:count]
    ]
