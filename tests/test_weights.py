"""`sample_weight`: whole weights against repeated rows, and fractional ones against the formulas."""

import math
import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pytest
from scipy import sparse

import gpu_mifs as gm
from gpu_mifs.cli import main
from gpu_mifs.options import MEASURES, METHODS
from gpu_mifs.packing import blocks
from gpu_mifs.sklearn import MISelector
from tests import reference, split_data
from tests.split_data import EXPECTS_NOTES, assert_same

pytestmark = EXPECTS_NOTES
ROWS = 400
RULES = ["auto", "auto:4", "presence", "categorical", "quantile:5", "quantile:50", "width:4", "width", "mdl"]
LAYOUTS = {"dense": np.asarray, "csr": sparse.csr_array, "csc": sparse.csc_array}


def example(kind="floats"):
    """Features, classes and whole weights. Only rows of weight 0 have the last class and the top value."""
    rng = np.random.default_rng(0)
    y, weights = rng.integers(0, 3, ROWS), rng.choice([0, 1, 1, 2, 3, 20], ROWS)
    X = rng.poisson(np.geomspace(0.03, 30, 8) * (1 + y[:, None])).astype(float)
    if kind == "floats":
        X[:, 1::2] *= rng.normal(1, size=(ROWS, 4))
        X[rng.random(ROWS) < 0.1, 5] = np.nan
    X[:3, 7], y[:3], weights[:3] = 250, 3, 0
    return X.astype(np.uint8) if kind == "bytes" else X, y, weights


def assert_as_repeated(call, X, y, weights, **options):
    rows = np.repeat(np.arange(len(weights)), weights)
    repeated = [own.take(rows) if isinstance(own, pa.Table) else own[rows] for own in (X, y)]
    wanted = call(*repeated, **options | {"backend": "numpy"})
    got = call(X, y, sample_weight=weights, **options)
    for label, own in wanted.items() if isinstance(wanted, dict) else [(None, wanted)]:
        split_data.assert_same_table((got if label is None else got[label]).table, own.table)


@pytest.mark.parametrize("kind", ["floats", "counts", "bytes"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_bin_rule(backend, layout, kind):
    X, y, weights = example(kind)
    for bins in RULES:
        assert_as_repeated(gm.score, LAYOUTS[layout](X), y, weights, bins=bins, backend=backend)
    assert_as_repeated(gm.score, LAYOUTS[layout](X), y, weights + 1, backend=backend)


@pytest.mark.parametrize("missing", ["level", "pairwise", "complete"])
@pytest.mark.parametrize("layout", ["dense", "csr"])
def test_every_measure_and_order(backend, layout, missing):
    X, y, weights = example()
    orders = [{"alpha": a, "side": side} for a in (0.5, 1.0005, 2, math.inf) for side in ("class", "feature")]
    for options in [*({"measure": measure} for measure in MEASURES), *orders]:
        for call in gm.score, gm.score_classes:
            assert_as_repeated(
                call, LAYOUTS[layout](X), y, weights, missing=missing, backend=backend, **options
            )


@pytest.mark.parametrize("by_sorting", [False, True])
@pytest.mark.parametrize("layout", ["dense", "csr"])
def test_every_method(backend, layout, by_sorting, monkeypatch):
    if by_sorting:
        monkeypatch.setattr(blocks.Block, "_split", lambda self, size, cells: ([], self.take(slice(None))))
    X, y, weights = example("counts")
    variants = [{"method": method} for method in METHODS] + [{"k": "auto"}, {"given": [3]}]
    variants += [{"method": "jmi", "measure": "corrected_mi"}, {"method": "cmi", "alpha": 2}]
    for options in variants:
        assert_as_repeated(gm.select, LAYOUTS[layout](X), y, weights, backend=backend, **{"k": 3} | options)


@pytest.mark.parametrize("bins", ["auto", "mdl"])
def test_a_mixed_table_and_a_numeric_target(backend, bins):
    rng, table = np.random.default_rng(0), split_data.mixed_table()[-ROWS:]
    table = table.append_column("town", [[f"t{town}" for town in rng.zipf(1.4, ROWS)]])
    table = table.append_column("age", pa.array(rng.integers(0, 90, ROWS), mask=rng.random(ROWS) < 0.1))
    weights, y = rng.integers(0, 3, ROWS), np.where(rng.random(ROWS) < 0.05, np.nan, rng.normal(size=ROWS))
    assert_as_repeated(
        gm.score, table.drop_columns("y"), table.select(["y"]), weights, bins=bins, backend=backend
    )
    assert_as_repeated(gm.score, table, y, weights, bins=bins, backend=backend)


@pytest.mark.parametrize("layout", ["dense", "csr"])
def test_several_labels(backend, layout):
    X, y, weights = example("counts")
    labels = np.random.default_rng(1).random((ROWS, 4)) < 0.1 + 0.2 * (y[:, None] == np.arange(4))
    for call in gm.score, gm.score_classes, gm.select:
        assert_as_repeated(call, LAYOUTS[layout](X), labels, weights, backend=backend)


def information(x, y, weights):
    shares = pd.crosstab(x, y, weights, aggfunc="sum").fillna(0).to_numpy() / weights.sum()
    independent = np.outer(shares.sum(axis=1), shares.sum(axis=0))
    return (shares * np.log2(np.where(shares > 0, shares / independent, 1))).sum()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_fractional_weights_are_relative_and_do_not_depend_on_the_order_of_rows(backend, layout):
    (X, y, _), rng = example("counts"), np.random.default_rng(1)
    weights, order = rng.lognormal(size=ROWS), rng.permutation(ROWS)

    def scores(rows, factor, **options):
        data = LAYOUTS[layout](X[rows]), y[rows]
        return gm.score(*data, sample_weight=weights[rows] * factor, backend=backend, **options)

    wanted = [information(column, y, weights) for column in X.T]
    np.testing.assert_allclose(scores(order, 1, bins="categorical", measure="mi").values, wanted, atol=1e-6)
    assert scores(order, 1e-200).table == scores(order, 1024).table == scores(np.arange(ROWS), 1).table
    assert set(scores(order, 1).table["rows"].to_pylist()) == {
        round(weights.sum() ** 2 / (weights @ weights))
    }


@pytest.mark.parametrize("call", [gm.score, gm.select])
def test_equal_fractions_are_no_weights(call):
    X, y, _ = example()
    assert call(X, y, sample_weight=np.full(ROWS, 0.1)).table == call(X, y).table


def test_chance_is_that_of_the_effective_size(backend):
    """Half the rows weigh three times the others, so 200 rows are worth 160, and every margin is whole."""
    x, y = np.arange(200) // 2 % 4, np.arange(200) // 100
    scores = gm.score(x[:, None], y, sample_weight=np.tile([0.5, 1.5], 100), backend=backend)
    wanted = reference.chance((np.arange(160) % 4).tolist(), (np.arange(160) // 80).tolist())
    assert scores.table["chance"][0].as_py() == pytest.approx(wanted, abs=1e-12)


def test_noise_under_uneven_weights_scores_about_nothing_and_is_not_picked():
    rng = np.random.default_rng(0)
    X, y, weights = rng.normal(size=(3000, 300)), rng.integers(0, 3, 3000), rng.uniform(0, 1, 3000) ** 3
    scores = gm.score(X, y, sample_weight=weights)
    assert abs(scores.values.mean()) < 0.05 * np.mean(scores.table["mi"])
    X[:, 7] += y
    assert gm.select(X, y, k="auto", sample_weight=weights).names == ["7"]


def test_back_ends_agree_on_classwise_under_fractional_weights(backend):
    (X, y, _), weights = example(), np.random.default_rng(1).lognormal(0, 2, ROWS)
    assert_same(*(gm.select(X, y, sample_weight=weights, backend=own) for own in (backend, "numpy")))


def test_a_table_of_counts_by_every_way_in(tmp_path, capsys):
    counts = {"Sex": ["m", "m", "f", "f"], "Survived": ["no", "yes"] * 2, "Freq": [1364, 367, 126, 344]}
    wanted = information(*(np.array(column) for column in counts.values()))
    pyarrow.csv.write_csv(pa.table(counts), path := tmp_path / "titanic.csv")
    for X, options in (counts, {}), (pd.DataFrame(counts), {}), (path, {}), (path, {"memory_limit": "64KiB"}):
        scores = gm.score(X, "Survived", sample_weight="Freq", measure="mi", **options)
        assert (scores.names, scores.values[0]) == (["Sex"], pytest.approx(wanted, abs=1e-12))
    packed = pickle.loads(pickle.dumps(gm.pack(counts, "Survived", sample_weight="Freq")))
    assert gm.score(packed, measure="mi").values[0] == pytest.approx(wanted, abs=1e-12)
    frame = pd.DataFrame(counts)
    selector = MISelector(1, method="mim").fit(frame[["Sex"]], frame["Survived"], frame["Freq"])
    assert selector.scores_[0] == pytest.approx(wanted, abs=1e-12)
    saved = str(tmp_path / "picked.json")
    assert main(["select", str(path), "--target", "Survived", "--sample-weight", "Freq", "-o", saved]) == 0
    assert "weights as repeated rows" in gm.load(saved).title
    assert gm.load(saved).transform(frame[["Sex"]]).columns.tolist() == ["Sex"]


@pytest.mark.parametrize("limit", [None, "200kB"])
def test_svmlight_labels_with_weights(tmp_path, limit):
    X, y, weights = example("counts")
    lines = [
        f"{label}{f':{weight}' * (row > 200)} "
        + " ".join(f"{id}:{value:g}" for id, value in enumerate(values))
        for row, (label, weight, values) in enumerate(zip(y, weights, X, strict=True))
    ]
    (path := tmp_path / "rows.svm").write_text("\n".join(lines))
    wanted = gm.select(sparse.csr_array(X), y, sample_weight=np.where(np.arange(ROWS) > 200, weights, 1))
    assert_same(picked := gm.select(path, memory_limit=limit), wanted)
    assert picked.transform(path).shape == (ROWS, len(picked))
    # These lines might as well have no labels, and then lose their first feature.
    for call in (lambda: gm.score(path, y, memory_limit=limit), lambda: gm.select(X, y).transform(path)):
        with pytest.raises(gm.InputError, match="either label:weight or a feature"):
            call()


def test_in_groups_and_with_text():
    table, weights = split_data.mixed_table(), np.random.default_rng(0).random(split_data.ROWS)
    wanted = gm.select(table, "y", sample_weight=weights, missing="complete")
    assert_same(
        gm.select(table, "y", sample_weight=weights, missing="complete", memory_limit="100kB"), wanted
    )
    documents, weights = split_data.documents(), np.arange(split_data.ROWS) % 3 + 1
    wanted = gm.score(documents.take(np.repeat(np.arange(len(weights)), weights)), "y", text="body")
    for limit in None, "1MB":
        got = gm.score(
            documents.append_column("w", [weights]), "y", text="body", sample_weight="w", memory_limit=limit
        )
        split_data.assert_same_table(got.table, wanted.table)


def test_pairwise_on_weighted_data():
    X, _, weights = example("counts")
    wanted = gm.pairwise(X.repeat(weights, axis=0))
    np.testing.assert_allclose(gm.pairwise(X, sample_weight=weights), wanted, atol=1e-12)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, -1, 1, 1], "row 2 is -1"),
        ([1, 1, np.nan, 1], "row 3 is missing"),
        ([1, 1, 1, None], "row 4 is missing"),
        ([np.inf, 1, 1, 1], "row 1 is inf"),
        ([0, 0, 0, 0], "all zero"),
        (["a", "b", "c", "d"], "not all numbers"),
        ([1, 2], r"4 rows, but sample_weight has the shape \(2,\)"),
        (np.ones((4, 2)), r"the shape \(4, 2\)"),
        ([2**30] * 4, "divide them by their mean"),
        ("z", "no weight column 'z'"),
        ("y", "'y' holds the weights"),
        (
            pd.Series([1, 2, 3, 4], [3, 2, 1, 0]),
            "X and sample_weight have the same index in different orders",
        ),
    ],
)
def test_bad_weights_are_refused(weights, message):
    with pytest.raises(gm.MifsError, match=message):
        gm.score(pd.DataFrame({"x": [0, 1, 0, 1], "y": [0, 1, 1, 1]}), "y", sample_weight=weights)


def test_what_has_no_meaning_with_weights_is_refused():
    X, y, weights = example()
    packed = gm.pack(X, y, sample_weight=weights)
    for call, options, message in [
        (gm.score, {"permutations": 9}, "permutations do not go with weights"),
        (gm.score_pairs, {}, "pairs are not searched with weights"),
        (gm.select, {"pairs": True}, "pairs are not searched with weights"),
        (gm.score, {"sample_weight": weights}, "sample_weight was fixed"),
    ]:
        with pytest.raises(gm.OptionError, match=message):
            call(packed, **options)


@pytest.mark.parametrize("form", [np.asarray, np.uint8, sparse.csr_array, sparse.csc_array])
def test_a_rare_word_is_binned_alike_in_every_form_under_fractional_weights(backend, form):
    """The weights share 2**30 units, and ten times a count of those passes 32 bits."""
    X, y = np.zeros((1000, 1), int), np.arange(1000) < 500
    X[:2, 0], weights = [1, 2], np.where(y, 1.1, 0.9) + np.arange(1000) / 1e5
    bins = gm.score(form(X), y, sample_weight=weights, backend=backend).table["bins"]
    assert bins.to_pylist() == ["quantile:7+spikes"]
