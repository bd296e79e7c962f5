"""The GPU, where there is one."""

import os
from collections.abc import Callable
from functools import cache
from typing import Any

from bench.harness import Unavailable, best_times
from gpu_mifs import backends

COUNTING_KERNELS = (
    "count_dense",
    "count_dense_weighted",
    "count_dense_global",
    "count_planes",
    "count_rows",
    "count_columns",
)


def cupy() -> Any:
    try:
        import cupy

        cupy.arange(2).sum().get()  # CuPy imports without a driver, so run a kernel
    except Exception as error:
        if os.environ.get("GPU_MIFS_TEST_REQUIRE") in ("cuda", "gpu"):
            raise
        raise Unavailable(f"no working CuPy and GPU ({error})") from error
    return cupy


def name() -> str:
    return cupy().cuda.runtime.getDeviceProperties(cupy().cuda.Device().id)["name"].decode()


def synchronized(call: Callable[[], Any]) -> Callable[[], Any]:
    """`call`, returning only once the device has finished."""
    wait = cupy().cuda.runtime.deviceSynchronize

    def run() -> Any:
        value = call()
        wait()
        return value

    return run


def counting(call: Callable[[], Any]) -> Callable[[], Any]:
    """`synchronized`, for a call of ours. It fails if it launches no count, as a cached one would."""
    launches = backends.load("cuda").launch.launches

    def counts() -> int:
        return sum(launches[name] for name in COUNTING_KERNELS)

    def run() -> Any:
        before, value = counts(), call()
        assert counts() > before, "the timed call counted nothing on the GPU"
        return value

    return synchronized(run)


@cache
def copy_bandwidth(size: int) -> float:
    """Bytes read and written a second by a device-to-device copy of `size` bytes."""
    xp = cupy()
    source, copy = xp.zeros(size, xp.uint8), xp.zeros(size, xp.uint8)
    [seconds] = best_times([synchronized(lambda: copy.data.copy_from_device(source.data, source.nbytes))])
    return 2 * source.nbytes / seconds
