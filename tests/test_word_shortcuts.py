"""The shortcuts for word matrices: presence counted during the check, and work done once for each kind."""

import numpy as np
import pytest
from scipy import sparse

import gpu_mifs as gm
from gpu_mifs.backends.cpu.backend import NumbaBackend
from gpu_mifs.counting.contexts import Contexts
from gpu_mifs.counting.layouts import Compressed
from tests import reference

WORDS, CLASSES = 12, 3


def words(rows, dtype=np.float64, index_type=np.int32):
    rng = np.random.default_rng(rows)
    y = np.arange(rows) % CLASSES
    dense = rng.poisson(np.linspace(0.2, 3, WORDS) * (1 + y[:, None])) * (rng.random((rows, 1)) < 0.9)
    X = sparse.csr_array(dense.astype(dtype))
    X.indices = X.indices.astype(index_type)
    return X, y


def counted(X, y, threads=2):
    matrix = Compressed(X.indptr.astype(np.int64), X.indices, X.data)
    return NumbaBackend(threads).count_presence(matrix, X.shape[1], Contexts.of(y, y.max() + 1))


def by_class(X, y):
    return np.array([(X[y == own].toarray() != 0).sum(axis=0) for own in range(y.max() + 1)])


@pytest.mark.parametrize("rows", [30, 60_000])
@pytest.mark.parametrize("types", [(np.float64, np.int32), (np.uint8, np.int64)], ids=str)
def test_presence_is_counted_in_sorted_and_unsorted_rows(rows, types):
    X, y = words(rows, *types)
    wanted = by_class(X, y)
    np.testing.assert_array_equal(counted(X, y), wanted)
    X.indices = (WORDS - 1 - X.indices).astype(types[1])
    np.testing.assert_array_equal(counted(X, y), wanted[:, ::-1])


def test_a_count_may_pass_sixteen_bits():
    y = (np.arange(70_000) < 10).astype(int)
    assert counted(sparse.csr_array(np.ones((len(y), 2))), y, 1).tolist() == [[69_990] * 2, [10] * 2]


def test_no_flaw_is_overlooked_wherever_it_lies():
    X, y = words(30)
    for entry in range(X.nnz):
        flaws = [("data", 0), ("data", np.nan), ("indices", -1), ("indices", WORDS)]
        flaws += [] if entry in X.indptr else [("indices", X.indices[entry - 1])]
        for array, value in flaws:
            flawed = X.copy()
            getattr(flawed, array)[entry] = value
            assert counted(flawed, y) is None, (entry, array, value)


@pytest.mark.parametrize("missing", ["level", "complete"])
@pytest.mark.parametrize("value", [1, 0, np.nan])
def test_scores_by_presence(backend, value, missing):
    X, y = words(300)
    X.data[100] = value
    expected = reference.scored(X.toarray().T.tolist(), y.tolist(), "presence", missing)
    reference.assert_matches(gm.score(X, y, bins="presence", missing=missing, backend=backend), expected)


@pytest.mark.parametrize("bins", ["auto", "quantile:4"])
def test_words_of_one_kind_keep_their_own_scores(backend, bins):
    rng = np.random.default_rng(0)
    y = rng.integers(0, CLASSES, 40)
    # From absent to in every row, with more words than rows, so that many share a kind.
    dense = (rng.random((len(y), 90)) < np.linspace(-0.1, 1.1, 90)).astype(int)
    dense[:, ::7] *= rng.integers(1, 5, dense[:, ::7].shape)
    expected = reference.scored(dense.T.tolist(), y.tolist(), bins)
    reference.assert_matches(gm.score(sparse.csr_array(dense), y, bins=bins, backend=backend), expected)
