"""A greedy step on the GPU: lay out the pick, count, absorb, and find the leaders. Only the last waits."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gpu_mifs._helpers.arrays import Array, batches_within, copy_to_start, offsets_of
from gpu_mifs.backends.cuda import plans
from gpu_mifs.backends.cuda.device import OnDevice
from gpu_mifs.backends.cuda.plans import THREADS, WARP, blocks_for
from gpu_mifs.counting.class_gains import CHANCE_NOISE, NO_PICK, ClassGains
from gpu_mifs.counting.contexts import CellLayout, Codes, Contexts
from gpu_mifs.counting.steps import COMBINING, TIE, Closeness, Leaders, Standing, Triple, Update
from gpu_mifs.counting.tables import Tables
from gpu_mifs.counting.terms import Terms

MOST_LAID_OUT_CELLS = 2**20  # more are mostly counted by sorting, which needs no totals
LIKELY_LEADERS = 64
ROWS_PER_BLOCK = 2**13  # that repay clearing a block's own counters
CODE_TYPES = (np.uint8, np.uint16, np.int32)


class Steps(OnDevice):
    fuses_steps = True

    def laid_out(self, classes: Contexts) -> Contexts:
        if classes.overlaps or classes.size > MOST_LAID_OUT_CELLS:
            return classes
        return classes.with_layout(self._lay_out(classes, None, None, None, classes.size))

    def given(self, classes: Contexts, condition: Codes) -> Contexts:
        codes, levels, held = condition
        if classes.overlaps or classes.size * levels > MOST_LAID_OUT_CELLS or codes.dtype not in CODE_TYPES:
            return classes.given(condition)
        cells = self.xp.empty((1, len(codes)), np.int32)
        held = None if held is None else held.astype(np.int32, copy=False)
        layout = self._lay_out(classes, codes, held, cells, classes.size * levels)
        parent = None if held is None else classes
        given = replace(
            classes, cells=cells, conditions=levels * classes.conditions, held=held, parent=parent
        )
        return given.with_layout(layout)

    def _lay_out(self, parent: Contexts, codes: Array, held: Array, cells: Array, size: int) -> CellLayout:
        xp, rows, words = self.xp, parent.rows if held is None else len(held), plans.plane_words(parent.rows)
        totals, as_bytes, planes = xp.zeros(size, np.int32), None, None
        if held is not None:
            copy_to_start(totals, parent.totals)
        elif size <= 256:
            as_bytes = xp.empty((1, rows + -rows % self.row_alignment), np.uint8)
            planes = xp.empty((size, words), np.uint32) if size <= plans.MOST_PLANE_CELLS else None
        self.launch(
            "lay_out", (self._blocks_over(rows),), THREADS, codes, held, rows, parent.cells, parent.size,
            parent.units, size, cells, as_bytes, planes, words, totals,
        )  # fmt: skip
        return CellLayout(totals, as_bytes, planes)

    def _blocks_over(self, rows: int) -> int:
        return min(blocks_for(rows, ROWS_PER_BLOCK), self.blocks)

    def absorb(
        self,
        tables: Tables,
        features: Array,
        standing: Standing,
        update: Update | None,
        terms: Terms,
        pick: int,
    ) -> None:
        if update is None:
            assert standing.by_class is not None
            self._lower(tables, standing.by_class, terms, pick, features, standing.value)
            return
        grid, teams = self._teams(tables)
        closest = [
            array
            for own in (standing.rivals, standing.partners)
            for array in (vars(own).values() if own else [None] * 2)
        ]
        self.launch(
            "absorb_pick", grid, THREADS, *teams, terms.table, len(terms.table), terms.scale, features,
            update.f, update.fc, update.c, update.total, update.unit, update.noise,
            update.term, COMBINING.index(update.combining), update.is_against_pick, pick,
            standing.value, *closest,
        )  # fmt: skip

    def lower_gains(self, tables: Tables, gains: ClassGains, terms: Terms, pick: int) -> Array:
        return self._lower(tables, gains, terms, pick, None, self.xp.empty(len(gains.starts)))

    def weighted_sums(self, gains: ClassGains) -> Array:
        return self._lower(None, gains, self.terms(1), NO_PICK, None, self.xp.empty(len(gains.starts)))

    def _lower(
        self, tables: Tables | None, gains: ClassGains, terms: Terms, pick: int, features: Array, sums: Array
    ) -> Array:
        count = len(gains.starts if features is None else features)
        counts: tuple[Array, ...] = (None, None, 0, 0, False, None)
        if tables:
            counts = (
                tables.counts,
                tables.totals,
                *tables.totals.shape[1:],
                tables.overlaps,
                tables.slots.offsets,
            )
        self.launch(
            "lower_gains", (blocks_for(count * WARP),), THREADS, *counts, count,
            terms.table, len(terms.table), terms.scale, features, gains.starts, gains.stops, gains.classes,
            gains.gains, gains.rivals, gains.weights, gains.unit, pick, CHANCE_NOISE, sums,
        )  # fmt: skip
        return sums

    def leaders(
        self, standing: Standing, reference: float, only: int | None = None, room: int = LIKELY_LEADERS
    ) -> Leaders:
        gains = standing.by_class
        classes = len(gains.weights) if gains else 0
        pairs = (gains.starts, gains.stops, gains.classes, gains.gains, gains.rivals) if gains else [None] * 5
        out = self.xp.zeros(4 + 2 * classes + 3 * room)
        self.launch(
            "find_leaders", (1,), plans.LEADER_THREADS, *standing[:4], len(standing.value), TIE, reference,
            -1 if only is None else only,
            *(own and own.picks for own in (standing.rivals, standing.partners)),
            *pairs, classes, room, out,
        )  # fmt: skip
        (best, count, rival, partner), by_class, listed = np.split(out.get(), [4, 4 + 2 * classes])
        if count > room:
            return self.leaders(standing, reference, only, int(count))
        listed = listed.reshape(-1, 3)[: int(count)]
        features, criterion, value = listed[np.argsort(listed[:, 0])].T
        of_classes = (by_class[:classes], by_class[classes:].astype(np.int32)) if gains else (None, None)
        closeness = Closeness(int(rival), int(partner), *of_classes) if count == 1 else None
        return Leaders(float(best), features.astype(np.int64), criterion, value, closeness)

    def closeness(self, standing: Standing, feature: int) -> Closeness:
        found = self.leaders(standing, 0, feature).closeness
        assert found is not None
        return found

    def can_wait(self, classes: Contexts, triple: Triple) -> bool:
        are_bytes = all(own is None or own.values.dtype == np.uint8 for own in triple.features)
        return are_bytes and math.prod(triple.shape) <= min(4 * classes.rows + 2**12, 2**18)

    def count_triples(self, classes: Contexts, triples: Sequence[Triple]) -> list[Array]:
        batches = batches_within(np.full(len(triples), 3 * classes.rows), self.table_bytes)
        return [table for batch in batches for table in self._count_triples(classes, triples[batch])]

    def _count_triples(self, classes: Contexts, triples: Sequence[Triple]) -> list[Array]:
        columns = [own for triple in triples for own in triple.features if own]
        dense, lines = self._as_dense(columns, classes.rows), iter(range(len(columns)))
        starts, plan = offsets_of([math.prod(triple.shape) for triple in triples]), []
        for start, (features, shape) in zip(starts, triples, strict=False):
            plan += [start, math.prod(shape)]
            for axis, own in enumerate(features):
                plan += [next(lines), math.prod(shape[axis + 1 :])] if own else [0, 0]
        counts = self.xp.zeros(starts[-1], np.int32)
        self.launch(
            "count_triples", (self._blocks_over(classes.rows), len(triples)), THREADS,
            self.xp.asarray(np.array(plan, np.int64)),
            dense, classes.rows, classes.cells, classes.units, counts,
        )  # fmt: skip
        return np.split(counts.get(), starts[1:-1])

    def _as_dense(self, columns: Sequence[Codes], rows: int) -> Array:
        """Returns the byte codes of some features in all rows. All that are sparse share one launch."""
        xp, entries = self.xp, sum(len(own.values) for own in columns if own.held is not None)
        dense, lists, start = xp.zeros((len(columns), rows), np.uint8), [], 0
        held, codes = xp.empty(entries, np.int32), xp.empty(entries, np.uint8)
        for line, own in enumerate(columns):
            if own.held is None:
                dense[line] = own.values
            else:
                lists.append((line, start, stop := start + len(own.values)))
                held[start:stop], codes[start:stop], start = own.held, own.values, stop
        grid = self._blocks_over(rows), len(lists)
        self.launch(
            "spread_columns", grid, THREADS, xp.asarray(np.array(lists, np.int64)), held, codes, rows, dense
        )
        return dense
