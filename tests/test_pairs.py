"""The search of pairs, against trying each pair with the textbook formulas."""

import csv
import io
from functools import cache
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import gpu_mifs as gm
from gpu_mifs.cli import main
from gpu_mifs.pairs import tiles
from tests import reference

LAYOUTS = {"dense": np.asarray, "csr": sparse.csr_array, "csc": sparse.csc_array}
CATEGORIES = {"bins": "categorical", "target_bins": "categorical"}


@cache
def example(classes):
    """Mixed levels, gaps, rare words that never meet, a copy and a constant."""
    rng, rows = np.random.default_rng(classes), 300
    y = rng.permutation(
        np.r_[np.arange(classes), rng.choice(classes, rows - classes, p=rng.dirichlet([3] * classes))]
    )
    X = rng.integers(0, [2, 2, 2, 2, 3, 3, 3, 5, 9, 40, 150], (rows, 11)).astype(float)
    X[:, 1] = np.where(rng.random(rows) < 0.7, (X[:, 0] + y) % 2, X[:, 1])
    X[:, 5], X[rng.random(rows) < 0.1, 4] = (X[:, 5] + y * (rng.random(rows) < 0.5)) % 3, np.nan
    words = (rng.random((rows, 5)) < 0.02) * rng.integers(1, 3, (rows, 5))
    return np.c_[X, words, X[:, 5], np.ones(rows)], y


@cache
def brute_force(classes):
    """For each pair of features that vary: its corrected joint information, and each one's own."""
    X, y = example(classes)
    columns = [np.nan_to_num(x, nan=-1).tolist() for x in X.T[:-1]]

    def corrected(levels):
        return reference.shannon(levels, y.tolist()) - reference.chance(levels, y.tolist())

    alone = list(map(corrected, columns))
    pairs = combinations(range(len(columns)), 2)
    return {
        (f, g): (corrected(list(zip(columns[f], columns[g], strict=True))), alone[f], alone[g])
        for f, g in pairs
    }


def assert_is_the_best(found, classes, by, k):
    wanted = brute_force(classes)
    scores = {
        pair: joint - (first + second) * (by == "synergy") for pair, (joint, first, second) in wanted.items()
    }
    pairs, table = list(map(tuple, found.indices.tolist())), found.to_pandas()
    assert len(set(pairs)) == len(pairs) and found.searched == len(wanted)
    np.testing.assert_allclose(table.score, sorted(scores.values(), reverse=True)[:k], rtol=0, atol=1e-11)
    np.testing.assert_allclose(
        table[["joint", "first_score", "second_score"]], [wanted[pair] for pair in pairs], atol=1e-11
    )


@pytest.mark.parametrize("count", ["planes", "lists"])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("classes", [2, 5, 20])
def test_the_best_pairs_are_those_of_a_brute_force_search(backend, monkeypatch, classes, layout, count):
    (X, y), costs = example(classes), tiles._costs
    if count == "lists":
        monkeypatch.setattr(tiles, "_costs", lambda *sides: (np.inf, 1))
    else:
        monkeypatch.setattr(tiles, "_costs", lambda *sides: (costs(*sides)[0], 1e12))
    monkeypatch.setattr(backend, "pair_cells", {"dense": 2**20, "csr": 2**10, "csc": 2**7}[layout])
    by, k = ("joint", 7) if layout == "csr" else ("synergy", 1000)
    assert_is_the_best(
        gm.score_pairs(LAYOUTS[layout](X), y, k=k, by=by, backend=backend, **CATEGORIES), classes, by, k
    )


@pytest.mark.parametrize("layout", ["dense", "csr"])
def test_pairs_between_groups(backend, layout):
    X, y = example(5)
    packed = gm.pack(
        LAYOUTS[layout](np.pad(X, ((0, 0), (0, 60)))), y, memory_limit=2**16, backend=backend, **CATEGORIES
    )
    assert len(packed.groups) > 2
    found, whole = gm.score_pairs(packed, k=20), gm.score_pairs(X, y, k=20, **CATEGORIES)
    assert_is_the_best(found, 5, "synergy", 20)
    np.testing.assert_allclose(found.p_family, whole.p_family)


@pytest.mark.parametrize("limit", [None, 2**16])
@pytest.mark.parametrize("layout", ["dense", "csr"])
def test_the_matrix_of_shared_information(backend, monkeypatch, layout, limit):
    X, chosen = example(2)[0], [17, 3, 10, 0, 12, 3, 4, 13, 9]
    monkeypatch.setattr(backend, "pair_cells", 2**8)
    columns = np.nan_to_num(X, nan=-1).T.tolist()
    wanted = np.array([[reference.shannon(one, other) for other in columns] for one in columns])
    for features, own in (None, wanted), (chosen, wanted[np.ix_(chosen, chosen)]):
        found = gm.pairwise(
            LAYOUTS[layout](X), features=features, bins="categorical", memory_limit=limit, backend=backend
        )
        np.testing.assert_allclose(found, own, rtol=0, atol=1e-12)


def test_ties_go_to_the_earlier_pair():
    x = np.arange(80) % 2
    assert gm.score_pairs(np.tile(x[:, None], 700), x, k=3).indices.tolist() == [[0, 1], [0, 2], [0, 3]]


def xor(rows, features, noise, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.integers(0, 3, (rows, features), np.uint8)
    return X, (X[:, 7] + X[:, -2]) % 2 ^ (rng.random(rows) < noise)


def test_a_noisy_xor_among_10_000_features_comes_first():
    pairs = gm.score_pairs(*xor(4000, 10_000, 0.3), k=2, backend="numba")
    assert pairs.indices[0].tolist() == [7, 9998] and pairs.p_family[0] < 1e-20 and pairs.p_family[1] > 0.05


NOISE = {  # the shares of a feature's levels, and of the classes
    "even": ([1 / 3] * 3, [0.5, 0.5]),
    "rare levels": ([0.95, 0.04, 0.01], [0.5, 0.5]),
    "rare levels and a rare class": ([0.9, 0.09, 0.01], [0.96, 0.04]),
    "many thin cells": ([0.1] * 10, [0.2] * 5),
}


@pytest.mark.parametrize("by", ["synergy", "joint"])
@pytest.mark.parametrize("kind", NOISE)
def test_noise_is_seldom_significant(kind, by):
    alarms, (levels, classes) = 0, NOISE[kind]
    for rng in map(np.random.default_rng, range(60)):
        X, y = rng.choice(len(levels), (400, 60), p=levels), rng.choice(len(classes), 400, p=classes)
        X[:, 30:] = np.where(
            rng.random((400, 30)) < 0.9, X[:, :30], X[:, 30:]
        )  # near copies, as linked genes are
        alarms += gm.score_pairs(X, y, k=10, by=by, backend="numba", **CATEGORIES).p_family.min() < 0.05
    assert alarms <= 4


def test_select_starts_from_the_telling_pairs(tmp_path):
    X = np.random.default_rng(1).integers(0, 2, (2000, 200))
    y = X[:, 7] ^ X[:, 198]
    assert not {7, 198} <= set(gm.select(X, y, k=5).indices)
    for k, include, wanted in ("auto", [], [7, 198]), (3, [0], [0, 7, 198]):
        selection = gm.select(X, y, k=k, include=include, pairs=True)
        assert selection.indices.tolist() == wanted and selection.table["gained"].to_pylist()[-2:] == [
            True,
            True,
        ]
    selection.save(tmp_path / "kept.json")
    assert gm.load(tmp_path / "kept.json").options["pairs"]
    assert gm.select(X, y, k=1, pairs=True).table["tied"][0].as_py() > 0  # half a pair is no start
    assert 7 not in gm.select(X, y, k=4, pairs=True, exclude=[7]).indices


def test_the_command(tmp_path, capsys):
    X, y = xor(600, 12, 0)
    pd.DataFrame(X).add_prefix("x").assign(y=y, text="a b").to_csv(path := tmp_path / "a.csv", index=False)
    assert main(["pairs", str(path), "--target=y", "-k=2", f"--plot={tmp_path / 'a.svg'}"]) == 0
    rows = list(csv.DictReader(io.StringIO(capsys.readouterr().out)))
    assert (len(rows), rows[0]["first"], rows[0]["second"]) == (2, "x7", "x10")
    assert (tmp_path / "a.svg").stat().st_size
    assert main(["pairs", str(path), "--target=y", "--by=joint", "--features=x1", "--features=x0"]) == 0
    assert capsys.readouterr().out.splitlines()[1].startswith('"x0","x1"')


def test_the_plot_shows_a_pair_beside_its_features():
    from matplotlib.figure import Figure

    pairs = gm.score_pairs(*xor(600, 12, 0))
    ax = pairs.plot(k=3, ax=Figure().subplots())
    assert ax.get_yticklabels()[0].get_text() == "7 & 10"
    assert ax.patches[0].get_width() == pairs.table["joint"][0].as_py()
    assert repr(pairs).startswith("66 of 66 pairs by synergy")


def test_a_search_of_hours_says_so_before_it_starts():
    X = sparse.random_array((200, 3_000_000), density=0.002, rng=np.random.default_rng(0))
    with pytest.raises(gm.MifsWarning, match=r"searching [\d,]+ pairs will take roughly [\d.,]+ hours"):
        gm.score_pairs(X, np.arange(200) % 2, bins="presence", backend="numpy")  # warnings are errors here


def test_an_interrupt_stops_all_threads(monkeypatch):
    visited = []

    def interrupt(*tile):
        visited.append(tile)
        if len(visited) == 3:
            raise KeyboardInterrupt

    monkeypatch.setattr("gpu_mifs.pairs.search._Leaders.meet", interrupt)
    with pytest.raises(KeyboardInterrupt):
        gm.score_pairs(*xor(100, 8000, 0), backend="numba", threads=2)
    assert len(visited) < 100  # of about 1,000


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        ([0, 1], {"missing": "pairwise"}, "same rows for every feature"),
        ([[0, 1], [1, 1]], {}, "one class in each row"),
        ([0, 1], {"by": "both"}, "by='both' is unknown"),
        ([0, 1], {"k": -1}, "k must be"),
        ([0, 1], {"alpha": 2}, "no option 'alpha'"),
        ([0, 1], {"features": ["z"]}, "no feature is named 'z'"),
    ],
)
def test_refusals(y, options, message):
    with pytest.raises(gm.OptionError, match=message):
        gm.score_pairs(np.eye(2), y, **options)


def test_fewer_than_two_features():
    with pytest.warns(gm.MifsWarning, match="there are no pairs"):
        assert gm.score_pairs([[0, 1], [1, 1]], [0, 1]).table.num_rows == 0


def test_the_noise_of_large_tables_does_not_hide_a_real_pair_from_select():
    rng = np.random.default_rng(1)
    X = np.c_[rng.integers(0, 10, (600, 120)), rng.integers(0, 2, (600, 2))]
    y = X[:, 120] ^ X[:, 121] ^ (rng.random(600) < 0.39)
    assert [120, 121] not in gm.score_pairs(X, y).indices.tolist()
    assert gm.select(X, y, k=2, pairs=True).indices.tolist() == [120, 121]


def test_one_class_is_noted():
    with pytest.warns(gm.MifsWarning, match="just one class"):
        gm.score_pairs(np.eye(3), [0, 0, 0])
