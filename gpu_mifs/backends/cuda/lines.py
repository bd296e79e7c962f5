"""Checks, converts and transposes sparse matrices on the GPU. kernels/lines.cu has the kernels."""

from enum import IntFlag
from typing import Any

import numpy as np

from gpu_mifs._helpers.arrays import Array, offsets_of
from gpu_mifs.backends.base import IndexCheck
from gpu_mifs.backends.cuda.device import OnDevice
from gpu_mifs.backends.cuda.plans import LINE_THREADS, SCATTERED, THREADS, WARP, blocks_for
from gpu_mifs.counting.layouts import Compressed


class _Fault(IntFlag):
    BAD_POINTER, OUTSIDE, MAY_REPEAT, NOT_SMALL = 1, 2, 4, 8


def _as_words(indices: Array) -> tuple[Array, int, int]:
    """Returns the fields of the kernels' `Indices`, and the number of entries."""
    return indices.view(np.int32), indices.itemsize // 4, len(indices)


class Lines(OnDevice):
    def check_indices(self, matrix: Compressed, size: int) -> IndexCheck:
        return self._surveyed(matrix, size, None)

    def survey(self, matrix: Compressed, size: int, as_counts: bool) -> IndexCheck:
        return self._surveyed(matrix, size, np.uint8 if as_counts else None)

    def whole_codes(self, matrix: Compressed, columns: int, dtype: Any) -> tuple[Array, Array] | None:
        return self._surveyed(matrix, columns, dtype).whole

    def _surveyed(self, matrix: Compressed, size: int, dtype: Any) -> IndexCheck:
        xp, lines = self.xp, len(matrix.pointers) - 1
        found = xp.zeros(1 + size * bool(dtype), np.int32)  # the faults, and then each column's largest code
        values, codes = (matrix.data, xp.empty(len(matrix.indices), dtype)) if dtype else (None, None)
        self.launch(
            "survey_lines", (blocks_for(lines * WARP, LINE_THREADS),), LINE_THREADS,
            matrix.pointers, lines, *_as_words(matrix.indices), size, values, codes, found[1:], found[:1],
        )  # fmt: skip
        faults = _Fault(int((found := found.get())[0]))
        is_whole = dtype and _Fault.NOT_SMALL not in faults
        return IndexCheck(
            in_range=_Fault.OUTSIDE not in faults,
            no_repeats=_Fault.MAY_REPEAT not in faults,
            pointers_fit=_Fault.BAD_POINTER not in faults,
            whole=(codes, np.maximum(found[1:], 1)) if is_whole else None,
        )

    def recode(self, matrix: Compressed, lookup: Array, offsets: Array) -> None:
        tables = self.xp.asarray(lookup), self.xp.asarray(offsets)
        self.launch(
            "recode",
            (blocks_for(len(matrix.indices)),),
            THREADS,
            *_as_words(matrix.indices),
            *tables,
            matrix.data,
        )

    def transpose(self, matrix: Compressed, size: int) -> Compressed:
        return self._transposed(matrix, size, None)

    def transpose_some(self, matrix: Compressed, wanted: Array) -> Compressed | None:
        return self._transposed(matrix, len(wanted), self.xp.asarray(wanted.view(np.uint8)))

    def _transposed(self, matrix: Compressed, size: int, wanted: Array | None) -> Compressed:
        xp, (pointers, indices, data) = self.xp, matrix
        lengths = xp.zeros(size, np.uint32)
        self.launch(
            "line_lengths", (blocks_for(len(indices)),), THREADS, *_as_words(indices), wanted, lengths
        )
        starts = offsets_of(lengths.get())
        lines, moved = (
            xp.empty(starts[-1], np.int32),
            None if data is None else xp.empty(starts[-1], data.dtype),
        )
        bits, moved_bits = (None if own is None else own.view(f"u{own.itemsize}") for own in (data, moved))
        self.launch(
            "scatter", (blocks_for(len(indices), SCATTERED),), THREADS, pointers, len(pointers) - 1,
            *_as_words(indices), bits, wanted, xp.asarray(starts.view(np.uint64)), lines, moved_bits,
        )  # fmt: skip
        return Compressed(xp.asarray(starts), lines, moved)
