"""What features are counted against."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from gpu_mifs._helpers.arrays import Array, ArrayModule, module_of, to_host
from gpu_mifs.binning.weights import Weights, unit_of


class Codes(NamedTuple):
    """One feature's codes: in every row, or just in the rows `held`, with the others at level 0."""

    values: Array
    levels: int
    held: Array | None = None


class CellLayout(NamedTuple):
    """One context in the forms that a GPU's kernels read."""

    totals: Array
    as_bytes: Array | None  # the cells, padded as dense codes are
    planes: Array | None  # a bit plane for each cell


@dataclass(frozen=True, eq=False)
class Contexts:
    """A batch of contexts. Each puts every row in a cell: condition * classes + class."""

    cells: Array  # contexts by rows
    conditions: int
    classes: int
    # Under a sparse condition, `cells` covers only the rows `held`. The others keep their cell in `parent`.
    held: Array | None = None
    parent: "Contexts | None" = field(default=None, repr=False)
    weights: Weights | None = None  # of all rows; with None each counts once
    strata: int = (
        1  # the joint levels of the columns that are `given`; a condition is level * strata + stratum
    )
    is_grouped: bool = False  # whether the rows of each class are known to lie together
    overlaps: ClassVar[bool] = False  # see `LabelContexts`

    @classmethod
    def of(cls, codes: Array, classes: int, weights: Weights | None = None) -> "Contexts":
        """Makes contexts with no condition from class codes: one array of rows, or one for each context."""
        return cls(
            codes.astype(np.int32, copy=False).reshape(-1, codes.shape[-1]), 1, classes, weights=weights
        )

    @property
    def to_shuffle(self) -> "Contexts":
        """The context whose cells a permutation test moves among the rows."""
        return self

    def shuffled(self, cells: Array) -> "Contexts":
        """Makes a batch from shuffles of the cells of `to_shuffle`. They share these totals."""
        batch = replace(self, cells=cells, is_grouped=False)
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

    @property
    def total(self) -> int:
        """What a table's counts add up to: the rows, or their weight."""
        return self.rows if self.weights is None else self.weights.total

    @property
    def unit(self) -> float:
        """The count that stands for one row."""
        return unit_of(self.weights)

    @property
    def units(self) -> Array | None:
        """What each row adds to a count, unless that is 1."""
        return None if self.weights is None else self.weights.units

    @cached_property
    def listed_units(self) -> Array | None:
        """As `units`, for each entry of `cells`."""
        return self.units if self.units is None or self.held is None else self.units[self.held]

    def __len__(self) -> int:
        return len(self.cells)

    def given(self, condition: Codes) -> "Contexts":
        """Returns these cells under a condition."""
        codes, levels, held = condition
        cells = codes.astype(np.int32 if levels * self.size < 2**31 else np.int64)[None]
        if self.size > 1:
            cells = cells * self.size + (self.cells if held is None else self.cells[0][held])
        parent = None if held is None else self
        return Contexts(
            cells,
            levels * self.conditions,
            self.classes,
            held,
            parent,
            self.weights,
            self.strata,
            self.is_grouped,
        )

    def within(self, strata: Codes) -> "Contexts":
        """Returns these classes under a condition that every later count keeps."""
        return replace(self.given(strata), strata=strata.levels)

    def without_classes(self) -> "Contexts":
        """Returns one context that tells only the strata of the rows apart."""
        cells = self.cells // self.classes if self.strata > 1 else self.xp.zeros((1, self.rows), np.int32)
        merged = Contexts(cells, self.strata, 1, weights=self.weights, strata=self.strata)
        if self.strata == 1:
            merged.__dict__["totals"] = self.xp.asarray(np.full((1, 1, 1), self.total, np.int32))
        return merged

    def with_classes(self, given: "Contexts") -> "Contexts":
        """Makes a feature's levels the classes, from this classless context `given` that feature."""
        if self.strata == 1:
            return given.conditions_as_classes()
        levels, count = given.in_every_row().cells // self.strata, given.conditions // self.strata
        return replace(self, cells=self.cells.astype(levels.dtype) * count + levels, classes=count)

    def in_rows(self, rows: Array, weights: Weights | None) -> "Contexts":
        """Returns this context for some of its rows, which get these weights."""
        return replace(self, cells=self.cells[:, rows], weights=weights)

    def conditions_as_classes(self) -> "Contexts":
        merged = replace(self, conditions=1, classes=self.size)
        return merged.with_layout(self.layout) if self.layout else merged

    @property
    def layout(self) -> CellLayout | None:
        """Keeps what a GPU made along with the cells. A derived context does not inherit it."""
        return self.__dict__.get("_layout")

    def with_layout(self, layout: CellLayout) -> "Contexts":
        """Attaches a layout to this context, and returns the context."""
        self.__dict__.update(_layout=layout, totals=layout.totals.reshape(1, self.conditions, self.classes))
        return self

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
    def class_rows(self) -> Array:
        """The rows in each class under all conditions, on the host."""
        return self.host_totals.reshape(-1, self.classes).sum(axis=0)

    @cached_property
    def totals(self) -> Array:
        """The rows in each cell: contexts by conditions by classes."""
        xp, cells = self.xp, self.cells
        if len(self) > 1:
            cells = cells + xp.arange(len(self))[:, None] * self.size
        weights = None if self.listed_units is None else xp.tile(self.listed_units, len(self))
        totals = xp.bincount(cells.reshape(-1), weights, len(self) * self.size).astype(np.int32)
        if self.parent is not None:
            self.add_other_rows(totals, self.parent.totals.reshape(-1))
        return totals.reshape(len(self), self.conditions, self.classes)
