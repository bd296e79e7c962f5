"""The NumPy back end: the reference that the others are checked against, and the fallback."""

from itertools import pairwise

import numpy as np

from gpu_mifs._helpers.arrays import Array, batches_within, owners_of, ranges
from gpu_mifs.backends.base import Backend
from gpu_mifs.binning.fitted import Cuts
from gpu_mifs.binning.statistics import Columns, Extent
from gpu_mifs.counting.batch import Batch
from gpu_mifs.counting.class_gains import ClassGains, level_gains
from gpu_mifs.counting.contexts import Contexts
from gpu_mifs.counting.expectation import expected_terms
from gpu_mifs.counting.layouts import Compressed, DenseCodes, SparseCodes
from gpu_mifs.counting.norms import Norms, group_norms, sum_norms
from gpu_mifs.counting.pair_tables import ByRow, Margins, PairTerms
from gpu_mifs.counting.tables import Tables
from gpu_mifs.counting.terms import Terms

STEP = 2**18  # values at a time, so that temporaries stay small


class NumpyBackend(Backend):
    name = "numpy"
    table_bytes = 2**23
    batch_bytes = 2**22

    def extent(self, columns: Columns) -> Extent:
        parts = []
        for batch in batches_within(columns.lengths, STEP):
            values, lengths = _values(columns.take(batch)), columns.lengths[batch]
            part = Extent(*np.zeros((2, len(lengths)), np.int64), *np.zeros((2, len(lengths)), values.dtype))
            if len(filled := np.flatnonzero(lengths)):
                starts = (np.cumsum(lengths) - lengths)[filled]
                known = values == values
                if not known.all():  # fmin does not skip a signalling NaN, such as R's NA
                    values = np.where(known, values, np.nan)
                negative = values < 0
                if columns.weights is not None:
                    weights = columns.weights[columns.take(batch).listed(np)[1]]
                    known, negative = known * weights, negative * weights
                part.known[filled] = np.add.reduceat(known, starts, dtype=np.int32)
                part.negative[filled] = np.add.reduceat(negative, starts, dtype=np.int32)
                part.lowest[filled] = np.fmin.reduceat(values, starts)
                part.highest[filled] = np.fmax.reduceat(values, starts)
            parts.append(part)
        return Extent(*map(np.concatenate, zip(*parts, strict=True)))

    def encode(self, columns: Columns, cuts: Cuts, which: Array, out: Array, out_starts: Array) -> None:
        edges, counts = cuts.comparable(columns.values.dtype), np.diff(cuts.offsets)
        for batch in batches_within(columns.lengths[which], STEP):
            features = which[batch]
            part = columns.take(features)
            values, count = _values(part), counts[features]
            codes = (
                (values != 0)
                if cuts.presence
                else _cuts_below(values, part, edges, cuts.offsets[features], count)
            )
            if cuts.missing[features].any():
                codes = np.where(values != values, np.repeat(count + 1, part.lengths), codes)
            target = Columns(out, out_starts[batch], out_starts[batch] + part.lengths)
            if (matrix := target.as_matrix()) is not None:
                matrix[...] = codes.reshape(matrix.shape)
            else:
                out[ranges(target.starts, part.lengths)[0]] = codes

    def count_dense(self, block: Batch[DenseCodes], contexts: Contexts) -> Array:
        counts = self._zero_counts(block, contexts)
        for table, cells in zip(counts, contexts.cells, strict=True):
            _count_dense(block, cells, contexts.units, table)
        return counts

    def count_sparse(self, block: Batch[SparseCodes], contexts: Contexts) -> Array:
        counts, layout = self._zero_counts(block, contexts), block.layout
        matrix = self.by_column(layout) if layout.by_row is None else self.by_row(layout)
        for table, cells in zip(counts, contexts.cells, strict=True):
            _count_sparse(block, matrix, cells, contexts, table)
        return counts

    def term_sums(self, tables: Tables, terms: Terms) -> tuple[Array, Array]:
        counts, starts = _with_level_zero(tables)
        joint, margin = terms(counts).sum(axis=(1, 2)), terms(counts.sum(axis=2)).sum(axis=1)
        return np.add.reduceat(joint, starts[:-1], axis=1), np.add.reduceat(margin, starts[:-1], axis=1)

    def norms(self, tables: Tables, order: float, side: str) -> Norms:
        counts, starts = _with_level_zero(tables)
        contexts, conditions, classes, levels = counts.shape
        feature, features = owners_of(starts), len(starts) - 1
        context, condition, class_, level = np.nonzero(counts)
        if side == "class":
            shape, owner = (contexts, conditions, levels), feature
            group = np.ravel_multi_index((context, condition, level), shape)
        else:
            shape, owner = (contexts, conditions * classes, features), np.arange(features)
            group = np.ravel_multi_index((context, condition * classes + class_, feature[level]), shape)
        peak, growth = group_norms(np, counts[counts > 0], group, int(np.prod(shape)), order)
        owners = np.broadcast_to(np.arange(contexts)[:, None, None] * features + owner, shape).ravel()
        sums = sum_norms(np, peak, growth, owners, contexts * features)
        return Norms(*(field.reshape(contexts, features) for field in sums))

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

    def expected_terms(self, a: Array, b: Array, n: Array) -> Array:
        return expected_terms(a, b, n)

    def lower_gains(self, tables: Tables, gains: ClassGains, terms: Terms, pick: int) -> Array:
        (counts,), starts = _with_level_zero(tables)
        totals, merged = tables.totals[0], tables.without_classes()
        level_rows, condition_rows = _with_level_zero(merged)[0][0, :, 0], merged.totals[0, :, 0]

        def gains_of(feature: Array, class_: Array) -> Array:
            lengths, found = np.diff(starts)[feature], np.empty(len(feature))
            for batch in batches_within(lengths * len(totals), STEP // 8):
                level, pair = ranges(starts[feature[batch]], lengths[batch])
                own = class_[batch][pair]
                rows = condition_rows.repeat(len(level))
                margins = counts[:, own, level], level_rows[:, level], totals[:, own], rows
                shares = level_gains(terms, gains.unit, *(margin.ravel() for margin in margins))
                found[batch] = np.bincount(pair, shares.reshape(len(totals), -1).sum(axis=0))
            return found / condition_rows.sum()

        return gains.lower(np, gains_of, pick)


def _values(columns: Columns) -> Array:
    matrix = columns.as_matrix()
    return columns.values[ranges(columns.starts, columns.lengths)[0]] if matrix is None else matrix.ravel()


def _cuts_below(values: Array, columns: Columns, edges: Array, first: Array, count: Array) -> Array:
    """For each value, how many of its own feature's `count` cuts, from `first` on, are smaller."""
    if len(first) == 1:
        return np.searchsorted(edges[first[0] : first[0] + count[0]], values)
    if (columns.lengths == columns.lengths[0]).all() and count.max() <= 32:
        matrix = values.reshape(len(first), -1)
        codes = np.zeros(matrix.shape, np.uint8)
        for cut in range(count.max()):
            codes += (matrix > edges.take(first + cut, mode="clip")[:, None]) & (cut < count)[:, None]
        return codes.ravel()
    first, count = np.repeat(first, columns.lengths), np.repeat(count, columns.lengths)
    codes = np.zeros(len(values), np.int64)
    for bit in reversed(range(int(count.max(initial=0)).bit_length())):  # a binary search for all at once
        step = 1 << bit
        codes += step * (
            (codes + step <= count) & (edges.take(first + codes + step - 1, mode="clip") < values)
        )
    return codes


def _count_dense(block: Batch[DenseCodes], cells: Array, units: Array | None, table: Array) -> None:
    layout = block.layout
    for batch in batches_within(np.full(len(block), layout.rows), STEP):
        levels = block.levels[batch]
        first = np.cumsum(levels) - levels
        keys = layout.codes[block.columns[batch], : layout.rows] + first[:, None]
        keys += cells * levels.sum()
        weights = None if units is None else np.tile(units, len(levels))
        counts = np.bincount(keys.ravel(), weights, len(table) * levels.sum()).reshape(len(table), -1)
        table[:, block.slot_offsets[batch.start] : block.slot_offsets[batch.stop]] = np.delete(
            counts, first, 1
        )


def _count_sparse(
    block: Batch[SparseCodes], matrix: Compressed, cells: Array, contexts: Contexts, table: Array
) -> None:
    layout, (pointers, indices, data) = block.layout, matrix
    by_row, held, units = matrix is layout.by_row, contexts.held, contexts.units
    lines = (np.arange(layout.rows) if held is None else held) if by_row else block.columns
    lengths = pointers[lines + 1] - pointers[lines]
    for batch in batches_within(lengths, max(STEP, table.size)):
        own, sizes = lines[batch], lengths[batch]
        if own[-1] - own[0] == len(own) - 1 and held is None:  # consecutive lines need no index
            entry: Array = slice(pointers[own[0]], pointers[own[-1] + 1])
        else:
            entry = ranges(pointers[own], sizes)[0]
        cell = np.repeat(cells[batch], sizes) if by_row else cells[indices[entry]]
        column = indices[entry] if by_row else np.repeat(own, sizes)
        first = column if block.first_slots is None else block.first_slots[column]
        code = 1 if data is None else data[entry]
        keys = cell * np.int64(table.shape[1]) + (first + (code - np.int32(1)))
        counted: Array = (
            slice(None) if block.first_slots is None and data is None else (first >= 0) & (code > 0)
        )
        weights = None
        if units is not None:
            weights = (np.repeat(units[own], sizes) if by_row else units[indices[entry]])[counted]
        counts = np.bincount(keys[counted], weights, table.size).reshape(table.shape)
        np.add(table, counts, out=table, casting="unsafe")


def _with_level_zero(tables: Tables) -> tuple[Array, Array]:
    """The counts with every level written out and hidden ones emptied, and where each feature's start."""
    offsets, ends = tables.slots.offsets, tables.slots.ends
    starts = offsets + np.arange(len(offsets))
    counts = np.insert(tables.counts, offsets[:-1], 0, axis=3)
    counts[..., starts[:-1]] = tables.totals[..., None] - np.add.reduceat(counts, starts[:-1], axis=3)
    counts[..., starts[1:][ends < offsets[1:]] - 1] = 0
    return counts, starts
