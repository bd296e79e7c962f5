"""The NumPy back end: the reference for the others, and what runs until they are compiled."""

import threading
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from gpu_mifs._helpers.arrays import Array, batches_within, ranges
from gpu_mifs._helpers.memory import reuse_freed_memory
from gpu_mifs._helpers.threads import parallel_map
from gpu_mifs.backends.base import Backend, IndexCheck
from gpu_mifs.backends.plain import counts as counting
from gpu_mifs.backends.plain import reductions, values
from gpu_mifs.binning.fitted import Cuts
from gpu_mifs.binning.statistics import Columns, Extent
from gpu_mifs.counting.batch import Batch
from gpu_mifs.counting.class_gains import ClassGains
from gpu_mifs.counting.contexts import Contexts
from gpu_mifs.counting.expectation import expected_terms
from gpu_mifs.counting.layouts import Compressed, DenseCodes, SparseCodes
from gpu_mifs.counting.norms import Norms
from gpu_mifs.counting.pair_tables import ByRow, Margins, PairTerms
from gpu_mifs.counting.tables import Tables
from gpu_mifs.counting.terms import Terms
from gpu_mifs.counting.top_classes import evidence, rows_in, word_logs

STEP = 2**18  # values at a time, so that temporaries stay small
REUSED_BYTES = 2**22 - 1  # too few for huge pages, which a tight memory limit cannot afford
MOST_THREADS = 4  # more would mostly wait for the interpreter's lock
LEAST_SHARED_TERMS = 2**12


class NumpyBackend(Backend):
    name = "numpy"
    batch_bytes = 2**22
    codes_per_call = 2**20

    def __init__(self, threads: int) -> None:
        super().__init__()
        self.threads, self.numpy_threads = threads, min(threads, MOST_THREADS)
        reuse_freed_memory(REUSED_BYTES)

    def map[Item, Result](
        self, function: Callable[[Item], Result], items: Sequence[Item]
    ) -> Iterable[Result]:
        return self._each(function, items)

    def _each[Item, Result](self, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """NumPy lets go of the interpreter's lock inside most calls on large arrays."""
        return parallel_map(function, items, min(self.numpy_threads, len(items) // 2))

    def _in_steps[Result](self, function: Callable[[slice], Result], length: int) -> list[Result]:
        return self._each(function, [slice(start, start + STEP) for start in range(0, length, STEP)])

    def extent(self, columns: Columns) -> Extent:
        parts = self._each(
            lambda batch: values.extent(columns.take(batch)), batches_within(columns.lengths, STEP)
        )
        return Extent(*map(np.concatenate, zip(*parts, strict=True)))

    def encode(self, columns: Columns, cuts: Cuts, which: Array, out: Array, out_starts: Array) -> None:
        edges = cuts.comparable(columns.values.dtype)

        def encode_batch(batch: slice) -> None:
            values.encode(columns.take(which[batch]), cuts, edges, which[batch], out, out_starts[batch])

        self._each(encode_batch, batches_within(columns.lengths[which], STEP))

    def check_indices(self, matrix: Compressed, size: int) -> IndexCheck:
        pointers, indices, _ = matrix

        def survey(lines: slice) -> tuple[bool, bool]:
            own = pointers[lines.start : lines.stop + 1]
            part, rising = indices[own[0] : own[-1]], np.ones(own[-1] - own[0] + 1, bool)
            np.greater(part[1:], part[:-1], out=rising[1:-1])
            rising[own - own[0]] = True
            return part.view(f"u{part.itemsize}").max(initial=0) < size, bool(rising.all())

        in_range, no_repeats = zip(*self._each(survey, batches_within(np.diff(pointers), STEP)), strict=True)
        return IndexCheck(all(in_range), all(no_repeats))

    def transpose(self, matrix: Compressed, size: int) -> Compressed:
        turned = counting.as_scipy(matrix, size).tocsc()
        lines = turned.indices.astype(np.int32, copy=False)
        return Compressed(turned.indptr.astype(np.int64), lines, None if matrix.data is None else turned.data)

    def only_indices(self, matrix: Compressed, wanted: Array) -> Compressed | None:
        pointers, indices, data = matrix
        parts = self._in_steps(
            lambda step: np.flatnonzero(wanted.take(indices[step], mode="clip")) + step.start, len(indices)
        )
        entries = np.concatenate([np.empty(0, np.int64), *parts])
        return Compressed(
            np.searchsorted(entries, pointers), indices[entries], None if data is None else data[entries]
        )

    def whole_codes(self, matrix: Compressed, columns: int, dtype: Any) -> tuple[Array, Array] | None:
        (_, indices, data), largest = matrix, np.ones(columns, dtype)
        assert data is not None
        codes, misfits, raising = np.empty(len(indices), dtype), list[slice](), threading.Lock()

        def convert(step: slice) -> None:
            if misfits:
                return
            with np.errstate(invalid="ignore"):
                codes[step] = data[step]
            if ((own := codes[step]) != data[step]).any():
                misfits.append(step)
            entries = np.flatnonzero(own > 1)  # few, among word counts
            columns, own = indices[step].take(entries), own.take(entries)
            larger = np.flatnonzero(own > largest.take(columns))
            with raising:
                np.maximum.at(largest, columns[larger], own[larger])

        self._in_steps(convert, len(codes))
        return None if misfits else (codes, largest)

    def recode(self, matrix: Compressed, lookup: Array, offsets: Array) -> None:
        _, indices, codes = matrix
        assert codes is not None

        def recode_step(step: slice) -> None:
            places = offsets.take(indices[step], mode="clip")
            places += codes[step]
            lookup.take(places, out=codes[step], mode="clip")

        self._in_steps(recode_step, len(indices))

    def count_dense(self, block: Batch[DenseCodes], contexts: Contexts) -> Array:
        counts, batches = (
            self._zero_counts(block, contexts),
            batches_within(np.full(len(block), block.layout.rows), STEP),
        )

        def count(task: tuple[int, slice]) -> None:
            counting.count_dense(block, task[1], contexts.cells[task[0]], contexts.units, counts[task[0]])

        self._each(count, [(context, batch) for context in range(len(contexts)) for batch in batches])
        return counts

    def count_sparse(self, block: Batch[SparseCodes], contexts: Contexts) -> Array:
        counts, layout = self._zero_counts(block, contexts), block.layout
        matrix = self.by_column(layout) if layout.by_row is None else self.by_row(layout)
        entries = layout.entries * contexts.cells.shape[1] // layout.rows
        if layout.by_row is not None and entries >= max(counts[0].size, STEP) and counts.size:
            counting.count_grouped_rows(block, matrix, contexts, counts, self.numpy_threads)
            return counts
        for table, cells in zip(counts, contexts.cells, strict=True):
            counting.count_sparse(block, matrix, cells, contexts, table)
        return counts

    def _reduced(self, tables: Tables, reduce: Callable[[Tables, slice], Sequence[Array]]) -> list[Array]:
        """Reduces a part of the features at a time, and joins each of the results along its last axis."""
        parts = self._each(
            lambda own: reduce(reductions.part_of(tables, own), own), reductions.parts_of(tables)
        )
        return [np.concatenate(field, axis=-1) for field in zip(*parts, strict=True)]

    def term_sums(self, tables: Tables, terms: Terms) -> tuple[Array, Array]:
        joint, margin = self._reduced(tables, lambda part, _: reductions.term_sums(part, terms))
        return joint, margin

    def norms(self, tables: Tables, order: float, side: str) -> Norms:
        return Norms(*self._reduced(tables, lambda part, _: reductions.norms(part, order, side)))

    def lower_gains(self, tables: Tables, gains: ClassGains, terms: Terms, pick: int) -> Array:
        return self._reduced(
            tables, lambda part, own: [reductions.lower_gains(part, gains.of(own), terms, pick)]
        )[0]

    def merged_slots(self, counts: Array, target: Array, slots: int) -> Array:
        columns = np.arange(len(target), dtype=np.int32)
        source = np.full(slots + 1, -1, np.int32)  # most slots get exactly one column, which is just copied
        source[target] = columns
        others = np.flatnonzero((target >= 0) & (source[target] != columns))
        copied, empty = np.maximum(source[:-1], 0, dtype=np.intp), np.flatnonzero(source[:-1] < 0)
        merged = np.empty((len(counts), slots), np.int32)

        def merge(cells: slice) -> None:
            own = counts[cells].take(copied, axis=1, out=merged[cells], mode="clip")
            own[:, empty] = 0
            places = np.arange(len(own))[:, None] * slots + target[others]
            np.add.at(own.reshape(-1), places.ravel(), counts[cells].take(others, axis=1).ravel())

        self._each(merge, batches_within(np.full(len(counts), slots), STEP // 2))
        return merged

    def top_classes(
        self, counts: Array, terms: Terms, slot_rows: Array, class_logs: Array
    ) -> tuple[Array, Array]:
        logs, top = word_logs(terms, slot_rows), np.empty(len(slot_rows), np.int32)

        def find(slots: slice) -> None:
            top[slots] = np.maximum(
                evidence(terms, counts[:, slots], logs[slots], class_logs[:, None]), 0
            ).argmax(axis=0)

        step = max(reductions.CELLS_AT_ONCE // len(counts), 1)
        self._each(find, [slice(start, start + step) for start in range(0, len(top), step)])
        return top, rows_in(counts, top)

    def expected_terms(self, a: Array, b: Array, n: Array) -> Array:
        terms, shares = np.empty(len(a)), min(self.numpy_threads, len(a) // LEAST_SHARED_TERMS + 1)

        def work(first: int) -> None:  # items come in order of their cost, so threads take turns
            terms[first::shares] = expected_terms(*(own[first::shares] for own in (a, b, n)))

        parallel_map(work, range(shares), shares)
        return terms

    def count_plane_pairs(self, left: Array, right: Array, class_words: Array) -> Array:
        counts = np.zeros((left.shape[1], len(class_words) - 1, right.shape[1]), np.int32)
        step = max(STEP // (left.shape[1] + right.shape[1]) // 16, 1)
        for class_, (first, last) in enumerate(pairwise(class_words.tolist())):
            for start in range(first, last, step):  # few enough rows that float32 counts them exactly
                words = (
                    np.ascontiguousarray(own[start : min(start + step, last)].T) for own in (left, right)
                )
                ones, others = (np.unpackbits(own.view(np.uint8), axis=1).astype(np.float32) for own in words)
                counts[:, class_] += (ones @ others.T).astype(np.int32)
        return counts

    def count_listed_pairs(
        self, cells: Array, rows: Array, right: ByRow, shape: tuple[int, int, int]
    ) -> Array:
        counts, starts = np.zeros(shape, np.int32), right.pointers[rows]
        lengths = right.pointers[rows + 1] - starts
        for batch in batches_within(lengths, max(counts.size, STEP)):
            places, entry = ranges(starts[batch], lengths[batch])
            keys = cells[batch][entry] * np.int64(shape[2]) + right.slots[places]
            counts += np.bincount(keys, minlength=counts.size).reshape(shape)
        return counts

    def pair_terms(self, counts: Array, left: Margins, right: Margins, terms: PairTerms) -> Array:
        sums = np.zeros((left.features, right.features), np.int64)
        for class_, total in enumerate(terms.class_rows):
            is_class = class_ < counts.shape[1]
            table, own = (
                (terms.of_cell, counts[:, class_]) if is_class else (terms.of_level, counts.sum(axis=1))
            )
            both = own.reshape(-1, left.features, own.shape[1] // right.features, right.features)
            only_left = left.slots[class_].reshape(-1, left.features, 1) - both.sum(axis=2, dtype=np.int32)
            only_right = right.slots[class_].reshape(-1, right.features) - both.sum(axis=0, dtype=np.int32)
            neither = total - left.above_zero[class_, :, None] - only_right.sum(axis=1, dtype=np.int32)
            sums += table.take(both).sum(axis=(0, 2)) + table.take(only_left).sum(axis=0)
            sums += table.take(only_right).sum(axis=1) + table.take(neither)
        return sums
