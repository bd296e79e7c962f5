"""Decides where a call's data goes: in one piece on a back end, in blocks through one, or to a cluster."""

from collections.abc import Callable
from typing import Any, TypeVar

from gpu_mifs import backends
from gpu_mifs._helpers.arrays import is_sparse
from gpu_mifs._helpers.limits import LEAST_MEMORY
from gpu_mifs._helpers.memory import SURELY_FITS
from gpu_mifs._helpers.progress import log
from gpu_mifs.backends.base import Backend
from gpu_mifs.backends.cuda.memory import ran_out, release_unused
from gpu_mifs.engine import Engine, Job, Whole
from gpu_mifs.errors import BackendError, InputError, OptionError
from gpu_mifs.inputs.containers import library_of
from gpu_mifs.inputs.leaks import warn_if_target_is_a_feature
from gpu_mifs.inputs.source import Source, is_path, load_source, require_csv_for_its_options
from gpu_mifs.options import Options
from gpu_mifs.packing.pack import pack_source
from gpu_mifs.packing.packed import Packed

Answer = TypeVar("Answer")


def answer(X: Any, y: Any, options: Options, job: Job, question: Callable[[Engine], Answer]) -> Answer:
    """Packs the data and asks the question. If a GPU runs out of memory, starts again in smaller blocks."""
    place, budget = _placed(X, y, options, job)
    while True:
        try:
            return question(place(budget))
        except (MemoryError, RuntimeError) as error:
            if not ran_out(error):  # the host's lack of memory says nothing about blocks
                raise
            if (budget := budget // 2) < LEAST_MEMORY:
                raise BackendError(
                    f"the GPU has no room for even one column ({error}); use backend='numba'"
                ) from None
        release_unused()
        log.info("out of GPU memory; starting again within %s MB", f"{budget / 1e6:,.1f}")


def rebound(packed: Packed, options: Options) -> Packed:
    """Packed data for the back end and threads that a later call names."""
    own = packed.backend
    if packed.counted_on or (options.backend == "auto" and (options.threads is None or own.name == "cuda")):
        return packed
    backend = backends.named(own.name if options.backend == "auto" else options.backend, options.threads)
    if backend.xp is not own.xp:
        raise OptionError(f"the data was packed on {own.name}; pack it with backend={backend.name!r} instead")
    return packed if backend is own else packed.on(backend)


def _placed(X: Any, y: Any, options: Options, job: Job) -> tuple[Callable[[int], Engine], int]:
    """A function from a budget to the packed data, and the budget to start with."""
    require_csv_for_its_options(X, options)
    if options.client is not None:
        from gpu_mifs.split.planning import on_cluster

        return on_cluster(X, y, options, job)
    if library_of(X) == "dask":
        raise InputError("X is a Dask collection; pass client= too, or compute it first")
    if is_path(X):
        from gpu_mifs.split.files import better_in_parts

        if files := better_in_parts(X, y, options, job.passes):
            from gpu_mifs.split.planning import streamed

            backend = backends.choose(options.backend, options.threads, files.bytes // 8, job.passes, False)
            return lambda budget: streamed(files, backend, options, job, budget), _budget(backend, options)

    source = X if isinstance(X, Source) else load_source(X, y, options, needs_target=job.needs_target)
    job.check_features(len(source.schema.names))
    # A target that was named has been taken out already.
    if not isinstance(y, str) and (job.selects or (job.needs_target and source.schema.kind == "table")):
        warn_if_target_is_a_feature(source)
    backend = backends.choose(options.backend, options.threads, source.values, job.passes, source.on_gpu)
    log.info(
        "read %s rows and %s features; working on %s",
        f"{source.rows:,}",
        f"{len(source.schema.names):,}",
        backend.name,
    )
    needed = source.values * _bytes_per_value(source, backend, options, job)
    is_small = needed < SURELY_FITS and options.memory_limit is None and backend.name != "cuda"

    def place(budget: int) -> Engine:
        if needed > budget:
            from gpu_mifs.split.memory import divided
            from gpu_mifs.split.planning import streamed

            # The source has its names and its target already.
            return streamed(divided(source), backend, options.changed(names=None, labels=None), job, budget)
        within = backend if is_small else backend.within(budget)
        return Whole(pack_source(within, source, options, borrow=not job.outlives_call))

    return place, SURELY_FITS if is_small else _budget(backend, options)


def _bytes_per_value(source: Source, backend: Backend, options: Options, job: Job) -> float:
    """About what packing and counting add on the back end."""
    if not is_sparse(source.features):
        return 3 if job.passes > 1 else 1.5  # a code, and for many passes its bit planes
    upload = 16 if backend.name == "cuda" and not source.on_gpu else 0
    # Scoring by presence reads the indices where they lie. Anything else may take codes and a transpose.
    return upload + (1 if options.bins == "presence" and job.passes == 1 else backend.transposing_bytes)


def _budget(backend: Backend, options: Options) -> int:
    free = max(backend.free_bytes(), LEAST_MEMORY)
    return min(options.memory_limit or free, free)
