"""`bins="mdl"`, against Weka and against the rule written out plainly."""

import json
import math
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from sklearn import datasets

import gpu_mifs as gm
from gpu_mifs.sklearn import mutual_info_classif
from tests import reference

WEKA = json.loads((Path(__file__).parent / "cases/weka_gains.json").read_text())


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("name", WEKA)
def test_the_gains_are_wekas(backend, name, container):
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    scores = gm.score(container(X), y, bins="mdl", backend=backend)
    np.testing.assert_allclose(scores.values, WEKA[name], rtol=0, atol=1e-11)
    assert scores.options["measure"] == "mi" and "chance" not in scores.table.column_names


def plain_cuts(x, y):
    values = np.unique(x)
    if len(values) < 2:
        return []
    left = [
        sum(np.mean(own) * reference.entropy(y[own].tolist()) for own in (x <= v, x > v)) for v in values[:-1]
    ]
    best = int(np.argmin(np.round(left, 12)))
    lower = x <= values[best]
    sizes = [len(set(own)) * reference.entropy(own.tolist()) for own in (y, y[lower], y[~lower])]
    cost = math.log2(len(left)) + math.log2(3 ** len(set(y)) - 2) - sizes[0] + sizes[1] + sizes[2]
    if reference.entropy(y.tolist()) - left[best] <= max(cost, 1e-9) / len(y):
        return []
    middle = (float(values[best]) + float(values[best + 1])) / 2
    return [*plain_cuts(x[lower], y[lower]), middle, *plain_cuts(x[~lower], y[~lower])]


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int64, np.uint8])
@pytest.mark.parametrize("container", [np.asarray, sparse.csc_array])
def test_the_cuts_follow_the_rule(backend, container, dtype):
    rng = np.random.default_rng(0)
    y = rng.integers(0, 4, 300)
    X = (rng.normal(size=(300, 6)) + (y[:, None] - 1) * np.arange(6)) * 3 * (rng.random((300, 6)) < 0.7)
    X = (abs(X) if dtype == np.uint8 else X).astype(dtype)
    if X.dtype.kind == "f":
        X[rng.random(300) < 0.2, 3], X[:, 1] = np.nan, np.nan
    cuts = gm.score(container(X), y, bins="mdl", backend=backend).table.sort_by("index")["cuts"].to_pylist()
    assert cuts == [plain_cuts(x[x == x], y[x == x]) for x in X.T] and len(cuts[5]) > 2


@pytest.mark.parametrize(
    "values", [[1.0, np.nextafter(1, 2)], [-np.inf, np.inf], [1e308, 1.7e308], [2**62, 2**62 + 1]], ids=str
)
def test_a_cut_parts_values_with_no_room_between_them(backend, values, tmp_path):
    y = np.arange(40) % 2
    gm.select(X := np.array(values)[y, None], y, bins="mdl", backend=backend).save(tmp_path / "cut.json")
    np.testing.assert_array_equal(gm.load(tmp_path / "cut.json").transform(X, codes=True)[:, 0], y)


def test_a_rare_tail_that_deciles_hide_is_found():
    x = np.random.default_rng(0).normal(size=(20_000, 2))
    y = x[:, 0] > 2.6
    whole = reference.entropy(y.tolist())
    assert gm.score(x, y).values[0] < whole / 2
    np.testing.assert_allclose(gm.score(x, y, bins="mdl").values, [whole, 0], atol=1e-12)
    np.testing.assert_allclose(mutual_info_classif(x, y, bins="mdl"), [whole * math.log(2), 0], atol=1e-12)


@pytest.mark.parametrize("bins", [{"bins": "mdl"}, {"column_bins": {0: "mdl"}}], ids=str)
def test_chance_is_refused_on_raw_and_packed_data(bins):
    X, y = datasets.load_iris(return_X_y=True)
    for data, options in ((X, y), bins), ((gm.pack(X, y, **bins),), {}):
        picked = gm.select(*data, k=2, **options)
        assert picked.options["method"] == "mrmr" and "gained" not in picked.table.column_names
        for call, asked in [
            (gm.score, {"measure": "corrected_mi"}),
            (gm.score, {"permutations": 10}),
            (gm.select, {"method": "classwise"}),
            (gm.select, {"k": "auto"}),
            (gm.select, {"fdr": 0.1}),
            (gm.select, {"resamples": 5}),
            (gm.select, {"pairs": True}),
            (gm.score_pairs, {}),
        ]:
            with pytest.raises(gm.OptionError, match="does not go with bins='mdl'"):
                call(*data, **options, **asked)


def test_it_needs_one_class_in_each_row():
    X, y = datasets.load_iris(return_X_y=True)
    for call, message in [
        (lambda: gm.pairwise(X, bins="mdl"), "there is no target"),
        (lambda: gm.score(X, X > 3, bins="mdl"), "one class in each row"),
        (lambda: gm.score(X, y, target_bins="mdl"), "cut the target by itself"),
    ]:
        with pytest.raises(gm.OptionError, match=message):
            call()
