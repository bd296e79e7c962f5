"""Two checks of our CUDA kernels that need neither a GPU nor CuPy.

`Kernel` runs unchanged CUDA C++ on NumPy arrays, and reports races, overruns, uninitialised shared memory,
misaligned loads, divergent barriers, wrong argument types and illegal launches. Under tests/mock_cuda every
launch passes through it. `nvrtc` compiles the same source for real GPUs.

An emulated run proves logic, never speed. It has no inline PTX and no ordering between blocks.
"""

from .build import emulator_missing
from .errors import CompileError, KernelError
from .kernel import Kernel
from .nvrtc import nvrtc_missing

__all__ = ["CompileError", "Kernel", "KernelError", "emulator_missing", "nvrtc_missing"]
