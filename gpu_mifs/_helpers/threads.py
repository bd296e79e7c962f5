"""The CPUs this process may use, and one pool of threads for all its work."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import copy_context
from functools import cache
from typing import Any

from gpu_mifs._helpers import control_groups

MAX_THREADS = 1024
_this_thread = threading.local()
_cpu_limit = cache(control_groups.cpu_limit)


def usable_cpus() -> int:
    """Counts the CPUs that this job or container may use, which may be far fewer than the machine's."""
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cpus, _cpu_limit() or cpus)


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(MAX_THREADS, "gpu_mifs")  # threads start only as they are needed


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # threads do not survive a fork


def in_parallel_work() -> bool:
    """Whether this thread is running an item of `parallel_map`."""
    return getattr(_this_thread, "busy", False)


def parallel_map[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], threads: int
) -> list[Result]:
    """Calls `function` on each item, on up to `threads` threads, and returns the results in order.

    The calling thread works too. A call from within the work runs serially, so the pool cannot deadlock.
    """
    if min(threads, len(items)) <= 1 or in_parallel_work():
        return [function(item) for item in items]
    results: list[Any] = [None] * len(items)
    waiting = iter(range(len(items)))

    def work() -> None:
        _this_thread.busy = True
        try:
            for index in waiting:
                results[index] = function(items[index])
        finally:
            _this_thread.busy = False
            for _ in waiting:  # after an error or Ctrl-C, leave the other threads nothing to start
                pass

    helpers = [_pool().submit(copy_context().run, work) for _ in range(min(threads, len(items)) - 1)]
    try:
        work()
    finally:
        helpers = [helper for helper in helpers if not helper.cancel()]
        wait(helpers)
    for helper in helpers:
        helper.result()
    return results


@contextmanager
def arrow_threads(threads: int | None, is_needed: bool = True) -> Iterator[None]:
    """Keeps Arrow's pool, which the readers use, within `threads` or the job's CPUs for a while."""
    if not is_needed:  # which spares a small job the import
        yield
        return
    import pyarrow as pa

    before = pa.cpu_count()
    if (wanted := threads or usable_cpus()) < before:
        pa.set_cpu_count(wanted)
    try:
        yield
    finally:
        if wanted < before:
            pa.set_cpu_count(before)
