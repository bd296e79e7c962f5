"""Packs a sparse matrix without making it dense. The bin that holds zero becomes level 0."""

import numpy as np

from gpu_mifs.arrays import Array, code_dtype, offsets_of, ragged_sums, ranges, to_host
from gpu_mifs.backends.base import Backend
from gpu_mifs.binning.fitted import Cuts, Rule
from gpu_mifs.binning.rules import fit_cuts
from gpu_mifs.binning.spec import Spec
from gpu_mifs.binning.statistics import Columns, Runs, WithZeros
from gpu_mifs.counting.block import Block
from gpu_mifs.counting.contexts import Contexts
from gpu_mifs.counting.layouts import Compressed, SparseCodes
from gpu_mifs.packing.dense import FEATURE_BYTES
from gpu_mifs.packing.pieces import Piece, Stored
from gpu_mifs.packing.sparse_input import CleanMatrix
from gpu_mifs.packing.specs import PRESENCE, Specs


def pack_sparse(matrix: CleanMatrix, specs: Specs, borrow: bool) -> list[Piece]:
    """With `borrow`, the result may read the matrix's own indices, which must then not change."""
    rows, features = matrix.container.shape
    spec, everything = specs.common, np.arange(features)
    may_be_counts = spec is not None and spec.rule not in ("presence", "width") and matrix.by_row
    if spec and may_be_counts and (piece := _pack_counts(matrix, spec, borrow)):
        return [piece]
    matrix = matrix.without_zeros()
    if spec == PRESENCE and matrix.extent.known == len(matrix.values):
        layout = presence_codes(matrix, borrow)
        return [Piece(everything, presence_cuts(features), [Stored(layout, everything, everything)])]
    by_column = matrix.backend.transpose(matrix.arrays, features) if matrix.by_row else _owned(matrix, borrow)
    return _pack_columns(matrix.backend, by_column, rows, specs)


def presence_codes(matrix: CleanMatrix, borrow: bool) -> SparseCodes:
    """Of a matrix with no stored zero and no NaN."""
    codes = _owned(matrix, borrow)._replace(data=None)
    return SparseCodes(
        codes if matrix.by_row else None, None if matrix.by_row else codes, *matrix.container.shape
    )


def presence_cuts(features: int) -> Cuts:
    zeros, rules = np.zeros(features, np.int64), np.full(features, Rule.PRESENCE, np.uint8)
    return Cuts(zeros, np.arange(features + 1), rules, zeros, zeros, zeros, presence=True)


def _owned(matrix: CleanMatrix, borrow: bool) -> Compressed:
    pointers, indices, values = matrix.arrays
    return matrix.arrays if borrow else Compressed(pointers.copy(), indices.copy(), values)


def _pack_counts(matrix: CleanMatrix, spec: Spec, borrow: bool) -> Piece | None:
    """Small whole numbers, such as word counts, serve as codes: one count gives their order statistics."""
    backend, (rows, features) = matrix.backend, matrix.container.shape
    found = backend.whole_codes(matrix.arrays, features, np.uint8) or backend.whole_codes(
        matrix.arrays, features, np.uint16
    )
    if found is None or found[1].sum(dtype=np.int64) > min(len(matrix.values) + 16 * features, 2**30):
        return None
    by_row, levels = _owned(matrix, borrow)._replace(data=found[0]), found[1].astype(np.int64) + 1
    everything = np.arange(features)
    layout = SparseCodes(by_row, None, rows, features)
    block = Block(backend, layout, everything, everything, levels, np.zeros(features, np.int64))
    stored = to_host(backend.count(block, Contexts.single_class(backend.xp, rows))[0, 0])

    offsets = offsets_of(levels)
    counts, above_zero = np.empty(offsets[-1], np.int64), np.ones(offsets[-1], bool)
    above_zero[offsets[:-1]] = False
    counts[above_zero], counts[offsets[:-1]] = stored, rows - ragged_sums(stored, block.slot_offsets)
    first = np.repeat(offsets[:-1], levels)
    whole = np.arange(offsets[-1]) - first
    values = whole.astype(matrix.values.dtype) if matrix.values.dtype.kind == "f" else whole
    cuts = fit_cuts(Runs(values, counts, offsets).where(counts > 0), spec, rows)
    if cuts.levels.max() > np.iinfo(found[0].dtype).max + 1:
        return None
    places = np.repeat(offsets[:-1], np.diff(cuts.offsets)) + cuts.values.astype(np.int64)
    below = offsets_of(np.bincount(places, minlength=offsets[-1]))
    if ((lookup := below[:-1] - below[first]) != whole).any():
        backend.recode(by_row, lookup.astype(found[0].dtype), offsets.astype(np.int32))
    return Piece(everything, cuts, [Stored(layout, everything, everything)])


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
    return SparseCodes(None, by_column._replace(data=codes), rows, len(columns.starts))
