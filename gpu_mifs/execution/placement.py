"""Decides how a call's data is packed: as one resident group, in several groups, or on a cluster."""

from dataclasses import dataclass, replace
from typing import Any

from gpu_mifs import backends
from gpu_mifs._helpers.arrays import is_sparse
from gpu_mifs._helpers.limits import LEAST_MEMORY
from gpu_mifs._helpers.memory import (
    SURELY_FITS,
    host_budget,
    require_room,
    return_freed_memory,
    reuse_freed_memory,
)
from gpu_mifs._helpers.progress import log
from gpu_mifs._helpers.threads import arrow_threads
from gpu_mifs.backends.base import Backend
from gpu_mifs.backends.cuda.memory import ran_out, release_unused
from gpu_mifs.errors import BackendError, InputError, warn
from gpu_mifs.execution import estimates
from gpu_mifs.execution.jobs import Job
from gpu_mifs.execution.packed import Packed
from gpu_mifs.execution.settings import FEATURE_BYTES, ROW_BYTES
from gpu_mifs.inputs.containers import is_table, library_of
from gpu_mifs.inputs.dataset import Dataset, Reading
from gpu_mifs.inputs.files import Files
from gpu_mifs.inputs.leaks import warn_if_target_is_a_feature
from gpu_mifs.inputs.parts import parts_of, require_no_columns
from gpu_mifs.inputs.source import (
    Source,
    load_dataset,
    reading_for,
    require_format_for_options,
    source_of,
)
from gpu_mifs.options import Options
from gpu_mifs.packing.pack import pack_source
from gpu_mifs.results.notes import notes_on

WORTH_NUMBA_BYTES = 2**26  # on disk
REUSED_BYTES = 2**24
SURELY_SMALL = 2**20  # bytes on disk
BYTES_PER_PACKED_BYTE = 16  # at the peak of reading a compressed file whole, unless it repeats itself
FASTER_IN_GROUPS, MOST_FOOTER_COLUMNS = 2**29, 2000


def run(job: Job, X: Any, y: Any) -> Any:
    """Packs the data and answers the job. If a GPU runs out of memory, starts again in smaller groups."""
    placement = _placed(job, X, y)
    budget = placement.budget
    while True:
        try:
            answer = job.answer(packed := placement.packed(job, budget))
            for note in notes_on(packed.fit, y, X.format if isinstance(X, Files) else None):
                warn(note)
            return answer
        except (MemoryError, RuntimeError) as error:
            if not ran_out(error):  # the host's lack of memory says nothing about groups
                raise
            if (budget := budget // 2) < LEAST_MEMORY:
                raise BackendError(
                    f"the GPU has no room for even one column ({error}); use backend='numba'"
                ) from None
        release_unused()
        log.info("out of GPU memory; starting again within %s MB", f"{budget / 1e6:,.1f}")


@dataclass(frozen=True)
class OnThisMachine:
    data: Files | Dataset
    y: Any
    backend: Backend
    budget: int  # of the back end's own memory
    source: Source | None = None  # the same data, if it is ready to be packed whole
    needed: float = 0  # the bytes that doing so adds

    def packed(self, job: Job, budget: int) -> Packed:
        if self.source is not None and self.needed <= budget:
            if job.options.memory_limit is None:
                reuse_freed_memory(REUSED_BYTES)
            backend = (
                self.backend
                if _is_small(self.needed, self.backend, job.options)
                else self.backend.within(budget)
            )
            return Packed.of_group(
                pack_source(backend, self.source, job.options, borrow=not job.outlives_call)
            )
        from gpu_mifs.execution.grouping import pack_locally

        return pack_locally(self.data, self.y, self.backend, budget, job)


def _placed(job: Job, X: Any, y: Any) -> Any:
    """Returns what has a `budget` to start with, and gives the data `packed` within a budget."""
    options = job.options
    require_format_for_options(X, options)
    if options.client is not None:
        from gpu_mifs.execution.cluster import OnCluster

        return OnCluster.of(X, y, options)
    if library_of(X) == "dask":
        raise InputError("X is a Dask collection; pass client= too, or compute it first")
    if isinstance(X, Files) and X.size() >= WORTH_NUMBA_BYTES:
        backends.start_loading(options.backend)
    if isinstance(X, Files) and (
        size := size_if_better_in_chunks(X, reading_for(y, options), options, job.passes)
    ):
        return _in_chunks(X, y, size, job)
    with arrow_threads(options.threads, isinstance(X, Files) or options.text is not None):
        loaded, part = [load_dataset(X, y, options)], None
        if is_table(loaded[0].features):
            parts, traits = parts_of(loaded[0].features.column_names, loaded[0].traits, y, options)
            loaded[0], part = replace(loaded[0], traits=traits), parts[0]
            size = sum(loaded[0].features[name].nbytes * _growth_of_text(options) for name in options.texts)
            if len(parts) > 1 or (size and _is_too_large(size, options)):
                return _in_chunks(loaded[0], y, size or loaded[0].features.nbytes, job)
        else:
            require_no_columns(y, options)
        # Documents are let go as they are used. If they are needed again, their files are read again.
        lets_go = isinstance(X, Files) and bool(options.texts) and not options.transpose
        data = X if lets_go else loaded[0]
        return_freed_memory(X.size() if lets_go else 0)
        source = source_of(loaded.pop(), y, options, part, job.needs_target)
        return_freed_memory(X.size() if lets_go else 0)
    features = len(source.schema.names)
    reserved = job.reserve(features, 1)
    # A target that was named has been taken out already.
    if not isinstance(y, str) and (job.selects or (job.needs_target and source.schema.kind == "table")):
        warn_if_target_is_a_feature(source)
    backend = backends.choose(
        options.backend, options.threads, estimates.of_source(source, job), source.on_gpu
    )
    log.info(
        "read %s rows and %s features; working on %s", f"{source.rows:,}", f"{features:,}", _where(backend)
    )
    needed = (
        source.values * (_bytes_per_value(source, backend, job) + 8 * job.takes_pairs)
        + ROW_BYTES * source.rows
    )
    needed += (FEATURE_BYTES * features + reserved) * (backend.name != "cuda")
    budget = SURELY_FITS if _is_small(needed, backend, options) else _budget(backend, options)
    return OnThisMachine(data, y, backend, budget, source, needed)


def on_packed(job: Job, packed: Packed) -> Any:
    """Answers a job on data that was packed before."""
    packed = packed.on(job.options)
    if group := packed.resident:
        group.backend.start_job(estimates.of_packed(group, job).numpy_seconds)
    return job.answer(packed)


def _where(backend: Backend) -> str:
    return "the CPU" if backend.asked_for_as == "auto" else backend.name


def _in_chunks(data: Files | Dataset, y: Any, size: float, job: Job) -> OnThisMachine:
    """`size` is about the bytes that the data would take whole."""
    backend = backends.choose(job.options.backend, job.options.threads, estimates.of_size(size, job))
    return OnThisMachine(data, y, backend, _budget(backend, job.options))


def size_if_better_in_chunks(files: Files, reading: Reading, options: Options, passes: float) -> float | None:
    """Returns about the peak of reading files whole, if that would not fit or would be slower than chunks."""
    from gpu_mifs.inputs import readers

    if options.memory_limit is None and files.size() < SURELY_SMALL:
        return None
    size = readers.bytes_once_read(files, reading)
    if reading.transposed:
        needed = 2 * (size or files.size() * BYTES_PER_PACKED_BYTE)
        require_room(
            needed, options.memory_limit, f"the values of {files.paths[0]}, read whole to be transposed,"
        )
        return None
    # Compression may hide any size, so under a limit that was asked for nothing is left to chance.
    is_unsafe = size is None and options.memory_limit is not None
    size = files.size() * BYTES_PER_PACKED_BYTE if size is None else size
    if options.text is not None:
        size *= max(_growth_of_text(options) / (2 if files.format == "Parquet" else 4), 1)
    # Groups reuse their memory, where a whole table waits for fresh pages. But each reads the footers again.
    one_pass = passes == 1 and options.missing != "complete" and not options.column_bins and not options.text
    if files.format == "Parquet" and one_pass and size > FASTER_IN_GROUPS:
        outline = next(readers.chunks(files, reading, 0)).outline()
        if len(outline.column_bytes) * len(files.paths) <= MOST_FOOTER_COLUMNS and not outline.traits.vectors:
            return size
    return max(size, 1) if is_unsafe or size > host_budget(options.memory_limit) else None


def _is_too_large(size: float, options: Options) -> bool:
    return size > SURELY_FITS * (options.memory_limit is None) and size > host_budget(options.memory_limit)


def _growth_of_text(options: Options) -> float:
    from gpu_mifs.inputs.text.tokens import Tokenizer

    return Tokenizer.of(options).bytes_per_byte


def _bytes_per_value(source: Source, backend: Backend, job: Job) -> float:
    """Estimates what packing and counting add on the back end."""
    if not is_sparse(source.features):
        return 3 if job.passes > 1 else 1.5  # a code, and for many passes its bit planes
    upload = 16 if backend.name == "cuda" and not source.on_gpu else 0
    # Scoring by presence reads the indices where they lie. Anything else may take codes and a transpose.
    return upload + (1 if job.options.bins == "presence" and job.passes == 1 else backend.transposing_bytes)


def _is_small(needed: float, backend: Backend, options: Options) -> bool:
    return needed < SURELY_FITS and options.memory_limit is None and backend.name != "cuda"


def _budget(backend: Backend, options: Options) -> int:
    free = max(backend.free_bytes(), LEAST_MEMORY)
    return min(options.memory_limit or free, free)
