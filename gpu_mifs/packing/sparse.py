"""Packs a sparse matrix without making it dense. The bin that holds zero becomes level 0."""

from dataclasses import replace

import numpy as np

from gpu_mifs._helpers.arrays import Array, code_dtype, ragged_sums, ranges, to_host
from gpu_mifs.backends.base import Backend
from gpu_mifs.binning.fitted import Cuts, Rule
from gpu_mifs.binning.rules import fit_cuts
from gpu_mifs.binning.spec import Spec
from gpu_mifs.binning.statistics import Columns, WithZeros
from gpu_mifs.counting.contexts import Contexts
from gpu_mifs.counting.layouts import Compressed, SparseCodes
from gpu_mifs.packing.dense import FEATURE_BYTES
from gpu_mifs.packing.pieces import Piece, Stored
from gpu_mifs.packing.sparse_counts import pack_counts
from gpu_mifs.packing.sparse_input import CleanMatrix
from gpu_mifs.packing.specs import PRESENCE, Specs


def pack_sparse(matrix: CleanMatrix, specs: Specs, classes: Contexts, borrow: bool) -> list[Piece]:
    """With `borrow`, the result may read the matrix's own indices, which must then not change."""
    rows, features = matrix.container.shape
    spec, everything = specs.common, np.arange(features)
    may_be_counts = spec is not None and spec.rule not in ("presence", "width") and matrix.by_row
    if spec and may_be_counts and (piece := pack_counts(matrix, spec, classes, borrow)):
        return [piece]
    matrix = matrix.without_zeros()
    if spec == PRESENCE and matrix.extent.known == len(matrix.values):
        layout = presence_codes(matrix, borrow)
        return [Piece(everything, presence_cuts(features), [Stored(layout, everything, everything)])]
    by_column = matrix.backend.transpose(matrix.arrays, features) if matrix.by_row else matrix.owned(borrow)
    return _pack_columns(matrix.backend, by_column, rows, specs)


def presence_codes(matrix: CleanMatrix, borrow: bool) -> SparseCodes:
    """Of a matrix with no stored zero and no NaN."""
    codes = matrix.owned(borrow)._replace(data=None)
    return SparseCodes(
        codes if matrix.by_row else None, None if matrix.by_row else codes, *matrix.container.shape
    )


def presence_cuts(features: int) -> Cuts:
    zeros, rules = np.zeros(features, np.int64), np.full(features, Rule.PRESENCE, np.uint8)
    return Cuts(zeros, np.arange(features + 1), rules, zeros, zeros, zeros, presence=True)


def columns_of(by_column: Compressed) -> Columns:
    pointers = to_host(by_column.pointers)
    return Columns(by_column.data, pointers[:-1], pointers[1:])


def _pack_columns(backend: Backend, by_column: Compressed, rows: int, specs: Specs) -> list[Piece]:
    columns = columns_of(by_column)
    groups = specs.batches(
        columns.lengths * columns.values.itemsize + FEATURE_BYTES // 4, backend.batch_bytes // 4
    )

    def fit(group: tuple[Spec, Array]) -> tuple[Array, Cuts]:
        own = columns.take(group[1])
        return group[1], fit_cuts(WithZeros(backend.statistics(own), rows - own.lengths), group[0], rows)

    fits = list(backend.map(fit, groups))
    layout = encode_columns(backend, by_column, rows, fits)
    return [Piece(features, cuts, [Stored(layout, features, features)]) for features, cuts in fits]


def encode_columns(
    backend: Backend, by_column: Compressed, rows: int, fits: list[tuple[Array, Cuts]]
) -> SparseCodes:
    columns = columns_of(by_column)
    codes = backend.xp.empty(len(columns.values), code_dtype(max(int(cuts.levels.max()) for _, cuts in fits)))

    def encode(fitted: tuple[Array, Cuts]) -> None:
        own, cuts = columns.take(fitted[0]), fitted[1]
        backend.encode(own, cuts, np.arange(len(own.starts)), codes, own.starts)
        zero_bins = ragged_sums(cuts.values < 0, cuts.offsets)
        if len(signed := np.flatnonzero(zero_bins)):
            xp = backend.xp
            entry, feature = ranges(xp.asarray(own.starts[signed]), xp.asarray(own.lengths[signed]), xp)
            bins, zero_bin = codes[entry], backend.xp.asarray(zero_bins[signed])[feature]
            codes[entry] = (bins + (bins < zero_bin)) * (bins != zero_bin)

    list(backend.map(encode, fits))
    layout = SparseCodes(None, by_column._replace(data=codes), rows, len(columns.starts))
    has_nan = any(cuts.missing.any() for _, cuts in fits)
    known = (columns.values == columns.values).view(np.uint8) if has_nan else None
    layout.presence = replace(layout, by_column=by_column._replace(data=known))
    return layout
