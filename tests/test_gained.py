"""`gained` and `k="auto"`: picks that are beyond chance, and no others."""

import numpy as np
import pytest
from scipy import sparse, special

import gpu_mifs as gm
from gpu_mifs.selection import evidence
from tests.test_selection import METHODS

pytestmark = pytest.mark.filterwarnings("ignore:nothing was picked")


def planted(rows=1500, features=1000, classes=2, seed=0):
    """Ten strong features, then noise, then a copy of each of the ten."""
    rng = np.random.default_rng(seed)
    y, X = rng.integers(0, classes, rows), rng.normal(size=(rows, features))
    X[:, :10] += y[:, None] == np.arange(10) % classes
    return np.c_[X, X[:, :10]], y


@pytest.mark.parametrize("classes", [2, 5])
@pytest.mark.parametrize("method", ["classwise", "cmim"])
def test_auto_picks_the_strong_features_once_each(method, classes):
    picked = gm.select(*planted(classes=classes), k="auto", method=method, backend="numba")
    assert sorted(picked.indices % 1000) == list(range(10))
    assert all(picked.table["gained"].to_pylist())


def noise(kind, rng):
    if kind == "genes":
        return rng.normal(size=(60, 2000)), np.arange(60) % 2
    if kind == "levels":
        return rng.integers(0, [2, 5, 30, 200] * 5, (600, 20)).astype(str), np.arange(600) % 3
    words = sparse.csr_array(rng.random((800, 2000)) < 3 / np.arange(4, 2004))
    return words, np.arange(800) % 2 if kind == "words" else np.minimum(rng.geometric(0.3, 800), 15)


@pytest.mark.parametrize("kind", ["genes", "levels", "words", "words in uneven classes"])
@pytest.mark.parametrize("method", ["classwise", "mrmr"])
def test_auto_picks_nothing_on_shuffled_labels(kind, method):
    rng = np.random.default_rng(0)
    X, y = noise(kind, rng)
    options = {"k": "auto", "method": method, "target_bins": "categorical", "backend": "numba"}
    assert sum(len(gm.select(X, rng.permutation(y), **options)) > 0 for _ in range(40)) <= 4


@pytest.mark.parametrize("method", ["classwise", *(method for method in METHODS if method != "mim")])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_a_copy_a_noisy_copy_and_noise_gain_nothing(backend, container, method):
    rng = np.random.default_rng(1)
    y = rng.integers(0, 2, 1200)
    first, second, unrelated = (y ^ (rng.random(1200) < rate) for rate in (0.15, 0.3, 0.5))
    X = np.c_[first, second, 1 - first, first ^ (rng.random(1200) < 0.1), unrelated]
    table = gm.select(container(X), y, k="all", method=method, backend=backend).table.sort_by("index")
    assert table["gained"].to_pylist() == [True, True, False, False, False]


@pytest.mark.parametrize("method", ["jmi", "cife", "cmi"])
def test_a_feature_that_tells_only_beside_another_gains(method):
    rng = np.random.default_rng(0)
    a, b, c, unrelated = rng.integers(0, 2, (4, 2000))
    y = np.where(rng.random(2000) < 0.3, c, a ^ b)
    options = {"k": "all", "method": method, "include": [0, 1, 2]}
    table = gm.select(np.c_[c, a, b, b, unrelated], y, **options).table.sort_by("index")
    assert table["gained"].to_pylist() == [True, False, True, False, False]


def test_auto_keeps_included_features_and_follows_fdr():
    X, y = planted(rows=200, features=40)
    assert gm.select(X, y, k="auto", include=[30]).indices[0] == 30
    counts = [len(gm.select(X, y, k="auto", fdr=fdr)) for fdr in (1e-30, 1e-6, 0.05)]
    assert 0 == counts[0] < counts[1] < counts[2]


def test_testing_in_batches_changes_nothing(monkeypatch):
    X, y = planted(rows=300, features=40, classes=3)
    together = gm.select(X, y, k=20).table["gained"].to_pylist()
    monkeypatch.setattr(evidence, "MOST_WAITING_CELLS", 1)
    assert gm.select(X, y, k=20).table["gained"].to_pylist() == together
    assert True in together and False in together


def test_keep_gives_a_shorter_run(tmp_path):
    X, y = planted(rows=300, features=40)
    longer, shorter = gm.select(X, y, k=9), gm.select(X, y, k=4)
    longer.keep(k=4).save(tmp_path / "four.json")
    for kept in (longer.keep(k=4), gm.load(tmp_path / "four.json")):
        assert (kept.table, kept.options) == (shorter.table, shorter.options)
        np.testing.assert_array_equal(kept.transform(X, codes=True), shorter.transform(X, codes=True))
    assert longer.keep(k=99).names == longer.keep(k="all").names == longer.names


@pytest.mark.parametrize("shape", [0.5, 1, 4.5, 300])
def test_the_tail_of_the_gamma_law(shape):
    for value in shape + np.sqrt(shape) * np.array([0.5, 2, 6, 20]):
        assert evidence.gamma_tail(shape, value) == pytest.approx(special.gammaincc(shape, value), rel=0.1)
