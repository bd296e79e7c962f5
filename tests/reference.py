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
from scipy.special import xlogy
from scipy.stats import hypergeom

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


def auto_rule(rows, classes):
    """The bins, and the most values and whole values that keep a level each."""
    room = round(rows / (10 * classes), 9)
    bins = min(max(round(math.sqrt(room)), 3), 10)
    return bins, max(bins, 5), min(room, 31)


def auto_levels(values, bins, few, few_whole):
    counts = Counter(values)
    commonest, alone = max(counts.values()), sum(count == 1 for count in counts.values())
    is_rare_word = 10 * commonest >= 9 * len(values) and 2 * alone > len(values) - commonest
    are_whole = all(math.isinf(value) or value == int(value) for value in counts)
    if (len(counts) <= few or (are_whole and len(counts) <= few_whole)) and not is_rare_word:
        return values
    cuts = quantile_cuts(values, bins)
    spikes = sorted(value for value, count in Counter(cuts).items() if count >= 2)
    others = [value for value in values if value not in spikes]

    def count(cuts):
        return len(set(cuts) - {*spikes, max(values)})

    if spikes and len(others) >= 100:
        afresh = quantile_cuts(others, min(bins, len(others) // 50))
        cuts = afresh if count(afresh) >= count(cuts) else cuts
    return [(bisect_left(cuts, value), bisect_left(spikes, value), value in spikes) for value in values]


def known_levels(values, spec, auto):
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
        return auto_levels(values, *((int(count), int(count), 0) if count else auto))
    cuts = quantile_cuts(values, int(count)) if rule == "quantile" else width_cuts(values, int(count or 0))
    return [bisect_left(cuts, value) for value in values]


def levels(column, spec, classes=None, auto=None):
    """Each row's level, as something that is equal for two rows when they share a bin.

    Plain "auto" follows the `classes`, unless its rule is given as `auto`.
    """
    auto = auto or auto_rule(len(column), 2 ** (entropy(classes or []) or 1))
    known = [value for value in column if not is_missing(value)]
    binned = iter(known_levels(known, spec, auto) if known else [])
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
def expected_term(level_rows, class_rows, rows):
    """E[n log2(n / mean)] for a hypergeometric n."""
    few, many = sorted((level_rows, class_rows))
    n, mean = np.arange(max(0, few + many - rows), few + 1), few * many / rows
    n = n[abs(n - mean) < 10 * math.sqrt(mean) + 30]  # the rest have less than 1e-20 between them
    shares = hypergeom.pmf(n, rows, few, many)
    if few <= 20:  # SciPy's have only 10 digits or so, which shows where there are thousands of small levels
        shares = [
            math.comb(many, x) * math.comb(rows - many, few - x) / math.comb(rows, few) for x in n.tolist()
        ]
    # Taking off n - mean, whose expectation is 0, keeps the rounding of the probabilities from adding up.
    return float(np.dot(shares, xlogy(n, n / mean) - (n - mean))) / math.log(2)


def chance(x, y):
    """The expectation of `shannon(x, y)` under shuffles of y."""
    level_sizes, class_sizes = (Counter(Counter(labels).values()).items() for labels in (x, y))
    terms = (i * j * expected_term(a, b, len(x)) for a, i in level_sizes for b, j in class_sizes)
    return math.fsum(terms) / max(len(x), 1)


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
    """The corrected `score`, `mi`, `rows`, `levels` and `entropy` of each column."""
    rows = [row for row, label in enumerate(classes) if not is_missing(label)]
    if missing == "complete":
        rows = [row for row in rows if not any(is_missing(column[row]) for column in columns)]
    result, auto = (
        defaultdict(list),
        auto_rule(len(rows), 2 ** (entropy([classes[row] for row in rows]) or 1)),
    )
    for column in columns:
        own = [row for row in rows if missing != "pairwise" or not is_missing(column[row])]
        x, y = levels([column[row] for row in own], spec, auto=auto), [classes[row] for row in own]
        result["mi"].append(shannon(x, y) if own else math.nan)
        result["score"].append(result["mi"][-1] - chance(x, y))
        result["rows"].append(len(own))
        result["levels"].append(len(set(x)))
        result["entropy"].append(entropy(x))
    return result


def assert_matches(scores, expected):
    found = scores.table.sort_by("index").to_pydict()
    assert found["rows"] == expected["rows"]
    assert found["levels"] == expected["levels"]
    np.testing.assert_allclose(scores.values, expected["score"], rtol=0, atol=1e-12)
    np.testing.assert_allclose(found["mi"], expected["mi"], rtol=0, atol=1e-12)
    used = np.array(expected["rows"]) > 0
    np.testing.assert_allclose(
        np.array(found["entropy"])[used], np.array(expected["entropy"])[used], rtol=0, atol=1e-12
    )
