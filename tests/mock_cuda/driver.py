"""The CUDA driver, as far as CuPy needs it to load and launch kernels. The names are the driver's own."""

import ctypes
import math
import sys

import numpy as np

from tests.emulator import build, kernel

from . import ptx, runtime
from .patching import INVALID_VALUE, answer, cython_functions_of, redirect

LAUNCH_FAILED = 719
_ERROR_TEXT = ctypes.create_string_buffer(b"the mock CUDA driver failed, and has said why on stderr")

# A handle is a place in one of these lists. 0 would stand for none.
_modules, _kernels = [None], [None]


def install(bindings):
    for name, address in cython_functions_of(bindings).items():
        if name in globals():
            redirect(address, globals()[name])
    _load_library()


def _load_library():
    """The bindings of cuSPARSE look the driver up by its name, only to ask for its version."""
    source = f'extern "C" int cuDriverGetVersion(int* version) {{ *version = {runtime.VERSION}; return 0; }}'

    def make(folder):
        output = "-Wl,-soname,libcuda.so.1", "-o", folder / "libcuda.so.1"
        build.run(*build.COMPILER, "-xc++", "-", *output, stdin=source)

    ctypes.CDLL(str(build.cached(source, make) / "libcuda.so.1"))


def cuGetErrorName(status: int, text):
    answer(text, ctypes.addressof(_ERROR_TEXT), np.uint64)


cuGetErrorString = cuGetErrorName


def cuCtxGetCurrent(context):
    answer(context, 1 + runtime.current_device(), np.uint64)


def cuCtxGetDevice(device):
    answer(device, runtime.current_device())


def _handle(address, items, item):
    items.append(item)
    answer(address, items.index(item), np.uint64)  # another thread may have appended since


def cuModuleLoadData(module, image):
    runtime.counts["compilations"] += 1  # or a module from CuPy's cache, which a first run would compile
    _handle(module, _modules, ptx.load(ctypes.string_at(image).decode()))


def cuModuleUnload(module):
    """Modules stay loaded."""


def cuModuleGetFunction(function, module, name):
    _handle(function, _kernels, _modules[module].kernel(ctypes.string_at(name).decode()))


def cuFuncGetAttribute(value, attribute: int, function):
    if attribute != 0:  # CuPy asks only for the most threads in a block
        return INVALID_VALUE
    answer(value, kernel.MAX_THREADS)


def cuLaunchKernel(
    function, grid_x: int, grid_y: int, grid_z: int, block_x: int, block_y: int, block_z: int,
    shared_bytes: int, stream, arguments,
):  # fmt: skip
    grid, block = (grid_x, grid_y, grid_z), (block_x, block_y, block_z)
    fits = all(0 < size <= most for size, most in zip(grid + block, kernel.MAX_SHAPES, strict=True))
    if not fits or math.prod(block) > kernel.MAX_THREADS or shared_bytes > kernel.MAX_SHARED_BYTES:
        return INVALID_VALUE
    runtime.counts["launches"] += 1
    entry, schedule = _kernels[function]
    if error := kernel.launch(entry, ctypes.c_void_p(arguments), grid + block, [], schedule):
        print(f"{entry.__name__}: {error}", file=sys.stderr)
        return LAUNCH_FAILED
