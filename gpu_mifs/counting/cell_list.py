"""The sort-based count, for tables that would be mostly empty. It lists only the occupied cells.

It has the reductions of `Tables`, written once against the back end's array module.
"""

from dataclasses import dataclass, replace

import numpy as np

from gpu_mifs.arrays import Array, ArrayModule, group_maxima, offsets_of, ragged_sums, ranges
from gpu_mifs.counting.contexts import Contexts
from gpu_mifs.counting.norms import Norms, float_sums, group_norms, sum_norms
from gpu_mifs.counting.tables import Slots
from gpu_mifs.counting.terms import Terms

# Below this order a norm can dwarf the rest of a sum, and cannot be subtracted from it again.
LOWEST_SUBTRACTED_ORDER = 0.5


@dataclass(frozen=True)
class CellList:
    """One context's counts above level 0, sorted by slot and then by cell."""

    xp: ArrayModule
    slot: Array
    cell: Array  # an index into the next three arrays, which list the occupied cells in order
    count: Array
    totals: Array
    conditions: Array  # numbered without gaps
    classes: Array
    slots: Slots

    @classmethod
    def counted(cls, slot: Array, row: Array, context: Contexts, slots: Slots) -> "CellList":
        """From the slot and the row of every code above 0."""
        xp = context.xp
        occupied, cell_of_row, totals = xp.unique(context.cells[0], return_inverse=True, return_counts=True)
        keys, count = _runs(xp, xp.sort(slot * len(occupied) + cell_of_row[row]))
        conditions = xp.unique(occupied // context.classes, return_inverse=True)[1]
        slot = keys // len(occupied)
        cell = keys - slot * len(occupied)
        return cls(xp, slot, cell, count, totals, conditions, occupied % context.classes, slots)

    @property
    def _features(self) -> int:
        return len(self.slots.ends)

    def _entries(self) -> tuple[Array, Array]:
        """Each entry's feature, and its count, or 0 if its slot is hidden."""
        feature = self.xp.searchsorted(self.slots.offsets, self.slot, side="right") - 1
        return feature, self.count * (
            self.slot < self.slots.ends[feature]
        ) if self.slots.any_hidden else self.count

    def _touched(self, feature: Array) -> tuple[Array, Array, Array, Array]:
        """The pairs of feature and cell that have entries: both, the count at level 0, each entry's pair."""
        xp, cells = self.xp, len(self.totals)
        keys, pair = _groups(xp, feature * cells + self.cell)
        cell = keys % cells
        return keys // cells, cell, self.totals[cell] - _integer_sums(xp, self.count, pair, len(keys)), pair

    def _joint_terms(self, terms: Terms) -> Array:
        xp = self.xp
        feature, shown = self._entries()
        touched, cell, level_zero, _ = self._touched(feature)
        edges = xp.arange(self._features + 1)
        above_zero = ragged_sums(terms(shown), xp.searchsorted(feature, edges), xp)
        change = ragged_sums(
            terms(level_zero) - terms(self.totals[cell]), xp.searchsorted(touched, edges), xp
        )
        return (above_zero + change + terms(self.totals).sum())[None]

    def term_sums(self, terms: Terms) -> tuple[Array, Array]:
        return self._joint_terms(terms), self.without_classes()._joint_terms(terms)

    def norms(self, order: float, side: str) -> Norms:
        norms = self._class_side(order) if side == "class" else self._feature_side(order)
        return Norms(*(field[None] for field in norms))

    def _feature_side(self, order: float) -> Norms:
        xp, features = self.xp, self._features
        feature, shown = self._entries()
        touched, cell, level_zero, pair = self._touched(feature)
        counts, group = xp.concatenate([shown, level_zero]), xp.concatenate([pair, xp.arange(len(cell))])
        norms = sum_norms(xp, *group_norms(xp, counts, group, len(cell), order), touched, features)
        # In an untouched cell every row is at level 0, so its norm is its total.
        untouched = self.totals.sum() - _integer_sums(xp, self.totals[cell], touched, features)
        return norms._replace(peaks=norms.peaks + untouched)

    def _class_side(self, order: float) -> Norms:
        xp, features, cells = self.xp, self._features, len(self.totals)
        conditions = int(self.conditions[-1]) + 1
        feature, shown = self._entries()
        keys, group = _groups(xp, self.slot * conditions + self.conditions[self.cell])
        owner = xp.searchsorted(self.slots.offsets, keys // conditions, side="right") - 1

        # Level 0 is written out under the conditions that a feature touches. Under the others it
        # equals the totals, whose norms are the same for every feature.
        subtracts = conditions > 1 and order >= LOWEST_SUBTRACTED_ORDER
        pairs = (
            _groups(xp, owner * conditions + keys % conditions)[0]
            if subtracts
            else xp.arange(features * conditions)
        )
        pair_feature, pair_condition = pairs // conditions, pairs % conditions
        first = xp.searchsorted(self.conditions, xp.arange(conditions + 1))
        cell, pair = ranges(first[pair_condition], xp.diff(first)[pair_condition], xp)
        place = xp.searchsorted(pair_feature[pair] * cells + cell, feature * cells + self.cell)
        level_zero = self.totals[cell] - _integer_sums(xp, self.count, place, len(cell))

        counts, group = xp.concatenate([shown, level_zero]), xp.concatenate([group, pair + len(keys)])
        peak, growth = group_norms(xp, counts, group, len(keys) + len(pairs), order)
        norms = sum_norms(xp, peak, growth, xp.concatenate([owner, pair_feature]), features)
        if not subtracts:
            return norms
        peak, growth = group_norms(xp, self.totals, self.conditions, conditions, order)
        whole = sum_norms(xp, peak, growth, xp.zeros(conditions, np.int64), 1)
        replaced = sum_norms(xp, peak[pair_condition], growth[pair_condition], pair_feature, features)
        return Norms(*(own + (all_ - gone) for own, all_, gone in zip(norms, whole, replaced, strict=True)))

    def _merged(self, new_cell: Array, conditions: Array, classes: Array) -> "CellList":
        xp, cells = self.xp, len(classes)
        keys, group = _groups(xp, self.slot * cells + new_cell[self.cell])
        count, totals = (
            _integer_sums(xp, self.count, group, len(keys)),
            _integer_sums(xp, self.totals, new_cell, cells),
        )
        return CellList(xp, keys // cells, keys % cells, count, totals, conditions, classes, self.slots)

    def without_classes(self) -> "CellList":
        conditions = self.xp.arange(int(self.conditions[-1]) + 1)
        return self._merged(self.conditions, conditions, conditions * 0)

    def against_rest(self, code: int, slot_rows: Array) -> "CellList":
        classes = self.xp.arange(2)
        return self._merged((self.classes == code).astype(np.int64), classes * 0, classes)

    def without_levels(self) -> "CellList":
        xp = self.xp
        feature, shown = self._entries()
        hidden = shown == 0
        # Each feature keeps one slot, which is hidden. With nothing in them, one stands for all.
        features = self._features if self.slots.any_hidden else 1
        slots = Slots(xp.arange(features + 1), xp.arange(features), features, True)
        return replace(
            self, slot=feature[hidden], cell=self.cell[hidden], count=self.count[hidden], slots=slots
        )

    def slot_rows(self) -> Array:
        return _integer_sums(self.xp, self.count, self.slot, self.slots.total)

    def top_classes(self) -> Array:
        xp = self.xp
        share = self.count / self.totals[self.cell]
        highest = group_maxima(xp, share, self.slot, self.slots.total)
        best = xp.flatnonzero(share == highest[self.slot])
        slot, ties = _runs(xp, self.slot[best])
        top = xp.zeros(self.slots.total, np.int32)
        top[slot] = self.classes[self.cell[best[offsets_of(ties, xp)[:-1]]]].astype(np.int32)
        return top

    def class_rows(self, slots: Array) -> Array:
        xp = self.xp
        starts = xp.searchsorted(self.slot, slots)
        entry, owner = ranges(starts, xp.searchsorted(self.slot, slots, side="right") - starts, xp)
        rows = xp.zeros((len(slots), int(self.classes.max()) + 1), np.int64)
        rows[owner, self.classes[self.cell[entry]]] = self.count[entry]
        return rows


def _begins(xp: ArrayModule, ordered: Array) -> Array:
    begins = xp.ones(len(ordered), bool)
    begins[1:] = ordered[1:] != ordered[:-1]
    return begins


def _runs(xp: ArrayModule, ordered: Array) -> tuple[Array, Array]:
    """The distinct keys of a sorted array, and how often each stands."""
    starts = xp.flatnonzero(_begins(xp, ordered))
    return ordered[starts], xp.diff(xp.concatenate([starts, xp.asarray([len(ordered)])]))


def _groups(xp: ArrayModule, keys: Array) -> tuple[Array, Array]:
    """The distinct keys in order, and each key's place among them. Sorted keys are the common case."""
    if bool((keys[1:] < keys[:-1]).any()):
        return xp.unique(keys, return_inverse=True)
    begins = _begins(xp, keys)
    return keys[begins], xp.cumsum(begins) - 1


def _integer_sums(xp: ArrayModule, counts: Array, group: Array, groups: int) -> Array:
    return float_sums(xp, counts, group, groups).astype(np.int64)  # exact: counts are far below 2^53
