"""Every CUDA kernel: compiled for each architecture, and run down each of its paths."""

from itertools import product

import numpy as np
import pytest
from scipy import sparse

import gpu_mifs as gm
from gpu_mifs.backends.cuda import plans, streams
from gpu_mifs.backends.cuda.backend import CudaBackend
from gpu_mifs.backends.cuda.launch import TEMPLATE_TYPES, signatures
from gpu_mifs.binning.statistics import Columns
from gpu_mifs.counting.layouts import Compressed
from tests import emulator
from tests.conftest import skip_kernel_check
from tests.emulator import nvrtc

VALUE_TYPES = [np.uint8, np.int32, np.int64, np.uint64, np.float32, np.float64]


def instances(name):
    signature = signatures()[name]
    choices = product(*(TEMPLATE_TYPES[parameter] for parameter in signature.template))
    return [signature.instance(name, dict(zip(signature.template, types, strict=True))) for types in choices]


@pytest.mark.parametrize("architecture", nvrtc.ARCHITECTURES)
def test_every_instance_compiles_and_keeps_to_registers(architecture):
    skip_kernel_check(emulator.nvrtc_missing())
    by_source = {}
    for name, signature in signatures().items():
        by_source.setdefault(signature.source, []).extend(instances(name))
    for source, names in by_source.items():
        report = nvrtc.compile_report(source, names, architecture)
        assert sorted(report) == sorted(names)
        assert {name: use for name, use in report.items() if use[1] or use[2]} == {}


@pytest.fixture
def fresh(cuda):
    """A back end that has compiled nothing yet, and that a test may retune."""
    return CudaBackend(cuda.xp)


def same_as_numpy(backend, call, X, y, **options):
    wanted, got = (
        call(X, y, backend=own, target_bins="categorical", **options) for own in ("numpy", backend)
    )
    np.testing.assert_allclose(got.table["score"], wanted.table["score"], rtol=0, atol=1e-12)
    assert got.table.select(["index", "levels", "cuts"]) == wanted.table.select(["index", "levels", "cuts"])


def test_cuda_runs_every_kernel_and_instance(fresh):
    rng, rows = np.random.default_rng(0), 1100
    few, many = rng.integers(0, 3, rows), rng.integers(0, 300, rows)
    numbers = rng.integers(0, 250, (rows, 3)) * (rng.random((rows, 3)) < 0.7)
    for dtype in [*VALUE_TYPES, np.int16]:
        for bins in ("auto", "width:300", "width:70000"):
            same_as_numpy(fresh, gm.score, numbers.astype(dtype), few, bins=bins)
    same_as_numpy(fresh, gm.select, numbers % 2, few % 2, k=2, method="jmi")
    same_as_numpy(fresh, gm.select, numbers + few[:, None] * 99, few, k=3)
    same_as_numpy(fresh, gm.score, numbers, few, alpha=2)
    for classes in few, many:
        same_as_numpy(fresh, gm.score, numbers % 3, classes, sample_weight=few + 1)
    for bins in "width:3", "width:40":  # from planes, and from lists
        got, wanted = (
            gm.score_pairs(numbers, few, bins=bins, backend=own).values for own in (fresh, "numpy")
        )
        np.testing.assert_allclose(got, wanted, rtol=0, atol=1e-12)

    # The planner would sort tables this empty, so the wide codes are counted directly.
    for levels, classes, shared_counters in product([5, 300, 70_000], [few, many], [1, 48 * 256]):
        fresh.shared_counters = shared_counters
        for index_type in (None, np.int32, np.int64):
            X = numbers[:, :1]
            if index_type:
                X = sparse.csc_array(X)
                X.indices, X.indptr = X.indices.astype(index_type), X.indptr.astype(index_type)
            count_wide_codes(fresh, X, numbers[:, 0], classes, levels)

    for dtype, factor in product(VALUE_TYPES, [1, 2]):  # counts that fit a byte, and those that do not
        counts = sparse.csr_array(np.tile(numbers * factor, (3, 1)).astype(dtype))
        same_as_numpy(fresh, gm.select, counts, np.tile(few, 3), k=2)
        assert (
            fresh.whole_codes(
                Compressed(*map(fresh.upload, (counts.indptr.astype(np.int64), counts.indices, counts.data))),
                3,
                np.uint16,
            )[1].tolist()
            == counts.max(axis=0).toarray().tolist()
        )
    for bins in "width:300", "width:70000":
        same_as_numpy(fresh, gm.select, sparse.csr_array(numbers * 1.0), few, k=2, method="mrmr", bins=bins)
    for dtype in np.uint16, np.float32:
        wide = sparse.csr_array(numbers.astype(dtype))
        turned = fresh.transpose(
            Compressed(*map(fresh.upload, (wide.indptr.astype(np.int64), wide.indices, wide.data))), 3
        )
        assert (sparse.csc_array(tuple(own.get() for own in turned[::-1]), wide.shape) != wide).nnz == 0

    expected = {instance for name in signatures() for instance in instances(name)}
    assert expected - set(fresh.launch.compiled) == set()


def count_wide_codes(backend, X, x, y, levels):
    packed = gm.pack(X, y, bins=f"width:{levels}", target_bins="categorical", backend=backend).resident
    count = backend.count_sparse if sparse.issparse(X) else backend.count_dense
    [block] = packed.blocks
    codes = np.searchsorted(packed.fit.bins.describe()[0].cuts, x)
    wanted = np.zeros((len(np.unique(y)), levels), np.int32)
    np.add.at(wanted, (np.unique(y, return_inverse=True)[1], codes), 1)
    # Only the levels that fit a small table are kept, so that the wide code type meets the shared kernel too.
    if not sparse.issparse(X):
        block.layout.codes[...] = block.layout.codes * (block.layout.codes < 5)
        block.levels, wanted = np.array([5]), wanted[:, :5]
    elif levels * len(wanted) > 10**6:
        return
    np.testing.assert_array_equal(count(block, packed.classes).get()[0], wanted[:, 1:])
    if sparse.issparse(X):
        by_row = backend.by_row(block.layout)
        block.layout.by_row = by_row._replace(indices=by_row.indices.astype(X.indices.dtype))
        np.testing.assert_array_equal(count(block, packed.classes).get()[0], wanted[:, 1:])


@pytest.mark.parametrize("rows", [1, 15, 16, 17, 513, 40_001])
@pytest.mark.parametrize("backwards", [False, True])
def test_cuda_row_counts_around_its_vectors_and_tiles(cuda, rows, backwards, monkeypatch):
    monkeypatch.setattr(emulator.kernel, "backwards", backwards)
    rng = np.random.default_rng(rows)
    X, y = (rng.random((rows, 5)) ** 8 * 3).astype(np.uint8), rng.integers(0, 2, rows)
    same_as_numpy(cuda, gm.score, X, y)
    same_as_numpy(cuda, gm.score, rng.normal(size=(rows, 2)).astype(np.float32), y)
    same_as_numpy(cuda, gm.score, sparse.csc_array(X), y, permutations=2)
    if rows > 1:  # or there is nothing to pick
        same_as_numpy(cuda, gm.select, X, y, k=3, method="jmi")


@pytest.mark.parametrize("features", [3, 700], ids=["a warp for each table", "a thread for each table"])
@pytest.mark.parametrize("alpha", [1, 0.001, 0.5, 3, np.inf])
@pytest.mark.parametrize("side", ["class", "feature"])
def test_cuda_reductions(fresh, features, alpha, side):
    rng, fresh.blocks = np.random.default_rng(0), 32
    X = np.where(rng.random((150, features)) < 0.1, np.nan, rng.integers(0, 4, (150, features)))
    y = rng.integers(0, 40, 150)
    got, wanted = (
        gm.score(X, y, alpha=alpha, side=side, missing="pairwise", target_bins="categorical", backend=backend)
        for backend in (fresh, "numpy")
    )
    np.testing.assert_allclose(got.values, wanted.values, rtol=0, atol=1e-12)


@pytest.mark.parametrize("row", [5, 3000, 4100], ids=["sampled", "in a vector", "in the tail"])
@pytest.mark.parametrize("weighted", [False, True])
def test_cuda_notices_a_byte_that_its_sample_did_not_foresee(cuda, row, weighted):
    rng = np.random.default_rng(0)
    X, y = rng.integers(0, 4, (4101, 3), np.uint8), rng.integers(0, 2, 4101)
    X[row, 1] = 9
    same_as_numpy(cuda, gm.score, X, y, sample_weight=y + 1 if weighted else None)


def test_cuda_repeats_itself_exactly(cuda):
    rng = np.random.default_rng(0)
    packed = gm.pack(rng.lognormal(size=(5000, 9)), rng.integers(0, 5, 5000), backend=cuda)
    assert len({gm.score(packed, alpha=alpha).values.tobytes() for alpha in (1, 2) for _ in range(3)}) == 2


@pytest.mark.parametrize("order", ["C", "F"])
def test_cuda_uploads_in_pieces_on_two_streams(fresh, order, monkeypatch):
    monkeypatch.setattr(streams, "COPY_BYTES", 1000)
    fresh.batch_bytes = 20_000
    rng = np.random.default_rng(0)
    same_as_numpy(fresh, gm.score, rng.normal(size=(700, 11)).copy(order), rng.integers(0, 3, 700))


def test_cuda_launch_refuses_a_wrong_array(cuda):
    xp = cuda.xp
    pieces, extents = xp.zeros((1, 3), np.int64), xp.zeros((1, 4), np.uint64)
    for values in (xp.zeros(4, np.int16), xp.zeros(4)[::2], np.zeros(4)):
        with pytest.raises(TypeError, match="argument 0 of extent"):
            cuda.launch("extent", (1,), 32, values, pieces, None, None, None, extents)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
@pytest.mark.parametrize("shape", [(2, 200), (64, 67), (131, 133)])
def test_cuda_transposes_whole_and_partial_tiles(cuda, shape, dtype):
    X = np.random.default_rng(0).integers(0, 256, shape).astype(dtype)
    got = cuda.load_columns(cuda.upload(X), slice(3, shape[1]))
    np.testing.assert_array_equal(got.get(), X[:, 3:].T)


@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_cuda_selects_ranks_whose_prefixes_share_a_hash(cuda, dtype):
    """Among 32 prefixes in 256 chains, most features have a pair that do."""
    rng = np.random.default_rng(0)
    values = (rng.normal(size=(6, 500)) * 1e6).astype(dtype)
    ranks = np.sort(rng.integers(0, 500, (6, plans.MOST_RANKS)))
    found = cuda.select(Columns.of_matrix(cuda.upload(values)), ranks)
    np.testing.assert_array_equal(found.values, np.take_along_axis(np.sort(values), ranks, axis=1))


@pytest.mark.parametrize("bins", [2, 3, 256, 257, 258])
def test_cuda_encodes_with_cuts_in_and_out_of_shared_memory(cuda, bins):
    rng = np.random.default_rng(0)
    same_as_numpy(cuda, gm.score, rng.random((2500, 2)), rng.integers(0, 3, 2500), bins=f"width:{bins}")
