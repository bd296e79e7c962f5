"""Kernels that survey the features from `first` to `last`. The arguments are as in `Columns`."""

import numpy as np

from gpu_mifs._helpers.arrays import Array
from gpu_mifs.backends.cpu.jit import index, kernel
from gpu_mifs.backends.cpu.vectors import MASK_BITS, greater, lesser, lowest_bit
from gpu_mifs.backends.cpu.weights import weight_at, weight_in
from gpu_mifs.backends.cpu.windows import equal_mask, greatest_in, known_mask, least_in, less_mask, window_at


@kernel
def extent(
    first: int, last: int, values: Array, starts: Array, stops: Array,
    weights: Array | None, rows: Array | None,
    known: Array, negative: Array, lowest: Array, highest: Array,
) -> None:  # fmt: skip
    """`lowest` and `highest` come filled with the largest and the smallest value of their type."""
    for feature in range(index(first), index(last)):
        start, stop, usable, below_zero = starts[feature], stops[feature], 0, 0
        low, high = largest, smallest = lowest[feature], highest[feature]
        for place in range(start, stop, MASK_BITS):
            window, own = window_at(values, place, stop)
            own &= known_mask(values, window)
            low = lesser(low, least_in(values, window, own, largest))
            high = greater(high, greatest_in(values, window, own, smallest))
            usable += weight_in(weights, rows, window, own, start)
            below_zero += weight_in(weights, rows, window, own & less_mask(values, window, 0), start)
        known[feature], negative[feature], lowest[feature], highest[feature] = usable, below_zero, low, high


@kernel
def tally(
    first: int, last: int, values: Array, starts: Array, stops: Array,
    weights: Array | None, rows: Array | None,
    offsets: Array, distinct: Array, counts: Array, lengths: Array,
) -> None:  # fmt: skip
    """Lists each feature's values in order, or none if they do not fit between its offsets.

    `counts` comes zeroed.
    """
    for feature in range(index(first), index(last)):
        start, stop, base = starts[feature], stops[feature], offsets[feature]
        end, room, place, left = base, offsets[index(feature + 1)], start, np.uint64(0)
        while place < stop and not left:
            window, left = window_at(values, place, stop)
            left &= known_mask(values, window)
            listed, place = base, place + MASK_BITS
            while left and listed < room:
                if listed == end:
                    distinct[index(end)] = values[index(window + lowest_bit(left))]
                    end += 1
                equal = left & equal_mask(values, window, distinct[index(listed)])
                left ^= equal
                counts[index(listed)] += weight_in(weights, rows, window, equal, start)
                listed += 1
        lengths[feature] = 0 if left else end - base
        for listed in range(base, base if left else end):  # an insertion sort
            value, count, place = distinct[index(listed)], counts[index(listed)], listed
            while place > base and value < distinct[index(place - 1)]:
                distinct[index(place)], counts[index(place)] = (
                    distinct[index(place - 1)],
                    counts[index(place - 1)],
                )
                place -= 1
            distinct[index(place)], counts[index(place)] = value, count


@kernel
def count_integers(
    first: int, last: int, values: Array, starts: Array, stops: Array,
    weights: Array | None, rows: Array | None,
    shifts: Array, counts: Array,
) -> None:  # fmt: skip
    """As `Backend.count_integers`. `counts` comes zeroed."""
    for feature in range(index(first), index(last)):
        start, shift = starts[feature], shifts[feature]
        for place in range(start, stops[feature]):
            counts[index(np.int64(values[index(place)]) + shift)] += weight_at(weights, rows, place, start)
