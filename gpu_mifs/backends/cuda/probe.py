"""Whether this process can use a GPU."""

import os
from pathlib import Path

import numpy as np

from gpu_mifs.backends.cuda.backend import CudaBackend
from gpu_mifs.binning.statistics import Columns
from gpu_mifs.errors import BackendError, one_line

# By process, because CUDA does not survive a fork, and by device.
_backends: dict[tuple[int, int], CudaBackend] = {}
_failures: dict[int, str] = {}


def working_backend() -> CudaBackend:
    """The back end on the current device. Only running a kernel shows that driver and compiler work."""
    process = os.getpid()
    if process not in _failures:
        try:
            return _probed(process)
        except ModuleNotFoundError:
            _failures[process] = "CuPy is not installed; install gpu_mifs with the extra cuda12 or cuda13"
        except Exception as error:  # CuPy raises many types, depending on what is missing
            _failures[process] = f"CuPy cannot run a kernel ({type(error).__name__}: {one_line(error)})"
    raise BackendError(f"the GPU cannot be used: {_failures[process]}")


def _probed(process: int) -> CudaBackend:
    if "CUPY_CACHE_DIR" not in os.environ and not os.access(Path("~").expanduser(), os.W_OK):
        # Clusters often mount the home folder read-only. CuPy wants a folder that exists even if it writes
        # nothing.
        os.environ.update(CUPY_CACHE_IN_MEMORY="1", CUPY_CACHE_DIR=str(Path(__file__).parent))
    import cupy

    key = process, cupy.cuda.Device().id
    if key not in _backends:
        backend = CudaBackend(cupy)
        backend.extent(Columns.of_matrix(cupy.zeros((1, 1), np.uint8)))
        _backends[key] = backend
    return _backends[key]
