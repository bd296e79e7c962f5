"""Some features of one layout, and where their levels lie in a table. It is what a back end counts."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gpu_mifs._helpers.arrays import Array, offsets_of, owners_of, ragged_sums
from gpu_mifs.counting.layouts import DenseCodes, SparseCodes


class Slots(NamedTuple):
    """Where each feature's levels lie in a table.

    Feature f has its levels from 1 up in the slots offsets[f] to offsets[f + 1]. Level 0 has no slot:
    it is what the others leave of the total. The slots from ends[f] on are hidden: under
    `missing="pairwise"` their rows are left out of the feature's table.
    """

    offsets: Array
    ends: Array
    total: int
    any_hidden: bool


class Levelled:
    """Gives slots to some features, from how many levels each has. The arrays are on the host."""

    levels: Array

    def __len__(self) -> int:
        return len(self.levels)

    @cached_property
    def most_levels(self) -> int:
        return int(self.levels.max())

    @cached_property
    def has_one_slot_each(self) -> bool:
        """Whether slots and features are the same, as with words by presence."""
        return bool(len(self) and self.most_levels == 2 == self.levels.min())

    @cached_property
    def slot_offsets(self) -> Array:
        return np.arange(len(self) + 1) if self.has_one_slot_each else offsets_of(self.levels - 1)

    @property
    def slot_count(self) -> int:
        return len(self) if self.has_one_slot_each else int(self.slot_offsets[-1])

    @cached_property
    def slot_owners(self) -> Array:
        return self.slot_offsets[:-1] if self.has_one_slot_each else owners_of(self.slot_offsets)

    def by_feature(self, integers: Array) -> Array:
        """Adds up an array that has an entry for each slot."""
        return integers if self.has_one_slot_each else ragged_sums(integers, self.slot_offsets)


@dataclass(eq=False)
class Kinds(Levelled):
    """One feature for each kind. Those of a kind have equally many rows in every level, as many words do."""

    levels: Array
    slot_rows: Array
    of_feature: Array


@dataclass(eq=False)
class Batch[Layout: (DenseCodes, SparseCodes)](Levelled):
    """The arrays are on the host, with an entry for each feature."""

    layout: Layout
    columns: Array  # each feature's place in the layout, ascending
    features: Array  # and its index in its group
    levels: Array
    hidden_rows: Array  # rows of the last level, where that is left out of the table; otherwise 0

    @cached_property
    def slots(self) -> Slots:
        xp, total = self.layout.xp, self.slot_count
        offsets = xp.asarray(self.slot_offsets)
        if not self.hidden_rows.max(initial=0):
            return Slots(offsets, offsets[1:], total, False)
        return Slots(offsets, xp.asarray(self.slot_offsets[1:] - (self.hidden_rows > 0)), total, True)

    @cached_property
    def backend_columns(self) -> Array:
        return self.layout.xp.asarray(self.columns)

    @cached_property
    def backend_features(self) -> Array:
        return self.layout.xp.asarray(self.features)

    @cached_property
    def backend_index(self) -> Array | slice:
        """Indexes these features in an array on the back end; as a slice if they are consecutive."""
        first = int(self.features[0])
        if np.array_equal(self.features, np.arange(first, first + len(self))):
            return slice(first, first + len(self))
        return self.backend_features

    @cached_property
    def first_slots(self) -> Array | None:
        """The first slot of each column of the layout, or far below 0; None if column j has just slot j."""
        if len(self) == self.layout.columns:
            return (
                None
                if self.has_one_slot_each
                else self.layout.xp.asarray(self.slot_offsets[:-1].astype(np.int32))
            )
        first = np.full(self.layout.columns, np.iinfo(np.int32).min, np.int32)
        first[self.columns] = self.slot_offsets[:-1]
        return self.layout.xp.asarray(first)
