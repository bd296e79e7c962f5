"""The three back ends, and the choice among them."""

import contextlib
import os
import sys
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from gpu_mifs._helpers.progress import log
from gpu_mifs._helpers.threads import usable_cpus
from gpu_mifs.errors import BackendError, one_line

if TYPE_CHECKING:
    from gpu_mifs.backends.base import Backend

NAMES = ("cuda", "numba", "numpy")

# Rough seconds, measured on two cores; only their order of magnitude matters.
NUMPY_PER_VALUE = 8e-9
NUMBA_LOAD, NUMBA_COMPILE = 0.5, 5.0
NUMBA_PER_VALUE = 5e-10  # on one thread
CUDA_START = 2.0  # not measured: a context, and a few kernels through NVRTC

_numpy_seconds = 0.0  # of the jobs that NumPy has been given to spare them a start-up


def load(name: str, threads: int | None = None) -> "Backend":
    """The named back end, or a BackendError that says why it does not work."""
    if name == "cuda":
        from gpu_mifs.backends.cuda.probe import working_backend

        return working_backend()
    return _cpu_backend(name, threads or usable_cpus())


@cache
def _cpu_backend(name: str, threads: int) -> "Backend":
    if name == "numpy":
        from gpu_mifs.backends.reference import NumpyBackend

        return NumpyBackend()
    try:
        import numba
    except (ImportError, OSError) as error:
        raise BackendError(f"Numba cannot be used: {one_line(error)}") from error
    if numba.config.DISABLE_JIT:
        raise BackendError("Numba cannot be used: NUMBA_DISABLE_JIT is set")
    from gpu_mifs.backends.cpu.backend import NumbaBackend

    return NumbaBackend(threads)


def named(backend: "str | Backend", threads: int | None) -> "Backend":
    return load(backend, threads) if isinstance(backend, str) else backend


def choose(
    backend: "str | Backend", threads: int | None, values: int, passes: float, on_gpu: bool
) -> "Backend":
    """For `auto`, the fastest for `passes` over `values`, start-up included."""
    global _numpy_seconds
    if backend != "auto":
        return named(backend, threads)
    if on_gpu:
        return load("cuda")
    # The upload costs about as much as a CPU's first pass, so it is the later ones that a GPU saves.
    saved = values * (passes - 0.5) * NUMBA_PER_VALUE / (threads or usable_cpus())
    start = 0.01 if "gpu_mifs.backends.cuda.probe" in sys.modules else CUDA_START
    if saved > start and (gpu := gpu_if_usable()):
        return gpu
    # Many small jobs pay for the start-up together, once they have cost as much.
    _numpy_seconds += values * passes * NUMPY_PER_VALUE
    if _numpy_seconds >= _numba_start():
        with contextlib.suppress(BackendError):
            return load("numba", threads)
    return load("numpy", threads)


def gpu_if_usable() -> "Backend | None":
    """The CUDA back end, for `auto`. A GPU that is there but does not work is reported, once."""
    try:
        return load("cuda")
    except BackendError as error:
        from gpu_mifs.backends.cuda.probe import gpu_is_present

        if gpu_is_present():
            _warn_once(f"gpu_mifs found a GPU but works on the CPU, because {error}")
        return None


@cache
def _warn_once(message: str) -> None:
    log.warning(message)  # on stderr, unless the program has set up logging


def _numba_start() -> float:
    if "gpu_mifs.backends.cpu.backend" in sys.modules:
        return 0.0
    named = os.environ.get("NUMBA_CACHE_DIR")
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "numba")
    folders = [Path(named)] if named else [Path(__file__).parent / "cpu", user_cache]
    with contextlib.suppress(OSError):
        if any(any(folder.glob("*/reducing.*.nbi")) for folder in folders):
            return NUMBA_LOAD
    return NUMBA_COMPILE
