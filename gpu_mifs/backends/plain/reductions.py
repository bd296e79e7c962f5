"""Reduces tables with NumPy. Its temporaries are several times a table, so tables come in small parts."""

from dataclasses import replace

import numpy as np

from gpu_mifs._helpers.arrays import Array, batches_within, offsets_of, owners_of, ranges
from gpu_mifs.counting.batch import Slots
from gpu_mifs.counting.class_gains import ClassGains, level_gains
from gpu_mifs.counting.norms import Norms, group_norms, sum_norms
from gpu_mifs.counting.tables import Tables
from gpu_mifs.counting.terms import Terms

CELLS_AT_ONCE = 2**17


def parts_of(tables: Tables) -> list[slice]:
    """Cuts the features of some tables into parts."""
    if tables.counts.size <= CELLS_AT_ONCE:
        return [slice(0, len(tables.slots.ends))]
    return batches_within((np.diff(tables.slots.offsets) + 1) * tables.totals.size, CELLS_AT_ONCE)


def part_of(tables: Tables, features: slice) -> Tables:
    offsets = tables.slots.offsets[features.start : features.stop + 1]
    first, last = offsets[0], offsets[-1]
    slots = Slots(offsets - first, tables.slots.ends[features] - first, last - first, tables.slots.any_hidden)
    return replace(tables, counts=tables.counts[..., first:last], slots=slots)


def _by_feature(values: Array, offsets: Array) -> Array:
    """Adds up each feature's slots, which are the last axis."""
    lengths = np.diff(offsets)
    if (lengths == 1).all():
        return values
    if not values.shape[-1]:
        return np.zeros((*values.shape[:-1], len(lengths)), values.dtype)
    sums = values.take(offsets[:-1], axis=-1, mode="clip")  # most words have one slot
    sums[..., np.flatnonzero(lengths == 0)] = 0
    if len(longer := np.flatnonzero(lengths > 1)):
        own = values.take(ranges(offsets[longer], lengths[longer])[0], axis=-1)
        sums[..., longer] = np.add.reduceat(own, offsets_of(lengths[longer])[:-1], axis=-1, dtype=own.dtype)
    return sums


def term_sums(tables: Tables, terms: Terms) -> tuple[Array, Array]:
    counts, (offsets, ends, _, any_hidden) = tables.counts, tables.slots
    level_zero = tables.totals[..., None] - _by_feature(counts, offsets)

    def sums(above_zero: Array, at_zero: Array) -> Array:
        by_slot = terms(above_zero).sum(axis=(1, 2))
        if any_hidden:
            by_slot[:, ends[ends < offsets[1:]]] = 0
        return _by_feature(by_slot, offsets) + terms(at_zero).sum(axis=(1, 2))

    merged = (own.sum(axis=2, dtype=np.int32, keepdims=True) for own in (counts, level_zero))
    return sums(counts, level_zero), sums(*merged)


def norms(tables: Tables, order: float, side: str) -> Norms:
    counts, starts = _with_level_zero(tables)
    contexts, conditions, classes, levels = counts.shape
    feature, features = owners_of(starts), len(starts) - 1
    context, condition, class_, level = np.nonzero(counts)
    if side == "class":
        shape, owner = (contexts, conditions, levels), feature
        group = np.ravel_multi_index((context, condition, level), shape)
    else:
        shape, owner = (contexts, conditions * classes, features), np.arange(features)
        group = np.ravel_multi_index((context, condition * classes + class_, feature[level]), shape)
    peak, growth = group_norms(np, counts[counts > 0], group, int(np.prod(shape)), order)
    owners = np.broadcast_to(np.arange(contexts)[:, None, None] * features + owner, shape).ravel()
    sums = sum_norms(np, peak, growth, owners, contexts * features)
    return Norms(*(field.reshape(contexts, features) for field in sums))


def lower_gains(tables: Tables, gains: ClassGains, terms: Terms, pick: int) -> Array:
    (counts,), starts = _with_level_zero(tables)
    totals, merged = tables.totals[0], tables.without_classes()
    level_rows, condition_rows = _with_level_zero(merged)[0][0, :, 0], merged.totals[0, :, 0]

    def gains_of(feature: Array, class_: Array) -> Array:
        level, pair = ranges(starts[feature], np.diff(starts)[feature])
        own = class_[pair]
        margins = (
            counts[:, own, level],
            level_rows[:, level],
            totals[:, own],
            condition_rows.repeat(len(level)),
        )
        shares = level_gains(terms, gains.unit, *(margin.ravel() for margin in margins))
        return np.bincount(pair, shares.reshape(len(totals), -1).sum(axis=0)) / condition_rows.sum()

    return gains.lower(np, gains_of, pick)


def _with_level_zero(tables: Tables) -> tuple[Array, Array]:
    """The counts with every level written out and hidden ones emptied, and where each feature's start."""
    offsets, ends = tables.slots.offsets, tables.slots.ends
    starts = offsets + np.arange(len(offsets))
    counts = np.insert(tables.counts, offsets[:-1], 0, axis=3)
    counts[..., starts[:-1]] = tables.totals[..., None] - np.add.reduceat(counts, starts[:-1], axis=3)
    counts[..., starts[1:][ends < offsets[1:]] - 1] = 0
    return counts, starts
