"""n log2 n in fixed point.

Integer sums do not depend on their order, so Shannon scores are the same on every back end, for any
number of threads, and under any relabelling of the levels.
"""

from dataclasses import dataclass

import numpy as np

from gpu_mifs._helpers.arrays import Array, ArrayModule

MAX_TABLE_BITS = 20  # larger counts are few, and take a logarithm each


@dataclass(frozen=True)
class Terms:
    xp: ArrayModule
    scale: float  # the integer that stands for 1
    table: Array  # round(scale * n log2 n) for small n
    complete: bool  # whether the table holds every count

    @classmethod
    def below(cls, xp: ArrayModule, bits: int) -> "Terms":
        """For counts under 2^bits. The largest term stays under 2^61, which leaves room to add two."""
        scale = 2.0 ** (61 - bits - bits.bit_length())
        table = _computed(np, np.arange(2 ** min(bits, MAX_TABLE_BITS)), scale)
        return cls(xp, scale, xp.asarray(table), bits <= MAX_TABLE_BITS)

    def __call__(self, counts: Array) -> Array:
        if self.complete:
            return self.table.take(counts)
        terms = self.table.take(self.xp.minimum(counts, len(self.table) - 1))
        large = counts >= len(self.table)
        terms[large] = _computed(self.xp, counts[large], self.scale)
        return terms

    def sum_on_host(self, counts: Array) -> int:
        return int(_computed(np, np.asarray(counts), self.scale).sum())


def _computed(xp: ArrayModule, counts: Array, scale: float) -> Array:
    counts = counts.astype(np.float64)
    return xp.rint(counts * xp.log2(xp.maximum(counts, 1.0)) * scale).astype(np.int64)
