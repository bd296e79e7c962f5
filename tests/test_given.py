"""`given`: every score against the mean, over the strata, of the plain score within each."""

import math

import numpy as np
import pyarrow as pa
import pytest
from scipy import sparse

import gpu_mifs as gm
from gpu_mifs._helpers.arrays import to_host
from gpu_mifs.counting.contexts import Codes, Contexts
from gpu_mifs.packing import blocks
from gpu_mifs.stats.permutations import shuffled
from tests import split_data
from tests.split_data import EXPECTS_NOTES, assert_same
from tests.test_classwise import gain
from tests.test_selection import (
    CONTAINERS,
    METHODS,
    ROUNDING,
    conditional,
    corrected,
    data,
    entropy,
    force_sleep,
    information,
    joint,
)

pytestmark = EXPECTS_NOTES
GIVEN = [1, 5]


@pytest.fixture(params=["tables", "sorting"])
def either_count(request, monkeypatch):
    if request.param == "sorting":
        monkeypatch.setattr(blocks.Block, "_split", lambda self, size, cells: ([], self.take(slice(None))))


def test_scores_equal_cmi_scores_of_praznik(backend):
    """The values are praznik 11's, divided by ln 2."""
    row = np.arange(200)
    X = np.column_stack([*((row * j * j + row // 7) % (j + 2) for j in range(1, 5)), row // 50])
    scores = gm.score(
        X, (row // 3 + row // 11) % 3, given=4, measure="mi", bins="categorical", backend=backend
    )
    wanted = [0.041977607797865, 0.048028988093246, 0.070256813764879, 0.055595953090399, np.nan]
    np.testing.assert_allclose(scores.values, wanted, atol=1e-14)
    assert scores.keep(k="all").names == scores.table["feature"].to_pylist() == ["2", "3", "1", "0"]


@pytest.mark.parametrize("container", CONTAINERS)
def test_every_measure(backend, container, either_count):
    X, y = data("few levels")
    z, others = joint(*X[:, GIVEN].T), np.setdiff1d(range(X.shape[1]), GIVEN)

    def spread(f):
        return max(entropy(f, z) - entropy(z), 1e-9)

    formulas = [
        ({"measure": "mi"}, lambda f: conditional(f, y, z)),
        ({}, lambda f: corrected(f, y, z)),
        ({"measure": "gain_ratio"}, lambda f: conditional(f, y, z) / spread(f) if np.ptp(f) else 0),
        ({"measure": "symmetric_uncertainty"}, lambda f: 2 * conditional(f, y, z) / (spread(f) + spread(y))),
        ({"alpha": 2}, lambda f: information(y, joint(f, z), 2) - information(y, z, 2)),
    ]
    for options, formula in formulas:
        scores = gm.score(
            CONTAINERS[container](X), y, given=GIVEN, bins="categorical", backend=backend, **options
        )
        np.testing.assert_allclose(scores.values[others], [formula(f) for f in X.T[others]], atol=ROUNDING)


def test_each_feature_on_its_own_rows(backend, either_count):
    X, y = data("few levels")
    gaps = np.random.default_rng(0).random(X.shape) < 0.2 * (np.arange(X.shape[1]) % 2 == 0)
    scores = gm.score(np.where(gaps, np.nan, X), y, given=1, missing="pairwise", backend=backend)
    wanted = [corrected(f[~gap], y[~gap], X[~gap, 1]) for f, gap in zip(X.T, gaps.T, strict=True)]
    np.testing.assert_allclose(np.delete(scores.values, 1), np.delete(wanted, 1), atol=ROUNDING)


def test_words_keep_their_classes_and_rates(either_count):
    X, y = data("few levels")
    columns, matrix = ["index", "present", "top_class", "rate", "rate_elsewhere"], sparse.csr_array(X)
    plain, controlled = (
        gm.score(matrix, y, given=own).table.select(columns).to_pylist() for own in ([], [0])
    )
    assert all(row in plain for row in controlled)


def criterion(f, picks, y, z, method, measure):
    tells = conditional if measure == "mi" else corrected
    relevance, gains = tells(f, y, z), [tells(f, y, joint(s, z)) for s in picks]
    if not picks:
        return relevance
    together = np.array([tells(joint(f, s), y, z) for s in picks])
    normalized = together / [entropy(f, s, y, z) - entropy(z) for s in picks]
    return {
        "mim": relevance,
        "mrmr": relevance - np.mean([tells(f, s, z) for s in picks]),
        "mifs": relevance - sum(tells(f, s, z) for s in picks),
        "cife": relevance - sum(relevance - own for own in gains),
        "icap": relevance - sum(max(0, relevance - own) for own in gains),
        "jmi": together.sum(),
        "jmim": together.min(),
        "disr": normalized.sum(),
        "njmim": normalized.min(),
        "cmim": min(relevance, *gains),
        "cmi": tells(f, y, joint(*picks, z)),
    }[method]


@pytest.mark.parametrize("measure", ["mi", "corrected_mi"])
@pytest.mark.parametrize("container", ["dense", "sparse"])
def test_every_step_of_every_published_method(backend, container, measure, either_count):
    X, y = data("few levels")
    z, options = joint(*X[:, GIVEN].T), {"bins": "categorical", "measure": measure, "backend": backend}
    for method in METHODS:
        picked = gm.select(CONTAINERS[container](X), y, k=3, given=GIVEN, method=method, **options)
        for step, (pick, score) in enumerate(
            zip(picked.indices, picked.table["score"].to_pylist(), strict=True)
        ):
            before = picked.indices[:step].tolist()
            left = [f for f in range(X.shape[1]) if np.ptp(X[:, f]) and f not in GIVEN + before]
            values = {f: criterion(X[:, f], list(X.T[before]), y, z, method, measure) for f in left}
            assert score == pytest.approx(values[pick], abs=ROUNDING) == max(values.values()), method


@pytest.mark.parametrize("container", ["dense", "sparse"])
def test_every_step_of_classwise(backend, container, either_count, monkeypatch):
    force_sleep(monkeypatch)
    X, y = data("few levels")
    z, classes, weights = X[:, 0], [(y == label).astype(int) for label in range(3)], np.ones(3)
    picked = gm.select(CONTAINERS[container](X), y, k=5, given=0, bins="categorical", backend=backend)
    least = {f: np.array([gain(X[:, f], own, z) for own in classes]) for f in range(1, X.shape[1])}
    for pick, score in zip(picked.indices, picked.table["score"].to_pylist(), strict=True):
        values = {f: weights @ own.clip(0) for f, own in least.items()}
        assert score == pytest.approx(values[pick], abs=ROUNDING) == max(values.values())
        weights = weights * (
            1 - np.clip(least.pop(pick) / [entropy(own, z) - entropy(z) for own in classes], 0, 0.9)
        )
        for f in least:
            least[f] = np.minimum(least[f], [gain(X[:, f], own, joint(X[:, pick], z)) for own in classes])


def simpson(rows=2000, followers=200):
    """The class and every follower depend on the clinic. Only the last feature acts on the class itself."""
    rng = np.random.default_rng(0)
    clinic, real = rng.integers(0, 4, rows), rng.integers(0, 2, rows)
    y = rng.random(rows) < 0.1 + 0.2 * clinic + 0.15 * real
    return np.column_stack([clinic, rng.random((rows, followers)) < 0.1 + 0.25 * clinic[:, None], real]), y


def test_a_follower_of_the_confounder_scores_nothing_and_has_valid_p_values():
    X, y = simpson()
    assert gm.score(X, y).values[1:-1].min() > 0.02
    scores = gm.score(X, y, given=0, permutations=199)
    assert abs(scores.values[1:-1]).max() < 0.006 and abs(scores.values[1:-1].mean()) < 2e-4
    assert scores.keep(fdr=0.05).names == gm.select(X, y, k="auto", given=0).names == ["201"]
    p_values = scores.table["p_value"].to_numpy()[1:]
    for level in 0.05, 0.25, 0.5:
        assert abs(np.mean(p_values <= level) - level) < 3 * math.sqrt(level * (1 - level) / len(p_values))


def test_shuffles_stay_within_strata_and_are_even(backend):
    z, y = np.array([2, 0, 1, 0, 2, 2, 0]), np.array([0, 1, 2, 0, 1, 2, 0])
    classes = Contexts.of(backend.upload(y), 3).within(Codes(backend.upload(z), 3))
    strata, drawn = divmod(to_host(shuffled(classes, 0, 0, 1800)), 3)
    assert (strata == z).all() and (np.sort(strata * 3 + drawn) == np.sort(z * 3 + y)).all()
    counts = np.unique(drawn, axis=0, return_counts=True)[1]
    assert len(counts) == 3 * 6 and abs(counts - 100).max() < 40


def test_in_groups_and_on_packed_data():
    table, given = split_data.mixed_table(), ["flag", "when"]
    for call, options in (
        (gm.score, {"permutations": 3}),
        (gm.select, {"k": 3}),
        (gm.select, {"method": "mrmr"}),
    ):
        wanted = call(table, "y", given=given, date_parts=["year"], **options)
        assert_same(
            call(table, "y", given=given, date_parts=["year"], memory_limit="100kB", **options), wanted
        )
        assert_same(call(gm.pack(table, "y", date_parts=["year"]), given=given, **options), wanted)
        assert not {"flag", "when_year"} & set(wanted.table["feature"].to_pylist())


@pytest.mark.filterwarnings("error")
def test_a_column_beside_documents_leaves_a_selection_of_words(tmp_path):
    rng = np.random.default_rng(0)
    site, mood = rng.integers(0, 2, (2, 600))
    texts = [
        f"{['menu', 'login'][own]} {['bad', 'good'][other]}" for own, other in zip(site, mood, strict=True)
    ]
    table = pa.table({"body": texts, "site": site, "y": rng.random(600) < 0.05 + 0.6 * site + 0.3 * mood})
    assert gm.select(table, "y", k=1, text="body", drop="site").names in (["menu"], ["login"])
    gm.select(table, "y", k=1, text="body", given="site").save(tmp_path / "words.json")
    picked = gm.load(tmp_path / "words.json")
    assert picked.names == ["bad"] and picked.transform(["bad menu", "good"]).toarray().tolist() == [[1], [0]]


@pytest.mark.parametrize("limit", [None, "100kB"])
def test_what_is_given_is_neither_pooled_nor_cut_by_the_classes(limit):
    rng = np.random.default_rng(0)
    site, is_large = rng.integers(0, 300, 1500), rng.random(300) < 0.5
    y, hour = rng.random(1500) < 0.2 + 0.6 * is_large[site], rng.integers(0, 2, 1500)
    table = pa.table(
        {"site": [f"s{own}" for own in site], "large": is_large[site], "hour": hour, "xor": hour ^ y}
    )
    assert gm.score(table, y, given="site", memory_limit=limit).values[1] == 0
    scores = gm.score(table, y, given="hour", bins="mdl", column_bins={"xor": "auto"}, memory_limit=limit)
    assert (
        scores.values[3] == pytest.approx(conditional(hour ^ y, y * 1, hour)) and "(2 strata)" in scores.title
    )
    for given, bins, message in (
        ("site", "auto", "has been pooled"),
        ("hour", "mdl", "has been cut by the classes"),
    ):
        with pytest.raises(gm.OptionError, match=message):
            gm.score(gm.pack(table, y, bins=bins, memory_limit=limit), given=given)


def test_a_constant_controls_for_nothing():
    with pytest.warns(gm.MifsWarning, match="nothing is controlled for"):
        gm.score([[1, 0], [1, 1]], [0, 1], given=0)


def test_strata_that_leave_nothing_to_compare_are_noted():
    X, y = simpson(50, 1)
    with pytest.warns(gm.MifsWarning, match="50 strata, and 100% of them"):
        gm.score(np.c_[X, np.arange(50)], y, given=3, bins="categorical")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"given": "age"}, "given: no feature is named 'age'"),
        ({"given": [0, 1, 0, 1]}, "to control for an array, add it to X"),
        ({"given": 0, "include": 0}, "both include and given"),
        ({"given": 0, "alpha": 2, "side": "feature"}, "only with side='class'"),
        ({"given": 0, "pairs": True}, "pairs are not searched under given"),
        ({"given": 0, "y": np.eye(50, 3)}, "given needs one class in each row"),
    ],
)
def test_refusals(options, message):
    X, y = simpson(50, 1)
    with pytest.raises(gm.OptionError, match=message):
        gm.select(X, **{"y": y} | options)
