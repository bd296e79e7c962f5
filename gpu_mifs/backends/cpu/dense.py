"""Kernels that count dense codes into `counts`, which is contexts by cells by slots."""

import numpy as np

from gpu_mifs._helpers.arrays import Array
from gpu_mifs.backends.cpu.encoding import fill_planes
from gpu_mifs.backends.cpu.jit import helper, index, kernel, weight_of
from gpu_mifs.backends.cpu.vectors import MASK_BITS, VECTOR_ROWS, VECTOR_WORDS, common_bits, greater, lesser

COPIES = 4  # of a small table: a run of equal codes would otherwise wait on one counter
MOST_COPIED_CELLS = 2048
TILE_VECTORS = 48  # of each of a feature's planes, which then fit the first-level cache together
STRETCH_BYTES = 2**18


@kernel
def count_codes(
    first: int, last: int, codes: Array, columns: Array, offsets: Array, most_levels: int,
    cells: Array, weights: Array | None, counts: Array,
) -> None:  # fmt: skip
    """Two features with few levels share one table, which halves the increments. Its margins are theirs."""
    contexts, size, _ = counts.shape
    rows = cells.shape[1]
    table = np.empty(greater(most_levels * size, COPIES * MOST_COPIED_CELLS), np.int32)
    width, small = np.uint32(size), lesser(rows // 16, MOST_COPIED_CELLS)
    keys = np.empty(1024, np.uint32)
    while first < last:
        levels, other = offsets[first + 1] - offsets[first] + 1, lesser(first + 1, last - 1)
        other_levels = offsets[other + 1] - offsets[other] + 1
        if other == first or levels * other_levels > small // size:
            other, other_levels = first, 1
        used = levels * other_levels * size
        stride, other_width = used if used <= small else 0, np.uint32(levels * size)
        second, third, fourth = table[stride:], table[2 * stride :], table[3 * stride :]
        for context in range(contexts):
            for key in range(used + (COPIES - 1) * stride):
                table[key] = 0
            for start in range(0, rows, len(keys)):
                part, other_part = codes[columns[first], start:], codes[columns[other], start:]
                part_cells = cells[context, start : start + len(keys)]
                if other == first:
                    for row in range(len(part_cells)):
                        keys[row] = np.uint32(part[row]) * width + np.uint32(part_cells[row])
                else:  # in 16 bits, which multiply faster
                    for row in range(len(part_cells)):
                        keys[row] = np.uint16(
                            part[row] * width + part_cells[row] + other_part[row] * other_width
                        )
                whole = len(part_cells) // COPIES
                for row in range(whole):
                    table[keys[COPIES * row]] += weight_of(weights, start + COPIES * row)
                    second[keys[COPIES * row + 1]] += weight_of(weights, start + COPIES * row + 1)
                    third[keys[COPIES * row + 2]] += weight_of(weights, start + COPIES * row + 2)
                    fourth[keys[COPIES * row + 3]] += weight_of(weights, start + COPIES * row + 3)
                for row in range(whole * COPIES, len(part_cells)):
                    table[keys[row]] += weight_of(weights, start + row)
            for key in range(stride):
                table[key] += second[key] + third[key] + fourth[key]
            for level in range(1, other_levels):
                for key in range(levels * size):
                    count = table[index(level * levels * size + key)]
                    table[key] += count
                    counts[context, key % size, offsets[other] + level - 1] += count
            for cell in range(size):
                out = counts[context, cell, offsets[first] :]
                for slot in range(levels - 1):
                    out[slot] = table[index((slot + 1) * size + cell)]
        first = other + 1


@kernel
def cell_planes(cells: Array, order: Array, planes: Array, spans: Array) -> None:
    """A plane for each cell, which comes zeroed, and the span of vectors that holds its bits.

    Each span comes empty, with its start past the last vector.
    """
    for row in range(index(len(cells))):
        cell = index(cells[order[row] if len(order) else row])
        planes[cell, row >> index(6)] |= index(1) << (row & index(MASK_BITS - 1))
        vector = np.int64(row // index(VECTOR_ROWS))
        spans[cell, 0], spans[cell, 1] = lesser(spans[cell, 0], vector), vector + 1


@helper
def _count_tile(
    planes: Array, origin: int, tile: int, context: Array, spans: Array, counts: Array, slots: tuple[int, int]
) -> None:
    """Adds a feature's counts in the vectors from `tile` on. Its first plane would start at word `origin`."""
    for cell in range(len(spans)):
        start, stop = greater(spans[cell, 0], tile), lesser(spans[cell, 1], tile + TILE_VECTORS)
        own, theirs = origin + start * VECTOR_WORDS, cell * context.shape[1] + start * VECTOR_WORDS
        for slot in range(slots[0], slots[1] if start < stop else 0):
            counts[cell, index(slot)] += common_bits(planes, own, context, theirs, stop - start)
            own += planes.shape[1]


@kernel
def count_planes(
    first: int, last: int, planes: Array, first_plane: Array, offsets: Array,
    context: Array, spans: Array, counts: Array,
) -> None:  # fmt: skip
    """Here `counts` is the cells of all contexts by slots, and `context` has a plane for each of them."""
    for feature in range(first, last):
        origin, slots = first_plane[feature] * planes.shape[1], (offsets[feature], offsets[feature + 1])
        for tile in range(0, context.shape[1] // VECTOR_WORDS, TILE_VECTORS):
            _count_tile(planes, origin, tile, context, spans, counts, slots)


@kernel
def count_through_planes(
    first: int, last: int, codes: Array, starts: Array, stops: Array, offsets: Array,
    context: Array, spans: Array, counts: Array, planes: Array,
) -> None:  # fmt: skip
    """As `count_planes`, making a tile of `planes` at a time. Past the last row, the context's bits are 0."""
    # A stretch of the context stays in the second-level cache while all features pass it.
    stretch = greater(STRETCH_BYTES // (len(spans) * TILE_VECTORS * VECTOR_WORDS * 8), 1) * TILE_VECTORS
    vectors, passed = context.shape[1] // VECTOR_WORDS, 0
    while passed < vectors:
        for feature in range(index(first), index(last)):
            slots = offsets[feature], offsets[index(feature + 1)]
            for tile in range(passed, lesser(passed + stretch, vectors), TILE_VECTORS):
                start = starts[feature] + tile * VECTOR_ROWS
                stop = lesser(start + TILE_VECTORS * VECTOR_ROWS, stops[feature])
                fill_planes(codes, start, stop, planes, np.int64(0), slots[1] - slots[0])
                _count_tile(planes, -tile * VECTOR_WORDS, tile, context, spans, counts, slots)
        passed += stretch
