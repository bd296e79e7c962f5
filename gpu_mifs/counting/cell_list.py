"""The sort-based count, for tables that would be mostly empty. It lists only the occupied cells.

It has the reductions of `Tables`, written once against the back end's array module.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from gpu_mifs._helpers.arrays import (
    Array,
    ArrayModule,
    batches_within,
    group_maxima,
    offsets_of,
    ragged_sums,
    ranges,
    to_host,
)
from gpu_mifs.counting.batch import Slots
from gpu_mifs.counting.class_gains import ClassGains, every_class, level_gains
from gpu_mifs.counting.contexts import Contexts
from gpu_mifs.counting.norms import Norms, float_sums, group_norms, sum_norms
from gpu_mifs.counting.terms import Terms
from gpu_mifs.counting.top_classes import class_logs, evidence, word_logs

# Below this order a norm can dwarf the rest of a sum, and cannot be subtracted from it again.
LOWEST_SUBTRACTED_ORDER = 0.5
LEAST_EXPECTED_ROWS = 0.25  # an empty cell is beyond chance only from about 0.5 up
LEVELS_AT_ONCE = 2**18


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
    last_class: int | None = None  # where the classes are labels, the one that holds every row

    @classmethod
    def counted(cls, slot: Array, row: Array, context: Contexts, slots: Slots) -> "CellList":
        """From the slot and the row of every code above 0."""
        xp = context.xp
        occupied, cell_of_row, totals = xp.unique(context.cells[0], return_inverse=True, return_counts=True)
        row, entry = context.members(row)
        keys = slot[entry] * len(occupied) + cell_of_row[row]
        if (units := context.listed_units) is None:
            keys, count = _runs(xp, xp.sort(keys))
        else:
            keys, key_of_entry = _groups(xp, keys)
            count = _integer_sums(xp, units[row], key_of_entry, len(keys))
            totals = _integer_sums(xp, units, cell_of_row, len(occupied))
        conditions = xp.unique(occupied // context.classes, return_inverse=True)[1]
        slot = keys // len(occupied)
        cell = keys - slot * len(occupied)
        last_class = context.classes - 1 if context.overlaps else None
        return cls(xp, slot, cell, count, totals, conditions, occupied % context.classes, slots, last_class)

    @cached_property
    def _in_all_rows(self) -> "CellList":
        """The cells that have each row once: for labels, those of the last class."""
        if self.last_class is None:
            return self
        is_last = self.classes == self.last_class
        own, conditions = self.xp.flatnonzero(is_last[self.cell]), self.conditions[is_last]
        entries = self.slot[own], self.conditions[self.cell[own]], self.count[own]
        return CellList(self.xp, *entries, self.totals[is_last], conditions, conditions * 0, self.slots)

    def label_terms(self, terms: Terms) -> Array:
        """As `Tables.label_terms`. The rows without a label follow from the margins."""
        xp, slot_rows, edges = self.xp, self.slot_rows, self.xp.arange(self._features + 1)
        feature, rows = self._entries()[0], self.totals[-1]
        above_zero = ragged_sums(terms(slot_rows), self.slots.offsets, xp) * len(self.totals)
        level = slot_rows[self.slot]
        above_zero += ragged_sums(
            terms(level - self.count) - terms(level), xp.searchsorted(feature, edges), xp
        )
        # Where a feature never meets a label, all the label's rows are at level 0.
        level_zero = rows - ragged_sums(slot_rows, self.slots.offsets, xp)
        (sizes, size_of), (label_rows, repeats) = (
            xp.unique(level_zero, return_inverse=True),
            xp.unique(self.totals, return_counts=True),
        )
        untouched = (terms(xp.maximum(sizes[:, None] - label_rows, 0)) * repeats).sum(axis=1)[size_of]
        touched, cell, with_label, _ = self._touched(feature)
        level = level_zero[touched]
        change = terms(level - with_label) - terms(xp.maximum(level - self.totals[cell], 0))
        return (
            self._joint_terms(terms)
            + (above_zero + untouched + ragged_sums(change, xp.searchsorted(touched, edges), xp))[None]
        )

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
        if self.last_class is not None:
            return self._in_all_rows
        conditions = self.xp.arange(int(self.conditions[-1]) + 1)
        return self._merged(self.conditions, conditions, conditions * 0)

    def without_conditions(self) -> "CellList":
        classes, new_cell = self.xp.unique(self.classes, return_inverse=True)
        return self._merged(new_cell, classes * 0, classes)

    def against_rest(self, code: int) -> "CellList":
        classes = self.xp.arange(2)
        is_own = self.classes == code
        if self.last_class is None:
            return self._merged(is_own.astype(np.int64), classes * 0, classes)
        # The rest is every row less those with the label, which are entered a second time with a minus.
        xp, whole, own = self.xp, self._in_all_rows, self.xp.flatnonzero(is_own[self.cell])
        slot, count, total = self.slot[own], self.count[own], self.totals[is_own].sum()
        keys, group = _groups(xp, xp.concatenate([2 * whole.slot, 2 * slot, 2 * slot + 1]))
        count = _integer_sums(xp, xp.concatenate([whole.count, -count, count]), group, len(keys))
        keys, totals = keys[count > 0], xp.stack([whole.totals[0] - total, total])
        return CellList(xp, keys // 2, keys % 2, count[count > 0], totals, classes * 0, classes, self.slots)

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

    @cached_property
    def slot_rows(self) -> Array:
        return _integer_sums(self.xp, self._in_all_rows.count, self._in_all_rows.slot, self.slots.total)

    @cached_property
    def host_slot_rows(self) -> Array:
        return to_host(self.slot_rows)

    def slot_margins(self) -> tuple[Array, Array, Array]:
        merged = self.without_classes()
        return to_host(merged.slot), to_host(merged.cell), to_host(merged.count)

    def cell_margins(self) -> tuple[Array, Array, Array]:
        return to_host(self.conditions), to_host(self.classes), to_host(self.totals)

    def top_classes(self, terms: Terms) -> tuple[Array, Array]:
        xp, logs = (
            self.xp,
            (
                word_logs(terms, self.slot_rows)[self.slot],
                class_logs(terms, self.totals, self.last_class is not None)[self.cell],
            ),
        )
        weight = xp.maximum(evidence(terms, self.count, *logs), 0)
        best = xp.flatnonzero(weight == group_maxima(xp, weight, self.slot, self.slots.total)[self.slot])
        slot, ties = _runs(xp, self.slot[best])
        best = best[offsets_of(ties, xp)[:-1]]
        top, rows = xp.zeros((2, self.slots.total), np.int32)
        top[slot], rows[slot] = (
            self.classes[self.cell[best]].astype(np.int32),
            self.count[best].astype(np.int32),
        )
        return top, rows

    def telling_classes(self, unit: float) -> tuple[Array, Array]:
        xp, features, cells = self.xp, self._features, len(self.totals)
        if int(self.conditions[-1]):  # the shortcut below holds only without a condition
            return every_class(xp, features, to_host(xp.unique(self.classes)))
        feature, _ = self._entries()
        # A feature that never meets a class tells of it only if the two were expected to meet.
        by_size = xp.argsort(-self.totals)
        rows, all_rows = (
            xp.maximum(ragged_sums(self.slot_rows, self.slots.offsets, xp), 1),
            self._in_all_rows.totals.sum(),
        )
        large = xp.searchsorted(-self.totals[by_size] * 1.0, -LEAST_EXPECTED_ROWS * unit * all_rows / rows)
        place, owner = ranges(xp.zeros(features, np.int64), large, xp)
        pairs = xp.unique(xp.concatenate([feature * cells + self.cell, owner * cells + by_size[place]]))
        offsets = xp.searchsorted(pairs, xp.arange(features + 1) * cells)
        return offsets, self.classes[pairs % cells].astype(np.int32)

    def lower_gains(self, gains: ClassGains, terms: Terms, pick: int) -> Array:
        return gains.lower(self.xp, partial(self._class_gains, terms, gains.unit), pick)

    def _class_gains(self, terms: Terms, unit: float, feature: Array, class_: Array) -> Array:
        """The gain of each pair of a feature and a class."""
        xp, levels = self.xp, self.without_classes()  # an entry for each level under each condition
        conditions, classes = len(levels.totals), int(max(self.classes.max(), class_.max())) + 1
        cell_keys, entry_keys = (
            self.conditions * classes + self.classes,
            self.slot * len(self.totals) + self.cell,
        )
        first = xp.searchsorted(levels.slot, self.slots.offsets)
        lengths, gains = xp.diff(first)[feature], xp.empty(len(feature))
        for batch in batches_within(to_host(lengths), LEVELS_AT_ONCE):
            level, pair = ranges(first[feature[batch]], lengths[batch], xp)
            condition, rows = levels.cell[level], levels.count[level]
            cell, is_occupied = _found(xp, cell_keys, condition * classes + class_[batch][pair])
            entry, is_listed = _found(xp, entry_keys, levels.slot[level] * len(self.totals) + cell)
            both, class_rows = self.count[entry] * (is_occupied & is_listed), self.totals[cell] * is_occupied
            shares = level_gains(terms, unit, both, rows, class_rows, levels.totals[condition])
            gains[batch] = float_sums(xp, shares, pair, batch.stop - batch.start)

            # Level 0 matters only under the conditions where it has company.
            keys, group = _groups(xp, pair * conditions + condition)
            class_rows, totals = (
                group_maxima(xp, class_rows, group, len(keys)),
                levels.totals[keys % conditions],
            )
            both, rows = (_integer_sums(xp, own, group, len(keys)) for own in (both, rows))
            shares = level_gains(terms, unit, class_rows - both, totals - rows, class_rows, totals)
            gains[batch] += float_sums(xp, shares, keys // conditions, batch.stop - batch.start)
        return gains / levels.totals.sum()

    def cell_rows(self, slots: Array) -> Array:
        """As `Tables.cell_rows`."""
        return self._in_slots(slots, self.cell, len(self.totals))

    def class_rows(self, slots: Array) -> Array:
        return self._in_slots(slots, self.classes[self.cell], int(self.classes.max()) + 1)

    def _in_slots(self, slots: Array, column_of_entry: Array, columns: int) -> Array:
        xp = self.xp
        starts = xp.searchsorted(self.slot, slots)
        entry, owner = ranges(starts, xp.searchsorted(self.slot, slots, side="right") - starts, xp)
        rows = xp.zeros((len(slots), columns), np.int64)
        rows[owner, column_of_entry[entry]] = self.count[entry]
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


def _found(xp: ArrayModule, ordered: Array, wanted: Array) -> tuple[Array, Array]:
    """Where each wanted key stands among some sorted ones, and whether it does."""
    place = xp.minimum(xp.searchsorted(ordered, wanted), len(ordered) - 1)
    return place, ordered[place] == wanted


def _integer_sums(xp: ArrayModule, counts: Array, group: Array, groups: int) -> Array:
    return float_sums(xp, counts, group, groups).astype(np.int64)  # exact: counts are far below 2^53
