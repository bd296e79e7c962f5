"""Kernels that check, convert and transpose compressed sparse matrices."""

import numpy as np

from gpu_mifs._helpers.arrays import Array
from gpu_mifs.backends.cpu.jit import Scalar, index, kernel
from gpu_mifs.backends.cpu.vectors import (
    MASK_BITS,
    greater,
    lesser,
    lowest_bit,
    popcount,
    prefetch,
    prefetch_far,
)
from gpu_mifs.backends.cpu.windows import equal_mask, fall_mask, known_mask, less_mask, window_at

SURVEY_AHEAD, SCATTER_AHEAD = 384, 16  # entries that are prefetched
FAULTY = -1


@kernel
def survey(
    first: int, last: int, pointers: Array, indices: Array, size: int,
    values: Array | None, cells: Array | None, counts: Array | None,
) -> int:  # fmt: skip
    """Returns how often an index fails to rise within its line, or FAULTY if one is not from 0 to `size`.

    With `values`, a zero or a NaN is a fault too, and each entry is counted by its line's cell and its index.
    The checks then cost little, since they wait for memory while the count waits for the cache.
    """
    falls, checked, end = 0, pointers[first], pointers[last]
    for line in range(index(first), index(last)):
        start, stop = pointers[line], pointers[index(line + 1)]
        while checked < stop:
            window, own = window_at(indices, checked, end)
            faults = less_mask(indices, window, 0) | ~less_mask(indices, window, size)
            for ahead in range(SURVEY_AHEAD, SURVEY_AHEAD + MASK_BITS, 16):
                prefetch_far(indices, window + ahead)
            if values is not None:
                for ahead in range(SURVEY_AHEAD, SURVEY_AHEAD + MASK_BITS, 8):
                    prefetch_far(values, window + ahead)
                faults |= equal_mask(values, window, 0) | ~known_mask(values, window)
            if faults & own:
                return FAULTY
            falls += popcount(own & fall_mask(indices, window, indices[index(greater(window - 1, 0))]))
            checked += MASK_BITS
        if start < stop:
            falls -= indices[index(start)] <= indices[index(greater(start - 1, 0))]
        if counts is not None and cells is not None:
            cell = index(cells[line])
            for entry in range(index(start), index(stop)):
                counts[cell, index(indices[entry])] += 1
    return falls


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
def copy_runs(
    first: int,
    last: int,
    source: Array,
    starts: Array,
    lengths: Array,
    out: Array,
    out_starts: Array,
    add: Scalar,
) -> None:
    for run in range(first, last):
        part, target = source[starts[run] : starts[run] + lengths[run]], out[out_starts[run] :]
        for entry in range(len(part)):
            target[entry] = part[entry] + add


@kernel
def whole_codes(first: int, last: int, indices: Array, values: Array, codes: Array, columns: int) -> Array:
    """Writes these entries as codes. Returns each column's largest (1 at least), or none on a misfit."""
    largest, most = np.ones(columns, codes.dtype), np.iinfo(codes.dtype).max
    for start in range(first, last, 4096):
        part, out = values[start : lesser(start + 4096, last)], codes[start:]
        misfits = 0
        for entry in range(len(part)):
            value = part[entry]
            out[entry] = code = np.int32(value if (value >= 0) & (value <= most) else 0)
            misfits += code != value
        if misfits:
            return largest[:0]
        for place in range(start, start + len(part), MASK_BITS):
            window, others = window_at(codes, place, start + len(part))
            others &= ~equal_mask(codes, window, 1)  # most counts are 1, and need no visit
            while others:
                entry = index(window + lowest_bit(others))
                others &= others - np.uint64(1)
                largest[index(indices[entry])] = greater(largest[index(indices[entry])], codes[entry])
    return largest


@kernel
def recode(first: int, last: int, indices: Array, codes: Array, lookup: Array, offsets: Array) -> None:
    part, columns = codes[first:last], indices[first:last]
    for entry in range(len(part)):
        part[entry] = lookup[index(offsets[index(columns[entry])] + part[entry])]


@kernel
def find_entries(
    first: int, last: int, pointers: Array, indices: Array, wanted: Array, lengths: Array
) -> Array:
    """The entries of these lines whose index is `wanted`, and in `lengths` how many each line has."""
    entries, found = np.empty(pointers[last] - pointers[first] + 1, np.int64), index(0)
    for line in range(first, last):
        before = found
        for entry in range(index(pointers[line]), index(pointers[line + 1])):
            entries[found] = entry
            found += index(wanted[index(indices[entry])])
        lengths[line] = found - before
    return entries[:found]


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
            ahead = cursors[index(indices[index(lesser(entry + SCATTER_AHEAD, len(indices) - 1))])]
            prefetch(out_indices, ahead)
            place = index(cursors[other])
            cursors[other] += 1
            out_indices[place] = line
            if data is not None:
                prefetch(out_data, ahead)
                out_data[place] = data[index(entry)]
