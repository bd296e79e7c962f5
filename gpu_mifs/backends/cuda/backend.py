"""Allocates for the kernels and launches them."""

import math
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from gpu_mifs._helpers.arrays import (
    Array,
    ArrayModule,
    batches_within,
    copy_to_start,
    offsets_of,
    on_device,
    ranges,
    value_dtype,
)
from gpu_mifs.backends.base import MOST_TALLIED
from gpu_mifs.backends.cuda import plans
from gpu_mifs.backends.cuda.keys import values_of_keys
from gpu_mifs.backends.cuda.launch import signatures
from gpu_mifs.backends.cuda.lines import Lines
from gpu_mifs.backends.cuda.plans import DIGITS, THREADS, WARP, blocks_for, row_tiles
from gpu_mifs.backends.cuda.steps import Steps
from gpu_mifs.backends.cuda.streams import Streams
from gpu_mifs.binning.fitted import Cuts
from gpu_mifs.binning.statistics import Columns, Extent, Ranked, Runs
from gpu_mifs.counting.batch import Batch
from gpu_mifs.counting.contexts import Contexts
from gpu_mifs.counting.expectation import DEVIATIONS, MARGIN, SERIES_FROM_MEAN
from gpu_mifs.counting.layouts import BitPlanes, Compressed, DenseCodes, SparseCodes
from gpu_mifs.counting.norms import MAX_GROWTH, Norms
from gpu_mifs.counting.pair_tables import ByRow, Margins, PairTerms
from gpu_mifs.counting.tables import Tables
from gpu_mifs.counting.terms import Terms


class CudaBackend(Lines, Steps):
    name = "cuda"
    table_bytes = 2**28
    batch_bytes = 2**30
    batch_codes = 2**38
    codes_per_call = 2**28
    prunes_gains = False  # its kernel passes over those gains, and pruning would take a dozen launches
    row_alignment = plans.DENSE_ROWS
    most_plane_levels = 3  # popcount runs at a fraction of the speed of other instructions
    pair_cells = 2**26
    pair_nanoseconds = (0.001, 0.01, 0.005)  # not measured: from an H100's rates of popcounts and atomics
    shared_counters = plans.SHARED_COUNTERS

    def __init__(self, xp: ArrayModule) -> None:
        super().__init__(xp)
        self.streams = Streams(xp)

    def describe(self) -> str:
        device = self.xp.cuda.Device()
        name = self.xp.cuda.runtime.getDeviceProperties(device.id)["name"].decode()
        runtime = self.xp.cuda.runtime
        driver, own = (
            f"{version // 1000}.{version % 1000 // 10}"
            for version in (runtime.driverGetVersion(), runtime.runtimeGetVersion())
        )
        return f"{name}, {device.mem_info[0] / 2**30:.1f} GiB free, CUDA {own}, driver for CUDA {driver}"

    def kernels_run(self) -> dict[str, bool]:
        return {name: self.launch.launches[name] > 0 for name in signatures()}

    def free_bytes(self) -> int:
        return self.xp.cuda.Device().mem_info[0] + self.xp.get_default_memory_pool().free_bytes()

    def map[Item, Result](
        self, function: Callable[[Item], Result], items: Sequence[Item]
    ) -> Iterable[Result]:
        return self.streams.map(function, items)

    def upload(self, array: Array) -> Array:
        if on_device(array):
            return array
        # CuPy has no long double, and only the native byte order.
        dtype = np.float64 if array.dtype.itemsize > 8 else array.dtype.newbyteorder("=")
        return self.streams.upload(array.astype(dtype, copy=False))

    def staged(self, matrix: Array) -> Array:
        # Cutting a row-major matrix into columns on the host is slower than the copy itself.
        whole = not matrix.flags.f_contiguous and matrix.nbytes <= 8 * self.batch_bytes
        return self.upload(matrix) if whole else matrix

    def can_borrow(self, matrix: Array) -> bool:
        aligned = on_device(matrix) and matrix.data.ptr % 16 == 0 and len(matrix) % self.row_alignment == 0
        return aligned and matrix.flags.f_contiguous

    def load_columns(self, matrix: Array, batch: slice, out: Array | None = None) -> Array:
        if not on_device(matrix):
            matrix, batch = self.upload(matrix[:, batch]), slice(0, batch.stop - batch.start)
        if matrix.flags.f_contiguous or not matrix.flags.c_contiguous:
            return super().load_columns(matrix, batch, out)
        (rows, columns), width, bits = matrix.shape, batch.stop - batch.start, f"u{matrix.itemsize}"
        target = self.xp.empty((width, rows), matrix.dtype) if out is None else out
        tiles = blocks_for(rows, plans.TRANSPOSE_TILE) * blocks_for(width, plans.TRANSPOSE_TILE)
        source = matrix.view(bits), rows, columns, batch.start, width
        self.launch(
            "transpose", (tiles,), plans.TRANSPOSE_THREADS, *source, target.view(bits), target.shape[1]
        )
        return target.astype(value_dtype(matrix.dtype), copy=False)

    def _pieces(self, starts: Array, stops: Array, weight: int = 1) -> Array:
        return self.xp.asarray(plans.pieces(starts, stops, self.blocks, weight))

    def _in_pieces(self, columns: Columns) -> tuple[tuple[int], tuple[Array | None, ...]]:
        """Returns a grid, and the first arguments of a kernel: the values, the pieces and the weights."""
        pieces = self._pieces(columns.starts, columns.stops)
        weights: tuple[Array | None, ...] = None, None, None
        if columns.weights is not None:
            weights = columns.weights, columns.rows, self.xp.asarray(columns.starts)
        return (len(pieces),), (columns.values, pieces, *weights)

    def extent(self, columns: Columns) -> Extent:
        (grid, values), dtype = self._in_pieces(columns), columns.values.dtype
        extents = self.xp.zeros((len(columns.starts), 4), np.uint64)
        self.launch("extent", grid, THREADS, *values, extents)
        known, negative, inverted_lowest, highest = extents.get().T
        ends = values_of_keys(~inverted_lowest, dtype), values_of_keys(highest, dtype)
        return Extent(known.astype(np.int64), negative.astype(np.int64), *ends)

    def tally(self, columns: Columns, limit: int, with_fractions: int) -> Runs | None:
        if limit > MOST_TALLIED:
            return None
        xp, features, slots = self.xp, len(columns.starts), 2 << limit.bit_length()
        grid, values = self._in_pieces(columns)
        keys = xp.empty((features, slots + 1), np.uint64)
        keys.data.memset_async(0xFF, keys.nbytes)
        counts, overflowed = xp.zeros(keys.shape, np.uint32), xp.zeros(features, np.int32)
        self.launch("tally", grid, THREADS, *values, slots, keys, counts, overflowed)
        tallied = np.flatnonzero(overflowed.get() == 0)
        own = slice(tallied[0], tallied[-1] + 1) if len(tallied) else slice(0, 0)
        keys, counts = (array[own].get()[tallied - own.start] for array in (keys, counts))
        place, slot = np.nonzero(counts)
        keys, counts, feature = keys[place, slot], counts[place, slot], tallied[place]
        order, offsets = np.lexsort((keys, feature)), offsets_of(np.bincount(feature, minlength=features))
        values = values_of_keys(keys[order], columns.values.dtype)
        return Runs(values, counts[order].astype(np.int64), offsets).distinct(limit)

    def select(self, columns: Columns, ranks: Array) -> Ranked | None:
        if ranks.shape[1] > plans.MOST_RANKS:
            return None
        batches = batches_within(np.full(len(ranks), ranks.shape[1] * DIGITS * 4), self.table_bytes)
        parts = [self._radix_select(columns.take(batch), ranks[batch]) for batch in batches]
        return Ranked(*map(np.concatenate, zip(*parts, strict=True)))

    def _radix_select(self, columns: Columns, ranks: Array) -> Ranked:
        xp, dtype, count = self.xp, columns.values.dtype, ranks.shape[1]
        (grid, values), wanted = self._in_pieces(columns), xp.asarray(np.ascontiguousarray(ranks, np.int64))
        prefixes, longer = xp.zeros(ranks.shape, np.uint64), xp.empty(ranks.shape, np.uint64)
        below, equal = xp.zeros(ranks.shape, np.int64), xp.empty(ranks.shape, np.int64)
        for shift in range(8 * dtype.itemsize - 8, -1, -8):
            histograms = xp.zeros((ranks.size, DIGITS), np.uint32)
            self.launch(
                "count_digits", grid, THREADS, *values, prefixes, count, shift, histograms,
                shared=4 * count * DIGITS,
            )  # fmt: skip
            self.launch(
                "choose_digits", (blocks_for(ranks.size),), THREADS,
                histograms, wanted, ranks.size, count, prefixes, longer, below, equal,
            )  # fmt: skip
            prefixes, longer = longer, prefixes
        return Ranked(values_of_keys(prefixes.get(), dtype), below.get(), equal.get())

    def encode(self, columns: Columns, cuts: Cuts, which: Array, out: Array, out_starts: Array) -> None:
        xp, columns = self.xp, columns.take(which)
        pieces = self._pieces(columns.starts, columns.stops)
        edges = xp.asarray(cuts.comparable(columns.values.dtype))
        plan = np.stack(
            [cuts.offsets[which], np.diff(cuts.offsets)[which], out_starts - columns.starts], axis=1
        )
        self.launch(
            "encode",
            (len(pieces),),
            plans.ENCODE_THREADS,
            columns.values,
            pieces,
            edges,
            xp.asarray(plan),
            cuts.presence,
            out,
        )

    def make_planes(self, block: Batch[DenseCodes], classes: Contexts | None) -> tuple[Array, Array | None]:
        codes, rows = block.layout.codes, block.layout.rows
        planes = self.xp.empty((block.slot_count, plans.plane_words(rows)), np.uint32)
        self.launch(
            "make_planes", (len(block), row_tiles(len(block), rows, 4 * THREADS, self.blocks)), THREADS,
            codes, codes.shape[1], rows, block.backend_columns, block.slots.offsets, planes.shape[1], planes,
        )  # fmt: skip
        return planes, None

    def count_dense(self, block: Batch[DenseCodes], contexts: Contexts) -> Array:
        counts, planes = self._zero_counts(block, contexts), block.layout.planes
        if counts.size and planes and len(contexts) == 1 and contexts.size <= plans.MOST_PLANE_CELLS:
            self._count_planes(block, planes, contexts, counts)
        elif counts.size:
            self._count_codes(block, block.layout, contexts, counts)
        return counts

    def likely_levels(self, layout: DenseCodes) -> int | None:
        starts = np.arange(layout.columns) * layout.codes.shape[1]
        sample = Columns(layout.codes.reshape(-1), starts, starts + min(layout.rows, plans.SAMPLED_ROWS))
        return 1 << max(int(self.extent(sample).highest.max()), 1).bit_length()

    def count_if_within(self, block: Batch[DenseCodes], classes: Contexts) -> Array | None:
        if block.most_levels * classes.size > self.shared_counters:
            return None
        counts, beyond = self._zero_counts(block, classes), self.xp.zeros(1, np.uint32)
        self._count_codes(block, block.layout, classes, counts, beyond)
        return None if beyond.get()[0] else counts[0]

    def count_sparse(self, block: Batch[SparseCodes], contexts: Contexts) -> Array:
        counts = self._zero_counts(block, contexts)
        if counts.size and len(contexts) == 1 and block.layout.by_row is not None:
            self._count_rows(block, self.by_row(block.layout), contexts, counts)
        elif counts.size:
            self._count_columns(block, contexts, counts)
        return counts

    def count_moved(self, block: Batch[SparseCodes], contexts: Contexts, parent_counts: Array) -> Array:
        counts = self._zero_counts(block, contexts)
        copy_to_start(counts, self.xp.ascontiguousarray(parent_counts))
        self._count_rows(block, self.by_row(block.layout), contexts, counts, len(parent_counts))
        return counts

    def _count_planes(
        self, block: Batch[DenseCodes], planes: BitPlanes, contexts: Contexts, counts: Array
    ) -> None:
        cells = (contexts.layout or self._lay_out(contexts, None, None, None, contexts.size)).planes
        assert cells is not None
        plane_of_slot = self.xp.asarray(ranges(planes.first_plane[block.columns], block.levels - 1)[0])
        slots, words = block.slot_count, cells.shape[1]
        grid = slots, row_tiles(slots, words, 16 * THREADS, self.blocks)
        self.launch(
            "count_planes", grid, THREADS, planes.bits, plane_of_slot, words, cells, contexts.size, counts
        )

    def _count_codes(
        self,
        block: Batch[DenseCodes],
        layout: DenseCodes,
        contexts: Contexts,
        counts: Array,
        beyond: Array | None = None,
    ) -> None:
        rows, stride, size = layout.rows, layout.codes.shape[1], contexts.size
        if (cells := contexts.layout and contexts.layout.as_bytes) is None:
            cells = self.xp.empty((len(contexts), stride), np.uint8 if size <= 256 else np.int32)
            cells[:, :rows] = contexts.cells
        arguments = (
            layout.codes,
            stride,
            rows,
            block.backend_columns,
            block.slots.offsets,
            len(block),
            cells,
            size,
        )
        table_cells = block.most_levels * size
        plan, units = plans.shared_tables(table_cells, rows, self.shared_counters), contexts.units
        if plan is None or (units is not None and layout.codes.dtype != np.uint8):
            tiles = row_tiles(len(block) * len(contexts), rows, 4 * THREADS, self.blocks)
            self.launch(
                "count_dense_global", (len(block), tiles, len(contexts)), THREADS, *arguments, units, counts
            )
            return
        groups, counters = blocks_for(len(block), plan.group), table_cells * plan.copies
        least_rows = max(plans.DENSE_THREADS * plans.DENSE_ROWS, 8 * counters)
        grid = groups, row_tiles(groups * len(contexts), rows, least_rows, self.blocks), len(contexts)
        threads = min(plans.DENSE_THREADS, blocks_for(rows, WARP * plans.DENSE_ROWS) * WARP)
        name, weights = ("count_dense", ()) if units is None else ("count_dense_weighted", (units,))
        self.launch(
            name, grid, threads, *arguments, *weights, plan.group, table_cells, plan.copies, counts, beyond,
            shared=4 * plan.group * counters,
        )  # fmt: skip

    def _count_rows(
        self,
        block: Batch[SparseCodes],
        matrix: Compressed,
        contexts: Contexts,
        counts: Array,
        parent_cells: int = 0,
    ) -> None:
        rows, held = (
            contexts.cells.shape[1],
            None if contexts.held is None else contexts.held.astype(np.int32, copy=False),
        )
        self.launch(
            "count_rows", (blocks_for(rows * WARP),), THREADS, matrix.pointers, matrix.indices,
            matrix.data, block.first_slots, held, contexts.units,
            contexts.cells, rows, block.slot_count, parent_cells, counts,
        )  # fmt: skip

    def _count_columns(self, block: Batch[SparseCodes], contexts: Contexts, counts: Array) -> None:
        xp, matrix, size = self.xp, self.by_column(block.layout), len(contexts) * contexts.size
        pointers = block.layout.column_starts
        pieces = self._pieces(pointers[block.columns], pointers[block.columns + 1], len(contexts))
        keys = contexts.cells
        if len(contexts) > 1:
            keys = xp.ascontiguousarray(keys.T + xp.arange(0, size, contexts.size, dtype=np.int32))
        room = min((block.most_levels - 1) * size, self.shared_counters)
        self.launch(
            "count_columns", (len(pieces),), THREADS // 2, pieces, matrix.indices,
            matrix.data, contexts.units,
            block.slots.offsets, keys, len(contexts), size, block.slot_count, room, counts, shared=4 * room,
        )  # fmt: skip

    def term_sums(self, tables: Tables, terms: Terms) -> tuple[Array, Array]:
        grid, teams = self._teams(tables)
        sums = self.xp.empty((2, len(tables.counts), len(tables.slots.ends)), np.int64)
        self.launch("sum_terms", grid, THREADS, *teams, terms.table, len(terms.table), terms.scale, sums)
        return sums[0], sums[1]

    def merged_slots(self, counts: Array, target: Array, slots: int) -> Array:
        merged, target = (
            self.xp.zeros((len(counts), slots), np.int32),
            self.xp.asarray(target.astype(np.int32)),
        )
        self.launch(
            "merge_slots",
            (blocks_for(counts.size),),
            THREADS,
            counts,
            counts.size,
            target,
            len(target),
            slots,
            merged,
        )
        return merged

    def top_classes(
        self, counts: Array, terms: Terms, slot_rows: Array, class_logs: Array
    ) -> tuple[Array, Array]:
        found = self.xp.empty((2, len(slot_rows)), np.int32)
        self.launch(
            "top_classes", (blocks_for(len(slot_rows)),), THREADS,
            counts, *counts.shape, slot_rows, class_logs,
            terms.table, len(terms.table), terms.scale, found,
        )  # fmt: skip
        top, rows = found.get()
        return top, rows

    def norms(self, tables: Tables, order: float, side: str) -> Norms:
        grid, teams = self._teams(tables)
        shape = len(tables.counts), len(tables.slots.ends)
        norms = Norms(self.xp.empty(shape, np.int64), self.xp.empty(shape), self.xp.empty(shape))
        self.launch(
            "sum_norms", grid, THREADS, *teams,
            order, order == math.inf, side == "class", MAX_GROWTH, *norms,
        )  # fmt: skip
        return norms

    def count_plane_pairs(self, left: Array, right: Array, class_words: Array) -> Array:
        (lefts, rights), classes = (left.shape[1], right.shape[1]), len(class_words) - 1
        counts = self.xp.empty((lefts, classes, rights), np.int32)
        grid = blocks_for(rights, plans.PAIR_SLOTS), blocks_for(lefts, plans.PAIR_SLOTS)
        self.launch(
            "count_plane_pairs",
            grid,
            plans.PAIR_THREADS,
            left,
            lefts,
            right,
            rights,
            class_words,
            classes,
            counts,
        )
        return counts

    def count_listed_pairs(
        self, cells: Array, rows: Array, right: ByRow, shape: tuple[int, int, int]
    ) -> Array:
        counts, grid = self.xp.zeros(shape, np.int32), (blocks_for(len(rows) * WARP),)
        self.launch("count_listed_pairs", grid, THREADS, cells, rows, len(rows), *right, shape[2], counts)
        return counts

    def pair_terms(self, counts: Array, left: Margins, right: Margins, terms: PairTerms) -> Array:
        sums, (left_slots, classes, right_slots) = (
            self.xp.empty((left.features, right.features), np.int64),
            counts.shape,
        )
        self.launch(
            "pair_terms", (blocks_for(sums.size),), THREADS, counts, classes,
            left.slots, left.features, left_slots,
            right.slots, right.features, right_slots, *terms, sums,
        )  # fmt: skip
        return sums

    def expected_terms(self, a: Array, b: Array, n: Array) -> Array:
        terms, limits = self.xp.empty(len(a)), (SERIES_FROM_MEAN, DEVIATIONS, MARGIN)
        margins = self.xp.asarray(np.stack([a, b, n]))
        self.launch("expected_terms", (blocks_for(len(a)),), THREADS, margins, len(a), *limits, terms)
        return terms.get()
