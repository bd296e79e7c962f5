"""How kernels are compiled."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numba

# A number in a kernel, whose exact type Numba infers.
Scalar: TypeAlias = Any


KERNELS: dict[str, Any] = {}


def kernel(function: Callable[..., Any]) -> Any:
    try:
        compiled = numba.njit(function, nogil=True, error_model="numpy", cache=True)
    except RuntimeError:  # no folder is writable, as in a read-only container
        compiled = numba.njit(function, nogil=True, error_model="numpy")
    KERNELS[function.__name__] = compiled
    return compiled


def helper(function: Callable[..., Any]) -> Any:
    """For a function that only kernels call, and that is compiled into them."""
    return numba.njit(function, error_model="numpy", forceinline=True, no_cpython_wrapper=True, _nrt=False)


# A signed index costs a test for negative values, which also keeps a loop from being vectorized.
index = numba.uint64
