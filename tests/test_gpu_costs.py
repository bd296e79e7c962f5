"""What jobs ask of a GPU beside arithmetic: launches, waits, compilations and passes over the data."""

import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
from scipy import sparse

import gpu_mifs as gm
from bench import generators
from gpu_mifs.backends.cuda.backend import CudaBackend
from gpu_mifs.counting.layouts import Compressed
from gpu_mifs.options import METHODS
from tests import mock_cuda
from tests.mock_cuda import runtime
from tests.split_data import assert_same

INPUTS = {
    "codes": lambda: generators.codes(4096, 12, classes=3, levels=4),
    "flags": lambda: generators.codes(1024, 12, classes=2, levels=2),
    "floats": lambda: generators.floats(1024, 12, classes=3),
    "words": lambda: generators.words(600, 900, classes=3, per_row=12),
}


@pytest.fixture
def costs(cuda):
    """Gives a function that makes a call, and returns what the mock runtime counted in it."""
    if not mock_cuda.IS_ACTIVE:
        pytest.skip("only the mock runtime counts")

    def measure(call, *data, **options):
        before = runtime.counts.copy()
        call(*data, backend=cuda, **options)
        return runtime.counts - before

    return measure


@pytest.mark.parametrize("method", [own for own in METHODS if own != "cmi"])
@pytest.mark.parametrize("kind", ["codes", "flags", "words"])
def test_a_greedy_step_is_at_most_four_launches_and_one_wait(costs, kind, method, monkeypatch):
    X, y = INPUTS[kind]()
    monkeypatch.setattr(CudaBackend, "transpose_some", lambda *given: None)  # it depends on k
    # A tie for the best would cost a second look.
    picked = gm.select(X, y, k=5, method=method, backend="numpy")
    assert set(picked.table["tied"].to_pylist()) == {1}
    costs(gm.select, X, y, k=2, method=method)  # which makes what is made once
    short, long = (costs(gm.select, X, y, k=k, method=method) for k in (3, 5))
    assert long["launches"] - short["launches"] <= 2 * 4 and long["syncs"] - short["syncs"] == 2


@pytest.fixture
def reads(cuda, monkeypatch):
    """Gives a function that makes a call, and returns the kernels that were handed a device array."""

    def measure(array, call, *data, **options):
        backend, readers = CudaBackend(cuda.xp), Counter()
        launch = backend.launch

        def watched(name, grid, threads, *arguments, **more):
            readers[name] += any(
                getattr(getattr(own, "data", 0), "ptr", 0) == array.data.ptr for own in arguments
            )
            if name == "extent" and arguments[0].data.ptr == array.data.ptr:
                readers["surveyed values"] += int(np.diff(arguments[1].get()[:, 1:]).sum())
            launch(name, grid, threads, *arguments, **more)

        monkeypatch.setattr(backend, "launch", watched)
        call(*data, backend=backend, **options)
        return +readers

    return measure


def test_resident_codes_are_read_once_and_a_sample(cuda, reads):
    X, y = generators.codes(40_000, 4, classes=3)
    X = cuda.xp.asarray(X)
    assert reads(X, gm.score, X, y, bins="auto:10") == {
        "count_dense": 1,
        "extent": 1,
        "surveyed values": 4 * 2048,
    }


@pytest.mark.parametrize("bins", ["auto", "presence"])
def test_the_indices_of_resident_words_are_read_twice(device_sparse, reads, bins):
    X, y = INPUTS["words"]()
    X = device_sparse.csr_matrix(X)
    assert reads(X.indices, gm.score, X, y, bins=bins) == {"survey_lines": 1, "count_rows": 1}


def shuffled_within_rows(X):
    order = np.lexsort((np.random.default_rng(0).random(X.nnz), X.tocoo().row))
    return sparse.csr_array((X.data[order], X.indices[order], X.indptr), X.shape)


def test_unsorted_csr_is_uploaded_once_and_nothing_is_sorted(cuda, costs, monkeypatch):
    X, y = generators.words(1000, 300, classes=2, per_row=60)
    X, size = shuffled_within_rows(X), X.data.nbytes + X.indices.nbytes
    for name in "sort", "argsort", "lexsort", "unique":
        monkeypatch.setattr(cuda.xp, name, None)
    costs(gm.score, X, y)
    assert size < costs(gm.select, X, y, k=2)["bytes_to_device"] < 1.5 * size


@pytest.mark.parametrize("length", [2, 33, 700, 3000])
def test_a_repeat_in_an_unsorted_row_is_found(cuda, length):
    rng = np.random.default_rng(length)
    indices = np.concatenate([rng.permutation(4000)[:length] for _ in range(4)]).astype(np.int32)
    arrays, y = (np.ones(len(indices)), indices, np.arange(5) * length), np.arange(4) % 2
    X = sparse.csr_array(arrays, (4, 4000))
    on_gpu = [np.asarray(X.indptr, np.int64), indices]
    for has_repeat in False, True:
        indices[-1] = indices[-length] if has_repeat else indices[-1]
        check = cuda.check_indices(Compressed(*map(cuda.upload, on_gpu), None), 4000)
        assert (check.in_range, check.no_repeats) == (True, not has_repeat)
    X = sparse.csr_array(arrays, (4, 4000))
    assert_same(gm.score(X, y, backend=cuda), gm.score(X, y, backend="numpy"))


@pytest.mark.parametrize("kind", ["codes", "floats", "words"])
def test_a_first_score_and_select_need_at_most_25_compilations(costs, kind):
    code = f"""
import cupy, cupyx.scipy.sparse
import gpu_mifs as gm
from tests.mock_cuda import runtime
from tests.test_gpu_costs import INPUTS
X, y = INPUTS[{kind!r}]()
X, y = cupyx.scipy.sparse.csr_matrix(X) if hasattr(X, "nnz") else cupy.asarray(X), cupy.asarray(y)
before = runtime.counts["compilations"]
gm.score(X, y), gm.select(X, y)
print(runtime.counts["compilations"] - before)
"""
    assert 5 < int(subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout) <= 25
