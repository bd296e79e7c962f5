"""Greedy selection, step by step, against the textbook formulas evaluated afresh for every candidate."""

import math
from functools import cache

import numpy as np
import pyarrow as pa
import pytest
from scipy import sparse

import gpu_mifs as gm
from gpu_mifs.selection import candidates, greedy
from tests import reference

METHODS = ("mim", "mrmr", "mifs", "cife", "icap", "jmi", "jmim", "disr", "njmim", "cmim", "cmi")
ORDERS, SIDES = (0.5, 2, math.inf), ("class", "feature")
VARIANTS = [
    *({"method": method} for method in METHODS),
    {"method": "mifs", "beta": 0.3},
    *({"method": method, "measure": "corrected_mi"} for method in METHODS),
    *(
        {"method": method, "alpha": a, "side": side}
        for method in METHODS[:2]
        for a in ORDERS
        for side in SIDES
    ),
    *({"method": "cmi", "alpha": alpha} for alpha in ORDERS),
]
ROUNDING = 1e-12  # of the formulas below; true differences in such small tables are far larger


def joint(*columns):
    """One code for each combination of values."""
    codes = np.zeros(len(columns[0]), int)
    for column in columns:
        codes = np.unique(codes * (int(column.max()) + 1) + column, return_inverse=True)[1]
    return codes


def entropy(*columns):
    shares = np.bincount(joint(*columns)) / len(columns[0])
    return -(shares * np.log2(shares)).sum()


def information(x, y, alpha=1):
    """I_alpha(x;y): what y tells about x."""
    if alpha == 1:
        return entropy(x) + entropy(y) - entropy(x, y)
    x, y = joint(x), joint(y)
    table = np.zeros((x.max() + 1, y.max() + 1))
    np.add.at(table, (x, y), 1)
    ratio = np.linalg.norm(table, alpha, axis=0).sum() / np.linalg.norm(table.sum(axis=1), alpha)
    return math.log2(ratio) * (1 if alpha == math.inf else alpha / (alpha - 1))


def conditional(x, y, given):
    return entropy(x, given) + entropy(y, given) - entropy(x, y, given) - entropy(given)


def sided(f, target, alpha=1, side="class"):
    return information(target, f, alpha) if side == "class" else information(f, target, alpha)


def corrected(x, y, given=None):
    """I(x;y | given), less its expectation when y is shuffled within each level of `given`."""
    given = y * 0 if given is None else given
    strata = [given == level for level in np.unique(given)]
    chance = sum(rows.mean() * reference.chance(x[rows].tolist(), y[rows].tolist()) for rows in strata)
    return conditional(x, y, given) - chance


def corrected_criterion(f, picks, y, method):
    relevance = corrected(f, y)
    if not picks:
        return relevance
    gains, together = (corrected(f, y, s) for s in picks), (corrected(joint(f, s), y) for s in picks)
    normalized = (corrected(joint(f, s), y) / entropy(f, s, y) for s in picks)
    return {
        "mim": lambda: relevance,
        "mrmr": lambda: relevance - np.mean([corrected(f, s) for s in picks]),
        "mifs": lambda: relevance - sum(corrected(f, s) for s in picks),
        "cife": lambda: relevance - sum(relevance - gain for gain in gains),
        "icap": lambda: relevance - sum(max(0, relevance - gain) for gain in gains),
        "jmi": lambda: sum(together),
        "jmim": lambda: min(together),
        "disr": lambda: sum(normalized),
        "njmim": lambda: min(normalized),
        "cmim": lambda: min(relevance, *gains),
        "cmi": lambda: corrected(f, y, joint(*picks)),
    }[method]()


def criterion(f, picks, y, method="mrmr", alpha=1, side="class", beta=1, measure="mi"):
    if measure == "corrected_mi":
        return corrected_criterion(f, picks, y, method)
    relevance = sided(f, y, alpha, side)
    if not picks:
        return relevance
    unshared = (information(f, s) - conditional(f, s, y) for s in picks)
    together = (information(joint(f, s), y) for s in picks)
    normalized = (information(joint(f, s), y) / entropy(f, s, y) for s in picks)
    return {
        "mim": lambda: relevance,
        "mrmr": lambda: relevance - np.mean([sided(f, s, alpha, side) for s in picks]),
        "mifs": lambda: relevance - beta * sum(information(f, s) for s in picks),
        "cife": lambda: relevance - sum(unshared),
        "icap": lambda: relevance - sum(max(0, term) for term in unshared),
        "jmi": lambda: sum(together),
        "jmim": lambda: min(together),
        "disr": lambda: sum(normalized),
        "njmim": lambda: min(normalized),
        "cmim": lambda: min(relevance, *(conditional(f, y, s) for s in picks)),
        "cmi": lambda: information(y, joint(*picks, f), alpha) - information(y, joint(*picks), alpha),
    }[method]()


@cache
def data(name):
    rng = np.random.default_rng(7)
    rows, levels = {
        "few levels": (70, [2, 3, 2, 1, 4, 2, 5, 2, 3]),
        "many levels": (700, [2, 2000, 3, 1, 40, 2, 200, 7]),
        "wide": (90, [2, 3, 4] * 16),
    }[name]
    y = rng.choice(3, rows, p=[0.5, 0.3, 0.2])
    X = rng.integers(0, levels, (rows, len(levels)))
    X = np.where(rng.random(X.shape) < rng.uniform(0, 0.4, len(levels)), y[:, None] % levels, X)
    X *= rng.random(X.shape) < rng.uniform(0.7, 1, len(levels))
    return np.column_stack([X, X[:, 2], X[:, 0] == 0]), y  # a copy and a complement, which tie


@cache
def brute_force(name, k, ties="relevance", include=(), exclude=(), **options):
    """The columns that the result's table must have."""
    X, y = data(name)
    left = [f for f in range(X.shape[1]) if np.ptp(X[:, f]) and f not in exclude]
    shannon, steps = [(corrected if "measure" in options else information)(column, y) for column in X.T], []
    while left and len(steps) < k:
        picks = [X[:, step[0]] for step in steps]
        values = {f: criterion(X[:, f], picks, y, **options) for f in left}
        best = tied = [f for f in left if values[f] >= max(values.values()) - ROUNDING]
        if ties == "relevance":
            best = [f for f in tied if shannon[f] >= max(shannon[g] for g in tied) - ROUNDING]
        pick, tied = (include[len(steps)], []) if len(steps) < len(include) else (best[0], tied)
        steps.append((pick, values[pick], criterion(X[:, pick], [], y, **options), len(tied)))
        left.remove(pick)
    return dict(zip(("index", "score", "relevance", "tied"), np.array(steps).T, strict=True))


def as_table(X):
    """Text, integers with a missing level, and floats by turns."""
    kinds = (
        lambda column: pa.array(column.astype(str)),
        lambda column: pa.array(column, mask=column == 1),
        lambda column: pa.array(column / 4),
    )
    return pa.table({f"c{f}": kinds[f % 3](column) for f, column in enumerate(X.T)})


CONTAINERS = {"dense": np.asarray, "sparse": sparse.csr_array, "table": as_table}


def assert_every_step(name, container, backend, k, **options):
    X, y = data(name)
    table = gm.select(CONTAINERS[container](X), y, k=k, bins="categorical", backend=backend, **options).table
    expected = brute_force(name, k, **options)
    if options["method"] in ("mrmr", "mifs", "cife", "icap"):
        expected = expected | {"redundancy": expected["relevance"] - expected["score"]}
    if options["method"] == "cmi":
        assert not np.any(table["gained"].to_pylist() & (expected["score"] <= ROUNDING))
    for column, values in expected.items():
        np.testing.assert_allclose(table[column].to_numpy(), values, rtol=0, atol=ROUNDING, err_msg=column)


@pytest.mark.parametrize("options", VARIANTS, ids=lambda options: "-".join(map(str, options.values())))
@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("name", ["few levels", "many levels"])
def test_every_step(name, container, options, backend):
    assert_every_step(name, container, backend, 12 if backend.name == "numpy" else 5, **options)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("container", ["dense", "sparse"])
@pytest.mark.parametrize("exclude", [(1,), (0, 1, 4, 6, 8)])
def test_include_and_exclude(exclude, container, method):
    assert_every_step("few levels", container, "numpy", 6, method=method, include=(7, 2), exclude=exclude)


def test_include_and_exclude_by_name(backend):
    X, y = data("few levels")
    picked = gm.select(as_table(X), y, k=4, include="c7", exclude=["c1", 4], method="mrmr", backend=backend)
    expected = brute_force("few levels", 4, include=(7,), exclude=(1, 4))["index"]
    assert picked.names == [f"c{f:.0f}" for f in expected]


def force_sleep(monkeypatch):
    """Keeps just two candidates awake. Returns a list that gets an item whenever some are woken."""
    wakings, wake = [], candidates.Candidates._wake
    monkeypatch.setattr(candidates, "FEWEST_AWAKE", 2)
    monkeypatch.setattr(candidates.Candidates, "_worth_a_call", 0)
    monkeypatch.setattr(candidates.Candidates, "_wake", lambda *given: wakings.append(wake(*given)))
    return wakings


@pytest.mark.parametrize("method", ["cmim", "jmim", "njmim"])
@pytest.mark.parametrize(("container", "include"), [("dense", ()), ("sparse", ()), ("table", (5, 0))])
def test_sleeping_candidates_catch_up(container, include, method, backend, monkeypatch):
    wakings = force_sleep(monkeypatch)
    assert_every_step("wide", container, backend, 7, method=method, include=include)
    assert len(wakings) > 1


@pytest.mark.parametrize(
    "options", [{"method": "cmi"}, {"method": "mrmr", "alpha": math.inf, "side": "feature"}]
)
def test_ties_by_order(options, backend):
    assert_every_step("few levels", "dense", backend, 8, ties="order", **options)


def test_ties_at_zero_go_to_relevance_unless_asked_otherwise(backend):
    y = np.arange(40) % 2
    X = np.zeros((40, 3), int)
    X[[0], 0] = X[[2, 4], 1] = X[[6, 8, 10], 2] = 1  # ever more telling, and too rare to count at inf
    options = {"k": 3, "alpha": math.inf, "side": "feature", "backend": backend}
    picked = gm.select(X, y, **options)
    assert picked.indices.tolist() == [2, 1, 0]
    assert picked.table["tied"].to_pylist() == [3, 2, 1]
    assert gm.select(X, y, ties="order", **options).indices.tolist() == [0, 1, 2]


def test_mrmr_passes_over_a_copy(backend):
    y = np.array([0, 0, 1, 1, 2, 2, 3, 3])
    X = np.column_stack([y // 2, y // 2, y % 2])
    assert gm.select(X, y, k=2, method="mrmr", backend=backend).indices.tolist() == [0, 2]
    assert gm.select(X, y, k=5, method="mrmr", backend=backend).indices.tolist() == [0, 2, 1]
    assert gm.select(X[:, [0, 0, 0]], y, k=1, backend=backend).indices.tolist() == [0]


@pytest.mark.parametrize("method", METHODS)
def test_nothing_to_pick(method):
    X, y = data("few levels")
    assert gm.select(X, y, k=0, method=method, backend="numpy").names == []
    with pytest.warns(gm.MifsWarning, match="every feature is constant"):
        assert gm.select(X * 0, y, k=3, method=method, backend="numpy").names == []


def test_packed_data_serves_several_runs(backend):
    packed = gm.pack(*data("few levels"), bins="categorical", backend=backend)
    for method in "jmi", "mrmr", "jmi":
        expected = brute_force("few levels", 5, method=method)["index"]
        assert gm.select(packed, k=5, method=method).indices.tolist() == expected.tolist()


@pytest.mark.parametrize("method", METHODS)
def test_columns_of_the_table(method):
    columns = set(gm.select(*data("few levels"), k=2, method=method, backend="numpy").table.column_names)
    assert columns >= {"feature", "index", "score", "rows", "levels", "bins", "relevance", "tied", "gained"}
    assert ("redundancy" in columns) == (method in ("mrmr", "mifs", "cife", "icap"))


def test_mim_takes_each_features_own_rows():
    X = np.array([[0, 0], [0, np.nan], [0, np.nan], [1, 1]])
    picked = gm.select(X, [0, 0, 1, 1], k=2, method="mim", missing="pairwise", backend="numpy")
    assert picked.indices.tolist() == [1, 0]
    assert picked.table["rows"].to_pylist() == [2, 4]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *(({"method": method, "alpha": 2}, "only at alpha=1") for method in METHODS[2:-1]),
        *(({"method": method, "missing": "pairwise"}, "same rows") for method in METHODS[1:]),
        ({"method": "cmi", "alpha": 2, "side": "feature"}, "side='class'"),
        ({"method": "mrmrr"}, "did you mean 'mrmr'"),
        ({"beta": 0.5}, "beta belongs to method='mifs'"),
        ({"method": "mifs", "beta": -1}, "beta must be 0 or more"),
        ({"measure": "gain_ratio", "method": "jmi"}, "has no measure='gain_ratio'"),
        ({"measure": "mi"}, "name a published one"),
        ({"method": "classwise", "alpha": 2}, "only at alpha=1"),
        ({"k": "most"}, "'auto' or 'all'"),
        ({"fdr": 0}, "fdr must be above 0"),
        ({"k": -1}, "k must be a whole number"),
        ({"k": 2.5}, "k must be a whole number"),
        ({"include": [1, "1"]}, "twice"),
        ({"include": [1], "exclude": [1]}, "both include and exclude"),
        ({"include": [1, 2], "k": 1}, "raise k"),
        ({"include": [3]}, "'3' is constant"),
        ({"include": ["age"]}, "no feature is named 'age'"),
        ({"exclude": [11]}, "index from 0 to 10"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(gm.OptionError, match=message):
        gm.select(*data("few levels"), backend="numpy", **options)


@pytest.mark.parametrize("progress", [True, False, None])
def test_progress_bar_stays_out_of_logs_unless_asked_for(progress, capsys):
    gm.select(*data("few levels"), k=3, progress=progress, backend="numpy")
    out, err = capsys.readouterr()
    assert out == ""
    assert ("selecting" in err and "/3" in err) if progress else err == ""


@pytest.mark.parametrize(
    ("alpha", "side"), [(1, "class"), (2, "class"), (0.5, "feature"), (math.inf, "class")]
)
@pytest.mark.parametrize("container", CONTAINERS)
def test_pairwise(container, alpha, side, backend):
    X, features = data("many levels")[0], [4, 0, 3, 1, 0]
    options = {"alpha": alpha, "side": side, "bins": "categorical", "backend": backend}
    expected = [[sided(X[:, i], X[:, j], alpha, side) for j in features] for i in features]
    found = gm.pairwise(CONTAINERS[container](X), features=features, **options)
    np.testing.assert_allclose(found, expected, rtol=0, atol=ROUNDING)


@pytest.mark.parametrize("container", CONTAINERS)
def test_pairwise_corrected_for_chance(container, backend):
    X, features = data("many levels")[0], [4, 0, 3, 1]
    expected = [[corrected(X[:, i], X[:, j]) for j in features] for i in features]
    options = {"measure": "corrected_mi", "bins": "categorical", "backend": backend}
    np.testing.assert_allclose(
        gm.pairwise(CONTAINERS[container](X), features=features, **options), expected, rtol=0, atol=ROUNDING
    )


def test_pairwise_of_a_table_without_its_target():
    X, y = data("few levels")
    table = pa.table({"a": X[:, 0], "y": y, "b": X[:, 1]})
    uncertainty = 2 * information(X[:, 0], X[:, 1]) / (entropy(X[:, 0]) + entropy(X[:, 1]))
    found = gm.pairwise(table, "y", measure="symmetric_uncertainty", backend="numpy")
    np.testing.assert_allclose(found, [[1, uncertainty], [uncertainty, 1]], rtol=0, atol=ROUNDING)


def test_pairwise_refusals():
    with pytest.raises(gm.OptionError, match=r"5,000,000 by 5,000,000 features take 200,000\.0 GB"):
        gm.pairwise(sparse.csr_array((2, 5_000_000)))
    with pytest.raises(gm.OptionError, match="same rows"):
        gm.pairwise([[0, 1]], missing="pairwise")
    with pytest.raises(gm.OptionError, match="no feature is named 'age'"):
        gm.pairwise([[0, 1]], features=["age"])


@pytest.mark.parametrize("likely", [1, 8])
def test_picks_beyond_the_likely_ones_of_a_wide_sparse_matrix(likely, monkeypatch):
    monkeypatch.setattr(greedy, "LIKELY_PER_PICK", likely)
    rng = np.random.default_rng(0)
    y = rng.integers(0, 3, 600)
    X = rng.poisson(0.05, (600, 500))
    X[:, :6] = (y * 7 * (rng.random(600) < 0.9))[:, None]  # copies, which fill the top of the ranking
    wanted = gm.select(X, y, k=5, backend="numpy")
    assert (wanted.indices >= 6).any()
    got = gm.select(sparse.csr_array(X), y, k=5, backend="numba")
    assert got.indices.tolist() == wanted.indices.tolist()
    np.testing.assert_allclose(got.table["score"], wanted.table["score"], atol=1e-12)
