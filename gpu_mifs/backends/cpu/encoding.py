"""Kernels that turn dense values into codes and bit planes."""

import numpy as np

from gpu_mifs._helpers.arrays import Array
from gpu_mifs.backends.cpu.buckets import BucketMap, bucket_map, bucket_of
from gpu_mifs.backends.cpu.jit import Scalar, helper, index, kernel
from gpu_mifs.backends.cpu.vectors import MASK_BITS, TILE, bit_length, lesser, transpose_tile
from gpu_mifs.backends.cpu.windows import compare_with_cuts, equal_mask, window_at

STEP = 1024  # values that stay in the first-level cache between two loops over them
BUCKETS_PER_CUT, MOST_BUCKET_BITS = 32, 21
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


@kernel
def encode(
    first: int, last: int, values: Array, starts: Array, stops: Array,
    cuts: Array, cut_starts: Array, cut_stops: Array, out: Array, out_starts: Array, presence: bool,
) -> None:  # fmt: skip
    """Compares each value with all the cuts of its feature. `out` may be `values` itself."""
    for feature in range(index(first), index(last)):
        own, stop = cuts[cut_starts[feature] : cut_stops[feature]], stops[feature]
        shift = out_starts[feature] - starts[feature]
        for start in range(starts[feature], stop, MASK_BITS):
            window, mask = window_at(values, start, stop)
            compare_with_cuts(values, window, own, presence, out, window + shift, mask)


@helper
def _index_cuts(cuts: Array, firsts: Array) -> tuple[BucketMap, bool]:
    """firsts[b] gets the number of cuts in the buckets before b. Also returns whether any holds several."""
    bits = lesser(bit_length(index(BUCKETS_PER_CUT * len(cuts))), MOST_BUCKET_BITS)
    mapping, bucket, is_crowded = bucket_map(cuts, np.int64(0), len(cuts), np.int64(1), bits), 0, False
    last = np.int64((np.uint64(mapping[2]) - np.uint64(mapping[1])) >> mapping[3]) + 1
    for cut in range(len(cuts) + 1):
        reached = np.int64(bucket_of(cuts[cut], mapping)) if cut < len(cuts) else last
        is_crowded = True if reached < bucket else is_crowded
        while bucket <= reached:
            firsts[index(bucket)] = cut
            bucket += 1
    return mapping, is_crowded


@helper
def _cuts_below(cuts: Array, value: float, low: Scalar, high: Scalar) -> Scalar:
    while low < high:
        middle = (low + high) >> index(1)
        low, high = (middle + index(1), high) if cuts[middle] < value else (low, middle)
    return low


@kernel
def encode_by_search(
    first: int, last: int, values: Array, starts: Array, stops: Array,
    cuts: Array, cut_starts: Array, cut_stops: Array, out: Array, out_starts: Array, are_whole: bool,
) -> None:  # fmt: skip
    """As `encode`, for features with many cuts."""
    (buckets, codes), firsts = np.empty((2, STEP), np.uint32), np.empty(2**MOST_BUCKET_BITS + 2, np.uint32)
    for feature in range(first, last):
        own = cuts[cut_starts[feature] : cut_stops[feature]]
        (mapping, is_crowded), final = _index_cuts(own, firsts), index(len(own) - 1)
        # Whole numbers in a narrow range, away from the ends at which keys are clamped.
        has_own_buckets = are_whole and not mapping[3] and -(2**62) < mapping[1] < 2**62
        for start in range(starts[feature], stops[feature], STEP):
            part = values[start : lesser(start + STEP, stops[feature])]
            target = out[out_starts[feature] + start - starts[feature] :]
            for place in range(len(part)):
                buckets[place] = bucket_of(part[place], mapping)
            if has_own_buckets:
                for place in range(len(part)):
                    target[place] = firsts[buckets[place]]
                continue
            for place in range(len(part)):
                code = lesser(index(firsts[buckets[place]]), final)
                codes[place] = code + index(own[code] < part[place])
            for place in range(len(part) if is_crowded else 0):
                code = index(codes[place])
                if (own[lesser(code, final)] < part[place]) & (code <= final):
                    codes[place] = _cuts_below(own, part[place], code, index(firsts[buckets[place] + 1]))
            for place in range(len(part)):
                target[place] = codes[place] if part[place] == part[place] else np.uint32(len(own) + 1)


@helper
def fill_planes(codes: Array, start: int, stop: int, planes: Array, first_plane: int, count: int) -> None:
    """Gives each of `count` planes a bit for each code from `start` to `stop` that is its own, from 1 up.

    Words past the codes are left alone.
    """
    whole, done = (stop - start) // MASK_BITS, 0
    while done < whole:  # a stretch of the codes stays in the first-level cache for all planes
        for plane in range(count):
            for word in range(done, lesser(done + STEP // 8, whole)):
                bits = equal_mask(codes, start + word * MASK_BITS, plane + 1)
                planes[index(first_plane + plane), index(word)] = bits
        done += STEP // 8
    start += whole * MASK_BITS
    window, own = window_at(codes, start, stop)
    for plane in range(count if start < stop else 0):
        bits = (equal_mask(codes, window, plane + 1) & own) >> index(start - window)
        planes[index(first_plane + plane), index(whole)] = bits


@kernel
def make_planes(
    first: int, last: int, codes: Array, starts: Array, stops: Array,
    offsets: Array, order: Array, planes: Array,
) -> None:  # fmt: skip
    """Row order[i] gets bit i, or row i where `order` is empty."""
    ordered = np.empty(len(order) + MASK_BITS, codes.dtype)
    for feature in range(index(first), index(last)):
        column, start, stop = codes, starts[feature], stops[feature]
        if len(order):
            for place in range(len(order)):
                ordered[place] = codes[index(start) + order[place]]
            column, start, stop = ordered, 0, len(order)
        fill_planes(
            column, start, stop, planes, offsets[feature], offsets[index(feature + 1)] - offsets[feature]
        )
