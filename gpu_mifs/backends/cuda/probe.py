"""Whether this process can use a GPU."""

import math
import os
import sys
from pathlib import Path

import numpy as np

from gpu_mifs.backends.cuda.backend import CudaBackend
from gpu_mifs.counting.batch import Batch
from gpu_mifs.counting.contexts import Contexts
from gpu_mifs.counting.layouts import DenseCodes
from gpu_mifs.counting.tables import Tables
from gpu_mifs.errors import BackendError, one_line

# By process, because CUDA does not survive a fork, and by device.
_backends: dict[tuple[int, int], CudaBackend] = {}
_failures: dict[int, str] = {}


def working_backend() -> CudaBackend:
    """The back end on the current device, once it has given a known answer."""
    process = os.getpid()
    if process not in _failures:
        try:
            return _probed(process)
        except BackendError as error:
            _failures[process] = str(error)
        except Exception as error:  # CuPy raises many types, depending on what is missing
            _failures[process] = (
                "CuPy is not installed; install gpu_mifs with the extra cuda12 or cuda13"
                if isinstance(error, ModuleNotFoundError) and error.name == "cupy"
                else f"CuPy cannot run a kernel ({type(error).__name__}: {one_line(error)})"
            )
    raise BackendError(f"the GPU cannot be used: {_failures[process]}")


def gpu_is_present() -> bool:
    """Whether this process has been given a GPU, working or not. Ask after `working_backend`."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1", "NoDevFiles"):
        return False
    # A batch system hides a node's other GPUs by denying access to their files.
    if any(os.access(path, os.R_OK | os.W_OK) for path in Path("/dev").glob("nvidia[0-9]*")):
        return True
    try:
        return bool(sys.modules["cupy"].cuda.runtime.getDeviceCount())
    except Exception:  # no CuPy, or no driver
        return False


def _probed(process: int) -> CudaBackend:
    if "CUPY_CACHE_DIR" not in os.environ and not os.access(Path("~").expanduser(), os.W_OK):
        # Clusters often mount the home folder read-only. CuPy wants a folder that exists even if it writes
        # nothing.
        os.environ.update(CUPY_CACHE_IN_MEMORY="1", CUPY_CACHE_DIR=str(Path(__file__).parent))
    import cupy

    key = process, cupy.cuda.Device().id
    if key not in _backends:
        backend = CudaBackend(cupy)
        require_known_answer(backend)
        _backends[key] = backend
    return _backends[key]


def require_known_answer(backend: CudaBackend) -> None:
    """Counts and reduces one small table, with kernels that any job would compile anyway."""
    table = np.array([[3, 7], [17, 5]], np.int32)  # classes by levels; 32 rows need no padding
    classes, codes = np.divmod(np.repeat(np.arange(4, dtype=np.int32), table.ravel()), 2)
    xp, only = backend.xp, np.zeros(1, np.int64)
    layout = DenseCodes(xp.asarray(codes.astype(np.uint8)[None]), len(codes))
    block = Batch(layout, only, only, only + 2, only)
    counts = backend.count_dense(block, backend.laid_out(Contexts.of(xp.asarray(classes), 2)))
    totals, terms = xp.asarray(table.sum(axis=1, dtype=np.int32)), backend.terms(len(codes))
    tables = Tables(backend, counts[:, None], totals[None, None], block.slots)
    found = int(backend.term_sums(tables, terms)[0].get()[0, 0]) / terms.scale
    known = sum(count * math.log2(count) for count in table.ravel().tolist())
    if not math.isclose(found, known, rel_tol=1e-13):
        raise BackendError(f"it computed {found!r} where {known!r} is right; check the driver and the card")
