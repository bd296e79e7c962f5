"""Holds the pieces of a local job. What the GPU has no room for waits on the host, and then on disk."""

import io
import mmap
import pickle
import tempfile
import weakref
from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from gpu_mifs._helpers.arrays import Array, on_device, to_host
from gpu_mifs.backends.base import Backend
from gpu_mifs.errors import InputError

SMALLEST_WRITTEN = 2**12  # bytes of an array
# A file is freed only with its last piece, so each takes a small share of all that has been written.
FILE_SHARE, SMALLEST_FILE = 16, 2**24


class _Splitter(pickle.Pickler):
    """Pickles an object but for its arrays, back ends and modules, which it lists."""

    def __init__(self, value: Any) -> None:
        self.skeleton, self.parts, self.places = io.BytesIO(), list[Any](), dict[int, int]()
        super().__init__(self.skeleton, pickle.HIGHEST_PROTOCOL)
        self.dump(value)

    def persistent_id(self, part: Any) -> int | None:
        if not (_is_array(part) or isinstance(part, Backend | ModuleType)):
            return None
        if self.places.setdefault(id(part), len(self.parts)) == len(self.parts):
            self.parts.append(part)
        return self.places[id(part)]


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
    while isinstance(part, np.ndarray):
        part = part.base
    return isinstance(part, mmap.mmap)


def _unmapped(part: Any) -> Any:
    return np.array(part) if _is_mapped(part) else part


def _in_memory(value: Any, split: _Splitter) -> Any:
    """`value`, with a copy of each array that is mapped from a file, since a mapping holds that file open."""
    if not any(map(_is_mapped, split.parts)):
        return value
    return _Joiner(split.skeleton.getvalue(), list(map(_unmapped, split.parts))).load()


class _SpillFile:
    """Holds the arrays of many pieces. It has no name, and so cannot be left behind."""

    def __init__(self) -> None:
        self.file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self.file.close)
        self.size = 0

    def append(self, array: Array) -> "_Written":
        start = self.file.seek(self.size + -self.size % 64)  # keeps each array aligned
        self.file.write(np.ascontiguousarray(array).data)
        self.file.flush()
        self.size = self.file.tell()
        return _Written(self, start, array.dtype, array.shape)


class _Written(NamedTuple):
    """Where an array lies on disk."""

    spill: _SpillFile
    start: int
    dtype: Any
    shape: tuple[int, ...]

    def mapped(self) -> Array:
        return np.asarray(np.memmap(self.spill.file, self.dtype, "c", self.start, self.shape))


class Held:
    def __init__(self, value: Any) -> None:
        self.value = value

    def get(self) -> Any:
        return self.value


class _SetAside(Held):
    """An object whose arrays wait on the host or on disk. `keep` says what is kept for each of them."""

    def __init__(self, split: _Splitter, backend: Backend, keep: Callable[[Array], Any]) -> None:
        self.skeleton, self.backend = split.skeleton.getvalue(), backend
        self.from_device = [on_device(part) for part in split.parts]
        self.parts = [keep(to_host(part)) if _is_array(part) else part for part in split.parts]

    def get(self) -> Any:
        parts = [part.mapped() if isinstance(part, _Written) else part for part in self.parts]
        moved = zip(parts, self.from_device, strict=True)
        return _Joiner(
            self.skeleton, [self.backend.upload(part) if back else part for part, back in moved]
        ).load()


class Store:
    """Earlier pieces keep their room, which is best when every pass goes through all of them in turn."""

    def __init__(self, backend: Backend, host_room: int, device_room: int) -> None:
        self.backend, self.room = backend, np.array([host_room, device_room])
        self._spill: _SpillFile | None = None
        self._written = 0

    def put(self, value: Any) -> Held:
        split = _Splitter(value)
        host = sum(part.nbytes for part in split.parts if _is_array(part) and not on_device(part))
        device = sum(part.nbytes for part in split.parts if on_device(part))
        if host <= self.room[0] and device <= self.room[1]:
            held, taken = Held(_in_memory(value, split)), np.array([host, device])
        elif host + device <= self.room[0]:
            held, taken = _SetAside(split, self.backend, _unmapped), np.array([host + device, 0])
        else:
            held, taken = _SetAside(split, self.backend, self._write), np.array([0, 0])
        self.room -= taken
        weakref.finalize(held, self.room.__iadd__, taken)
        return held

    def detached(self, result: Any) -> Any:
        """A task's result, which no longer refers to any file of this store."""
        return _in_memory(result, _Splitter(result)) if self._written else result

    def _write(self, array: Array) -> Any:
        if array.nbytes < SMALLEST_WRITTEN:
            return _unmapped(array)
        try:
            if self._spill is None or self._spill.size > max(self._written // FILE_SHARE, SMALLEST_FILE):
                self._spill = _SpillFile()
            self._written += array.nbytes
            return self._spill.append(array)
        except OSError as error:
            raise InputError(
                f"cannot set blocks aside in {tempfile.gettempdir()}: {error.strerror}; "
                "point TMPDIR to a folder with room, or raise memory_limit"
            ) from error
