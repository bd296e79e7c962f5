"""A selector and two score functions for scikit-learn."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from gpu_mifs import api
from gpu_mifs._helpers.arrays import Array, is_on_gpu, is_sparse, to_host
from gpu_mifs.binning.categories import dictionary_of
from gpu_mifs.binning.spec import AUTO
from gpu_mifs.errors import InputError, OptionError
from gpu_mifs.inputs.columns import categories
from gpu_mifs.inputs.containers import as_array, is_table, library_of, read_container
from gpu_mifs.options import Options, whole_number
from gpu_mifs.packing import device_sparse
from gpu_mifs.results.scores import Scores
from gpu_mifs.stats.neighbours import information_in_nats

try:
    from sklearn.base import BaseEstimator
    from sklearn.feature_selection import SelectorMixin
    from sklearn.utils import check_consistent_length, check_random_state, column_or_1d
    from sklearn.utils.validation import check_array, check_is_fitted, validate_data
except ImportError as error:
    raise ImportError(
        "gpu_mifs.sklearn needs scikit-learn 1.6 or later; install gpu_mifs with the extra sklearn"
    ) from error

__all__ = ["MISelector", "mutual_info_classif", "mutual_info_regression"]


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
            self.selection_, scores = api.select_and_score(X, y, **self.get_params(deep=False))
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
    neighbours, so they may be sparse. Their scores are corrected for chance, and never negative.
    `n_neighbors`, `copy` and `random_state` have no effect.

    Args:
        discrete_features: a bool for all features, a mask, or indices. Under "auto" they are the
            whole-numbered columns of a sparse `X`, to which a rule in `bins` applies too.
        n_jobs: CPU threads; all of them if None or negative.
    """
    X, classes = _rows_by_columns(X), None if isinstance(y, str) else as_array(y, "y")
    if classes is not None and classes.dtype.kind == "f" and bool((classes % 1 > 0).any()):
        raise InputError("y holds fractions, so it is an amount and not classes; use mutual_info_regression")
    discrete = _discrete_mask(discrete_features, X)
    keeps_levels = discrete & _discrete_are_unbinned(discrete_features, bins)
    # The rarer kind is named column by column, so features that are all alike cost no loop.
    common, rare, exceptions = (
        ("categorical", bins, ~keeps_levels)
        if keeps_levels.mean() > 0.5
        else (bins, "categorical", keeps_levels)
    )
    scores = _scores(
        X, y, n_jobs, bins=common, column_bins=dict.fromkeys(np.flatnonzero(exceptions).tolist(), rare),
        measure="mi" if discrete.all() else "corrected_mi", target_bins="categorical", backend=backend,
    )  # fmt: skip
    bits: Array = np.where(discrete, scores._found.mi, np.maximum(scores.values, 0))
    return bits * math.log(2)


def mutual_info_regression(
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
    """Each column's mutual information with the numbers `y`, in nats, for `SelectKBest`.

    Discrete features score as in scikit-learn, from `n_neighbors` neighbours and on the CPU; `random_state`
    breaks ties in `y`, and None is 0. For continuous ones, `y` and the feature are binned, and the score is
    corrected for chance and never negative. The arguments are those of `mutual_info_classif`, but a rule in
    `bins` makes every feature continuous under "auto".
    """
    X, numbers = _rows_by_columns(X), to_host(as_array(y, "y"))
    numbers = column_or_1d(check_array(numbers, ensure_2d=False, dtype=np.float64, input_name="y"))
    check_consistent_length(np.empty(X.shape[0], bool), numbers)
    discrete = _discrete_mask(discrete_features, X) & _discrete_are_unbinned(discrete_features, bins)
    nats = np.zeros(len(discrete))
    if not discrete.all():
        target_bins = f"auto:{AUTO.for_target(len(numbers)).bins}"  # so whole numbers are amounts too
        scores = _scores(X, numbers, n_jobs, bins=bins, target_bins=target_bins, backend=backend)
        nats = np.maximum(scores.values, 0) * math.log(2)
    if discrete.any():
        generator = check_random_state(0 if random_state is None else random_state)
        nats[discrete] = _from_neighbours(
            X, numbers, discrete, whole_number("n_neighbors", n_neighbors, 1), generator
        )
    return nats


def _from_neighbours(X: Any, numbers: Array, discrete: Array, neighbours: int, generator: Any) -> list[float]:
    # Ties are broken by the very noise that scikit-learn adds, which it draws after that for the features.
    for _ in range(np.count_nonzero(~discrete)):
        generator.standard_normal(len(numbers))
    numbers = numbers / (numbers.std() or 1)
    numbers += 1e-10 * max(1, np.abs(numbers).mean()) * generator.standard_normal(len(numbers))
    order, X = np.argsort(numbers), X.get() if is_on_gpu(X) else X
    columns, numbers = np.flatnonzero(discrete).tolist(), numbers[order]
    if is_sparse(X):
        X = X.tocsr()[order].tocsc()
        levels = (X[:, column : column + 1].toarray().ravel() for column in columns)
    elif is_table(features := read_container(X).features):
        levels = (dictionary_of(categories(features.column(column)))[1][order] for column in columns)
    else:
        levels = (features[:, column][order] for column in columns)
    return [information_in_nats(own, numbers, neighbours) for own in levels]


def _scores(X: Any, y: Any, n_jobs: int | None, **options: Any) -> Scores:
    scores = api.score(X, y, threads=None if n_jobs is None or n_jobs < 0 else n_jobs, **options)
    if len(scores) != X.shape[1]:
        raise InputError("X holds dates, whose parts each have a score; use gm.score or MISelector")
    return scores


def _column_of_each_feature(scores: Scores, X: Any) -> Array:
    """Dates are expanded after the other columns, so a feature's index need not be its column's."""
    if not (dates := scores._fit.schema.dates):
        return np.arange(len(scores))
    labels = X.column_names if is_table(X) else getattr(X, "columns", range(X.shape[1]))
    place_of = {str(label): place for place, label in enumerate(labels)}
    return np.array([place_of[dates[name][0] if name in dates else name] for name in scores.names])


def _discrete_are_unbinned(discrete_features: Any, bins: str) -> bool:
    """A rule in `bins` applies to discrete features too, unless the caller has named them."""
    return bins == "auto" or not isinstance(discrete_features, str)


def _discrete_mask(discrete_features: Any, X: Any) -> Array:
    is_auto = isinstance(discrete_features, str) and discrete_features == "auto"
    given, mask = np.asarray(is_sparse(X) if is_auto else discrete_features), np.zeros(X.shape[1], bool)
    try:
        mask[given if given.size else []] = True  # NumPy takes a bool, a mask and indices alike
    except IndexError as error:
        raise OptionError(
            f"discrete_features must be 'auto', a bool, or a mask or indices of the {len(mask):,} features"
        ) from error
    if is_auto and is_sparse(X) and X.dtype.kind == "f":  # weights such as tf-idf's are no levels
        matrix = (
            X
            if X.format in ("csr", "csc", "coo")
            else device_sparse.rebuilt(X, "csr")
            if is_on_gpu(X)
            else X.tocsr()
        )
        entries = to_host((matrix.data != matrix.data.round()).nonzero()[0])
        if matrix.format == "csc":
            mask[np.searchsorted(to_host(matrix.indptr), entries, side="right") - 1] = False
        else:
            mask[to_host((matrix.indices if matrix.format == "csr" else matrix.col)[entries])] = False
    return mask


def _rows_by_columns(X: Any) -> Any:
    """`X`, refused in scikit-learn's words if its shape or type is wrong. No value is read or copied."""
    if library_of(X) in ("pandas", "polars", "pyarrow") and len(getattr(X, "shape", ())) == 2:
        return X
    matrix = X if is_sparse(X) else as_array(X, "X")
    if not is_on_gpu(matrix):
        check_array(matrix, accept_sparse=True, dtype=None, ensure_all_finite=False)
    return matrix
