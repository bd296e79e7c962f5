"""Packs a CSR matrix of small whole numbers, such as word counts, without transposing it.

The values first serve as codes themselves. One count then gives their order statistics, and with the
levels of each bin added up, the tables against the classes too.
"""

import numpy as np

from gpu_mifs._helpers.arrays import offsets_of, ragged_sums, to_host
from gpu_mifs.binning.fitted import Cuts
from gpu_mifs.binning.rules import fit_cuts
from gpu_mifs.binning.spec import Spec
from gpu_mifs.binning.statistics import Runs
from gpu_mifs.counting.contexts import Contexts
from gpu_mifs.counting.layouts import SparseCodes
from gpu_mifs.packing.sparse_blocks import SparseBlock
from gpu_mifs.packing.sparse_input import CleanMatrix


def pack_counts(
    matrix: CleanMatrix, spec: Spec, classes: Contexts, borrow: bool
) -> tuple[SparseBlock, Cuts] | None:
    """Returns the block, with its counts against the classes, and its cuts. None for other values."""
    backend, (rows, features) = matrix.backend, matrix.container.shape
    found = backend.whole_codes(matrix.arrays, features, np.uint8)
    found = found or backend.whole_codes(matrix.arrays, features, np.uint16)
    if found is None or found[1].sum(dtype=np.int64) > min(len(matrix.values) + 16 * features, 2**30):
        return None
    codes = found[0]
    by_row = matrix.owned(borrow)._replace(data=codes)
    layout = SparseCodes(by_row, None, rows, features)
    raw = SparseBlock.of_all(backend, classes, layout, found[1].astype(np.int64) + 1)
    with_classes = 4 * raw.slots.total * classes.size <= backend.table_bytes // 4
    tables = backend.count_sparse(raw, classes if with_classes else classes.without_classes())[0]

    offsets = (raw.slot_offsets + np.arange(features + 1)).astype(np.int32)  # of each one's values from 0 up
    first = np.repeat(offsets[:-1], raw.levels)
    value = np.arange(offsets[-1], dtype=np.int32) - first
    stored, counts = to_host(classes.in_all_classes(tables)), np.empty(offsets[-1], np.int32)
    if stored.sum(dtype=np.int64) < len(codes):  # a stored zero would count as present
        return pack_counts(matrix.without_zeros(), spec, classes, borrow)
    has_slot = np.flatnonzero(value)
    counts[has_slot], counts[offsets[:-1]] = stored, rows - ragged_sums(stored, raw.slot_offsets)
    # In their own type, so that a cut just below a value is where a dense matrix would have it.
    typed = value.astype(matrix.values.dtype) if matrix.values.dtype.kind == "f" else value
    cuts = fit_cuts(Runs(typed, counts, offsets).where(counts > 0), spec, rows)
    if cuts.levels.max() > np.iinfo(codes.dtype).max + 1:
        return None

    places = np.repeat(offsets[:-1], np.diff(cuts.offsets)) + cuts.values.astype(np.int32)
    below = offsets_of(np.bincount(places, minlength=offsets[-1])).astype(np.int32)
    lookup = below[:-1] - below[first]
    if (lookup != value).any():
        layout.owed_recoding = lookup.astype(codes.dtype), offsets
    if not borrow:  # kept data may be read by several threads, so it must not change later
        backend.by_row(layout)
    ones = by_row._replace(data=None)
    block = SparseBlock.of_all(backend, classes, layout, cuts.levels)
    block.presence = SparseBlock.of_all(backend, classes, SparseCodes(ones, None, rows, features))
    if with_classes:
        block.presence.class_counts = backend.merged_slots(tables, raw.slot_owners, features)
        # A feature has as many slots as cuts, so a value's slot is one less than the cuts before it.
        slot = np.where(lookup[has_slot] > 0, below[has_slot] - 1, -1)
        block.class_counts = backend.merged_slots(tables, slot, len(cuts.values))
    if raw.slots.total == features and np.array_equal(lookup, value):
        layout.by_row = ones
    return block, cuts
