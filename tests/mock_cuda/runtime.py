"""The CUDA runtime: two devices whose memory is the host's, and whose work is done when a call returns.

The functions have the runtime's own names and parameters. Any other one reports "not supported".
"""

import ctypes
import itertools
import re
import sys
import threading
from collections import Counter

import numpy as np

from .patching import INVALID_VALUE, NOT_SUPPORTED, answer, cython_functions_of, memory, redirect

NAME = b"Mock CUDA runtime (no GPU)"
DEVICES, MEMORY_BYTES, VERSION = 2, 8 << 30, 13000
WARP_SIZE, WARP_SIZE_OFFSET = 32, 308  # in cudaDeviceProp
ATTRIBUTES = {
    1: 1024,  # threads in a block
    10: WARP_SIZE,
    16: 2,  # multiprocessors; few, so that small inputs take several blocks each
    75: 9,  # compute capability 9.0, as on an H100
    76: 0,
}
DIRT = 0xFF  # fills new memory; it reads as NaN, -1 or the largest unsigned number
ALIGNMENT = 512
HOST_TO_DEVICE, DEVICE_TO_HOST, DEVICE_MEMORY = 1, 2, 2  # of cudaMemcpyKind and cudaMemoryType
OUT_OF_MEMORY = 2

# What tests may read.
counts = Counter()  # "launches", "syncs", "compilations", "bytes_to_host" and "bytes_to_device"
devices_set = []  # each device that a thread was switched to, which opens a context on it

_allocations = {}  # by address: the buffer and its device, or None for pinned memory
_thread = threading.local()
_handles = itertools.count(16)


def install(bindings):
    for name, address in cython_functions_of(bindings).items():
        # The names and texts of errors need no device.
        if re.fullmatch(r"cuda[A-Z]\w+", name) and not name.startswith("cudaGetError"):
            redirect(address, globals().get(name) or _unsupported(name))


def _unsupported(name):
    def refuse():
        print(f"the mock CUDA runtime has no {name}", file=sys.stderr)
        return NOT_SUPPORTED

    return refuse


def current_device():
    return getattr(_thread, "device", 0)


# Devices


def cudaGetDeviceCount(count):
    answer(count, DEVICES)


def cudaGetDevice(device):
    answer(device, current_device())


def cudaSetDevice(device: int):
    if not 0 <= device < DEVICES:
        return INVALID_VALUE
    _thread.device = device
    devices_set.append(device)


def cudaDeviceGetAttribute(value, attribute: int, device: int):
    answer(value, ATTRIBUTES.get(attribute, 0))


def cudaGetDeviceProperties(properties, device: int):
    ctypes.memset(properties, 0, 700)  # all the fields that CuPy reads
    ctypes.memmove(properties, NAME, len(NAME))
    answer(properties + WARP_SIZE_OFFSET, WARP_SIZE)


def cudaDriverGetVersion(version):
    answer(version, VERSION)


cudaRuntimeGetVersion = cudaDriverGetVersion


def cudaGetLastError():
    """Every error is returned by the call that meets it."""


# Memory


def _allocate(pointer, size, device):
    buffer = np.full(size + ALIGNMENT, DIRT, np.uint8)
    address = buffer.ctypes.data + -buffer.ctypes.data % ALIGNMENT
    _allocations[address] = buffer[address - buffer.ctypes.data :][:size], device
    answer(pointer, address, np.uint64)


def _free_bytes():
    held = [len(buffer) for buffer, device in list(_allocations.values()) if device == current_device()]
    return MEMORY_BYTES - sum(held)


def cudaMalloc(pointer, size):
    return OUT_OF_MEMORY if size > _free_bytes() else _allocate(pointer, size, current_device())


def cudaHostAlloc(pointer, size, flags: int):
    _allocate(pointer, size, None)


def cudaFree(pointer):
    if pointer and _allocations.pop(pointer, None) is None:
        return INVALID_VALUE


cudaFreeHost = cudaFree


def cudaMemGetInfo(free, total):
    answer(free, _free_bytes(), np.uint64)
    answer(total, MEMORY_BYTES, np.uint64)


def cudaPointerGetAttributes(attributes, pointer):
    memory(attributes, np.uint64, 3)[:] = 0, pointer, 0
    for address, (buffer, device) in list(_allocations.items()):
        if device is not None and address <= pointer < address + len(buffer):
            memory(attributes, np.int32, 2)[:] = DEVICE_MEMORY, device


def cudaMemcpy(target, source, size, kind: int):
    if 0 < abs(target - source) < size:  # undefined on a GPU
        return INVALID_VALUE
    ctypes.memmove(target, source, size)
    counts["bytes_to_host"] += size * (kind == DEVICE_TO_HOST)
    counts["bytes_to_device"] += size * (kind == HOST_TO_DEVICE)


def cudaMemset(target, value: int, size):
    ctypes.memset(target, value, size)


cudaMemcpyAsync, cudaMemsetAsync = cudaMemcpy, cudaMemset


# Streams and events


def _create(handle):
    answer(handle, next(_handles), np.uint64)


def _nothing_pending():
    """All earlier work is done already."""


def _synchronize():
    counts["syncs"] += 1


def cudaStreamIsCapturing(stream, status):
    answer(status, 0)


cudaStreamCreate = cudaStreamCreateWithFlags = cudaStreamCreateWithPriority = _create
cudaEventCreate = cudaEventCreateWithFlags = _create
cudaStreamDestroy = cudaStreamWaitEvent = _nothing_pending
cudaEventDestroy = cudaEventRecord = cudaEventQuery = _nothing_pending
cudaDeviceSynchronize = cudaStreamSynchronize = cudaEventSynchronize = _synchronize
