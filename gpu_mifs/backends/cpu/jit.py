"""How kernels are compiled."""

from collections.abc import Callable
from contextlib import suppress
from pickle import UnpicklingError
from typing import Any

import numba
import numpy as np
from numba.core.caching import FunctionCache, NullCache
from numba.core.runtime import rtsys

from gpu_mifs.backends.compiling import require_leave_to_compile

# A number in a kernel, whose exact type Numba infers.
type Scalar = Any


KERNELS: dict[str, Any] = {}
OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}


class _ForgivingCache(FunctionCache):
    """Numba's cache on disk, except that a damaged file or a full disk costs a compilation, not the job."""

    _missed = frozenset[Any]()

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        found = None
        if sig in self._missed:  # spares each step on NumPy a look at the disk
            require_leave_to_compile()
        try:
            # Numba's own method first loads all that compiling needs, which takes most of a first call.
            rtsys.initialize(target_context)
            found = self._load_overload(sig, target_context)
        except Exception:  # unpickling a damaged file can raise nearly anything
            with suppress(OSError):
                self.flush()  # so that the next save replaces it
        if found is None:
            self._missed |= {sig}
            require_leave_to_compile()
        return found

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError, EOFError, UnpicklingError):
            super().save_overload(sig, data)


class _NoCache(NullCache):
    def load_overload(self, sig: Any, target_context: Any) -> None:
        require_leave_to_compile()


def kernel(function: Callable[..., Any]) -> Any:
    compiled = KERNELS[function.__name__] = numba.njit(function, nogil=True, **OPTIONS)
    compiled._cache = _NoCache()
    with suppress(RuntimeError):  # no folder is writable, as in a read-only container
        compiled._cache = _ForgivingCache(function)  # where `cache=True` would put Numba's own
    return compiled


def cache_folder() -> str | None:
    """Returns where compiled kernels are kept, or None if no folder is writable."""
    return next(iter(KERNELS.values())).stats.cache_path


def helper(function: Callable[..., Any]) -> Any:
    """For a function that only kernels call, and that is compiled into them. It may return no array."""
    return numba.njit(function, forceinline=True, no_cpython_wrapper=True, _nrt=False, **OPTIONS)


@helper
def weight_of(weights: Any, row: int) -> Scalar:
    """What a row adds to a count. Kernels are compiled apart for `weights=None`, where that costs nothing."""
    if weights is None:
        return np.int32(1)
    return weights[index(row)]


# A signed index costs a test for negative values, which also keeps a loop from being vectorized.
index = numba.uint64
