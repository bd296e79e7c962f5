"""What features are counted against."""

from dataclasses import dataclass, field, replace
from typing import ClassVar, NamedTuple

import numpy as np

from gpu_mifs._helpers.arrays import Array, ArrayModule, module_of, to_host
from gpu_mifs._helpers.caching import cached_property


class Codes(NamedTuple):
    """One feature's codes: in every row, or just in the rows `held`, with the others at level 0."""

    values: Array
    levels: int
    held: Array | None = None


@dataclass(frozen=True, eq=False)
class Contexts:
    """A batch of contexts. Each puts every row in a cell: condition * classes + class."""

    cells: Array  # contexts by rows
    conditions: int
    classes: int
    # Under a sparse condition, `cells` covers only the rows `held`. The others keep their cell in `parent`.
    held: Array | None = None
    parent: "Contexts | None" = field(default=None, repr=False)
    weights: Array | None = None  # how often each row counts, as whole numbers; None is once each
    overlaps: ClassVar[bool] = False  # see `LabelContexts`

    @classmethod
    def of(cls, codes: Array, classes: int) -> "Contexts":
        """Makes contexts with no condition from class codes: one array of rows, or one for each context."""
        return cls(codes.astype(np.int32, copy=False).reshape(-1, codes.shape[-1]), 1, classes)

    @property
    def to_shuffle(self) -> "Contexts":
        """The context whose cells a permutation test moves among the rows."""
        return self

    def shuffled(self, cells: Array) -> "Contexts":
        """Makes a batch from shuffles of the cells of `to_shuffle`. They share these totals."""
        batch = replace(self, cells=cells)
        batch.__dict__["totals"] = self.xp.repeat(self.totals, len(cells), axis=0)
        return batch

    @property
    def xp(self) -> ArrayModule:
        return module_of(self.cells)

    @property
    def size(self) -> int:
        return self.conditions * self.classes

    @property
    def rows(self) -> int:
        return self.cells.shape[1] if self.parent is None else self.parent.rows

    def __len__(self) -> int:
        return len(self.cells)

    def given(self, condition: Codes) -> "Contexts":
        """Returns these classes under a condition."""
        codes, levels, held = condition
        cells = codes.astype(np.int32 if levels * self.classes < 2**31 else np.int64)[None]
        if self.classes > 1:
            cells = cells * self.classes + (self.cells if held is None else self.cells[0][held])
        return Contexts(cells, levels, self.classes, held, None if held is None else self, self.weights)

    def without_classes(self) -> "Contexts":
        """Returns one context that puts all these rows in one cell."""
        return Contexts(self.xp.zeros((1, self.rows), np.int32), 1, 1, weights=self.weights)

    def conditions_as_classes(self) -> "Contexts":
        return replace(self, conditions=1, classes=self.size)

    def in_every_row(self) -> "Contexts":
        if self.parent is None:
            return self
        cells = self.parent.cells.astype(self.cells.dtype)
        cells[0][self.held] = self.cells[0]
        return replace(self, cells=cells, held=None, parent=None)

    def in_all_classes(self, counts: Array) -> Array:
        """Returns the rows in each slot, from counts by class and slot."""
        return counts[-1] if self.overlaps else counts.sum(axis=0, dtype=np.int32)

    def members(self, rows: Array) -> tuple[Array, Array | slice]:
        """Returns the places in `cells` of some rows, and which of the rows each place belongs to."""
        return rows, slice(None)

    def add_other_rows(self, counts: Array, parent_counts: Array) -> None:
        """Completes counts of the rows `held`, whose first axis is the cells, from those of the parent."""
        split = counts.reshape(self.size // len(parent_counts), *parent_counts.shape)
        others = split[1] if len(split) == 2 else split[1:].sum(axis=0, dtype=np.int32)
        self.xp.subtract(parent_counts, others, out=split[0])

    @cached_property
    def host_totals(self) -> Array:
        """The rows in each cell of the first context, on the host."""
        return to_host(self.totals[0]).reshape(-1).astype(np.int64)

    @cached_property
    def totals(self) -> Array:
        """The rows in each cell: contexts by conditions by classes."""
        xp, cells = self.xp, self.cells
        if len(self) > 1:
            cells = cells + xp.arange(len(self))[:, None] * self.size
        weights = self.weights if self.weights is None or self.held is None else self.weights[self.held]
        weights = None if weights is None else xp.tile(weights, len(self))
        totals = xp.bincount(cells.reshape(-1), weights, len(self) * self.size).astype(np.int32)
        if self.parent is not None:
            self.add_other_rows(totals, self.parent.totals.reshape(-1))
        return totals.reshape(len(self), self.conditions, self.classes)
