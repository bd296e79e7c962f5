"""What runs where a shard of rows lies."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from gpu_mifs import backends
from gpu_mifs._helpers.arrays import Array, batches_within, is_sparse, on_device, to_host, value_dtype
from gpu_mifs.binning.fitted import Cuts
from gpu_mifs.binning.rules import fit_cuts
from gpu_mifs.binning.spec import Spec
from gpu_mifs.binning.statistics import Runs, WithZeros
from gpu_mifs.counting.block import Block
from gpu_mifs.counting.contexts import Codes, Contexts
from gpu_mifs.inputs.source import Schema, Source
from gpu_mifs.packing.sparse import columns_of, encode_columns, presence_codes
from gpu_mifs.packing.sparse_input import CleanMatrix
from gpu_mifs.split.parts import Recipe, Work, loaded

BYTES_PER_ENTRY = 64  # while a piece is binned on the back end


class Summary(NamedTuple):
    """What the client learns about a shard: an entry for each row and feature, but none of its values."""

    schema: Schema
    target: Any
    dtype: np.dtype[Any]
    holders: Array  # each feature's rows that are not zero
    incomplete: Array
    lacking: Array
    pieces: list[slice]  # of its rows, each small enough for the back end
    is_sparse: bool


class Shard(NamedTuple):
    matrix: sparse.csr_array
    summary: Summary


def read(recipe: Recipe, work: Work) -> Shard | None:
    source: Source | None = loaded(recipe)
    if source is None:
        return None
    backend, features = work.backend(), source.features
    features = features.get() if source.on_gpu else features
    features = (
        features
        if sparse.issparse(features)
        else sparse.csr_array(features.astype(value_dtype(features.dtype), copy=False))
    )
    clean = CleanMatrix.of(backend if backend.xp is np else backends.load("numpy"), features).without_zeros()
    matrix = sparse.csr_array(clean.container)
    complete = clean.extent.known == matrix.nnz
    incomplete, lacking = (
        (np.zeros(matrix.shape[0], bool), np.zeros(matrix.shape[1], np.int64))
        if complete
        else clean.missing()
    )
    if complete and work.options.bins == "presence" and not work.options.column_bins:
        matrix.data = np.ones(matrix.nnz, np.uint8)  # the values are not needed again
    holders = np.zeros(matrix.shape[1], np.int64)
    np.add.at(holders, matrix.indices[: matrix.nnz], 1)
    pieces = batches_within(np.diff(matrix.indptr), work.budget // BYTES_PER_ENTRY)
    target = to_host(source.target) if on_device(source.target) else source.target
    return Shard(
        matrix,
        Summary(
            source.schema,
            target,
            matrix.dtype,
            holders,
            incomplete,
            lacking,
            pieces,
            is_sparse(source.features),
        ),
    )


def summary(shard: Shard | None) -> Summary | None:
    return shard and shard.summary


class Cut(NamedTuple):
    """How a piece of a shard becomes a piece of the whole."""

    rows: slice | Array
    columns: Array | None  # each feature's index in the whole, or -1; None if they are the same
    features: int
    dtype: np.dtype[Any]


def _piece(shard: Shard, cut: Cut, work: Work) -> CleanMatrix:
    matrix = shard.matrix
    whole = isinstance(cut.rows, slice) and cut.rows.stop - cut.rows.start == matrix.shape[0]
    matrix = (matrix if whole else matrix[cut.rows]).astype(cut.dtype, copy=False)
    if cut.columns is not None:
        kept = cut.columns >= 0
        matrix = matrix if kept.all() else matrix[:, kept]
        indices = cut.columns[kept].astype(matrix.indices.dtype)[matrix.indices]
        matrix = sparse.csr_array(
            (matrix.data, indices, matrix.indptr), shape=(matrix.shape[0], cut.features)
        )
    return CleanMatrix.of(work.backend(), matrix)


def runs(shard: Shard, cut: Cut, work: Work) -> Runs:
    piece = _piece(shard, cut, work)
    return piece.backend.statistics(columns_of(piece.backend.transpose(piece.arrays, cut.features))).distinct(
        None
    )


def run_counts(own: Runs) -> Array:
    return own.lengths


def holders(shard: Shard, cut: Cut, work: Work) -> Array:
    return np.bincount(to_host(_piece(shard, cut, work).arrays.indices), minlength=cut.features)


def some_runs(own: Runs, features: Array) -> Runs:
    return own.take(features)


def fit(spec: Spec, rows: int, zeros: Array, *parts: Runs) -> Cuts:
    return fit_cuts(WithZeros(Runs.merged(parts), zeros), spec, rows)


def pack(shard: Shard, cut: Cut, work: Work, levels: Array, fits: list[tuple[Array, Cuts]] | None) -> Block:
    """Without `fits`, by presence."""
    piece = _piece(shard, cut, work)
    backend, everything = piece.backend, np.arange(cut.features)
    if fits is None:
        layout = presence_codes(piece, borrow=not work.outlives_call)
    else:
        layout = encode_columns(
            backend, backend.transpose(piece.arrays, cut.features), piece.container.shape[0], fits
        )
    return Block(backend, layout, everything, everything, levels, np.zeros_like(levels))


def by_presence(block: Block) -> Block | None:
    return block.by_presence()


def backend_name(block: Block) -> str:
    return block.backend.name


def _some(block: Block, columns: Array | None) -> Block:
    return block if columns is None else block.take(columns)


def count(
    block: Block, columns: Array | None, cells: Array, held: Array | None, conditions: int, classes: int
) -> Array:
    xp = block.backend.xp
    contexts = Contexts(
        xp,
        xp.asarray(cells).astype(np.int32),
        conditions,
        classes,
        None if held is None else xp.asarray(held),
    )
    return to_host(_some(block, columns).raw_counts(contexts))


def codes(block: Block, column: int) -> Codes:
    values, levels, held = block.codes(column)
    return Codes(to_host(values).copy(), levels, to_host(held).copy())


def entries(block: Block, columns: Array | None) -> tuple[Array, Array]:
    slot, row = _some(block, columns).entries()
    return to_host(slot), to_host(row)


def itself(value: Any) -> Any:
    return value
