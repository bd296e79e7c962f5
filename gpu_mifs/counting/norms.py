"""Sums of a-norms, in the form that does not cancel.

The norm of a group of counts is m + e, where m is its largest count, e = m * expm1(growth), and
growth = log1p(sum over the other counts of (n / m)^a) / a.
"""

import math
from typing import NamedTuple

import numpy as np

from gpu_mifs._helpers.arrays import Array, ArrayModule, group_maxima

MAX_GROWTH = 400.0  # exp of more could overflow once summed; only orders near 0 get there


class Norms(NamedTuple):
    """A sum of norms, which equals peaks + excess * exp(shift)."""

    peaks: Array  # the sum of the m's, an integer
    excess: Array  # the sum of the e's
    shift: Array  # 0 unless a growth passed MAX_GROWTH


def group_norms(
    xp: ArrayModule, counts: Array, group: Array, groups: int, order: float
) -> tuple[Array, Array]:
    """The m and the growth of each group."""
    peak = group_maxima(xp, counts.astype(np.int32, copy=False), group, groups)
    if order == math.inf:
        return peak, xp.zeros(groups)
    top = peak[group]
    at_peak = counts == top
    smaller = xp.where(at_peak, 0.0, counts / xp.maximum(top, 1)) ** order
    other_peaks = xp.maximum(float_sums(xp, at_peak & (top > 0), group, groups) - 1, 0)
    return peak, xp.log1p(float_sums(xp, smaller, group, groups) + other_peaks) / order


def sum_norms(xp: ArrayModule, peak: Array, growth: Array, owner: Array, owners: int) -> Norms:
    shift = xp.zeros(owners)
    excess = xp.expm1(xp.minimum(growth, MAX_GROWTH))
    if bool((growth > MAX_GROWTH).any()):
        shift = group_maxima(xp, xp.where(growth > MAX_GROWTH, growth, 0.0), owner, owners)
        moved = shift[owner]
        excess = xp.where(moved > 0, xp.exp(xp.minimum(growth - moved, 0.0)) - xp.exp(-moved), excess)
    peaks = float_sums(xp, peak, owner, owners).astype(np.int64)
    return Norms(peaks, float_sums(xp, peak * excess, owner, owners), shift)


def float_sums(xp: ArrayModule, values: Array, group: Array, groups: int) -> Array:
    if not len(values):  # bincount would return integers
        return xp.zeros(groups)
    return xp.bincount(group, weights=values.astype(np.float64, copy=False), minlength=groups)
