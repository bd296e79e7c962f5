"""Checks a caller's sparse matrix and brings it to the back end. The matrix itself is never changed."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from gpu_mifs._helpers.arrays import Array, is_on_gpu, is_zero, to_host, value_dtype
from gpu_mifs.backends.base import Backend
from gpu_mifs.binning.statistics import Columns, Extent
from gpu_mifs.counting.contexts import Contexts
from gpu_mifs.counting.layouts import Compressed
from gpu_mifs.errors import InputError
from gpu_mifs.packing import device_sparse

SURVEY_PIECE = 2**18  # values; the stored values are surveyed in pieces so that threads can share them
_DAMAGED = "the sparse matrix is damaged: {}; build it again from its entries"
_BAD_POINTERS = _DAMAGED.format("its indptr does not fit its shape and entries")


@dataclass(frozen=True)
class CleanMatrix:
    """A CSR or CSC matrix on the back end, with every index in range and no repeats."""

    backend: Backend
    container: Any
    arrays: Compressed
    whole: tuple[Array, Array] | None = None  # as `Backend.whole_codes`, if the check has found them
    presence_counts: Array | None = None  # as `Backend.count_presence`, if that was the check

    @classmethod
    def of(
        cls, backend: Backend, matrix: Any, as_counts: bool = False, classes: Contexts | None = None
    ) -> "CleanMatrix":
        """Checks a matrix, and may do on the way what is going to be asked of it.

        `as_counts` says that the values will be tried as codes, and `classes` that their presence will be
        counted against those.
        """
        matrix = _compressed(matrix, is_on_gpu(matrix) and backend.xp is not np)
        clean = cls(backend, matrix, _uploaded(backend, matrix))
        if not len(clean.values):
            require_sound_structure(matrix)
            return clean
        if classes and clean.by_row:
            counts = backend.count_presence(clean.arrays, matrix.shape[1], classes)
            if counts is not None:
                return replace(clean, presence_counts=counts)
        check = backend.survey(clean.arrays, matrix.shape[clean.by_row], as_counts and clean.by_row)
        if not check.pointers_fit:
            raise InputError(_BAD_POINTERS)
        if not check.in_range:
            raise InputError(_DAMAGED.format(f"an index lies outside its shape {tuple(matrix.shape)}"))
        return replace(clean, whole=check.whole) if check.no_repeats else clean._tidied()

    def _tidied(self) -> "CleanMatrix":
        matrix = _rebuilt(self.container)
        return CleanMatrix(self.backend, matrix, _uploaded(self.backend, matrix))

    @property
    def by_row(self) -> bool:
        return bool(self.container.format == "csr")

    @property
    def values(self) -> Array:
        return self.arrays.data

    @cached_property
    def extent(self) -> Extent:
        """Of all stored values together."""
        starts = np.arange(0, max(len(self.values), 1), SURVEY_PIECE)
        stops = np.minimum(starts + SURVEY_PIECE, len(self.values))
        known, negative, lowest, highest = self.backend.extent(Columns(self.values, starts, stops))
        ends = (lowest[known > 0].min(), highest[known > 0].max()) if known.any() else (1, 1)
        return Extent(known.sum(), negative.sum(), *ends)

    def owned(self, borrow: bool) -> Compressed:
        """The arrays; unless they may be borrowed, with their own copy of all but the values."""
        pointers, indices, values = self.arrays
        return self.arrays if borrow else Compressed(pointers.copy(), indices.copy(), values)

    def without_zeros(self) -> "CleanMatrix":
        has_zeros = self.presence_counts is None and self.extent.lowest <= 0 and is_zero(self.values).any()
        return self._tidied() if has_zeros else self

    @property
    def is_complete(self) -> bool:
        """Whether no value is missing."""
        return self.presence_counts is not None or self.extent.known == len(self.values)

    def missing(self) -> tuple[Array, Array]:
        """Whether each row lacks a value, and how many each feature lacks."""
        entries = self.backend.xp.flatnonzero(self.values != self.values)
        lines = np.searchsorted(to_host(self.arrays.pointers), to_host(entries), side="right") - 1
        others = to_host(self.arrays.indices[entries])
        (rows, features), shape = (lines, others) if self.by_row else (others, lines), self.container.shape
        return np.bincount(rows, minlength=shape[0]) > 0, np.bincount(features, minlength=shape[1])

    def take_rows(self, rows: Array) -> "CleanMatrix":
        whole = self.container
        matrix = device_sparse.rebuilt(whole, whole.format, rows) if is_on_gpu(whole) else whole[rows]
        return CleanMatrix(self.backend, matrix, _uploaded(self.backend, matrix))


def _compressed(matrix: Any, trusts_order: bool) -> Any:
    """Returns the matrix as CSR or CSC."""
    require_sound_structure(matrix, trusts_order)
    if matrix.format in ("csr", "csc"):
        return matrix
    return device_sparse.rebuilt(matrix, "csr") if is_on_gpu(matrix) else matrix.tocsr()


def require_sound_structure(matrix: Any, trusts_order: bool = False) -> None:
    """Refuses the damage that would crash the library's own conversions, which trust their indices.

    With `trusts_order`, a kernel is left to check that the pointers ascend.
    """
    if matrix.format == "coo" and len(matrix.data):
        for indices, size in zip((matrix.row, matrix.col), matrix.shape, strict=True):
            if len(indices) != len(matrix.data) or int(indices.min()) < 0 or int(indices.max()) >= size:
                raise InputError(_DAMAGED.format(f"an index lies outside its shape {tuple(matrix.shape)}"))
    if matrix.format not in ("csr", "csc"):
        return
    pointers = matrix.indptr
    fits = len(pointers) == matrix.shape[matrix.format == "csc"] + 1 and int(pointers[0]) == 0
    if (
        not fits
        or not 0 <= int(pointers[-1]) <= min(len(matrix.indices), len(matrix.data))
        or (not trusts_order and (pointers[1:] < pointers[:-1]).any())
    ):
        raise InputError(_BAD_POINTERS)


def _rebuilt(matrix: Any) -> Any:
    """A copy with repeats added up and zeros dropped. Building it anew forgets a stale 'canonical' flag."""
    if is_on_gpu(matrix):
        return device_sparse.rebuilt(matrix, matrix.format)
    matrix = type(matrix)((matrix.data, matrix.indices, matrix.indptr), shape=matrix.shape, copy=True)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return matrix


def _uploaded(backend: Backend, matrix: Any) -> Compressed:
    xp, entries = backend.xp, int(matrix.indptr[-1])
    indices, values = backend.upload(matrix.indices[:entries]), backend.upload(matrix.data[:entries])
    return Compressed(
        xp.ascontiguousarray(backend.upload(matrix.indptr), dtype=np.int64),
        xp.ascontiguousarray(indices, dtype=np.int32 if indices.dtype == np.int32 else np.int64),
        xp.ascontiguousarray(values, dtype=value_dtype(values.dtype)),
    )
