"""The three back ends, and the choice among them."""

import contextlib
import sys
import threading
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from gpu_mifs._helpers.progress import log
from gpu_mifs._helpers.threads import usable_cpus
from gpu_mifs.backends.compiling import NUMBA_MODULE, numba_backend
from gpu_mifs.errors import BackendError

if TYPE_CHECKING:
    from gpu_mifs.backends.base import Backend

NAMES = ("cuda", "numba", "numpy")

# Rough seconds, measured on two cores.
NUMBA_PER_VALUE = 5e-10  # on one thread
CUDA_START = 2.0  # not measured: a context, and a few kernels through NVRTC


class Work(NamedTuple):
    values: float  # that one pass reads
    passes: float
    numpy_seconds: float


def load(name: str, threads: int | None = None) -> "Backend":
    """Returns the named back end, or raises a BackendError that says why it does not work.

    Here "auto" is the one that chooses between the two for the CPU.
    """
    if name == "cuda":
        from gpu_mifs.backends.cuda.probe import working_backend

        return working_backend()
    if name == "auto":
        return _automatic(threads, 0)
    return (numba_backend if name == "numba" else _numpy_backend)(threads or usable_cpus())


@cache
def _numpy_backend(threads: int) -> "Backend":
    from gpu_mifs.backends.plain.backend import NumpyBackend

    return NumpyBackend(threads)


def _automatic(threads: int | None, expected_seconds: float) -> "Backend":
    from gpu_mifs.backends.automatic import AutomaticBackend

    return AutomaticBackend(threads or usable_cpus(), expected_seconds)


def start_loading(backend: "str | Backend") -> None:
    """Imports Numba on another thread, while this one reads files, if a large job is going to use it."""
    from gpu_mifs.backends.automatic import has_cached_kernels

    def load_quietly() -> None:
        with contextlib.suppress(BackendError):  # the job itself says so, if it matters
            load("numba")

    if NUMBA_MODULE not in sys.modules and (
        backend == "numba" or (backend == "auto" and has_cached_kernels())
    ):
        threading.Thread(target=load_quietly, name="gpu_mifs loading").start()


def named(backend: "str | Backend", threads: int | None) -> "Backend":
    return load(backend, threads) if isinstance(backend, str) else backend


def choose(backend: "str | Backend", threads: int | None, work: Work, on_gpu: bool = False) -> "Backend":
    """Returns the named back end or, for `auto`, the fastest for the `work`, start-up included."""
    if backend != "auto":
        return named(backend, threads)
    if on_gpu:
        return load("cuda")
    # The upload costs about as much as a CPU's first pass, so it is the later ones that a GPU saves.
    saved = work.values * (work.passes - 0.5) * NUMBA_PER_VALUE / (threads or usable_cpus())
    start = 0.01 if "gpu_mifs.backends.cuda.probe" in sys.modules else CUDA_START
    if saved > start and (gpu := gpu_if_usable()):
        return gpu
    return _automatic(threads, work.numpy_seconds)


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
