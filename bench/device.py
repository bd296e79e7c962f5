"""The GPU, where there is one."""

from collections.abc import Callable
from functools import cache
from typing import Any

from bench.harness import Unavailable, best_times


def cupy() -> Any:
    try:
        import cupy

        cupy.arange(2).sum().get()  # CuPy imports without a driver, so run a kernel
    except Exception as error:
        raise Unavailable(f"no working CuPy and GPU ({error})") from error
    return cupy


def name() -> str:
    return cupy().cuda.runtime.getDeviceProperties(0)["name"].decode()


def synchronized(call: Callable[[], Any]) -> Callable[[], Any]:
    """`call`, returning only once the device has finished."""
    wait = cupy().cuda.runtime.deviceSynchronize

    def run() -> Any:
        value = call()
        wait()
        return value

    return run


@cache
def copy_bandwidth() -> float:
    """Bytes read and written a second by a device-to-device copy far larger than the caches."""
    xp = cupy()
    source, copy = xp.zeros(2**30, xp.uint8), xp.zeros(2**30, xp.uint8)
    [seconds] = best_times([synchronized(lambda: copy.data.copy_from_device(source.data, source.nbytes))])
    return 2 * source.nbytes / seconds
