"""The two ways in which codes are stored on a back end."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gpu_mifs._helpers.arrays import Array, ArrayModule, module_of, to_host


class BitPlanes(NamedTuple):
    """For each level above 0, a bit for every row, which and + popcount can count."""

    bits: Array  # planes by words
    first_plane: Array  # of each column
    order: Array | None  # the row behind each bit, where rows are grouped by class


@dataclass(frozen=True, eq=False)
class DenseCodes:
    codes: Array  # columns by rows, C-contiguous; a column may be padded past its rows
    rows: int
    planes: BitPlanes | None = None  # of the same codes

    @property
    def columns(self) -> int:
        return len(self.codes)

    @property
    def xp(self) -> ArrayModule:
        return module_of(self.codes)


class Compressed(NamedTuple):
    """The arrays of a CSR or CSC matrix. No index repeats within a line, but they may be unsorted."""

    pointers: Array
    indices: Array
    data: Array | None  # None stands for all ones


@dataclass(eq=False)
class SparseCodes:
    """Codes where an absent entry is level 0. The back end makes either orientation from the other."""

    by_row: Compressed | None
    by_column: Compressed | None
    rows: int
    columns: int
    # The arguments of a `recode` that `by_row` still needs. A score that packing counted never pays for it.
    owed_recoding: tuple[Array, Array] | None = None
    # A mask of the columns that a greedy run will probably pick, and just those by column, with the
    # pointers on the host.
    likely: tuple[Array, Compressed] | None = field(default=None, init=False)

    @cached_property
    def ones(self) -> Array:
        """The codes of any column where `data` is None."""
        return self.xp.asarray(np.ones(self.rows, np.uint8))

    @cached_property
    def column_starts(self) -> Array:
        """The pointers of `by_column`, which must have been made, on the host."""
        assert self.by_column is not None
        return to_host(self.by_column.pointers)

    @property
    def _indices(self) -> Array:
        stored = self.by_row or self.by_column
        assert stored is not None
        return stored.indices

    @property
    def entries(self) -> int:
        return len(self._indices)

    @property
    def xp(self) -> ArrayModule:
        return module_of(self._indices)
