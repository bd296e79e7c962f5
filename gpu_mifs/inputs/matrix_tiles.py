"""Cuts a matrix into tiles while its arrays are read from start to end."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import IO, Any

import numpy as np

from gpu_mifs._helpers.arrays import Array, batches_within, index_dtype, is_sparse
from gpu_mifs.inputs.chunks import Tile
from gpu_mifs.inputs.dataset import Dataset

# What a value takes while its tile is read, checked and turned column by column.
BYTES_PER_ENTRY, BYTES_PER_CELL = 64, 32
MOST_TILE_BYTES = 2**30
_READ_BYTES = 2**20


def entries_in_tile(budget: int) -> int:
    return max(min(budget // 2, MOST_TILE_BYTES) // BYTES_PER_ENTRY, 1)


class Values:
    """A flat array that arrives in parts, and is taken in other parts."""

    def __init__(self, parts: Iterable[Array]) -> None:
        self._parts, self._rest = iter(parts), list[Array]()

    @classmethod
    def in_stream(cls, stream: IO[bytes], dtype: Any, count: int) -> "Values":
        """Reads `count` values from where `stream` stands."""
        size, native = count * dtype.itemsize, dtype.newbyteorder("=")
        blocks = (
            stream.read(min(_READ_BYTES, size - start)) for start in range(0, max(size, 1), _READ_BYTES)
        )
        return cls(np.frombuffer(block, dtype).astype(native, copy=False) for block in blocks)

    def take(self, count: int) -> Array:
        parts = self._rest
        held = sum(map(len, parts))
        while held < count or not parts:
            if (part := next(self._parts, None)) is None:
                raise ValueError("it has fewer values than it declares")
            parts.append(part)
            held += len(part)
        whole = np.concatenate(parts) if len(parts) > 1 else parts[0]
        self._rest = [whole[count:]]
        return whole[:count]

    def is_used_up(self) -> bool:
        return not any(map(len, self._rest)) and not any(map(len, self._parts))


@dataclass(frozen=True)
class Tiler:
    """Each method yields the tiles of a matrix in one storage format."""

    origin: str
    shape: tuple[int, int]
    target: Array | None
    budget: int

    def dense(self, values: Values, by_row: bool) -> Iterator[Tile]:
        lines, length = self.shape if by_row else self.shape[::-1]
        step = max(entries_in_tile(self.budget) * BYTES_PER_ENTRY // BYTES_PER_CELL // max(length, 1), 1)
        for start in range(0, max(lines, 1), step):
            own = slice(start, min(start + step, lines))
            part = values.take((own.stop - start) * length).reshape(own.stop - start, length)
            yield self._of_lines(part if by_row else part.T, own, by_row)

    def compressed(self, pointers: Array, indices: Values, values: Values, by_row: bool) -> Iterator[Tile]:
        from scipy import sparse

        lines, length = self.shape if by_row else self.shape[::-1]
        if len(pointers) != lines + 1 or pointers[0] or (pointers[1:] < pointers[:-1]).any():
            raise ValueError("its indptr does not fit its shape")
        for own in batches_within(np.diff(pointers) + 1, entries_in_tile(self.budget)) or [slice(0, 0)]:
            starts = pointers[own.start : own.stop + 1] - pointers[own.start]
            count = int(starts[-1])
            arrays = values.take(count), indices.take(count), starts.astype(index_dtype(count))
            part = sparse.csr_array(arrays, shape=(len(starts) - 1, length))
            yield self._of_lines(part if by_row else part.T, own, by_row)

    def coordinates(self, rows: Values, columns: Values, values: Values, count: int) -> Iterator[Tile]:
        from scipy import sparse

        step = entries_in_tile(self.budget)
        sizes = (min(step, count - start) for start in range(0, max(count, 1), step))
        return self.summands(
            sparse.coo_array((values.take(size), (rows.take(size), columns.take(size))), shape=self.shape)
            for size in sizes
        )

    def summands(self, matrices: Iterable[Any]) -> Iterator[Tile]:
        """For sparse matrices of the whole shape, which add up to the whole."""
        for matrix in matrices:
            yield self._tile(matrix.tocsc(), slice(0, 0))
        yield self._tile(type(matrix)(self.shape, dtype=matrix.dtype).tocsc(), slice(0, self.shape[0]))

    def _of_lines(self, matrix: Any, lines: slice, by_row: bool) -> Tile:
        if by_row:
            return self._tile(matrix, lines)
        return self._tile(matrix, slice(0, self.shape[0] * (lines.stop == self.shape[1])), lines.start)

    def _tile(self, matrix: Any, completed: slice, first_column: int = 0) -> Tile:
        dataset = Dataset(matrix, None if self.target is None else self.target[completed], origin=self.origin)
        return Tile(dataset, completed.stop - completed.start, self.shape[1], first_column)


def tiles_of(dataset: Dataset, budget: int) -> Iterator[Tile]:
    """Cuts a matrix that is in memory. A dense one stays in one piece, since any columns are a view of it."""
    matrix = dataset.features
    if not is_sparse(matrix):
        return iter([Tile.of_rows(dataset)])
    tiler = Tiler(dataset.origin, matrix.shape, dataset.target, budget)
    if matrix.format == "coo":
        return tiler.coordinates(
            Values([matrix.row]), Values([matrix.col]), Values([matrix.data]), matrix.nnz
        )
    matrix = matrix if matrix.format == "csc" else matrix.tocsr()
    return tiler.compressed(
        matrix.indptr, Values([matrix.indices]), Values([matrix.data]), matrix.format == "csr"
    )
