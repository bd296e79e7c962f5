"""Surveys and encodes columns of values."""

from typing import Any

import numpy as np

from gpu_mifs._helpers.arrays import Array, as_slice, offsets_of, ranges, value_dtype
from gpu_mifs._helpers.threads import in_parallel_work
from gpu_mifs.backends.base import MOST_TALLIED
from gpu_mifs.backends.cpu import (
    encoding,
    order,
    ranks,
    splits,
)
from gpu_mifs.backends.cpu.planning.threads import OnThreads, read_only, whole_window
from gpu_mifs.binning.fitted import Cuts
from gpu_mifs.binning.statistics import Columns, Extent, Ranked, Runs
from gpu_mifs.binning.supervised import Ordered, Splits
from gpu_mifs.counting.terms import Terms

MOST_SORTED_ROWS = 350  # with no more, sorting is faster than selecting
SORTED_AT_ONCE = 2**18  # values, which stay in the cache
CACHED_BUCKET_BITS = 13  # of a histogram that fits the first-level cache
MOST_COMPARED_BYTES = 255  # of a feature's cuts; past this, a search is faster than comparing with each


class ColumnSteps(OnThreads):
    def _run_columns(self, kernel: Any, columns: Columns, *arguments: Any) -> None:
        shares = [(0, len(columns.starts))]
        if self.threads > 1 and not in_parallel_work():
            before = offsets_of(columns.lengths + 16)
            shares = self._shares(len(columns.starts), before[-1], before)
        self._run(kernel, shares, *in_windows(columns), *arguments)

    def _run_weighted(self, kernel: Any, columns: Columns, *arguments: Any) -> None:
        rows = None if columns.weights is None else read_only(columns.rows)
        self._run_columns(kernel, columns, columns.weights, rows, *arguments)

    def load_columns(self, matrix: Array, batch: slice, out: Array | None = None) -> Array:
        matrix = self.upload(matrix[:, batch])
        if matrix.strides[1] != matrix.itemsize or matrix.flags.f_contiguous or matrix.itemsize > 8:
            return super().load_columns(matrix, slice(None), out)
        columns = np.empty(matrix.shape[::-1], matrix.dtype) if out is None else out
        bits = f"u{matrix.itemsize}"
        shares = self._shares(len(matrix), matrix.size)
        self._run(encoding.transpose, shares, read_only(matrix.view(bits)), columns.view(bits))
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
        if not lengths.any():  # as with measurements
            return Runs.empty(len(lengths), values.dtype)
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
        self._run(encoding.take_rows, self._shares(len(codes), out.size), read_only(codes), rows, out)

    def encode(self, columns: Columns, cuts: Cuts, which: Array, out: Array, out_starts: Array) -> None:
        edges, which = cuts.comparable(columns.values.dtype), as_slice(which)
        starts, stops, columns = cuts.offsets[:-1][which], cuts.offsets[1:][which], columns.take(which)
        is_searched = stops - starts > MOST_COMPARED_BYTES // edges.itemsize
        calls = []
        for kernel, own, flag in (
            (encoding.encode, ~is_searched, cuts.presence),
            (encoding.encode_by_search, is_searched, edges.dtype.kind != "f"),
        ):
            if own.any():
                places = as_slice(np.flatnonzero(own))
                arguments = edges, starts[places], stops[places], out, out_starts[places], flag
                calls.append((kernel, columns.take(places), arguments))
        if np.may_share_memory(columns.values, out):
            for kernel, own, arguments in calls:
                self._load(kernel, *in_windows(own), *arguments)
        for kernel, own, arguments in calls:
            self._run_columns(kernel, own, *arguments)


def in_windows(columns: Columns) -> tuple[Array, Array, Array]:
    return whole_window(columns.values), columns.starts, columns.stops
