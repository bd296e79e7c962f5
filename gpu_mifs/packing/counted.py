"""Bins small whole numbers, such as word counts or byte codes, from one count of them.

The values first serve as codes themselves. Their tables against the classes then give the order statistics,
and with the levels of each bin added up, the tables of the binned features too.
"""

from typing import Any, NamedTuple

import numpy as np

from gpu_mifs._helpers.arrays import Array, numbered, offsets_of, ragged_sums, ranges, to_host
from gpu_mifs.backends.base import Backend
from gpu_mifs.binning.fitted import Cuts, FittedBins
from gpu_mifs.binning.rules import fit_cuts
from gpu_mifs.binning.spec import Spec
from gpu_mifs.binning.statistics import Columns, Runs
from gpu_mifs.counting.contexts import Contexts
from gpu_mifs.counting.layouts import DenseCodes, SparseCodes
from gpu_mifs.packing.blocks import Block, DenseBlock
from gpu_mifs.packing.sparse_blocks import SparseBlock
from gpu_mifs.packing.sparse_input import CleanMatrix

LEAST_ROWS_PER_CELL = 4  # of a dense feature's table; an emptier one costs more than a look at the values


class Binned(NamedTuple):
    """Feature f has the cuts of its kind, and its value v gets the code lookup[offsets[f] + v]."""

    cuts: Cuts  # of each kind
    kinds: Array
    levels: Array
    lookup: Array
    offsets: Array
    changes_values: bool
    slots: Array  # for each slot of the values, the slot of its code, or -1 for level 0


def _binned(raw: Block, slot_rows: Array, spec: Spec, dtype: np.dtype[Any], in_kinds: bool) -> Binned:
    """Fits `spec` to features whose values are their codes in `raw`, and have so many rows in each slot.

    Without `in_kinds`, each feature is a kind of its own.
    """
    kinds, levels = np.arange(len(raw)), raw.levels
    if in_kinds:
        kinds, levels, slot_rows = _kinds(raw, slot_rows)
    classes, offsets = raw.classes, offsets_of(levels).astype(np.int32)
    first = np.repeat(offsets[:-1], levels)
    value, counts = np.arange(offsets[-1], dtype=np.int32) - first, np.zeros(offsets[-1], np.int32)
    counts[value > 0] = slot_rows
    counts[offsets[:-1]] = classes.total - ragged_sums(counts, offsets)
    # Floats in their own type, so that a cut just below a value is where any other matrix would have it.
    typed = value.astype(dtype) if dtype.kind == "f" else value
    cuts = fit_cuts(Runs(typed, counts, offsets).where(counts > 0), spec, classes.total, classes.unit)

    places = np.repeat(offsets[:-1], np.diff(cuts.offsets)) + cuts.values.astype(np.int32)
    below = offsets_of(np.bincount(places, minlength=offsets[-1])).astype(np.int32)
    lookup, offsets, levels = below[:-1] - below[first], offsets.take(kinds), cuts.levels.take(kinds)
    owners = raw.slot_owners
    entries = np.arange(1, len(owners) + 1) + (offsets - raw.slot_offsets[:-1]).take(owners)
    codes = lookup.take(entries)
    slots = (offsets_of(levels - 1).take(owners) + codes) * (codes > 0) - 1
    return Binned(cuts, kinds, levels, lookup, offsets, bool((lookup != value).take(entries).any()), slots)


def _kinds(raw: Block, slot_rows: Array) -> tuple[Array, Array, Array]:
    """Most words never occur twice in a row. Those in equally many rows are of one kind, and get equal cuts.

    Returns each feature's kind, and the levels and slot rows of the kinds.
    """
    others = np.flatnonzero(raw.levels > 2)
    first_rows = slot_rows.take(raw.slot_offsets[:-1])
    first_rows[others] = 0
    rows, kinds = numbered(first_rows)
    kinds[others] = len(rows) + np.arange(len(others))
    levels = raw.levels[others]
    theirs = slot_rows[ranges(raw.slot_offsets[others], levels - 1)[0]]
    return kinds, np.concatenate([np.full(len(rows), 2), levels]), np.concatenate([rows, theirs])


def _tables_fit(raw: Block) -> bool:
    return 4 * raw.slot_offsets[-1] * raw.classes.size <= raw.backend.table_bytes // 4


def bin_bytes(
    backend: Backend, layout: DenseCodes, spec: Spec, classes: Contexts
) -> tuple[Cuts, Array] | None:
    """Returns the cuts of dense bytes, and the counts of their codes. None if the tables would be large."""

    def values_below(levels: Array) -> Block | None:
        raw = DenseBlock.of_all(backend, classes, layout, levels)
        repays = LEAST_ROWS_PER_CELL * raw.most_levels * classes.size <= layout.rows and _tables_fit(raw)
        return raw if repays else None

    if values_below(np.full(layout.columns, 2)) is None:
        return None
    tables, guess = None, None if classes.overlaps else backend.likely_levels(layout)
    if guess and (raw := values_below(np.full(layout.columns, guess))):
        tables = backend.count_if_within(raw, classes)
    if tables is None:
        highest = backend.extent(Columns.of_matrix(layout.codes, layout.rows)).highest
        if (raw := values_below(np.maximum(highest, 1).astype(np.int64) + 1)) is None:
            return None
        tables = backend.xp.concatenate([own.full_counts(None)[0] for own in raw.batches(classes)], axis=1)
    assert raw is not None
    binned = _binned(raw, to_host(classes.in_all_classes(tables)), spec, layout.codes.dtype, False)
    return binned.cuts, backend.merged_slots(tables, binned.slots, len(binned.cuts.values))


def pack_counts(
    matrix: CleanMatrix, spec: Spec, classes: Contexts, borrow: bool
) -> tuple[SparseBlock, FittedBins] | None:
    """Packs a CSR matrix without transposing it. Returns the block and its bins, or None for other values."""
    backend, (rows, features) = matrix.backend, matrix.container.shape
    found = matrix.whole or backend.whole_codes(matrix.arrays, features, np.uint8)
    found = found or backend.whole_codes(matrix.arrays, features, np.uint16)
    if found is None or found[1].sum(dtype=np.int64) > min(len(matrix.values) + 16 * features, 2**30):
        return None
    codes = found[0]
    by_row = matrix.owned(borrow)._replace(data=codes)
    layout = SparseCodes(by_row, None, rows, features)
    raw = SparseBlock.of_all(backend, classes, layout, found[1].astype(np.int64) + 1)
    with_classes = _tables_fit(raw)
    tables = backend.count_sparse(raw, classes if with_classes else classes.without_classes())[0]
    stored = to_host(classes.in_all_classes(tables))
    has_zeros = not bool(codes.all()) if classes.weights else stored.sum(dtype=np.int64) < len(codes)
    if has_zeros:  # a stored zero would count as present
        return pack_counts(matrix.without_zeros(), spec, classes, borrow)
    cuts, kinds, levels, lookup, offsets, changes_values, slots = _binned(
        raw, stored, spec, matrix.values.dtype, True
    )
    if cuts.levels.max() > np.iinfo(codes.dtype).max + 1:
        return None

    if changes_values:
        layout.owed_recoding = lookup.astype(codes.dtype), offsets
    if not borrow:  # kept data may be read by several threads, so it must not change later
        backend.by_row(layout)
    ones = by_row._replace(data=None)
    block = SparseBlock.of_all(backend, classes, layout, levels)
    block.presence = SparseBlock.of_all(backend, classes, SparseCodes(ones, None, rows, features))
    if with_classes:
        block.presence.class_counts = backend.merged_slots(tables, raw.slot_owners, features)
        block.class_counts = backend.merged_slots(tables, slots, block.slots.total)
    if raw.slots.total == features and not changes_values:
        layout.by_row = ones
    return block, FittedBins([cuts], kinds)
