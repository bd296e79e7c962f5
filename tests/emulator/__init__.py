"""Two checks of CUDA kernels that need no GPU.

`cupy` stands in for CuPy, and its `RawModule` runs unchanged CUDA C++ on the CPU, reporting races, overruns,
uninitialised shared memory, misaligned loads, divergent barriers, wrong argument types and illegal launches.
`nvrtc` compiles the same source for real GPUs. Both are needed: g++ accepts things that NVRTC rejects.

An emulated run proves logic, never speed. It has no CUB, no inline PTX and no ordering between blocks, and
unlike a GPU it neither fuses a multiply with an add nor flushes float32 subnormals to zero.
"""

from .build import emulator_missing
from .errors import CompileError, KernelError
from .nvrtc import nvrtc_missing
from .state import device

__all__ = ["CompileError", "KernelError", "device", "emulator_missing", "nvrtc_missing"]
