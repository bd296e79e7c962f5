"""Kernels that turn dense values into codes and bit planes."""

import numpy as np

from gpu_mifs._helpers.arrays import Array
from gpu_mifs.backends.cpu.buckets import BucketMap, bucket_map, bucket_of
from gpu_mifs.backends.cpu.jit import helper, index, kernel
from gpu_mifs.backends.cpu.vectors import MASK_BITS, TILE, equal_mask, transpose_tile

STEP = 1024  # values compared with every cut while they are in the first-level cache
MOST_COMPARED_BYTES = 200  # of a feature's cuts; past this, a search is faster than comparing with each
BUCKETS_PER_CUT, MOST_BUCKETS = 16, 2**21
TRANSPOSED_ROWS = 256  # at a time, so that whole cache lines are read and written


@kernel
def transpose(first: int, last: int, source: Array, target: Array) -> None:
    """Copies the rows from `first` to `last` of `source` into columns of `target`."""
    columns = source.shape[1]
    for start in range(first, last, TRANSPOSED_ROWS):
        stop = min(start + TRANSPOSED_ROWS, last)
        if columns < TILE or stop - start < TILE:
            for column in range(columns):
                for row in range(start, stop):
                    target[index(column), index(row)] = source[index(row), index(column)]
            continue
        # A last tile that would stick out is moved back, and copies some values twice.
        for column in range(0, columns, TILE):
            for row in range(start, stop, TILE):
                transpose_tile(source, min(row, stop - TILE), min(column, columns - TILE), target)


@kernel
def take_rows(first: int, last: int, codes: Array, rows: Array, out: Array) -> None:
    """Features go four at a time, which share the reads of `rows`."""
    for feature in range(first, last, 4):
        a, b, c, d = (
            feature,
            min(feature + 1, last - 1),
            min(feature + 2, last - 1),
            min(feature + 3, last - 1),
        )
        sources, targets = (codes[a], codes[b], codes[c], codes[d]), (out[a], out[b], out[c], out[d])
        for place in range(len(rows)):
            row = index(rows[place])
            found = sources[0][row], sources[1][row], sources[2][row], sources[3][row]
            targets[0][place], targets[1][place], targets[2][place], targets[3][place] = found


@helper
def _index_cuts(cuts: Array, firsts: Array) -> BucketMap:
    """firsts[b] gets the number of cuts in the buckets before b. Most buckets hold one cut at most."""
    bits = 1
    while 1 << bits < BUCKETS_PER_CUT * len(cuts) and 2 << bits < len(firsts):
        bits += 1
    mapping, bucket = bucket_map(cuts, 1, bits), 0
    last = np.int64((np.uint64(mapping[2]) - np.uint64(mapping[1])) >> mapping[3]) + 1
    for cut in range(len(cuts) + 1):
        reached = np.int64(bucket_of(cuts[cut], mapping)) if cut < len(cuts) else last
        while bucket <= reached:
            firsts[bucket] = cut
            bucket += 1
    return mapping


@helper
def _search(
    part: Array, cuts: Array, firsts: Array, mapping: BucketMap, buckets: Array, codes: Array
) -> None:
    for place in range(len(part)):
        buckets[place] = bucket_of(part[place], mapping)
    for place in range(len(part)):
        low, high = np.int64(firsts[buckets[place]]), np.int64(firsts[buckets[place] + np.uint32(1)])
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if cuts[index(middle)] < part[place] else (low, middle)
        codes[place] = low + ((cuts[index(min(low, len(cuts) - 1))] < part[place]) & (low < high))


@kernel
def encode(
    first: int, last: int, values: Array, starts: Array, stops: Array,
    cuts: Array, cut_starts: Array, cut_stops: Array, presence: bool, are_whole: bool,
    out: Array, out_starts: Array,
) -> None:  # fmt: skip
    codes = np.empty(STEP, out.dtype)  # `out` may be `values` itself
    most_cuts = 0
    for feature in range(first, last):
        most_cuts = max(most_cuts, cut_stops[feature] - cut_starts[feature])
    buckets, firsts = (
        np.empty(STEP, np.uint32),
        np.empty(min(2 * BUCKETS_PER_CUT * most_cuts, MOST_BUCKETS) + 3, np.int32),
    )
    for feature in range(first, last):
        own = cuts[cut_starts[feature] : cut_stops[feature]]
        searches = len(own) * values.itemsize > MOST_COMPARED_BYTES
        mapping = _index_cuts(own, firsts) if searches else (0, 0, 0, np.uint64(0))
        # Whole numbers in a narrow range, away from the ends at which keys are clamped.
        has_own_buckets = searches and are_whole and not mapping[3] and -(2**62) < mapping[1] < 2**62
        missing_code = len(own) + 1
        for start in range(starts[feature], stops[feature], STEP):
            part = values[start : min(start + STEP, stops[feature])]
            if presence:
                for place in range(len(part)):
                    codes[place] = part[place] != 0
            elif has_own_buckets:
                for place in range(len(part)):
                    codes[place] = firsts[bucket_of(part[place], mapping)]
            elif searches:
                _search(part, own, firsts, mapping, buckets, codes)
            else:
                for place in range(len(part)):
                    codes[place] = 0
                for cut in own:
                    for place in range(len(part)):
                        codes[place] += part[place] > cut
            target = out[out_starts[feature] + start - starts[feature] :]
            for place in range(len(part)):
                code = codes[place]
                target[place] = code if part[place] == part[place] else missing_code


@helper
def fill_planes(codes: Array, lowest: int, planes: Array) -> None:
    """planes[i] gets a bit for each code that equals lowest + i. Words past the codes are left alone."""
    whole = len(codes) // MASK_BITS
    for start in range(0, whole, STEP // 8):
        for plane in range(len(planes)):
            words = planes[plane]
            for word in range(start, min(start + STEP // 8, whole)):
                words[index(word)] = equal_mask(codes, word * MASK_BITS, lowest + plane)
    if whole * MASK_BITS < len(codes):
        for plane in range(len(planes)):
            planes[plane, whole] = 0
        for place in range(whole * MASK_BITS, len(codes)):
            if codes[place] >= lowest:
                planes[codes[place] - lowest, whole] |= np.uint64(1) << np.uint64(place % MASK_BITS)


@kernel
def make_planes(
    first: int,
    last: int,
    codes: Array,
    rows: int,
    columns: Array,
    offsets: Array,
    order: Array,
    planes: Array,
) -> None:
    """Row order[i] gets bit i, or row i where `order` is empty."""
    ordered = np.empty(len(order), codes.dtype)
    for feature in range(first, last):
        column, own = codes[columns[feature], :rows], planes[offsets[feature] : offsets[feature + 1]]
        if len(order):
            for place in range(rows):
                ordered[place] = column[order[place]]
            fill_planes(ordered, 1, own)
        else:
            fill_planes(column, 1, own)
