"""The counting primitive, on every back end and layout, against counts made by hand."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics import mutual_info_score

import gpu_mifs as gm
from gpu_mifs._helpers.arrays import to_host
from gpu_mifs.counting.cell_list import CellList
from gpu_mifs.counting.contexts import Contexts
from gpu_mifs.packing import blocks as planning
from gpu_mifs.stats import measures
from gpu_mifs.stats.measures import Sums

CLASSES, LEVELS = 3, [2, 3, 2, 5, 3, 2]
LAYOUTS = {"dense": np.asarray, "planes": np.asarray, "csr": sparse.csr_array, "csc": sparse.csc_array}


def example(rows=1500, seed=0):
    rng = np.random.default_rng(seed)
    X = np.stack([rng.integers(0, levels, rows) * (rng.random(rows) < 0.6) for levels in LEVELS], axis=1)
    return X.astype(np.uint8), (X[:, 0] + rng.integers(0, 2, rows)) % CLASSES


def packed_as(layout, X, y, backend, **options):
    packed = gm.pack(LAYOUTS[layout](X), y, bins="categorical", backend=backend, **options).resident
    return packed.for_many_passes(packed.classes) if layout == "planes" else packed


def by_hand(x, cells, size):
    """Cells by levels, without level 0."""
    table = np.zeros((size, x.max() + 1), int)
    np.add.at(table, (cells, x), 1)
    return table[:, 1:]


def assert_counts(packed, contexts, X, cells):
    seen = []
    for block, _, tables in packed.count(contexts):
        counts = to_host(tables.counts).reshape(len(cells), contexts.size, -1)
        for own, wanted_cells in zip(counts, cells, strict=True):
            wanted = np.hstack(
                [by_hand(X[:, feature], wanted_cells, contexts.size) for feature in block.features]
            )
            np.testing.assert_array_equal(own, wanted)
        seen += block.features.tolist()
    assert sorted(seen) == list(range(X.shape[1]))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("pick", [0, 3])
def test_one_jmi_step(backend, layout, pick):
    X, y = example()
    packed = packed_as(layout, X, y, backend)
    contexts = packed.classes.given(packed.codes(pick))
    assert_counts(packed, contexts, X, [X[:, pick] * CLASSES + y])
    for block, _, tables in packed.count(contexts):
        gains = to_host(Sums(block, contexts, tables).information)[0]
        joint = [mutual_info_score(X[:, feature] * 5 + X[:, pick], y) for feature in block.features]
        np.testing.assert_allclose(
            gains, (np.array(joint) - mutual_info_score(X[:, pick], y)) / np.log(2), atol=1e-12
        )


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_batch_of_two_shuffles(backend, layout):
    (X, y), rng = example(), np.random.default_rng(1)
    shuffles = np.stack([rng.permutation(y), rng.permutation(y)])
    contexts = Contexts.of(backend.upload(shuffles), CLASSES)
    assert_counts(packed_as(layout, X, y, backend), contexts, X, shuffles)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_whole_weights_count_as_repeated_rows(backend, layout):
    X, y = example()
    weights = np.random.default_rng(1).integers(1, 4, len(y))
    packed, repeated = (
        packed_as(layout, X, y, backend, sample_weight=weights),
        np.repeat(np.arange(len(y)), weights),
    )
    contexts, cells = packed.classes.given(packed.codes(3)), (X[:, 3] * CLASSES + y)[repeated]
    np.testing.assert_array_equal(to_host(contexts.totals).ravel(), np.bincount(cells))
    assert_counts(packed, contexts, X[repeated], [cells])


@pytest.mark.parametrize("backend", ["numba", "cuda"], indirect=True)
def test_few_levels_get_bit_planes(backend):
    X, y = example(20_000)
    X = np.tile(X, 8)
    packed = packed_as("planes", X, y, backend)
    assert packed.blocks[0].layout.planes is not None
    assert_counts(packed, packed.classes, X, [y])
    assert_counts(packed, packed.classes.given(packed.codes(0)), X, [X[:, 0] * CLASSES + y])


@pytest.mark.parametrize("layout", ["dense", "csr"])
@pytest.mark.parametrize("conditioned", [False, True])
def test_the_sort_based_count_reduces_as_full_tables_do(backend, layout, conditioned, monkeypatch):
    X, y = example(400)
    X = np.where(np.random.default_rng(2).random(X.shape) < [0.1, 0, 0.3, 0, 0, 0], np.nan, X)
    packed = gm.pack(LAYOUTS[layout](X), y, missing="pairwise", backend=backend).resident
    [block] = packed.blocks
    contexts = packed.classes.given(packed.codes(3)) if conditioned else packed.classes
    [(_, _, full)] = block.count(contexts)
    monkeypatch.setattr(planning.Block, "_split", lambda self, size, cells: ([], self.take(slice(None))))
    [(_, _, listed)] = replace(block).count(contexts)
    assert isinstance(listed, CellList)
    for order in (1, 0.001, 0.3, 0.5, 2, 30, np.inf):
        for side in ("class",) if conditioned else ("class", "feature"):
            got, wanted = (
                measures.score(Sums(block, contexts, counts), "mi", order, side) for counts in (listed, full)
            )
            np.testing.assert_allclose(to_host(got), to_host(wanted), rtol=1e-9, atol=1e-13)


def test_a_column_with_many_levels_does_not_widen_the_others(backend):
    rows = 70_000
    X = np.stack([np.arange(rows) % 2, np.arange(rows)], axis=1)
    packed = gm.pack(X, np.arange(rows) % 100, bins="categorical", backend=backend)
    assert [block.layout.codes.itemsize for block in packed.resident.blocks] == [1, 4]
    assert [type(counts).__name__ for _, _, counts in packed.resident.count()] == ["Tables", "CellList"]
    np.testing.assert_allclose(gm.score(packed, measure="mi").values, [1, np.log2(100)], atol=1e-12)


def test_counts_past_the_table_of_terms(backend):
    rows = 2**21 + 10
    y = (np.arange(rows) < 1_500_000).astype(np.uint8)
    share = 1_500_000 / rows
    entropy = -share * np.log2(share) - (1 - share) * np.log2(1 - share)
    np.testing.assert_allclose(
        gm.score(np.stack([y, y * 0]).T, y, measure="mi", backend=backend).values, [entropy, 0], atol=1e-13
    )


@pytest.mark.parametrize("layout", ["dense", "planes"])
def test_planes_over_several_tiles_and_threads(layout):
    X, y = example(330_001)
    X = np.tile(X, 6)
    packed = gm.pack(X, y, bins="categorical", backend="numba", threads=3).resident
    packed = packed.for_many_passes(packed.classes) if layout == "planes" else packed
    assert_counts(packed, packed.classes, X, [y])
    assert_counts(packed, packed.classes.given(packed.codes(3)), X, [X[:, 3] * CLASSES + y])


@pytest.mark.parametrize("bins", ["auto", "auto:3", "quantile:4", "categorical"])
@pytest.mark.parametrize("dtype", [np.float64, np.int32])
def test_word_counts_are_binned_from_their_own_tables(backend, bins, dtype):
    rng = np.random.default_rng(0)
    y = rng.integers(0, CLASSES, 900)
    X = (rng.poisson(np.geomspace(0.01, 40, 12) * (1 + y[:, None])) * rng.integers(1, 3, 12)).astype(dtype)
    options = {"bins": bins, "permutations": 3}
    got, wanted = (
        gm.score(sparse.csr_array(X), y, backend=backend, **options),
        gm.score(X, y, backend="numpy", **options),
    )
    assert got.table.select(["index", "levels", "cuts", "p_value"]) == wanted.table.select(
        ["index", "levels", "cuts", "p_value"]
    )
    np.testing.assert_allclose(got.values, wanted.values, atol=1e-12)


@pytest.mark.parametrize("layout", ["dense", "csr"])
def test_threads_may_ask_different_questions_of_the_same_packed_data(layout):
    X, y = example()
    packed = gm.pack(LAYOUTS[layout](np.tile(X, 20)), y, backend="numba")
    methods = ["mrmr", "jmi", "cmi", "cmim"] * 10

    def scores(method):
        return gm.select(packed, k=5, method=method).table["score"].to_pylist()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(scores, methods)) == list(map(scores, methods))


@pytest.mark.parametrize("weighted", [False, True])
def test_neighbours_of_any_sizes_keep_their_own_counts(backend, weighted):
    """Numba counts two features in one table where that is small, which takes many rows."""
    rng, rows, levels = np.random.default_rng(0), 30_011, np.array([9, 1, 1, 12, 200, 2, 250, 250, 20, 30, 7])
    codes, y = rng.integers(0, levels, (rows, len(levels)), np.uint8), rng.integers(0, 3, rows)
    weights = rng.integers(1, 4, rows) if weighted else np.ones(rows, int)
    got = gm.score(codes, y, bins="categorical", measure="mi", sample_weight=weights, backend=backend)
    wanted = [mutual_info_score(own.repeat(weights), y.repeat(weights)) for own in codes.T]
    np.testing.assert_allclose(got.values * np.log(2), wanted, atol=1e-12)
