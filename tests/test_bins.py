"""Every binning rule and missing mode against the plain reference, on awkward columns."""

from functools import cache

import numpy as np
import pyarrow as pa
import pytest
from scipy import sparse

import gpu_mifs as gm
from tests import reference
from tests.split_data import EXPECTS_NOTES

SPECS = [
    "auto", "auto:3", "auto:40", "presence", "categorical", "quantile:1", "quantile:4", "quantile:300",
    "width:1", "width:7", "width:300", "width",
]  # fmt: skip
ROWS = 613


def float_columns(rng, rows, dtype):
    def sometimes(share, values, otherwise):
        return np.where(rng.random(rows) < share, values, otherwise)

    def normal():
        return rng.normal(size=rows)

    limits = np.finfo(dtype)
    columns = [
        normal(),
        np.sort(normal()),
        -np.exp(8 * normal()),
        normal().round(1),
        rng.integers(-3, 4, rows),
        rng.integers(0, 11, rows),
        np.full(rows, 2.5),
        np.zeros(rows),
        sometimes(0.01, rng.random(rows), 0),  # a rare word's tf-idf
        sometimes(0.06, rng.integers(1, 4, rows), 0),
        sometimes(0.4, rng.exponential(size=rows), 0),
        sometimes(0.5, normal(), 0),  # a spike with values on both sides
        np.clip(normal(), -0.6, 0.6),  # a spike at each end
        sometimes(0.3, normal(), 7),
        sometimes(0.5, -0.0, sometimes(0.5, 0.0, 1.0)),
        sometimes(0.1, np.inf, sometimes(0.1, -np.inf, normal())),
        sometimes(0.6, np.inf, normal()),
        rng.integers(-20, 20, rows) * float(limits.smallest_subnormal),
        1 + rng.integers(0, 40, rows) * float(limits.eps),
        sometimes(0.02, float(limits.max) / 4, normal()),
    ]
    return np.array(columns, dtype).T


def integer_columns(rng, rows, dtype):
    limits = np.iinfo(dtype)

    def between(low, high):
        return rng.integers(low, high, rows, dtype, endpoint=True)

    columns = [
        between(limits.min, limits.max),
        between(limits.min, limits.min + 30),
        between(limits.max - 30, limits.max),
        rng.choice(np.array([limits.min, limits.min + 1, 0, limits.max - 1, limits.max], dtype), rows),
        between(0, 1),
        between(0, 10),
        between(1, 100) * (rng.random(rows) < 0.01),
        between(1, 100) * (rng.random(rows) < 0.4),
        np.full(rows, limits.max, dtype),
    ]
    return np.array(columns, dtype).T


@cache
def example(dtype, rows=ROWS, gaps=False):
    rng = np.random.default_rng(rows)
    X = (float_columns if dtype.startswith("float") else integer_columns)(rng, rows, dtype)
    y = rng.integers(0, 5, rows)
    if gaps:
        X[rng.random(X.shape) < rng.choice([0, 0.01, 0.1], X.shape[1])] = np.nan
        y = np.where(rng.random(rows) < 0.05, np.nan, y)
    return X, y


@cache
def expected(key, spec, missing="level"):
    X, y = example(*key)
    return reference.scored(X.T.tolist(), y.tolist(), spec, missing)


def as_table(X):
    return pa.table({str(index): column for index, column in enumerate(X.T)})


CONTAINERS = [np.ascontiguousarray, np.asfortranarray, sparse.csr_array, sparse.csc_array, as_table]


@pytest.mark.parametrize("spec", SPECS)
@pytest.mark.parametrize("dtype", ["float64", "float32", "int64", "uint64", "uint8"])
def test_every_rule_follows_the_reference(backend, dtype, spec):
    X, y = example(dtype)
    for container in (np.ascontiguousarray, sparse.csr_array):
        scores = gm.score(container(X), y, bins=spec, backend=backend)
        reference.assert_matches(scores, expected((dtype,), spec))


@pytest.mark.parametrize("spec", ["auto", "presence", "categorical", "quantile:4", "width:7", "width"])
@pytest.mark.parametrize("missing", ["level", "pairwise", "complete"])
@EXPECTS_NOTES
def test_missing_values_in_every_container(backend, missing, spec):
    key = ("float64", ROWS, True)
    X, y = example(*key)
    for container in CONTAINERS:
        scores = gm.score(container(X), y, bins=spec, missing=missing, backend=backend)
        reference.assert_matches(scores, expected(key, spec, missing))
        assert scores.rows_left_out == (
            ROWS - expected(key, spec, missing)["rows"][0] if missing == "complete" else np.isnan(y).sum()
        )


@pytest.mark.parametrize("rows", [1, 2, 3, 11, 64, 5003])
def test_few_and_many_rows(backend, rows):
    X, y = example("float64", rows)
    for spec in ("auto", "quantile:4", "width"):
        for container in (np.asfortranarray, sparse.csc_array):
            scores = gm.score(container(X), y, bins=spec, backend=backend)
            reference.assert_matches(scores, expected(("float64", rows), spec))


@pytest.mark.parametrize("spec", SPECS)
@pytest.mark.parametrize("key", [("float64", ROWS, True), ("float32",), ("int64",), ("uint64",)], ids=str)
def test_fitted_bins_put_each_row_where_the_reference_does(key, spec):
    X, _ = example(*key)
    kept = gm.score(X, np.arange(ROWS) % 2, bins=spec, backend="numpy").keep(k="all")
    codes = kept.transform(X, codes=True)
    assert codes.min() >= 0
    for index, column in zip(kept.indices, codes.T, strict=True):
        wanted = reference.levels(X[:, index].tolist(), spec, [row % 2 for row in range(ROWS)])
        assert reference.partition(column.tolist()) == reference.partition(wanted), index


@pytest.mark.parametrize("missing", ["level", "pairwise"])
def test_columns_with_almost_nothing_known(backend, missing):
    X, y = np.full((40, 4), np.nan), np.arange(40) % 2
    X[3, 1], X[:2, 2], X[:4, 3] = 1, [0, 5], [np.inf, -np.inf, np.inf, -np.inf]
    for spec in ("auto", "presence", "categorical", "quantile:4", "width:3", "width"):
        wanted = reference.scored(X.T.tolist(), y.tolist(), spec, missing)
        for container in (np.asarray, sparse.csr_array):
            scores = gm.score(container(X), y, bins=spec, missing=missing, backend=backend)
            reference.assert_matches(scores, wanted)


@pytest.mark.parametrize("spec", ["auto", "presence", "categorical", "quantile:4", "width:7"])
@pytest.mark.parametrize("missing", ["level", "pairwise"])
def test_integers_with_nulls_stay_integers(backend, spec, missing):
    X, y = example("int64")
    gaps = np.random.default_rng(0).random(X.shape) < 0.2
    table = pa.table({str(index): pa.array(X[:, index], mask=gaps[:, index]) for index in range(X.shape[1])})
    wanted = reference.scored(list(table.to_pydict().values()), y.tolist(), spec, missing)
    reference.assert_matches(gm.score(table, y, bins=spec, missing=missing, backend=backend), wanted)


@pytest.mark.parametrize("levels", [255, 256, 257, 65_537])
def test_many_levels_stay_distinct_beside_a_narrow_column(backend, levels):
    rng = np.random.default_rng(levels)
    wide = rng.permutation(np.r_[np.arange(levels), rng.integers(0, levels, 500), np.full(9, np.nan)])
    X, y = np.c_[rng.integers(0, 2, len(wide)), wide], rng.integers(0, 3, len(wide))
    wanted = many_levels_expected(X.tobytes(), y.tobytes())
    assert wanted["levels"] == [2, levels + 1]
    text = pa.table({"narrow": X[:, 0], "wide": pa.array(wide, from_pandas=True).cast(pa.string())})
    for data in (X, sparse.csr_array(X), text):
        reference.assert_matches(gm.score(data, y, bins="categorical", backend=backend), wanted)


@cache
def many_levels_expected(X, y):
    columns = np.frombuffer(X).reshape(-1, 2).T.tolist()
    return reference.scored(columns, np.frombuffer(y, np.int64).tolist(), "categorical")


def test_column_bins_apply_to_their_own_features(backend):
    X, y = example("float64")
    special = {0: "width:7", "3": "categorical", 10: "presence"}
    wanted = {name: list(values) for name, values in expected(("float64",), "quantile:4").items()}
    for key, spec in special.items():
        for name, values in expected(("float64",), spec).items():
            wanted[name][int(key)] = values[int(key)]
    for container in CONTAINERS:
        scores = gm.score(container(X), y, bins="quantile:4", column_bins=special, backend=backend)
        reference.assert_matches(scores, wanted)


@pytest.mark.parametrize("spec", ["auto", "presence", "categorical", "quantile:4", "width:7", "width"])
@EXPECTS_NOTES
def test_the_target_is_binned_once_over_all_its_known_rows(backend, spec):
    X, _ = example("float64", ROWS, True)
    X, target = X[:, [4, 5, 11]], X[:, 11] + (X[:, 4] > 2)
    auto = (*reference.auto_rule(np.count_nonzero(target == target), 1)[:2], 0)
    levels = reference.levels(target.tolist(), spec, auto=auto)
    classes = [None if level is reference.MISSING else level for level in levels]
    for missing in ("pairwise", "complete"):
        scores = gm.score(X, target, target_bins=spec, missing=missing, backend=backend)
        reference.assert_matches(scores, reference.scored(X.T.tolist(), classes, missing=missing))


@pytest.mark.parametrize(
    ("values", "spec", "cuts", "codes"),
    [
        ([1, 2, 3, 4, 5, 6, 7], "quantile:3", [3, 5], [0, 0, 0, 1, 1, 2, 2]),
        ([0, 1, 2, 3, 4], "width:2", [2], [0, 0, 0, 1, 1]),
        ([-np.inf, 0, 3, 9, np.inf], "width:3", [3, 6], [0, 0, 0, 2, 2]),
    ],
)
def test_a_value_on_a_cut_goes_to_the_lower_bin(backend, values, spec, cuts, codes):
    X = np.array(values, float)[:, None]
    kept = gm.score(X, np.arange(len(X)) % 2, bins=spec, backend=backend).keep(k=1)
    assert kept.table["cuts"].to_pylist() == [cuts]
    assert kept.table["bins"].to_pylist() == [spec]
    assert kept.transform(X, codes=True)[:, 0].tolist() == codes


@pytest.mark.parametrize("other_rows", [99, 100, 149, 150])
def test_rows_beside_a_spike_are_cut_afresh_from_100_on(backend, other_rows):
    x = np.r_[np.zeros(2000), 1 + np.arange(other_rows)]
    scores = gm.score(x[:, None], np.arange(len(x)) % 2, backend=backend)
    assert scores.table["levels"].to_pylist() == [{99: 2, 100: 3, 149: 3, 150: 4}[other_rows]]


def test_a_signalling_nan_is_missing_too(backend):
    x = np.arange(100.0)
    x.view(np.uint64)[-2] = 0x7FF00000000007A2  # R's NA
    scores = gm.score(x[:, None], np.arange(100) >= 50, bins="width:2", backend=backend)
    assert scores.table["cuts"].to_pylist() == [[49.5]]


def test_whole_floats_get_the_same_cuts_dense_and_sparse(backend):
    X = np.array([0] * 8 + [10] * 30 + [*range(1, 10), 11, 12, 13], float)[:, None]
    for container in np.asarray, sparse.csr_array, sparse.csc_array:
        scores = gm.score(container(X), np.arange(50) % 2, bins="auto:10", backend=backend)
        assert scores.table["cuts"].to_pylist() == [[0, 2, 7, np.nextafter(10, 0), 10]]
