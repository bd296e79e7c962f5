"""Holds the pieces of a local job. What the GPU has no room for waits on the host, and then on disk."""

import io
import pickle
import tempfile
import weakref
from types import ModuleType
from typing import Any

import numpy as np

from gpu_mifs.arrays import Array, on_device, to_host
from gpu_mifs.backends.base import Backend
from gpu_mifs.errors import InputError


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


class Held:
    def __init__(self, value: Any) -> None:
        self.value = value

    def get(self) -> Any:
        return self.value


class _SetAside(Held):
    """An object whose arrays wait on the host or in a file that has no name, and so cannot be left behind."""

    def __init__(self, split: _Splitter, backend: Backend, on_disk: bool) -> None:
        self.skeleton, self.backend = split.skeleton.getvalue(), backend
        self.from_device = [on_device(part) for part in split.parts]
        self.parts = [to_host(part) if on_device(part) else part for part in split.parts]
        self.spans: dict[int, tuple[int, Any, tuple[int, ...]]] = {}
        if on_disk:
            try:
                self._write()
            except OSError as error:
                raise InputError(
                    f"cannot set blocks aside in {tempfile.gettempdir()}: {error.strerror}; "
                    "point TMPDIR to a folder with room, or raise memory_limit"
                ) from error

    def _write(self) -> None:
        for place, part in enumerate(self.parts):
            if _is_array(part) and part.nbytes >= self.SMALLEST_WRITTEN:
                if not self.spans:
                    self.file = tempfile.TemporaryFile()  # noqa: SIM115
                    weakref.finalize(self, self.file.close)
                self.file.write(bytes(-self.file.tell() % 64))  # keeps each array aligned
                self.spans[place], self.parts[place] = (self.file.tell(), part.dtype, part.shape), None
                self.file.write(np.ascontiguousarray(part).data)
                self.file.flush()

    SMALLEST_WRITTEN = 2**12

    def get(self) -> Any:
        parts: list[Array] = list(self.parts)
        for place, (start, dtype, shape) in self.spans.items():
            parts[place] = np.asarray(np.memmap(self.file, dtype, "c", start, shape))
        moved = zip(parts, self.from_device, strict=True)
        return _Joiner(
            self.skeleton, [self.backend.upload(part) if back else part for part, back in moved]
        ).load()


class Store:
    """Earlier pieces keep their room, which is best when every pass goes through all of them in turn."""

    def __init__(self, backend: Backend, host_room: int, device_room: int) -> None:
        self.backend, self.room = backend, np.array([host_room, device_room])

    def put(self, value: Any) -> Held:
        split = _Splitter(value)
        host = sum(part.nbytes for part in split.parts if _is_array(part) and not on_device(part))
        device = sum(part.nbytes for part in split.parts if on_device(part))
        if host <= self.room[0] and device <= self.room[1]:
            held, taken = Held(value), np.array([host, device])
        else:
            on_disk = host + device > self.room[0]
            held, taken = (
                _SetAside(split, self.backend, on_disk),
                np.array([(host + device) * (not on_disk), 0]),
            )
        self.room -= taken
        weakref.finalize(held, self.room.__iadd__, taken)
        return held
