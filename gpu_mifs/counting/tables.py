"""Full tables of counts for a batch of features."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np

from gpu_mifs._helpers.arrays import Array, ArrayModule, offsets_of, to_host
from gpu_mifs.counting.batch import Slots
from gpu_mifs.counting.class_gains import ClassGains, every_class
from gpu_mifs.counting.norms import Norms
from gpu_mifs.counting.terms import Terms
from gpu_mifs.counting.top_classes import class_logs


class Reducer(Protocol):
    """What tables ask of a back end. `Backend` describes these."""

    xp: ArrayModule

    def term_sums(self, tables: "Tables", terms: Terms) -> tuple[Array, Array]: ...
    def norms(self, tables: "Tables", order: float, side: str) -> Norms: ...
    def top_classes(
        self, counts: Array, terms: Terms, slot_rows: Array, class_logs: Array
    ) -> tuple[Array, Array]: ...

    def lower_gains(self, tables: "Tables", gains: ClassGains, terms: Terms, pick: int) -> Array: ...


@dataclass(frozen=True)
class Tables:
    """Counts on the back end. Each reduction gives an array of contexts by features."""

    backend: Reducer
    counts: Array  # contexts by conditions by classes by slots, int32
    totals: Array  # contexts by conditions by classes
    slots: Slots
    overlaps: bool = False  # the classes are labels, and the last holds every row, as in `LabelContexts`

    def term_sums(self, terms: Terms) -> tuple[Array, Array]:
        """The sums of n log n over level x condition x class, and over level x condition."""
        return self.backend.term_sums(self, terms)

    def norms(self, order: float, side: str) -> Norms:
        """The sum of norms taken over the classes (side "class") or over the levels (side "feature")."""
        return self.backend.norms(self, order, side)

    def label_terms(self, terms: Terms) -> Array:
        """For labels, the sum of n log n over level x label x whether a row has the label."""
        # As conditions, the labels are not added up, which would count a row several times.
        counts, totals = self.counts.swapaxes(1, 2), self.totals.swapaxes(1, 2)
        with_label = Tables(self.backend, counts, totals, self.slots)
        without = Tables(self.backend, counts[:, -1:] - counts, totals[:, -1:] - totals, self.slots)
        return with_label.term_sums(terms)[0] + without.term_sums(terms)[0]

    def without_classes(self) -> "Tables":
        if self.overlaps:
            counts, totals = (
                self.backend.xp.ascontiguousarray(own[:, :, -1:]) for own in (self.counts, self.totals)
            )
            return Tables(self.backend, counts, totals, self.slots)
        counts, totals = self.counts.sum(axis=2, dtype=np.int32), self.totals.sum(axis=2, dtype=np.int32)
        return replace(self, counts=counts[:, :, None], totals=totals[:, :, None])

    def without_conditions(self) -> "Tables":
        counts, totals = (
            own.sum(axis=1, dtype=np.int32, keepdims=True) for own in (self.counts, self.totals)
        )
        return replace(self, counts=counts, totals=totals)

    def without_levels(self) -> "Tables":
        """All levels but hidden ones merged. With none hidden, one table stands for every feature."""
        xp, slots = self.backend.xp, self.slots
        if not slots.any_hidden:
            empty = xp.zeros((*self.totals.shape, 0), np.int32)
            return replace(
                self, counts=empty, slots=Slots(xp.zeros(2, np.int64), xp.zeros(1, np.int64), 0, False)
            )
        hides = slots.ends < slots.offsets[1:]
        offsets = offsets_of(hides, xp)
        counts = xp.ascontiguousarray(self.counts[..., slots.ends[hides]])
        return replace(self, counts=counts, slots=Slots(offsets, offsets[:-1], counts.shape[-1], True))

    def against_rest(self, code: int) -> "Tables":
        """With one class as class 1, and all others as class 0."""
        xp, own, total = self.backend.xp, self.counts[0, 0, code], self.totals[0, 0, code]
        rows = self.totals[0, 0, -1] if self.overlaps else self.totals.sum(dtype=np.int32)
        counts, totals = xp.stack([self.slot_rows - own, own]), xp.stack([rows - total, total])
        return Tables(self.backend, counts[None, None], totals[None, None], self.slots)

    @cached_property
    def slot_rows(self) -> Array:
        """The rows in each slot."""
        if self.overlaps:
            return self.counts[0, :, -1].sum(axis=0, dtype=np.int32)
        return self.counts[0].reshape(self.totals[0].size, -1).sum(axis=0, dtype=np.int32)

    @cached_property
    def host_slot_rows(self) -> Array:
        return to_host(self.slot_rows)

    def slot_margins(self) -> tuple[Array, Array, Array]:
        """On the host: slots, conditions and their rows. Pairs that have none may be left out."""
        rows = (
            self.host_slot_rows
            if self.counts.shape[1] == 1
            else to_host(self.counts[0].sum(axis=1, dtype=np.int32))
        )
        if rows.ndim == 1:
            return np.arange(len(rows)), np.zeros(len(rows), np.int64), rows
        condition, slot = np.nonzero(rows)
        return slot, condition, rows[condition, slot]

    def cell_margins(self) -> tuple[Array, Array, Array]:
        """On the host: the condition, the class and the rows of every cell that has any."""
        totals = to_host(self.totals[0])
        condition, class_ = np.nonzero(totals)
        return condition, class_, totals[condition, class_].astype(np.int64)

    def top_classes(self, terms: Terms) -> tuple[Array, Array]:
        """For each slot, the class that its level speaks for most, and its rows in that class."""
        logs = class_logs(terms, self.totals[0, 0], self.overlaps)
        return self.backend.top_classes(self.counts[0, 0], terms, self.slot_rows, logs)

    def telling_classes(self, unit: float) -> tuple[Array, Array]:
        """Ragged: for each feature, at least the classes that it tells of beyond chance. Here, all."""
        return every_class(self.backend.xp, len(self.slots.ends), np.arange(self.totals.shape[2]))

    def lower_gains(self, gains: ClassGains, terms: Terms, pick: int) -> Array:
        """As `ClassGains.lower`, for the features of these tables and with their condition as `pick`."""
        return self.backend.lower_gains(self, gains, terms, pick)

    def cell_rows(self, slots: Array) -> Array:
        """The counts in some slots, as slots by the cells that `cell_margins` lists."""
        cells = self.backend.xp.flatnonzero(self.totals[0])
        return self.counts[0].reshape(self.totals[0].size, -1)[cells, slots[:, None]]

    def class_rows(self, slots: Array) -> Array:
        """The counts in some slots, as slots by classes."""
        return self.counts[0, 0][:, slots].T
