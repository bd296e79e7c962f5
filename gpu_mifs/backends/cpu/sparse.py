"""Kernels that count sparse codes."""

import numpy as np

from gpu_mifs._helpers.arrays import Array
from gpu_mifs.backends.cpu.jit import Scalar, helper, index, kernel, weight_of
from gpu_mifs.backends.cpu.vectors import MASK_BITS, lowest_bit, prefetch, prefetch_far
from gpu_mifs.backends.cpu.windows import equal_mask, window_at

ROWS_AHEAD = 4  # rows grouped by cell lie far apart, where the processor cannot foresee them
PREFETCHED_ENTRIES = 256
ENTRIES_PER_LINE = 16
KEYS_AHEAD = 8
FLUSHED_SLOTS, FLUSHED_COUNTERS = 64, 2**16


@kernel
def group_rows(cells: Array, held: Array, size: int, pointers: Array) -> tuple[Array, Array, Array]:
    """The rows (`held`, or all if that is empty) by cell, their cells, and the entries before each."""
    cursors = np.zeros(size + 1, np.int64)
    for cell in cells:
        cursors[index(cell + 1)] += 1
    for cell in range(size):
        cursors[cell + 1] += cursors[cell]
    rows, ordered = np.empty(len(cells), np.int32), np.empty(len(cells), np.int32)
    before = np.zeros(len(cells) + 1, np.int64)
    for item in range(len(cells)):
        row, place = index(held[item] if len(held) else item), index(cursors[index(cells[item])])
        cursors[index(cells[item])] += 1
        rows[place], ordered[place] = row, cells[item]
        before[place + index(1)] = pointers[row + index(1)] - pointers[row]
    for place in range(len(rows)):
        before[place + 1] += before[place]
    return rows, ordered, before


@helper
def _prefetch_row(
    place: int, last: int, rows: Array, pointers: Array, indices: Array, data: Array | None
) -> None:
    if place + 2 * ROWS_AHEAD < last and rows[place + ROWS_AHEAD] != rows[place] + ROWS_AHEAD:
        prefetch(pointers, rows[place + 2 * ROWS_AHEAD])
        start, stop = pointers[rows[place + ROWS_AHEAD]], pointers[rows[place + ROWS_AHEAD] + 1]
        for entry in range(start, min(stop, start + PREFETCHED_ENTRIES) + ENTRIES_PER_LINE, ENTRIES_PER_LINE):
            prefetch_far(indices, entry)
        if data is not None:
            prefetch_far(data, start)
            prefetch_far(data, (start + stop) // 2)
            prefetch_far(data, stop)


@kernel
def count_rows(
    first: int, last: int, rows: Array, pointers: Array, indices: Array, data: Array | None,
    first_slots: Array | None, cells: Array, weights: Array | None, counts: Array,
) -> Array:  # fmt: skip
    """Counts grouped rows into `counts` (cells by slots), one cell's stretch of it at a time.

    An earlier thread may be at work on the first cell, so that cell's counts are returned instead.
    """
    shared = cells[first] if first and cells[first - 1] == cells[first] else -1
    own = np.zeros(counts.shape[1] if shared >= 0 else 0, np.int32)
    for place in range(first, last):
        _prefetch_row(place, last, rows, pointers, indices, data)
        row, weight = rows[place], weight_of(weights, rows[place])
        table = own if cells[place] == shared else counts[cells[place]]
        for entry in range(index(pointers[row]), index(pointers[row + 1])):
            slot: Scalar = np.int64(indices[entry])
            if first_slots is not None:
                slot = first_slots[index(slot)]
            if data is not None:
                slot = slot + data[entry] - 1 if data[entry] else -1
            if (first_slots is None and data is None) or slot >= 0:
                table[index(slot)] += weight
    return own


@kernel
def count_mostly_ones(
    first: int, last: int, rows: Array, pointers: Array, indices: Array, data: Array,
    first_slots: Array | None, cells: Array, weights: Array | None, counts: Array,
) -> Array:  # fmt: skip
    """As `count_rows`, for all columns. Every entry is counted as a 1, and the others are then moved.

    That looks no slot up for most entries, which would crowd the counters out of the cache.
    """
    shared = cells[first] if first and cells[first - 1] == cells[first] else -1
    own = np.zeros(counts.shape[1] if shared >= 0 else 0, np.int32)
    ones = np.zeros(counts.shape[1] if first_slots is None else len(first_slots), np.int32)
    for place in range(first, last):
        _prefetch_row(place, last, rows, pointers, indices, data)
        start, stop, weight = (
            pointers[rows[place]],
            pointers[rows[place] + 1],
            weight_of(weights, rows[place]),
        )
        table = own if cells[place] == shared else counts[cells[place]]
        for entry in range(index(start), index(stop)):
            ones[index(indices[entry])] += weight
        for unseen in range(start, stop, MASK_BITS):
            window, others = window_at(data, unseen, stop)
            others &= ~equal_mask(data, window, 1)
            while others:
                entry = index(window + lowest_bit(others))
                others &= others - np.uint64(1)
                column = index(indices[entry])
                ones[column] -= weight
                if first_slots is not None and data[entry]:
                    table[index(first_slots[column] + data[entry] - 1)] += weight
        if place + 1 == last or cells[place + 1] != cells[place]:
            for column in range(index(len(ones))):
                table[column if first_slots is None else index(first_slots[column])] += ones[column]
                ones[column] = 0
    return own


@kernel
def count_columns(
    first: int, last: int, pointers: Array, rows: Array, data: Array | None, columns: Array,
    offsets: Array, most_levels: int, keys: Array, weights: Array | None, counts: Array,
) -> None:  # fmt: skip
    """`counts` is the cells of all contexts by slots, and keys[row] lists the row's cell in each context."""
    size, contexts = len(counts), keys.shape[1]
    room = max(most_levels, min(FLUSHED_SLOTS, FLUSHED_COUNTERS // size))
    table, flushed = np.zeros(room * size, np.int32), offsets[first]
    for feature in range(first, last):
        start, stop = index(pointers[columns[feature]]), index(pointers[columns[feature] + 1])
        for entry in range(start, stop):
            code = 1 if data is None else data[entry]
            if not code:
                continue
            level, row = index((offsets[feature] - flushed + code - 1) * size), index(rows[entry])
            if contexts == 1:
                table[level + keys[row, 0]] += weight_of(weights, row)
                continue
            prefetch(keys, rows[min(entry + index(KEYS_AHEAD), index(len(rows) - 1))] * contexts)
            for context in range(contexts):
                table[level + keys[row, context]] += weight_of(weights, row)
        # Several features go out together, so that whole cache lines of `counts` are written.
        if feature + 1 == last or offsets[feature + 2] - flushed > room:
            slots = offsets[feature + 1] - flushed
            for cell in range(size):
                out = counts[cell, flushed:]
                for slot in range(slots):
                    out[slot] = table[index(slot * size + cell)]
            for key in range(slots * size):
                table[key] = 0
            flushed += slots
