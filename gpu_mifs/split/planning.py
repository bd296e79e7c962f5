"""Sets a split job up: its runner, its budgets, and its parts."""

from collections.abc import Callable
from typing import Any

from gpu_mifs import backends
from gpu_mifs._helpers.memory import free_host_bytes
from gpu_mifs._helpers.progress import log
from gpu_mifs.backends.base import Backend
from gpu_mifs.engine import Engine, Job, Whole
from gpu_mifs.errors import BackendError, InputError
from gpu_mifs.inputs.containers import library_of
from gpu_mifs.inputs.files import shard_paths
from gpu_mifs.inputs.source import is_path
from gpu_mifs.options import Options
from gpu_mifs.split.column_blocks import ColumnBlocks
from gpu_mifs.split.files import file_parts
from gpu_mifs.split.parts import Tall, Wide, Work
from gpu_mifs.split.row_shards import pack_shards
from gpu_mifs.split.runners import DaskRunner, LocalRunner, Runner
from gpu_mifs.split.store import Store

HELD_SHARE = 4  # of a budget, 1 in this many bytes holds packed pieces; the rest is for the one at work
FIRST_WORKER_SECONDS = 600


def streamed(parts: Wide | Tall, backend: Backend, options: Options, job: Job, budget: int) -> Engine:
    """`budget` is for the back end's own memory."""
    host_budget = budget if backend.name != "cuda" else options.memory_limit or free_host_bytes()
    runner = LocalRunner(Store(backend, host_budget // HELD_SHARE, budget // HELD_SHARE), options.progress)
    work = Work(options.changed(backend=backend), min(budget, host_budget))
    return _packed(parts, runner, work, job, backend.within(budget))


def on_cluster(X: Any, y: Any, options: Options, job: Job) -> tuple[Callable[[int], Engine], int]:
    """A function from one task's budget to the packed data, and the budget to start with."""
    client = options.client
    # A worker runs a task on each of its threads, so each task takes one.
    remote = options.changed(client=None, threads=options.threads or 1, progress=False)
    if not is_path(X) and library_of(X) != "dask":
        raise InputError("with client=, X must be files that the workers can read, or a Dask array or frame")
    paths = shard_paths(X) if is_path(X) else None  # a wrong path is refused before the wait
    try:
        client.wait_for_workers(1, timeout=FIRST_WORKER_SECONDS)
    except TimeoutError as error:
        raise BackendError(f"no worker has joined in {FIRST_WORKER_SECONDS} s; start some") from error
    if paths:
        parts = file_parts(paths, y, remote, client)
    else:
        from gpu_mifs.split.collections import collection_parts

        with client.as_current():  # Dask plans a sort by computing, which must not happen in this process
            parts = collection_parts(X, y, remote, client)
    shares = client.run(_worker_share, options.memory_limit)
    turns = sorted((turn, worker) for worker, (threads, _) in shares.items() for turn in range(threads))
    runner = DaskRunner(client, [worker for _, worker in turns], options.progress)
    log.info("working on %d workers with %d threads", len(shares), runner.lanes)
    # Added counts are reduced here, on the CPU.
    own = backends.choose("numpy" if options.backend == "numpy" else "auto", None, 2**50, 0.5, False)
    room = min(room for _, room in shares.values())
    return lambda budget: _packed(parts, runner, Work(remote, budget), job, own), room


def _worker_share(memory_limit: int | None, dask_worker: Any) -> tuple[int, int]:
    """A worker's threads, and the bytes for each. Dask starts to spill at 60% of its limit."""
    threads, limit = dask_worker.state.nthreads, dask_worker.memory_manager.memory_limit
    return threads, int(memory_limit or 0.6 * (limit or free_host_bytes())) // threads


def _packed(parts: Wide | Tall, runner: Runner, work: Work, job: Job, own: Backend) -> Engine:
    if isinstance(parts, Tall):
        return Whole(pack_shards(parts, runner, work, job, own))
    return ColumnBlocks(parts, runner, work, job)
