"""Where the pieces of a split job run: one after another in this process, or on Dask's workers.

A task is a function and its arguments. An argument that is a handle stands for the result that it holds.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import cycle
from typing import Any, Protocol

from gpu_mifs._helpers.progress import track
from gpu_mifs.errors import BackendError
from gpu_mifs.split.store import Held, Store

Handle = Any
Arguments = Sequence[tuple[Any, ...]]


class Runner(Protocol):
    lanes: int  # tasks that run at once

    def hold(self, function: Callable[..., Any], *arguments: Any) -> Handle:
        """Leaves the result where it was made."""

    def spread(self, function: Callable[..., Any], arguments: Arguments, label: str = "") -> list[Handle]:
        """As `hold`, for results that all later work follows, and that should lie evenly over the workers."""

    def map(self, function: Callable[..., Any], arguments: Arguments, label: str = "") -> list[Any]:
        """The results, here. With a `label` the progress is shown."""

    def sum(self, function: Callable[..., Any], arguments: Arguments) -> Any: ...


class LocalRunner:
    lanes = 1

    def __init__(self, store: Store, progress: bool | None) -> None:
        self.store, self.progress = store, progress

    def hold(self, function: Callable[..., Any], *arguments: Any) -> Handle:
        return self.store.put(_called(function, arguments))

    def spread(self, function: Callable[..., Any], arguments: Arguments, label: str = "") -> list[Handle]:
        return [self.hold(function, *own) for own in _shown(arguments, label, self.progress)]

    def map(self, function: Callable[..., Any], arguments: Arguments, label: str = "") -> list[Any]:
        return [
            self.store.detached(_called(function, own)) for own in _shown(arguments, label, self.progress)
        ]

    def sum(self, function: Callable[..., Any], arguments: Arguments) -> Any:
        total = _called(function, arguments[0]).copy()  # a task may return what it keeps
        for own in arguments[1:]:
            total += _called(function, own)
        return total


def _shown(items: Sequence[Any], label: str, progress: bool | None) -> Iterable[Any]:
    return track(items, len(items), label, progress) if label else items


def _called(function: Callable[..., Any], arguments: Iterable[Any]) -> Any:
    return function(*(argument.get() if isinstance(argument, Held) else argument for argument in arguments))


class DaskRunner:
    """No task changes its arguments, so Dask can redo from the files whatever a lost worker held."""

    FAN_IN = 4

    def __init__(self, client: Any, workers: list[str], progress: bool | None) -> None:
        """`workers` has an address for each thread."""
        self.client, self.workers, self.lanes, self.progress = client, workers, len(workers), progress

    def hold(self, function: Callable[..., Any], *arguments: Any) -> Handle:
        return self.client.submit(function, *arguments, pure=False)

    def spread(self, function: Callable[..., Any], arguments: Arguments, label: str = "") -> list[Handle]:
        # Left to itself, Dask would put them all beside the target that they share.
        futures = [
            self.client.submit(function, *own, pure=False, workers=[worker], allow_other_workers=True)
            for own, worker in zip(arguments, cycle(self.workers))
        ]
        return self._awaited(futures, label)

    def map(self, function: Callable[..., Any], arguments: Arguments, label: str = "") -> list[Any]:
        futures = [self.hold(function, *own) for own in arguments]
        return self._gathered(self._awaited(futures, label))

    def _awaited(self, futures: list[Any], label: str) -> list[Any]:
        for future in track(futures, len(futures), label, self.progress) if label else ():
            if future.exception() is not None:
                self._gathered([future])  # raises
        return futures

    def sum(self, function: Callable[..., Any], arguments: Arguments) -> Any:
        futures = [self.hold(function, *own) for own in arguments]
        while len(futures) > 1:
            groups = (futures[start : start + self.FAN_IN] for start in range(0, len(futures), self.FAN_IN))
            futures = [self.hold(_added, *group) for group in groups]
        return self._gathered(futures)[0].copy()  # what comes over the network may be read-only

    def _gathered(self, futures: list[Any]) -> list[Any]:
        from distributed import KilledWorker

        try:
            return self.client.gather(futures)
        except KilledWorker as error:
            raise BackendError(
                "one block has ended several workers, most likely by running out of memory; set a lower "
                "memory_limit"
            ) from error


def _added(first: Any, *others: Any) -> Any:
    return sum(others, first)
