"""What chance alone would give: corrected scores, permutation tests, and the ranking for each class."""

import csv
import io
import itertools
import math

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest
from scipy import sparse, stats
from sklearn.metrics import mutual_info_score
from sklearn.metrics.cluster import contingency_matrix, expected_mutual_information

import gpu_mifs as gm
from gpu_mifs._helpers.arrays import to_host
from gpu_mifs.cli import main
from gpu_mifs.counting.contexts import Contexts
from gpu_mifs.stats import permutations
from tests.test_selection import CONTAINERS, data, entropy, information, sided

TEST_COLUMNS = ("p_value", "p_family", "q_value")


def column(scores, name):
    """A column of the table, in the order of the features."""
    return scores.table.sort_by("index")[name].to_numpy()


def chance(x, y):
    """scikit-learn's expectation, in bits."""
    return expected_mutual_information(contingency_matrix(x, y, sparse=True), len(y)) / math.log(2)


def shuffles(y, seed, first, count, xp=np):
    classes = Contexts.of(xp.asarray(y), int(y.max()) + 1)
    return to_host(permutations.shuffled(classes, seed, first, count))


def documents(seed, rows, words, planted=0):
    """Words of every rate from one row to a fifth of them. The first `planted` follow the class."""
    rng = np.random.default_rng(seed)
    y = rng.integers(0, 2, rows)
    lengths = np.ceil(rows / 5 / rng.permutation(np.arange(1, words - planted + 1)) ** 0.6).astype(int)
    word = np.repeat(np.arange(words - planted), lengths)
    noise = sparse.csr_array((np.ones(len(word)), (rng.integers(0, rows, len(word)), word)))
    noise.resize(rows, words - planted)
    real = sparse.csr_array(rng.random((rows, planted)) < np.where(y, 0.1, 0.02)[:, None])
    return sparse.hstack([real, noise], format="csr"), y


@pytest.mark.parametrize("container", CONTAINERS)
def test_corrected_mi_against_scikit_learn(container, backend):
    X, y = data("many levels")
    scores = gm.score(
        CONTAINERS[container](X), y, measure="corrected_mi", bins="categorical", backend=backend
    )
    plain, expected = np.array([(information(x, y), chance(x, y)) for x in X.T]).T
    # scikit-learn's sums of log-gammas carry errors of this size.
    np.testing.assert_allclose(column(scores, "chance"), expected, rtol=1e-11, atol=1e-12)
    np.testing.assert_allclose(column(scores, "mi"), plain, rtol=0, atol=1e-12)
    np.testing.assert_allclose(scores.values, plain - column(scores, "chance"), rtol=0, atol=1e-12)
    assert scores.values[3] == 0


@pytest.mark.parametrize(
    "container", [np.asarray, sparse.csc_array, lambda X: pa.table(list(X.T), list("abcde"))]
)
@pytest.mark.parametrize("missing", ["level", "pairwise"])
def test_corrected_mi_against_every_permutation(missing, container, backend):
    y, gap = np.array([0, 0, 0, 1, 1, 2]), 9
    X = np.array(
        [
            [0, 1, 1, 0, 1, 0],
            [0, 1, 2, 3, 4, 5],
            [gap, 0, 1, 1, 2, gap],
            [0, 1, 0, gap, 1, 1],
            [0, 0, 0, 1, 1, 0],
        ]
    )
    expected = []
    for x in X:
        known = x != gap if missing == "pairwise" else slice(None)
        null = [information(x[known], np.array(order)) for order in set(itertools.permutations(y[known]))]
        expected.append(information(x[known], y[known]) - np.mean(null))
    options = {"measure": "corrected_mi", "bins": "categorical", "missing": missing, "backend": backend}
    scores = gm.score(container(np.where(gap == X, np.nan, X).T), y, **options)
    np.testing.assert_allclose(scores.values, expected, rtol=0, atol=1e-12)
    assert scores.values[0] < 0 and scores.values[1] == 0


def test_shuffles_depend_only_on_seed_and_number(backend):
    y = data("few levels")[1]
    all_at_once = shuffles(y, 5, 0, 6)
    np.testing.assert_array_equal(shuffles(y, 5, 2, 4, backend.xp), all_at_once[2:])
    np.testing.assert_array_equal(np.sort(all_at_once), np.tile(np.sort(y), (6, 1)))
    assert len(np.unique([*all_at_once, *shuffles(y, 6, 0, 6)], axis=0)) == 12


def test_shuffles_are_uniform_and_independent():
    orders = np.unique(shuffles(np.arange(4), 0, 0, 48_000), axis=0, return_inverse=True)[1].ravel()
    assert stats.chisquare(np.bincount(orders, minlength=24)).pvalue > 1e-3
    assert stats.chisquare(np.bincount(24 * orders[::2] + orders[1::2], minlength=24**2)).pvalue > 1e-3
    places = shuffles(np.arange(300) == 7, 1, 0, 6000).argmax(axis=1)
    assert stats.chisquare(np.bincount(places, minlength=300)).pvalue > 1e-3


MEASURES = {
    "mi": ({"measure": "mi"}, information),
    "gain_ratio": ({"measure": "gain_ratio"}, lambda x, y: information(x, y) / (entropy(x) or math.inf)),
    "corrected_mi": ({"measure": "corrected_mi"}, information),
    "order 2": ({"alpha": 2, "side": "feature"}, lambda x, y: sided(x, y, 2, "feature")),
    "order inf": ({"alpha": math.inf}, lambda x, y: sided(x, y, math.inf)),
}


@pytest.mark.parametrize("container", ["dense", "sparse"])
@pytest.mark.parametrize("measure", MEASURES)
def test_hits_against_brute_force_and_one_answer_on_every_back_end(measure, container, backend):
    (X, y), (options, formula), count = data("few levels"), MEASURES[measure], 39
    options = options | {"permutations": count, "seed": 3, "bins": "categorical"}
    scores = gm.score(CONTAINERS[container](X), y, backend=backend, **options)
    labellings = [y, *shuffles(y, 3, permutations.PILOT, count)]
    values = np.array([[formula(x, labels) for x in X.T] for labels in labellings])
    if measure == "corrected_mi":
        values -= [chance(x, y) for x in X.T]
    floor, null = values[0] - 1e-12, values[1:]
    highest = null.max(axis=1, keepdims=True)
    assert column(scores, "p_value").tolist() == ((1 + (null >= floor).sum(axis=0)) / 40).tolist()
    assert column(scores, "p_family").tolist() == ((1 + (highest >= floor).sum(axis=0)) / 40).tolist()
    assert scores.family_threshold == pytest.approx(np.sort(highest.ravel())[-2], abs=1e-12)
    plain = gm.score(X, y, backend="numpy", **options)
    np.testing.assert_array_equal(column(scores, "q_value"), column(plain, "q_value"))


def test_shuffles_with_missing_values_left_out(backend):
    X, y = data("few levels")
    known = np.random.default_rng(0).random(X.shape) < 0.7
    known[:, 5] = False
    scores = gm.score(np.where(known, X, np.nan), y, missing="pairwise", permutations=19, backend=backend)
    labellings = [y, *shuffles(y, 0, permutations.PILOT, 19)]
    for feature in 0, 2, 7:
        own = known[:, feature]
        values = np.array([information(X[own, feature], labels[own]) for labels in labellings])
        assert column(scores, "p_value")[feature] == np.mean(values >= values[0] - 1e-12)
    assert all(np.isnan(column(scores, name)[5]) for name in TEST_COLUMNS)
    assert 5 not in scores.keep(fdr=1).indices


@pytest.mark.parametrize("options", [{}, {"alpha": 2, "side": "feature"}, {"alpha": math.inf}])
def test_p_values_are_valid_on_noise(options):
    scores = gm.score(*documents(0, 1000, 4000), bins="presence", permutations=99, backend="numba", **options)
    for level in 0.01, 0.05, 0.2:
        assert np.sum(column(scores, "p_value") <= level) <= stats.binom.ppf(0.999, 4000, level)
    assert len(scores.keep(fdr=0.05)) == 0


def test_finds_planted_words_among_fifty_thousand():
    scores = gm.score(
        *documents(0, 2000, 50_000, planted=30), bins="presence", permutations=200, backend="numba"
    )
    kept = scores.keep(fdr=0.05).indices
    assert np.sum(kept < 30) >= 27
    assert np.sum(kept >= 30) <= stats.binom.ppf(0.999, len(kept), 0.05)


@pytest.mark.parametrize("planted", [0, 30])
def test_false_discovery_rate_over_seeds(planted):
    false_shares = []
    for seed in range(60):
        X, y = documents(seed, 1000, 1000, planted)
        kept = gm.score(X, y, bins="presence", permutations=100, seed=seed, backend="numba").keep(fdr=0.1)
        assert len(kept) >= 0.8 * planted
        false_shares.append(np.sum(kept.indices >= planted) / max(len(kept), 1))
    assert np.mean(false_shares) <= 0.1 + 2 * stats.sem(false_shares)


def test_noise_with_a_thousand_levels_hides_no_real_feature():
    rng = np.random.default_rng(0)
    y = rng.integers(0, 2, 5000)
    real = rng.random((5000, 3)) < np.where(y, 0.55, 0.45)[:, None]
    X = np.column_stack([real, rng.integers(0, 3, (5000, 8)), rng.integers(0, 1000, 5000)])
    scores = gm.score(X, y, bins="categorical", measure="mi", permutations=200, backend="numba")
    assert scores.ranking[0] == 11
    assert sorted(scores.keep(fdr=0.05).indices) == [0, 1, 2]


def test_refusals():
    X, y = data("few levels")
    with pytest.raises(gm.OptionError, match="needs a permutation test"):
        gm.score(X, y, backend="numpy").keep(fdr=0.05)
    with pytest.raises(gm.OptionError, match="fdr must be above 0 and at most 1"):
        gm.score(X, y, permutations=5, backend="numpy").keep(fdr=5)
    with pytest.raises(gm.OptionError, match="permutations must be a whole number"):
        gm.score(X, y, permutations=-1)
    with pytest.raises(gm.OptionError, match="score_classes has no option 'permutations'"):
        gm.score_classes(X, y, permutations=10)


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("measure", MEASURES)
def test_each_class_against_the_rest(measure, container, backend):
    (X, y), (options, formula), labels = data("many levels"), MEASURES[measure], ["owl", "ant", "cat"]
    given = CONTAINERS[container](X)
    by_class = gm.score_classes(given, np.array(labels)[y], bins="categorical", backend=backend, **options)
    assert sorted(by_class) == sorted(labels)
    for code, label in enumerate(labels):
        scores, own = by_class[label], (y == code).astype(int)
        found = scores.values
        if measure == "corrected_mi":
            found = found + column(scores, "chance")
            np.testing.assert_allclose(column(scores, "chance"), [chance(x, own) for x in X.T], 1e-11, 1e-12)
        np.testing.assert_allclose(found, [formula(x, own) for x in X.T], rtol=0, atol=1e-12)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_each_class_on_the_known_rows(container, backend):
    X, y = data("few levels")
    known = np.random.default_rng(0).random(X.shape) < 0.7
    by_class = gm.score_classes(
        container(np.where(known, X, np.nan)), y, measure="mi", missing="pairwise", backend=backend
    )
    assert list(by_class) == [0, 1, 2]
    for label, scores in by_class.items():
        expected = [information(x[own], y[own] == label) for x, own in zip(X.T, known.T, strict=True)]
        np.testing.assert_allclose(scores.values, expected, rtol=0, atol=1e-12)


@pytest.fixture
def animals():
    rng = np.random.default_rng(0)
    kind = rng.choice(["ant", "cat", "owl"], 300)
    return {
        "flies": np.where(kind == "owl", "often", "never"),
        "wings": 2 * (kind == "owl"),
        "town": rng.choice(list("abcdefghijklmno"), 300),
        "purrs": (kind == "cat") * (rng.random(300) < 0.7) * 1,
        "kind": kind,
    }


@pytest.fixture
def run(animals, tmp_path, capsys):
    """Runs a command on the animals, and gives the rows that it prints."""
    pyarrow.csv.write_csv(pa.table(animals), tmp_path / "animals.csv")

    def run(command, *flags, status=0):
        assert main([command, str(tmp_path / "animals.csv"), "--target", "kind", *flags]) == status
        out, err = capsys.readouterr()
        return err if status else list(csv.DictReader(io.StringIO(out)))

    return run


def test_command_shows_chance_beside_the_score(run, animals):
    rows = run("score")
    assert [row["feature"] for row in rows] == ["flies", "wings", "purrs", "town"]
    for row in rows:
        x, y = animals[row["feature"]], animals["kind"]
        assert float(row["mi"]) == pytest.approx(mutual_info_score(x, y) / math.log(2), abs=1e-12)
        assert float(row["chance"]) == pytest.approx(chance(x, y), abs=1e-12)


@pytest.mark.parametrize(("flags", "count"), [([], 200), (["--permutations", "49", "--seed", "4"], 49)])
def test_command_keeps_what_the_test_supports(flags, count, run):
    rows = run("score", "--fdr", "0.05", *flags)
    assert [row["feature"] for row in rows] == ["flies", "wings", "purrs"]
    assert {float(row["p_value"]) for row in rows} == {1 / (1 + count)}


def test_command_ranks_for_each_class(run):
    best = {row["class"]: row["feature"] for row in run("score", "--per-class", "-k", "1")}
    assert best == {"ant": "flies", "cat": "purrs", "owl": "flies"}
    assert len(run("score", "--per-class")) == 12
    assert "do not go with --per-class" in run("score", "--per-class", "--fdr", "0.05", status=2)


def test_command_selects(run):
    assert [row["feature"] for row in run("select", "-k", "2")] == ["flies", "purrs"]
    rows = run("select", "-k", "2", "--method", "jmi", "--include", "purrs", "--exclude", "flies")
    assert [row["feature"] for row in rows] == ["purrs", "wings"]
    assert "only at --alpha 1" in run("select", "--method", "jmi", "--alpha", "inf", status=2)
