"""Holds the results of a job's tasks. What the GPU has no room for waits on the host, and then on disk."""

import io
import mmap
import pickle
import tempfile
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gpu_mifs._helpers.arrays import Array, on_device, to_host
from gpu_mifs.backends.base import Backend
from gpu_mifs.errors import InputError

SMALLEST_WRITTEN = 2**12  # bytes of a result
# A file is freed only with its last result, so each takes a small share of all that has been written.
FILE_SHARE, SMALLEST_FILE = 16, 2**24
ALIGNMENT = 64


class _Splitter(pickle.Pickler):
    """Pickles an object but for its arrays, and what must stay itself, which it lists as `parts`."""

    def __init__(self, value: Any) -> None:
        self.skeleton, self.parts, self.places = io.BytesIO(), list[Any](), dict[int, int]()
        super().__init__(self.skeleton, pickle.HIGHEST_PROTOCOL)
        self.dump(value)

    def persistent_id(self, part: Any) -> int | None:
        if isinstance(part, pickle.PickleBuffer):  # of an Arrow array
            part = np.frombuffer(part.raw(), np.uint8)
        elif not (_is_array(part) or isinstance(part, Backend | Held | Store)):
            return None
        if self.places.setdefault(id(part), len(self.parts)) == len(self.parts):
            self.parts.append(part)
        return self.places[id(part)]

    def joined(self, parts: list[Any]) -> Any:
        return _Joiner(self.skeleton.getvalue(), parts).load()


class _Joiner(pickle.Unpickler):
    def __init__(self, skeleton: bytes, parts: list[Any]) -> None:
        super().__init__(io.BytesIO(skeleton))
        self.parts = parts

    def persistent_load(self, place: Any) -> Any:
        return self.parts[place]


def _is_array(part: Any) -> bool:
    return (isinstance(part, np.ndarray) and not part.dtype.hasobject) or (
        not isinstance(part, type) and on_device(part)
    )


def _is_mapped(part: Any) -> bool:
    while isinstance(part, np.ndarray | memoryview):
        part = part.base if isinstance(part, np.ndarray) else part.obj
    return isinstance(part, mmap.mmap)


def _unmapped(part: Any) -> Any:
    """Copies an array that is mapped from a file, since a mapping holds that file open."""
    return np.array(part) if _is_mapped(part) else part


class _Written(NamedTuple):
    """Where an array lies in a spill file, and its form."""

    start: int
    dtype: Any
    shape: tuple[int, ...]
    order: Any


class _SpillFile:
    """Holds the arrays of many results. It has no name, and so cannot be left behind."""

    def __init__(self) -> None:
        self.file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self.file.close)
        self.size = 0

    def append(self, array: Array) -> _Written:
        start, order = self.file.seek(self.size + -self.size % ALIGNMENT), "CF"[np.isfortran(array)]
        self.file.write(array.ravel(order).view(np.uint8).data if array.size else b"\0")
        self.file.flush()
        self.size = self.file.tell()
        return _Written(start, array.dtype, array.shape, order)

    def with_arrays(self, parts: Sequence[Any], stop: int) -> list[Any]:
        """Returns `parts` with each written array mapped. One mapping serves all, which end before `stop`."""
        start = min(part.start for part in parts if isinstance(part, _Written))
        start -= start % mmap.ALLOCATIONGRANULARITY
        mapping = mmap.mmap(self.file.fileno(), stop - start, access=mmap.ACCESS_COPY, offset=start)
        return [
            np.ndarray(part.shape, part.dtype, mapping, part.start - start, order=part.order)
            if isinstance(part, _Written)
            else part
            for part in parts
        ]


class Held:
    """A handle to a result in this process."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def get(self) -> Any:
        return self.value

    def __reduce__(self) -> tuple[Any, ...]:
        return Held, (self.get(),)


class _SetAside(Held):
    """A result whose arrays wait on the host, or on disk if there is a `spill`."""

    def __init__(self, split: _Splitter, backend: Backend, spill: _SpillFile | None) -> None:
        self.skeleton, self.backend, self.spill = split.skeleton.getvalue(), backend, spill
        self.from_device = [on_device(part) for part in split.parts]
        keep = spill.append if spill else _unmapped
        self.parts = [keep(to_host(part)) if _is_array(part) else part for part in split.parts]
        self.stop = spill.size if spill else 0

    def get(self) -> Any:
        parts = self.spill.with_arrays(self.parts, self.stop) if self.spill else self.parts
        moved = zip(parts, self.from_device, strict=True)
        return _Joiner(
            self.skeleton, [self.backend.upload(part) if back else part for part, back in moved]
        ).load()


class Store:
    """Earlier results keep their room, which is best when every pass goes through all of them in turn."""

    def __init__(self, backend: Backend, host_room: int, device_room: int) -> None:
        self.backend, self.room = backend, np.array([host_room, device_room])
        self._spill: _SpillFile | None = None
        self._written = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return Store, (self.backend, 0, 0)

    def put(self, value: Any) -> Held:
        split = _Splitter(value)
        host = sum(part.nbytes for part in split.parts if _is_array(part) and not on_device(part))
        device = sum(part.nbytes for part in split.parts if on_device(part))
        host_room = max(self.room[0], SMALLEST_WRITTEN)
        if host <= host_room and device <= self.room[1]:
            is_mapped = any(map(_is_mapped, split.parts))
            held, taken = (
                Held(split.joined(list(map(_unmapped, split.parts))) if is_mapped else value),
                [host, device],
            )
        elif host + device <= host_room:
            held, taken = _SetAside(split, self.backend, None), [host + device, 0]
        else:
            held, taken = self._write(split, host + device), [0, 0]
        self.room -= taken
        weakref.finalize(held, self.room.__iadd__, taken)
        return held

    def detached(self, result: Any) -> Any:
        """Returns a task's result in a form that refers to no file of this store."""
        if not self._written:
            return result
        split = _Splitter(result)
        return split.joined(
            [np.array(part) if isinstance(part, np.ndarray) else part for part in split.parts]
        )

    def _write(self, split: _Splitter, size: int) -> Held:
        try:
            if self._spill is None or self._spill.size > max(self._written // FILE_SHARE, SMALLEST_FILE):
                self._spill = _SpillFile()
            self._written += size
            return _SetAside(split, self.backend, self._spill)
        except OSError as error:
            raise InputError(
                f"cannot set data aside in {tempfile.gettempdir()}: {error.strerror}; "
                "point TMPDIR to a folder with room, or raise memory_limit"
            ) from error
