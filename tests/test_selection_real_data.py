"""Greedy selection on real data sets, against praznik, FEAST and known results."""

import json
import math
from functools import cache

import numpy as np
import pytest
from scipy import io, sparse
from sklearn.model_selection import StratifiedKFold
from sklearn.naive_bayes import BernoulliNB

import gpu_mifs as gm
from tests import mock_cuda
from tests.test_selection import METHODS, criterion, joint

TRUE_TIE = 1e-9  # within this, the other tools let rounding decide
EMULATED_STEPS, EMULATED_FEATURES = 5, 40
AT_INF = {"alpha": math.inf, "side": "feature", "bins": "presence"}


@cache
def load(shared, name):
    arrays = io.loadmat(shared / "data" / f"{name}.mat", spmatrix=True)
    return arrays["X"], arrays["Y"].ravel()


def assert_same_picks(found, expected, X, y, case, method):
    """Up to the first true tie, or the first constant column, which only FEAST's mifs picks."""
    step = next((step for step, pick in enumerate(expected) if found[step] != pick), None)
    if step is None:
        return

    def codes(feature):
        values = X[:, feature] != 0 if case["bins"] == "presence" else X[:, feature]
        return np.unique(values, return_inverse=True)[1]

    if method == "mifs" and not codes(expected[step]).any():
        return
    picks, classes = list(map(codes, expected[:step])), joint(y.astype(int) - int(y.min()))
    ours, theirs = (criterion(codes(run[step]), picks, classes, method) for run in (found, expected))
    assert ours == pytest.approx(theirs, abs=TRUE_TIE, rel=0), f"step {step}"


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", ["BASEHOCK", "PCMAC", "colon", "lymphoma"])
def test_picks_of_praznik_and_feast(name, method, backend, shared):
    case = json.loads((shared / "cases" / "greedy" / f"{name}.json").read_text())
    (X, y), expected, k = load(shared, name), case["methods"][method]["picks"], case["k"]
    columns = np.arange(X.shape[1])
    if backend.name == "cuda" and mock_cuda.IS_ACTIVE:
        # A greedy run stays the same on any columns that hold its picks.
        expected, k = expected[:EMULATED_STEPS], EMULATED_STEPS
        columns = np.union1d(case["methods"][method]["picks"], np.arange(EMULATED_FEATURES))
    part = X if len(columns) == X.shape[1] else X[:, columns]
    part = sparse.csr_array(part) if name == "BASEHOCK" else part
    picked = gm.select(part, y, k=k, method=method, bins=case["bins"], ties="order", backend=backend)
    assert len(picked) == k
    assert_same_picks(columns[picked.indices], expected, X, y, case, method)


@pytest.mark.parametrize(
    ("name", "walk"),
    [
        ("BASEHOCK", [1721, 249, 0, 1, 2, 3, 4, 5, 6, 7, 9, 10]),
        ("RELATHE", [745, 0, 1, 2, 3]),
        ("PCMAC", [0, 1, 2, 3, 4, 6, 8]),
    ],
)
def test_ties_by_order_walk_through_the_file(name, walk, backend, shared):
    X, y = load(shared, name)
    is_emulated = backend.name == "cuda" and mock_cuda.IS_ACTIVE
    columns = np.union1d(walk, np.arange(EMULATED_FEATURES if is_emulated else X.shape[1]))
    picked = gm.select(X[:, columns], y, k=len(walk), ties="order", backend=backend, **AT_INF)
    assert columns[picked.indices].tolist() == walk


@pytest.mark.parametrize(
    ("name", "by_order", "by_relevance"),
    [("BASEHOCK", 0.60, 0.95), ("RELATHE", 0.61, 0.83), ("PCMAC", 0.56, 0.86)],
)
def test_ties_by_relevance_make_the_picks_useful(name, by_order, by_relevance, shared):
    X, y = load(shared, name)
    X = sparse.csr_array(X)
    for ties, expected in ("order", by_order), ("relevance", by_relevance):
        accuracies = []
        for train, test in StratifiedKFold(5, shuffle=True, random_state=0).split(X, y):
            kept = X[:, gm.select(X[train], y[train], k=50, ties=ties, backend="numba", **AT_INF).indices]
            accuracies.append(BernoulliNB().fit(kept[train], y[train]).score(kept[test], y[test]))
        # The folds behind the known values are not given; another draw moves a mean by about 0.01.
        assert np.mean(accuracies) == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("backend", ["numpy", "numba"])
def test_jmi_finds_the_interacting_features_of_madelon(backend, shared):
    X, y = load(shared, "madelon")
    # The 20 that matter are mixtures of the same five, so they alone are strongly correlated with another.
    real = set(np.flatnonzero((abs(np.corrcoef(X.T)) > 0.5).sum(axis=0) > 1).tolist())
    assert set(gm.select(X, y, k=20, method="jmi", measure="corrected_mi", backend=backend).indices) == real
    packed = gm.pack(X, y, bins="auto:10", backend=backend)
    jmi, mim, mrmr = (set(gm.select(packed, k=20, method=m).indices.tolist()) for m in ("jmi", "mim", "mrmr"))
    assert len(real) == 20
    assert jmi == real
    assert len(real - mim) >= 5
    assert not (real - mim) & mrmr
