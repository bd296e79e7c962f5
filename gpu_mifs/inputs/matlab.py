"""Finds the arrays inside a MATLAB 5 file, to check them, and to read a large matrix in parts.

SciPy reads a variable only whole, and crashes on an element of an unknown type. A file is a list of elements,
each a tag of type and length and then its content. A matrix's content is elements too: flags, shape,
name, and then its arrays.
"""

import io
import math
import struct
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gpu_mifs.inputs.chunks import Tile
from gpu_mifs.inputs.matrix_tiles import Tiler, Values

_HEADER_BYTES, _COMPRESSED = 128, 15
_SPARSE, _NUMERIC, _LOGICAL, _COMPLEX = 5, range(6, 16), 0x200, 0x800
_DTYPES = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "f4", 9: "f8", 12: "i8", 13: "u8"}
_CELL, _CHARACTERS, _MATRIX, _TEXT_TYPES = 1, 4, 14, (16, 17, 18)
_FIRST_ARRAY = 3  # among a matrix's elements
_SKIPPED_BYTES = 2**20


class Variable(NamedTuple):
    path: Path
    byte_order: str
    start: int
    stored_bytes: int
    is_compressed: bool

    def _opened(self, stack: ExitStack) -> tuple[Any, int]:
        """Returns a stream that stands at the variable's first element, and the bytes of all its elements."""
        import pyarrow as pa

        stream = stack.enter_context(pa.OSFile(str(self.path))).get_stream(self.start, self.stored_bytes)
        if not self.is_compressed:
            return stream, self.stored_bytes
        stream = pa.CompressedInputStream(stream, "gzip")  # which reads zlib's format too
        return stream, struct.unpack(self.byte_order + "II", stream.read(8))[1]

    def _element(self, stack: ExitStack, number: int) -> tuple[Values, int]:
        """Returns the values of one of the variable's elements, and how many there are."""
        stream, left = self._opened(stack)[0], 0
        for _ in range(number + 1):
            for start in range(0, left, _SKIPPED_BYTES):
                stream.read(min(_SKIPPED_BYTES, left - start))
            (word,) = struct.unpack(self.byte_order + "I", stream.read(4))
            size, kind = divmod(word, 2**16)  # an element of up to 4 bytes has its length beside its type
            size = size or struct.unpack(self.byte_order + "I", stream.read(4))[0]
            left = 4 if word >= 2**16 else size + -size % 8
        dtype = np.dtype(self.byte_order + _DTYPES[kind])
        return Values.in_stream(stream, dtype, size // dtype.itemsize), size // dtype.itemsize

    def alone(self) -> io.BytesIO:
        """Returns an uncompressed file with just this variable, once its elements are known to be sound."""
        with self.path.open("rb") as file:
            header, _ = file.read(_HEADER_BYTES), file.seek(self.start - 8 * (not self.is_compressed))
            content = file.read(self.stored_bytes + 8 * (not self.is_compressed))
        content = zlib.decompress(content) if self.is_compressed else content
        [(kind, elements)] = _elements(memoryview(content), self.byte_order)
        _require_sound_matrix(kind, elements, self.byte_order)
        return io.BytesIO(header + content)

    def content_bytes(self) -> int:
        with ExitStack() as stack:
            return self._opened(stack)[1]

    def _flags(self) -> int:
        with ExitStack() as stack:
            return int(self._element(stack, 0)[0].take(1)[0])

    def has_plain_arrays(self) -> bool:
        """Whether it is a matrix of real numbers. A sparse logical one declares its values' type wrongly."""
        flags = self._flags()
        return not flags & _COMPLEX and (flags & 0xFF in _NUMERIC or flags & (0xFF | _LOGICAL) == _SPARSE)

    def tiles(self, tiler: Tiler) -> Iterator[Tile]:
        with ExitStack() as stack:
            first = self._element(stack, _FIRST_ARRAY)[0]
            if self._flags() & 0xFF != _SPARSE:
                yield from tiler.dense(first, by_row=False)
                return
            (pointers, count), (values, _) = (self._element(stack, _FIRST_ARRAY + step) for step in (1, 2))
            yield from tiler.compressed(pointers.take(count), first, values, by_row=False)


def _elements(content: memoryview, order: str) -> Iterator[tuple[int, memoryview]]:
    """Yields the type and the content of each element."""
    while len(content):
        word, size = struct.unpack_from(order + "II", content)
        start, size, end = (4, word >> 16, 8) if word >> 16 else (8, size, 8 + size + -size % 8)
        if start + size > min(end, len(content)):
            raise ValueError("an element runs past its end")
        yield word & 0xFFFF, content[start : start + size]
        content = content[end:]


def _require_sound_matrix(kind: int, content: memoryview, order: str) -> None:
    """Refuses anything but numbers, text and cells of those, with the elements that their flags call for."""
    if kind == _MATRIX and not len(content):  # an empty cell
        return
    (flags_type, flags), (_, shape), _, *arrays = _elements(content, order)
    (word, _), cells = (
        struct.unpack(order + "II", flags),
        math.prod(np.frombuffer(shape, order + "i4").tolist()),
    )
    class_, parts = word & 0xFF, 1 + bool(word & _COMPLEX)
    if class_ not in (_CELL, _CHARACTERS, _SPARSE, *_NUMERIC):
        raise ValueError("a variable is neither numbers nor text")
    expected = {_CELL: cells, _CHARACTERS: 1, _SPARSE: 2 + parts}.get(class_, parts)
    known = {_CELL: (_MATRIX,), _CHARACTERS: (*_DTYPES, *_TEXT_TYPES)}.get(class_, tuple(_DTYPES))
    if (
        (kind, flags_type) != (_MATRIX, 6)
        or len(arrays) != expected
        or any(own not in known for own, _ in arrays)
    ):
        raise ValueError("a variable's elements do not fit its flags")
    for cell in arrays if class_ == _CELL else ():
        _require_sound_matrix(*cell, order)


def variables(path: Path) -> list[Variable]:
    """Lists the file's variables in order. It finds none in the formats of other MATLAB versions."""
    with path.open("rb") as file:
        order = {b"\0\1IM": "<", b"\1\0MI": ">"}.get(file.read(_HEADER_BYTES)[-4:])
        found = []
        while order and (tag := file.read(8)):
            kind, size = struct.unpack(order + "II", tag)
            found.append(Variable(path, order, file.tell(), size, kind == _COMPRESSED))
            if file.seek(size, 1) > path.stat().st_size:
                raise ValueError("a variable runs past its end")
        return found
