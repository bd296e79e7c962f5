"""The selector and the score function, against scikit-learn's own rules and results."""

import importlib
import inspect
import io
import math
import multiprocessing
import pickle
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn import feature_selection
from sklearn.base import clone
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import mutual_info_score
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import BernoulliNB
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

import gpu_mifs as gm
from gpu_mifs import api, backends
from gpu_mifs.inputs.delimited.options import CsvOptions
from gpu_mifs.options import SELECTING, TEXT_OPTIONS, Options, option_names
from gpu_mifs.sklearn import MISelector, WordSelector, mutual_info_classif, mutual_info_regression
from tests import reference
from tests.optional import pl

# A Pipeline hands over values, not files, and its earlier steps split documents and name the features.
NOT_FOR_PIPELINES = {
    "client",
    "drop",
    "labels",
    "text",
    "min_df",
    "ngrams",
    "names",
    *(option.name for option in fields(CsvOptions)),
}


def words(seed=0, rows=200):
    rng = np.random.default_rng(seed)
    y = rng.integers(0, 2, rows)
    rates = np.full((2, 30), 0.2)
    rates[1, [3, 11, 20]] = 0.7
    return (rng.random((rows, 30)) < rates[y]) * rng.integers(1, 4, (rows, 30)), y


def customers():
    rng = np.random.default_rng(0)
    month, plan, spend = rng.integers(0, 2, (3, 400))
    frame = pd.DataFrame({
        "joined": pd.to_datetime([f"2020-{1 + 6 * late:02}-05" for late in month]),
        "noise": rng.random(400),
        "plan": np.array(["basic", None], object)[plan],
        "flag": rng.random(400) < 0.5,
        "spend": np.where(spend, np.nan, 2.5),
    }, index=np.arange(400) * 3)  # fmt: skip
    return frame, 4 * month + 2 * plan + spend


@estimator_checks.parametrize_with_checks([MISelector(k=2, backend="numpy")])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "check",
    [
        "check_dataframe_column_names_consistency",
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
        "check_get_feature_names_out_error",
        "check_set_output_transform",
        "check_set_output_transform_pandas",
        "check_set_output_transform_polars",
        "check_global_output_transform_pandas",
    ],
)
def test_checks_of_names_and_output(check):
    with warnings.catch_warnings():
        if "output" in check:  # these fit on a frame and transform an array, and the reverse, on purpose
            warnings.filterwarnings("ignore", "X (does not have valid|has) feature names")
        getattr(estimator_checks, check)("MISelector", MISelector(k=2, backend="numpy"))


def test_every_option_of_select_is_a_parameter_with_its_default():
    expected = {
        name: getattr(Options, name)
        for name in set(option_names(SELECTING))
        - NOT_FOR_PIPELINES
        - {*TEXT_OPTIONS, "label_separator", "transpose", "sheet", "sample_weight"}
    }
    assert MISelector().get_params() == expected | {"k": inspect.signature(gm.select).parameters["k"].default}


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix, sparse.csc_array, sparse.coo_array])
def test_keeps_the_picks_of_select_in_column_order(container, backend):
    X, y = words()
    options = {"k": 4, "alpha": 2, "bins": "presence", "include": [25], "backend": backend}
    selector = MISelector(**options).fit(container(X), y)
    kept = selector.transform(container(X))
    assert selector.selection_.indices.tolist() == gm.select(X, y, **options).indices.tolist()
    assert selector.get_support(indices=True).tolist() == [3, 11, 20, 25]
    assert selector.get_feature_names_out().tolist() == ["x3", "x11", "x20", "x25"]
    assert sparse.issparse(kept) == (container is not np.asarray)
    np.testing.assert_array_equal(sparse.csr_array(kept).toarray(), X[:, [3, 11, 20, 25]])


@pytest.mark.parametrize("container", [np.asarray, np.asfortranarray, sparse.coo_array, pd.DataFrame])
def test_fit_hands_over_the_input_itself(container, monkeypatch):
    X, y = words()
    X, seen, select = container(X), [], api.select_and_score
    monkeypatch.setattr(
        api, "select_and_score", lambda X, y, **options: seen.append(X) or select(X, y, **options)
    )
    MISelector(k=2, backend="numpy").fit(X, y)
    assert len(seen) == 1 and seen[0] is X


@pytest.mark.parametrize("date_parts", [Options.date_parts, ["month"]])
@pytest.mark.parametrize("output", ["default", "pandas"])
def test_frame_with_text_missing_values_and_dates(output, date_parts):
    frame, y = customers()
    selector = MISelector(k=3, date_parts=date_parts, backend="numpy").set_output(transform=output)
    kept = selector.fit_transform(frame, y)
    assert sorted(selector.selection_.names) == ["joined_month", "plan", "spend"]
    assert selector.get_support().tolist() == [True, False, True, False, True]
    assert selector.get_feature_names_out().tolist() == ["joined", "plan", "spend"]
    pd.testing.assert_frame_equal(kept, frame[["joined", "plan", "spend"]])


@pytest.mark.parametrize(
    "container", [partial(pa.Table.from_pandas, preserve_index=False), *([pl.from_pandas] if pl else [])]
)
def test_other_frames(container):
    frame, y = customers()
    kept = MISelector(k=3, backend="numpy").fit_transform(container(frame), y)
    assert kept.equals(container(frame).select(["joined", "plan", "spend"]))


def test_parts_of_one_date_keep_one_column():
    frame = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=90), "x": np.arange(90) % 2})
    selector = MISelector(k=2, include=["day_month", "day_day"], backend="numpy").fit(frame, 1 - frame["x"])
    assert selector.transform(frame).columns.tolist() == selector.get_feature_names_out().tolist() == ["day"]


def test_rows_of_text_and_numbers():
    rows = [[1.5, "a"], [2.5, "a"], [1.5, None], [2.5, None]]
    kept = MISelector(k=1, backend="numpy").fit_transform(rows, [0, 0, 1, 1])
    assert kept.tolist() == [["a"], ["a"], [None], [None]]


def test_refusals():
    frame, y = customers()
    with pytest.raises(gm.InputError, match="take the column 'flag' out"):
        MISelector().fit(frame, "flag")
    with pytest.raises(gm.OptionError, match="did you mean 'jmi'"):
        MISelector(method="jmii").fit(frame, y)
    with pytest.raises(gm.InputError, match="column 'plan' mixes types"):
        MISelector().fit(frame.assign(plan=["a", 1] * 200), y)
    with pytest.raises(gm.InputError, match="dates"):
        mutual_info_classif(frame, y, backend="numpy")


def test_pickle_holds_nothing_of_a_gpu(cuda, monkeypatch):
    class HostOnly(pickle.Unpickler):
        def find_class(self, module, name):
            assert not any(word in module for word in ("cupy", "cuda", "backends"))
            return super().find_class(module, name)

    X, y = words()
    monkeypatch.setattr(backends, "load", lambda name, threads=None: cuda)
    pickled = pickle.dumps(MISelector(k=3, backend="cuda").fit(X, y))
    monkeypatch.undo()
    loaded = HostOnly(io.BytesIO(pickled)).load()
    assert loaded.selection_.backend == "cuda"
    assert sorted(loaded.selection_.names) == ["11", "20", "3"]
    np.testing.assert_array_equal(loaded.transform(X), X[:, [3, 11, 20]])


def test_says_how_to_install_scikit_learn(monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn.utils.validation", None)
    monkeypatch.delitem(sys.modules, "gpu_mifs.sklearn")
    with pytest.raises(ImportError, match="the extra sklearn"):
        importlib.import_module("gpu_mifs.sklearn")


def test_grid_search_in_two_processes():
    X, y = words()
    pipeline = make_pipeline(MISelector(backend="numpy"), BernoulliNB())
    grid = {"miselector__k": [1, 3], "miselector__method": ["mrmr", "jmi"]}
    serial, parallel = (
        GridSearchCV(pipeline, grid, cv=2, n_jobs=jobs, error_score="raise").fit(sparse.csr_array(X), y)
        for jobs in (1, 2)
    )
    assert parallel.best_params_["miselector__k"] == 3
    assert parallel.cv_results_["mean_test_score"].tolist() == serial.cv_results_["mean_test_score"].tolist()


def picks_on_threads(seed):
    X, y = words(seed, rows=40_000)  # enough to be split between threads
    return MISelector(k=6, backend="numba", threads=2).fit(X, y).selection_.indices.tolist()


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="there is no fork here")
@pytest.mark.filterwarnings("ignore:.*fork.*may lead to deadlocks:DeprecationWarning")
def test_forked_pool_after_the_parent_has_used_threads():
    serial = [picks_on_threads(seed) for seed in range(2)]
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert pool.map_async(picks_on_threads, range(2)).get(timeout=120) == serial


def test_calls_from_several_threads():
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(picks_on_threads, range(4))) == [picks_on_threads(seed) for seed in range(4)]


def many_levels():
    rng = np.random.default_rng(1)
    return rng.integers(0, 25, (300, 4)), rng.integers(0, 3, 300)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_discrete_features_equal_scikit_learns(container, backend):
    X, y = many_levels()
    expected = feature_selection.mutual_info_classif(X, y, discrete_features=True)
    found = mutual_info_classif(container(X), y, discrete_features=True, backend=backend)
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-12)


@pytest.mark.parametrize(
    ("container", "given", "discrete"),
    [
        (np.asarray, "auto", []),
        (sparse.csr_array, "auto", [0, 1, 2, 3]),
        (sparse.csr_array, False, []),
        (np.asarray, np.True_, [0, 1, 2, 3]),
        (np.asarray, [True, True, False, True], [0, 1, 3]),
        (pd.DataFrame, [1, 0], [0, 1]),
        (np.asarray, [-1], [3]),
        (np.asarray, [], []),
    ],
)
def test_meaning_of_discrete_features(container, given, discrete):
    X, y = many_levels()
    halves = np.sort(X, axis=0)[149] < X
    keeps_levels = [] if isinstance(given, str) else discrete  # under "auto", a rule applies to all
    expected = [mutual_info_score((X if f in keeps_levels else halves)[:, f], y) for f in range(4)]
    chance = [0 if f in discrete else reference.chance(halves[:, f].tolist(), y.tolist()) for f in range(4)]
    expected = np.maximum(expected - np.array(chance) * math.log(2), 0)
    found = mutual_info_classif(container(X), y, discrete_features=given, bins="quantile:2", backend="numpy")
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-12)


@pytest.mark.parametrize("given", ["all", None, [4], [True, False], [0.5]])
def test_refuses_other_discrete_features(given):
    with pytest.raises(gm.OptionError, match="discrete_features must be"):
        mutual_info_classif(*many_levels(), discrete_features=given)


def test_every_label_is_a_class():
    y = np.arange(64)
    found = mutual_info_classif(y[:, None] % 2, y, discrete_features=True, backend="numpy")
    assert found == pytest.approx([math.log(2)], abs=1e-12)


def test_select_k_best_with_scikit_learns_arguments():
    theirs = inspect.signature(feature_selection.mutual_info_classif).parameters
    arguments = {name: given.default for name, given in theirs.items() if name not in ("X", "y")}
    score = partial(mutual_info_classif, **arguments | {"n_jobs": -1}, backend="numpy")
    selector = feature_selection.SelectKBest(score, k=3).fit(*words())
    assert selector.get_support(indices=True).tolist() == [3, 11, 20]


def test_scores_has_each_columns_relevance():
    frame, y = customers()
    selector, wanted = MISelector(k="auto", backend="numpy").fit(frame, y), gm.score(frame, y)
    of_name = dict(zip(wanted.names, wanted.values, strict=True))
    best = [max(value for name, value in of_name.items() if name.split("_")[0] == column) for column in frame]
    assert selector.scores_ == pytest.approx(best, abs=1e-12)


def test_a_continuous_target_is_no_class():
    with pytest.raises(gm.InputError, match="use mutual_info_regression"):
        mutual_info_classif(np.eye(4), [0.5, 1.5, 2, 3])


@pytest.mark.parametrize("layout", [sparse.csr_array, sparse.csc_array, sparse.coo_array, sparse.lil_array])
@pytest.mark.parametrize("bins", ["auto", "presence"])
def test_sparse_weights_are_binned_and_counts_are_not(layout, bins):
    rng = np.random.default_rng(0)
    y = rng.integers(0, 2, 900)
    counts = rng.poisson(0.02 + 0.1 * y)
    found = mutual_info_classif(layout(np.c_[counts, counts * rng.random(900)]), y, bins=bins)
    held = (counts > 0).tolist()
    assert found[0] == pytest.approx(mutual_info_score(counts if bins == "auto" else held, y), abs=1e-12)
    corrected = mutual_info_score(held, y) - reference.chance(held, y.tolist()) * math.log(2)
    assert found[1] == pytest.approx(corrected, abs=1e-12)


@pytest.mark.parametrize("container", [np.asarray, pd.DataFrame, sparse.csr_array])
@pytest.mark.parametrize("whole", [False, True], ids=["continuous", "with ties"])
@pytest.mark.parametrize("neighbours", [1, 3])
def test_regression_equals_scikit_learns_on_discrete_features(container, whole, neighbours):
    rng = np.random.default_rng(0)
    X = np.c_[rng.integers(0, [2, 5, 20, 1], (600, 4)), np.arange(600).clip(0, 3), rng.normal(size=600)]
    y = X[:, 0] + X[:, 2] / 9 + rng.normal(size=600)
    X, y = X[:, :5] if container is sparse.csr_array else X, (3 * y).round() if whole else y
    options = {"discrete_features": np.arange(5), "n_neighbors": neighbours, "random_state": 4}
    wanted = feature_selection.mutual_info_regression(X, y, **options)
    assert mutual_info_regression(container(X), y, **options)[:5] == pytest.approx(wanted[:5], abs=1e-12)
    assert wanted[[0, 2]].min() > 0


def test_regression_on_continuous_features_is_corrected_and_never_negative():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 30))
    y = (100 * (0.6 * X[:, 0] + 0.8 * rng.normal(size=4000))).round()  # whole numbers, but an amount
    found = mutual_info_regression(X, y)
    assert 0.85 < found[0] / (-math.log(1 - 0.6**2) / 2) < 1.05  # bins lose a little of the true value
    assert found[1:].min() == 0 and found[1:].max() < 0.005
    with pytest.raises(ValueError, match="inconsistent numbers of samples"):
        mutual_info_regression(X, y[1:])


DOCUMENTS, KINDS = (
    ["win cash now", "see you now", "win the prize", "lunch with you"] * 10,
    ["spam", "ham"] * 20,
)


def test_word_selector_replaces_a_vectorizer_and_a_selector():
    selector = pickle.loads(
        pickle.dumps(clone(WordSelector(k=3, stop_words=["you"], ngrams=2)).fit(DOCUMENTS, KINDS))
    )
    names = selector.get_feature_names_out()
    vectorizer = CountVectorizer(vocabulary=names, binary=True, stop_words=["you"], ngram_range=(1, 2))
    assert names[0] == "win" and len(names) == 3
    for documents in (
        DOCUMENTS,
        np.array(DOCUMENTS),
        pd.Series(DOCUMENTS),
        pd.DataFrame({"t": DOCUMENTS}),
        iter(DOCUMENTS),
    ):
        assert (selector.transform(documents) != vectorizer.transform(DOCUMENTS)).nnz == 0


def test_word_selector_in_a_search():
    pipeline = make_pipeline(WordSelector(), LogisticRegression())
    search = GridSearchCV(pipeline, {"wordselector__k": [1, 3]}, cv=2).fit(DOCUMENTS, KINDS)
    assert search.predict(["WIN!", "you"]).tolist() == ["spam", "ham"]
    both = WordSelector(k=1).fit(
        pd.DataFrame({"a": ["same"] * 40, "b": DOCUMENTS}), [[kind, "mail"] for kind in KINDS]
    )
    assert both.get_feature_names_out().tolist() == ["b:win"]
    with pytest.raises(gm.InputError, match="give a list"):
        WordSelector().fit("one document", ["a"])
