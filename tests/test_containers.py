"""The same values give the same result in every container, which is never changed."""

import pickle
from functools import cache

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse

import gpu_mifs as gm
from tests import reference
from tests.optional import pl
from tests.split_data import EXPECTS_NOTES

pytestmark = EXPECTS_NOTES

NAMES = list("abcde")


@cache
def example(rows=300):
    rng = np.random.default_rng(0)
    y = rng.integers(0, 3, rows)
    X = rng.integers(0, [2, 5, 100, 100, 1], (rows, 5)) + y[:, None] * [0, 1, 9, 0, 0]
    X[:, 3] *= rng.random(rows) < 0.2
    return X.astype(float), y


@cache
def expected(spec="auto"):
    X, y = example()
    return reference.scored(X.T.tolist(), y.tolist(), spec)


class Tensor:
    """Offers nothing but DLPack."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **keywords):
        return self.array.__dlpack__(**keywords)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


def columns(X):
    return dict(zip(NAMES, X.T, strict=True))


def read_only(X):
    X.flags.writeable = False
    return X


def unaligned(X):
    shifted = np.frombuffer(bytearray(X.nbytes + 1), X.dtype, offset=1).reshape(X.shape)
    shifted[:] = X
    return shifted


def messy(X, kind=sparse.csr_array):
    """CSR with each entry split in two, stored zeros, entries that cancel, and unsorted 64-bit indices."""
    rows, width = X.shape
    indices = np.tile(np.r_[np.arange(width)[::-1], np.arange(width)], rows)
    matrix = kind((np.c_[X[:, ::-1] - 1, np.ones_like(X)].ravel(), indices, np.arange(rows + 1) * 2 * width))
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int64), matrix.indptr.astype(np.int64)
    return matrix


def stored_zeros(X):
    matrix = sparse.csc_array(X + 1)
    matrix.data -= 1
    return matrix


def in_chunks(X):
    table = pa.table(columns(np.r_[X[:3], X]))
    return pa.concat_tables([table[3:70], table[70:70], table[70:]])


FORMS = {
    "row-major": np.ascontiguousarray,
    "column-major": np.asfortranarray,
    "strided": lambda X: X.repeat(2, axis=0).repeat(3, axis=1)[::2, ::3],
    "backwards": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "strided bytes": lambda X: np.asfortranarray(X.repeat(2, axis=0), np.uint8)[::2],
    "read-only": read_only,
    "unaligned": unaligned,
    "big-endian": lambda X: X.astype(">f8"),
    "objects": lambda X: X.astype(object),
    "masked": np.ma.masked_invalid,
    "records": lambda X: np.rec.fromarrays(X.T, names=NAMES),
    "lists": np.ndarray.tolist,
    "dict": columns,
    "dlpack": Tensor,
    "csr": sparse.csr_array,
    "csc matrix": sparse.csc_matrix,
    "coo": sparse.coo_array,
    "lil": sparse.lil_array,
    "dok": sparse.dok_array,
    "bsr": sparse.bsr_array,
    "messy csr": messy,
    "messy coo": lambda X: messy(X).tocoo(),
    "stored zeros": stored_zeros,
    "arrow": lambda X: pa.table(columns(X)),
    "arrow chunks": in_chunks,
    "record batch": lambda X: pa.record_batch(columns(X)),
    "pandas": lambda X: pd.DataFrame(columns(X), index=np.arange(len(X))[::-1]),
    "pandas mixed": lambda X: pd.DataFrame(columns(X)).astype(
        {"a": "int8", "b": "Int64", "c": "float[pyarrow]"}
    ),
    "pandas sparse": lambda X: pd.DataFrame(columns(X)).astype(pd.SparseDtype(float, 0)),
}
if pl:
    FORMS["polars"] = lambda X: pl.DataFrame(columns(X))


def snapshot(data):
    """A pickle shows a sparse matrix's own arrays; of a pandas frame it would show caches too."""
    return (data.to_dict(), data.dtypes.tolist()) if isinstance(data, pd.DataFrame) else pickle.dumps(data)


def as_matrix(data):
    if sparse.issparse(data):
        return data.toarray()
    if isinstance(data, dict):
        return np.column_stack(list(data.values()))
    if isinstance(data, pa.Table | pa.RecordBatch):
        return np.column_stack([column.to_pylist() for column in data.columns])
    return np.array(data.tolist() if isinstance(data, np.ndarray) else data.to_numpy(), float)


@pytest.mark.parametrize("form", FORMS)
def test_every_container_scores_alike_and_stays_as_it_was(backend, form):
    X, y = example()
    data, y = FORMS[form](X.copy()), read_only(y.copy())
    before = snapshot(data)
    for spec in ("auto", "presence"):
        reference.assert_matches(gm.score(data, y, bins=spec, backend=backend), expected(spec))
    assert snapshot(data) == before


@pytest.mark.parametrize("form", FORMS)
def test_transform_answers_in_the_callers_container(form):
    X, y = example()
    data = FORMS[form](X.copy())
    before = snapshot(data)
    kept = gm.score(data, y, backend="numpy").keep(k=3)
    values, codes = kept.transform(data), kept.transform(data, codes=True)
    kind = np.ndarray if isinstance(data, list | Tensor | np.ndarray) else type(data)
    assert isinstance(values, kind)
    assert isinstance(codes, kind)
    np.testing.assert_array_equal(as_matrix(values), X[:, kept.indices])
    for index, column in zip(kept.indices, as_matrix(codes).T, strict=True):
        wanted = reference.levels(X[:, index].tolist(), "auto", y.tolist())
        assert reference.partition(column.tolist()) == reference.partition(wanted)
    assert snapshot(data) == before


@pytest.mark.parametrize("form", ["row-major", "objects", "csr", "arrow", "record batch", "pandas"])
@pytest.mark.parametrize("codes", [False, True])
def test_transform_with_no_features_or_no_rows(form, codes):
    X, y = example()
    scores = gm.score(FORMS[form](X), y, backend="numpy")
    assert scores.keep(k=0).transform(FORMS[form](X), codes=codes).shape == (len(X), 0)
    assert scores.keep(k=2).transform(FORMS[form](X[:0]), codes=codes).shape == (0, 2)


@pytest.mark.parametrize("dtype", list("bBhHiIqQefdg"))
def test_every_real_dtype_in_both_orders(backend, dtype):
    X, y = example()
    for order in "CF":
        reference.assert_matches(gm.score(X.astype(dtype, order=order), y, backend=backend), expected())
    if dtype != "e":  # SciPy has no float16
        reference.assert_matches(gm.score(sparse.csr_array(X.astype(dtype)), y, backend=backend), expected())


@pytest.mark.parametrize("spec", ["auto", "quantile:1", "width"])
def test_booleans_are_categories_in_every_container(backend, spec):
    X, y = example()
    for form in ("row-major", "column-major", "csr", "arrow", "pandas"):
        scores = gm.score(FORMS[form](X != 0), y, bins=spec, backend=backend)
        reference.assert_matches(scores, expected("presence"))


def test_masked_values_are_missing():
    X, y = example()
    masked = np.ma.masked_greater(X.astype(int), 50)
    reference.assert_matches(gm.score(masked, y), reference.scored(masked.T.tolist(), y.tolist()))


@pytest.mark.parametrize(
    "form",
    [
        pd.Series, pa.array, tuple,
        lambda y: pd.Series(y, dtype="category"),
        pd.Categorical,
        lambda y: pd.DataFrame({"y": y}),
        *([pl.Series, lambda y: pl.DataFrame({"y": y})] if pl else []),
        lambda y: pa.table({"y": y}),
        lambda y: pa.chunked_array([y[:7], y[7:]]),
        lambda y: np.array(y, float),
        lambda y: [None if label is None else "abc"[label] for label in y],
        lambda y: pd.array(y, "Int64"),
    ],
)  # fmt: skip
def test_a_target_with_gaps_in_every_container(form):
    X, y = example()
    y = [None if row % 7 == 0 else label for row, label in enumerate(y.tolist())]
    scores = gm.score(X, form(y), backend="numpy")
    reference.assert_matches(scores, reference.scored(X.T.tolist(), y))
    assert scores.rows_left_out == y.count(None)


@pytest.mark.parametrize("form", ["row-major", "column-major", "csr", "csc"])
def test_packed_data_does_not_follow_later_changes(backend, form):
    X, y = (array.astype(np.uint8) for array in example())
    data = FORMS.get(form, sparse.csc_array)(X)
    packed = gm.pack(data, y, bins="categorical", backend=backend)
    for array in (y, *((data.data, data.indices) if sparse.issparse(data) else (data,))):
        array[...] = 0
    reference.assert_matches(gm.score(packed), expected("categorical"))
