"""Score functions for `SelectKBest`, with the signatures of scikit-learn's own."""

import math
from typing import Any

import numpy as np
from sklearn.utils import check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.validation import check_array

from gpu_mifs import api
from gpu_mifs._helpers.arrays import Array, is_on_gpu, is_sparse, to_host
from gpu_mifs.binning.categories import dictionary_of
from gpu_mifs.binning.spec import AUTO
from gpu_mifs.errors import InputError, OptionError
from gpu_mifs.inputs.columns import categories
from gpu_mifs.inputs.containers import as_array, is_table, read_container
from gpu_mifs.options import whole_number
from gpu_mifs.packing import device_sparse
from gpu_mifs.results.scores import Scores
from gpu_mifs.sklearn.selector import rows_by_columns
from gpu_mifs.stats.neighbours import information_in_nats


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
    X, classes = rows_by_columns(X), None if isinstance(y, str) else as_array(y, "y")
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
        measure="mi" if discrete.all() else None, target_bins="categorical", backend=backend,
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
    X, numbers = rows_by_columns(X), to_host(as_array(y, "y"))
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
    scores = api.score_each_column(X, y, threads=None if n_jobs is None or n_jobs < 0 else n_jobs, **options)
    if len(scores) != X.shape[1]:
        raise InputError("X holds dates, whose parts each have a score; use gm.score or MISelector")
    return scores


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
