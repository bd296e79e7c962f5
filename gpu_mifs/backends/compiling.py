"""Loads Numba, and lets a caller use whichever kernels are compiled already and wait for no other."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

from gpu_mifs.errors import BackendError, one_line

if TYPE_CHECKING:
    from gpu_mifs.backends.base import Backend

NUMBA_MODULE = "gpu_mifs.backends.cpu.backend"
MAY_COMPILE = ContextVar("MAY_COMPILE", default=True)


class NotCompiledError(Exception):
    """A kernel is neither in memory nor in the cache on disk, and the caller would rather not wait."""


def require_leave_to_compile() -> None:
    if not MAY_COMPILE.get():
        raise NotCompiledError


@contextmanager
def collector_paused() -> Iterator[None]:
    """Numba makes many small objects. Searching them for garbage would take a tenth of its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@cache
@collector_paused()
def numba_backend(threads: int) -> "Backend":
    try:
        import numba
    except (ImportError, OSError) as error:
        raise BackendError(f"Numba cannot be used: {one_line(error)}") from error
    if numba.config.DISABLE_JIT:
        raise BackendError("Numba cannot be used: NUMBA_DISABLE_JIT is set")
    return import_module(NUMBA_MODULE).NumbaBackend(threads)
