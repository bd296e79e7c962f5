"""Runs the real CuPy wheel on the CPU, by replacing the CUDA runtime and driver under it.

Start a command with `tests/mock_cuda/run`. CuPy's Python and Cython code then runs unchanged. Its kernels and
ours are compiled by NVRTC as they would be for a GPU, and the PTX is translated to C++ and run.

| Module | Replaces |
|---|---|
| `runtime` | The CUDA runtime: devices, memory, streams |
| `driver`, `ptx` | The driver: loading and launching kernels |
| `libraries` | What ships only as machine code: Thrust, CUB's device-wide calls, and a few rivals' calls |
| `checked` | Nothing: it also runs each launch of our kernels under the race and overrun checks |

This is no GPU. It shows nothing about speed, machine code, concurrency, or the order of work on streams.
"""

import os

IS_ACTIVE = "GPU_MIFS_MOCK_CUDA" in os.environ
