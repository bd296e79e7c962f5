"""Chooses the kernel that counts a batch of codes fastest."""

from typing import Any

import numpy as np

from gpu_mifs._helpers.arrays import Array, code_dtype, offsets_of
from gpu_mifs.backends.cpu import (
    dense,
    encoding,
    sparse,
)
from gpu_mifs.backends.cpu.planning.columns import in_windows
from gpu_mifs.backends.cpu.planning.lines import structure_of
from gpu_mifs.backends.cpu.planning.threads import OnThreads, read_only
from gpu_mifs.backends.cpu.vectors import MASK_BITS, VECTOR_ROWS, VECTOR_WORDS
from gpu_mifs.binning.statistics import Columns
from gpu_mifs.counting.batch import Batch
from gpu_mifs.counting.contexts import Contexts
from gpu_mifs.counting.layouts import Compressed, DenseCodes, SparseCodes

TABLE_ROWS = 100  # that are counted in the time that a feature's table is cleared and written out
CODES_PER_STEP = 4  # bytes counted in about a nanosecond
NO_ORDER = np.empty(0, np.uint32)


class CountSteps(OnThreads):
    plane_pairs: int

    def make_planes(self, block: Batch[DenseCodes], classes: Contexts | None) -> tuple[Array, Array | None]:
        layout, rows = block.layout, NO_ORDER
        # With rows grouped by class, a cell's bits span only its class, and classes cost nothing more.
        if classes is not None and block.most_levels**2 * classes.size > 16 and not classes.is_grouped:
            rows = np.argsort(classes.cells[0].astype(code_dtype(classes.size)), kind="stable").astype(
                np.uint32
            )
        planes = _aligned_zeros(block.slot_count, layout.rows)
        self._run(
            encoding.make_planes,
            self._shares(len(block), len(block) * layout.rows / (1 if len(rows) else 8)),
            *in_windows(_codes_of(block)), block.slot_offsets, rows, planes,
        )  # fmt: skip
        return planes, rows if len(rows) else None

    def count_sparse(self, block: Batch[SparseCodes], contexts: Contexts) -> Array:
        counts = self._zero_counts(block, contexts)
        if len(contexts) == 1 and block.layout.by_row is not None:
            self._count_rows(block, self.by_row(block.layout), contexts, counts[0])
        else:
            self._count_columns(block, contexts, counts)
        return counts

    def count_dense(self, block: Batch[DenseCodes], contexts: Contexts) -> Array:
        counts, layout = self._zero_counts(block, contexts), block.layout
        codes, rows, offsets = read_only(layout.codes), layout.rows, block.slot_offsets
        grouped = layout.planes.order if layout.planes else None
        follows_classes = contexts.is_grouped or (grouped is not None and contexts.conditions > 1)
        spread = contexts.conditions if follows_classes else contexts.size
        # In passes over the rows: a cell costs a few vectors more than its span, and so does making a plane.
        passes = len(contexts) * (spread + contexts.size * 4 * VECTOR_ROWS / rows)
        pairs = block.slot_count * (passes + (0 if layout.planes else 4))
        byte_work = len(block) * len(contexts) * (rows + TABLE_ROWS)
        plane_work = (pairs / self.plane_pairs + 4 * len(contexts) + passes / 16) * rows
        if plane_work >= byte_work or codes.dtype != np.uint8 or contexts.weights:
            features = codes, block.columns, offsets, block.most_levels
            shares = self._shares(len(block), byte_work / CODES_PER_STEP)
            self._run(dense.count_codes, shares, *features, contexts.cells, contexts.units, counts)
            return counts
        planes = _aligned_zeros(len(contexts) * contexts.size, rows)
        spans = np.zeros((len(planes), 2), np.int64)
        spans[:, 0] = rows
        for place, cells in enumerate(contexts.cells):
            own = slice(place * contexts.size, (place + 1) * contexts.size)
            dense.cell_planes(cells, NO_ORDER if grouped is None else grouped, planes[own], spans[own])
        shares, out = (
            self._shares(len(block), plane_work / CODES_PER_STEP, offsets),
            counts.reshape(len(planes), -1),
        )
        if layout.planes:
            first_plane = layout.planes.first_plane[block.columns]
            self._run(
                dense.count_planes, shares, layout.planes.bits, first_plane, offsets, planes, spans, out
            )
        else:

            def with_room(*arguments: Any) -> None:
                tile = _aligned_zeros(block.most_levels - 1, (dense.TILE_VECTORS + 1) * VECTOR_ROWS)
                dense.count_through_planes(*arguments, tile)

            self._run(with_room, shares, *in_windows(_codes_of(block)), offsets, planes, spans, out)
        return counts

    def _count_rows(
        self, block: Batch[SparseCodes], matrix: Compressed, contexts: Contexts, counts: Array
    ) -> None:
        pointers, indices = structure_of(matrix)
        held = np.empty(0, np.int32) if contexts.held is None else contexts.held.astype(np.int32)
        rows, cells, before = sparse.group_rows(contexts.cells[0], held, contexts.size, pointers)
        if not len(rows):
            return
        shares = self._shares(len(rows), before[-1], before)
        arguments = (
            rows,
            pointers,
            indices,
            read_only(matrix.data),
            block.first_slots,
            cells,
            contexts.units,
            counts,
        )
        kernel = sparse.count_rows
        # Word counts are mostly 1. That repays counting by column first, where entries outnumber counters.
        is_whole = block.first_slots is None or len(block) == len(block.first_slots)
        if matrix.data is not None and before[-1] > max(4 * counts.size, MASK_BITS) and is_whole:
            sample = matrix.data[:: max(1, len(matrix.data) // 1000)]
            kernel = (
                sparse.count_mostly_ones if block.levels.min() > 1 and np.mean(sample == 1) > 0.7 else kernel
            )
        for (first, _), own in zip(shares, self._run(kernel, shares, *arguments), strict=True):
            counts[cells[first], : len(own)] += own

    def _count_columns(self, block: Batch[SparseCodes], contexts: Contexts, counts: Array) -> None:
        matrix, size = self.by_column(block.layout), len(contexts) * contexts.size
        keys = np.empty((block.layout.rows, len(contexts)), np.uint32 if size > 2**16 else code_dtype(size))
        np.add(
            contexts.cells.T, np.arange(0, size, contexts.size, dtype=np.int32), out=keys, casting="unsafe"
        )
        before = offsets_of(np.diff(matrix.pointers)[block.columns] * len(contexts) + 2 * block.levels * size)
        self._run(
            sparse.count_columns, self._shares(len(block), before[-1], before), *structure_of(matrix),
            read_only(matrix.data), block.columns, block.slot_offsets, block.most_levels, keys,
            contexts.units, counts.reshape(size, -1),
        )  # fmt: skip


def _codes_of(block: Batch[DenseCodes]) -> Columns:
    return Columns.of_matrix(block.layout.codes, block.layout.rows).take(block.columns)


def _aligned_zeros(planes: int, rows: int) -> Array:
    """Planes of whole vectors, each within one cache line."""
    words = -(-rows // VECTOR_ROWS) * VECTOR_WORDS
    memory = np.zeros(planes * words + VECTOR_WORDS, np.uint64)
    start = -memory.ctypes.data % (8 * VECTOR_WORDS) // 8
    return memory[start : start + planes * words].reshape(planes, words)
