"""Features that share one layout, and the plan by which their tables are counted."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from gpu_mifs._helpers.arrays import Array, batches_within, offsets_of, owners_of, ranges, to_host
from gpu_mifs._helpers.caching import cached_property
from gpu_mifs.counting.cell_list import CellList
from gpu_mifs.counting.contexts import Codes, Contexts
from gpu_mifs.counting.layouts import BitPlanes, Compressed, DenseCodes, Layout, SparseCodes
from gpu_mifs.counting.tables import Slots, Tables

if TYPE_CHECKING:
    from gpu_mifs.backends.base import Backend

Counts = Tables | CellList

# Sorting a code costs about as much as clearing and reducing this many cells of a full table.
CELLS_PER_SORTED_CODE = 32
ALWAYS_FULL_CELLS = 4096
CODES_PER_CELL = 48  # that are counted in the time that a cell of a sparse table is filled and reduced
SORTED_BYTES_PER_CODE = 128  # the temporaries of a sort-based count


@dataclass(eq=False)
class Block:
    backend: "Backend"
    layout: Layout
    columns: Array  # each feature's place in the layout
    features: Array  # and its index in the data
    levels: Array
    hidden_rows: Array  # rows of the last level, where that is left out of the table; otherwise 0
    _plan: tuple[int, list["Block"], "Block | None"] | None = field(default=None, init=False, repr=False)
    _parent: tuple[Contexts, Array] | None = field(default=None, init=False, repr=False)

    def __len__(self) -> int:
        return len(self.features)

    def take(self, places: Array | slice) -> "Block":
        fields = ("columns", "features", "levels", "hidden_rows")
        return replace(self, **{name: getattr(self, name)[places] for name in fields})

    @cached_property
    def slot_offsets(self) -> Array:
        return offsets_of(self.levels - 1)

    @cached_property
    def slot_owners(self) -> Array:
        return owners_of(self.slot_offsets)

    @cached_property
    def slots(self) -> Slots:
        xp, offsets, hides = self.backend.xp, self.slot_offsets, self.hidden_rows > 0
        return Slots(
            xp.asarray(offsets), xp.asarray(offsets[1:] - hides), int(offsets[-1]), bool(hides.any())
        )

    @cached_property
    def most_levels(self) -> int:
        return int(self.levels.max())

    @cached_property
    def backend_columns(self) -> Array:
        return self.backend.xp.asarray(self.columns)

    @cached_property
    def backend_index(self) -> Array | slice:
        """Indexes these features in an array on the back end; as a slice if they are consecutive."""
        first = int(self.features[0])
        if np.array_equal(self.features, np.arange(first, first + len(self))):
            return slice(first, first + len(self))
        return self.backend.xp.asarray(self.features)

    @cached_property
    def first_slots(self) -> Array | None:
        """Each sparse column's first slot, or far below 0; None if column j has just slot j."""
        assert isinstance(self.layout, SparseCodes)
        if len(self) == self.layout.columns == self.slots.total and self.most_levels == 2:
            return None
        first = np.full(self.layout.columns, np.iinfo(np.int32).min, np.int32)
        first[self.columns] = self.slot_offsets[:-1]
        return self.backend.xp.asarray(first)

    def by_column(self) -> Compressed:
        layout = self.layout
        assert isinstance(layout, SparseCodes)
        if layout.by_column is None:
            layout.by_column = self.backend.transpose(self.by_row(), layout.columns)
        return layout.by_column

    def by_row(self) -> Compressed:
        layout = self.layout
        assert isinstance(layout, SparseCodes)
        if layout.by_row is None:
            layout.by_row = self.backend.transpose(self.by_column(), layout.rows)
        if layout.owed_recoding:
            self.backend.recode(layout.by_row, *layout.owed_recoding)
            layout.owed_recoding = None
        return layout.by_row

    def for_many_passes(self, classes: Contexts | None) -> list["Block"]:
        """In the layouts that repay their making over a greedy run, which may count against `classes`."""
        layout, few = self.layout, self.levels <= self.backend.most_plane_levels
        if not isinstance(layout, DenseCodes) or layout.codes.dtype != np.uint8 or not few.any():
            return [self]
        chosen = self.take(few)
        planes, order = self.backend.make_planes(chosen, layout, classes)
        first_plane = np.zeros(len(layout.codes), np.int64)
        first_plane[chosen.columns] = chosen.slot_offsets[:-1]
        chosen.layout = BitPlanes(layout.codes, layout.rows, planes, first_plane, order)
        return [chosen] if few.all() else [chosen, self.take(~few)]

    def compacted(self) -> "Block":
        """With a CSR layout of just these features, where the back end can make one quickly."""
        layout = self.layout
        if not isinstance(layout, SparseCodes) or layout.by_row is None or len(self) == layout.columns:
            return self
        place = np.full(layout.columns, -1, np.int32)
        place[self.columns] = columns = np.arange(len(self))
        if (few := self.backend.only_indices(self.by_row(), place >= 0)) is None:
            return self
        few = few._replace(indices=place.take(few.indices))
        return replace(self, layout=SparseCodes(few, None, layout.rows, len(self)), columns=columns)

    def codes_worth(self, cells: int) -> int:
        """What a greedy step costs for one feature, in the time that counting a dense code takes."""
        if isinstance(self.layout, DenseCodes):
            return (
                self.layout.rows // (4 if isinstance(self.layout, BitPlanes) else 1) + CODES_PER_CELL * cells
            )
        return CODES_PER_CELL * cells

    def by_presence(self) -> "Block | None":
        """These sparse features with just the levels zero and not zero. None if they are so already."""
        layout = self.layout
        if not isinstance(layout, SparseCodes) or layout.presence is None:
            return None
        if layout.presence.by_column is None and layout.by_column is not None:  # spares a second transpose
            layout.presence.by_column = layout.by_column._replace(data=None)
        return self._with_two_levels(layout.presence)

    def _with_two_levels(self, layout: SparseCodes) -> "Block":
        none = np.zeros_like(self.levels)
        return replace(self, layout=layout, levels=none + 2, hidden_rows=none)

    def expect(self, features: Array) -> None:
        """Readies the codes of some features, so that transposing all of a CSR layout may never be needed."""
        layout = self.layout
        if isinstance(layout, SparseCodes) and layout.by_row is not None and layout.by_column is None:
            wanted = np.zeros(layout.columns, bool)
            wanted[self.columns[np.isin(self.features, features)]] = True
            if (few := self.backend.only_indices(self.by_row(), wanted)) is not None:
                layout.likely = wanted, self.backend.transpose(few, layout.columns)

    def codes(self, place: int) -> Codes:
        column, levels = int(self.columns[place]), int(self.levels[place])
        if isinstance(self.layout, DenseCodes):
            return Codes(self.layout.codes[column, : self.layout.rows], levels)
        likely = self.layout.likely
        pointers, rows, data = likely[1] if likely and likely[0][column] else self.by_column()
        start, stop = to_host(pointers[column : column + 2]).tolist()
        codes = self.backend.xp.ones(stop - start, np.uint8) if data is None else data[start:stop]
        return Codes(codes, levels, rows[start:stop])

    def count(self, contexts: Contexts) -> Iterator[tuple["Block", slice, Counts]]:
        """The tables of all features, a bounded batch at a time, with its features and its contexts."""
        full, listed = self._planned(contexts)
        for batch in full:
            yield batch, slice(None), batch._full_tables(contexts)
        if listed is None:
            return
        contexts = contexts.in_every_row()
        for batch in listed._sorted_batches(min(contexts.size, contexts.rows)):
            slot, row = batch.entries()
            for index in range(len(contexts)):
                one = replace(contexts, cells=contexts.cells[index : index + 1])
                yield batch, slice(index, index + 1), CellList.counted(slot, row, one, batch.slots)

    def _planned(self, contexts: Contexts) -> tuple[list["Block"], "Block | None"]:
        """Batches to count into full tables, and the features to count by sorting."""
        # Rounding up lets the steps of a greedy run share one plan.
        cells = 1 << (contexts.size * len(contexts) - 1).bit_length()
        plan = self._plan  # read once, since another thread may be asking something else of the same data
        if plan is None or plan[0] != cells:
            plan = self._plan = (cells, *self._split(contexts.size, cells))
        _, full, listed = plan
        return full or ([self] if listed is None else []), listed

    def _split(self, size: int, cells: int) -> tuple[list["Block"], "Block | None"]:
        """As `_planned`, but neither where all fit one batch: a block that held itself is freed late."""
        budget = self.backend.table_bytes // 4
        if isinstance(self.layout, DenseCodes):
            most = min(
                budget // cells, (CELLS_PER_SORTED_CODE * self.layout.rows + ALWAYS_FULL_CELLS) // size
            )
        else:
            allowed = CELLS_PER_SORTED_CODE * self.layout.entries * len(self) // self.layout.columns
            most = budget // cells if self.slots.total * size <= allowed + budget else 0
        # A batch is bounded in its tables, and in the codes that it reads.
        reads = self.layout.rows * (cells // size) if isinstance(self.layout, DenseCodes) else 0
        costs = np.maximum(self.levels * cells, 2 * budget * reads // self.backend.batch_codes)
        if self.most_levels <= most and costs.sum() <= 2 * budget:
            return [], None
        wide = self.levels > most
        narrow = self.take(~wide)
        full = [narrow.take(batch) for batch in batches_within(costs[~wide], 2 * budget)]
        return full, self.take(wide) if wide.any() else None

    def _full_tables(self, contexts: Contexts) -> Tables:
        parent = contexts.parent
        if parent is None or isinstance(self.layout, DenseCodes):
            counts = self.raw_counts(contexts.in_every_row())
        else:
            known = self._parent
            if known is None or known[0] is not parent:
                known = self._parent = (parent, self.raw_counts(parent)[0])
            counts = self.raw_counts(contexts)
            contexts.add_other_rows(counts[0], known[1])
        shape = *contexts.totals.shape, self.slots.total
        return Tables(self.backend, counts.reshape(shape), contexts.totals, self.slots)

    def raw_counts(self, contexts: Contexts) -> Array:
        layout = self.layout
        if contexts.held is not None:
            self.by_row()  # so that only the rows that hold the condition are read
        elif isinstance(layout, SparseCodes) and len(self) == layout.columns and len(contexts) == 1:
            # The first count, against the classes, is what greedy steps subtract from.
            layout.counted = layout.counted or (contexts, self.backend.count(self, contexts))
            if layout.counted[0] is contexts:
                return layout.counted[1]
            if contexts.size == 1:
                return layout.counted[1].sum(axis=1, dtype=np.int32)[None]
        return self.backend.count(self, contexts)

    def stored_codes(self) -> Array:
        """How many codes each feature has in the layout."""
        if isinstance(self.layout, DenseCodes):
            return np.full(len(self), self.layout.rows)
        return np.diff(to_host(self.by_column().pointers))[self.columns]

    def _sorted_batches(self, cells: int) -> list["Block"]:
        budget = 4 * self.backend.table_bytes // SORTED_BYTES_PER_CODE
        # A class-side norm writes level 0 out, which takes up to a place for each cell.
        return [self.take(batch) for batch in batches_within(self.stored_codes() + cells // 4, budget)]

    def entries(self) -> tuple[Array, Array]:
        """The slot and the row of every code above 0."""
        xp, columns = self.backend.xp, self.backend_columns
        if isinstance(self.layout, DenseCodes):
            codes = self.layout.codes[columns, : self.layout.rows]
            feature, row = xp.nonzero(codes)
            return self.slots.offsets[feature] + codes[feature, row] - 1, row
        pointers, rows, data = self.by_column()
        entry, feature = ranges(pointers[columns], xp.diff(pointers)[columns], xp)
        if data is None:
            return self.slots.offsets[feature], rows[entry]
        above = data[entry] > 0
        entry, feature = entry[above], feature[above]
        return self.slots.offsets[feature] + data[entry] - 1, rows[entry]
