"""Input that is on the GPU already: it gives the host's results, stays there, and is never changed."""

import numpy as np
import pytest
from scipy import sparse

import gpu_mifs as gm
from gpu_mifs.sklearn import MISelector
from tests import reference
from tests.split_data import EXPECTS_NOTES
from tests.test_containers import as_matrix, example, expected, messy

LAYOUTS = ["csr_matrix", "csc_matrix", "coo_matrix", "csr_array"]


@pytest.fixture(params=["C", "F", *LAYOUTS])
def to_device(request, cuda, device_sparse):
    if request.param in ("C", "F"):
        return lambda X: cuda.xp.asarray(np.asarray(X, order=request.param))
    return lambda X: getattr(device_sparse, request.param)(sparse.coo_matrix(X))


@pytest.fixture
def downloads(cuda, monkeypatch):
    """The size of each copy to the host. CuPy makes them all through `get`, even for `int` or `bool`."""
    sizes, get = [], cuda.xp.ndarray.get

    def counted(array, *arguments, **options):
        sizes.append(array.nbytes)
        return get(array, *arguments, **options)

    monkeypatch.setattr(cuda.xp.ndarray, "get", counted)
    return sizes


def test_every_way_to_the_host_is_counted(cuda, downloads):
    array = cuda.xp.zeros(10)
    assert [len(array.get()), len(array.tolist()), len(cuda.xp.asnumpy(array))] == [10] * 3
    assert (float(array[0]), bool(array[0]), array[0].item()) == (0, False, 0)
    assert downloads == [80] * 3 + [8] * 3


@pytest.mark.parametrize("spec", ["auto", "presence", "quantile:4", "width:5"])
def test_input_stays_on_the_gpu(cuda, to_device, spec, downloads):
    X, y = example(20_000)
    data, target = to_device(X), cuda.xp.asarray(y)
    scores = gm.score(data, target, bins=spec, backend=cuda)
    assert 0 < sum(downloads) < len(X)  # less than one column of byte codes
    wanted = gm.score(X, y, bins=spec, backend="numpy").values
    np.testing.assert_allclose(scores.values, wanted, rtol=0, atol=1e-12)
    np.testing.assert_array_equal(as_matrix(data.get()), X)


def test_auto_takes_the_gpu_that_holds_the_input(cuda, to_device):
    X, y = example()
    assert gm.score(to_device(X), y).backend == "cuda"


@pytest.mark.parametrize("layout", LAYOUTS)
def test_repeats_stored_zeros_and_unsorted_indices(cuda, device_sparse, layout):
    X, y = example()
    host = messy(X, sparse.csr_matrix).asformat(layout[:3])
    data = getattr(device_sparse, layout)(host)
    reference.assert_matches(gm.score(data, y, backend=cuda), expected())
    np.testing.assert_array_equal(data.data.get(), host.data)


def awkward_values(kind):
    """A matrix whose values a library may drop or change, with a zero stored in every tenth place."""
    X, y = example()
    rng = np.random.default_rng(1)
    X = {
        "booleans": X > 1,
        "negative": np.where(X > 0, X - 3, 0),
        "all negative": -X.astype(np.float32),
        "NaN": np.where(rng.random(X.shape) < 0.05, np.nan, X),
        "subnormal": (X * 1e-44).astype(np.float32),
    }[kind]
    stored = np.nonzero((X != 0) | (rng.random(X.shape) < 0.1))
    return sparse.coo_matrix((X[stored], stored), shape=X.shape), X, y


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("kind", ["booleans", "negative", "all negative", "NaN", "subnormal"])
@EXPECTS_NOTES
def test_no_sparse_value_is_dropped_or_changed(cuda, device_sparse, layout, kind):
    host, X, y = awkward_values(kind)
    assert (host.data == 0).any()
    data = getattr(device_sparse, layout)(host)
    y = [None if row % 9 == 0 else label for row, label in enumerate(y.tolist())]  # so rows are taken too
    columns = [[None if value != value else value for value in column] for column in X.T.tolist()]
    for spec in ["presence"] if kind == "booleans" else ["presence", "categorical", "auto"]:
        scores = gm.score(data, y, bins=spec, backend=cuda)
        reference.assert_matches(scores, reference.scored(columns, y, spec))
    kept = scores.keep(k=4)
    np.testing.assert_array_equal(kept.transform(data).get().toarray(), X[:, kept.indices], strict=True)


def test_a_diagonal_matrix_and_a_sparse_target(cuda, device_sparse):
    host = sparse.dia_matrix((np.arange(-9.0, 12).reshape(3, 7) % 3, [-4, 0, 2]), shape=(8, 6))
    y = np.arange(8.0)[:, None] % 2
    data, target = device_sparse.dia_matrix(host), device_sparse.csc_matrix(sparse.csc_matrix(y))
    wanted = reference.scored(host.toarray().T.tolist(), y.ravel().tolist())
    reference.assert_matches(gm.score(data, target, backend=cuda), wanted)


@pytest.mark.parametrize("codes", [False, True])
def test_transform_answers_on_the_gpu(cuda, to_device, codes):
    X, y = example()
    data = to_device(X)
    kept = gm.score(data, y, backend=cuda).keep(k=4)
    result = kept.transform(data, codes=codes)
    assert type(result) is type(data)
    np.testing.assert_array_equal(as_matrix(result.get()), kept.transform(X, codes=codes))


def test_the_selector_answers_on_the_gpu(cuda, to_device):
    X, y = example()
    kept = MISelector(k=2).fit_transform(to_device(X), y)
    np.testing.assert_array_equal(as_matrix(kept.get()), MISelector(k=2, backend="numpy").fit_transform(X, y))


@EXPECTS_NOTES
def test_a_cpu_back_end_takes_input_from_the_gpu(cuda, to_device):
    X, y = example()
    y = np.where(np.arange(len(y)) % 9, y, np.nan)
    got, wanted = (gm.score(data, y, backend="numpy").values for data in (to_device(X), X))
    np.testing.assert_array_equal(got, wanted)
