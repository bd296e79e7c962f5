"""`MISelector`, which keeps some columns of a matrix or a frame."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from gpu_mifs import api
from gpu_mifs._helpers.arrays import Array, is_on_gpu, is_sparse
from gpu_mifs.errors import InputError
from gpu_mifs.inputs.containers import as_array, is_table, library_of
from gpu_mifs.options import Options
from gpu_mifs.packing import device_sparse
from gpu_mifs.results.scores import Scores


class _MixedTypesError(InputError, TypeError):
    """scikit-learn's callers expect a TypeError for values that are neither text nor numbers."""


class MISelector(SelectorMixin, BaseEstimator):
    """`gm.select` as a step of a Pipeline. The parameters are its options.

    `transform` returns the kept columns unchanged and in column order: a frame stays a frame, and a sparse
    matrix stays sparse. A date column is kept whole if any of its parts is picked, so fewer than `k` columns
    may come out.

    Attributes:
        selection_: the `Selection`, with the order of the picks and the table that explains them.
        scores_: each column's relevance on its own, in bits; for a date, that of its best part.
        support_: the mask of the kept columns.
    """

    def __init__(
        self,
        k: int | str = 10,
        *,
        method: str | None = Options.method,
        measure: str | None = Options.measure,
        fdr: float = Options.fdr,
        pairs: bool = Options.pairs,
        alpha: float = Options.alpha,
        side: str = Options.side,
        beta: float = Options.beta,
        ties: str = Options.ties,
        include: Sequence[str | int] = Options.include,
        exclude: Sequence[str | int] = Options.exclude,
        given: Sequence[str | int] = Options.given,
        resamples: int = Options.resamples,
        seed: int = Options.seed,
        bins: str = Options.bins,
        column_bins: Mapping[str | int, str] | None = Options.column_bins,
        target_bins: str = Options.target_bins,
        missing: str = Options.missing,
        date_parts: Sequence[str] = Options.date_parts,
        backend: str = Options.backend,
        threads: int | None = Options.threads,
        progress: bool | None = Options.progress,
        memory_limit: int | str | None = Options.memory_limit,
    ) -> None:
        # scikit-learn reads the parameters from the signature, so that is the one place to add one.
        self.__dict__.update({name: value for name, value in locals().items() if name != "self"})

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Picks the features of `X`, a matrix or a frame, that tell most about the classes `y`.

        `sample_weight` has a weight for each row.
        """
        X = rows_by_columns(X)
        validate_data(self, X, y, skip_check_array=True)
        if isinstance(y, str | int):
            raise InputError(f"y must hold each row's class; take the column {y!r} out of X and pass it as y")
        if isinstance(sample_weight, str | int):
            raise InputError(
                "sample_weight must hold each row's weight; take its column out of X and pass that"
            )
        try:
            self.selection_, scores = api.select_and_score(
                X, y, sample_weight=sample_weight, **self.get_params(deep=False)
            )
        except InputError as error:
            if library_of(error.__cause__) != "pyarrow" and not isinstance(error.__cause__, TypeError):
                raise
            raise _MixedTypesError(
                f"each column of an argument must be all strings or all numbers, but {error}"
            ) from error
        column_of = _column_of_each_feature(scores, X)
        self.support_, self.scores_ = np.zeros(X.shape[1], bool), np.full(X.shape[1], np.nan)
        self.support_[column_of[self.selection_.indices]] = True
        np.fmax.at(self.scores_, column_of, scores.values)
        return self

    def transform(self, X: Any) -> Any:
        """The columns of `X` that `get_support` marks."""
        kept, X = self.get_support(indices=True).tolist(), rows_by_columns(X)
        validate_data(self, X, reset=False, skip_check_array=True)
        if is_table(X):
            return X.select(kept)
        if library_of(X) == "pandas":  # the labels change only if the fit saw none, or numbers
            return X.iloc[:, kept].set_axis(self.get_feature_names_out(), axis=1)
        if is_sparse(X) and is_on_gpu(X):
            return device_sparse.rebuilt(X, "csc" if X.format == "csc" else "csr", columns=kept)
        return (X.tocsr() if is_sparse(X) and X.format != "csc" else X)[:, kept]

    def _get_support_mask(self) -> Array:
        check_is_fitted(self, "support_")
        return self.support_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _column_of_each_feature(scores: Scores, X: Any) -> Array:
    """Dates are expanded after the other columns and an index is skipped, so features need not be columns."""
    schema = scores._fit.schema
    if not (schema.dates or schema.expansions) and len(scores) == X.shape[1]:
        return np.arange(len(scores))
    labels = X.column_names if is_table(X) else getattr(X, "columns", range(X.shape[1]))
    place_of = {str(label): place for place, label in enumerate(labels)}
    origins = map(schema.origin, range(len(scores)), scores.names)
    return np.array(
        [place_of[own.column if own else name] for own, name in zip(origins, scores.names, strict=True)]
    )


def rows_by_columns(X: Any) -> Any:
    """`X`, refused in scikit-learn's words if its shape or type is wrong. No value is read or copied."""
    if library_of(X) in ("pandas", "polars", "pyarrow") and len(getattr(X, "shape", ())) == 2:
        return X
    matrix = X if is_sparse(X) else as_array(X, "X")
    if not is_on_gpu(matrix):
        check_array(matrix, accept_sparse=True, dtype=None, ensure_all_finite=False)
    return matrix
