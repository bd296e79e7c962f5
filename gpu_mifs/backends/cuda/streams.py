"""Overlaps copies from the host with each other and with kernels."""

import math
import queue
from collections.abc import Callable, Sequence

from gpu_mifs._helpers.arrays import Array, ArrayModule
from gpu_mifs._helpers.threads import in_parallel_work, parallel_map

STREAMS = 2
COPY_BYTES = 2**25  # CuPy copies through a pinned buffer as large as the array, so large ones go in pieces


class Streams:
    """Two threads with a stream each: while one copies, the other's kernels run."""

    def __init__(self, xp: ArrayModule) -> None:
        self.xp = xp
        # They are kept, because CuPy's pool reuses memory only on the stream that it was taken for.
        self.idle: queue.SimpleQueue[object] = queue.SimpleQueue()
        for _ in range(STREAMS):
            self.idle.put(xp.cuda.Stream(non_blocking=True))

    def map[Item, Result](self, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        if len(items) < 2 or in_parallel_work():
            return [function(item) for item in items]
        device = self.xp.cuda.runtime.getDevice()
        self.xp.cuda.get_current_stream().synchronize()  # the work may read what that stream is writing

        def on_a_stream(item: Item) -> Result:
            stream: Array = self.idle.get()
            try:
                # A new thread starts on device 0. Leaving a `with Device` would go back, and open a context.
                self.xp.cuda.Device(device).use()
                with stream:
                    try:
                        return function(item)
                    finally:
                        stream.synchronize()
            finally:
                self.idle.put(stream)  # even after a failed wait, or a later call would block for ever

        return parallel_map(on_a_stream, items, STREAMS)

    def upload(self, array: Array) -> Array:
        if array.nbytes <= 2 * COPY_BYTES:
            return self.xp.asarray(array)
        if array.ndim == 2 and array.strides[0] < array.strides[1]:
            return self.upload(array.T).T
        result, step = (
            self.xp.empty(array.shape, array.dtype),
            math.ceil(len(array) * COPY_BYTES / array.nbytes),
        )

        def copy(start: int) -> None:
            result[start : start + step] = self.xp.asarray(array[start : start + step])

        self.map(copy, range(0, len(array), step))
        return result
