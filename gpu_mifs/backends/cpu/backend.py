"""The Numba back end, with its reductions. `planning/` has the steps that come before them."""

import math

import numpy as np

from gpu_mifs._helpers.arrays import Array
from gpu_mifs.backends.cpu import chance, expectation, pairs, reducing
from gpu_mifs.backends.cpu.jit import KERNELS
from gpu_mifs.backends.cpu.planning.columns import ColumnSteps
from gpu_mifs.backends.cpu.planning.counts import CountSteps
from gpu_mifs.backends.cpu.planning.lines import LineSteps
from gpu_mifs.backends.cpu.vectors import has_vector_popcount
from gpu_mifs.counting.class_gains import ClassGains
from gpu_mifs.counting.expectation import SERIES_TERMS, X_LOG_X
from gpu_mifs.counting.norms import Norms
from gpu_mifs.counting.pair_tables import ByRow, Margins, PairTerms
from gpu_mifs.counting.tables import Tables
from gpu_mifs.counting.terms import Terms
from gpu_mifs.counting.top_classes import rows_in, word_logs

BINOMIALS = np.array([[math.comb(k, j) for j in range(SERIES_TERMS)] for k in range(SERIES_TERMS)], float)


class NumbaBackend(ColumnSteps, LineSteps, CountSteps):
    name = "numba"
    pair_cells = 2**18  # a tile then stays in the second-level cache

    def __init__(self, threads: int) -> None:
        super().__init__()
        self.threads = threads
        # Pairs of planes that are counted in the time of one pass over byte codes (AMD Zen 5; AVX2 scaled).
        self.plane_pairs = 200 if has_vector_popcount() else 50
        self.most_plane_levels = math.isqrt(self.plane_pairs)
        self.pair_nanoseconds = (14 / self.plane_pairs, 1.2, 0.7)

    def kernels_run(self) -> dict[str, bool]:
        return {name: bool(kernel.signatures) for name, kernel in KERNELS.items()}

    def _table_shares(self, tables: Tables, cost: float) -> list[tuple[int, int]]:
        slots = tables.slots
        return self._shares(len(slots.ends), cost * tables.totals.size * (slots.total + len(slots.ends)))

    def term_sums(self, tables: Tables, terms: Terms) -> tuple[Array, Array]:
        slots = tables.slots
        joint, margin = np.zeros((2, len(tables.counts), len(slots.ends)), np.int64)
        self._run(
            reducing.term_sums, self._table_shares(tables, 0.5),
            tables.counts, tables.totals, slots.offsets, slots.ends, terms.table, terms.scale, joint, margin,
        )  # fmt: skip
        return joint, margin if tables.totals.shape[2] > 1 else joint

    def norms(self, tables: Tables, order: float, side: str) -> Norms:
        slots = tables.slots
        shape = len(tables.counts), len(slots.ends)
        norms = Norms(np.empty(shape, np.int64), np.empty(shape), np.empty(shape))
        most_levels = int((slots.ends - slots.offsets[:-1]).max()) + 1
        self._run(
            reducing.norms, self._table_shares(tables, 4),
            tables.counts, tables.totals, slots.offsets, slots.ends, most_levels, float(order),
            side == "class", *norms,
        )  # fmt: skip
        return norms

    def merged_slots(self, counts: Array, target: Array, slots: int) -> Array:
        merged, shares = np.zeros((len(counts), slots), np.int32), self._shares(len(counts), counts.size)
        self._run(reducing.merge_slots, shares, counts, target.astype(np.int32, copy=False), merged)
        return merged

    def top_classes(
        self, counts: Array, terms: Terms, slot_rows: Array, class_logs: Array
    ) -> tuple[Array, Array]:
        top, shares = np.zeros(counts.shape[1], np.int32), self._shares(counts.shape[1], counts.size)
        logs = word_logs(terms, slot_rows), class_logs
        self._run(reducing.top_classes, shares, counts, terms.table, terms.scale, *logs, top)
        return top, rows_in(counts, top)

    def count_plane_pairs(self, left: Array, right: Array, class_words: Array) -> Array:
        counts = np.zeros((left.shape[1], len(class_words) - 1, right.shape[1]), np.int32)
        pairs.count_plane_pairs(left, right, class_words, counts)
        return counts

    def count_listed_pairs(
        self, cells: Array, rows: Array, right: ByRow, shape: tuple[int, int, int]
    ) -> Array:
        counts = np.zeros(shape, np.int32)
        pairs.count_listed_pairs(cells, rows, *right, counts.reshape(-1, shape[2]))
        return counts

    def pair_terms(self, counts: Array, left: Margins, right: Margins, terms: PairTerms) -> Array:
        sums = np.empty((left.features, right.features), np.int64)
        pairs.pair_terms(counts, *left, *right, *terms, sums)
        return sums

    def expected_terms(self, a: Array, b: Array, n: Array) -> Array:
        terms, threads = np.empty(len(a)), len(self._shares(len(a), 50 * len(a)))
        turns = [(first, threads) for first in range(threads)]
        self._run(expectation.expected_terms, turns, a, b, n, X_LOG_X, BINOMIALS, terms)
        return terms

    def lower_gains(self, tables: Tables, gains: ClassGains, terms: Terms, pick: int) -> Array:
        offsets, merged, sums = tables.slots.offsets, tables.without_classes(), np.empty(len(gains.starts))
        self._run(
            chance.lower_gains, self._shares(len(sums), 8 * tables.counts.size, offsets),
            tables.counts[0], tables.totals[0], merged.counts[0, :, 0], merged.totals[0, :, 0], offsets,
            terms.table, terms.scale, gains.starts, gains.stops, gains.classes, gains.gains, gains.rivals,
            gains.weights, float(gains.unit), pick, sums,
        )  # fmt: skip
        return sums
