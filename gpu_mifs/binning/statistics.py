"""What the binning rules may ask about the values of a batch of features."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from gpu_mifs._helpers.arrays import (
    Array,
    ArrayModule,
    as_slice,
    is_zero,
    numbered,
    offsets_of,
    ragged_sums,
    ranges,
    to_host,
)


class Columns(NamedTuple):
    """Feature i has values[starts[i]:stops[i]]. `starts` and `stops` are on the host. NaN is missing."""

    values: Array
    starts: Array
    stops: Array
    rows: Array | None = None  # the row of each of `values`, unless every feature has all rows in order
    weights: Array | None = None  # of the rows, as whole numbers; the statistics then count those

    @classmethod
    def of_matrix(cls, matrix: Array, rows: int | None = None) -> "Columns":
        """From a C-contiguous array of features by rows, which may be padded past `rows`."""
        starts = np.arange(len(matrix)) * matrix.shape[1]
        return cls(matrix.reshape(-1), starts, starts + (matrix.shape[1] if rows is None else rows))

    @property
    def lengths(self) -> Array:
        return self.stops - self.starts

    @property
    def lie_end_to_end(self) -> bool:
        return bool((self.starts[1:] == self.stops[:-1]).all())

    def take(self, features: Array | slice) -> "Columns":
        """Returns some features, which must ascend."""
        own = features if isinstance(features, slice) else as_slice(features)
        return self._replace(starts=self.starts[own], stops=self.stops[own])

    def end_to_end(self) -> Array:
        """Returns the features' values on the host as one array, which is a view where it can be."""
        if self.lie_end_to_end:
            return self.values[self.starts[0] : self.stops[-1]]
        return self.values[ranges(self.starts, self.lengths)[0]]

    def listed(self, xp: ArrayModule) -> tuple[Array, Array, Array]:
        """Returns the features' values end to end, with the row and the feature of each."""
        starts = xp.asarray(self.starts)
        places, owners = ranges(starts, xp.asarray(self.lengths), xp)
        return (
            self.values[places],
            places - starts[owners] if self.rows is None else self.rows[places],
            owners,
        )

    def sorted_with_rows(self, xp: ArrayModule) -> tuple[Array, Array]:
        """Returns each feature's values in ascending order with NaN last, end to end, and their rows."""
        if self.rows is None and (matrix := self.as_matrix()) is not None:
            rows = xp.argsort(matrix, kind="stable" if matrix.itemsize == 1 else None)
            return xp.take_along_axis(matrix, rows, 1).reshape(-1), rows.reshape(-1)
        values, rows, owners = self.listed(xp)
        order = ascending_within(xp, values, owners)
        return values[order], rows[order]

    def as_matrix(self) -> Array | None:
        """A view as features by rows, if they are equally long and lie end to end."""
        lengths = self.lengths
        if (lengths != lengths[0]).any() or not self.lie_end_to_end:
            return None
        return self.values[int(self.starts[0]) : int(self.stops[-1])].reshape(len(lengths), int(lengths[0]))


class Extent(NamedTuple):
    known: Array  # values that are not missing
    negative: Array
    lowest: Array  # meaningless where nothing is known
    highest: Array


class Ranked(NamedTuple):
    """The values at some ranks, with how many values are smaller than each and how many equal it."""

    values: Array
    below: Array
    equal: Array


class Statistics(Protocol):
    """Exact order statistics of the known values, as host arrays."""

    @property
    def extent(self) -> Extent: ...

    def distinct(self, limit: int | None, with_fractions: int | None = None) -> "Runs":
        """Each feature's distinct values; none for a feature that has more than `limit`.

        One that has a fraction, and more than `with_fractions` values, may be left out too.
        """

    def at(self, features: Array, ranks: Array) -> Ranked:
        """Order statistics at 0-based `ranks`: one ascending row for each of `features`."""


@dataclass(frozen=True)
class Runs:
    """Ragged: each feature's distinct values, ascending, and the rows that hold each."""

    values: Array
    counts: Array
    offsets: Array

    @classmethod
    def empty(cls, features: int, dtype: Any) -> "Runs":
        return cls(np.empty(0, dtype), np.empty(0, np.int64), np.zeros(features + 1, np.int64))

    @classmethod
    def of_sorted(
        cls, xp: ArrayModule, values: Array, offsets: Array, weights: Array | None = None
    ) -> "Runs":
        edges = xp.flatnonzero(run_begins(xp, values, offsets))
        counts = xp.diff(edges) if weights is None else ragged_sums(weights, edges, xp)
        distinct = to_host(values[edges[:-1]])
        runs = cls(distinct, to_host(counts), np.searchsorted(to_host(edges), offsets))
        return runs.where(~np.isnan(distinct)) if distinct.dtype.kind == "f" else runs

    @classmethod
    def by_counting(
        cls, count: Callable[[Columns, Array, int], Array], columns: Columns, lowest: Array, highest: Array
    ) -> "Runs | None":
        """For equally long integers, given each feature's ends. Returns None if they are spread too wide.

        `count` is a back end's `count_integers`.
        """
        matrix, spans = columns.as_matrix(), highest.astype(np.float64) - lowest + 1
        if (
            matrix is None
            or not matrix.size
            or spans.sum() > matrix.size
            or max(-lowest.min().item(), highest.max()) > 2**52
        ):
            return None
        offsets = offsets_of(spans.astype(np.int64))
        shifts = offsets[:-1] - lowest.astype(np.int64)
        counts = count(columns, shifts, int(offsets[-1]))
        found = np.flatnonzero(counts > 0)
        offsets = np.searchsorted(found, offsets)
        values = (found - np.repeat(shifts, np.diff(offsets))).astype(matrix.dtype)
        return cls(values, counts[found].astype(np.int64), offsets)

    @cached_property
    def lengths(self) -> Array:
        return np.diff(self.offsets)

    def where(self, kept: Array) -> "Runs":
        if kept.all():
            return self
        places = np.flatnonzero(kept)
        return Runs(self.values[places], self.counts[places], offsets_of(kept)[self.offsets])

    def take(self, features: Array) -> "Runs":
        lengths = self.lengths[features]
        positions, _ = ranges(self.offsets[features], lengths)
        return Runs(self.values[positions], self.counts[positions], offsets_of(lengths))

    def filled_in(self, features: Array, theirs: "Runs") -> "Runs":
        """With `theirs` for some features that have no runs here."""
        places, lengths = np.repeat(self.offsets[features], theirs.lengths), self.lengths.copy()
        lengths[features] = theirs.lengths
        values, counts = (
            np.insert(self.values, places, theirs.values),
            np.insert(self.counts, places, theirs.counts),
        )
        return Runs(values, counts, offsets_of(lengths))

    @cached_property
    def _before(self) -> Array:
        return offsets_of(self.counts)

    @cached_property
    def extent(self) -> Extent:
        values = np.append(self.values, np.zeros(1, self.values.dtype))  # for features with no value
        known, signed = np.diff(self._before[self.offsets]), self.values < 0
        negative = ragged_sums(self.counts * signed, self.offsets) if signed.any() else np.zeros_like(known)
        return Extent(known, negative, values[self.offsets[:-1]], values[self.offsets[1:] - 1])

    def distinct(self, limit: int | None, with_fractions: int | None = None) -> "Runs":
        if limit is None or self.lengths.max(initial=0) <= limit:
            return self
        return self.where(np.repeat(self.lengths <= limit, self.lengths))

    def at(self, features: Array, ranks: Array) -> Ranked:
        first = self._before[self.offsets[features]][:, None]
        run = np.searchsorted(self._before, first + ranks, side="right") - 1
        return Ranked(self.values[run], self._before[run] - first, self.counts[run])


@dataclass(frozen=True)
class SortedMatrix:
    """Features by rows on the host, each sorted. It answers as `Runs` does, but lists no runs of one row."""

    ordered: Array

    def _runs_of(self, features: Array) -> Runs:
        lines = self.ordered[as_slice(features)]
        return Runs.of_sorted(np, lines.reshape(-1), np.arange(len(lines) + 1) * lines.shape[1])

    def distinct(self, limit: int | None) -> Runs:
        few = np.arange(len(self.ordered))
        if limit is not None:  # most features show too many values even at these few ranks
            sample = self.ordered[:, :: max(self.ordered.shape[1] // (limit + 1), 1)].T
            few = np.flatnonzero(np.less(sample[:-1], sample[1:], order="C").sum(axis=0) < limit)
        runs, lengths = self._runs_of(few).distinct(limit), np.zeros(len(self.ordered), np.int64)
        lengths[few] = runs.lengths
        return Runs(runs.values, runs.counts, offsets_of(lengths))

    def at(self, features: Array, ranks: Array) -> Ranked:
        flat, places = self.ordered.reshape(-1), ranks + features[:, None] * self.ordered.shape[1]
        found = Ranked(flat.take(places), ranks.astype(np.int64), np.ones(ranks.shape, np.int64))
        before, after = (flat.take(places + step, mode="wrap") for step in (-1, 1))
        has_twin = (before == found.values) | (after == found.values)
        tied, _ = numbered(np.flatnonzero(has_twin) // ranks.shape[1])
        if len(tied):
            own = self._runs_of(features[tied]).at(np.arange(len(tied)), ranks[tied])
            found.below[tied], found.equal[tied] = own.below, own.equal
        return found


def by_sorting(xp: ArrayModule, columns: Columns) -> Runs | SortedMatrix:
    """Returns statistics that can answer anything, at the cost of a sort."""
    if columns.weights is None and (matrix := columns.as_matrix()) is not None:
        if xp is np:  # it has a fast sort for bytes only among its stable ones
            return SortedMatrix(np.sort(matrix, kind="stable" if matrix.itemsize == 1 else None))
        return Runs.of_sorted(xp, xp.sort(matrix).reshape(-1), offsets_of(columns.lengths))
    if columns.weights is None and xp is np:  # with no rows to follow, sorting each feature is far faster
        return Runs.of_sorted(np, _each_sorted(columns), offsets_of(columns.lengths))
    values, rows = columns.sorted_with_rows(xp)
    weights = None if columns.weights is None else columns.weights[rows]
    return Runs.of_sorted(xp, values, offsets_of(columns.lengths), weights)


def _each_sorted(columns: Columns) -> Array:
    """Returns each feature's values in order, end to end."""
    values, offsets = columns.end_to_end().copy(), offsets_of(columns.lengths)
    several = np.flatnonzero(columns.lengths > 1)
    for start, stop in zip(offsets[several].tolist(), offsets[several + 1].tolist(), strict=True):
        values[start:stop].sort()
    return values


def run_begins(xp: ArrayModule, values: Array, offsets: Array) -> Array:
    """Marks the places in sorted, ragged `values` where a value or a feature begins, and their end."""
    begins = xp.ones(len(values) + 1, bool)
    if xp is not np and values.dtype == np.float32:  # CuPy would compare subnormals as 0
        values = xp.where(is_zero(values), 0, values.view(np.int32))
    begins[1:-1] = values[1:] != values[:-1]
    begins[xp.asarray(offsets)] = True
    return begins


def ascending_within(xp: ArrayModule, values: Array, owners: Array) -> Array:
    """Returns the order that sorts by owner, and then by value."""
    order = xp.argsort(values)
    return order[stable_order(xp, owners[order])]


def stable_order(xp: ArrayModule, keys: Array) -> Array:
    """A stable argsort of small integers, by the much faster plain sort."""
    return xp.sort(keys << 32 | xp.arange(len(keys))) & (2**32 - 1)


@dataclass(frozen=True)
class WithZeros:
    """The statistics of sparse features, from those of their non-zero values."""

    stored: Statistics
    zeros: Array

    @cached_property
    def extent(self) -> Extent:
        known, negative, lowest, highest = self.stored.extent
        has_zero = self.zeros > 0
        lowest = np.where(has_zero & (negative == 0), 0, lowest)
        highest = np.where(has_zero & (negative == known), 0, highest)
        return Extent(known + self.zeros, negative, lowest, highest)

    def distinct(self, limit: int | None, with_fractions: int | None = None) -> Runs:
        runs = self.stored.distinct(limit, with_fractions)
        listed = (runs.lengths > 0) | (self.stored.extent.known == 0)
        gains = listed & (self.zeros > 0)
        places = (runs.offsets[:-1] + ragged_sums(runs.values < 0, runs.offsets))[gains]
        values, counts = np.insert(runs.values, places, 0), np.insert(runs.counts, places, self.zeros[gains])
        return Runs(values, counts, offsets_of(runs.lengths + gains)).distinct(limit)

    def at(self, features: Array, ranks: Array) -> Ranked:
        extent = self.stored.extent
        negative, zeros = extent.negative[features, None], self.zeros[features, None]
        result = Ranked(
            np.zeros(ranks.shape, extent.lowest.dtype),
            np.repeat(negative, ranks.shape[1], axis=1),
            np.repeat(zeros, ranks.shape[1], axis=1),
        )
        # Every rank of a rare word falls on zero, and then its values need not be read.
        read = np.flatnonzero((ranks[:, :1] < negative) | (ranks[:, -1:] >= negative + zeros))
        if len(read):
            ranks, negative, zeros = ranks[read], negative[read], zeros[read]
            low, high = ranks < negative, ranks >= negative + zeros
            stored_ranks = np.where(low, ranks, np.maximum(ranks - zeros, negative))
            found = self.stored.at(
                features[read], np.minimum(stored_ranks, extent.known[features[read], None] - 1)
            )
            found = found._replace(below=found.below + zeros * high)
            for whole, part in zip(result, found, strict=True):
                whole[read] = np.where(low | high, part, whole[read])
        return result
