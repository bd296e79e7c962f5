"""Shares a kernel's items among threads."""

from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from gpu_mifs._helpers.arrays import Array
from gpu_mifs._helpers.threads import in_parallel_work, parallel_map
from gpu_mifs.backends.base import Backend
from gpu_mifs.backends.cpu.vectors import MASK_BITS

WORK_PER_THREAD = 200_000  # steps of about a nanosecond; less is done before a thread has woken


class OnThreads(Backend):
    def map[Item, Result](
        self, function: Callable[[Item], Result], items: Sequence[Item]
    ) -> Iterable[Result]:
        # A few items go one by one, each with all threads inside its kernels.
        return parallel_map(function, items, self.threads if len(items) >= 2 * self.threads else 1)

    def _shares(self, items: int, work: float, before: Array | None = None) -> list[tuple[int, int]]:
        """A range of the items for each thread. `before` is the work before each item, if that is uneven."""
        threads = 1 if in_parallel_work() else min(self.threads, items, int(work // WORK_PER_THREAD))
        if threads <= 1:
            return [(0, items)]
        if before is None:
            edges = [items * share // threads for share in range(1, threads)]
        else:
            goals = np.arange(1, threads) * int(before[-1]) // threads
            edges = np.searchsorted(before, goals.astype(before.dtype)).tolist()
        return [(first, last) for first, last in pairwise([0, *edges, items]) if first < last]

    def _run(self, kernel: Any, shares: list[tuple[int, int]], *arguments: Any) -> list[Any]:
        return parallel_map(lambda share: kernel(*share, *arguments), shares, len(shares))

    def _load(self, kernel: Any, *arguments: Any) -> None:
        """Runs a kernel on no items, so that a step meets any NotCompiledError before it overwrites."""
        kernel(0, 0, *arguments)


def read_only(array: Array | None) -> Array:
    """Kernels cannot then change an input, and compile once for writable and read-only ones."""
    if array is None:
        return None
    view = array.view()
    view.flags.writeable = False
    return view


def whole_window(array: Array) -> Array:
    """Returns an input read-only, and padded to the one whole window that a kernel needs."""
    return read_only(array if len(array) >= MASK_BITS else np.resize(array, MASK_BITS))
