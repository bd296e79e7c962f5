"""Kernels that count dense codes into `counts`, which is contexts by cells by slots."""

import numpy as np

from gpu_mifs.arrays import Array
from gpu_mifs.backends.cpu.encoding import fill_planes
from gpu_mifs.backends.cpu.jit import helper, index, kernel
from gpu_mifs.backends.cpu.vectors import MASK_BITS, VECTOR_WORDS, common_bits

COPIES = 4  # of a small table: a run of equal codes would otherwise wait on one counter
MOST_COPIED_CELLS = 2048


@kernel
def count_codes(
    first: int, last: int, codes: Array, columns: Array, offsets: Array, most_levels: int,
    cells: Array, counts: Array,
) -> None:  # fmt: skip
    contexts, size, _ = counts.shape
    rows = cells.shape[1]
    table = np.empty(max(most_levels * size, COPIES * MOST_COPIED_CELLS), np.int32)
    width = np.uint32(size)
    keys = np.empty(1024, np.uint32)
    for feature in range(first, last):
        levels = offsets[feature + 1] - offsets[feature] + 1
        stride = levels * size if levels * size <= min(MOST_COPIED_CELLS, rows // 64) else 0
        second, third, fourth = table[stride:], table[2 * stride :], table[3 * stride :]
        for context in range(contexts):
            for key in range(levels * size + (COPIES - 1) * stride):
                table[key] = 0
            for start in range(0, rows, len(keys)):
                part, part_cells = codes[columns[feature], start:], cells[context, start : start + len(keys)]
                for row in range(len(part_cells)):
                    keys[row] = np.uint32(part[row]) * width + np.uint32(part_cells[row])
                whole = len(part_cells) // COPIES
                for row in range(whole):
                    table[keys[COPIES * row]] += 1
                    second[keys[COPIES * row + 1]] += 1
                    third[keys[COPIES * row + 2]] += 1
                    fourth[keys[COPIES * row + 3]] += 1
                for row in range(whole * COPIES, len(part_cells)):
                    table[keys[row]] += 1
            if stride:
                for key in range(stride):
                    table[key] += second[key] + third[key] + fourth[key]
            for cell in range(size):
                out = counts[context, cell, offsets[feature] :]
                for slot in range(levels - 1):
                    out[slot] = table[index((slot + 1) * size + cell)]


@kernel
def cell_planes(cells: Array, order: Array, planes: Array, spans: Array) -> None:
    """A plane for each cell, and the span of vectors that holds its bits. Both come zeroed."""
    for row in range(len(cells)):
        cell = cells[order[row]] if len(order) else cells[row]
        planes[index(cell), row // MASK_BITS] |= np.uint64(1) << np.uint64(row % MASK_BITS)
    for cell in range(len(planes)):
        start, stop = 0, planes.shape[1]
        while start < stop and not planes[cell, start]:
            start += 1
        while start < stop and not planes[cell, stop - 1]:
            stop -= 1
        if start < stop:
            spans[cell, 0], spans[cell, 1] = start // VECTOR_WORDS, (stop - 1) // VECTOR_WORDS + 1


@helper
def _count_plane(planes: Array, plane: int, context: Array, spans: Array, counts: Array, slot: int) -> None:
    words = planes.shape[1]
    for cell in range(len(spans)):
        start, vectors = spans[cell, 0] * VECTOR_WORDS, spans[cell, 1] - spans[cell, 0]
        counts[cell, index(slot)] = common_bits(
            planes, plane * words + start, context, cell * words + start, vectors
        )


@kernel
def count_planes(
    first: int, last: int, planes: Array, first_plane: Array, offsets: Array,
    context: Array, spans: Array, counts: Array,
) -> None:  # fmt: skip
    """Here `counts` is the cells of all contexts by slots, and `context` has a plane for each of them."""
    for feature in range(first, last):
        for slot in range(offsets[feature], offsets[feature + 1]):
            _count_plane(planes, first_plane[feature] + slot - offsets[feature], context, spans, counts, slot)


@kernel
def count_through_planes(
    first: int, last: int, codes: Array, rows: int, columns: Array, offsets: Array, most_levels: int,
    context: Array, spans: Array, counts: Array,
) -> None:  # fmt: skip
    """As `count_planes`, making each feature's planes on the way."""
    planes = np.zeros((most_levels - 1, context.shape[1]), np.uint64)
    for feature in range(first, last):
        slots = offsets[feature + 1] - offsets[feature]
        fill_planes(codes[columns[feature], :rows], 1, planes[:slots])
        for plane in range(slots):
            _count_plane(planes, plane, context, spans, counts, offsets[feature] + plane)
