"""Kernels that check, encode, transpose and count compressed sparse matrices."""

import numpy as np

from gpu_mifs.arrays import Array
from gpu_mifs.backends.cpu.jit import index, kernel
from gpu_mifs.backends.cpu.vectors import prefetch

ROWS_AHEAD = 4  # rows grouped by cell lie far apart, where the processor cannot foresee them
PREFETCHED_ENTRIES = 256
ENTRIES_PER_LINE = 16


@kernel
def survey_indices(first: int, last: int, pointers: Array, indices: Array) -> tuple[int, int, int]:
    """The lowest and highest index in these lines, and how often an index fails to rise within one."""
    part = indices[pointers[first] : pointers[last]]
    if not len(part):
        return 0, 0, 0
    lowest, highest, falls = part[0], part[0], 0
    for entry in range(len(part) - 1):
        following = part[entry + 1]
        lowest, highest = min(lowest, following), max(highest, following)
        falls += following <= part[entry]
    for line in range(first, last):
        start = pointers[line]
        if pointers[first] < start < pointers[line + 1]:
            falls -= indices[start] <= indices[start - 1]
    return lowest, highest, falls


@kernel
def has_repeats(first: int, last: int, pointers: Array, indices: Array, size: int) -> bool:
    seen_in = np.zeros(size, np.int32)
    repeats = False
    for line in range(first, last):
        for other in indices[pointers[line] : pointers[line + 1]]:
            repeats |= seen_in[index(other)] == line + 1
            seen_in[index(other)] = line + 1
    return repeats


@kernel
def whole_codes(first: int, last: int, indices: Array, values: Array, codes: Array, columns: int) -> Array:
    """Writes these entries as codes. Returns each column's largest, or nothing if one has a fraction."""
    largest = np.zeros(columns, codes.dtype)
    for start in range(first, last, 4096):
        part, out, column = values[start : min(start + 4096, last)], codes[start:], indices[start:]
        fractions = 0
        for entry in range(len(part)):
            code = np.int32(part[entry])
            out[entry] = code
            fractions += code != part[entry]
        if fractions:
            return largest[:0]
        for entry in range(len(part)):
            largest[index(column[entry])] = max(largest[index(column[entry])], out[entry])
    return largest


@kernel
def recode(first: int, last: int, indices: Array, codes: Array, lookup: Array, offsets: Array) -> None:
    part, column = codes[first:last], indices[first:last]
    for entry in range(len(part)):
        part[entry] = lookup[index(offsets[index(column[entry])] + part[entry])]


@kernel
def line_lengths(first: int, last: int, pointers: Array, indices: Array, size: int) -> Array:
    lengths = np.zeros(size, np.int64)
    for other in indices[pointers[first] : pointers[last]]:
        lengths[index(other)] += 1
    return lengths


@kernel
def scatter(
    first: int, last: int, pointers: Array, indices: Array, data: Array | None,
    cursors: Array, out_indices: Array, out_data: Array,
) -> None:  # fmt: skip
    """Transposes these lines: each entry goes to the cursor of its index."""
    for line in range(first, last):
        for entry in range(pointers[line], pointers[line + 1]):
            other = index(indices[index(entry)])
            place = index(cursors[other])
            cursors[other] += 1
            out_indices[place] = line
            if data is not None:
                out_data[place] = data[index(entry)]


@kernel
def group_rows(cells: Array, size: int, pointers: Array) -> tuple[Array, Array]:
    """The rows that are not skipped, grouped by cell, and the entries before each of them."""
    cursors = np.zeros(size + 2, np.int64)
    for cell in cells:
        cursors[index(cell + 2)] += cell >= 0
    for cell in range(size):
        cursors[cell + 2] += cursors[cell + 1]
    rows, before = np.empty(cursors[-1], np.int32), np.zeros(cursors[-1] + 1, np.int64)
    for row in range(len(cells)):
        if cells[row] >= 0:
            place = index(cursors[index(cells[row] + 1)])
            cursors[index(cells[row] + 1)] += 1
            rows[place], before[place + index(1)] = row, pointers[row + 1] - pointers[row]
    for place in range(len(rows)):
        before[place + 1] += before[place]
    return rows, before


@kernel
def count_rows(
    first: int, last: int, rows: Array, pointers: Array, indices: Array, data: Array | None,
    first_slots: Array | None, cells: Array, counts: Array,
) -> Array:  # fmt: skip
    """Counts grouped rows into `counts` (cells by slots), one cell's stretch of it at a time.

    An earlier thread may be at work on the first cell, so that cell's counts are returned instead.
    """
    shared = cells[rows[first]] if first and cells[rows[first - 1]] == cells[rows[first]] else -1
    own = np.zeros(counts.shape[1] if shared >= 0 else 0, np.int32)
    for place in range(first, last):
        if place + 2 * ROWS_AHEAD < last:
            prefetch(pointers, rows[place + 2 * ROWS_AHEAD])
            prefetch(cells, rows[place + 2 * ROWS_AHEAD])
            start, stop = pointers[rows[place + ROWS_AHEAD]], pointers[rows[place + ROWS_AHEAD] + 1]
            for entry in range(
                start, min(stop + ENTRIES_PER_LINE, start + PREFETCHED_ENTRIES), ENTRIES_PER_LINE
            ):
                prefetch(indices, entry)
                if data is not None:
                    prefetch(data, entry)
        row = rows[place]
        table = own if cells[row] == shared else counts[cells[row]]
        for entry in range(index(pointers[row]), index(pointers[row + 1])):
            slot = np.int64(indices[entry])
            if first_slots is not None:
                slot = first_slots[index(slot)]
                if slot < 0:
                    continue
            if data is not None:
                if not data[entry]:
                    continue
                slot += data[entry] - 1
            table[index(slot)] += 1
    return own


@kernel
def count_columns(
    first: int, last: int, pointers: Array, rows: Array, data: Array | None, columns: Array,
    offsets: Array, most_levels: int, keys: Array, counts: Array,
) -> None:  # fmt: skip
    """`counts` is the cells of all contexts by slots, and keys[row] lists the row's cell in each context."""
    size, contexts = len(counts), keys.shape[1]
    table = np.zeros(most_levels * size, np.int32)
    for feature in range(first, last):
        for entry in range(index(pointers[columns[feature]]), index(pointers[columns[feature] + 1])):
            level = index(size if data is None else size * data[entry])
            row = index(rows[entry])
            if contexts == 1:
                table[level + keys[row, 0]] += 1
            else:
                for context in range(contexts):
                    table[level + keys[row, context]] += 1
        for slot in range(offsets[feature], offsets[feature + 1]):
            own = table[(slot - offsets[feature] + 1) * size :]
            for cell in range(size):
                counts[cell, index(slot)] = own[cell]
                own[cell] = 0
