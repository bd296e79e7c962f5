"""Kernels that find the values at some ranks. The arguments are as in `Columns` and `Ranked`."""

from typing import Any

import numpy as np

from gpu_mifs._helpers.arrays import Array
from gpu_mifs.backends.cpu.buckets import bucket_map, bucket_of
from gpu_mifs.backends.cpu.jit import Scalar, helper, index, kernel
from gpu_mifs.backends.cpu.vectors import MASK_BITS, bit_length, lesser, lowest_bit, popcount
from gpu_mifs.backends.cpu.weights import weight_at
from gpu_mifs.backends.cpu.windows import equal_mask, less_mask, window_at

SAMPLE = 64  # values that set the range of a histogram and suggest a dominant value
MOST_BUCKET_BITS = 15
MOST_COMPARED_BUCKETS = 32  # past this, looking each value's bucket up is faster than comparing with each
MOST_SEARCHES = 32  # for each value; more take longer than a sort
UNWANTED = -1


@helper
def _quickselect(
    group: Array, weights: Array | None, start: int, stop: int, spare: int, rank: int
) -> tuple[float, int, int]:
    """Returns the value at `rank`, with the weight below and at it. It partitions into `group[spare:]`."""
    below, random = 0, np.uint64(rank)
    while True:
        random = random * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        pivot = group[index(start) + ((random >> np.uint64(32)) * index(stop - start) >> np.uint64(32))]
        smaller, equal, kept = below, 0, spare
        for place in range(index(start), index(stop)):
            weight = 1 if weights is None else weights[place]
            smaller += (group[place] < pivot) * weight
            equal += (group[place] == pivot) * weight
        if smaller <= rank < smaller + equal:
            return pivot, smaller, equal
        goes_down = rank < smaller
        below = below if goes_down else smaller + equal
        for place in range(index(start), index(stop)):
            group[index(kept)] = value = group[place]
            if weights is not None:
                weights[index(kept)] = weights[place]
            kept += (value < pivot) if goes_down else (value > pivot)
        start, stop = spare, kept


@helper
def _split_off_dominant(values: Array, start: int, stop: int, rest: Array) -> tuple[float, int, int]:
    """If one value fills much of the sample, copies the others to `rest`, which spares them its bucket.

    Returns that value with the counts below and at it; the last is 0 if there is no such value.
    """
    dominant, votes, sampled, step = values[index(start)], 0, 0, (stop - start) // SAMPLE | 1
    place = start
    while place < stop:
        dominant = dominant if votes else values[index(place)]
        votes += 1 if values[index(place)] == dominant else -1
        place += step
    while place > start:
        place -= step
        sampled += values[index(place)] == dominant
    if 3 * sampled * step < stop - start:
        return dominant, 0, 0
    kept = smaller = 0
    for place in range(start, stop, MASK_BITS):
        window, others = window_at(values, place, stop)
        others &= ~equal_mask(values, window, dominant)
        smaller += popcount(others & less_mask(values, window, dominant))
        while others:
            rest[index(kept)] = values[index(window + lowest_bit(others))]
            others &= others - np.uint64(1)
            kept += 1
    return dominant, smaller, stop - start - kept


@kernel
def select(
    first: int, last: int, values: Array, starts: Array, stops: Array,
    weights: Array | None, rows: Array | None,
    ranks: Array, found: Array, below: Array, equal: Array, most_bits: int,
    rest: Array, buckets: Array, counters: Array, gathered: Array, gathered_weights: Array | None,
) -> None:  # fmt: skip
    """Exact selection: a histogram finds each rank's bucket, and only those buckets are searched.

    Where many ranks crowd into one bucket, it gives up, and leaves a 0 in the first column of `equal`.
    The last five arguments are room to work in; see `room_to_select`.
    """
    sizes, loads, cursors, homes, within = counters[0], counters[1], counters[2], counters[3], counters[4]
    asks = ranks.shape[1]
    for feature in range(index(first), index(last)):
        start, length = starts[feature], stops[feature] - starts[feature]
        column, dominant, under, skipped = values, values[0], 0, 0
        if weights is None:
            dominant, under, skipped = _split_off_dominant(values, start, start + length, rest)
            if skipped:
                column, start, length = rest, 0, length - skipped
        bits = lesser(bit_length(index(length >> 2 | 16)), most_bits)
        mapping = bucket_map(column, start, start + length, length // SAMPLE | 1, bits)
        for place in range(index(length)):
            value = column[index(start) + place]
            buckets[place] = bucket_of(value, mapping) if value == value else np.uint64(1 << bits)
        for place in range(index((1 << bits) + 1)):
            sizes[place], cursors[place] = 0, UNWANTED
            if weights is not None:
                loads[place] = 0
        for place in range(index(length)):
            sizes[buckets[place]] += 1
            if weights is not None:
                loads[buckets[place]] += weight_at(weights, rows, start + np.int64(place), start)

        bucket: Scalar = index(0)
        passed = used = searched = 0
        for asked in range(index(asks)):
            rank = ranks[feature, asked]
            if under <= rank < under + skipped:
                homes[asked] = UNWANTED
                continue
            rank -= skipped * (rank >= under)
            while passed + (load := sizes[bucket] if weights is None else loads[bucket]) <= rank:
                passed += load
                bucket += index(1)
            homes[asked], within[asked] = bucket, rank - passed
            if cursors[bucket] == UNWANTED:
                cursors[bucket] = used
                used += sizes[bucket]
            searched += sizes[bucket]
        if searched > MOST_SEARCHES * length:
            equal[feature, 0] = 0
            return

        for window in range(0, length, MASK_BITS):
            mask = np.uint64(0)
            if asks > MOST_COMPARED_BUCKETS:
                for place in range(index(lesser(length - window, MASK_BITS))):
                    mask |= np.uint64(cursors[buckets[index(window) + place]] != UNWANTED) << place
            else:
                for asked in range(index(asks)):
                    mask |= equal_mask(buckets, window, homes[asked])
                mask &= window_at(buckets, window, length)[1]
            while mask:
                row = window + lowest_bit(mask)
                mask &= mask - np.uint64(1)
                bucket = index(buckets[index(row)])
                gathered[index(cursors[bucket])] = column[index(start + row)]
                if gathered_weights is not None:
                    gathered_weights[index(cursors[bucket])] = weight_at(weights, rows, start + row, start)
                cursors[bucket] += 1

        value, smaller, same = dominant, 0, 0
        for asked in range(index(asks)):
            if homes[asked] == UNWANTED:
                value, smaller, same = dominant, under, skipped
            elif ranks[feature, asked] >= smaller + same:
                bucket = index(homes[asked])
                stop = np.int64(cursors[bucket])
                value, smaller, same = _quickselect(
                    gathered, gathered_weights, stop - sizes[bucket], stop, length, within[asked]
                )
                smaller += ranks[feature, asked] - within[asked]
            found[feature, asked], below[feature, asked], equal[feature, asked] = value, smaller, same


def room_to_select(longest: int, asks: int, dtype: Any, is_weighted: bool) -> tuple[Array, ...]:
    """Returns the arrays that one thread's `select` works in."""
    return (
        np.zeros(longest, dtype),
        np.empty(longest + MASK_BITS, np.uint16),
        np.empty((5, max(2**MOST_BUCKET_BITS + 16, asks)), np.int32),
        np.empty(2 * longest + 1, dtype),
        np.empty(2 * longest + 1, np.int32) if is_weighted else None,
    )


@kernel
def read_sorted(ordered: Array, ranks: Array, found: Array, below: Array, equal: Array) -> None:
    """As `select`, from features by rows that are sorted already."""
    for feature in range(len(ranks)):
        column, start, stop = ordered[feature], 0, 0
        for asked in range(ranks.shape[1]):
            rank = ranks[feature, asked]
            if rank >= stop:
                start, stop = rank, rank + 1
                while start and column[start - 1] == column[rank]:
                    start -= 1
                while stop < len(column) and column[stop] == column[rank]:
                    stop += 1
            found[feature, asked], below[feature, asked] = column[rank], start
            equal[feature, asked] = stop - start
