"""What features are counted against."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from gpu_mifs.arrays import Array, ArrayModule

SKIPPED = -1  # the cell of a row that a sparse count need not read


@dataclass(frozen=True, eq=False)
class Contexts:
    """A batch of contexts. Each puts every row in a cell: condition * classes + class."""

    xp: ArrayModule
    cells: Array  # contexts by rows
    conditions: int
    classes: int
    # The context that this one splits, and whose tables its own add up to.
    parent: "Contexts | None" = field(default=None, repr=False)

    @classmethod
    def of(cls, xp: ArrayModule, codes: Array, classes: int) -> "Contexts":
        """From class codes: one array of rows, or one for each context."""
        return cls(xp, codes.astype(np.int32, copy=False).reshape(-1, codes.shape[-1]), 1, classes)

    @classmethod
    def shuffles(cls, cells: Array, original: "Contexts") -> "Contexts":
        """Shuffles of one context, whose totals they share."""
        batch = replace(original, cells=cells)
        batch.__dict__["totals"] = original.xp.repeat(original.totals, len(cells), axis=0)
        return batch

    @property
    def size(self) -> int:
        return self.conditions * self.classes

    @property
    def rows(self) -> int:
        return self.cells.shape[1]

    def __len__(self) -> int:
        return len(self.cells)

    def given(self, codes: Array, levels: int) -> "Contexts":
        """These classes, under the condition `codes`."""
        cells = codes.astype(np.int32 if levels * self.classes < 2**31 else np.int64)
        cells = cells * self.classes + self.cells if self.classes > 1 else cells[None]
        return Contexts(self.xp, cells, levels, self.classes, self)

    def conditions_as_classes(self) -> "Contexts":
        return replace(self, conditions=1, classes=self.size)

    @cached_property
    def totals(self) -> Array:
        """The rows in each cell: contexts by conditions by classes."""
        xp, cells = self.xp, self.cells
        if len(self) > 1:
            cells = cells + xp.arange(len(self))[:, None] * self.size
        totals = xp.bincount(cells.reshape(-1), minlength=len(self) * self.size)
        return totals.astype(np.int32).reshape(len(self), self.conditions, self.classes)
