"""The three ways in which codes are stored on a back end."""

from dataclasses import dataclass, field
from typing import NamedTuple

from gpu_mifs._helpers.arrays import Array


@dataclass(frozen=True, eq=False)
class DenseCodes:
    codes: Array  # columns by rows, C-contiguous; a column may be padded past its rows
    rows: int


@dataclass(frozen=True, eq=False)
class BitPlanes(DenseCodes):
    """Dense codes, and for each level above 0 a bit for every row, which and + popcount can count."""

    planes: Array  # planes by words
    first_plane: Array  # of each column
    order: Array | None  # the row behind each bit, where rows are grouped by class


class Compressed(NamedTuple):
    """The arrays of a CSR or CSC matrix. No index repeats within a line, but they may be unsorted."""

    pointers: Array
    indices: Array
    data: Array | None  # None stands for all ones


@dataclass(eq=False)
class SparseCodes:
    """Codes where an absent entry is level 0. Either orientation is made from the other when needed."""

    by_row: Compressed | None
    by_column: Compressed | None
    rows: int
    columns: int
    # A mask of the columns that a greedy run will probably pick, and just those by column.
    likely: tuple[Array, Compressed] | None = field(default=None, init=False)
    # The context against which all columns were first counted, and those counts.
    counted: tuple[object, Array] | None = field(default=None, init=False)
    # The arguments of a `recode` that `by_row` still needs. A call that `counted` answers never pays for it.
    owed_recoding: tuple[Array, Array] | None = field(default=None, init=False)
    # Which values are not zero, where the codes do not tell: the bin of zero may hold other values too.
    presence: "SparseCodes | None" = field(default=None, init=False)

    @property
    def entries(self) -> int:
        stored = self.by_row or self.by_column
        assert stored is not None
        return len(stored.indices)


Layout = DenseCodes | SparseCodes
