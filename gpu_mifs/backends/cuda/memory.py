"""Recognizes a GPU that has run out of memory, and recovers from it."""

import sys
import traceback

OUT_OF_MEMORY = 2  # the status of both the runtime and the driver


def ran_out(error: BaseException) -> bool:
    """Whether `error` says that the GPU is full, in any of CuPy's ways. The host's own is not meant."""
    if type(error).__name__ in ("CUDARuntimeError", "CUDADriverError"):
        return getattr(error, "status", None) == OUT_OF_MEMORY
    # A sort's workspace fails as a plain MemoryError, which only its origin tells from the host's.
    modules = [type(error).__module__]
    modules += [frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(error.__traceback__)]
    return isinstance(error, MemoryError) and any(name.partition(".")[0] == "cupy" for name in modules)


def release_unused() -> None:
    """Hands back what CuPy's pool keeps, which the driver cannot otherwise use to load a kernel."""
    if "cupy" in sys.modules:
        sys.modules["cupy"].get_default_memory_pool().free_all_blocks()
