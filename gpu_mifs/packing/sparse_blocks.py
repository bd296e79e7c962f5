"""Features whose codes are sparse. A count under a sparse condition reads only the rows that hold it."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from gpu_mifs._helpers.arrays import Array, offsets_of, ranges, to_host
from gpu_mifs.backends.base import Backend
from gpu_mifs.counting.contexts import Codes, Contexts
from gpu_mifs.counting.layouts import Compressed, SparseCodes
from gpu_mifs.packing.blocks import CELLS_PER_SORTED_CODE, Block


@dataclass(eq=False)
class SparseBlock(Block):
    layout: SparseCodes
    # Which values are not zero, where the codes do not tell: the bin of zero may hold other values too.
    presence: "SparseBlock | None" = field(default=None, init=False)
    _slot_rows: Array | None = field(default=None, init=False)

    def under(self, classes: Contexts) -> Self:
        block, twin = super().under(classes), self.by_presence()
        block.presence = twin.under(classes) if twin else None
        return block

    def _layout_of(self, rows: Array) -> SparseCodes:
        backend, (pointers, *arrays) = self.backend, self.backend.by_row(self.layout)
        starts = pointers[rows]
        lengths = pointers[rows + 1] - starts
        offsets = offsets_of(lengths, backend.xp)

        def copied(array: Array) -> Array:
            copy = backend.xp.empty(int(offsets[-1]), array.dtype)
            backend.copy_runs(array, starts, lengths, copy, offsets[:-1], 0)
            return copy

        indices, data = (None if array is None else copied(array) for array in arrays)
        return SparseCodes(Compressed(offsets, indices, data), None, len(rows), self.layout.columns)

    def _most_full_levels(self, size: int, budget: int) -> int:
        allowed = CELLS_PER_SORTED_CODE * self.layout.entries * len(self) // self.layout.columns
        return budget if self.slot_count * size <= allowed + budget else 0

    def full_counts(self, contexts: Contexts | None) -> Array:
        if contexts is None:
            # Keeping the counts of each of many batches would defeat their bound.
            return self._counts_by_class(keep=len(self) == self.layout.columns)[None]
        if contexts.parent is None:
            return self._counted(contexts)
        in_all_rows = self._counts_alone() if contexts.parent.size == 1 else self._counts_by_class(keep=True)
        self.backend.by_row(self.layout)
        return self.backend.count_moved(self, contexts, in_all_rows)

    def _counted(self, contexts: Contexts) -> Array:
        if contexts.held is not None:  # only a count by rows can follow a list of rows
            self.backend.by_row(self.layout)
        return self.backend.count_sparse(self, contexts)

    def _counts_by_class(self, keep: bool) -> Array:
        counts = self.class_counts
        if counts is None:
            counts = self._counted(self.classes)[0]
            self.class_counts = counts if keep else None
        return counts

    def _counts_alone(self) -> Array:
        """Returns the rows in each slot, as one cell by slots."""
        if self._slot_rows is None and self.class_counts is not None:
            self._slot_rows = self.classes.in_all_classes(self.class_counts)[None]
        elif self._slot_rows is None:
            self._slot_rows = self.backend.count_sparse(self, self.classes.without_classes())[0]
        return self._slot_rows

    def settled(self) -> Block:
        block = replace(self, layout=replace(self.layout))
        self.backend.by_row(block.layout)
        if self.slot_count * self.classes.size <= self.layout.entries:
            block._counts_by_class(keep=True)
        return block

    def compacted(self) -> Block:
        layout = self.layout
        if layout.by_row is None or len(self) == layout.columns:
            return self
        place = np.full(layout.columns, -1, np.int32)
        place[self.columns] = columns = np.arange(len(self))
        if (few := self.backend.only_indices(self.backend.by_row(layout), place >= 0)) is None:
            return self
        few = few._replace(indices=place.take(few.indices))
        return replace(self, layout=SparseCodes(few, None, layout.rows, len(self)), columns=columns)

    def by_presence(self) -> "SparseBlock | None":
        twin, by_column = self.presence, self.layout.by_column
        if twin is not None and twin.layout.by_column is None and by_column is not None:
            twin.layout.by_column = by_column._replace(data=None)  # spares a second transpose
        return twin

    def on(self, backend: Backend) -> Self:
        block = super().on(backend)
        block.presence = self.presence and self.presence.on(backend)
        return block

    def expect(self, features: Array) -> None:
        layout = self.layout  # with these few columns at hand, the rest may never need transposing
        if layout.by_row is not None and layout.by_column is None:
            wanted = np.zeros(layout.columns, bool)
            wanted[self.columns[np.isin(self.features, features)]] = True
            if few := self.backend.transpose_some(self.backend.by_row(layout), wanted):
                layout.likely = wanted, few._replace(pointers=to_host(few.pointers))

    def _by_column(self) -> Compressed:
        """Returns the codes as CSC, with the pointers on the host."""
        return self.backend.by_column(self.layout)._replace(pointers=self.layout.column_starts)

    def codes(self, place: int) -> Codes:
        column, likely = int(self.columns[place]), self.layout.likely
        pointers, rows, data = likely[1] if likely and likely[0][column] else self._by_column()
        start, stop = pointers[column : column + 2].tolist()
        codes = self.layout.ones[: stop - start] if data is None else data[start:stop]
        return Codes(codes, int(self.levels[place]), rows[start:stop])

    def stored_codes(self) -> Array:
        return np.diff(self._by_column().pointers)[self.columns]

    def entries(self) -> tuple[Array, Array]:
        xp, columns = self.backend.xp, self.backend_columns
        pointers, rows, data = self.backend.by_column(self.layout)
        entry, feature = ranges(pointers[columns], xp.diff(pointers)[columns], xp)
        if data is None:
            return self.slots.offsets[feature], rows[entry]
        above = data[entry] > 0
        entry, feature = entry[above], feature[above]
        return self.slots.offsets[feature] + data[entry] - 1, rows[entry]
