"""Plans the work of the Numba kernels and spreads it over threads."""

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from gpu_mifs._helpers.arrays import Array, code_dtype, offsets_of, ranges, value_dtype
from gpu_mifs._helpers.threads import in_parallel_work, parallel_map
from gpu_mifs.backends.base import MOST_TALLIED, Backend, IndexCheck, Item, Result
from gpu_mifs.backends.cpu import chance, dense, encoding, order, pairs, ranks, reducing, sparse, splits
from gpu_mifs.backends.cpu.jit import KERNELS
from gpu_mifs.backends.cpu.vectors import MASK_BITS, VECTOR_ROWS, VECTOR_WORDS, has_vector_popcount
from gpu_mifs.binning.fitted import Cuts
from gpu_mifs.binning.statistics import Columns, Extent, Ranked, Runs
from gpu_mifs.binning.supervised import Ordered, Splits
from gpu_mifs.counting.batch import Batch
from gpu_mifs.counting.class_gains import ClassGains
from gpu_mifs.counting.contexts import Contexts
from gpu_mifs.counting.expectation import SERIES_TERMS, X_LOG_X
from gpu_mifs.counting.layouts import Compressed, DenseCodes, SparseCodes
from gpu_mifs.counting.norms import Norms
from gpu_mifs.counting.pair_tables import ByRow, Margins, PairTerms
from gpu_mifs.counting.tables import Tables
from gpu_mifs.counting.terms import Terms
from gpu_mifs.counting.top_classes import rows_in, word_logs

WORK_PER_THREAD = 200_000  # steps of about a nanosecond; less is done before a thread has woken
MOST_SORTED_ROWS = 350  # with no more, sorting is faster than selecting
SORTED_AT_ONCE = 2**18  # values, which stay in the cache
CACHED_BUCKET_BITS = 13  # of a histogram that fits the first-level cache
# Of a feature's cuts; past this, a search is faster than comparing with each. Bytes that are encoded in place
# never have more. That matters, since a step that lacks its second kernel is started again.
MOST_COMPARED_BYTES = 255
TABLE_ROWS = 100  # that are counted in the time that a feature's table is cleared and written out
CODES_PER_STEP = 4  # bytes counted in one of those steps
OVERWRITING = (encoding.encode, sparse.recode)  # kernels that cannot be run again on the same input
NO_ORDER = np.empty(0, np.uint32)
BINOMIALS = np.array([[math.comb(k, j) for j in range(SERIES_TERMS)] for k in range(SERIES_TERMS)], float)


class NumbaBackend(Backend):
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

    def map(self, function: Callable[[Item], Result], items: Sequence[Item]) -> Iterable[Result]:
        # A few items go one by one, each with all threads inside its kernels.
        return parallel_map(function, items, self.threads if len(items) >= 2 * self.threads else 1)

    def _shares(self, items: int, work: float, before: Array | None = None) -> list[tuple[int, int]]:
        """A range of the items for each thread. `before` is the work before each item, if that is uneven."""
        threads = 1 if in_parallel_work() else min(self.threads, items, int(work // WORK_PER_THREAD))
        if threads <= 1:
            return [(0, items)]
        if before is None:
            edges = [items * share // threads for share in range(1, threads)]
        else:
            goals = np.arange(1, threads) * int(before[-1]) // threads
            edges = np.searchsorted(before, goals.astype(before.dtype)).tolist()
        return [(first, last) for first, last in pairwise([0, *edges, items]) if first < last]

    def _run(self, kernel: Any, shares: list[tuple[int, int]], *arguments: Any) -> list[Any]:
        if len(shares) > 1 and kernel in OVERWRITING:
            kernel(0, 0, *arguments)  # any NotCompiledError must come before a share is done
        return parallel_map(lambda share: kernel(*share, *arguments), shares, len(shares))

    def _run_columns(self, kernel: Any, columns: Columns, *arguments: Any) -> None:
        before = offsets_of(columns.lengths + 16)
        shares = self._shares(len(columns.starts), before[-1], before)
        self._run(kernel, shares, *_in_windows(columns), *arguments)

    def _run_weighted(self, kernel: Any, columns: Columns, *arguments: Any) -> None:
        rows = None if columns.weights is None else _read_only(columns.rows)
        self._run_columns(kernel, columns, columns.weights, rows, *arguments)

    def _line_shares(self, matrix: Compressed) -> list[tuple[int, int]]:
        return self._shares(len(matrix.pointers) - 1, len(matrix.indices), matrix.pointers)

    def load_columns(self, matrix: Array, batch: slice, out: Array | None = None) -> Array:
        matrix = self.upload(matrix[:, batch])
        if matrix.strides[1] != matrix.itemsize or matrix.flags.f_contiguous or matrix.itemsize > 8:
            return super().load_columns(matrix, slice(None), out)
        columns = np.empty(matrix.shape[::-1], matrix.dtype) if out is None else out
        bits = f"u{matrix.itemsize}"
        shares = self._shares(len(matrix), matrix.size)
        self._run(encoding.transpose, shares, _read_only(matrix.view(bits)), columns.view(bits))
        return columns.astype(value_dtype(matrix.dtype), copy=False)

    def extent(self, columns: Columns) -> Extent:
        dtype, features = columns.values.dtype, len(columns.starts)
        smallest, largest = (
            (-np.inf, np.inf) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        )
        known, negative = np.empty((2, features), np.int64)
        extent = Extent(
            known, negative, np.full(features, largest, dtype), np.full(features, smallest, dtype)
        )
        self._run_weighted(order.extent, columns, *extent)
        return extent

    def tally(self, columns: Columns, limit: int, with_fractions: int) -> Runs | None:
        if limit > MOST_TALLIED:
            return None
        limits: Array = limit
        if with_fractions < limit and columns.values.dtype.kind == "f" and len(columns.values):
            fractions = np.modf(columns.values.take(columns.starts, mode="clip"))[0]
            limits = np.where(abs(fractions) > 0, with_fractions, limit)
        offsets, lengths = offsets_of(np.minimum(columns.lengths, limits)), np.empty_like(columns.starts)
        values, counts = np.empty(offsets[-1], columns.values.dtype), np.zeros(offsets[-1], np.int64)
        self._run_weighted(order.tally, columns, offsets, values, counts, lengths)
        listed, _ = ranges(offsets[:-1], lengths)
        return Runs(values[listed], counts[listed], offsets_of(lengths))

    def count_integers(self, columns: Columns, shifts: Array, size: int) -> Array:
        counts = np.zeros(size, np.int32)
        self._run_weighted(order.count_integers, columns, shifts, counts)
        return counts

    def select(self, columns: Columns, wanted: Array) -> Ranked | None:
        dtype, longest, asks = columns.values.dtype, int(columns.lengths.max()), wanted.shape[1]
        found = Ranked(np.empty(wanted.shape, dtype), *np.empty((2, *wanted.shape), np.int64))
        wanted = np.ascontiguousarray(wanted, np.int64)
        matrix = columns.as_matrix() if longest <= MOST_SORTED_ROWS else None
        # NumPy sorts these with vector instructions.
        if matrix is not None and matrix.itemsize > 1 and columns.weights is None:

            def by_sorting(first: int, last: int) -> None:
                for start in range(first, last, step := SORTED_AT_ONCE // longest + 1):
                    own = slice(start, min(start + step, last))
                    ranks.read_sorted(np.sort(matrix[own]), wanted[own], *(field[own] for field in found))

            self._run(by_sorting, self._shares(len(matrix), matrix.size))
            return found
        bits = ranks.MOST_BUCKET_BITS if asks > ranks.MOST_COMPARED_BUCKETS else CACHED_BUCKET_BITS

        def with_room(*arguments: Any) -> None:
            ranks.select(*arguments, *ranks.room_to_select(longest, asks, dtype, columns.weights is not None))

        self._run_weighted(with_room, columns, wanted, *found, bits)
        return found if found.equal[:, 0].all() else None

    def best_splits(self, ordered: Ordered, starts: Array, stops: Array, terms: Terms) -> Splits:
        found = Splits(
            *np.empty((2, len(starts)), np.int64), *np.zeros((2, len(starts), ordered.class_count), np.int64)
        )
        before = offsets_of(stops - starts)
        self._run(
            splits.best_splits, self._shares(len(starts), 4 * before[-1], before),
            ordered.classes, ordered.weights, ordered.begins, starts, stops, terms.table, terms.scale, *found,
        )  # fmt: skip
        return found

    def take_rows(self, codes: Array, rows: Array, out: Array) -> None:
        self._run(encoding.take_rows, self._shares(len(codes), out.size), _read_only(codes), rows, out)

    def encode(self, columns: Columns, cuts: Cuts, which: Array, out: Array, out_starts: Array) -> None:
        edges, counts = cuts.comparable(columns.values.dtype), np.diff(cuts.offsets)[which]
        is_searched = counts * edges.itemsize > MOST_COMPARED_BYTES
        for kernel, own, flag in (
            (encoding.encode, ~is_searched, cuts.presence),
            (encoding.encode_by_search, is_searched, edges.dtype.kind != "f"),
        ):
            if len(places := np.flatnonzero(own)):
                first = cuts.offsets[which[places]]
                arguments = edges, first, first + counts[places], out, out_starts[places], flag
                self._run_columns(kernel, columns.take(which[places]), *arguments)

    def check_indices(self, matrix: Compressed, size: int) -> IndexCheck:
        shares, structure = self._line_shares(matrix), _structure(matrix)
        lowest, highest, falls = zip(*self._run(sparse.survey_indices, shares, *structure), strict=True)
        if min(lowest) < 0 or max(highest) >= size:
            return IndexCheck(False, False)
        return IndexCheck(
            True, not any(falls) or not any(self._run(sparse.has_repeats, shares, *structure, size))
        )

    def transpose(self, matrix: Compressed, size: int) -> Compressed:
        # Each thread needs a cursor for every line of the result, which must not outweigh the entries.
        work = len(matrix.indices) * min(1, WORK_PER_THREAD / (4 * size + 1))
        shares, structure = self._shares(len(matrix.pointers) - 1, work, matrix.pointers), _structure(matrix)
        lengths = np.stack(self._run(sparse.line_lengths, shares, *structure, size))
        pointers = offsets_of(lengths.sum(axis=0))
        cursors = pointers[:-1] + np.cumsum(lengths, axis=0) - lengths
        indices = np.empty(len(matrix.indices), np.int32)
        data = indices if matrix.data is None else np.empty_like(matrix.data)

        def scatter(share: int) -> None:
            sparse.scatter(*shares[share], *structure, _read_only(matrix.data), cursors[share], indices, data)

        parallel_map(scatter, range(len(shares)), len(shares))
        return Compressed(pointers, indices, None if matrix.data is None else data)

    def copy_runs(
        self, source: Array, starts: Array, lengths: Array, out: Array, out_starts: Array, add: int
    ) -> None:
        before = offsets_of(lengths)
        shares = self._shares(len(starts), before[-1], before)
        self._run(
            sparse.copy_runs,
            shares,
            _read_only(source),
            starts,
            lengths,
            out,
            out_starts,
            source.dtype.type(add),
        )

    def only_indices(self, matrix: Compressed, wanted: Array) -> Compressed | None:
        lengths = np.zeros(len(matrix.pointers) - 1, np.int64)
        parts = self._run(
            sparse.find_entries, self._line_shares(matrix), *_structure(matrix), wanted, lengths
        )

        def taken(array: Array) -> Array:
            return np.concatenate(
                parallel_map(lambda entries: array.take(entries, mode="clip"), parts, len(parts))
            )

        return Compressed(
            offsets_of(lengths), taken(matrix.indices), None if matrix.data is None else taken(matrix.data)
        )

    def whole_codes(self, matrix: Compressed, columns: int, dtype: Any) -> tuple[Array, Array] | None:
        codes = np.empty(len(matrix.indices), dtype)
        entries = _read_only(matrix.indices), _read_only(matrix.data)
        parts = self._run(sparse.whole_codes, self._shares(len(codes), len(codes)), *entries, codes, columns)
        return (codes, np.max(parts, axis=0)) if all(len(part) for part in parts) else None

    def recode(self, matrix: Compressed, lookup: Array, offsets: Array) -> None:
        shares = self._shares(len(matrix.indices), len(matrix.indices))
        self._run(sparse.recode, shares, _read_only(matrix.indices), matrix.data, lookup, offsets)

    def make_planes(self, block: Batch[DenseCodes], classes: Contexts | None) -> tuple[Array, Array | None]:
        layout, rows = block.layout, NO_ORDER
        # With rows grouped by class, a cell's bits span only its class, and classes cost nothing more.
        if classes is not None and block.most_levels**2 * classes.size > 16 and not classes.is_grouped:
            rows = np.argsort(classes.cells[0].astype(code_dtype(classes.size)), kind="stable").astype(
                np.uint32
            )
        planes = _aligned_zeros(block.slots.total, layout.rows)
        self._run(
            encoding.make_planes,
            self._shares(len(block), len(block) * layout.rows / (1 if len(rows) else 8)),
            *_in_windows(_codes_of(block)), block.slot_offsets, rows, planes,
        )  # fmt: skip
        return planes, rows if len(rows) else None

    def count_sparse(self, block: Batch[SparseCodes], contexts: Contexts) -> Array:
        counts = self._zero_counts(block, contexts)
        if len(contexts) == 1 and block.layout.by_row is not None:
            self._count_rows(block, self.by_row(block.layout), contexts, counts[0])
        else:
            self._count_columns(block, contexts, counts)
        return counts

    def count_dense(self, block: Batch[DenseCodes], contexts: Contexts) -> Array:
        counts, layout = self._zero_counts(block, contexts), block.layout
        codes, rows, offsets = _read_only(layout.codes), layout.rows, block.slot_offsets
        grouped = layout.planes.order if layout.planes else None
        follows_classes = contexts.is_grouped or (grouped is not None and contexts.conditions > 1)
        spread = contexts.conditions if follows_classes else contexts.size
        # In passes over the rows: a cell costs a few vectors more than its span, and so does making a plane.
        passes = len(contexts) * (spread + contexts.size * 4 * VECTOR_ROWS / rows)
        pairs = block.slots.total * (passes + (0 if layout.planes else 4))
        byte_work = len(block) * len(contexts) * (rows + TABLE_ROWS)
        plane_work = (pairs / self.plane_pairs + 4 * len(contexts) + passes / 16) * rows
        if plane_work >= byte_work or codes.dtype != np.uint8 or contexts.weights:
            arguments = (
                codes,
                block.columns,
                offsets,
                block.most_levels,
                contexts.cells,
                contexts.units,
                counts,
            )
            self._run(dense.count_codes, self._shares(len(block), byte_work / CODES_PER_STEP), *arguments)
            return counts
        planes = _aligned_zeros(len(contexts) * contexts.size, rows)
        spans = np.zeros((len(planes), 2), np.int64)
        for place, cells in enumerate(contexts.cells):
            own = slice(place * contexts.size, (place + 1) * contexts.size)
            dense.cell_planes(cells, NO_ORDER if grouped is None else grouped, planes[own], spans[own])
        shares, out = (
            self._shares(len(block), plane_work / CODES_PER_STEP, offsets),
            counts.reshape(len(planes), -1),
        )
        if layout.planes:
            first_plane = layout.planes.first_plane[block.columns]
            self._run(
                dense.count_planes, shares, layout.planes.bits, first_plane, offsets, planes, spans, out
            )
        else:
            features = *_in_windows(_codes_of(block)), offsets, block.most_levels
            self._run(dense.count_through_planes, shares, *features, planes, spans, out)
        return counts

    def _count_rows(
        self, block: Batch[SparseCodes], matrix: Compressed, contexts: Contexts, counts: Array
    ) -> None:
        pointers, indices = _structure(matrix)
        held = np.empty(0, np.int32) if contexts.held is None else contexts.held.astype(np.int32)
        rows, cells, before = sparse.group_rows(contexts.cells[0], held, contexts.size, pointers)
        if not len(rows):
            return
        shares = self._shares(len(rows), before[-1], before)
        arguments = (
            rows,
            pointers,
            indices,
            _read_only(matrix.data),
            block.first_slots,
            cells,
            contexts.units,
            counts,
        )
        kernel = sparse.count_rows
        # Word counts are mostly 1. That repays counting by column first, where entries outnumber counters.
        is_whole = block.first_slots is None or len(block) == len(block.first_slots)
        if matrix.data is not None and before[-1] > 4 * counts.size and is_whole:
            sample = matrix.data[:: max(1, len(matrix.data) // 1000)]
            kernel = (
                sparse.count_mostly_ones if block.levels.min() > 1 and np.mean(sample == 1) > 0.7 else kernel
            )
        for (first, _), own in zip(shares, self._run(kernel, shares, *arguments), strict=True):
            counts[cells[first], : len(own)] += own

    def _count_columns(self, block: Batch[SparseCodes], contexts: Contexts, counts: Array) -> None:
        matrix, size = self.by_column(block.layout), len(contexts) * contexts.size
        keys = np.empty((block.layout.rows, len(contexts)), np.uint32 if size > 2**16 else code_dtype(size))
        np.add(
            contexts.cells.T, np.arange(0, size, contexts.size, dtype=np.int32), out=keys, casting="unsafe"
        )
        before = offsets_of(np.diff(matrix.pointers)[block.columns] * len(contexts) + 2 * block.levels * size)
        self._run(
            sparse.count_columns, self._shares(len(block), before[-1], before), *_structure(matrix),
            _read_only(matrix.data), block.columns, block.slot_offsets, block.most_levels, keys,
            contexts.units, counts.reshape(size, -1),
        )  # fmt: skip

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
        terms, threads = np.empty(len(a)), len(self._shares(len(a), 100 * len(a)))
        turns = [(first, threads) for first in range(threads)]
        self._run(chance.expected_terms, turns, a, b, n, X_LOG_X, BINOMIALS, terms)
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


def _read_only(array: Array | None) -> Array:
    """Kernels cannot then change an input, and compile once for writable and read-only ones."""
    if array is None:
        return None
    view = array.view()
    view.flags.writeable = False
    return view


def _in_windows(columns: Columns) -> tuple[Array, Array, Array]:
    """Returns the values, starts and stops for a kernel, which needs at least one whole window."""
    values = columns.values if len(columns.values) >= MASK_BITS else np.resize(columns.values, MASK_BITS)
    return _read_only(values), columns.starts, columns.stops


def _codes_of(block: Batch[DenseCodes]) -> Columns:
    return Columns.of_matrix(block.layout.codes, block.layout.rows).take(block.columns)


def _structure(matrix: Compressed) -> tuple[Array, Array]:
    return _read_only(matrix.pointers), _read_only(matrix.indices)


def _aligned_zeros(planes: int, rows: int) -> Array:
    """Planes of whole vectors, each within one cache line."""
    words = -(-rows // VECTOR_ROWS) * VECTOR_WORDS
    memory = np.zeros(planes * words + VECTOR_WORDS, np.uint64)
    start = -memory.ctypes.data % (8 * VECTOR_WORDS) // 8
    return memory[start : start + planes * words].reshape(planes, words)
