"""The measures against scikit-learn and high-precision arithmetic, and the laws that they obey."""

import math
from collections import Counter
from functools import cache

import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics import mutual_info_score, normalized_mutual_info_score

import gpu_mifs as gm
from tests import reference

ORDERS = [1e-300, 1e-9, 1e-3, 0.1, 0.5, 0.999, 1 - 2e-7, 1 + 2e-7, 1.001, 2, 5, 20, 200, 1e6, 1e300, math.inf]
SIDES = ["class", "feature"]
MEASURES = [{"measure": name} for name in ("mi", "symmetric_uncertainty", "gain_ratio")] + [
    {"alpha": alpha, "side": side} for alpha in (1e-3, 0.5, 2, 20, math.inf) for side in SIDES
]


def named(options):
    return "-".join(map(str, options.values()))


@cache
def example(classes=4, rows=401):
    """Codes with 1 to 40 levels, from noise to a copy of the class, and words from rare to common."""
    rng = np.random.default_rng(classes)
    y = rng.choice(classes, rows, p=rng.dirichlet(np.full(classes, 3)))
    codes = [
        np.where(rng.random(rows) < share, y % levels, rng.integers(0, levels, rows))
        for levels in (1, 2, 3, 40)
        for share in (0, 0.3, 1)
    ]
    words = [rng.random(rows) < rate * rng.random(classes)[y] for rate in (0.01, 0.03, 0.2, 1)]
    return np.array(codes + words, np.uint8).T, y


@cache
def exact(alpha, side):
    X, y = example()
    pairs = [(x, y.tolist()) if side == "feature" else (y.tolist(), x) for x in X.T.tolist()]
    digits = 120 if 1e-100 < alpha < 200 else 340
    return np.array([reference.arimoto(Counter(zip(*pair, strict=True)), alpha, digits) for pair in pairs])


def values(X, y, backend, **options):
    return gm.score(X, y, **{"bins": "categorical", "measure": "mi", "backend": backend} | options).values


@pytest.mark.parametrize("classes", [2, 7, 300])
def test_shannon_measures_equal_scikit_learn(backend, classes):
    X, y = example(classes)
    information = np.array([mutual_info_score(y, x) for x in X.T]) / math.log(2)
    entropies = np.array([reference.entropy(x) for x in X.T.tolist()])
    wanted = {
        "mi": information,
        "symmetric_uncertainty": [normalized_mutual_info_score(y, x) for x in X.T],
        "gain_ratio": np.divide(information, entropies, out=np.zeros(len(entropies)), where=entropies > 0),
    }
    for data in (X, sparse.csr_array(X)):
        packed = gm.pack(data, y, bins="categorical", target_bins="categorical", backend=backend)
        for measure, scores in wanted.items():
            np.testing.assert_allclose(gm.score(packed, measure=measure).values, scores, rtol=0, atol=1e-12)


@pytest.mark.parametrize("side", SIDES)
@pytest.mark.parametrize("alpha", ORDERS)
def test_arimoto_equals_high_precision_arithmetic(backend, alpha, side):
    X, y = example()
    for data in (X, sparse.csr_array(X)):
        scores = values(data, y, backend, alpha=alpha, side=side)
        # Near order 0 a score shrinks with the order, but its documented absolute error does not.
        floor = 2e-15 if alpha < 1e-6 else 1e-300
        np.testing.assert_allclose(scores, exact(alpha, side), rtol=1e-6, atol=floor)
        np.testing.assert_allclose(scores, exact(alpha, side), rtol=0, atol=1e-12)


@pytest.mark.parametrize("options", MEASURES, ids=named)
def test_back_ends_and_layouts_agree(backend, options):
    X, y = example(7)
    wanted = gm.score(X, y, bins="categorical", backend="numpy", **options)
    for data in (np.asfortranarray(X), sparse.csc_array(X)):
        scores = gm.score(data, y, bins="categorical", backend=backend, **options)
        np.testing.assert_allclose(scores.values, wanted.values, rtol=0, atol=1e-12)
        np.testing.assert_allclose(scores.values, wanted.values, rtol=1e-6)
        assert scores.ranking.tolist() == wanted.ranking.tolist()


@pytest.mark.parametrize("options", MEASURES, ids=named)
def test_reordering_and_relabelling_change_nothing(backend, options):
    (X, y), rng = example(), np.random.default_rng(1)
    rows, columns = rng.permutation(len(X)), rng.permutation(X.shape[1])
    other = rng.permutation(40).astype(np.uint8)[X][rows][:, columns]
    before = values(X, y, backend, **options)[columns]
    after = values(other, rng.permutation(4)[y][rows], backend, **options)
    np.testing.assert_allclose(after, before, rtol=0, atol=1e-12)
    np.testing.assert_allclose(after, before, rtol=1e-6)


@pytest.mark.parametrize("options", MEASURES, ids=named)
def test_scores_lie_within_their_bounds(backend, options):
    X, y = example(7)
    levels = np.array([len(set(x)) for x in X.T])
    highest = np.log2(np.minimum(levels, 7)) if options.get("measure", "mi") == "mi" else 1
    scores = values(X, y, backend, **options)
    assert (scores >= 0).all()
    assert (scores <= highest + 1e-12).all()


@pytest.mark.parametrize("alpha", [1.5, 2, 5, 20])
def test_a_rare_word_stays_under_its_bound_on_the_feature_side(backend, alpha):
    rng = np.random.default_rng(2)
    y = rng.integers(0, 3, 2000)
    X = rng.random((2000, 40)) < np.geomspace(0.001, 0.3, 40) * rng.random((3, 40))[y]
    q, r = X.mean(axis=0), np.max([X[y == label].mean(axis=0) for label in range(3)], axis=0)
    bound = q / (1 - q) * (r / (1 - r)) ** (alpha - 1) / ((alpha - 1) * math.log(2))
    scores = values(sparse.csr_array(X), y, backend, bins="presence", alpha=alpha, side="feature")
    assert ((scores > 0) == (q > 0)).all()
    assert (scores <= bound).all()


@pytest.mark.parametrize("options", MEASURES, ids=named)
def test_independence_scores_exactly_zero(backend, options):
    cells = np.outer([3, 7, 11], [1, 5, 13, 17])
    x, y = (np.repeat(side.ravel(), cells.ravel()) for side in np.indices(cells.shape))
    X = np.c_[x, x == 1, np.full_like(x, 3), np.zeros_like(x)].astype(np.uint8)
    for data in (X, sparse.csr_array(X)):
        assert values(data, y, backend, **options).tolist() == [0, 0, 0, 0]
    assert values(X, np.ones_like(y), backend, **options).tolist() == [0, 0, 0, 0]


def test_a_table_one_row_from_independence_is_not_zero(backend):
    cells = np.array([[5000, 5001], [4999, 5000]])
    x, y = (np.repeat(side.ravel(), cells.ravel()) for side in np.indices(cells.shape))
    wanted = reference.arimoto({place: int(count) for place, count in np.ndenumerate(cells)}, 2)
    assert values(x[:, None].astype(np.uint8), y, backend, alpha=2, side="feature")[0] == pytest.approx(
        wanted, abs=1e-12
    )
    assert 0 <= values(x[:, None].astype(np.uint8), y, backend)[0] < 1e-12


@pytest.mark.parametrize("alpha", [0.9999999999999999, 1 - 9e-8, 1 + 9e-8, np.arange(0.1, 2, 0.3)[3]])
def test_an_order_next_to_one_is_shannon(alpha):
    X, y = example()
    assert values(X, y, "numpy", alpha=alpha).tolist() == values(X, y, "numpy").tolist()


@pytest.mark.parametrize("options", MEASURES, ids=named)
def test_pairwise_deletion_equals_scoring_the_known_rows(backend, options):
    X, y = example()
    known = np.random.default_rng(3).random(len(y)) < 0.7
    gappy = np.c_[np.where(known[:, None], X, np.nan), np.full(len(y), np.nan)]
    wanted = np.append(values(X[known], y[known], "numpy", **options), np.nan)
    for data in (gappy, sparse.csr_array(gappy)):
        scores = values(data, y, backend, missing="pairwise", **options)
        np.testing.assert_allclose(scores, wanted, rtol=0, atol=1e-12)
        np.testing.assert_allclose(scores, wanted, rtol=1e-6)
