"""Cuts a group's features into the sides of tiles, and lays each out as planes or as lists on demand."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from gpu_mifs._helpers.arrays import Array, code_dtype, offsets_of, ranges, to_host
from gpu_mifs.backends.base import Backend
from gpu_mifs.counting.contexts import Contexts
from gpu_mifs.counting.layouts import Compressed
from gpu_mifs.counting.pair_tables import WORD_BITS, WORDS_AT_ONCE, ByRow, Margins, PairTerms
from gpu_mifs.packing.blocks import Block
from gpu_mifs.packing.group import FeatureGroup

MOST_PLANE_LEVELS = 33  # past that, planes take more memory than lists


@dataclass(frozen=True)
class Setting:
    """What all tiles of one search share."""

    backend: Backend
    classes: Contexts
    terms: PairTerms  # on the back end

    @cached_property
    def class_words(self) -> Array:
        """The offsets of the classes in a plane, on the host."""
        return offsets_of(-(-self.classes.host_totals // (WORD_BITS * WORDS_AT_ONCE)) * WORDS_AT_ONCE)

    @cached_property
    def backend_class_words(self) -> Array:
        return self.backend.xp.asarray(self.class_words)

    @cached_property
    def row_of_bit(self) -> tuple[Array, Array]:
        """The row behind each bit of a plane, where rows are grouped by class, and the bits that have one."""
        by_class = np.argsort(
            to_host(self.classes.cells[0]).astype(code_dtype(self.classes.size)), kind="stable"
        )
        bits = ranges(self.class_words[:-1] * WORD_BITS, self.classes.host_totals)[0]
        rows, is_used = (
            np.zeros(self.class_words[-1] * WORD_BITS, np.int64),
            np.zeros(self.class_words[-1] * WORD_BITS, np.uint8),
        )
        rows[bits], is_used[bits] = by_class, 1
        return self.backend.xp.asarray(rows), self.backend.xp.asarray(is_used)

    @cached_property
    def most_slots(self) -> int:
        """Of a side. A feature with more is counted by the one primitive, which may sort."""
        return max(math.isqrt(self.backend.pair_cells // self.classes.size), 4)


@dataclass(frozen=True, eq=False)
class Side:
    """Some features with the same number of levels."""

    setting: Setting
    block: Block
    numbers: Array  # of the features, as the caller counts them
    stored: int  # codes in their layout

    @cached_property
    def slots(self) -> int:
        return int(self.block.slot_offsets[-1])

    @cached_property
    def is_wide(self) -> bool:
        return self.slots > 4 * self.setting.most_slots

    @cached_property
    def planes(self) -> Array:
        """Words by slots."""
        xp, (rows, is_used) = self.setting.backend.xp, self.setting.row_of_bit
        codes = self.block.code_matrix().take(rows, axis=1)
        codes *= is_used
        bits = xp.stack(
            [xp.packbits((codes == level).reshape(-1)) for level in range(1, self.block.most_levels)]
        )
        return xp.ascontiguousarray(bits.view(np.uint64).reshape(self.slots, -1).T)

    @cached_property
    def lists(self) -> tuple[Array, Array]:
        """For each code above 0: its cell, which is slot * classes + class, and its row. Slots ascend."""
        xp, classes, (slot, row) = self.setting.backend.xp, self.setting.classes, self.block.entries()
        feature, level = divmod(slot, self.block.most_levels - 1)
        cells = (level * len(self.block) + feature) * classes.size + classes.cells[0][row]
        return cells.astype(np.int32), xp.ascontiguousarray(row, dtype=np.int32)

    def by_row(self) -> ByRow:
        """It has an offset for every row, so it is not kept."""
        backend, classes, (cells, rows) = self.setting.backend, self.setting.classes, self.lists
        one_line = Compressed(
            backend.xp.asarray([0, len(rows)], np.int64), rows, cells // np.int32(classes.size)
        )
        pointers, _, slots = backend.transpose(one_line, classes.rows)
        return ByRow(pointers.astype(np.int64, copy=False), slots)

    @cached_property
    def margins(self) -> Margins:
        xp, classes, terms, features = (
            self.setting.backend.xp,
            self.setting.classes,
            self.setting.terms,
            len(self.block),
        )
        counts = xp.zeros((classes.size + 1, self.slots), np.int32)
        if self.stored < features * classes.rows:  # a count by rows would read all other features too
            cells = xp.bincount(self.lists[0], minlength=self.slots * classes.size)
            counts[:-1] = cells.reshape(self.slots, -1).T
        else:
            by_level = counts.reshape(len(counts), -1, features)
            for batch, _, tables in self.block.count(classes):
                own = tables.class_rows(xp.arange(batch.slot_count)).reshape(
                    len(batch), by_level.shape[1], -1
                )
                places = xp.asarray(np.searchsorted(self.block.features, batch.features))
                by_level[: own.shape[2], :, places] = own.transpose(2, 1, 0)
        counts[-1] = counts[:-1].sum(axis=0)
        by_level = counts.reshape(len(counts), -1, features)
        sums = terms.of_cell[by_level[:-1]].sum(axis=(0, 1)) + terms.of_level[by_level[-1]].sum(axis=0)
        return Margins(counts, by_level.sum(axis=1, dtype=np.int32), sums)

    @cached_property
    def entries(self) -> int:
        """The codes above 0."""
        return int(self.margins.above_zero[-1].sum(dtype=np.int64))


def sides_of(setting: Setting, group: FeatureGroup, numbers: Array) -> list[Side]:
    """`numbers` has a number for each feature of the group, or -1 for one that takes no part.

    The sides with the most codes come first, so that frequent words and rare ones lie in different tiles.
    """
    sides = []
    for block in group.blocks:
        stored, places = (
            block.stored_codes(),
            np.flatnonzero((numbers[block.features] >= 0) & (block.levels > 1)),
        )
        places = places[np.lexsort((-stored[places], block.levels[places]))]
        edges = np.flatnonzero(np.diff(block.levels[places], prepend=0, append=0))
        for alike in (places[start:stop] for start, stop in pairwise(edges)):
            step = max(setting.most_slots // (int(block.levels[alike[0]]) - 1), 1)
            for start in range(0, len(alike), step):
                own = alike[start : start + step]
                own = own[np.argsort(block.features[own])]
                sides.append(
                    Side(setting, block.take(own), numbers[block.features[own]], int(stored[own].sum()))
                )
    return sorted(sides, key=lambda side: (not side.is_wide, -side.stored))
