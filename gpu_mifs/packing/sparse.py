"""Packs a sparse matrix without making it dense. The bin that holds zero becomes level 0."""

from typing import Any

import numpy as np

from gpu_mifs.arrays import Array, batches_within, code_dtype, offsets_of, ragged_sums, ranges, to_host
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
    pointers, indices, values = matrix.arrays
    arrays = matrix.arrays if borrow else Compressed(pointers.copy(), indices.copy(), values)
    known, _, lowest, highest = matrix.extent
    complete, everything = known == len(matrix.values), np.arange(features)
    if specs.common == PRESENCE and complete:
        codes, zeros = arrays._replace(data=None), np.zeros(features, np.int64)
        layout = SparseCodes(*((codes, None) if matrix.by_row else (None, codes)), rows, features)
        rules = np.full(features, Rule.PRESENCE, np.uint8)
        cuts = Cuts(zeros, np.arange(features + 1), rules, zeros, zeros, zeros, presence=True)
        return [Piece(everything, cuts, [Stored(layout, everything, everything)])]
    if specs.common and complete and matrix.by_row and 0 < lowest <= highest < 2**16:
        if piece := _pack_counts(
            matrix.backend, arrays, (rows, features), code_dtype(int(highest) + 1), specs.common
        ):
            return [piece]
    by_column = matrix.backend.transpose(matrix.arrays, features) if matrix.by_row else arrays
    return _pack_columns(matrix.backend, by_column, rows, specs)


def _pack_counts(
    backend: Backend, by_row: Compressed, shape: tuple[int, int], dtype: Any, spec: Spec
) -> Piece | None:
    """Small whole numbers, such as word counts, serve as codes: one count gives all their order statistics."""
    (rows, features), xp = shape, backend.xp
    found = None if spec.rule == "width" else backend.whole_codes(by_row, features, dtype)
    if found is None or found[1].sum(dtype=np.int64) > len(by_row.indices) + 16 * features:
        return None
    by_row, levels, everything = (
        by_row._replace(data=found[0]),
        found[1].astype(np.int64) + 1,
        np.arange(features),
    )
    layout = SparseCodes(by_row, None, rows, features)
    block = Block(backend, layout, everything, everything, levels, np.zeros(features, np.int64))
    stored = to_host(backend.count(block, Contexts.of(xp, xp.zeros(rows, np.int32), 1))[0, 0])

    offsets = offsets_of(levels)
    counts, above_zero = np.empty(offsets[-1], np.int64), np.ones(offsets[-1], bool)
    above_zero[offsets[:-1]] = False
    counts[above_zero], counts[offsets[:-1]] = stored, rows - ragged_sums(stored, block.slot_offsets)
    first = np.repeat(offsets[:-1], levels)
    cuts = fit_cuts(Runs(np.arange(offsets[-1]) - first, counts, offsets).where(counts > 0), spec, rows)

    lengths = np.diff(cuts.offsets)
    if (lengths < levels - 1).any():
        is_cut = np.zeros(offsets[-1], bool)
        is_cut[np.repeat(offsets[:-1], lengths) + cuts.values] = True
        below = offsets_of(is_cut)
        backend.recode(by_row, (below[:-1] - below[first]).astype(dtype), offsets)
    return Piece(everything, cuts, [Stored(layout, everything, everything)])


def _pack_columns(backend: Backend, by_column: Compressed, rows: int, specs: Specs) -> list[Piece]:
    pointers, values = to_host(by_column.pointers), by_column.data
    assert values is not None
    columns, everything = Columns(values, pointers[:-1], pointers[1:]), np.arange(len(pointers) - 1)
    batches = batches_within(columns.lengths * values.itemsize + FEATURE_BYTES // 4, backend.batch_bytes // 2)
    groups = [
        (spec, places + batch.start) for batch in batches for spec, places in specs.groups(everything[batch])
    ]

    def fit(group: tuple[Spec, Array]) -> Cuts:
        own = columns.take(group[1])
        return fit_cuts(WithZeros(backend.statistics(own), rows - own.lengths), group[0], rows)

    fits = list(zip((features for _, features in groups), backend.map(fit, groups), strict=True))
    codes = backend.xp.empty(len(values), code_dtype(max(int(cuts.levels.max()) for _, cuts in fits)))

    def encode(fitted: tuple[Array, Cuts]) -> None:
        own, cuts = columns.take(fitted[0]), fitted[1]
        backend.encode(own, cuts, np.arange(len(own.starts)), codes, own.starts)
        zero_bins = ragged_sums(cuts.values < 0, cuts.offsets)
        if len(signed := np.flatnonzero(zero_bins)):
            entry, feature = ranges(
                *map(backend.xp.asarray, (own.starts[signed], own.lengths[signed])), backend.xp
            )
            bins, zero_bin = codes[entry], backend.xp.asarray(zero_bins[signed])[feature]
            codes[entry] = (bins + (bins < zero_bin)) * (bins != zero_bin)

    list(backend.map(encode, fits))
    layout = SparseCodes(None, by_column._replace(data=codes), rows, len(everything))
    return [Piece(features, cuts, [Stored(layout, features, features)]) for features, cuts in fits]
