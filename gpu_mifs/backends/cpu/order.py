"""Kernels for order statistics. Each works on the features from `first` to `last`."""

import numpy as np

from gpu_mifs._helpers.arrays import Array
from gpu_mifs.backends.cpu.buckets import bucket_map, bucket_of
from gpu_mifs.backends.cpu.jit import Scalar, helper, index, kernel
from gpu_mifs.backends.cpu.vectors import MASK_BITS, equal_mask, lowest_bit, popcount

LANES = 256  # running minima and maxima; separate ones let floats vectorize and still skip NaN
TALLY_STEP = 2048  # values compared while they are in the first-level cache
SAMPLE = 64  # values that set the range of a histogram and suggest a dominant value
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
            flags: Scalar = np.int32(0)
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
def tally_part(part: Array, distinct: Array, counts: Array, found: int) -> int:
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


@helper
def sort_tally(distinct: Array, counts: Array, found: int) -> None:
    for listed in range(1, found):
        while listed and distinct[listed] < distinct[listed - 1]:
            distinct[listed], distinct[listed - 1] = distinct[listed - 1], distinct[listed]
            counts[listed], counts[listed - 1] = counts[listed - 1], counts[listed]
            listed -= 1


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
            found = tally_part(
                values[start : min(start + TALLY_STEP, stops[feature])], own, own_counts, found
            )
            if found < 0:
                break
        sort_tally(own, own_counts, found)
        lengths[feature] = max(found, 0)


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


@helper
def _split_off_dominant(column: Array, step: int, rest: Array) -> tuple[float, int, int]:
    """If one value fills much of the sample, copies the others to `rest`.

    Returns that value with the counts below and at it; the last is 0 if there is no such value.
    """
    dominant, votes = column[0], 0
    for place in range(0, len(column), step):
        dominant = dominant if votes else column[place]
        votes += 1 if column[place] == dominant else -1
    sampled = 0
    for place in range(0, len(column), step):
        sampled += column[place] == dominant
    if 3 * sampled * step < len(column):
        return dominant, 0, 0
    kept, whole = 0, len(column) - len(column) % MASK_BITS
    for start in range(0, whole, MASK_BITS):
        others = ~equal_mask(column, start, dominant)
        while others:
            rest[index(kept)] = column[index(start + lowest_bit(others))]
            others &= others - np.uint64(1)
            kept += 1
    for place in range(whole, len(column)):
        rest[index(kept)] = column[place]
        kept += column[place] != dominant
    smaller = 0
    for place in range(kept):
        smaller += rest[place] < dominant
    return dominant, smaller, len(column) - kept


@helper
def histogram(column: Array, buckets: Array, sizes: Array, weights: Array | None, loads: Array) -> None:
    """Finds each value's bucket, each bucket's size and, with `weights`, its load.

    NaN and the padding go to a bucket after all others.
    """
    bits = 5
    while bits < MAX_BUCKET_BITS and 4 << bits < len(column):
        bits += 1
    mapping = bucket_map(column, len(column) // SAMPLE | 1, bits)
    for place in range(len(column)):
        value = column[place]
        bucket = bucket_of(value, mapping)
        buckets[place] = bucket if value == value else np.uint64(1 << bits)
    for place in range(MASK_BITS):
        buckets[len(column) + place] = 1 << bits
    for bucket in range((1 << bits) + 1):
        sizes[bucket] = loads[bucket] = 0
    for place in range(len(column)):
        sizes[buckets[place]] += 1
        if weights is not None:
            loads[buckets[place]] += weights[place]


@helper
def gather(
    column: Array, buckets: Array, wanted: Array, cursors: Array, gathered: Array,
    weights: Array | None, gathered_weights: Array,
) -> None:  # fmt: skip
    """Copies the values of the `wanted` buckets, and any weights, to their cursors."""
    for start in range(0, len(column), MASK_BITS):
        mask = np.uint64(0)
        for group in range(len(wanted)):
            mask |= equal_mask(buckets, start, wanted[group])
        while mask:
            place = index(start + lowest_bit(mask))
            mask &= mask - np.uint64(1)
            gathered[index(cursors[buckets[place]])] = column[place]
            if weights is not None:
                gathered_weights[index(cursors[buckets[place]])] = weights[place]
            cursors[buckets[place]] += 1


@kernel
def select(
    first: int, last: int, values: Array, starts: Array, stops: Array,
    ranks: Array, found: Array, below: Array, equal: Array,
) -> None:  # fmt: skip
    """Exact selection: a histogram finds each rank's bucket, and only those buckets are searched."""
    longest, asks = 0, ranks.shape[1]
    for feature in range(first, last):
        longest = max(longest, stops[feature] - starts[feature])
    buckets, wanted = np.empty(longest + MASK_BITS, np.uint16), np.empty(asks, np.uint16)
    rest, gathered, work = (
        np.empty(longest, values.dtype),
        np.empty(longest, values.dtype),
        np.empty(longest, values.dtype),
    )
    sizes, cursors = np.empty(2**MAX_BUCKET_BITS + 1, np.int32), np.empty(2**MAX_BUCKET_BITS, np.int32)
    home, within = np.empty(asks, np.int64), np.empty(asks, np.int64)

    for feature in range(first, last):
        column = values[starts[feature] : stops[feature]]
        dominant, under, skipped = _split_off_dominant(column, len(column) // SAMPLE | 1, rest)
        if skipped:
            column = rest[: len(column) - skipped]
        histogram(column, buckets, sizes, None, sizes)

        bucket = passed = groups = room = 0
        for asked in range(asks):
            rank = ranks[feature, asked]
            home[asked] = -1
            if under <= rank < under + skipped:
                continue
            rank -= skipped if rank >= under else 0
            while passed + sizes[bucket] <= rank:
                passed += sizes[bucket]
                bucket += 1
            home[asked], within[asked] = bucket, rank - passed
            if not groups or wanted[groups - 1] != bucket:
                wanted[groups], cursors[bucket] = bucket, room
                groups += 1
                room += sizes[bucket]
        gather(column, buckets, wanted[:groups], cursors, gathered, None, sizes)

        value, smaller, same = dominant, 0, 0
        for asked in range(asks):
            if home[asked] < 0:
                value, smaller, same = dominant, under, skipped
            elif ranks[feature, asked] >= smaller + same:
                stop = cursors[home[asked]]
                value, smaller, same = _quickselect(
                    gathered[stop - sizes[home[asked]] : stop], work, within[asked]
                )
                smaller += ranks[feature, asked] - within[asked]
            found[feature, asked], below[feature, asked], equal[feature, asked] = value, smaller, same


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
            found[feature, asked], below[feature, asked], equal[feature, asked] = (
                column[rank],
                start,
                stop - start,
            )
