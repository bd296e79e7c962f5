"""Check that the contenders agree, then time them side by side."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

REPEATS = 5
SLOW_SECONDS = 2.0  # a call this long is not repeated: warming up is a small part of it


class Unavailable(Exception):
    """A rival, a data set or a device is missing, which is a skip and not a failure."""


@dataclass(frozen=True)
class Scale:
    """`scale(100_000)` is that size in this run."""

    factor: float

    def __call__(self, size: int, least: int = 1000) -> int:
        return max(min(size, least), round(size * self.factor))


@dataclass(frozen=True)
class Faster:
    """A target: the rival takes at least `factor` times as long."""

    factor: float


@dataclass(frozen=True)
class AtMost:
    """A target: we take at most `factor` times the rival's time or memory."""

    factor: float


Target = Faster | AtMost


@dataclass(frozen=True)
class Row:
    """One line of the report."""

    work: str
    ours: float | None = None
    rival: str = ""
    theirs: float | None = None
    target: Target | None = None
    in_bytes: bool = False  # seconds otherwise
    note: str = ""
    failed: bool = False


Case = Callable[[Scale], Iterable[Row]]


class Timed(NamedTuple):
    """A call may return this to supply its own time, as R and extrapolations do."""

    value: Any
    seconds: float


@dataclass(frozen=True)
class Work:
    """A call of gpu_mifs. `check` compares its result with an independent value."""

    name: str
    run: Callable[[], Any]
    target: Target | None
    check: Callable[[Any], None] | None = None
    warm_up: Callable[[], Any] | None = None


@dataclass(frozen=True)
class Rival:
    """`agree(ours, theirs)` raises on a difference; a rival that computes something else has none."""

    name: str
    run: Callable[[], Any]
    agree: Callable[[Any, Any], None] | None = None


def timed(call: Callable[[], Any]) -> Timed:
    start = time.perf_counter()
    value = call()
    return value if isinstance(value, Timed) else Timed(value, time.perf_counter() - start)


def extrapolated(call: Callable[[], Any], factor: float) -> Timed:
    """The time of `factor` times the work that `call` does."""
    value, seconds = timed(call)
    return Timed(value, seconds * factor)


def best_times(calls: Sequence[Callable[[], Any]], first: Sequence[Timed] | None = None) -> list[float]:
    """Each call's best time, interleaved so that a busy moment hurts all alike.

    `first` holds the calls' first runs, where they have been made already.
    """
    best = [run.seconds for run in first or map(timed, calls)]
    for _ in range(REPEATS - 1):
        for index, call in enumerate(calls):
            if best[index] < SLOW_SECONDS:
                best[index] = min(best[index], timed(call).seconds)
    return best


def race(works: Sequence[Work], *rivals: Rival) -> list[Row]:
    """One row for each work, beside the fastest of the rivals that are present."""
    ours = [_first_run(work) for work in works]
    present, theirs, notes = [], [], []
    for rival in rivals:
        try:
            theirs.append(timed(rival.run))
        except Unavailable as reason:
            notes.append(f"skipped {rival.name}: {reason}")
            continue
        present.append(rival)
        if rival.agree:
            for run in ours:
                rival.agree(run.value, theirs[-1].value)

    times = best_times([entry.run for entry in (*works, *present)], ours + theirs)
    rival_times = zip(times[len(works) :], (rival.name for rival in present), strict=True)
    fastest, name = min(rival_times, default=(None, ""))
    return [
        Row(work.name, seconds, name, fastest, work.target, note="; ".join(notes))
        for work, seconds in zip(works, times, strict=False)
    ]


def limit(work: str, ours: float | None, most: float, in_bytes: bool = False) -> Row:
    """A row whose rival is a fixed limit."""
    return Row(work, ours, "limit", most, AtMost(1), in_bytes)


def _first_run(work: Work) -> Timed:
    if work.warm_up:
        work.warm_up()
    run = timed(work.run)
    if run.seconds >= SLOW_SECONDS:
        run = timed(work.run)  # the first call may have waited for a compiler
    if work.check:
        work.check(run.value)
    return run
