"""What one cell of a table is expected to hold when the classes are shuffled.

Of n rows, a have the level and b the class. The cell's count x is then hypergeometric, with mean a b / n.
The Numba and CUDA kernels follow the formulas and the constants here.
"""

import math
from itertools import pairwise

import numpy as np

from gpu_mifs._helpers.arrays import Array, ArrayModule, batches_within

# A hypergeometric count lies this close to its mean but for a probability under 1e-17.
DEVIATIONS, MARGIN = 9, 12
SERIES_FROM_MEAN, SERIES_TERMS = 200, 16
STEP = 2**16  # probabilities at a time, which stay in the cache
LEAST_ROW = 128  # from so many items on, a loop over the rows is faster than `cumprod`
LISTED_TERMS = 2 * (SERIES_FROM_MEAN + MARGIN)  # summing never meets a larger count
X_LOG_X = np.arange(LISTED_TERMS) * np.log2(np.arange(LISTED_TERMS).clip(1))


def expected_terms(a: Array, b: Array, n: Array) -> Array:
    """E[x log2(x / mean)], exactly. The arguments are float64 arrays of one length, on the host."""
    mean, result = np.minimum(a, b) * (np.maximum(a, b) / n), np.empty(len(a))
    large = mean >= SERIES_FROM_MEAN
    for own, method in (large, _by_moments), (~large, _by_summing):
        if own.any():
            result[own] = method(a[own], b[own], n[own], mean[own])
    return result


def approximate_term(xp: ArrayModule, a: Array, b: Array, n: Array, unit: float = 1) -> Array:
    """E[x log2 x] in closed form, to within 0.025 rows. It is exact where a or b is one row.

    E[x log x] = mean * E[log(1 + y)], where y counts the cell's other rows, given that it has one. That is
    expanded about y's mean, with the second-order term scaled by a factor fitted to the exact values.
    A row counts `unit`, or the whole of a margin that is less. Both a and b must be under n.
    """
    row = 1 if unit == 1 else xp.minimum(xp.minimum(a, b), unit)
    others = (a - row) * (b - row) / ((n - row) * row)
    variance = others * (n - a) * (n - b) / ((n - row) * xp.maximum(n - 2 * row, row))
    t = 1 / (1 + others)
    log = xp.log(row * (1 + others)) - variance * t * t * (0.5 + t * (1 / 3 - t / 2))
    return a * b / n * log / math.log(2)


def _by_moments(a: Array, b: Array, n: Array, mean: Array) -> Array:
    """Taylor's series about the mean, whose remainder there is below the rounding of a score.

    The central moments follow from E[x (x + n - a - b) g(x)] = E[(a - x) (b - x) g(x + 1)],
    with powers for g.
    """
    constant, slope = (a - mean) * (b - mean), a + b - 2 * mean
    moments, products = [np.ones(len(a)), np.zeros(len(a))], np.empty((SERIES_TERMS, len(a)))
    total, power = np.zeros(len(a)), np.ones(len(a))
    for k in range(1, SERIES_TERMS):
        products[k - 1] = constant * moments[k - 1] - slope * moments[k]
        binomials = np.array([math.comb(k, j) for j in range(k)], float)
        moments.append(np.einsum("j,jf->f", binomials, products[:k]) / (n - k))
        products[k - 1] += moments[-1]
        power *= -mean
        total -= moments[-1] / (power * (k * (k + 1)))
    return total / math.log(2)


def _by_summing(a: Array, b: Array, n: Array, mean: Array) -> Array:
    reach = DEVIATIONS * np.sqrt(mean * (1 - a / n) * (1 - b / n)) + MARGIN
    lowest = np.maximum(np.maximum(a + b - n, 0), np.floor(mean - reach))
    widths = (np.minimum(np.minimum(a, b), np.ceil(mean + reach)) - lowest + 1).astype(np.int64)
    by_width, result = np.argsort(-widths), np.empty(len(mean))
    for batch in batches_within(widths[by_width], STEP):
        own = by_width[batch]
        count = np.arange(widths[own[0]], dtype=np.float64)[:, None]
        if lowest[own].any():  # most start at 0, and then share their counts
            count = count + lowest[own]
        # Each probability follows from the one before. Past the largest possible count it stays 0.
        weight, divisor = np.empty((len(count), len(own))), count[1:] + (n[own] - a[own] - b[own])
        weight[0] = 1
        np.subtract(a[own], count[:-1], out=weight[1:])
        weight[1:] *= b[own] - count[:-1]
        divisor *= count[1:]
        weight[1:] /= divisor
        if len(own) < LEAST_ROW:
            np.cumprod(weight, axis=0, out=weight)
        else:
            for before, row in pairwise(weight):
                row *= before
        terms = X_LOG_X.take(count.astype(np.intp), mode="clip")
        result[own] = np.einsum("ij,ij->j", weight, terms) / weight.sum(axis=0)
    return result - mean * np.log2(np.where(mean > 0, mean, 1))
