"""Shards on disk, and the check that a split job answers as a whole one does."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

ROWS, SHARDS = 1800, 3
# For tests whose data has gaps in its target, an ID or spare columns. tests/test_notes.py checks these notes.
EXPECTS_NOTES = pytest.mark.filterwarnings(
    "ignore:.*(left out for no target|pooled into one level|only words are scored|are no pairs)"
    ":gpu_mifs.MifsWarning"
)


def assert_same(got, wanted):
    assert (got.options, got.rows_left_out) == (wanted.options, wanted.rows_left_out)
    assert_same_table(got.table, wanted.table)


def assert_same_table(got, wanted):
    assert got.column_names == wanted.column_names
    for name, column in zip(wanted.column_names, wanted.columns, strict=True):
        if pa.types.is_floating(column.type):
            np.testing.assert_allclose(got[name], column, rtol=0, atol=1e-12, err_msg=name)
        else:
            assert got[name].to_pylist() == column.to_pylist(), name


def shard_rows():
    return [slice(number * ROWS // SHARDS, (number + 1) * ROWS // SHARDS) for number in range(SHARDS)]


def mixed_table():
    """Only the last shard holds one category, one class and the extreme values."""
    rng = np.random.default_rng(0)
    y, last = rng.integers(0, 3, ROWS), np.arange(ROWS) >= ROWS - 40
    columns = {"when": pa.array(18_000 + rng.integers(0, 900, ROWS).astype(np.int32), pa.date32())}
    for number in range(8):
        values = np.where(last, 1e300, y * number / 8 + rng.normal(size=ROWS))
        columns[f"x{number}"] = pa.array(values, mask=rng.random(ROWS) < 0.02 * (number % 3))
    columns["y"] = pa.array(
        np.where(last, "late", np.array(["p", "q", "r"])[y]), mask=rng.random(ROWS) < 0.01
    )
    columns["kind"] = np.where(last, "rare", np.array(["a", "b", "c"])[(y + rng.integers(0, 2, ROWS)) % 3])
    columns["copy"] = columns["x7"]
    columns["flag"] = rng.random(ROWS) < 0.2 + 0.2 * y
    columns["constant"] = np.ones(ROWS)
    return pa.table(columns)


def write_table(folder, table):
    for number, rows in enumerate(shard_rows()):
        pq.write_table(table[rows], folder / f"part-{number}.parquet")
    return folder


def words():
    """Counts, weights, negative values and NaN; the last word and its huge value are in one shard."""
    rng = np.random.default_rng(1)
    y = rng.integers(0, 4, ROWS)
    X = rng.poisson(rng.random((4, 30))[y] * np.geomspace(0.01, 3, 30)).astype(float)
    X[:, 20:25] *= rng.normal(size=(ROWS, 5))
    X[rng.random(ROWS) < 0.05, 5] = np.nan
    X[:, -1] = np.where(np.arange(ROWS) >= ROWS - 30, 1e12, 0)
    return sparse.csr_array(X), y


def write_words(folder, X, y, suffix):
    for number, rows in enumerate(shard_rows()):
        path = folder / f"part-{number}{suffix}"
        if suffix == ".npz":
            sparse.save_npz(path, X[rows])
        elif suffix == ".npy":
            np.save(path, X[rows].toarray(order="CF"[number % 2]))
        else:
            dump_svmlight_file(np.nan_to_num(X[rows].toarray()), y[rows], str(path), zero_based=False)
    return folder


def documents():
    rng = np.random.default_rng(2)
    y = rng.integers(0, 3, ROWS)
    texts = [" ".join(f"w{word}" for word in rng.zipf(1.5, 8) % 500 + label) for label in y]
    return pa.table({"body": texts, "y": y})
