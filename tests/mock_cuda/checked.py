"""Runs each launch of our own kernels twice: on the emulator, for its checks, and then as PTX.

The emulator works on copies, so results come from the PTX alone. It is the slower by far, and
GPU_MIFS_MOCK_UNCHECKED=1 leaves it out for a large input.
"""

import os

import cupy
import numpy as np

from tests.emulator.kernel import Kernel

from .patching import memory

ALIGNMENT = 256


def install():
    cupy.RawModule = CheckedModule


class CheckedModule(cupy.RawModule):
    def get_function(self, name):
        compiled = super().get_function(name)
        if not self.name_expressions:  # one of CuPy's own
            return compiled

        def launch(grid, block, arguments, shared_mem=0):
            if "GPU_MIFS_MOCK_UNCHECKED" not in os.environ:
                Kernel.compiled(self.code, name)(grid, block, _copies(arguments), shared_mem=shared_mem)
            compiled(grid, block, arguments, shared_mem=shared_mem)

        return launch


def _copies(arguments):
    """With each array copied to an address that is aligned alike. An array passed twice stays one."""
    buffers = {}

    def copy(array):
        address, size = array.data.ptr, array.nbytes
        if (address, size) not in buffers:
            # The spare bytes keep an overrun from landing in another array.
            spare = np.empty(size + 2 * ALIGNMENT, np.uint8)
            buffers[address, size] = own = spare[(address - spare.ctypes.data) % ALIGNMENT :][:size]
            own[:] = memory(address, np.uint8, size)
        return buffers[address, size].view(array.dtype)

    return tuple(copy(argument) if isinstance(argument, cupy.ndarray) else argument for argument in arguments)
