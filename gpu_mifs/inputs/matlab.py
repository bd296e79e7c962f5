"""Finds the arrays inside a MATLAB 5 file, so that a large matrix can be read in parts.

SciPy reads a variable only whole. A file is a list of elements, each a tag of type and length and then its
content. A matrix's content is elements too: flags, shape, name, and then its arrays.
"""

import struct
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


def variables(path: Path) -> list[Variable]:
    """Lists the file's variables in order. It finds none in the formats of other MATLAB versions."""
    with path.open("rb") as file:
        order = {b"\0\1IM": "<", b"\1\0MI": ">"}.get(file.read(_HEADER_BYTES)[-4:])
        found = []
        while order and (tag := file.read(8)):
            kind, size = struct.unpack(order + "II", tag)
            found.append(Variable(path, order, file.tell(), size, kind == _COMPRESSED))
            file.seek(size, 1)
        return found
