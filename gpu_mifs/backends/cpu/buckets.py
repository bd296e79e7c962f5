"""A map from values to buckets that never falls as the value rises. A sample spreads it over the values."""

import numpy as np

from gpu_mifs._helpers.arrays import Array
from gpu_mifs.backends.cpu.jit import Scalar, helper
from gpu_mifs.backends.cpu.vectors import ordered_key

BucketMap = tuple[Scalar, Scalar, Scalar, Scalar]


@helper
def bucket_map(values: Array, step: int, bits: int) -> BucketMap:
    """To fewer than 2^bits buckets, from every `step`-th value. The sample decides speed, never a result."""
    floor = np.int64(2**63 - 1)
    for place in range(0, len(values), step):
        magnitude = abs(ordered_key(values[place], 0))
        if 0 < magnitude < floor:
            floor = magnitude
    floor -= floor >> 10  # leaves the smallest sampled magnitudes clear of zero
    low: Scalar = np.int64(2**63 - 2)
    high: Scalar = np.int64(2 - 2**63)
    for place in range(0, len(values), step):
        if values[place] == values[place]:
            key: Scalar = ordered_key(values[place], floor)
            low, high = min(low, max(key, 2 - 2**63)), max(high, min(key, 2**63 - 2))
    low, high = min(low, high) - 1, max(low, high) + 1
    shift = np.uint64(0)
    while (np.uint64(high) - np.uint64(low)) >> shift >= np.uint64(1 << bits):
        shift += np.uint64(1)
    return floor, low, high, shift


@helper
def bucket_of(value: float, mapping: BucketMap) -> Scalar:
    floor, low, high, shift = mapping
    return (np.uint64(min(max(ordered_key(value, floor), low), high)) - np.uint64(low)) >> shift
