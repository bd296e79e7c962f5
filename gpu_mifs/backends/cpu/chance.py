"""Kernels that allow for chance. counting/expectation.py explains their formulas."""

import math

import numpy as np

from gpu_mifs._helpers.arrays import Array
from gpu_mifs.backends.cpu.expectation import BITS_IN_NAT
from gpu_mifs.backends.cpu.jit import Scalar, helper, index, kernel
from gpu_mifs.backends.cpu.reducing import term
from gpu_mifs.counting.class_gains import CHANCE_NOISE

UNKNOWN, MOST_REMEMBERED = -1.0, 1024
# A table of two classes has at most this many bits by chance for each free level, times n / (n - 1).
MOST_BY_CHANCE = 1.02

# The counts as conditions by classes by slots, and summed over the slots, the classes, and both.
Tables = tuple[Array, Array, Array, Array]


@helper
def _approximate_term(a: float, b: float, n: float, unit: float) -> float:
    row = min(a, b, unit)
    others = (a - row) * (b - row) / ((n - row) * row)
    t = 1 / (1 + others)
    variance = others * (n - a) * (n - b) / ((n - row) * max(n - 2 * row, row))
    log = math.log(row * (1 + others)) - variance * t * t * (0.5 + t * (1 / 3 - t / 2))
    return a * b / n * log * BITS_IN_NAT


@helper
def _split(part: int, whole: int, table: Array, scale: float) -> Scalar:
    return term(part, table, scale) + term(whole - part, table, scale)


@helper
def _levels_and_chance(
    slot_rows: Array, condition_rows: Array, first: int, last: int, table: Array, scale: float, unit: float
) -> tuple[int, float]:
    """The terms of a feature's levels, and the most that chance can give it, both times all rows."""
    margin, most_chance = 0, 0.0
    for condition in range(len(condition_rows)):
        rows = rest = condition_rows[condition]
        free = -1
        for slot in range(index(first), index(last)):
            level = slot_rows[condition, slot]
            rest, margin, free = rest - level, margin + term(level, table, scale), free + (level > 0)
        margin += term(rest, table, scale)
        most_chance += (
            MOST_BY_CHANCE * max(free + (rest > 0), 0) * unit * rows / max(rows - unit, rows / 2, 1)
        )
    return margin, most_chance


@helper
def _cells(tables: Tables, class_: int, first: int, last: int, table: Array, scale: float) -> Scalar:
    """The terms of a feature's table against one class."""
    counts, totals, slot_rows, condition_rows = tables
    cells = 0
    for condition in range(len(totals)):
        left, rest = totals[condition, class_], condition_rows[condition]
        for slot in range(index(first), index(last)):
            both, level = counts[condition, class_, slot], slot_rows[condition, slot]
            left, rest, cells = left - both, rest - level, cells + _split(both, level, table, scale)
        cells += _split(left, rest, table, scale)
    return cells


@helper
def _word_cells(both: int, level: int, class_rows: int, rows: int, table: Array) -> Scalar:
    """`_cells` under one condition, for a feature with two levels and counts that are all listed."""
    return (
        table[np.uint32(both)] + table[np.uint32(level - both)]
        + table[np.uint32(class_rows - both)] + table[np.uint32(rows - level - class_rows + both)]
    )  # fmt: skip


@helper
def _gain(
    tables: Tables, class_: int, first: int, last: int, table: Array, scale: float, unit: float, memo: Array
) -> float:
    """Times all rows. `memo` keeps the expectations of levels that are nearly empty or nearly full."""
    counts, totals, slot_rows, condition_rows = tables
    gain, to_bits = 0.0, 1 / scale
    for condition in range(len(totals)):
        left, rest = totals[condition, class_], condition_rows[condition]
        b, n = float(left), float(rest)
        for slot in range(first, last + 1 if 0 < b < n else 0):  # the last round is for level 0
            level = slot_rows[condition, index(slot)] if slot < last else rest
            both = counts[condition, class_, index(slot)] if slot < last else left
            left, rest, a = left - both, rest - level, float(level)
            if 0 < a < n:
                others = condition_rows[condition] - level
                key = index(2 * level if level < others else 2 * others + 1)
                is_kept = key < memo.shape[2]
                expected = memo[condition, class_, key] if is_kept else UNKNOWN
                if expected == UNKNOWN:
                    expected = _approximate_term(a, b, n, unit) + _approximate_term(a, n - b, n, unit)
                    if is_kept:
                        memo[condition, class_, key] = expected
                gain += _split(both, level, table, scale) * to_bits - expected
    return gain


@kernel
def lower_gains(
    first: int, last: int, counts: Array, totals: Array, slot_rows: Array, condition_rows: Array,
    offsets: Array, table: Array, scale: float, starts: Array, stops: Array, classes: Array, gains: Array,
    rivals: Array, weights: Array, unit: float, pick: int, sums: Array,
) -> None:  # fmt: skip
    """Few gains fall at any one pick, so each is first bounded from below, which takes no logarithm."""
    tables, all_rows, to_bits = (counts, totals, slot_rows, condition_rows), 0, 1 / scale
    entropies = np.zeros(totals.shape[1], np.int64)
    for condition, rows in enumerate(condition_rows):
        all_rows += rows
        for class_ in range(len(entropies)):
            entropies[class_] += term(rows, table, scale) - _split(
                totals[condition, class_], rows, table, scale
            )
    # Words have the same few sizes again and again.
    memo = np.empty((*totals.shape, min((offsets[last] - offsets[first]) // 8, MOST_REMEMBERED)))
    memo.fill(UNKNOWN)
    given_a_word = len(totals) == 2 and all_rows < len(table)
    for feature in range(first, last):
        start, stop, weighted = offsets[feature], offsets[feature + 1], 0.0
        if starts[feature] == stops[feature]:
            sums[feature] = 0
            continue
        margin, most_chance = _levels_and_chance(slot_rows, condition_rows, start, stop, table, scale, unit)
        slot, are_words = index(start), given_a_word and stop == start + 1
        for pair in range(index(starts[feature]), index(stops[feature])):
            own = index(classes[pair])
            if not 0 < gains[pair] < np.inf:  # it is final, or sure to fall
                cells = margin - entropies[own]
            elif are_words:
                cells = _word_cells(
                    counts[0, own, slot], slot_rows[0, slot], totals[0, own], condition_rows[0], table
                )
                cells += _word_cells(
                    counts[1, own, slot], slot_rows[1, slot], totals[1, own], condition_rows[1], table
                )
            else:
                cells = _cells(tables, own, start, stop, table, scale)
            least = max((cells - margin + entropies[own]) * to_bits - most_chance, 0.0)
            if least < gains[pair] * all_rows:
                gain = _gain(tables, own, start, stop, table, scale, unit, memo) / all_rows
                if gain < gains[pair]:
                    gains[pair] = gain if gain > CHANCE_NOISE else 0.0
                    rivals[pair] = pick
            weighted += weights[own] * gains[pair]
        sums[feature] = weighted
