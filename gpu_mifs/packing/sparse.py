"""Packs a sparse matrix without making it dense. The bin that holds zero becomes level 0."""

from dataclasses import replace

import numpy as np

from gpu_mifs._helpers.arrays import Array, code_dtype, ragged_sums, ranges, to_host
from gpu_mifs.backends.base import Backend
from gpu_mifs.binning.fitted import Cuts, FittedBins, Rule
from gpu_mifs.binning.spec import CUT_BETWEEN_VALUES, MDL, Spec
from gpu_mifs.binning.statistics import Columns
from gpu_mifs.counting.contexts import Contexts
from gpu_mifs.counting.layouts import Compressed, SparseCodes
from gpu_mifs.packing.blocks import Block
from gpu_mifs.packing.counted import pack_counts
from gpu_mifs.packing.dense import FEATURE_BYTES
from gpu_mifs.packing.fitting import fit_columns
from gpu_mifs.packing.sparse_blocks import SparseBlock
from gpu_mifs.packing.sparse_input import CleanMatrix
from gpu_mifs.packing.specs import PRESENCE, Specs


def may_be_counts(spec: Spec) -> bool:
    """Whether this rule can bin small whole numbers from one count of them."""
    return spec.rule not in ("presence", *CUT_BETWEEN_VALUES)


def pack_sparse(
    matrix: CleanMatrix, specs: Specs, classes: Contexts, borrow: bool
) -> tuple[list[Block], FittedBins]:
    """Bins and encodes a matrix. With `borrow`, the result may go on reading the matrix's indices."""
    backend, shape, spec = matrix.backend, matrix.container.shape, specs.common
    if (
        spec
        and may_be_counts(spec)
        and matrix.by_row
        and (counts := pack_counts(matrix, spec, classes, borrow))
    ):
        return [counts[0]], counts[1]
    matrix = matrix.without_zeros()
    if spec == PRESENCE and matrix.is_complete:
        codes = matrix.owned(borrow)._replace(data=None)
        layout = SparseCodes(codes, None, *shape) if matrix.by_row else SparseCodes(None, codes, *shape)
        block = SparseBlock.of_all(backend, classes, layout)
        block.class_counts = matrix.presence_counts
        return [block], FittedBins.of([(block.features, _presence_cuts(shape[1]))])
    by_column = backend.transpose(matrix.arrays, shape[1]) if matrix.by_row else matrix.owned(borrow)
    return _pack_columns(backend, by_column, specs, classes)


def _presence_cuts(features: int) -> Cuts:
    zeros, rules = np.zeros(features, np.int64), np.full(features, Rule.PRESENCE, np.uint8)
    return Cuts(zeros, np.arange(features + 1), rules, zeros, zeros, zeros, presence=True)


def _pack_columns(
    backend: Backend, by_column: Compressed, specs: Specs, classes: Contexts
) -> tuple[list[Block], FittedBins]:
    pointers, rows = to_host(by_column.pointers), classes.rows
    row_of_value = by_column.indices.astype(np.int32, copy=False) if specs.need_rows(classes) else None
    columns = Columns(by_column.data, pointers[:-1], pointers[1:], row_of_value)
    entries = columns.lengths + classes.size * (MDL in specs.distinct)  # it lists the zeros of each class
    batches = specs.batches(entries * columns.values.itemsize + FEATURE_BYTES // 4, backend.batch_bytes // 4)

    def fit(batch: tuple[Spec, Array]) -> tuple[Array, Cuts]:
        return batch[1], fit_columns(backend, columns.take(batch[1]), batch[0], classes, has_zeros=True)

    fits = list(backend.map(fit, batches))
    bins = FittedBins.of(fits)
    levels = bins.gather("levels")
    codes = backend.xp.empty(len(columns.values), code_dtype(int(levels.max())))
    list(backend.map(lambda fitted: _encode(backend, columns.take(fitted[0]), fitted[1], codes), fits))
    layout = SparseCodes(None, by_column._replace(data=codes), rows, len(levels))
    block = SparseBlock.of_all(backend, classes, layout, levels)
    known = (columns.values == columns.values).view(np.uint8) if bins.gather("missing").any() else None
    block.presence = SparseBlock.of_all(
        backend, classes, replace(layout, by_column=by_column._replace(data=known))
    )
    return [block], bins


def _encode(backend: Backend, columns: Columns, cuts: Cuts, codes: Array) -> None:
    """Writes the codes of stored values where the values lie, with the bin of zero moved to level 0."""
    backend.encode(columns, cuts, np.arange(len(columns.starts)), codes, columns.starts)
    zero_bins = ragged_sums(cuts.values < 0, cuts.offsets)
    if len(signed := np.flatnonzero(zero_bins)):
        xp = backend.xp
        entry, feature = ranges(xp.asarray(columns.starts[signed]), xp.asarray(columns.lengths[signed]), xp)
        bins, zero_bin = codes[entry], xp.asarray(zero_bins[signed])[feature]
        codes[entry] = (bins + (bins < zero_bin)) * (bins != zero_bin)
