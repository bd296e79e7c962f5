"""How much memory this process may still use."""

import ctypes
import math
import mmap
import sys
from collections.abc import Callable

import numpy as np

from gpu_mifs._helpers import control_groups
from gpu_mifs._helpers.limits import LEAST_MEMORY
from gpu_mifs.errors import OptionError

SURELY_FITS = 2**24  # bytes; a smaller job does not even ask what is free
TIGHT_BUDGET = 2**32  # in a larger one, what allocators keep does not matter


def free_host_bytes() -> int:
    """The machine's available memory, or what is left of a container's or job's limit if that is less."""
    import psutil

    free = psutil.virtual_memory().available
    if (limit := control_groups.memory_limit()) is not None:
        free = min(free, limit - psutil.Process().memory_info().rss)
    return max(free, 0)


def host_budget(memory_limit: int | None) -> int:
    """Returns the bytes that a job may use on the host: its limit, or what is free if that is less."""
    free = max(free_host_bytes(), LEAST_MEMORY)
    return min(memory_limit or free, free)


def require_room(needed: float, budget: int | None, what: str, other_mend: str = "") -> None:
    """Refuses `what`, a plural, if its bytes pass the budget or, without one, the memory that is free."""
    if needed > SURELY_FITS and needed > (room := budget or free_host_bytes()):
        raise OptionError(
            f"{what} take {_size(needed, math.ceil)}, but {_size(room, math.floor)} may be used; "
            f"raise memory_limit{other_mend and ', or ' + other_mend}"
        )


def _size(count: float, rounded: Callable[[float], int]) -> str:
    return f"{rounded(count / 1e8) / 10:,} GB" if count >= 1e10 else f"{rounded(count / 1e6):,} MB"


def drop_pages(mapping: mmap.mmap) -> None:
    """Gives back the memory of a file's pages that have been read. They are read again if they are needed."""
    if hasattr(mapping, "madvise"):
        mapping.madvise(mmap.MADV_DONTNEED)


def reuse_freed_memory(size: int) -> None:
    """Has glibc keep freed blocks under `size` for reuse, and in huge pages where it can.

    Otherwise every temporary gets fresh small pages, which takes as long as the work on it.
    """
    np.empty(size, np.uint8)  # once it has seen so large a block freed, it serves such from its heap
    np.empty(size, np.uint8)  # and NumPy asks for huge pages there. Neither block is touched


def return_freed_memory(budget: int) -> None:
    """Has Arrow's and the C library's allocators give back what they keep for reuse, if that matters.

    It does where the budget, or the size of the data at hand, is neither tiny nor huge.
    """
    if SURELY_FITS <= budget < TIGHT_BUDGET:
        if pa := sys.modules.get("pyarrow"):
            pa.default_memory_pool().release_unused()
        if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
            trim(0)
