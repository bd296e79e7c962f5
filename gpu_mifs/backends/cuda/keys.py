"""From the kernels' ordered keys (key_of in common.cuh) back to values."""

from typing import Any

import numpy as np

from gpu_mifs._helpers.arrays import Array


def values_of_keys(keys: Array, dtype: np.dtype[Any]) -> Array:
    keys = keys.astype(f"u{dtype.itemsize}")
    sign = keys.dtype.type(1 << (8 * dtype.itemsize - 1))
    if dtype.kind == "f":
        return np.where(keys >= sign, keys ^ sign, ~keys).view(dtype)
    return (keys ^ sign if dtype.kind == "i" else keys).view(dtype)
