"""Checks, converts and transposes sparse matrices. A line is a row of CSR or a column of CSC."""

from collections.abc import Callable
from functools import reduce
from operator import iadd
from typing import Any

import numpy as np

from gpu_mifs._helpers.arrays import Array, offsets_of
from gpu_mifs._helpers.threads import parallel_map
from gpu_mifs.backends.base import IndexCheck
from gpu_mifs.backends.cpu import (
    lines,
)
from gpu_mifs.backends.cpu.planning.threads import WORK_PER_THREAD, OnThreads, read_only, whole_window
from gpu_mifs.backends.cpu.vectors import MASK_BITS
from gpu_mifs.counting.contexts import Contexts
from gpu_mifs.counting.layouts import Compressed

MOST_UNGROUPED_CELLS = 2**21  # past that, rows are counted faster a class at a time


class LineSteps(OnThreads):
    def _line_shares(self, matrix: Compressed) -> list[tuple[int, int]]:
        return self._shares(len(matrix.pointers) - 1, len(matrix.indices), matrix.pointers)

    def check_indices(self, matrix: Compressed, size: int) -> IndexCheck:
        return self._surveyed(matrix, size, lambda *share: lines.survey(*share, None, None, None))

    def count_presence(self, matrix: Compressed, size: int, classes: Contexts) -> Array | None:
        cells, values = classes.size * size, whole_window(matrix.data)
        if cells > min(
            MOST_UNGROUPED_CELLS, len(values) // (2 * self.threads), self.table_bytes // (4 * self.threads)
        ):
            return None
        # Narrow counters stay in the cache. Only repeats could overflow one, and they void the count.
        tables, dtype = [], np.uint16 if classes.host_totals.max() < 2**16 else np.int32

        def count(*share: Any) -> int:
            tables.append(own := np.zeros((classes.size, size), dtype))
            return lines.survey(*share, values, classes.cells[0], own)

        check = self._surveyed(matrix, size, count)
        return (
            reduce(iadd, tables).astype(np.int32, copy=False) if check.in_range and check.no_repeats else None
        )

    def _surveyed(self, matrix: Compressed, size: int, survey: Callable[..., int]) -> IndexCheck:
        shares, (pointers, indices) = self._line_shares(matrix), structure_of(matrix)
        falls = self._run(
            survey, shares, pointers, whole_window(indices), min(size, np.iinfo(indices.dtype).max)
        )
        if lines.FAULTY in falls:
            return IndexCheck(False, False)
        repeats = any(falls) and any(self._run(lines.has_repeats, shares, pointers, indices, size))
        return IndexCheck(True, not repeats)

    def transpose(self, matrix: Compressed, size: int) -> Compressed:
        # Each thread needs a cursor for every line of the result, which must not outweigh the entries.
        work = len(matrix.indices) * min(1, WORK_PER_THREAD / (4 * size + 1))
        shares, structure = (
            self._shares(len(matrix.pointers) - 1, work, matrix.pointers),
            structure_of(matrix),
        )
        lengths = np.stack(self._run(lines.line_lengths, shares, *structure, size))
        pointers = offsets_of(lengths.sum(axis=0))
        cursors = pointers[:-1] + np.cumsum(lengths, axis=0) - lengths
        indices = np.empty(len(matrix.indices), np.int32)
        data = indices if matrix.data is None else np.empty_like(matrix.data)

        def scatter(share: int) -> None:
            lines.scatter(*shares[share], *structure, read_only(matrix.data), cursors[share], indices, data)

        parallel_map(scatter, range(len(shares)), len(shares))
        return Compressed(pointers, indices, None if matrix.data is None else data)

    def copy_runs(
        self, source: Array, starts: Array, lengths: Array, out: Array, out_starts: Array, add: int
    ) -> None:
        before = offsets_of(lengths)
        shares = self._shares(len(starts), before[-1], before)
        self._run(
            lines.copy_runs,
            shares,
            read_only(source),
            starts,
            lengths,
            out,
            out_starts,
            source.dtype.type(add),
        )

    def only_indices(self, matrix: Compressed, wanted: Array) -> Compressed | None:
        lengths = np.zeros(len(matrix.pointers) - 1, np.int64)
        parts = self._run(
            lines.find_entries, self._line_shares(matrix), *structure_of(matrix), wanted, lengths
        )

        def taken(array: Array) -> Array:
            return np.concatenate(
                parallel_map(lambda entries: array.take(entries, mode="clip"), parts, len(parts))
            )

        return Compressed(
            offsets_of(lengths), taken(matrix.indices), None if matrix.data is None else taken(matrix.data)
        )

    def whole_codes(self, matrix: Compressed, columns: int, dtype: Any) -> tuple[Array, Array] | None:
        size = len(matrix.indices)
        codes = np.empty(max(size, MASK_BITS), dtype)  # at least one whole window
        entries = read_only(matrix.indices), read_only(matrix.data)
        parts = self._run(lines.whole_codes, self._shares(size, size), *entries, codes, columns)
        return (codes[:size], np.max(parts, axis=0)) if all(len(part) for part in parts) else None

    def recode(self, matrix: Compressed, lookup: Array, offsets: Array) -> None:
        shares = self._shares(len(matrix.indices), len(matrix.indices))
        arguments = read_only(matrix.indices), matrix.data, lookup, offsets
        self._load(lines.recode, *arguments)
        self._run(lines.recode, shares, *arguments)


def structure_of(matrix: Compressed) -> tuple[Array, Array]:
    return read_only(matrix.pointers), read_only(matrix.indices)
