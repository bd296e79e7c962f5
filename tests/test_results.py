"""What a result holds and shows, `keep`, and `transform` on data that the fit never saw."""

import math
import pickle
from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse, special

import gpu_mifs as gm
from tests.optional import pl

Y = [0, 0, 0, 0, 1, 1, 1, 1]
TABLE = {
    "noise": [0, 1, 0, 1, 0, 1, 0, 1],
    "empty": [None] * 8,
    "weak": [0, 0, 0, 1, 0, 1, 1, 1],
    "exact": list("aaaabbbb"),
    "copy": [5, 5, 5, 5, 2, 2, 2, 2],
}


@pytest.fixture
def scores():
    return gm.score(TABLE, Y, measure="mi", missing="pairwise", backend="numpy")


def test_scores_explain_themselves(scores):
    assert scores.names == list(TABLE)
    assert scores.values.dtype == np.float64
    assert scores.ranking.tolist() == [3, 4, 2, 0, 1]
    assert scores.table.column_names[:6] == ["feature", "index", "score", "rows", "levels", "bins"]
    assert scores.table.to_pylist()[0] == {
        "feature": "exact", "index": 3, "score": 1, "rows": 8, "levels": 2, "bins": "categorical",
        "entropy": 1, "cuts": None,
    }  # fmt: skip
    assert scores.table["cuts"][1].as_py() == [2]
    assert scores.backend == "numpy"
    assert (
        scores.options.items() >= {"missing": "pairwise", "bins": "auto", "alpha": 1, "side": "class"}.items()
    )


def test_a_normalized_measure_shows_the_information_beside_it():
    table = gm.score({"x": [0, 1, 2, 3]}, [0, 0, 1, 1], measure="gain_ratio").table
    assert table.select(["score", "mi", "entropy"]).to_pylist() == [{"score": 0.5, "mi": 1, "entropy": 2}]


@pytest.mark.parametrize(
    ("rule", "count"),
    [
        ({}, 3), ({"k": 0}, 0), ({"k": 1}, 1), ({"k": np.int64(4)}, 4), ({"k": 99}, 4), ({"k": "all"}, 4),
        ({"threshold": 0}, 4), ({"threshold": 1e-300}, 3), ({"threshold": 0.5}, 2), ({"threshold": 1}, 2),
        ({"threshold": math.inf}, 0), ({"threshold": -1}, 4), ({"k": 3, "threshold": 0.5}, 2),
    ],
    ids=str,
)  # fmt: skip
def test_keep(scores, rule, count):
    kept = scores.keep(**rule)
    assert kept.names == ["exact", "copy", "weak", "noise"][:count]
    assert kept.indices.tolist() == [3, 4, 2, 0][:count]
    assert kept.table == scores.table[:count]
    assert kept.options == scores.options | rule


@pytest.mark.parametrize(("ties", "ranking"), [("relevance", [1, 2, 0]), ("order", [0, 1, 2])])
def test_ties_at_min_entropy(backend, ties, ranking):
    y = np.arange(100) < 10
    X = np.c_[np.arange(100) % 2, np.arange(100) < 40, np.arange(100) < 40]
    scores = gm.score(X, y, alpha=math.inf, ties=ties, backend=backend)
    assert scores.values.tolist() == [0, 0, 0]
    assert scores.ranking.tolist() == ranking


def test_top_class_is_the_one_that_a_word_speaks_for_most(backend):
    y = ["large"] * 90 + ["small"] * 10
    X = np.zeros((100, 3))
    X[:9, 0], X[90:95, 0], X[:30, 1], X[99, 1] = 1, 2, 3, 4
    for data in (X, sparse.csr_array(X), sparse.csc_array(X)):
        table = gm.score(data, y, bins="presence", backend=backend).table.sort_by("index")
        assert table["present"].to_pylist() == [14, 31, 0]
        assert table["top_class"].to_pylist() == ["small", "large", None]


def test_top_class_among_many_classes(backend):
    """So little memory that the mostly empty tables are counted by sorting."""
    rng = np.random.default_rng(0)
    y = rng.permutation(np.arange(1000).repeat(rng.integers(3, 12, 1000)))
    X = sparse.random_array((len(y), 1500), density=0.001, format="csr", rng=rng)
    held = np.eye(1000)[y].T @ (X != 0)
    evidence = special.xlogy(held, held * len(y) / np.outer(np.bincount(y), held.sum(axis=0).clip(1)))
    scores = gm.score(X, y, bins="presence", backend=backend, memory_limit="8MB")
    wanted = [int(own.argmax()) if own.any() else None for own in evidence.T]
    assert scores.table.sort_by("index")["top_class"].to_pylist() == wanted


def test_results_print_as_short_safe_tables():
    names = ["<script>", "\x1b[2Jtwo\nlines", "x" * 500, *map(str, range(97))]
    scores = gm.score(np.tile(np.array(Y)[:, None], 100), Y, names=names, measure="mi")
    for result in (scores, scores.keep(k=100)):
        lines = repr(result).splitlines()
        assert len(lines) == 13
        assert lines[2].split()[:3] == ["<script>", "0", "1.0000"]
        assert lines[-1] == "... and 90 more"
        assert all(line.isprintable() and len(line) < 110 for line in lines)
        assert "<td>&lt;script&gt;</td>" in result._repr_html_()
    assert repr(scores.keep(k=0)).startswith("0 of 100 features")


def test_results_can_be_pickled(scores):
    assert pickle.loads(pickle.dumps(scores)).keep().table == scores.keep().table
    assert pickle.loads(pickle.dumps(scores.keep())).table == scores.keep().table


@pytest.fixture
def fitted():
    table = {
        "word": ["a", "b", "b", None],
        "size": [1.0, 2.0, 3.0, 4.0],
        "code": [10, 20, 20, 30],
        "when": [date(2020, 1, 5), date(2020, 1, 5), date(2021, 1, 5), None],
    }
    bins = {"size": "quantile:2", "code": "categorical"}
    return gm.score(table, [0, 0, 1, 1], column_bins=bins, date_parts=["year"]).keep(k="all")


@pytest.mark.parametrize("make", [pa.table, pd.DataFrame, dict, *([pl.DataFrame] if pl else [])])
def test_new_rows_are_matched_by_name_and_unseen_levels_get_minus_one(fitted, make):
    new = make({
        "when": [date(1999, 1, 1), date(2030, 1, 1), None],
        "extra": [0, 0, 0],
        "code": [30.0, 15.0, None],
        "size": [2, 99, None],
        "word": ["b", "new", None],
    })  # fmt: skip
    codes = fitted.transform(new, codes=True)
    assert list(getattr(codes, "column_names", None) or getattr(codes, "columns", codes)) == fitted.names
    assert {name: np.asarray(codes[name]).tolist() for name in fitted.names} == {
        "word": [1, -1, 2], "size": [0, 1, -1], "code": [2, -1, -1], "when_year": [0, 1, 2],
    }  # fmt: skip
    np.testing.assert_array_equal(np.asarray(fitted.transform(new)["when_year"], float), [1999, 2030, np.nan])


@pytest.mark.parametrize(
    "empty",
    [pa.nulls(2), pa.array([np.nan] * 2), pa.nulls(2, pa.string())],
    ids=lambda column: str(column.type),
)
def test_an_empty_column_of_any_type_is_missing(fitted, empty):
    codes = fitted.transform(pa.table(dict.fromkeys(["word", "size", "code", "when"], empty)), codes=True)
    assert codes.to_pylist() == [{"word": 2, "size": -1, "code": -1, "when_year": 2}] * 2


def test_a_pandas_frame_keeps_its_index_and_types():
    frame = pd.DataFrame({7: pd.Categorical(TABLE["exact"]), "weak": TABLE["weak"]}, index=list("zzyyxxww"))
    kept = gm.score(frame, Y).keep()
    pd.testing.assert_frame_equal(kept.transform(frame[["weak", 7]]), frame)
    assert kept.transform(frame, codes=True).index.equals(frame.index)


def test_sparse_codes_where_zero_is_not_the_lowest_level():
    X = np.array([[-1.0, 0, 0, 2, np.nan, 0, 2, -1]]).T
    codes = gm.score(X, Y).keep(k=1).transform(sparse.csr_array(X), codes=True)
    assert codes.toarray()[:, 0].tolist() == [0, 1, 1, 2, 3, 1, 2, 0]


def test_categories_stay_text_in_a_file_where_they_look_like_numbers(tmp_path):
    kept = gm.score({"code": ["1", "2", "x"]}, [0, 1, 2], categories="code").keep(k=1)
    (path := tmp_path / "new.csv").write_text("other,code\n0,2\n0,1\n")
    for source in (path, str(path), [path]):
        assert kept.transform(source, codes=True).to_pydict() == {"code": [1, 0]}


def test_svmlight_features_are_matched_by_id(tmp_path):
    (tmp_path / "old.svm").write_text("1 3:1 9:1\n1 9:2\n0 1:1\n0 1:1 3:1\n")
    (tmp_path / "new.svm").write_text("0 0:7 1:5\n0 2:1\n")
    kept = gm.score(tmp_path / "old.svm").keep()
    assert kept.names == ["1", "9"]
    assert kept.transform(tmp_path / "new.svm").toarray().tolist() == [[5, 0], [0, 0]]


def test_words_apply_to_new_text():
    documents = {"body": ["Good film", "good plot", "not good film", "not good plot"], "y": [1, 1, 0, 0]}
    kept = gm.score(documents, "y", text="body", ngrams=2).keep()
    assert kept.names == ["not", "not good"]
    new = ["NOT bad", "not good!", None, "unknown"]
    for data in (new, pd.Series(new), pl.Series(new), {"body": new}, pd.DataFrame({"body": new})):
        assert kept.transform(data).toarray().tolist() == [[1, 0], [1, 1], [0, 0], [0, 0]]
