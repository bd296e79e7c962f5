"""Sends calls of a shared library's C functions to Python.

CuPy's libraries link the CUDA runtime statically, so no other can be loaded in its place. Instead, the first
bytes of each function are overwritten with a jump, in this process's memory alone.
"""

import atexit
import ctypes
import mmap
import time
import traceback

import numpy as np

from tests.emulator.build import run

SUCCESS, INVALID_VALUE, NOT_SUPPORTED, UNKNOWN_ERROR = 0, 1, 801, 999  # alike in the runtime and the driver

_RETURN_SUCCESS = b"\x31\xc0\xc3"  # xor eax, eax; ret
_patched = {}  # each function's address, with the callback that must outlive it
spent = {"seconds": 0.0}  # in place of the GPU and its driver


def functions_of(path):
    """Loads a library, and returns the address of each of its functions, exported or not."""
    library = ctypes.CDLL(str(path))
    symbols = [line.split() for line in run("nm", "--defined-only", path).splitlines()]
    offsets = {name: int(offset, 16) for offset, kind, name in symbols if kind in "tT"}
    exported = next(name for _, kind, name in symbols if kind == "T")
    origin = ctypes.cast(library[exported], ctypes.c_void_p).value - offsets[exported]
    return {name: origin + offset for name, offset in offsets.items()}


def cython_functions_of(module):
    """Returns the address of each C function that a Cython module offers to others."""
    name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
    prototype = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    address_of = prototype(("PyCapsule_GetPointer", ctypes.pythonapi))
    return {name: address_of(capsule, name_of(capsule)) for name, capsule in module.__pyx_capi__.items()}


def redirect(address, function):
    """Makes the C function at `address` call `function`, which returns a status or, for success, nothing.

    A parameter annotated `int` is C's int. Any other is a pointer or a size.
    """
    names = function.__code__.co_varnames[: function.__code__.co_argcount]
    kinds = [ctypes.c_int if function.__annotations__.get(name) is int else ctypes.c_uint64 for name in names]

    def call(*arguments):
        start = time.perf_counter()
        try:
            return function(*arguments) or SUCCESS
        except BaseException:  # it cannot pass through C, so CuPy is made to raise in its place
            traceback.print_exc()
            return UNKNOWN_ERROR
        finally:
            spent["seconds"] += time.perf_counter() - start

    _patched[address] = callback = ctypes.CFUNCTYPE(ctypes.c_int, *kinds)(call)
    target = ctypes.cast(callback, ctypes.c_void_p).value.to_bytes(8, "little")
    _overwrite(address, b"\x48\xb8" + target + b"\xff\xe0")  # mov rax, target; jmp rax


def memory(address, dtype, count=1):
    """The memory at `address` as a writable NumPy array."""
    size = count * np.dtype(dtype).itemsize
    return np.frombuffer((ctypes.c_char * size).from_address(address), dtype)


def answer(address, value, dtype=np.int32):
    """Fills in an output parameter."""
    memory(address, dtype)[0] = value


def _overwrite(address, code):
    page = address - address % mmap.PAGESIZE
    access = mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC
    size = ctypes.c_size_t(address + len(code) - page)
    if ctypes.CDLL(None).mprotect(ctypes.c_void_p(page), size, access):
        raise OSError("the mock CUDA runtime may not change this process's code")
    ctypes.memmove(address, code, len(code))


@atexit.register
def _stop_calling_python():
    """CuPy goes on freeing memory while the interpreter, and with it each callback, is taken down."""
    for address in _patched:
        _overwrite(address, _RETURN_SUCCESS)
