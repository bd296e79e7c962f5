"""The information that a feature has by chance: its exact expectation under shuffled classes.

It depends only on a table's margins, so it is worked out on the host, once for each distinct pair of them.
"""

from typing import NamedTuple

import numpy as np

from gpu_mifs._helpers.arrays import Array, batches_within, numbered, offsets_of, ranges, to_host
from gpu_mifs.backends.base import Backend
from gpu_mifs.counting.batch import Levelled
from gpu_mifs.counting.contexts import Contexts
from gpu_mifs.packing.blocks import Block, Counts

TERMS_AT_ONCE = 2**18
MOST_PLAINLY_ADDED = 256  # levels of one feature; the roundings of more could add up to 1e-12


class Margin(NamedTuple):
    """The sizes of some levels or classes. Classes are shuffled within each stratum."""

    stratum: Array
    rows: Array


def expected_by_level(
    backend: Backend, levels: Margin, classes: Margin, stratum_rows: Array | None = None, unit: float = 1
) -> Array:
    """For each level, the sum over its stratum's classes of E[x log2(x / mean)], where x is their cell.

    `stratum_rows` must be given where classes overlap, since they do not add up to it then. `unit` is the
    count that stands for one row. Margins that are no whole number of rows are interpolated.
    """
    stratum_rows = np.bincount(classes.stratum, classes.rows) if stratum_rows is None else stratum_rows
    if unit == 1:
        return _for_whole_rows(backend, levels, classes, None, stratum_rows)
    rows = np.maximum(np.rint(stratum_rows / unit), 1)
    scale = rows / np.maximum(stratum_rows, 1)

    def around(margin: Margin) -> tuple[Margin, Array]:
        """Returns the whole numbers of rows below and above each size, and the share of each in it."""
        exact = margin.rows * scale[margin.stratum]
        low = np.floor(exact)
        both = np.concatenate([low, np.minimum(low + 1, rows[margin.stratum])]).astype(np.int64)
        return Margin(np.tile(margin.stratum, 2), both), np.concatenate([1 + low - exact, exact - low])

    whole_levels, shares = around(levels)
    sums = _for_whole_rows(backend, whole_levels, *around(classes), rows) * shares
    return sums.reshape(2, -1).sum(axis=0) / scale[levels.stratum]


def _for_whole_rows(
    backend: Backend, levels: Margin, classes: Margin, class_shares: Array | None, stratum_rows: Array
) -> Array:
    span, has_rows = int(stratum_rows.max()) + 1, classes.rows > 0
    level_keys, key_of_level = numbered(
        levels.stratum * span + levels.rows if len(stratum_rows) > 1 else levels.rows
    )
    class_keys, key_of_class = numbered((classes.stratum * span + classes.rows)[has_rows])
    repeats = np.bincount(key_of_class, None if class_shares is None else class_shares[has_rows])
    (stratum, level_rows), class_rows = np.divmod(level_keys, span), class_keys % span
    first = np.searchsorted(class_keys, np.arange(len(stratum_rows) + 1) * span)
    # A level that is empty, or that fills its stratum, is the same under every shuffle.
    lengths = np.diff(first)[stratum] * (level_rows > 0) * (level_rows < stratum_rows[stratum])
    sums = np.zeros(len(level_keys))
    for batch in batches_within(lengths, TERMS_AT_ONCE):
        size, level = ranges(first[stratum[batch]], lengths[batch])
        margins = level_rows[batch][level], class_rows[size], stratum_rows[stratum[batch]][level]
        terms = backend.expected_terms(*(margin.astype(np.float64) for margin in margins))
        sums[batch] = np.bincount(level, terms * repeats[size], batch.stop - batch.start)
    return sums.take(key_of_level)


def expected_in_all_rows(block: Block, counts: Counts, class_rows: Array, contexts: Contexts) -> Array:
    """As `expected_information` with no condition and no hidden level. The classes may overlap."""
    rows = contexts.total

    def expected(own: Levelled, slot_rows: Array) -> Array:
        levels = np.concatenate([slot_rows, rows - own.by_feature(slot_rows)])
        margins = Margin(np.zeros(len(levels), np.int64), levels), Margin(class_rows * 0, class_rows)
        by_level = expected_by_level(block.backend, *margins, np.array([rows]), contexts.unit)
        by_slot, level_zero = np.split(by_level, [len(slot_rows)])
        return np.maximum((np.bincount(own.slot_owners, by_slot, len(own)) + level_zero) / rows, 0)

    return block.from_margins(counts, expected)


def expected_information(block: Block, counts: Counts, contexts: Contexts, jointly: bool = False) -> Array:
    """For each feature f, on the host: E[I(f;C | s)], where s is the condition; `jointly`, E[I(f,s;C)].

    Either is within the strata of `contexts`.
    """
    condition, class_, cell_rows = counts.cell_margins()
    features, conditions = len(block), int(condition[-1]) + 1
    if conditions == 1 and not block.slots.any_hidden and block.most_levels <= MOST_PLAINLY_ADDED:
        return expected_in_all_rows(block, counts, cell_rows, contexts)
    slot, slot_condition, slot_rows = counts.slot_margins()
    owner = block.slot_owners[slot]
    listed = np.bincount(owner * conditions + slot_condition, slot_rows, features * conditions)
    level_zero = np.bincount(condition, cell_rows) - listed.reshape(features, conditions)

    owners = np.concatenate([owner, np.repeat(np.arange(features), conditions)])
    level_rows = np.concatenate([slot_rows, level_zero.ravel().astype(np.int64)])
    stratum, classes = np.zeros_like(owners), Margin(condition, cell_rows)
    if conditions > 1:
        stratum = np.concatenate([slot_condition, np.tile(np.arange(conditions), features)])
    if block.slots.any_hidden:  # such a feature has classes of its own
        hides = block.hidden_rows > 0
        hidden_slots = block.slot_offsets[1:][hides] - 1
        left_out = to_host(counts.cell_rows(block.backend.xp.asarray(hidden_slots)))
        class_rows = np.vstack([cell_rows, cell_rows - left_out])
        own_strata = np.arange(len(class_rows))[:, None] * conditions + condition
        classes = Margin(own_strata.ravel(), class_rows.ravel())
        stratum += (offsets_of(hides)[1:] * hides)[owners] * conditions
        level_rows[: len(slot)][np.isin(slot, hidden_slots)] = 0
    elif jointly:
        # A list of cells numbers only the conditions that have rows.
        occupied = np.flatnonzero(to_host(contexts.totals[0].any(axis=1))) if contexts.strata > 1 else None
        stratum_of = np.arange(conditions) if occupied is None or len(occupied) < conditions else occupied
        stratum_of %= contexts.strata
        cells, merged = numbered(stratum_of[condition] * contexts.classes + class_)
        classes = Margin(cells // contexts.classes, np.bincount(merged, cell_rows).astype(np.int64))
        stratum = stratum_of[stratum]
    by_level = expected_by_level(block.backend, Margin(stratum, level_rows), classes, unit=contexts.unit)
    expected: Array = np.zeros(features)
    if block.most_levels * conditions > MOST_PLAINLY_ADDED:
        leading = by_level.astype(np.float32)  # such short numbers add up without rounding
        expected, by_level = np.bincount(owners, leading), by_level - leading
    expected += np.bincount(owners, by_level)
    return np.maximum(expected / np.maximum(contexts.total - block.hidden_rows, 1), 0)
