"""The contexts of a target with several labels in a row."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from gpu_mifs._helpers.arrays import Array, module_of, offsets_of, owners_of, ranges
from gpu_mifs.binning.weights import Weights
from gpu_mifs.counting.contexts import Codes, Contexts

FULLEST_GATHERED_LAYER = 4  # a layer with fewer than 1 in so many rows is not worth a pass over all


@dataclass(frozen=True, eq=False)
class LabelContexts(Contexts):
    """One context that lists a row once for each of its labels, and once more in the last class.

    That class holds every row, so a single count gives each label's table and the table of all rows.
    `held` has the row of each entry of `cells`.
    """

    pointers: Array = field(default=None, repr=False)  # to each row's entries, where all rows are listed
    in_parent: Array = field(default=None, repr=False)  # under a sparse condition, the places of the entries
    overlaps: ClassVar[bool] = True

    @classmethod
    def of_lists(cls, codes: Array, offsets: Array, labels: int, weights: Weights | None) -> "LabelContexts":
        """From a ragged array of each row's labels."""
        xp = module_of(codes)
        pointers = offsets + xp.arange(len(offsets))
        cells = xp.full((1, int(pointers[-1])), labels, np.int32)
        cells[0, xp.arange(len(codes)) + owners_of(offsets, xp)] = codes
        return cls(
            cells, 1, labels + 1, owners_of(pointers, xp).astype(np.int32), weights=weights, pointers=pointers
        )

    @property
    def rows(self) -> int:
        return len(self.pointers) - 1

    @cached_property
    def to_shuffle(self) -> Contexts:
        return Contexts.of(self.xp.arange(self.rows), self.rows)

    def shuffled(self, cells: Array) -> Contexts:
        """Gives each row the labels of another. It takes one shuffle at a time."""
        [sources] = cells
        return self.in_rows(sources, self.weights)

    def in_rows(self, rows: Array, weights: Weights | None) -> Contexts:
        places, held = self.members(rows)
        pointers = offsets_of(self.xp.diff(self.pointers)[rows], self.xp)
        return replace(
            self, cells=self.cells[:, places], held=held.astype(np.int32), weights=weights, pointers=pointers
        )

    def members(self, rows: Array) -> tuple[Array, Array]:
        return ranges(self.pointers[rows], self.xp.diff(self.pointers)[rows], self.xp)

    def given(self, condition: Codes) -> Contexts:
        codes, levels, held = condition
        codes = codes.astype(np.int32 if levels * self.classes < 2**31 else np.int64)
        if held is None:
            return replace(self, cells=codes[self.held] * self.classes + self.cells, conditions=levels)
        places, owners = self.members(held)
        cells = codes[owners] * self.classes + self.cells[:, places]
        return replace(self, cells=cells, conditions=levels, held=held[owners], parent=self, in_parent=places)

    def in_every_row(self) -> Contexts:
        if self.parent is None:
            return self
        cells = self.parent.cells.astype(self.cells.dtype)
        cells[0][self.in_parent] = self.cells[0]
        return replace(self.parent, cells=cells, conditions=self.conditions)

    def of_label(self, label: int) -> Contexts:
        """Returns two classes: the rows without this label, and those with it."""
        has_label = self.xp.zeros(self.rows, np.int32)
        has_label[self.held[self.cells[0] == label]] = 1  # type: ignore[index]
        return Contexts.of(has_label, 2, self.weights)

    @cached_property
    def conditions_alone(self) -> Contexts:
        """One class for each condition, with every row in it once."""
        return Contexts.of(
            self.cells[0][self.pointers[1:] - 1] // self.classes, self.conditions, self.weights
        )

    @cached_property
    def layers(self) -> list[Contexts]:
        """The labels as contexts that list no row twice, and then one of the entries that are left.

        Layer j has each row's label j, or else the last class, whose counts are then of no use.
        """
        return list(self._layers())

    def _layers(self) -> Iterator[Contexts]:
        xp, starts, lasts, depth = self.xp, self.pointers[:-1], self.pointers[1:] - 1, 0
        while FULLEST_GATHERED_LAYER * int(xp.count_nonzero(starts + depth < lasts)) >= self.rows:
            cells = self.cells[:, xp.minimum(starts + depth, lasts)]
            yield Contexts(cells, self.conditions, self.classes, weights=self.weights)
            depth += 1
        places, rows = ranges(starts + depth, xp.maximum(lasts - starts - depth, 0), xp)
        if len(places):
            yield Contexts(self.cells[:, places], self.conditions, self.classes, rows, weights=self.weights)
