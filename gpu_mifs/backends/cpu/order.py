"""Kernels for order statistics. Each works on the features from `first` to `last`."""

import numpy as np

from gpu_mifs.arrays import Array
from gpu_mifs.backends.cpu.jit import helper, index, kernel
from gpu_mifs.backends.cpu.vectors import MASK_BITS, equal_mask, lowest_bit, ordered_key, popcount

LANES = 256  # running minima and maxima; separate ones let floats vectorize and still skip NaN
TALLY_STEP = 2048  # values compared while they are in the first-level cache
SAMPLE = 64  # values that set the range of a histogram; they never decide a result
MAX_BUCKET_BITS = 13


@kernel
def extent(
    first: int, last: int, values: Array, starts: Array, stops: Array,
    known: Array, negative: Array, lowest: Array, highest: Array,
) -> None:  # fmt: skip
    """`lowest` and `highest` come filled with the largest and the smallest value of their type."""
    low, high = np.empty(LANES, values.dtype), np.empty(LANES, values.dtype)
    for feature in range(first, last):
        column = values[starts[feature] : stops[feature]]
        lanes = min(LANES, len(column))
        for lane in range(lanes):
            low[lane], high[lane] = lowest[feature], highest[feature]
        missing = below_zero = 0
        for start in range(0, len(column), LANES):
            part = column[start : start + LANES]
            flags = np.int32(0)
            for lane in range(len(part)):
                value = part[lane]
                low[lane] = value if value < low[lane] else low[lane]
                high[lane] = value if value > high[lane] else high[lane]
                flags = np.int32(flags + (value < 0) + ((value != value) << 16))
            missing += flags >> 16
            below_zero += flags & 0xFFFF
        smallest, largest = lowest[feature], highest[feature]
        for lane in range(lanes):
            smallest = low[lane] if low[lane] < smallest else smallest
            largest = high[lane] if high[lane] > largest else largest
        lowest[feature], highest[feature] = smallest, largest
        known[feature], negative[feature] = len(column) - missing, below_zero


@helper
def _count_equal(part: Array, value: float) -> int:
    count, whole = 0, len(part) - len(part) % MASK_BITS
    for start in range(0, whole, MASK_BITS):
        count += popcount(equal_mask(part, start, value))
    for place in range(whole, len(part)):
        count += part[index(place)] == value
    return count


@helper
def _tally_part(part: Array, distinct: Array, counts: Array, found: int) -> int:
    """Adds `part` to the tally. Returns how many values are listed now, or -1 if they do not fit."""
    left = len(part)
    for listed in range(found):
        count = _count_equal(part, distinct[listed])
        counts[listed] += count
        left -= count
    if left:
        for place in range(len(part)):
            left -= part[place] != part[place]
    place = 0
    while left:  # some value is new
        value, listed = part[place], 0
        place += 1
        while listed < found and distinct[listed] != value:
            listed += 1
        if listed == found and value == value:
            if found == len(distinct):
                return -1
            distinct[found], counts[found] = value, _count_equal(part, value)
            left -= counts[found]
            found += 1
    return found


@kernel
def tally(
    first: int, last: int, values: Array, starts: Array, stops: Array,
    offsets: Array, distinct: Array, counts: Array, lengths: Array,
) -> None:  # fmt: skip
    """Lists each feature's values in order, or none if they do not fit between its offsets."""
    for feature in range(first, last):
        own = distinct[offsets[feature] : offsets[feature + 1]]
        own_counts = counts[offsets[feature] : offsets[feature + 1]]
        found = 0
        for start in range(starts[feature], stops[feature], TALLY_STEP):
            found = _tally_part(
                values[start : min(start + TALLY_STEP, stops[feature])], own, own_counts, found
            )
            if found < 0:
                break
        for listed in range(1, found):
            while listed and own[listed] < own[listed - 1]:
                own[listed], own[listed - 1] = own[listed - 1], own[listed]
                own_counts[listed], own_counts[listed - 1] = own_counts[listed - 1], own_counts[listed]
                listed -= 1
        lengths[feature] = max(found, 0)


@helper
def _fill_buckets(column: Array, buckets: Array, bits: int) -> None:
    """Gives each value a bucket under 2^bits that never falls as the value rises, and NaN the one after."""
    step = max(1, len(column) // SAMPLE) | 1
    floor = np.int64(2**63 - 1)
    for place in range(0, len(column), step):
        magnitude = abs(ordered_key(column[place], 0))
        if 0 < magnitude < floor:
            floor = magnitude
    floor -= floor >> 10  # leaves the smallest sampled magnitudes clear of zero
    low, high = np.int64(2**63 - 2), np.int64(2 - 2**63)
    for place in range(0, len(column), step):
        if column[place] == column[place]:
            key = ordered_key(column[place], floor)
            low, high = min(low, max(key, 2 - 2**63)), max(high, min(key, 2**63 - 2))
    low, high = min(low, high) - 1, max(low, high) + 1
    shift = np.uint64(0)
    while (np.uint64(high) - np.uint64(low)) >> shift >= np.uint64(1 << bits):
        shift += np.uint64(1)
    for place in range(len(column)):
        value = column[place]
        bucket = (np.uint64(min(max(ordered_key(value, floor), low), high)) - np.uint64(low)) >> shift
        buckets[place] = bucket if value == value else np.uint64(1 << bits)


@helper
def _quickselect(group: Array, work: Array, rank: int) -> tuple[float, int, int]:
    """The value at `rank`, with the counts below and at it. Partitions without branches, into `work`."""
    source, size, below, random = group, len(group), 0, np.uint64(rank)
    while True:
        random = random * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        pivot = source[(random >> np.uint64(32)) * np.uint64(size) >> np.uint64(32)]
        smaller = equal = kept = 0
        for place in range(size):
            smaller += source[place] < pivot
            equal += source[place] == pivot
        if smaller <= rank - below < smaller + equal:
            return pivot, below + smaller, equal
        goes_down = rank - below < smaller
        below += 0 if goes_down else smaller + equal
        for place in range(size):
            value = source[place]
            work[index(kept)] = value
            kept += (value < pivot) if goes_down else (value > pivot)
        source, size = work, kept


@kernel
def select(
    first: int, last: int, values: Array, starts: Array, stops: Array,
    ranks: Array, found: Array, below: Array, equal: Array,
) -> None:  # fmt: skip
    """Exact selection: a histogram finds each rank's bucket, and only those buckets are searched."""
    longest = 0
    for feature in range(first, last):
        longest = max(longest, stops[feature] - starts[feature])
    buckets = np.empty(longest + MASK_BITS, np.uint16)
    gathered, work = np.empty(longest, values.dtype), np.empty(longest, values.dtype)
    sizes, cursors = np.empty(2**MAX_BUCKET_BITS + 1, np.int32), np.empty(2**MAX_BUCKET_BITS, np.int32)
    wanted = np.empty(ranks.shape[1], np.uint16)
    bucket_of, before = np.empty(ranks.shape[1], np.int64), np.empty(ranks.shape[1], np.int64)

    for feature in range(first, last):
        column = values[starts[feature] : stops[feature]]
        bits = 5
        while bits < MAX_BUCKET_BITS and 4 << bits < len(column):
            bits += 1
        _fill_buckets(column, buckets, bits)
        for place in range(MASK_BITS):
            buckets[len(column) + place] = 1 << bits
        for bucket in range((1 << bits) + 1):
            sizes[bucket] = 0
        for place in range(len(column)):
            sizes[buckets[place]] += 1

        bucket = passed = groups = room = 0
        for asked in range(ranks.shape[1]):
            while passed + sizes[bucket] <= ranks[feature, asked]:
                passed += sizes[bucket]
                bucket += 1
            bucket_of[asked], before[asked] = bucket, passed
            if not groups or wanted[groups - 1] != bucket:
                wanted[groups], cursors[bucket] = bucket, room
                groups += 1
                room += sizes[bucket]

        for start in range(0, len(column), MASK_BITS):
            mask = np.uint64(0)
            for group in range(groups):
                mask |= equal_mask(buckets, start, wanted[group])
            while mask:
                place = index(start + lowest_bit(mask))
                mask &= mask - np.uint64(1)
                gathered[index(cursors[buckets[place]])] = column[place]
                cursors[buckets[place]] += 1

        value, smaller, same = column[0], 0, 0
        for asked in range(ranks.shape[1]):
            if ranks[feature, asked] >= smaller + same:
                stop, size = cursors[bucket_of[asked]], sizes[bucket_of[asked]]
                rank = ranks[feature, asked] - before[asked]
                value, smaller, same = _quickselect(gathered[stop - size : stop], work, rank)
                smaller += before[asked]
            found[feature, asked], below[feature, asked], equal[feature, asked] = value, smaller, same
