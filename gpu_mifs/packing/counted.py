"""Bins small whole numbers, such as word counts or byte codes, from one count of them.

The values first serve as codes themselves. Their tables against the classes then give the order statistics,
and with the levels of each bin added up, the tables of the binned features too.
"""

from typing import Any, NamedTuple

import numpy as np

from gpu_mifs._helpers.arrays import Array, offsets_of, ranges, to_host
from gpu_mifs.backends.base import Backend
from gpu_mifs.binning.fitted import Cuts, FittedBins
from gpu_mifs.binning.rules import fit_cuts
from gpu_mifs.binning.spec import Spec
from gpu_mifs.binning.statistics import Columns, Runs
from gpu_mifs.counting.batch import Kinds
from gpu_mifs.counting.contexts import Contexts
from gpu_mifs.counting.layouts import DenseCodes, SparseCodes
from gpu_mifs.packing.blocks import Block, DenseBlock
from gpu_mifs.packing.sparse_blocks import SparseBlock
from gpu_mifs.packing.sparse_input import CleanMatrix

LEAST_ROWS_PER_CELL = 4  # of a dense feature's table; an emptier one costs more than a look at the values
MOST_RARE_ROWS = 256


class Binned(NamedTuple):
    """Feature f has the cuts of its kind, and its value v gets the code lookup[offsets[f] + v]."""

    cuts: Cuts  # of each kind
    kinds: Kinds  # of the codes
    levels: Array
    lookup: Array
    offsets: Array
    changes_values: bool
    slots: Array  # for each slot of the values, the slot of its code, or -1 for level 0


def _binned(raw: Block, kinds: Kinds, spec: Spec, dtype: np.dtype[Any]) -> Binned:
    """Fits `spec` to features whose values are their codes in `raw`."""
    classes, offsets = raw.classes, offsets_of(kinds.levels).astype(np.int32)
    first = np.repeat(offsets[:-1], kinds.levels)
    value, counts = np.arange(offsets[-1], dtype=np.int32) - first, np.zeros(offsets[-1], np.int64)
    counts[value > 0] = kinds.slot_rows
    counts[offsets[:-1]] = classes.total - kinds.by_feature(kinds.slot_rows)
    # Floats in their own type, so that a cut just below a value is where any other matrix would have it.
    typed, occurs = value.astype(dtype) if dtype.kind == "f" else value, counts > 0
    cuts = fit_cuts(Runs(typed, counts, offsets).where(occurs), spec, classes.total, classes.unit)

    places = np.repeat(offsets[:-1], np.diff(cuts.offsets)) + cuts.values.astype(np.int32)
    passed = offsets_of(np.bincount(places, minlength=offsets[-1])).astype(np.int32)[:-1]
    lookup = passed - passed[first]
    coded = Kinds(cuts.levels, _rows_by_slot(passed, lookup, counts, len(places)), kinds.of_feature)
    offsets, levels = offsets.take(kinds.of_feature), cuts.levels.take(kinds.of_feature)
    entries = (offsets - raw.slot_offsets[:-1]).take(raw.slot_owners)
    entries += np.arange(1, len(entries) + 1)
    codes = lookup.take(entries)
    slots = offsets_of(levels - 1).astype(np.int32).take(raw.slot_owners)
    slots = (slots + codes) * (codes > 0) - 1
    return Binned(cuts, coded, levels, lookup, offsets, bool((occurs & (lookup != value)).any()), slots)


def _rows_by_slot(passed: Array, codes: Array, counts: Array, slots: int) -> Array:
    """Adds up the rows of values with these codes. A value's slot is that of the last cut it has `passed`."""
    return np.bincount(passed * (codes > 0), counts, slots + 1)[1:].astype(np.int32)


def _kinds_of_words(raw: Block, slot_rows: Array) -> Kinds:
    """Most words are rare and never occur twice in a row. Such a word's kind is its number of rows."""
    rare = min(MOST_RARE_ROWS, raw.classes.total, len(raw))
    kinds = slot_rows.take(raw.slot_offsets[:-1]).astype(np.int64)
    others = np.flatnonzero((raw.levels > 2) | (kinds >= rare))
    kinds[others] = np.arange(rare, rare + len(others))
    levels = raw.levels[others]
    theirs = slot_rows[ranges(raw.slot_offsets[others], levels - 1)[0]]
    return Kinds(np.concatenate([np.full(rare, 2), levels]), np.concatenate([np.arange(rare), theirs]), kinds)


def _tables_fit(raw: Block) -> bool:
    return 4 * raw.slot_count * raw.classes.size <= raw.backend.table_bytes // 4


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
    each_alone = Kinds(raw.levels, to_host(classes.in_all_classes(tables)), raw.features)
    binned = _binned(raw, each_alone, spec, layout.codes.dtype)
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
        raw, _kinds_of_words(raw, stored), spec, matrix.values.dtype
    )
    if cuts.levels.max() > np.iinfo(codes.dtype).max + 1:
        return None

    if changes_values:
        layout.owed_recoding = lookup.astype(codes.dtype), offsets
    if not borrow:  # kept data may be read by several threads, so it must not change later
        backend.by_row(layout)
    ones = by_row._replace(data=None)
    block = SparseBlock.of_all(backend, classes, layout, levels)
    block.kinds = kinds
    block.presence = SparseBlock.of_all(backend, classes, SparseCodes(ones, None, rows, features))
    if with_classes:
        block.presence.class_counts = backend.merged_slots(tables, raw.slot_owners, features)
        block.class_counts = backend.merged_slots(tables, slots, block.slot_count)
    if raw.slot_count == features and not changes_values:
        layout.by_row = ones
    return block, FittedBins([cuts], kinds.of_feature)
