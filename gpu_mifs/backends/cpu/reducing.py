"""Kernels that reduce tables. `counts` is contexts by conditions by classes by slots."""

import math

import numpy as np

from gpu_mifs._helpers.arrays import Array
from gpu_mifs.backends.cpu.jit import Scalar, helper, index, kernel
from gpu_mifs.backends.cpu.vectors import bits_of
from gpu_mifs.counting.norms import MAX_GROWTH

TILE = 512  # features whose running sums stay in the first-level cache
TWIN_BITS = 14
MEMO_BITS = 12  # words give the same few tables again and again, so powers are remembered


@helper
def term(count: int, table: Array, scale: float) -> Scalar:
    if count < len(table):
        return table[index(count)]
    return np.int64(np.rint(count * math.log2(count) * scale))


@helper
def _add_terms(
    counts: Array, total: int, offsets: Array, ends: Array, table: Array, scale: float, sums: Array
) -> None:
    """Adds each feature's terms in one cell. `counts` starts at the first feature's slots."""
    base = offsets[0]
    for feature in range(len(sums)):
        rest, terms = total, 0
        for slot in range(index(offsets[feature] - base), index(ends[feature] - base)):
            rest -= counts[slot]
            terms += term(counts[slot], table, scale)
        if ends[feature] < offsets[feature + 1]:
            rest -= counts[index(ends[feature] - base)]
        sums[feature] += terms + term(rest, table, scale)


@helper
def _add_binary_terms(counts: Array, total: int, table: Array, sums: Array) -> None:
    for feature in range(len(sums)):
        count = np.uint32(counts[feature])
        sums[feature] += table[count] + table[np.uint32(total - count)]


@kernel
def term_sums(
    first: int, last: int, counts: Array, totals: Array, offsets: Array, ends: Array,
    table: Array, scale: float, joint: Array, margin: Array,
) -> None:  # fmt: skip
    """`joint` and `margin` come zeroed. With one class they would be equal, and `margin` is left so."""
    contexts, conditions, classes, _ = counts.shape
    for start in range(first, last, TILE):
        stop = min(start + TILE, last)
        tile_offsets, tile_ends = offsets[start : stop + 1], ends[start:stop]
        others, tile_stops = 0, tile_offsets[1:]
        for feature in range(len(tile_ends)):
            others += (tile_offsets[feature] + 1 != tile_ends[feature]) | (
                tile_ends[feature] != tile_stops[feature]
            )
        binary = not others
        merged = np.empty(offsets[stop] - offsets[start], np.int32)
        for context in range(contexts):
            for condition in range(conditions):
                merged_total = 0
                for slot in range(len(merged)):
                    merged[slot] = 0
                for class_ in range(classes + (classes > 1)):  # an extra round is for the classes merged
                    if class_ < classes:
                        total, sums = totals[context, condition, class_], joint[context, start:stop]
                        cell = counts[context, condition, class_, offsets[start] : offsets[stop]]
                        merged_total += total
                        for slot in range(len(cell) if total and classes > 1 else 0):
                            merged[slot] += cell[slot]
                    else:
                        total, sums, cell = merged_total, margin[context, start:stop], merged
                    if binary and 1 < total < len(table):
                        _add_binary_terms(cell, total, table, sums)
                    elif total > 1:
                        _add_terms(cell, total, tile_offsets, tile_ends, table, scale, sums)


@helper
def _memo_place(key: Scalar, bits: int = MEMO_BITS) -> Scalar:
    return (key * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(64 - bits)


@helper
def _peak_and_powers(
    table: Array, start: int, step: int, members: int, order: float, keys: Array, powers: Array
) -> tuple[int, float]:
    """A group's largest count m, and the sum of (n / m)^order over its other counts."""
    peak = 0
    for member in range(members):
        peak = max(peak, table[index(start + member * step)])
    if order == math.inf or not peak:
        return peak, 0.0
    smaller, other_peaks = 0.0, -1
    for member in range(members):
        count = table[index(start + member * step)]
        if count == peak:
            other_peaks += 1
        elif count:
            key = np.uint64(count) << np.uint64(32) | np.uint64(peak)
            place = _memo_place(key)
            if keys[place] != key:
                keys[place], powers[place] = key, (count / peak) ** order
            smaller += powers[place]
    return peak, smaller + other_peaks


@kernel
def norms(
    first: int, last: int, counts: Array, totals: Array, offsets: Array, ends: Array, most_levels: int,
    order: float, over_classes: bool, peaks: Array, excesses: Array, shifts: Array,
) -> None:  # fmt: skip
    contexts, conditions, classes, _ = counts.shape
    table = np.empty(most_levels * classes, np.int32)  # one condition's, as classes by levels
    power_keys, powers = np.zeros(2**MEMO_BITS, np.uint64), np.empty(2**MEMO_BITS)
    excess_keys, growths, unit_excesses = (
        np.zeros(2**MEMO_BITS),
        np.empty(2**MEMO_BITS),
        np.empty(2**MEMO_BITS),
    )
    # Few two-by-two tables are distinct, so each is reduced once: `twins` has a key and its first feature.
    two_by_two = conditions == 1 and classes <= 2
    twin_bits = TWIN_BITS if two_by_two and last - first > 2**MEMO_BITS else 4
    twins = np.empty((2**twin_bits, 2), np.uint64)
    for context in range(contexts):
        for place in range(len(twins)):
            twins[place, 0] = ~np.uint64(0)
        top, bottom = counts[context, 0, 0], counts[context, 0, classes - 1]
        own_peaks, own_excesses, own_shifts = peaks[context], excesses[context], shifts[context]
        for feature in range(index(first), index(last)):
            if two_by_two and offsets[feature] + 1 == ends[feature] == offsets[feature + index(1)]:
                key = np.uint64(top[index(offsets[feature])]) << np.uint64(32) | np.uint64(
                    bottom[index(offsets[feature])]
                )
                home = _memo_place(key, twin_bits)
                if twins[home, 0] == key:
                    twin = twins[home, 1]
                    own_peaks[feature], own_excesses[feature] = own_peaks[twin], own_excesses[twin]
                    own_shifts[feature] = own_shifts[twin]
                    continue
                twins[home, 0], twins[home, 1] = key, feature
            start, levels = offsets[feature], ends[feature] - offsets[feature] + 1
            hides = ends[feature] < offsets[feature + index(1)]
            peak_sum, excess, shift = 0, 0.0, 0.0
            for condition in range(conditions):
                for class_ in range(classes):
                    rest = totals[context, condition, class_]
                    for level in range(1, levels):
                        count = counts[context, condition, class_, index(start + level - 1)]
                        table[index(class_ * levels + level)] = count
                        rest -= count
                    if hides:
                        rest -= counts[context, condition, class_, index(ends[feature])]
                    table[index(class_ * levels)] = rest
                groups, members = (levels, classes) if over_classes else (classes, levels)
                group_step, member_step = (1, levels) if over_classes else (levels, 1)
                for group in range(groups):
                    peak, others = _peak_and_powers(
                        table, group * group_step, member_step, members, order, power_keys, powers
                    )
                    peak_sum += peak
                    if not others:
                        continue
                    place = _memo_place(bits_of(others))
                    if excess_keys[place] != others:
                        excess_keys[place], growths[place] = others, math.log1p(others) / order
                        unit_excesses[place] = math.expm1(min(growths[place], MAX_GROWTH))
                    growth = growths[place]
                    if growth > max(shift, MAX_GROWTH):
                        excess *= math.exp(shift - growth)
                        shift = growth
                    excess += peak * (
                        math.exp(growth - shift) - math.exp(-shift) if shift else unit_excesses[place]
                    )
            own_peaks[feature], own_excesses[feature], own_shifts[feature] = peak_sum, excess, shift


@kernel
def merge_slots(first: int, last: int, counts: Array, target: Array, merged: Array) -> None:
    """Here `counts` is cells by slots, of which these are some cells. `merged` comes zeroed."""
    for cell in range(first, last):
        own, out = counts[cell], merged[cell]
        for slot in range(len(target)):
            if target[slot] >= 0:
                out[index(target[slot])] += own[slot]


@kernel
def top_classes(
    first: int, last: int, counts: Array, table: Array, scale: float, word_logs: Array, class_logs: Array,
    top: Array,
) -> None:  # fmt: skip
    """Here `counts` is classes by slots, and `top` comes zeroed."""
    highest, terms = np.empty(TILE, np.int64), np.empty(TILE, np.int64)
    for start in range(first, last, TILE):
        best, logs = top[start : min(start + TILE, last)], word_logs[start:]
        for slot in range(len(best)):
            highest[slot] = 0
        for class_ in range(len(class_logs)):
            cell, class_log = counts[class_, start:], class_logs[class_]
            for slot in range(len(best)):  # apart, so that the next loop is vectorized
                terms[slot] = term(cell[slot], table, scale)
            for slot in range(len(best)):
                evidence = terms[slot] - cell[slot] * (logs[slot] + class_log)
                current, so_far = best[slot], highest[slot]
                best[slot] = current + (class_ - current) * (evidence > so_far)
                highest[slot] = max(evidence, so_far)
