"""Kernels for the order statistics of weighted rows, and for cuts that see the classes.

`rows` has the row of each of `values`, or is None where every feature has all rows in order.
"""

import numpy as np

from gpu_mifs._helpers.arrays import Array
from gpu_mifs.backends.cpu.jit import Scalar, helper, index, kernel, weight_of
from gpu_mifs.backends.cpu.order import MAX_BUCKET_BITS, TALLY_STEP, gather, histogram, sort_tally, tally_part
from gpu_mifs.backends.cpu.reducing import term
from gpu_mifs.backends.cpu.vectors import MASK_BITS


@helper
def _gather_weights(weights: Array, rows: Array | None, start: int, stop: int, room: Array) -> None:
    """Copies the weights of some values to `room`, unless they lie in order already."""
    if rows is not None:
        for place in range(stop - start):
            room[place] = weights[index(rows[start + place])]


@helper
def _longest(first: int, last: int, starts: Array, stops: Array) -> int:
    longest = 0
    for feature in range(first, last):
        longest = max(longest, stops[feature] - starts[feature])
    return longest


@kernel
def weigh_extent(
    first: int, last: int, values: Array, starts: Array, stops: Array, weights: Array, rows: Array | None,
    known: Array, negative: Array,
) -> None:  # fmt: skip
    room = np.empty(_longest(first, last, starts, stops), np.int32)
    for feature in range(first, last):
        column = values[starts[feature] : stops[feature]]
        _gather_weights(weights, rows, starts[feature], stops[feature], room)
        own = weights if rows is None else room
        usable: Scalar = np.int32(0)
        below_zero: Scalar = np.int32(0)
        for place in range(len(column)):
            value, weight = column[place], own[place]
            usable = np.int32(usable + weight * (value == value))
            below_zero = np.int32(below_zero + weight * (value < 0))
        known[feature], negative[feature] = usable, below_zero


@kernel
def weighted_tally(
    first: int, last: int, values: Array, starts: Array, stops: Array, weights: Array, rows: Array | None,
    offsets: Array, distinct: Array, counts: Array, lengths: Array,
) -> None:  # fmt: skip
    """As `order.tally`. Each part is first tallied without weights, which finds its values."""
    room, plain = (
        np.empty(TALLY_STEP, np.int32),
        np.empty(_longest(first, last, offsets, offsets[1:]), np.int64),
    )
    for feature in range(first, last):
        own = distinct[offsets[feature] : offsets[feature + 1]]
        own_counts = counts[offsets[feature] : offsets[feature + 1]]
        found = 0
        for listed in range(len(own)):
            own_counts[listed] = 0
        for start in range(starts[feature], stops[feature], TALLY_STEP):
            stop = min(start + TALLY_STEP, stops[feature])
            part = values[start:stop]
            found = tally_part(part, own, plain, found)
            if found < 0:
                break
            _gather_weights(weights, rows, start, stop, room)
            part_weights = weights[start - starts[feature] :] if rows is None else room
            for listed in range(found):
                value = own[listed]
                count: Scalar = np.int32(0)
                for place in range(len(part)):
                    count = np.int32(count + part_weights[place] * (part[place] == value))
                own_counts[listed] += count
        sort_tally(own, own_counts, found)
        lengths[feature] = max(found, 0)


@helper
def _quickselect(
    group: Array, weights: Array, work: Array, work_weights: Array, rank: int
) -> tuple[float, int, int]:
    """The value at `rank`, with the weight below and at it."""
    size, below, random = len(group), 0, np.uint64(rank)
    while True:
        random = random * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        pivot = group[(random >> np.uint64(32)) * np.uint64(size) >> np.uint64(32)]
        smaller = equal = kept = 0
        for place in range(size):
            smaller += (group[place] < pivot) * weights[place]
            equal += (group[place] == pivot) * weights[place]
        if smaller <= rank - below < smaller + equal:
            return pivot, below + smaller, equal
        goes_down = rank - below < smaller
        below += 0 if goes_down else smaller + equal
        for place in range(size):
            value = group[place]
            work[index(kept)], work_weights[index(kept)] = value, weights[place]
            kept += (value < pivot) if goes_down else (value > pivot)
        group, weights, size = work, work_weights, kept


@kernel
def weighted_select(
    first: int, last: int, values: Array, starts: Array, stops: Array, weights: Array, rows: Array | None,
    ranks: Array, found: Array, below: Array, equal: Array,
) -> None:  # fmt: skip
    """As `order.select`: a histogram of the weights finds each rank's bucket."""
    longest, asks = _longest(first, last, starts, stops), ranks.shape[1]
    buckets, wanted = np.empty(longest + MASK_BITS, np.uint16), np.empty(asks, np.uint16)
    (gathered, work), (room, gathered_weights, work_weights) = (
        np.empty((2, longest), values.dtype),
        np.empty((3, longest), np.int32),
    )
    sizes, loads, cursors = np.empty((3, 2**MAX_BUCKET_BITS + 1), np.int32)
    home, within = np.empty((2, asks), np.int64)

    for feature in range(first, last):
        column = values[starts[feature] : stops[feature]]
        _gather_weights(weights, rows, starts[feature], stops[feature], room)
        own = weights if rows is None else room
        histogram(column, buckets, sizes, own, loads)
        bucket = passed = groups = used = 0
        for asked in range(asks):
            while passed + loads[bucket] <= ranks[feature, asked]:
                passed += loads[bucket]
                bucket += 1
            home[asked], within[asked] = bucket, ranks[feature, asked] - passed
            if not groups or wanted[groups - 1] != bucket:
                wanted[groups], cursors[bucket] = bucket, used
                groups += 1
                used += sizes[bucket]
        gather(column, buckets, wanted[:groups], cursors, gathered, own, gathered_weights)

        value, smaller, same = gathered[0], 0, 0
        for asked in range(asks):
            if ranks[feature, asked] >= smaller + same:
                start, stop = cursors[home[asked]] - sizes[home[asked]], cursors[home[asked]]
                value, smaller, same = _quickselect(
                    gathered[start:stop], gathered_weights[start:stop], work, work_weights, within[asked]
                )
                smaller += ranks[feature, asked] - within[asked]
            found[feature, asked], below[feature, asked], equal[feature, asked] = value, smaller, same


@kernel
def best_splits(
    first: int, last: int, classes: Array, weights: Array | None, begins: Array, starts: Array, stops: Array,
    table: Array, scale: float, places: Array, candidates: Array, lower: Array, whole: Array,
) -> None:  # fmt: skip
    """As `supervised.best_splits`. `lower` and `whole` come zeroed."""
    passed, class_terms = np.empty((2, whole.shape[1]), np.int64)
    for span in range(first, last):
        start, stop, own = starts[span], stops[span], whole[span]
        for place in range(start, stop):
            own[index(classes[index(place)])] += weight_of(weights, place)
        rows = 0
        for class_ in range(len(own)):
            passed[class_], class_terms[class_] = 0, term(own[class_], table, scale)
            rows += own[class_]
        change, best, best_place, below, count = term(rows, table, scale), 0, start, 0, 0
        for place in range(start, stop - 1):
            class_, weight = index(classes[index(place)]), weight_of(weights, place)
            passed[class_] += weight
            below += weight
            terms = term(passed[class_], table, scale) + term(own[class_] - passed[class_], table, scale)
            change += terms - class_terms[class_]
            class_terms[class_] = terms
            if begins[index(place + 1)]:
                count += 1
                gain = change - term(below, table, scale) - term(rows - below, table, scale)
                if gain > best:
                    best, best_place = gain, place + 1
        places[span], candidates[span] = best_place, count
        for place in range(start, best_place):
            lower[span, index(classes[index(place)])] += weight_of(weights, place)
