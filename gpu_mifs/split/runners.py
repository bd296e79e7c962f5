"""Where the pieces of a split job run: one after another in this process, or on Dask's workers.

A task is a function and its arguments. An argument that is a handle stands for the result that it holds.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol

from gpu_mifs.progress import track
from gpu_mifs.split.store import Held, Store

Handle = Any
Arguments = Sequence[tuple[Any, ...]]


class Runner(Protocol):
    lanes: int  # tasks that run at once

    def hold(self, function: Callable[..., Any], *arguments: Any) -> Handle:
        """Leaves the result where it was made."""

    def map(self, function: Callable[..., Any], arguments: Arguments, label: str = "") -> list[Any]:
        """The results, here. With a `label` the progress is shown."""

    def sum(self, function: Callable[..., Any], arguments: Arguments) -> Any: ...


class LocalRunner:
    lanes = 1

    def __init__(self, store: Store, progress: bool | None) -> None:
        self.store, self.progress = store, progress

    def hold(self, function: Callable[..., Any], *arguments: Any) -> Handle:
        return self.store.put(_called(function, arguments))

    def map(self, function: Callable[..., Any], arguments: Arguments, label: str = "") -> list[Any]:
        tasks = track(arguments, len(arguments), label, self.progress) if label else arguments
        return [_called(function, own) for own in tasks]

    def sum(self, function: Callable[..., Any], arguments: Arguments) -> Any:
        total = _called(function, arguments[0])
        for own in arguments[1:]:
            total += _called(function, own)
        return total


def _called(function: Callable[..., Any], arguments: Iterable[Any]) -> Any:
    return function(*(argument.get() if isinstance(argument, Held) else argument for argument in arguments))


class DaskRunner:
    """No task changes its arguments, so Dask can redo from the files whatever a lost worker held."""

    FAN_IN = 4

    def __init__(self, client: Any, lanes: int, progress: bool | None) -> None:
        self.client, self.lanes, self.progress = client, lanes, progress

    def hold(self, function: Callable[..., Any], *arguments: Any) -> Handle:
        return self.client.submit(function, *arguments, pure=False)

    def map(self, function: Callable[..., Any], arguments: Arguments, label: str = "") -> list[Any]:
        futures = [self.hold(function, *own) for own in arguments]
        for future in track(futures, len(futures), label, self.progress) if label else ():
            future.exception()  # waits
        return self._gathered(futures)

    def sum(self, function: Callable[..., Any], arguments: Arguments) -> Any:
        futures = [self.hold(function, *own) for own in arguments]
        while len(futures) > 1:
            groups = (futures[start : start + self.FAN_IN] for start in range(0, len(futures), self.FAN_IN))
            futures = [self.hold(_added, *group) for group in groups]
        return self._gathered(futures)[0].copy()  # what comes over the network may be read-only

    def _gathered(self, futures: list[Any]) -> list[Any]:
        from distributed import KilledWorker

        from gpu_mifs.errors import BackendError

        try:
            return self.client.gather(futures)
        except KilledWorker as error:
            raise BackendError(
                "one block has ended several workers, most likely by running out of memory; set a lower "
                "memory_limit"
            ) from error


def _added(first: Any, *others: Any) -> Any:
    return sum(others, first)
