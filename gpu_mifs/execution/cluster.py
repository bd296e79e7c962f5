"""Sets a job up on a Dask cluster: its runner, its budget, and the parts that the workers scan."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import getitem
from typing import Any

import numpy as np

from gpu_mifs._helpers.arrays import batches_within
from gpu_mifs._helpers.memory import free_host_bytes
from gpu_mifs._helpers.progress import log
from gpu_mifs.errors import BackendError, InputError, OptionError, warn
from gpu_mifs.execution.computed_once import computed_once
from gpu_mifs.execution.grouping import pack_in_groups
from gpu_mifs.execution.jobs import Job
from gpu_mifs.execution.packed import Packed
from gpu_mifs.execution.runners import DaskRunner
from gpu_mifs.execution.settings import Settings
from gpu_mifs.inputs.containers import library_of
from gpu_mifs.inputs.files import Files, size_of
from gpu_mifs.inputs.names import require_unique
from gpu_mifs.inputs.parts import parts_of
from gpu_mifs.inputs.source import reading_for, require_same_order
from gpu_mifs.inputs.traits import NO_TRAITS
from gpu_mifs.options import Options

FIRST_WORKER_SECONDS = 600
SCANS_PER_LANE = 2


@dataclass(frozen=True)
class OnCluster:
    sources: Sequence[Any]  # files, or futures for the partitions of a collection
    y: Any
    runner: DaskRunner
    options: Options  # as tasks get them
    budget: int  # for one task

    @classmethod
    def of(cls, X: Any, y: Any, options: Options) -> "OnCluster":
        client = options.client
        if not isinstance(X, Files) and library_of(X) != "dask":
            raise InputError(
                "with client=, X must be files that the workers can read, or a Dask array or frame"
            )
        if options.transpose:
            raise OptionError(
                "transpose reads the data whole, and so does not go with a cluster; leave one out"
            )
        try:
            client.wait_for_workers(1, timeout=FIRST_WORKER_SECONDS)
        except TimeoutError as error:
            raise BackendError(f"no worker has joined in {FIRST_WORKER_SECONDS} s; start some") from error
        shares = client.run(_worker_share, options.memory_limit)
        turns = sorted((turn, worker) for worker, (threads, _) in shares.items() for turn in range(threads))
        runner = DaskRunner(client, [worker for _, worker in turns], options.progress)
        log.info("working on %d workers with %d threads", len(shares), runner.lanes)
        if isinstance(X, Files):
            sources: Sequence[Any] = _runs_of_files(X, SCANS_PER_LANE * runner.lanes)
        else:
            with client.as_current():  # Dask plans a sort by computing, which must not happen in this process
                sources, y, weights = _partitions(client, X, y, options)
            options = options.changed(
                drop=() if hasattr(X, "columns") else options.drop, sample_weight=weights
            )
        # A worker runs a task on each of its threads, so each task takes one.
        remote = options.changed(client=None, threads=options.threads or 1, progress=False)
        return cls(sources, y, runner, remote, min(room for _, room in shares.values()))

    def packed(self, job: Job, budget: int) -> Packed:
        settings = Settings(self.options, self.budget, budget)
        return pack_in_groups(self.sources, self.y, None, self.runner, settings, job)


def _worker_share(memory_limit: int | None, dask_worker: Any) -> tuple[int, int]:
    """Returns a worker's threads, and the bytes for each. Dask starts to spill at 60% of its limit."""
    threads, limit = dask_worker.state.nthreads, dask_worker.memory_manager.memory_limit
    return threads, int(memory_limit or 0.6 * (limit or free_host_bytes())) // threads


def _runs_of_files(files: Files, count: int) -> list[Files]:
    """Cuts the files into about `count` runs of like size."""
    paths = [path.absolute() for path in files.paths]  # workers have other folders
    sizes = np.array([size_of(path) + 1 for path in paths])
    return [replace(files, paths=paths[run]) for run in batches_within(sizes, -(-sizes.sum() // count))]


def _partitions(client: Any, X: Any, y: Any, options: Options) -> tuple[list[Any], Any, Any]:
    """Computes a collection once. Returns futures for its chunks of rows, `y` and the weights."""
    if X.ndim != 2:
        raise InputError(f"X must be rows by features, but it has {X.ndim} dimension; reshape it")
    if is_frame := hasattr(X, "columns"):
        require_unique(names := [str(label) for label in X.columns])
        parts, traits = parts_of(names, NO_TRAITS, y, options)
        used = {*(name for part in parts for name in part.columns), *reading_for(y, options).named} - {
            *options.drop
        }
        X = X[[label for name, label in zip(names, X.columns, strict=True) if name in used]]
        for note in traits.notes:
            warn(note)
    elif X.numblocks[1] > 1:
        X = X.rechunk({1: -1} if np.isnan(X.shape).any() else {0: "auto", 1: -1}, method="tasks")
    X, *by_row = computed_once(client, X, y, options.sample_weight)
    for place, (name, own) in enumerate(zip(("y", "sample_weight"), by_row, strict=True)):
        by_row[place] = client.compute(own) if library_of(own) == "dask" else own
        if is_frame and library_of(own) in ("dask", "pandas") and hasattr(own, "index"):
            index = client.compute(X.map_partitions(getitem, []))
            client.submit(require_same_order, index, by_row[place], name, pure=False).result()
    return client.compute(X.to_delayed() if is_frame else X.to_delayed().ravel().tolist()), *by_row
