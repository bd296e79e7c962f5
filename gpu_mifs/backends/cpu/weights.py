"""How kernels read the weights of the values in `Columns`."""

import numpy as np

from gpu_mifs._helpers.arrays import Array
from gpu_mifs.backends.cpu.jit import Scalar, helper, index
from gpu_mifs.backends.cpu.vectors import lowest_bit, popcount
from gpu_mifs.backends.cpu.windows import masked_sum


@helper
def weight_at(weights: Array | None, rows: Array | None, place: int, start: int) -> Scalar:
    """Returns the weight of the value at `place`, in a feature that begins at `start`."""
    if weights is None:
        return np.int32(1)
    if rows is None:
        return weights[index(place - start)]
    return weights[index(rows[index(place)])]


@helper
def weight_in(weights: Array | None, rows: Array | None, window: int, mask: Scalar, start: int) -> int:
    """As `weight_at`, for the values of a window whose bits are set."""
    if weights is None:
        return popcount(mask)
    if rows is None:
        return masked_sum(weights, window - start, mask)
    weight = 0
    while mask:
        weight += weight_at(weights, rows, window + lowest_bit(mask), start)
        mask &= mask - np.uint64(1)
    return weight
