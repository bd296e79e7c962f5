"""The binning rules and measures, written slowly and plainly. Nothing here imports the package.

A column is a list of Python values, in which None or NaN is missing.
"""

import math
from bisect import bisect_left
from collections import Counter, defaultdict
from fractions import Fraction
from functools import cache

import mpmath
import numpy as np

MISSING, POOLED = ("missing",), ("pooled",)


def is_missing(value):
    return value is None or value != value


def quantile_cuts(values, bins):
    ordered, bins = sorted(values), min(bins, len(values))
    return [ordered[math.ceil(Fraction(i * len(values), bins)) - 1] for i in range(1, bins)]


def width_cuts(values, bins):
    finite = [float(value) for value in values if math.isfinite(value)] or [0.0]
    bins = bins or automatic_bins(finite)
    low, high = min(finite), max(finite)
    return [low + i * ((high - low) / bins) for i in range(1, bins)]


def automatic_bins(finite):
    n, (lower, upper) = len(finite), np.percentile(finite, [25, 75]).tolist()
    if lower == upper:
        return 2
    freedman_diaconis = (max(finite) - min(finite)) / (2 * (upper - lower) / n ** (1 / 3))
    return max(2, math.ceil(min(n, max(freedman_diaconis, math.log2(n) + 1))))


def auto_levels(values, bins):
    counts = Counter(values)
    commonest, alone = max(counts.values()), sum(count == 1 for count in counts.values())
    is_rare_word = 10 * commonest >= 9 * len(values) and 2 * alone > len(values) - commonest
    if len(counts) <= bins and not is_rare_word:
        return values
    cuts = quantile_cuts(values, bins)
    spikes = sorted(value for value, count in Counter(cuts).items() if count >= 2)
    others = [value for value in values if value not in spikes]
    if spikes and len(others) >= 100:
        cuts = quantile_cuts(others, min(bins, len(others) // 50))
    return [(bisect_left(cuts, value), bisect_left(spikes, value), value in spikes) for value in values]


def known_levels(values, spec):
    rule, _, count = spec.partition(":")
    if isinstance(values[0], str | bool):
        counts = Counter(values)
        pools = rule == "auto" and len(counts) > 20
        return [POOLED if pools and counts[value] < 5 else value for value in values]
    if rule == "categorical":
        return values
    if rule == "presence":
        return [value != 0 for value in values]
    if rule == "auto":
        return auto_levels(values, int(count or 10))
    cuts = quantile_cuts(values, int(count)) if rule == "quantile" else width_cuts(values, int(count or 0))
    return [bisect_left(cuts, value) for value in values]


def levels(column, spec):
    """Each row's level, as something that is equal for two rows when they share a bin."""
    known = [value for value in column if not is_missing(value)]
    binned = iter(known_levels(known, spec) if known else [])
    return [MISSING if is_missing(value) else next(binned) for value in column]


def partition(labels):
    """Labels numbered by first appearance, so that two namings of the same groups are equal."""
    numbers = {}
    return [numbers.setdefault(label, len(numbers)) for label in labels]


def entropy(labels):
    return -math.fsum(n / len(labels) * math.log2(n / len(labels)) for n in Counter(labels).values())


def shannon(x, y):
    return entropy(x) + entropy(y) - entropy(list(zip(x, y, strict=True)))


@cache
def power(count, alpha, digits):
    with mpmath.workdps(digits):
        return mpmath.exp(alpha * mpmath.log(count))


def arimoto(cells, alpha, digits=120):
    """I(X;Y) by the textbook formula in high precision, from the counts {(x, y): rows}."""
    margin, given = Counter(), defaultdict(list)
    for (x, y), count in cells.items():
        if count:
            margin[x] += count
            given[y].append(count)
    with mpmath.workdps(digits):
        order = mpmath.mpf(alpha)

        def norm(counts):
            if alpha == math.inf:
                return mpmath.mpf(max(counts))
            return mpmath.fsum(power(count, alpha, digits) for count in counts) ** (1 / order)

        factor = 1 if alpha == math.inf else order / (order - 1)
        value = factor * mpmath.log(mpmath.fsum(map(norm, given.values())) / norm(margin.values()), 2)
        return float(value) if abs(value) > mpmath.mpf(10) ** (10 - digits) else 0.0


def scored(columns, classes, spec="auto", missing="level"):
    """The Shannon `score`, `rows`, `levels` and `entropy` of each column."""
    rows = [row for row, label in enumerate(classes) if not is_missing(label)]
    if missing == "complete":
        rows = [row for row in rows if not any(is_missing(column[row]) for column in columns)]
    result = defaultdict(list)
    for column in columns:
        own = [row for row in rows if missing != "pairwise" or not is_missing(column[row])]
        x, y = levels([column[row] for row in own], spec), [classes[row] for row in own]
        result["score"].append(shannon(x, y) if own else math.nan)
        result["rows"].append(len(own))
        result["levels"].append(len(set(x)))
        result["entropy"].append(entropy(x))
    return result


def assert_matches(scores, expected):
    found = scores.table.sort_by("index").to_pydict()
    assert found["rows"] == expected["rows"]
    assert found["levels"] == expected["levels"]
    np.testing.assert_allclose(scores.values, expected["score"], rtol=0, atol=1e-12)
    used = np.array(expected["rows"]) > 0
    np.testing.assert_allclose(
        np.array(found["entropy"])[used], np.array(expected["entropy"])[used], rtol=0, atol=1e-12
    )
