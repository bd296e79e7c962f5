"""Packs dense values, a batch of features at a time, into column-major codes."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from gpu_mifs._helpers.arrays import Array, batches_within, code_dtype, offsets_of, to_host, value_dtype
from gpu_mifs.backends.base import Backend
from gpu_mifs.binning.spec import CUT_BETWEEN_VALUES, Spec
from gpu_mifs.binning.statistics import Columns
from gpu_mifs.counting.contexts import Contexts
from gpu_mifs.counting.layouts import DenseCodes
from gpu_mifs.packing.blocks import empty_codes
from gpu_mifs.packing.counted import bin_bytes
from gpu_mifs.packing.fitting import fit_columns
from gpu_mifs.packing.pieces import Piece, Stored
from gpu_mifs.packing.specs import Specs

FEATURE_BYTES = 1024  # what the rules need for one feature, which outweighs a short column
CACHE_LINE = 64
LEAST_SHARED_BYTES = 2**21


def storage_for(backend: Backend, byte_codes: DenseCodes, features: Array, dtype: Any) -> Stored:
    """Features with up to 256 levels share `byte_codes`. Wider ones leave their place there unused."""
    if dtype == np.uint8:
        return Stored(byte_codes, features, features)
    return Stored(
        empty_codes(backend, len(features), byte_codes.rows, dtype), features, np.arange(len(features))
    )


def _by_code_type(levels: Array) -> Iterator[tuple[Any, Array]]:
    """Yields each type of code that is needed, with the places of the features that need it."""
    for fewer, most in pairwise([0, 2**8, 2**16, 2**31]):
        if len(which := np.flatnonzero((levels > fewer) & (levels <= most))):
            yield code_dtype(most), which


def pack_values(
    backend: Backend,
    byte_codes: DenseCodes,
    values: Array,
    features: Array,
    specs: Specs,
    classes: Contexts,
    missing: Array | None = None,
) -> list[Piece]:
    """Fits and encodes `values`, which is features by rows. Integers mark what is `missing` in a mask."""
    xp, columns = backend.xp, Columns.of_matrix(values)
    known = columns
    if missing is not None:
        offsets = offsets_of(values.shape[1] - np.count_nonzero(missing, axis=1))
        missing = xp.asarray(missing)
        rows = xp.nonzero(~missing)[1].astype(np.int32) if specs.need_rows(classes) else None
        known = Columns(values[~missing], offsets[:-1], offsets[1:], rows)
    pieces = []
    for spec, places in specs.groups(features):
        cuts = fit_columns(backend, known.take(places), spec, classes)
        levels, piece = cuts.levels, Piece(features[places], cuts, [])
        for dtype, which in _by_code_type(levels):
            stored = storage_for(backend, byte_codes, piece.features[which], dtype)
            codes = stored.layout.codes
            backend.encode(
                columns.take(places), cuts, which, codes.reshape(-1), stored.columns * codes.shape[1]
            )
            if missing is not None:
                feature, row = xp.nonzero(missing[xp.asarray(places[which])])
                last_level = xp.asarray((levels[which] - 1).astype(codes.dtype))
                codes[xp.asarray(stored.columns)[feature], row] = last_level[feature]
            piece.stored.append(stored)
        pieces.append(piece)
    return pieces


def feature_batches(
    backend: Backend, features: int, rows: int, itemsize: int, row_major: bool
) -> list[slice]:
    size = rows * itemsize + FEATURE_BYTES
    # Reading less than a few cache lines of each row would waste most of the memory traffic.
    wide_enough = min(2 * CACHE_LINE // itemsize * size, 8 * backend.batch_bytes) if row_major else 0
    # Each thread gets two batches where it can, since the rules are not shared out within one.
    room = min(backend.batch_bytes, max(features * size // (2 * backend.threads) + size, LEAST_SHARED_BYTES))
    return batches_within(
        np.full(features, size), max(room if backend.threads > 1 else backend.batch_bytes, wide_enough)
    )


def pack_matrix(
    backend: Backend, matrix: Array, rows: Array | None, specs: Specs, classes: Contexts, borrow: bool
) -> list[Piece]:
    """`rows` are those to keep. With `borrow`, the result may go on reading from `matrix`."""
    matrix = backend.staged(matrix)
    matrix = matrix.view(np.uint8) if matrix.dtype == bool else matrix
    spec, features = specs.common, matrix.shape[1]
    if matrix.dtype == np.uint8 and spec is not None and spec.rule not in CUT_BETWEEN_VALUES:
        return _pack_bytes(backend, matrix, rows, spec, classes, borrow)
    byte_codes = empty_codes(backend, features, len(matrix if rows is None else rows))
    kept = None if rows is None else backend.xp.asarray(rows)

    def pack_batch(batch: slice) -> list[Piece]:
        values = backend.load_columns(matrix, batch)
        values = values if kept is None else backend.xp.ascontiguousarray(values.take(kept, axis=1))
        return pack_values(backend, byte_codes, values, np.arange(batch.start, batch.stop), specs, classes)

    itemsize = value_dtype(matrix.dtype).itemsize
    batches = feature_batches(backend, features, len(matrix), itemsize, not matrix.flags.f_contiguous)
    return [piece for pieces in backend.map(pack_batch, batches) for piece in pieces]


def _pack_bytes(
    backend: Backend, matrix: Array, kept: Array | None, spec: Spec, classes: Contexts, borrow: bool
) -> list[Piece]:
    """Bytes often are their own codes, and are then neither encoded nor, if they can be borrowed, copied."""
    features, rows = matrix.shape[1], len(matrix if kept is None else kept)
    borrowed = borrow and kept is None and backend.can_borrow(matrix)
    layout = DenseCodes(matrix.T, rows) if borrowed else empty_codes(backend, features, rows)

    def load(batch: slice) -> None:
        if kept is None:
            backend.load_columns(matrix, batch, layout.codes[batch])
        else:
            backend.take_rows(backend.load_columns(matrix, batch), backend.upload(kept), layout.codes[batch])

    if not borrowed:
        room = backend.batch_bytes * (16 if backend.xp is np and kept is None else 1)
        list(backend.map(load, batches_within(np.full(features, len(matrix)), room)))
    columns = Columns.of_matrix(layout.codes, rows)
    batches, class_counts = [np.arange(features)], None
    if counted := bin_bytes(backend, layout, spec, classes):
        fits, class_counts = [counted[0]], counted[1]
    else:
        batches = [batches[0][batch] for batch in feature_batches(backend, features, rows, 1, False)]
        fits = list(
            backend.map(lambda batch: fit_columns(backend, columns.take(batch), spec, classes), batches)
        )
    # Distinct whole cuts under the highest value: if there are that many, every value is its own code.
    changes = [np.diff(cuts.offsets) < cuts.highest for cuts in fits]
    copies = borrowed and any(changed.any() for changed in changes)
    layout = empty_codes(backend, features, rows) if copies else layout

    def encode_batch(number: int) -> None:
        batch, which = batches[number], np.flatnonzero(changes[number] | copies)
        if len(which):
            starts = batch[which] * layout.codes.shape[1]
            backend.encode(columns.take(batch), fits[number], which, layout.codes.reshape(-1), starts)

    list(backend.map(encode_batch, range(len(batches))))
    return [
        Piece(batch, cuts, [Stored(layout, batch, batch)], class_counts)
        for batch, cuts in zip(batches, fits, strict=True)
    ]


def missing_in_matrix(backend: Backend, matrix: Array) -> tuple[Array, Array]:
    """Whether each row lacks a value, and how many each feature lacks."""
    rows, features = np.zeros(len(matrix), bool), np.zeros(matrix.shape[1], np.int64)
    if matrix.dtype.kind == "f":
        step = max(1, backend.batch_bytes // matrix.shape[1])
        for start in range(0, len(matrix), step):
            missing = matrix[start : start + step] != matrix[start : start + step]
            rows[start : start + step] = to_host(missing.any(axis=1))
            features += to_host(missing.sum(axis=0))
    return rows, features
