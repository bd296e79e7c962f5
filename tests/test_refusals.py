"""Each bad input or option gets one line that names the cause."""

from contextlib import contextmanager
from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse

import gpu_mifs as gm
from tests.optional import pl

X, Y = np.array([[0.0, 1], [0, 2], [1, 1], [1, 2]]), [0, 0, 1, 1]
TABLE = {"age": [1, 2, 3, 4], "city": list("aabb"), "when": [date(2020, 1, 1)] * 4, "churned": Y}
NAN = np.nan


@contextmanager
def refused(pattern):
    with pytest.raises(ValueError, match=pattern) as caught:
        yield
    assert isinstance(caught.value, gm.MifsError)
    assert str(caught.value).isprintable()
    assert len(str(caught.value)) < 300


BAD_DATA = {
    "lengths differ": (X, Y[:3], "4 rows, but y has 3"),
    "no rows": (X[:0], [], "0 rows"),
    "no features": (X[:, :0], Y, "0 features"),
    "only a target": ({"y": Y}, "y", "0 features"),
    "no columns": (pd.DataFrame(), Y, "0 rows"),
    "one axis": (X[:, 0], Y, "reshape"),
    "a series": (pd.Series(Y), Y, "reshape"),
    "a sparse vector": (sparse.coo_array(X[:, 0]), Y, "reshape"),
    "three axes": (X[None], Y, r"shape \(1, 4, 2\)"),
    "nothing": (None, Y, "give a matrix, a table or a path"),
    "ragged rows": ([[1, 2], [3]], [0, 1], "differ in length"),
    "ragged columns": ({"a": Y, "b": Y[:2]}, Y, "column 'b' has 2 rows"),
    "a scalar column": ({"a": 3}, Y, "column 'a'"),
    "a text in place of a column": ({"a": "abcd"}, Y, "column 'a'"),
    "a mapping in place of a column": (pd.DataFrame(TABLE).to_dict(), "churned", "column 'age' is a dict"),
    "complex": (X.astype(complex), Y, "real numbers"),
    "complex sparse": (sparse.csr_array(X.astype(complex)), Y, "real numbers"),
    "complex pandas sparse": (pd.DataFrame(X).astype(pd.SparseDtype(complex, 0)), Y, "real numbers"),
    "mixed types": (pd.DataFrame({"a": [1, "x", 2, 3]}), Y, "column 'a' mixes types"),
    "broken text": ({"a": ["\ud800"] * 4}, Y, "column 'a'"),
    "lists in cells": (pa.table({"a": [[1]] * 4}), Y, "column 'a' holds list"),
    "repeated names": (pd.DataFrame(X, columns=["a", "a"]), Y, "more than one column is named 'a'"),
    "a date part's name": (TABLE | {"when_day": Y}, "churned", "'when_day', which is taken"),
    "an unknown zone": (pa.table({"t": pa.array(Y, pa.timestamp("s", "Mars/Olympus"))}), Y, "'t'.*Mars"),
    "no target": (X, None, "no target; pass y"),
    "no target column": (TABLE, None, "no target; name its column"),
    "a misspelt target": (TABLE, "Churnd", "did you mean 'churned'"),
    "a name for a matrix": (X, "churned", "X is a matrix"),
    "two targets": (X, X, "one class for each row"),
    "a scalar target": (X, 1.5, "one class for each row"),
    "a complex target": (X, np.array(Y, complex), "^y "),
    "a mixed target": (X, [0, "a", 1, "b"], "y mixes types"),
    "a NaN target": (X, [NAN] * 4, "missing in every row"),
    "a null target": (X, [None] * 4, "missing in every row"),
    "a price as target": (np.ones((30, 1)), np.arange(30), "target_bins"),
    "no such file": ("absent.csv", "y", "absent.csv"),
}
if pl:
    BAD_DATA |= {
        "a Polars series": (pl.Series(Y), Y, "reshape"),
        "Polars objects": (pl.DataFrame({"a": [object()] * 4}), Y, "column 'a'"),
        "a lazy frame": (pl.LazyFrame(TABLE), "churned", "collect"),
    }


@pytest.mark.parametrize("case", BAD_DATA)
def test_bad_data(case):
    data, target, pattern = BAD_DATA[case]
    with refused(pattern):
        gm.score(data, target)


@pytest.mark.parametrize(
    ("options", "pattern"),
    [
        ({"alpha": 0}, "alpha must be above 0"),
        ({"alpha": -1}, "alpha must be above 0"),
        ({"alpha": NAN}, "alpha must be a number"),
        ({"alpha": "2"}, "alpha must be a number"),
        ({"alpha": 10**400}, "alpha"),
        ({"alpha": 2, "measure": "gain_ratio"}, "only at alpha=1"),
        ({"alhpa": 2}, "no option 'alhpa'; did you mean 'alpha'"),
        ({"method": "jmi"}, "no option 'method'"),
        ({"measure": "gainratio"}, "did you mean 'gain_ratio'"),
        ({"side": None}, "side=None"),
        ({"missing": "drop"}, "missing='drop'"),
        ({"ties": 1}, "ties=1"),
        ({"backend": "gpu"}, "backend='gpu'"),
        ({"threads": 0}, "threads"),
        ({"bins": 10}, "bins=10 is not a rule"),
        ({"bins": "quantile"}, "'quantile:K'"),
        ({"bins": "quantile:0"}, "from 1 to"),
        ({"bins": "width:1000000000"}, "from 1 to"),
        ({"target_bins": "deciles"}, "target_bins='deciles'"),
        ({"column_bins": ["age"]}, "column_bins must map"),
        ({"column_bins": {"aeg": "width"}}, "did you mean 'age'"),
        ({"column_bins": {5: "width"}}, "index from 0 to 4"),
        ({"column_bins": {"age": "wide"}}, r"column_bins\['age'\]"),
        ({"column_bins": {"city": "width:3"}}, "'city' .* holds categories"),
        ({"date_parts": ["week"]}, "did you mean 'weekday'"),
        ({"names": ["a"]}, "names has 1 entries"),
        ({"names": 7}, "names must be a file, or a list"),
        ({"names": list("aab")}, "named 'a'"),
        ({"min_df": 2}, "name their column with text"),
        ({"text": "churned"}, "both the text and the target"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_bad_options(options, pattern):
    with refused(pattern):
        gm.score(TABLE, "churned", **options)


@pytest.mark.parametrize("container", [np.array, sparse.csr_array, lambda X: {"0": X[:, 0], "1": X[:, 1]}])
def test_no_complete_row_names_the_emptiest_columns(backend, container):
    gappy = np.array([[NAN, 1], [1, NAN], [1, NAN], [1, NAN]])
    with refused(r"emptiest columns are '1' \(missing in 3\), '0'"):
        gm.score(container(gappy), Y, missing="complete", backend=backend)


@pytest.mark.parametrize(
    ("layout", "array", "value"),
    [
        ("csr", "indices", 2), ("csr", "indices", -1), ("csc", "indices", 4), ("csr", "indptr", 99),
        ("csc", "indptr", -1), ("coo", "row", 4), ("coo", "col", -1),
    ],
)  # fmt: skip
def test_a_sparse_index_out_of_range(backend, layout, array, value):
    matrix = sparse.coo_array(X).asformat(layout)
    getattr(matrix, array)[1] = value
    with refused("sparse matrix is damaged"):
        gm.score(matrix, Y, backend=backend)
    with refused("sparse matrix is damaged"):
        gm.score(X, Y).keep().transform(matrix)


@pytest.mark.parametrize(
    ("rule", "pattern"),
    [
        ({"k": -1}, "k must be"), ({"k": 1.5}, "k must be"), ({"k": "best"}, "k must be"),
        ({"k": True}, "k must be"), ({"threshold": NAN}, "threshold must be"), ({"fdr": 2}, "fdr must be"),
        ({"fdr": 0.05}, "needs a permutation test"),
    ],
)  # fmt: skip
def test_bad_arguments_of_keep(rule, pattern):
    with refused(pattern):
        gm.score(X, Y).keep(**rule)


def test_packed_data_keeps_its_bins_and_target():
    packed = gm.pack(X, Y, bins="presence")
    with refused("bins was fixed"):
        gm.score(packed, bins="auto")
    with refused("y was fixed"):
        gm.score(packed, Y)
    with refused("packed already"):
        gm.pack(packed)


@pytest.mark.parametrize(
    ("tables", "options", "pattern"),
    [
        ([], {}, "give the tables as a list"),
        ({"good": TABLE, "bad": {"age": Y}}, {}, "^bad: there is no target column"),
        ([TABLE], {"column_bins": {"aeg": "width"}}, "did you mean 'age'"),
    ],
)
def test_bad_tables(tables, options, pattern):
    with refused(pattern):
        gm.score_tables(tables, "churned", **options)


@pytest.mark.parametrize(
    ("new", "pattern"),
    [
        ({"Age": Y, "city": Y, "when": Y}, "no column 'age'.*did you mean 'Age'"),
        (TABLE | {"age": list("abcd")}, "'age' held numbers"),
        (TABLE | {"age": TABLE["when"]}, "'age' held numbers"),
        (TABLE | {"city": Y}, "'city' held categories"),
        (TABLE | {"when": Y}, "'when' held dates"),
        (pd.DataFrame(TABLE)[["age", "age", "city", "when"]], "more than one column is named 'age'"),
        (np.ones((4, 5)), "pass a table"),
    ],
)
def test_new_data_that_does_not_fit_a_selection(new, pattern):
    with refused(pattern):
        gm.score(TABLE, "churned").keep(k="all").transform(new, codes=True)


@pytest.mark.parametrize("container", [np.array, sparse.csr_array, pd.DataFrame])
def test_a_matrix_of_another_width(container):
    with refused("3 columns, but the selection was made on 2"):
        gm.score(X, Y).keep().transform(container(np.ones((4, 3))))


def test_paths_that_cannot_be_used(tmp_path):
    kept = gm.score(X, Y).keep()
    for path in (tmp_path, tmp_path / "absent" / "kept.json"):
        with refused(path.name):
            kept.save(path)
        with refused(path.name):
            gm.load(path)
