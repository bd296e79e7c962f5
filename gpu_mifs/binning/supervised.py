"""Fayyad and Irani's cuts, which see the classes. docs/bins.md states the rule.

A span is a stretch of one feature's sorted values. Each round finds the best split of every span, and goes on
with the halves of those whose split gains more bits than it takes to describe.
"""

from collections.abc import Callable
from typing import NamedTuple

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
from gpu_mifs.binning.statistics import Columns, ascending_within, run_begins, stable_order

CELLS_AT_ONCE = 2**20  # of spans by classes


class Ordered(NamedTuple):
    """The values of some features, each feature's in ascending order, on the back end."""

    values: Array
    classes: Array  # int32
    weights: Array | None  # int32
    begins: Array  # whether a cut may fall before each value
    class_count: int


class Splits(NamedTuple):
    """The best split of each of some spans, on the host."""

    places: Array  # where the upper half starts
    candidates: Array  # the places where a cut may fall
    lower: Array  # the rows of the lower half, as spans by classes
    whole: Array


def in_order(
    xp: ArrayModule, columns: Columns, classes: Array, class_rows: Array, has_zeros: bool
) -> tuple[Ordered, Array]:
    """Sorts each feature's values with their classes. Returns them, and the features' offsets.

    With `has_zeros`, the rows that a feature does not list are zeros, entered once for each class.
    """
    count = len(class_rows)
    if not has_zeros:
        (values, rows), offsets = columns.sorted_with_rows(xp), offsets_of(columns.lengths)
        weights = None if columns.weights is None else columns.weights[rows]
        return Ordered(values, classes[rows], weights, run_begins(xp, values, offsets), count), offsets
    values, rows, owners = columns.listed(xp)
    weights = xp.ones(len(rows), np.int32) if columns.weights is None else columns.weights[rows]
    listed = _rows_by_class(xp, owners * count + classes[rows], weights, len(columns.starts), count)
    zeros = (xp.asarray(class_rows) - listed).reshape(-1)
    cells = xp.flatnonzero(zeros)
    values = xp.concatenate([values, xp.zeros(len(cells), values.dtype)])
    order = ascending_within(xp, values, owners := xp.concatenate([owners, cells // count]))
    classes, weights = (
        xp.concatenate([own, of_zeros.astype(np.int32)])[order]
        for own, of_zeros in ((classes[rows], cells % count), (weights, zeros[cells]))
    )
    values, offsets = values[order], offsets_of(to_host(xp.bincount(owners, minlength=len(columns.starts))))
    return Ordered(values, classes, weights, run_begins(xp, values, offsets), count), offsets


def supervised_cuts(
    xp: ArrayModule,
    ordered: Ordered,
    offsets: Array,
    unit: float,
    splits_of: Callable[[Array, Array], Splits],
) -> tuple[Array, Array]:
    """Returns the cuts of all features as a ragged array. `splits_of(starts, stops)` is as `best_splits`."""
    starts, stops, found = offsets[:-1], offsets[1:], [np.empty(0, np.int64)]
    if ordered.values.dtype.kind == "f" and bool((missing := ordered.values != ordered.values).any()):
        stops = stops - to_host(ragged_sums(missing, xp.asarray(offsets), xp))
    while len(spans := np.flatnonzero(stops - starts > 1)):
        halves = []
        for batch in batches_within(np.full(len(spans), ordered.class_count), CELLS_AT_ONCE):
            own = spans[batch]
            splits = splits_of(starts[own], stops[own])
            repays = _repays(splits, unit)
            found.append(places := splits.places[repays])
            halves += [(starts[own][repays], places), (places, stops[own][repays])]
        starts, stops = map(np.concatenate, zip(*halves, strict=True))
    places = np.sort(np.concatenate(found))
    below, above = (to_host(ordered.values[xp.asarray(own)]) for own in (places - 1, places))
    return _halfway(below, above), np.searchsorted(places, offsets)


def _repays(splits: Splits, unit: float) -> Array:
    """Whether each split gains more bits than it takes to give its place and its halves' classes."""
    counts = np.stack([splits.whole, splits.lower, splits.whole - splits.lower])
    rows, classes = counts.sum(axis=2), np.count_nonzero(counts, axis=2)
    shares = counts / np.maximum(rows, 1)[..., None]
    entropy = -(shares * np.log2(np.where(counts > 0, shares, 1))).sum(axis=2)
    gain = (rows[0] * entropy[0] - (rows * entropy)[1:].sum(axis=0)) / unit
    choices = classes[0] * np.log2(3) + np.log2(
        1 - 2 * 3.0 ** -classes[0]
    )  # log2(3^k - 2), which cannot overflow
    cost = np.log2(np.maximum(splits.candidates, 1)) + choices - classes[0] * entropy[0]
    cost += (classes * entropy)[1:].sum(axis=0)
    return (rows[1] > 0) & (gain > np.maximum(cost, 1e-9))


def _halfway(below: Array, above: Array) -> Array:
    """Returns cuts in the middle. Where floats have no room for one, it is on the lower value."""
    if below.dtype.kind != "f" and max(-int(below.min(initial=0)), int(above.max(initial=0))) >= 2**52:
        return below
    below, above = below.astype(np.float64), above.astype(np.float64)
    with np.errstate(invalid="ignore"):
        middle = below / 2 + above / 2
    return np.where((below <= middle) & (middle < above), middle, below)


def best_splits(
    xp: ArrayModule, ordered: Ordered, starts: Array, stops: Array, terms: Callable[[Array], Array]
) -> Splits:
    """Finds the first of each span's splits that tell most about the classes. With no gain, `lower` is 0.

    A row that moves to the lower half changes only its own class's terms, so those changes are added up.
    """
    spans, count, offsets = len(starts), ordered.class_count, xp.asarray(offsets_of(stops - starts))
    place, span = ranges(xp.asarray(starts), xp.asarray(stops - starts), xp)
    cell = span * count + ordered.classes[place]
    weight = xp.ones(len(place), np.int32) if ordered.weights is None else ordered.weights[place]
    whole = _rows_by_class(xp, cell, weight, spans, count)

    order, before = stable_order(xp, cell), xp.empty(len(cell), np.int64)
    before[order] = offsets_of(weight[order], xp)[:-1]
    before -= offsets_of(whole.reshape(-1), xp)[cell]  # the rows of the same class earlier in the span
    after = whole.reshape(-1)[cell] - before
    change = terms(before + weight) - terms(before) + terms(after - weight) - terms(after)

    def earlier_in_span(values: Array) -> Array:
        sums = offsets_of(values, xp)
        return sums[:-1] - sums[offsets[:-1]][span]

    lower, rows = earlier_in_span(weight), whole.sum(axis=1)[span]
    is_candidate = ordered.begins[place] & (lower > 0)
    gain = (
        xp.maximum(earlier_in_span(change) - terms(lower) - terms(rows - lower) + terms(rows), 0)
        * is_candidate
    )
    best = xp.flatnonzero(gain == group_maxima(xp, gain, span, spans)[span])
    places = place[best[xp.searchsorted(best, offsets[:-1])]]
    below = _rows_by_class(xp, cell, weight * (place < places[span]), spans, count)
    return Splits(*map(to_host, (places, ragged_sums(is_candidate, offsets, xp), below, whole)))


def _rows_by_class(xp: ArrayModule, cells: Array, weights: Array, items: int, classes: int) -> Array:
    if not len(cells):
        return xp.zeros((items, classes), np.int64)
    return (
        xp.bincount(cells, weights.astype(np.float64), items * classes)
        .astype(np.int64)
        .reshape(items, classes)
    )
