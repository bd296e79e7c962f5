"""Cutting blocks of text into tokens with whole-array operations, on threads."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from gpu_mifs._helpers.arrow import to_arrow


def map_blocks[Block, Result](work: Callable[[Block], Result], blocks: Iterable[Block]) -> Iterator[Result]:
    """`map` on Arrow's number of threads. Unlike `Executor.map`, it reads only a few blocks ahead."""
    threads = pa.cpu_count()
    pending: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for block in blocks:
            pending.append(pool.submit(work, block))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


class Tokens:
    """The runs of bytes of `text` in which `inside` is true. It must be false at both ends."""

    def __init__(self, text: NDArray[np.uint8], inside: NDArray[np.bool_]) -> None:
        edges = np.flatnonzero(inside[1:] != inside[:-1]).astype(np.int64, copy=False)
        edges += 1
        self.starts, self.ends = edges[0::2], edges[1::2]
        offsets = edges if len(edges) else np.zeros(1, np.int64)
        self._tokens_and_gaps = pa.LargeStringArray.from_buffers(
            len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(text)
        )

    def take(self, positions: NDArray[Any]) -> pa.Array:
        """The tokens at these positions, as strings."""
        return self._tokens_and_gaps.take(to_arrow(2 * positions))
