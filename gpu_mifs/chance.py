"""The information that a feature has by chance: its exact expectation under shuffled classes."""

import math

import numpy as np

from gpu_mifs.arrays import Array, batches_within, owners_of, ragged_sums, to_host
from gpu_mifs.counting.block import Block, Counts
from gpu_mifs.counting.contexts import Contexts
from gpu_mifs.threads import parallel_map

# A hypergeometric count lies this close to its mean but for a probability under 1e-17.
DEVIATIONS, MARGIN = 9, 12
SERIES_FROM_MEAN, SERIES_TERMS = 200, 16
STEP = 2**16  # probabilities at a time, which stay in the cache


def expected_information(block: Block, classes: Contexts, counts: Counts, slot_rows: Array) -> Array:
    """For each feature of a batch, on the host. It depends only on the margins of the feature's table."""
    rows, offsets, hides = classes.rows, block.slot_offsets, block.hidden_rows > 0
    class_rows = to_host(classes.totals[0, 0]).astype(np.int64)
    shown = slot_rows.astype(np.int64)
    shown[offsets[1:][hides] - 1] = 0
    level_rows = np.concatenate([rows - ragged_sums(slot_rows, offsets), shown])
    owner = np.concatenate([np.arange(len(block)), owners_of(offsets)])
    owner, level_rows = owner[level_rows > 0], level_rows[level_rows > 0]
    expected = np.zeros(len(owner))

    # Where all rows count, levels of one size share their expectation, and so do classes of one size.
    sizes, size_of = np.unique(level_rows[~hides[owner]], return_inverse=True)
    class_sizes, classes_of_size = np.unique(class_rows[class_rows > 0], return_counts=True)
    terms = _expected_terms(block.backend.threads, sizes[:, None], class_sizes, np.int64(rows))
    expected[~hides[owner]] = (terms * classes_of_size).sum(axis=1)[size_of]

    if hides.any():
        left_out = to_host(counts.class_rows(block.backend.xp.asarray(offsets[1:][hides] - 1)))
        own_class_rows = class_rows[: left_out.shape[1]] - left_out
        place = (np.cumsum(hides) - 1)[owner[hides[owner]]]
        keys, key_of = np.unique(place * (rows + 1) + level_rows[hides[owner]], return_inverse=True)
        place, sizes = np.divmod(keys, rows + 1)
        known = (rows - block.hidden_rows[hides])[place]
        terms = _expected_terms(block.backend.threads, sizes[:, None], own_class_rows[place], known[:, None])
        expected[hides[owner]] = terms.sum(axis=1)[key_of]
    return np.maximum(np.bincount(owner, expected, len(block)) / np.maximum(rows - block.hidden_rows, 1), 0)


def _expected_terms(threads: int, level_rows: Array, class_rows: Array, rows: Array) -> Array:
    """E[n log2(n / mean)], where n is the hypergeometric number of rows that have the level and the class."""
    shape = np.broadcast_shapes(level_rows.shape, class_rows.shape)
    a, b, n = (
        np.broadcast_to(part, shape).ravel().astype(np.float64) for part in (level_rows, class_rows, rows)
    )
    mean, result = np.minimum(a, b) * (np.maximum(a, b) / n), np.empty(len(a))
    large = mean >= SERIES_FROM_MEAN
    result[large] = _by_moments(a[large], b[large], n[large], mean[large])
    result[~large] = _by_summing(threads, a[~large], b[~large], n[~large], mean[~large])
    return result.reshape(shape)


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


def _by_summing(threads: int, a: Array, b: Array, n: Array, mean: Array) -> Array:
    reach = DEVIATIONS * np.sqrt(mean * (1 - a / n) * (1 - b / n)) + MARGIN
    lowest = np.maximum(np.maximum(a + b - n, 0), np.floor(mean - reach))
    widths = (np.minimum(np.minimum(a, b), np.ceil(mean + reach)) - lowest + 1).astype(np.int64)
    by_width, result = np.argsort(-widths), np.empty(len(mean))

    def work(batch: slice) -> None:
        own = by_width[batch]
        count = lowest[own] + np.arange(widths[own[0]])[:, None]
        before = count[:-1]
        # Each probability follows from the one before. Past the largest possible count it stays 0.
        weight = np.ones(count.shape)
        weight[1:] = (
            (a[own] - before) * (b[own] - before) / (count[1:] * (count[1:] + (n[own] - a[own] - b[own])))
        )
        np.cumprod(weight, axis=0, out=weight)
        terms = count * np.log2(np.maximum(count, 1) / np.where(mean[own] > 0, mean[own], 1))
        result[own] = np.einsum("ij,ij->j", weight, terms) / weight.sum(axis=0)

    parallel_map(work, batches_within(widths[by_width], STEP), threads)
    return result
