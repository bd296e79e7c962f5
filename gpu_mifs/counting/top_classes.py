"""The class that a word speaks for: the one with the largest x log(x / expected x), where x is its rows."""

import numpy as np

from gpu_mifs._helpers.arrays import Array, to_host
from gpu_mifs.counting.terms import Terms


def class_logs(terms: Terms, totals: Array, overlaps: bool) -> Array:
    """log2 of each class's share of the rows, in fixed point, so that all back ends break ties alike."""
    totals = np.maximum(to_host(totals), 1)
    shares = totals / (totals[-1] if overlaps else totals.sum())
    return terms.xp.asarray(np.rint(np.log2(shares) * terms.scale).astype(np.int64))


def word_logs(terms: Terms, word_rows: Array) -> Array:
    """log2 of each word's rows, as `class_logs`."""
    return terms(word_rows) // terms.xp.maximum(word_rows, 1)


def rows_in(counts: Array, classes: Array) -> Array:
    """Returns each slot's count in its own one of `classes`, from counts by class and slot."""
    return counts.take(classes * np.int64(len(classes)) + np.arange(len(classes)))


def evidence(terms: Terms, counts: Array, word_log: Array, class_log: Array) -> Array:
    """x log2(x / expected x) for counts x, in fixed point."""
    return terms(counts) - counts * (word_log + class_log)
