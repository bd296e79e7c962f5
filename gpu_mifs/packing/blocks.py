"""Features that share one layout, and the plan by which their tables are counted."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from gpu_mifs._helpers.arrays import Array, batches_within, ranges, to_host
from gpu_mifs.backends.base import Backend
from gpu_mifs.counting.batch import Batch, Kinds, Levelled
from gpu_mifs.counting.cell_list import CellList
from gpu_mifs.counting.contexts import Codes, Contexts
from gpu_mifs.counting.label_contexts import LabelContexts
from gpu_mifs.counting.layouts import BitPlanes, DenseCodes
from gpu_mifs.counting.tables import Tables

Counts = Tables | CellList

# Sorting a code costs about as much as clearing and reducing this many cells of a full table.
CELLS_PER_SORTED_CODE = 32
ALWAYS_FULL_CELLS = 4096
CODES_PER_CELL = 48  # that are counted in the time that a cell of a sparse table is filled and reduced
SORTED_BYTES_PER_CODE = 128  # the temporaries of a sort-based count


@dataclass(eq=False)
class Block(Batch[Any], ABC):
    """A batch of features with the back end that counts them, and the classes of their rows."""

    backend: Backend
    classes: Contexts
    # The counts against the classes, as cells by slots, once packing or a count has made them.
    class_counts: Array | None = None
    kinds: Kinds | None = field(default=None, init=False, repr=False)  # if packing has found them
    _plan: tuple[int, list["Block"], "Block | None"] | None = field(default=None, init=False, repr=False)

    @classmethod
    def of_all(cls, backend: Backend, classes: Contexts, layout: Any, levels: Array | None = None) -> Self:
        """Makes a block of every column of `layout`, with no level hidden. Two levels each is the default."""
        everything, none = np.arange(layout.columns), np.zeros(layout.columns, np.int64)
        levels = np.full(layout.columns, 2) if levels is None else levels
        return cls(layout, everything, everything, levels, none, backend, classes)

    def take(self, places: Array | slice) -> Self:
        """Returns a block of some of these features, which shares the layout."""
        fields = ("columns", "features", "levels", "hidden_rows")
        part = replace(self, **{name: getattr(self, name)[places] for name in fields})
        if self.class_counts is not None:
            slots = ranges(self.slot_offsets[:-1][places], part.levels - 1)[0]
            part.class_counts = self.class_counts.take(self.backend.xp.asarray(slots), axis=1)
        return part

    def under(self, classes: Contexts) -> Self:
        """Returns the same codes against other classes of the same rows."""
        return replace(self, classes=classes, class_counts=None)

    def in_rows(self, rows: Array, classes: Contexts) -> "Block":
        """Returns a copy of the codes of some rows, whose classes these are."""
        block = replace(self, layout=self._layout_of(rows), classes=classes, class_counts=None)
        if self.slots.any_hidden:
            hides: Array
            hides, counts = self.hidden_rows > 0, block.count(classes.without_classes())
            block = replace(block, hidden_rows=np.zeros_like(self.hidden_rows))
            for batch, _, tables in counts:
                places: Array = np.searchsorted(self.features, batch.features)
                own = hides[places]
                block.hidden_rows[places[own]] = to_host(tables.slot_rows)[batch.slot_offsets[1:][own] - 1]
        return block

    def on(self, backend: Backend) -> Self:
        """Returns the same codes for another back end that reads the same memory."""
        return replace(self, backend=backend)

    def count(self, contexts: Contexts | None = None) -> Iterator[tuple["Block", slice, Counts]]:
        """Counts all features against `contexts`, or against the classes if that is None.

        It yields a bounded batch at a time: its features, which of the contexts it covers, and its tables.
        """
        against = contexts or self.classes
        full, listed = self._planned(against)
        for batch in full:
            counts = batch.full_counts(contexts).reshape(*against.totals.shape, batch.slot_count)
            yield (
                batch,
                slice(None),
                Tables(self.backend, counts, against.totals, batch.slots, against.overlaps),
            )
        if listed is None:
            return
        against = against.in_every_row()
        for batch in listed._sorted_batches(
            min(against.size, against.rows), against.cells.shape[1] / against.rows
        ):
            slot, row = batch.entries()
            for index in range(len(against)):
                one = replace(against, cells=against.cells[index : index + 1])
                yield batch, slice(index, index + 1), CellList.counted(slot, row, one, batch.slots)

    def from_margins(self, counts: Counts, work_out: Callable[[Levelled, Array], Array]) -> Array:
        """Returns for each feature what follows from the rows in its slots, worked out once for each kind."""
        if (kinds := self.kinds) is None:
            return work_out(self, counts.host_slot_rows)
        return work_out(kinds, kinds.slot_rows).take(kinds.of_feature)

    def batches(self, contexts: Contexts) -> list["Block"]:
        """Returns the batches in which the features with few enough levels are counted into full tables."""
        return self._planned(contexts)[0]

    def _planned(self, contexts: Contexts) -> tuple[list["Block"], "Block | None"]:
        """Returns the batches to count into full tables, and the features to count by sorting."""
        # Rounding up lets the steps of a greedy run share one plan.
        cells = 1 << (contexts.size * len(contexts) - 1).bit_length()
        plan = self._plan  # read once, since another thread may be asking something else of the same data
        if plan is None or plan[0] != cells:
            plan = self._plan = (cells, *self._split(contexts.size, cells))
        _, full, listed = plan
        return full or ([self] if listed is None else []), listed

    def _split(self, size: int, cells: int) -> tuple[list["Block"], "Block | None"]:
        """As `_planned`, but with neither if all fit one batch: a block that holds itself is freed late."""
        budget = self.backend.table_bytes // 4
        most = min(budget // cells, self._most_full_levels(size, budget))
        # A batch is bounded in its tables, and in the codes that it reads.
        reads = self._codes_per_feature * (cells // size)
        least = 2 * budget * reads // self.backend.batch_codes
        if self.most_levels <= most and self.slot_count * cells + len(self) * max(cells, least) <= 2 * budget:
            return [], None  # as below, without a look at every feature
        costs = np.maximum(self.levels * cells, least)
        if self.most_levels <= most and costs.sum() <= 2 * budget:
            return [], None
        wide = self.levels > most
        narrow = self.take(~wide)
        full: list[Block] = [narrow.take(batch) for batch in batches_within(costs[~wide], 2 * budget)]
        return full, self.take(wide) if wide.any() else None

    def _sorted_batches(self, cells: int, cells_per_row: float) -> list["Block"]:
        budget = int(4 * self.backend.table_bytes // SORTED_BYTES_PER_CODE / cells_per_row)
        # A class-side norm writes level 0 out, which takes up to a place for each cell.
        return [self.take(batch) for batch in batches_within(self.stored_codes() + cells // 4, budget)]

    def codes_worth(self, cells: int) -> int:
        """What a greedy step costs for one feature, in the time that counting a dense code takes."""
        return CODES_PER_CELL * cells

    def for_many_passes(self, classes: Contexts | None) -> list["Block"]:
        """Returns these features in the layouts that repay their making over a greedy run.

        `classes` is None if the run counts against picks alone.
        """
        return [self]

    def settled(self) -> "Block":
        """Returns the block with all that a greedy step would make on demand, ready to be set aside."""
        return self

    def compacted(self) -> "Block":
        """Returns the block with a layout of just its own features, where that repays over many counts."""
        return self

    def by_presence(self) -> "Block | None":
        """Returns sparse features with just the levels zero and not zero. None if they are so already."""
        return None

    def code_matrix(self) -> Array:
        """Returns every code, as features by rows. The features may have up to 256 levels."""
        xp, (slot, row) = self.backend.xp, self.entries()
        codes, feature = (
            xp.zeros((len(self), self.classes.rows), np.uint8),
            xp.asarray(self.slot_owners)[slot],
        )
        codes[feature, row] = (slot - self.slots.offsets[feature] + 1).astype(np.uint8)
        return codes

    def expect(self, features: Array) -> None:
        """Prepares for `codes` being asked of these features."""

    @property
    def _codes_per_feature(self) -> int:
        """The codes that a count reads for each feature, where that should bound a batch."""
        return 0

    @abstractmethod
    def _most_full_levels(self, size: int, budget: int) -> int:
        """The most levels at which a full table of `size` cells a level is faster than sorting."""

    @abstractmethod
    def full_counts(self, contexts: Contexts | None) -> Array:
        """Returns the counts, as contexts by cells by slots."""

    @abstractmethod
    def _layout_of(self, rows: Array) -> Any:
        """Returns a layout of all columns in some rows."""

    @abstractmethod
    def codes(self, place: int) -> Codes:
        """Returns the codes of the feature at this place in the block."""

    @property
    def values(self) -> int:
        """The codes that a count of all features reads."""
        return len(self) * self._codes_per_feature or self.layout.entries

    @abstractmethod
    def stored_codes(self) -> Array:
        """Returns how many codes each feature has in the layout."""

    @abstractmethod
    def entries(self) -> tuple[Array, Array]:
        """Returns the slot and the row of every code above 0."""


def empty_codes(backend: Backend, features: int, rows: int, dtype: Any = np.uint8) -> DenseCodes:
    return DenseCodes(backend.xp.empty((features, rows + -rows % backend.row_alignment), dtype), rows)


class DenseBlock(Block):
    layout: DenseCodes

    @property
    def _codes_per_feature(self) -> int:
        return self.layout.rows

    def _most_full_levels(self, size: int, budget: int) -> int:
        return (CELLS_PER_SORTED_CODE * self.layout.rows + ALWAYS_FULL_CELLS) // size

    def full_counts(self, contexts: Contexts | None) -> Array:
        if contexts is None and self.class_counts is not None:
            return self.class_counts[None]
        contexts = (contexts or self.classes).in_every_row()
        if not isinstance(contexts, LabelContexts):
            return self.backend.count_dense(self, contexts)
        counts = self._layer_counts(contexts.layers[0])
        for layer in contexts.layers[1:]:
            counts += self._layer_counts(layer)
        counts[0, contexts.classes - 1 :: contexts.classes] = self._layer_counts(contexts.conditions_alone)[0]
        return counts

    def _layer_counts(self, layer: Contexts) -> Array:
        if layer.held is None:
            return self.backend.count_dense(self, layer)
        backend, parts, rows = self.backend, [], len(layer.held)
        listed = replace(
            layer, held=None, weights=layer.weights and replace(layer.weights, units=layer.listed_units)
        )
        for batch in map(self.take, batches_within(np.full(len(self), rows), backend.batch_bytes)):
            layout = empty_codes(backend, len(batch), rows, self.layout.codes.dtype)
            layout.codes[:, :rows] = self.layout.codes[batch.backend_columns[:, None], layer.held]
            parts.append(
                backend.count_dense(replace(batch, layout=layout, columns=np.arange(len(batch))), listed)
            )
        return backend.xp.concatenate(parts, axis=2)

    def _layout_of(self, rows: Array) -> DenseCodes:
        layout = empty_codes(self.backend, self.layout.columns, len(rows), self.layout.codes.dtype)
        self.backend.take_rows(self.layout.codes, rows, layout.codes)
        return layout

    def codes_worth(self, cells: int) -> int:
        return self.layout.rows // (4 if self.layout.planes else 1) + super().codes_worth(cells)

    def for_many_passes(self, classes: Contexts | None) -> list[Block]:
        layout, few = self.layout, self.levels <= self.backend.most_plane_levels
        if (
            layout.codes.dtype != np.uint8
            or not few.any()
            or (classes and classes.overlaps)
            or self.classes.weights
        ):
            return [self]
        chosen = self.take(few)
        if (planes := self.backend.make_planes(chosen, classes)) is None:
            return [self]
        bits, order = planes
        first_plane = np.zeros(layout.columns, np.int64)
        first_plane[chosen.columns] = chosen.slot_offsets[:-1]
        chosen.layout = replace(layout, planes=BitPlanes(bits, first_plane, order))
        return [chosen] if few.all() else [chosen, self.take(~few)]

    def codes(self, place: int) -> Codes:
        return Codes(self.layout.codes[int(self.columns[place]), : self.layout.rows], int(self.levels[place]))

    def stored_codes(self) -> Array:
        return np.full(len(self), self.layout.rows)

    def code_matrix(self) -> Array:
        return self.layout.codes[self.backend_columns, : self.layout.rows]

    def entries(self) -> tuple[Array, Array]:
        codes = self.code_matrix()
        feature, row = self.backend.xp.nonzero(codes)
        return self.slots.offsets[feature] + codes[feature, row] - 1, row
