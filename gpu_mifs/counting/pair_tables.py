"""What a back end is given to count and reduce a tile: every pair of a left feature and a right one.

The features of one side have the same number of levels. Its slots go level by level: feature f has level v in
slot (v - 1) * features + f. A tile's counts are left slots by classes by right slots.
"""

from typing import NamedTuple

from gpu_mifs._helpers.arrays import Array

WORD_BITS, WORDS_AT_ONCE = 64, 4  # each class's rows are padded to so many words


class PairTerms(NamedTuple):
    """In fixed point, for each count up to all rows, what it adds to a pair's sum."""

    of_cell: Array  # for the rows of one class in one joint level
    of_level: Array  # for all rows of a joint level
    class_rows: Array  # int32, and then all rows


class Margins(NamedTuple):
    """One side's counts, with a row for each class and a last one for all classes."""

    slots: Array
    above_zero: Array  # by feature
    terms: Array  # each feature's sum over its levels above 0

    @property
    def features(self) -> int:
        return len(self.terms)


class ByRow(NamedTuple):
    """The slots that each row is in, as a ragged array."""

    pointers: Array
    slots: Array
