"""Known values on word counts from 20 Newsgroups and on gene expression."""

import math
from functools import cache

import numpy as np
import pytest
from scipy import io, sparse

import gpu_mifs as gm
from tests import reference

TEXT_SETS = ["BASEHOCK", "PCMAC", "RELATHE"]


@cache
def data_set(folder, name):
    content = io.loadmat(folder / "data" / f"{name}.mat", spmatrix=True)
    return sparse.csr_array(content["X"].astype(float)), content["Y"].ravel().astype(np.int64)


@cache
def words(folder, name, backend):
    return gm.pack(*data_set(folder, name), bins="presence", backend=backend)


@cache
def exact(folder, name, alpha, side):
    """Words that are in as many documents of each class share a score, which is worked out once."""
    X, y = data_set(folder, name)
    members = (y[:, None] == np.unique(y)).astype(int)
    distinct, place = np.unique((X != 0).T @ members, axis=0, return_inverse=True)
    scores = []
    for present in distinct:
        cells = np.array([members.sum(axis=0) - present, present])
        cells = {at: int(count) for at, count in np.ndenumerate(cells if side == "feature" else cells.T)}
        scores.append(reference.arimoto(cells, alpha, digits=100))
    return np.array(scores)[place]


@pytest.mark.parametrize("name", TEXT_SETS)
def test_every_word_is_within_a_millionth_of_high_precision(shared, backend, name):
    for alpha in (0.5, 2, 5, 20):
        for side in ("class", "feature"):
            scores = gm.score(words(shared, name, backend), alpha=alpha, side=side).values
            np.testing.assert_allclose(scores, exact(shared, name, alpha, side), rtol=1e-6)


@pytest.mark.parametrize(("name", "wanted"), [("BASEHOCK", [249, 1721]), ("RELATHE", [745]), ("PCMAC", [])])
def test_few_words_have_min_entropy_relevance_on_the_feature_side(shared, backend, name, wanted):
    scores = gm.score(words(shared, name, backend), alpha=math.inf, side="feature")
    assert np.flatnonzero(scores.values).tolist() == wanted


def test_the_best_word_of_basehock(shared, backend):
    packed = words(shared, "BASEHOCK", backend)
    assert gm.score(packed, measure="mi").values[2004] == pytest.approx(0.197746169, abs=5e-10)
    assert gm.score(packed, alpha=math.inf).values[2004] == pytest.approx(0.457723898, abs=5e-10)
    assert gm.score(packed, alpha=math.inf, side="feature").values[2004] == 0


@pytest.mark.parametrize(("alpha", "digits", "wanted"), [(0.5, 3, 12.4), (2, 2, 6.5e-3), (5, 2, 2.7e-9)])
def test_the_ratio_of_the_two_sides(shared, backend, alpha, digits, wanted):
    packed = words(shared, "BASEHOCK", backend)
    of_feature, of_class = (gm.score(packed, alpha=alpha, side=side).values for side in ("feature", "class"))
    median = np.median(of_feature[of_class > 0] / of_class[of_class > 0])
    assert float(f"{median:.{digits}g}") == wanted


@pytest.mark.parametrize("name", ["colon", "lymphoma", "madelon", "RELATHE"])
def test_a_mat_file_under_default_options(shared, name):
    X, y = data_set(shared, name)
    scores = gm.score(shared / "data" / f"{name}.mat", backend="numba")
    sample = np.r_[scores.ranking[:10], np.arange(0, X.shape[1], X.shape[1] // 30)]
    wanted = reference.scored(X[:, sample].toarray().T.tolist(), y.tolist())
    np.testing.assert_allclose(scores.values[sample], wanted["score"], rtol=0, atol=1e-12)
