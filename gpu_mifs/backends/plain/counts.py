"""Counts dense and sparse codes into one context's table, which is cells by slots, with NumPy."""

import threading
from typing import Any

import numpy as np

from gpu_mifs._helpers.arrays import Array, batches_within, code_dtype, index_dtype, ranges
from gpu_mifs._helpers.threads import parallel_map
from gpu_mifs.counting.batch import Batch
from gpu_mifs.counting.contexts import Contexts
from gpu_mifs.counting.layouts import Compressed, DenseCodes, SparseCodes

STEP = 2**16  # keys at a time, which stay in the cache
GROUPED_STEP = 2**18  # entries, which repay the checks of SciPy's constructors


def as_scipy(matrix: Compressed, size: int) -> Any:
    """Returns the lines as the rows of a CSR array, with no copy. Without data, its values mean nothing."""
    from scipy import sparse

    pointers, indices, data = matrix
    pointers = pointers.astype(np.promote_types(index_dtype(len(indices)), indices.dtype))
    data = indices.view(np.uint8)[: len(indices)] if data is None else data
    return sparse.csr_array((data, indices, pointers), shape=(len(pointers) - 1, size))


def count_dense(
    block: Batch[DenseCodes], features: slice, cells: Array, units: Array | None, table: Array
) -> None:
    layout, levels = block.layout, block.levels[features]
    first, size = np.cumsum(levels) - levels, len(table) * int(levels.sum())
    dtype = np.uint16 if size <= 2**16 else np.int64
    keys = layout.codes[block.columns[features], : layout.rows].astype(dtype)
    keys += first.astype(dtype)[:, None]
    keys += cells.astype(dtype) * dtype(levels.sum() % 2**16 if dtype == np.uint16 else levels.sum())
    counts = np.bincount(keys.ravel(), None if units is None else np.tile(units, len(levels)), size)
    slots = slice(block.slot_offsets[features.start], block.slot_offsets[features.stop])
    table[:, slots] = np.delete(counts.reshape(len(table), -1), first, 1)


def _slots_of(first_slots: Array, codes: Array | None, may_lack_slot: bool) -> tuple[Array, Array | None]:
    """Turns the first slot of each entry's column, which it overwrites, into the slot of the entry's code.

    Also returns a mask of the entries that have a slot, unless all do.
    """
    is_counted = first_slots >= 0 if may_lack_slot else None
    if codes is not None:
        first_slots += codes - codes.dtype.type(1)
        if not codes.all():
            is_counted = codes > 0 if is_counted is None else is_counted & (codes > 0)
    return first_slots, is_counted


def count_sparse(
    block: Batch[SparseCodes], matrix: Compressed, cells: Array, contexts: Contexts, table: Array
) -> None:
    layout, (pointers, indices, data), units = block.layout, matrix, contexts.units
    by_row, held, first_slots = matrix is layout.by_row, contexts.held, block.first_slots
    lines = (np.arange(layout.rows) if held is None else held) if by_row else block.columns
    lengths, flat = pointers[lines + 1] - pointers[lines], table.reshape(-1)
    starts = cells * np.int64(table.shape[1])  # of the cells
    for batch in batches_within(lengths, STEP):
        own, sizes = lines[batch], lengths[batch]
        if own[-1] - own[0] == len(own) - 1 and held is None:  # consecutive lines need no index
            entry: Array = slice(pointers[own[0]], pointers[own[-1] + 1])
        else:
            entry = ranges(pointers[own], sizes)[0]
        others = indices[entry]
        if by_row:
            first = others.copy() if first_slots is None else first_slots.take(others, mode="clip")
            keys = np.repeat(starts[batch], sizes)
        else:
            first, keys = np.repeat(block.slot_offsets[:-1][batch], sizes), starts.take(others, mode="clip")
        codes = None if data is None else data[entry]
        slots, is_counted = _slots_of(first, codes, by_row and len(block) < layout.columns)
        keys += slots
        weights: Array = np.int32(1)
        if units is not None:
            weights = np.repeat(units[own], sizes) if by_row else units[others]
        if is_counted is not None:
            counted = np.flatnonzero(is_counted)
            keys, weights = keys[counted], weights if units is None else weights[counted]
        np.add.at(flat, keys, weights)


def count_grouped_rows(
    block: Batch[SparseCodes], matrix: Compressed, contexts: Contexts, counts: Array, threads: int
) -> None:
    """As `count_sparse` by rows, for all contexts. It is faster where entries outnumber counters.

    The rows of a cell become one row of a SciPy array, whose repeats `toarray` adds up. Unlike NumPy's
    counts, that lets go of the interpreter's lock.
    """
    whole, lengths, adding = (
        as_scipy(matrix, block.layout.columns),
        np.diff(matrix.pointers),
        threading.Lock(),
    )
    first_slots, slots = block.first_slots, block.slot_count

    def count(task: tuple[Array, Array, Array]) -> None:
        rows, cells, table = task
        part = whole[rows]
        first = part.indices if first_slots is None else first_slots.take(part.indices, mode="clip")
        codes = None if matrix.data is None else part.data
        keys, is_counted = _slots_of(first, codes, len(block) < block.layout.columns)
        units = contexts.units
        weights = np.ones(len(keys), np.int32) if units is None else units[rows].repeat(lengths[rows])
        if is_counted is not None:
            weights *= is_counted
            keys *= is_counted
        pointers = part.indptr[np.searchsorted(cells, np.arange(cells[0], cells[-1] + 2))]
        found = as_scipy(Compressed(pointers, keys, weights), slots).toarray()
        with adding:
            table[cells[0] : cells[-1] + 1] += found

    for table, cells in zip(counts, contexts.cells, strict=True):
        order = np.argsort(cells.astype(code_dtype(len(table))), kind="stable")
        rows = order if contexts.held is None else contexts.held[order]
        batches = batches_within(lengths[rows], max(GROUPED_STEP, slots))
        parallel_map(count, [(rows[own], cells[order[own]], table) for own in batches], threads)
