"""Textbook values for single columns. Slow, and sharing no code with gpu_mifs."""

import math
from collections.abc import Sequence

import numpy as np


def levels_of(values: np.ndarray, bins: str, y: np.ndarray) -> np.ndarray:
    """The codes of a numeric column without missing values."""
    rule, _, count = bins.partition(":")
    if rule == "presence":
        return (values != 0).astype(np.intp)
    if rule == "categorical":
        return np.unique(values, return_inverse=True)[1]
    if rule == "quantile":
        return np.searchsorted(_quantile_cuts(values, int(count)), values)
    if rule == "width":
        values = values.astype(np.float64)
        return np.searchsorted(_width_cuts(values, int(count or _width_count(values))), values)
    if count:
        return _auto_levels(values, int(count), int(count), 0)
    room = len(values) / (10 * 2 ** entropy(y))
    automatic = min(max(round(math.sqrt(room)), 3), 10)
    return _auto_levels(values, automatic, max(automatic, 5), min(room, 31))


def entropy(*columns: np.ndarray) -> float:
    shares = np.bincount(_joint(columns)) / len(columns[0])
    return float(-shares @ np.log2(shares))


def information(x: np.ndarray, y: np.ndarray, alpha: float = 1) -> float:
    """Arimoto's I_alpha(x; y), which is Shannon's at order 1."""
    if alpha == 1:
        return entropy(x) + entropy(y) - entropy(x, y)
    table = np.zeros((x.max() + 1, y.max() + 1))
    np.add.at(table, (x, y), 1)
    gain = np.linalg.norm(table, alpha, axis=0).sum() / np.linalg.norm(table.sum(axis=1), alpha)
    return math.log2(gain) / (1 - 1 / alpha)


def chance(x: np.ndarray, y: np.ndarray) -> float:
    """The expectation of `information` under shuffles, by scikit-learn."""
    from sklearn.metrics.cluster import contingency_matrix, expected_mutual_information

    return expected_mutual_information(contingency_matrix(x, y, sparse=True), len(x)) / math.log(2)


def criterion(method: str, f: np.ndarray, picks: Sequence[np.ndarray], y: np.ndarray, alpha: float) -> float:
    """What `method` maximizes, for the candidate `f`, on the class side."""
    relevance = information(y, f, alpha)
    if method == "mim" or not picks:
        return relevance
    if method == "cmi":
        return information(y, _joint([*picks, f]), alpha) - information(y, _joint(picks), alpha)
    redundancy = np.array([information(s, f, alpha) for s in picks])
    if method in ("mrmr", "mifs"):
        return relevance - (redundancy.mean() if method == "mrmr" else redundancy.sum())
    together = np.array([information(y, _joint([f, s])) for s in picks])
    added = together - [information(y, s) for s in picks]  # I(f;C|s)
    normalized = together / [entropy(f, s, y) for s in picks]
    return {
        "cife": relevance - (relevance - added).sum(),  # I(f;s) - I(f;s|C) = I(f;C) - I(f;C|s)
        "icap": relevance - np.maximum(0, relevance - added).sum(),
        "jmi": together.sum(),
        "jmim": together.min(),
        "disr": normalized.sum(),
        "njmim": normalized.min(),
        "cmim": min(relevance, added.min()),
    }[method]


def _joint(columns: Sequence[np.ndarray]) -> np.ndarray:
    joint = np.zeros(len(columns[0]), np.intp)
    for column in columns:
        joint = np.unique(joint * (int(column.max()) + 1) + column, return_inverse=True)[1]
    return joint


def _quantile_cuts(values: np.ndarray, count: int) -> np.ndarray:
    count = min(count, len(values))
    return np.sort(values)[(np.arange(1, count) * len(values) - 1) // count]


def _width_cuts(values: np.ndarray, count: int) -> np.ndarray:
    return values.min() + np.arange(1, count) * (np.ptp(values) / count)


def _width_count(values: np.ndarray) -> int:
    rows, spread = len(values), np.ptp(np.quantile(values, [0.25, 0.75]))
    if spread == 0:
        return 2
    freedman_diaconis = math.ceil(np.ptp(values) / (2 * spread / rows ** (1 / 3)))
    return max(2, min(rows, max(freedman_diaconis, math.ceil(math.log2(rows) + 1))))


def _auto_levels(values: np.ndarray, count: int, few: int, few_whole: float) -> np.ndarray:
    distinct, counts = np.unique(values, return_counts=True)
    rare_weights = counts.max() >= 0.9 * len(values) and 2 * (counts == 1).sum() > len(values) - counts.max()
    keeps_each = len(distinct) <= few or (len(distinct) <= few_whole and (distinct % 1 == 0).all())
    if keeps_each and not rare_weights:
        return np.searchsorted(distinct, values)
    cuts, hits = np.unique(_quantile_cuts(values, count), return_counts=True)
    heavy = cuts[hits > 1]
    others = values[~np.isin(values, heavy)]
    if len(heavy) and len(others) >= 100:
        afresh = _quantile_cuts(others, min(count, len(others) // 50))
        cuts = max(afresh, cuts, key=lambda own: len(np.setdiff1d(own, [*heavy, values.max()])))
    # Searching `heavy` from both sides puts a cut below and above each of its values.
    return sum(map(np.searchsorted, (cuts, heavy, heavy), [values] * 3, ("left", "left", "right")))
