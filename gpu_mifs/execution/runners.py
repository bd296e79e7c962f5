"""Where the tasks of a job run: one after another in this process, or on Dask's workers.

A task is a function and its arguments. An argument may be a handle, which stands for a result that the runner
holds, or a `Deferred`, which stands for one that is made when it is needed.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol
from uuid import uuid4

from gpu_mifs._helpers.progress import track
from gpu_mifs.errors import BackendError
from gpu_mifs.execution.store import Held, Store

Handle = Any
Arguments = Sequence[tuple[Any, ...]]


@dataclass(frozen=True)
class Deferred:
    """A call that is made anew for each task that takes it, and whose result is not kept."""

    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    # If so, the function yields parts of its first argument, and on a cluster it runs where that lies.
    yields_parts: bool = False


def value_of(argument: Any) -> Any:
    """Returns what an argument stands for. A task calls this on the handles that it is given in a list."""
    if isinstance(argument, Deferred):
        return argument.function(*map(value_of, argument.arguments))
    return argument.get() if isinstance(argument, Held) else argument


class Runner(Protocol):
    lanes: int  # tasks that run at once
    is_remote: bool
    progress: bool | None

    def hold(self, function: Callable[..., Any], *arguments: Any) -> Handle:
        """Runs a task, and leaves its result where it was made."""

    def spread(self, function: Callable[..., Any], arguments: Arguments, label: str = "") -> list[Handle]:
        """As `hold` for each of `arguments`, evenly over the workers. A `label` shows the progress."""

    def map(self, function: Callable[..., Any], arguments: Arguments, label: str = "") -> list[Any]:
        """Returns the results of some tasks to this process. With a `label` they run as under `spread`."""


class LocalRunner:
    """With no `store`, every result simply stays in memory."""

    lanes, is_remote = 1, False

    def __init__(self, store: Store | None = None, progress: bool | None = False) -> None:
        self.store, self.progress = store, progress

    def hold(self, function: Callable[..., Any], *arguments: Any) -> Handle:
        result = function(*map(value_of, arguments))
        return self.store.put(result) if self.store else Held(result)

    def spread(self, function: Callable[..., Any], arguments: Arguments, label: str = "") -> list[Handle]:
        return [self.hold(function, *own) for own in self._shown(arguments, label)]

    def map(self, function: Callable[..., Any], arguments: Arguments, label: str = "") -> list[Any]:
        results = (function(*map(value_of, own)) for own in self._shown(arguments, label))
        return list(map(self.store.detached, results) if self.store else results)

    def _shown(self, arguments: Arguments, label: str) -> Any:
        return track(arguments, len(arguments), label, self.progress) if label else arguments


class DaskRunner:
    """No task changes its arguments, so Dask can redo from the files whatever a lost worker held."""

    is_remote = True

    def __init__(self, client: Any, workers: list[str], progress: bool | None) -> None:
        """`workers` has an address for each thread."""
        self.client, self.workers, self.lanes, self.progress = client, workers, len(workers), progress
        self._holders: dict[Any, list[str]] = {}

    def hold(self, function: Callable[..., Any], *arguments: Any) -> Handle:
        return self._submitted(Deferred(function, arguments), function.__name__, None)

    def spread(self, function: Callable[..., Any], arguments: Arguments, label: str = "") -> list[Handle]:
        futures: list[Any] = []
        for number, own in enumerate(
            track(arguments, len(arguments), label, self.progress) if label else arguments
        ):
            if number >= 2 * self.lanes:  # or the parts for all tasks would be cut at once
                self._awaited(futures[number - 2 * self.lanes])
            # Left to itself, Dask would put them all beside the target that they share.
            worker = self.workers[number % self.lanes]
            futures.append(self._submitted(Deferred(function, own), function.__name__, [worker]))
        return list(map(self._awaited, futures))

    def map(self, function: Callable[..., Any], arguments: Arguments, label: str = "") -> list[Any]:
        if label:
            return self._gathered(self.spread(function, arguments, label))
        return self._gathered([self.hold(function, *own) for own in arguments])

    def _submitted(self, call: Deferred, name: str, workers: list[str] | None) -> Any:
        inputs: list[Any] = []

        def with_inputs_apart(argument: Any) -> Any:
            """Dask finds a future only among a task's own arguments."""
            if isinstance(argument, Deferred) and not argument.yields_parts:
                return replace(argument, arguments=tuple(map(with_inputs_apart, argument.arguments)))
            inputs.append(self._parts(argument) if isinstance(argument, Deferred) else argument)
            return _Input(len(inputs) - 1)

        where = {"workers": workers, "allow_other_workers": True} if workers else {}
        return self.client.submit(
            _run, with_inputs_apart(call), *inputs, key=f"{name}-{uuid4().hex}", **where
        )

    def _parts(self, call: Deferred) -> Any:
        source = call.arguments[0]
        if source.key not in self._holders:
            self._holders[source.key] = list(self.client.who_has([source])[source.key])
        # Dask moves no task of this name to an idle worker. That would move all of its source there too.
        listed = Deferred(list, (replace(call, yields_parts=False),))
        return self._submitted(listed, "split-shuffle", self._holders[source.key])

    def _awaited(self, future: Any) -> Any:
        if future.exception() is not None:
            self._gathered([future])  # raises
        return future

    def _gathered(self, futures: list[Any]) -> list[Any]:
        from distributed import KilledWorker

        try:
            return self.client.gather(futures)
        except KilledWorker as error:
            raise BackendError(
                "one task has ended several workers, most likely by running out of memory; set a lower "
                "memory_limit"
            ) from error


@dataclass(frozen=True)
class _Input:
    number: int


def _run(call: Deferred | _Input, *inputs: Any) -> Any:
    if isinstance(call, _Input):
        return inputs[call.number]
    return call.function(*(_run(argument, *inputs) for argument in call.arguments))
