"""Kernels that count and reduce a tile of pairs. counting/pair_tables.py has the layout."""

import numpy as np

from gpu_mifs._helpers.arrays import Array
from gpu_mifs.backends.cpu.jit import helper, index, kernel
from gpu_mifs.backends.cpu.vectors import popcount
from gpu_mifs.counting.pair_tables import WORDS_AT_ONCE

CACHED_WORDS = 8  # of every right plane, which stay in the first-level cache while all left ones pass


@kernel
def count_plane_pairs(left: Array, right: Array, class_words: Array, counts: Array) -> None:
    """`counts` comes zeroed. A vector holds one word of several right planes, so no lanes are added up."""
    last = left.shape[1] - 1
    spare = np.zeros(right.shape[1], np.int32)
    for class_ in range(len(class_words) - 1):
        for start in range(class_words[class_], class_words[class_ + 1], CACHED_WORDS):
            for slot in range(0, last + 1, 2):  # two left planes share each load
                other = min(slot + 1, last)
                sums, other_sums = counts[slot, class_], counts[other, class_] if other > slot else spare
                for word in range(start, min(start + CACHED_WORDS, class_words[class_ + 1]), WORDS_AT_ONCE):
                    a0, a1, a2, a3 = (
                        left[word, slot],
                        left[word + 1, slot],
                        left[word + 2, slot],
                        left[word + 3, slot],
                    )
                    b0, b1, b2, b3 = (
                        left[word, other],
                        left[word + 1, other],
                        left[word + 2, other],
                        left[word + 3, other],
                    )
                    r0, r1, r2, r3 = right[word], right[word + 1], right[word + 2], right[word + 3]
                    for place in range(len(sums)):
                        w0, w1, w2, w3 = r0[place], r1[place], r2[place], r3[place]
                        sums[place] += (
                            popcount(a0 & w0) + popcount(a1 & w1) + popcount(a2 & w2) + popcount(a3 & w3)
                        )
                        other_sums[place] += (
                            popcount(b0 & w0) + popcount(b1 & w1) + popcount(b2 & w2) + popcount(b3 & w3)
                        )


@kernel
def count_listed_pairs(cells: Array, rows: Array, pointers: Array, slots: Array, counts: Array) -> None:
    """Here `counts`, which comes zeroed, is left cells by right slots."""
    for entry in range(len(rows)):
        row, cell = index(rows[entry]), index(cells[entry])
        for place in range(index(pointers[row]), index(pointers[row + index(1)])):
            counts[cell, index(slots[place])] += 1


@helper
def _add_cells(
    both: Array, left: Array, right: Array, total: int, met: Array, table: Array, rests: Array, sums: Array
) -> None:
    """Adds the terms of one left feature's tables in one class, with the right features `met`.

    `both` is left levels by right slots. `rests` has room for a count by right level, from 0, and feature.
    """
    levels, features = len(rests) - 1, index(len(right) // (len(rests) - 1))
    rest = rests[0]
    for level in range(levels):
        for place in range(len(met)):
            rests[level + 1, place] = right[index(level) * features + met[place]]
    for own in range(len(left)):
        total -= left[own]
        for place in range(len(met)):
            rest[place] = left[own]
        for level in range(levels):
            only_right, first = rests[level + 1], index(level) * features
            for place in range(len(met)):
                count = both[own, first + met[place]]
                rest[place] -= count
                only_right[place] -= count
                sums[place] += table[np.uint32(count)]
        for place in range(len(met)):
            sums[place] += table[np.uint32(rest[place])]
    for place in range(len(met)):
        rest[place] = total
    for level in range(levels):
        only_right = rests[level + 1]
        for place in range(len(met)):
            rest[place] -= only_right[place]
            sums[place] += table[np.uint32(only_right[place])]
    for place in range(len(met)):
        sums[place] += table[np.uint32(rest[place])]


@kernel
def pair_terms(
    counts: Array, left_slots: Array, left_above: Array, left_terms: Array, right_slots: Array,
    right_above: Array, right_terms: Array, of_cell: Array, of_level: Array, class_rows: Array, out: Array,
) -> None:  # fmt: skip
    (lefts, rights), classes, width = out.shape, counts.shape[1], counts.shape[2]
    merged, together = np.empty((len(counts) // lefts, width), np.int32), np.empty(rights, np.int32)
    rests, sums = np.empty((width // rights + 1, rights), np.int32), np.empty(rights, np.int64)
    met = np.empty(rights, np.uint32)
    for feature in range(lefts):
        own, found = out[feature], 0
        for other in range(rights):
            together[other] = 0
        for level in range(len(merged)):
            row = merged[level]
            for slot in range(width):
                row[slot] = 0
            for class_ in range(classes):
                part = counts[level * lefts + feature, class_]
                for slot in range(width):
                    row[slot] += part[slot]
            for first in range(0, width, rights):
                part = row[first:]
                for other in range(rights):
                    together[other] |= part[other]
        for other in range(rights):
            met[index(found)], sums[other] = other, 0
            found += together[other] != 0
            own[other] = left_terms[feature] + right_terms[other]
        for class_ in range(classes + 1):
            table, total = of_cell if class_ < classes else of_level, class_rows[class_]
            # Of two features that never meet, only the cell with neither is not a margin.
            rest, above = total - left_above[class_, feature], right_above[class_]
            for other in range(rights if found < rights else 0):
                own[other] += table[np.uint32(max(rest - above[other], 0))]
            if found:
                both = counts[feature::lefts, class_] if class_ < classes else merged[::1, ::1]
                margins = left_slots[class_, feature::lefts], right_slots[class_]
                _add_cells(both, margins[0], margins[1], total, met[:found], table, rests, sums)
        for place in range(found):
            own[met[place]] = sums[place]
