"""`compile`: fills the cache of compiled kernels, so that later jobs start on Numba at once."""

import signal
import time
import warnings
from collections.abc import Iterator
from itertools import product

import numpy as np
from scipy import sparse

from gpu_mifs import api, backends
from gpu_mifs.backends.base import Backend
from gpu_mifs.cli.check_jobs import Job, jobs
from gpu_mifs.errors import BackendError, MifsWarning

NUMBER_TYPES = (np.float64, np.float32, np.int64, np.int32, np.uint8)


def compile() -> None:
    """Runs a small job of every usual kind on Numba, and on a GPU if there is one."""
    numba = backends.load("numba")
    from gpu_mifs.backends.cpu.jit import cache_folder

    if (folder := cache_folder()) is None:
        raise BackendError("no folder for compiled kernels is writable; name one in NUMBA_CACHE_DIR")
    # The compiler swallows a KeyboardInterrupt, or breaks on it. It writes each file whole or not at all.
    handler = signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        for backend in filter(None, [numba, backends.gpu_if_usable()]):
            _run_jobs(backend)
    finally:
        signal.signal(signal.SIGINT, handler)
    print(f"the kernels for the CPU are in {folder}")


def _run_jobs(backend: Backend) -> None:
    start = time.perf_counter()
    print(f"compiling for {backend.name}, which takes a minute or so", flush=True)
    for job in (*_usual_jobs(), *jobs()):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", MifsWarning)
            job.call(job.X, job.y, backend=backend, progress=False, **job.options)
    print(f"  done after {time.perf_counter() - start:.0f} s")


def _usual_jobs() -> Iterator[Job]:
    """Kernels are compiled for each type and layout, and some only for long columns or many values."""
    rng = np.random.default_rng(0)
    y = rng.integers(0, 3, 6000)
    dense, words = rng.integers(0, 250, (len(y), 20)), rng.poisson(0.3, (len(y), 20))
    for dtype, ordered in product(NUMBER_TYPES, (np.ascontiguousarray, np.asfortranarray)):
        yield Job("", api.score, ordered(dense, dtype), y.astype(dtype), {})
    weighted = {"sample_weight": y + 1}
    for dtype in NUMBER_TYPES:
        yield Job("", api.score, np.tile(dense.astype(dtype), 80), y, {})  # is read in several batches
        yield Job("", api.score, dense.astype(dtype), y, weighted)
    many_levels = rng.integers(0, 300, (len(y), 2))
    yield from (
        Job("", api.select, many_levels, y, {"k": 2, "bins": "categorical"} | own) for own in ({}, weighted)
    )
    for dtype, layout, index_type in product(
        NUMBER_TYPES, (sparse.csr_array, sparse.csc_array), (np.int32, np.int64)
    ):
        X = layout(words.astype(dtype))
        X.indices, X.indptr = X.indices.astype(index_type), X.indptr.astype(index_type)
        yield from (Job("", api.score, X, y, {"bins": bins}) for bins in ("auto", "presence"))
        if dtype == np.float64:
            yield from (Job("", api.select, X, y, {"k": 2, "bins": bins}) for bins in ("auto", "presence"))
            yield Job("", api.score, X * 0.7, y, {"permutations": 1})
            yield from (Job("", api.select, own, y, {"k": 2} | weighted) for own in (X, X * 0.7))
