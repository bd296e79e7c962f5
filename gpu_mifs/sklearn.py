"""A selector and a score function for scikit-learn."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from gpu_mifs import api
from gpu_mifs.arrays import Array, is_on_gpu, is_sparse
from gpu_mifs.errors import InputError, OptionError
from gpu_mifs.inputs.containers import as_array, is_table, library_of
from gpu_mifs.options import Options
from gpu_mifs.packing import device_sparse

try:
    from sklearn.base import BaseEstimator
    from sklearn.feature_selection import SelectorMixin
    from sklearn.utils.validation import check_array, check_is_fitted, validate_data
except ImportError as error:
    raise ImportError(
        "gpu_mifs.sklearn needs scikit-learn 1.6 or later; install gpu_mifs with the extra sklearn"
    ) from error

__all__ = ["MISelector", "mutual_info_classif"]


class _MixedTypesError(InputError, TypeError):
    """scikit-learn's callers expect a TypeError for values that are neither text nor numbers."""


class MISelector(SelectorMixin, BaseEstimator):
    """`gm.select` as a step of a Pipeline. The parameters are its options.

    `transform` returns the kept columns unchanged and in column order: a frame stays a frame, and a sparse
    matrix stays sparse. A date column is kept whole if any of its parts is picked, so fewer than `k` columns
    may come out.

    Attributes:
        selection_: the `Selection`, with the order of the picks and the table that explains them.
        support_: the mask of the kept columns.
    """

    def __init__(
        self,
        k: int = 10,
        *,
        method: str = Options.method,
        alpha: float = Options.alpha,
        side: str = Options.side,
        beta: float = Options.beta,
        ties: str = Options.ties,
        include: Sequence[str | int] = Options.include,
        exclude: Sequence[str | int] = Options.exclude,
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

    def fit(self, X: Any, y: Any) -> Self:
        """Picks the features of `X`, a matrix or a frame, that tell most about the classes `y`."""
        X = _rows_by_columns(X)
        validate_data(self, X, y, skip_check_array=True)
        if isinstance(y, str):
            raise InputError(f"y must hold each row's class; take the column {y!r} out of X and pass it as y")
        try:
            self.selection_ = api.select(X, y, **self.get_params(deep=False))
        except InputError as error:
            if library_of(error.__cause__) != "pyarrow" and not isinstance(error.__cause__, TypeError):
                raise
            raise _MixedTypesError(
                f"each column of an argument must be all strings or all numbers, but {error}"
            ) from error
        self.support_ = np.zeros(X.shape[1], bool)
        self.support_[self._picked_columns(X)] = True
        return self

    def _picked_columns(self, X: Any) -> Array:
        # A date changes the number of features, unless it has just one part.
        if self.selection_.input_features == X.shape[1] and len(self.selection_.options["date_parts"]) != 1:
            return self.selection_.indices
        # Dates are expanded after the other columns, so a feature's index need not be its column's.
        labels = X.column_names if is_table(X) else getattr(X, "columns", range(X.shape[1]))
        place_of, dates = (
            {str(label): place for place, label in enumerate(labels)},
            self.selection_.kept.dates,
        )
        return [place_of[dates[name][0] if name in dates else name] for name in self.selection_.names]

    def transform(self, X: Any) -> Any:
        """The columns of `X` that `get_support` marks."""
        kept, X = self.get_support(indices=True).tolist(), _rows_by_columns(X)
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


def mutual_info_classif(
    X: Any,
    y: Any,
    *,
    discrete_features: Any = "auto",
    n_neighbors: int = 3,
    copy: bool = True,
    random_state: Any = None,
    n_jobs: int | None = None,
    bins: str = "auto",
    backend: str = "auto",
) -> Array:
    """Each column's mutual information with the classes `y`, in nats, for `SelectKBest`.

    Discrete features score as in scikit-learn. Continuous ones are binned by `bins`, not estimated from
    neighbours, so they may be sparse, and `n_neighbors`, `copy` and `random_state` have no effect.

    Args:
        discrete_features: a bool for all features, a mask, or indices. "auto" is True if `X` is sparse.
        n_jobs: CPU threads; all of them if None or negative.
    """
    X = _rows_by_columns(X)
    discrete = _discrete_mask(discrete_features, X)
    # The rarer kind is named column by column, so features that are all alike cost no loop.
    common, rare, exceptions = (
        ("categorical", bins, ~discrete) if discrete.mean() > 0.5 else (bins, "categorical", discrete)
    )
    scores = api.score(
        X, y, bins=common, column_bins=dict.fromkeys(np.flatnonzero(exceptions).tolist(), rare),
        target_bins="categorical", backend=backend, threads=None if n_jobs is None or n_jobs < 0 else n_jobs,
    )  # fmt: skip
    if len(scores) != len(discrete):
        raise InputError("X holds dates, whose parts each have a score; use gm.score or MISelector")
    return scores.values * math.log(2)


def _discrete_mask(discrete_features: Any, X: Any) -> Array:
    is_auto = isinstance(discrete_features, str) and discrete_features == "auto"
    given, mask = np.asarray(is_sparse(X) if is_auto else discrete_features), np.zeros(X.shape[1], bool)
    try:
        mask[given if given.size else []] = True  # NumPy takes a bool, a mask and indices alike
    except IndexError as error:
        raise OptionError(
            f"discrete_features must be 'auto', a bool, or a mask or indices of the {len(mask):,} features"
        ) from error
    return mask


def _rows_by_columns(X: Any) -> Any:
    """`X`, refused in scikit-learn's words if its shape or type is wrong. No value is read or copied."""
    if library_of(X) in ("pandas", "polars", "pyarrow") and len(getattr(X, "shape", ())) == 2:
        return X
    matrix = X if is_sparse(X) else as_array(X, "X")
    if not is_on_gpu(matrix):
        check_array(matrix, accept_sparse=True, dtype=None, ensure_all_finite=False)
    return matrix
