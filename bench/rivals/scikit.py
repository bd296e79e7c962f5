"""scikit-learn. It is too slow to run on every feature, so it is timed on a sample."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.metrics import mutual_info_score
from sklearn.metrics.cluster import contingency_matrix, expected_mutual_information
from sklearn.preprocessing import KBinsDiscretizer
from sklearn.svm import LinearSVC

from bench.agreement import column, same_scores
from bench.harness import Rival, extrapolated

SAMPLE = 40


def binned_information(X: np.ndarray, y: np.ndarray) -> Rival:
    sample = _sample(X)
    binner = KBinsDiscretizer(10, encode="ordinal", quantile_method="inverted_cdf", subsample=None)

    def run() -> list[float]:
        return [mutual_info_score(codes, y) for codes in binner.fit_transform(X[:, sample]).astype(int).T]

    # It sends a value on a cut to the upper bin, which moves one row across each cut.
    return _on_sample("scikit-learn KBinsDiscretizer and MI", run, X, tolerance=20 / len(y))


def corrected_information(X: Any, y: np.ndarray, presence: bool) -> Rival:
    """Only the expectation is timed: the tables and the information come free."""
    columns = [column(X, index) for index in _sample(X)]
    tables = [contingency_matrix(values != 0 if presence else values, y, sparse=True) for values in columns]
    observed = np.array([mutual_info_score(None, None, contingency=table) for table in tables])

    def run() -> np.ndarray:
        return observed - [expected_mutual_information(table, len(y)) for table in tables]

    return _on_sample("scikit-learn's expected MI", run, X, tolerance=1e-8)


def _sample(X: Any) -> np.ndarray:
    return np.linspace(0, X.shape[1] - 1, SAMPLE).astype(int)


def _on_sample(name: str, run: Callable[[], Any], X: Any, tolerance: float) -> Rival:
    def agree(bits: np.ndarray, nats: Any) -> None:
        same_scores(bits[_sample(X)], np.divide(nats, math.log(2)), tolerance)

    whole = partial(extrapolated, run, X.shape[1] / SAMPLE)
    return Rival(f"{name} (extrapolated from {SAMPLE} features)", whole, agree)


def l1_svm(X: Any, y: np.ndarray) -> Rival:
    model = LinearSVC(penalty="l1", dual=False, C=0.5, tol=1e-2, random_state=0)
    return Rival("scikit-learn's L1 SVM", lambda: model.fit(TfidfTransformer().fit_transform(X), y))
