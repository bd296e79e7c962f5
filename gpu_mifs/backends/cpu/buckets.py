"""A map from values to buckets that never falls as the value rises. A sample spreads it over the values."""

import numpy as np

from gpu_mifs._helpers.arrays import Array
from gpu_mifs.backends.cpu.jit import Scalar, helper, index
from gpu_mifs.backends.cpu.vectors import bit_length, greater, lesser, ordered_key

BucketMap = tuple[Scalar, Scalar, Scalar, Scalar]
LARGEST_KEY = 2**63 - 2


@helper
def bucket_map(values: Array, place: int, stop: int, step: int, bits: int) -> BucketMap:
    """Maps to fewer than 2^bits buckets, from every `step`-th value. Those decide speed, never a result."""
    floor: Scalar = LARGEST_KEY
    smallest = largest = values[index(place)]
    while place < stop:
        value = values[index(place)]
        place += step
        if value == value:
            floor = lesser(np.uint64(floor), np.uint64(abs(ordered_key(value, 0)) - 1))  # 0 wraps around
            floor = np.int64(floor)
            smallest, largest = (
                (smallest if smallest < value else value),
                (largest if largest > value else value),
            )
    floor -= floor >> 10  # leaves the smallest sampled magnitudes clear of zero
    low: Scalar = greater(ordered_key(smallest, floor), -LARGEST_KEY) - 1
    high: Scalar = lesser(ordered_key(largest, floor), LARGEST_KEY) + 1
    return floor, low, high, np.uint64(greater(bit_length(np.uint64(high) - np.uint64(low)) - bits, 0))


@helper
def bucket_of(value: float, mapping: BucketMap) -> Scalar:
    floor, low, high, shift = mapping
    return (np.uint64(lesser(greater(ordered_key(value, floor), low), high)) - np.uint64(low)) >> shift
