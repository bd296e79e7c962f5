"""The CPU back end of `backend="auto"`, which gives each step to Numba or to NumPy.

A step runs on Numba if its kernels are compiled for these very types. If they are not, it runs on NumPy,
unless both the job and the step are long enough to repay the compiler.
"""

import os
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, partial, partialmethod
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from gpu_mifs._helpers.threads import in_parallel_work
from gpu_mifs.backends.base import Backend
from gpu_mifs.backends.compiling import (
    MAY_COMPILE,
    NUMBA_MODULE,
    NotCompiledError,
    collector_paused,
    numba_backend,
)
from gpu_mifs.backends.plain.backend import NumpyBackend
from gpu_mifs.binning.statistics import Columns, Runs, SortedMatrix
from gpu_mifs.counting.batch import Batch
from gpu_mifs.counting.layouts import Compressed, DenseCodes
from gpu_mifs.errors import BackendError

# In seconds of NumPy, on two cores.
WORTH_LOADING = 0.3  # Numba, and kernels from its cache
WORTH_COMPILING = 5.0  # the few kernels that most of a job's time goes to
NEVER_WAITS = 0.15  # a shorter job compiles nothing, however many came before
LONG_STEP = 0.7  # about what compiling one takes
LONG_STEP_VALUES = 2**28  # that take NumPy about as long, for a step that has not been timed

STEPS = (
    "load_columns", "extent", "tally", "count_integers", "select", "best_splits", "take_rows", "encode",
    "check_indices", "count_presence", "transpose", "copy_runs", "only_indices", "whole_codes", "recode",
    "make_planes", "count_dense", "count_sparse", "term_sums", "norms", "merged_slots", "top_classes",
    "count_plane_pairs", "count_listed_pairs", "pair_terms", "expected_terms", "lower_gains",
)  # fmt: skip
SIZES = ("batch_bytes", "pair_cells")  # set at the start, since a memory limit then lowers them
SPEEDS = ("codes_per_call", "pair_nanoseconds", "most_plane_levels")  # Numba's, from when it is loaded


@dataclass
class _Effort:
    """What NumPy has been given."""

    seconds: float = 0
    values: int = 0


_Step = tuple[str, Any]  # its name, and the type of its values
_in_process, _by_step = _Effort(), defaultdict[_Step, _Effort](_Effort)


@dataclass
class _Job:
    expected: float  # seconds on NumPy
    spent: float = 0
    by_step: defaultdict[_Step, float] = field(default_factory=lambda: defaultdict(float))
    has_used_numba: bool = False

    @property
    def left(self) -> float:
        """The seconds that are probably still to come. A job that has overrun its estimate may well go on."""
        return max(self.expected - self.spent, (self.spent - self.expected) / 2)


class AutomaticBackend(NumpyBackend):
    def __init__(self, threads: int, expected_seconds: float = 0) -> None:
        super().__init__(threads)
        self._job = _Job(expected_seconds)
        if numba := self._numba():
            for name in SIZES:
                setattr(self, name, getattr(numba, name))

    @property
    def name(self) -> str:  # type: ignore[override]
        return "numba" if self._job.has_used_numba else "numpy"

    @property
    def asked_for_as(self) -> str:
        return "auto"

    def start_job(self, expected_seconds: float) -> None:
        self._job.expected, self._job.spent = expected_seconds, 0
        self._job.by_step.clear()

    def expect(self, seconds: float) -> None:
        self._job.expected = max(self._job.expected, self._job.spent + seconds)

    def map[Item, Result](
        self, function: Callable[[Item], Result], items: Sequence[Item]
    ) -> Iterable[Result]:
        numba, finished, before = self._numba(), count(1), self._job.spent

        def paced(item: Item) -> Result:
            """Batches are alike, so the first few tell more about the rest than any estimate."""
            result, done = function(item), next(finished)
            if done >= self.numpy_threads:
                self.expect((self._job.spent - before) / done * (len(items) - done))
            return result

        return numba.map(paced, items) if numba else super().map(paced, items)

    def _repays_compiling(self) -> bool:
        """Earlier jobs count, since more are likely to follow. What this one has spent is past saving."""
        job = self._job
        at_stake = _in_process.seconds - job.spent + job.left
        return max(job.expected, job.spent) >= NEVER_WAITS and at_stake >= WORTH_COMPILING

    def _is_long(self, step: _Step) -> bool:
        """As `_repays_compiling`, for one step. It is taken to keep its share of the job."""
        job, effort = self._job, _by_step[step]
        share = job.by_step[step] / max(job.spent, NEVER_WAITS)
        at_stake = effort.seconds - job.by_step[step] + share * job.left
        return at_stake >= LONG_STEP or effort.values >= LONG_STEP_VALUES

    def _numba(self) -> Backend | None:
        """Returns the Numba back end, if it is loaded or worth loading."""
        is_worth_loading = _in_process.seconds + self._job.left >= WORTH_LOADING and has_cached_kernels()
        if NUMBA_MODULE in sys.modules or is_worth_loading or self._repays_compiling():
            return _if_usable(self.threads)
        return None

    def _speed(self, name: str) -> Any:
        return getattr(self._numba() or NumpyBackend, name)

    def _step(self, name: str, *arguments: Any) -> Any:
        if (numba := self._numba()) and (done := self._on_numba(numba, name, arguments, False)):
            return done[0]
        values, dtype = _size_of(arguments[0])
        _by_step[name, dtype].values += values
        if numba and self._is_long((name, dtype)) and self._repays_compiling():
            with collector_paused():
                return self._on_numba(numba, name, arguments, True)[0]
        return self._on_numpy(name, arguments, (name, dtype))

    def sort(self, columns: Columns) -> Runs | SortedMatrix:
        """On NumPy this stands in for two steps, which is why they may be worth compiling."""
        dtype = columns.values.dtype
        return self._on_numpy("sort", [columns], ("tally", dtype), ("select", dtype))

    def _on_numpy(self, name: str, arguments: Sequence[Any], *steps: _Step) -> Any:
        start = time.perf_counter()
        result = getattr(NumpyBackend, name)(self, *arguments)
        seconds = (time.perf_counter() - start) / (self.numpy_threads if in_parallel_work() else 1)
        self._job.spent += seconds
        _in_process.seconds += seconds
        for step in steps:
            _by_step[step].seconds += seconds
            self._job.by_step[step] += seconds
        return result

    def _on_numba(self, numba: Backend, name: str, arguments: Sequence[Any], may_compile: bool) -> list[Any]:
        """Returns the step's result in a list, which is empty if a kernel would have to be compiled first."""
        before = MAY_COMPILE.set(may_compile)
        try:
            result = getattr(numba, name)(*arguments)
        except NotCompiledError:
            return []
        finally:
            MAY_COMPILE.reset(before)
        self._job.has_used_numba |= name != "load_columns"  # which often needs no kernel
        return [result]


for _name in STEPS:
    setattr(AutomaticBackend, _name, partialmethod(AutomaticBackend._step, _name))
for _name in SPEEDS:
    setattr(AutomaticBackend, _name, property(partial(AutomaticBackend._speed, name=_name)))


def _size_of(data: Any) -> tuple[int, Any]:
    """Returns the values that a step reads, if its first argument shows that, and their type."""
    if isinstance(data, Columns):
        return int(data.lengths.sum()), data.values.dtype
    if isinstance(data, Compressed):
        return len(data.indices), None
    if isinstance(data, Batch) and isinstance(data.layout, DenseCodes):
        return len(data) * data.layout.rows, data.layout.codes.dtype
    return 0, data.dtype if isinstance(data, np.ndarray) else None


@cache
def _if_usable(threads: int) -> Backend | None:
    with suppress(BackendError):
        return numba_backend(threads)
    return None


@cache
def has_cached_kernels() -> bool:
    """Whether any kernel lies in a folder where Numba looks. Asking Numba would take loading it."""
    named = os.environ.get("NUMBA_CACHE_DIR")
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "numba")
    patterns = (
        [(named, "cpu_*")] if named else [(Path(__file__).parent, "cpu/__pycache__"), (user_cache, "cpu_*")]
    )
    with suppress(OSError):
        return any(any(Path(folder).glob(f"{pattern}/*.nbi")) for folder, pattern in patterns)
    return False
