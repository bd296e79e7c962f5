"""A row with several labels: every score is the sum of those against each label alone."""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

import gpu_mifs as gm
from gpu_mifs.packing import blocks
from tests import reference
from tests.split_data import assert_same
from tests.test_classwise import gain
from tests.test_selection import entropy, information

LAYOUTS = {"dense": np.asarray, "csr": sparse.csr_array, "csc": sparse.csc_array}
CATEGORIES = {"bins": "categorical"}


@cache
def example(labels=7):
    rng = np.random.default_rng(labels)
    Y = (rng.random((160, labels)) < np.geomspace(0.6, 0.04, labels)).astype(int)
    Y[:2] = [[1], [0]]
    levels = rng.choice([2, 2, 3, 6], 14)
    X = np.where(
        rng.random((160, 14)) < 0.5, Y[:, rng.integers(0, labels, 14)], rng.integers(0, levels, (160, 14))
    )
    X *= rng.random(X.shape) < 0.8
    X[~X.any(axis=1), 0] = 1  # or a row with no label would be a blank line of an svmlight file
    return np.c_[X, X[:, 0] * 0], Y


@pytest.fixture(params=["in tables", "by sorting"])
def counting(request, monkeypatch):
    if request.param == "by sorting":
        for kind in blocks.Block.__subclasses__():
            monkeypatch.setattr(kind, "_most_full_levels", lambda *_: 0)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_scores_are_sums_of_the_textbook_values(backend, counting, layout):
    X, Y = example()
    table = gm.score(LAYOUTS[layout](X), Y, backend=backend, **CATEGORIES).table.sort_by("index")
    for name, formula in ("mi", reference.shannon), ("chance", reference.chance):
        wanted = [sum(formula(x.tolist(), y.tolist()) for y in Y.T) for x in X.T]
        np.testing.assert_allclose(table[name], wanted, rtol=0, atol=1e-12)
    np.testing.assert_allclose(table["entropy"], list(map(entropy, X.T)), atol=1e-12)


@pytest.mark.parametrize(
    "options",
    [{"alpha": 2}, {"alpha": 0.5, "side": "feature"}, {"measure": "gain_ratio"}, {"missing": "pairwise"}],
    ids=str,
)
def test_any_measure_is_a_sum(backend, counting, options):
    X, Y = example()
    X, options = np.where(X == 2, np.nan, X), options | CATEGORIES
    wanted = sum(gm.score(X, y, backend="numpy", **options).values for y in Y.T)
    np.testing.assert_allclose(gm.score(X, Y, backend=backend, **options).values, wanted, rtol=0, atol=1e-12)


def test_a_sum_of_hundreds_of_bits():
    Y = np.random.default_rng(0).random((64, 900)) < 0.5
    score = gm.score(np.arange(64)[:, None], Y, measure="mi", **CATEGORIES).values[0]
    assert score == pytest.approx(sum(map(entropy, Y.T)), abs=1e-9)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_label_is_a_class(backend, counting, layout):
    (X, Y), options = example(), {"bins": "presence"}
    by_label = gm.score_classes(LAYOUTS[layout](X), Y, backend=backend, **options)
    assert list(by_label) == list(range(7))
    for scores, y in zip(by_label.values(), Y.T, strict=True):
        np.testing.assert_allclose(scores.values, gm.score(X, y, **options).values, rtol=0, atol=1e-12)
        table = scores.table.sort_by("index")
        np.testing.assert_allclose(table["rate"], (X[y == 1] != 0).mean(axis=0))
        np.testing.assert_allclose(table["rate_elsewhere"], (X[y == 0] != 0).mean(axis=0))
    both, expected = (X != 0).T @ Y, np.outer((X != 0).sum(axis=0), Y.mean(axis=0))
    tops = (both * np.log(both.clip(1) / expected.clip(1e-9))).argmax(axis=1)
    assert table["top_class"].to_pylist() == [*tops[:-1], None]


@cache
def classwise_by_brute_force(labels, k):
    X, Y = example(labels)
    least = {f: np.array([gain(X[:, f], y, y * 0) for y in Y.T]) for f in range(14)}
    weights, steps = np.ones(labels), []
    for _ in range(k):
        pick = max(least, key=lambda f: weights @ least[f].clip(0))
        steps.append((pick, weights @ least[pick].clip(0)))
        weights = weights * (1 - np.clip(least.pop(pick) / list(map(entropy, Y.T)), 0, 0.9))
        least = {f: np.minimum(own, [gain(X[:, f], y, X[:, pick]) for y in Y.T]) for f, own in least.items()}
    return steps


@pytest.mark.parametrize("labels", [2, 7])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_classwise_follows_its_formula(backend, counting, layout, labels):
    (X, Y), (picks, values) = example(labels), zip(*classwise_by_brute_force(labels, 5), strict=True)
    selection = gm.select(LAYOUTS[layout](X), Y, k=5, backend=backend, **CATEGORIES)
    assert tuple(selection.indices) == picks
    np.testing.assert_allclose(selection.table["score"], values, atol=1e-10)


def test_mrmr_takes_redundancy_off_the_summed_relevance():
    X, Y = example()
    relevance = np.array([sum(information(x, y) for y in Y.T) for x in X.T])
    first = relevance.argmax()
    second = max(set(range(14)) - {first}, key=lambda f: relevance[f] - information(X[:, f], X[:, first]))
    assert gm.select(X, Y, k=2, method="mrmr", **CATEGORIES).indices.tolist() == [first, second]
    with pytest.raises(gm.OptionError, match="'jmi' needs one class in each row"):
        gm.select(X, Y, method="jmi")


@pytest.mark.parametrize("method", ["classwise", "mrmr"])
def test_auto_stops_at_the_features_that_tell(method):
    rng = np.random.default_rng(0)
    Y = rng.random((2000, 3)) < 0.3
    X = np.c_[Y ^ (rng.random(Y.shape) < 0.1), rng.random((2000, 200)) < 0.3]
    assert sorted(gm.select(X, Y, k="auto", method=method).indices) == [0, 1, 2]


@pytest.mark.parametrize("layout", ["dense", "csr"])
def test_a_shuffle_moves_a_rows_labels_together(backend, layout):
    rng = np.random.default_rng(0)
    y = rng.random(300) < 0.4
    X = np.c_[y ^ (rng.random(300) < 0.2), rng.random((300, 100)) < 0.3]
    # Shuffled apart, twenty copies of a label would leave the noise far above its null.
    table = gm.score(LAYOUTS[layout](X), np.tile(y[:, None], 20), permutations=19, backend=backend).table
    p_values = table.sort_by("index")["p_value"].to_numpy()
    assert p_values[0] == 0.05 and 0.4 < p_values[1:].mean() < 0.7


def test_every_form_of_the_target(tmp_path):
    X, Y = example()
    wanted, lists = gm.score(X, Y), [np.flatnonzero(row).tolist() for row in Y]
    for y in Y.tolist(), Y.astype(bool), sparse.csr_array(Y), lists, list(map(set, lists)), pd.Series(lists):
        assert_same(gm.score(X, y), wanted)
    assert list(gm.score_classes(X, pd.DataFrame(Y, columns=list("abcdefg")))) == list("abcdefg")
    joined = [", ".join(map(str, own + own)) for own in lists]
    np.testing.assert_array_equal(gm.score(X, joined, label_separator=",").values, wanted.values)
    dump_svmlight_file(X[:, :-1], Y, str(path := tmp_path / "rows.svm"), multilabel=True)
    for limit in None, 2**16:
        np.testing.assert_allclose(gm.score(path, memory_limit=limit).values, wanted.values[:-1], atol=1e-12)
    np.save(tmp_path / "y.npy", Y)
    assert_same(gm.score(X, labels=tmp_path / "y.npy"), wanted)


def test_an_svmlight_file_with_two_labels():
    assert list(gm.score_classes(Path(__file__).parent / "cases/faults/multi_label.svm")) == [1, 2]


def test_rows_are_left_out_with_their_labels():
    X, Y = example()
    lists, gappy = [None, *(np.flatnonzero(row).tolist() for row in Y[1:])], np.where(X == 5, np.nan, X)
    kept = (X != 5).all(axis=1) & (np.arange(len(X)) > 0)
    with pytest.warns(gm.MifsWarning, match="1 row was left out"):
        found = gm.score(gappy, lists, missing="complete", **CATEGORIES)
    np.testing.assert_allclose(found.values, gm.score(X[kept], Y[kept], **CATEGORIES).values, atol=1e-12)
