"""Each back end's extents, tallies, ranks and codes against a plain sort, around the edges of its vectors."""

import numpy as np
import pytest
from scipy import sparse

import gpu_mifs as gm
from gpu_mifs import backends
from gpu_mifs._helpers.arrays import offsets_of, to_host
from gpu_mifs.backends.plain import backend as plain
from gpu_mifs.backends.plain import counts
from gpu_mifs.binning.fitted import Cuts
from gpu_mifs.binning.statistics import Columns
from tests import reference

SHAPES = {
    "less than a window": [3, 1, 20],
    "ragged": [1, 63, 64, 65, 500, 128, 2, 129],
    "short": [60] * 7,
    "long": [700] * 6,
}


def example(lengths, dtype):
    """Columns with few values, many, a dominant one and, for floats, gaps."""
    rng, columns = np.random.default_rng(0), []
    for number, length in enumerate(lengths):
        values = rng.integers(0, [4, 250, 250][number % 3], length) * rng.choice(
            [1, 3, 1000][: 1 + (dtype != "uint8") * 2]
        )
        values = np.where(rng.random(length) < 0.7 * (number % 3 == 2), 17, values)
        values = (values - 2 * (dtype != "uint8")).astype(dtype)
        if dtype.startswith("float") and number % 2:
            values[1::5] = np.nan
        columns.append(values)
    return columns


def on(backend, columns, weights=None):
    offsets = offsets_of(list(map(len, columns)))
    values, weights = (
        backend.upload(np.concatenate(columns)),
        None if weights is None else backend.upload(weights),
    )
    return Columns(values, offsets[:-1], offsets[1:], None, weights)


@pytest.mark.parametrize("is_weighted", [False, True], ids=["plain", "weighted"])
@pytest.mark.parametrize("dtype", ["float32", "int64", "uint8"])
@pytest.mark.parametrize("shape", SHAPES)
def test_statistics_are_those_of_the_sorted_values(backend, shape, dtype, is_weighted):
    backend, columns = backends.named(backend, 2), example(SHAPES[shape], dtype)
    weights = (np.arange(700, dtype=np.int32) % 3 + 1)[: max(SHAPES[shape])] if is_weighted else None
    statistics = backend.statistics(on(backend, columns, weights))
    wanted = [np.sort(own.repeat(weights[: len(own)] if is_weighted else 1)) for own in columns]
    wanted = [own[own == own] for own in wanted]
    ends = [(len(own), np.count_nonzero(own < 0), own[0], own[-1]) for own in wanted]
    assert list(zip(*statistics.extent, strict=True)) == ends
    runs = statistics.distinct(4)
    for feature, own in enumerate(wanted):
        values, repeats = (part.tolist() for part in np.unique(own, return_counts=True))
        listed = runs.take(np.array([feature]))
        assert (listed.values.tolist(), listed.counts.tolist()) == (
            (values, repeats) if len(values) <= 4 else ([], [])
        )
    for asks in 5, 50:
        ranks = np.array([np.linspace(0, len(own) - 1, asks).astype(int) for own in wanted])
        found = statistics.at(np.arange(len(wanted)), ranks)
        for own, asked, *got in zip(wanted, ranks, *found, strict=True):
            below, through = (np.searchsorted(own, own[asked], side) for side in ("left", "right"))
            np.testing.assert_array_equal(got, [own[asked], below, through - below])


@pytest.mark.parametrize("dtype", ["float32", "int64"])
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("edges", [[], [0, 2, 254], [-1, 3], [7, 255], range(0, 600, 3)], ids=str)
def test_a_code_is_the_number_of_cuts_below_and_spills_nowhere(backend, shape, dtype, edges):
    backend, columns = backends.named(backend, 2), example(SHAPES[shape], dtype)
    every, edges = np.arange(len(columns)), np.array(edges, dtype)
    cuts = Cuts(np.tile(edges, len(every)), np.arange(len(every) + 1) * len(edges), *[every + 1] * 4)
    starts = offsets_of(np.array(SHAPES[shape]) + 1)  # a gap follows each
    out = backend.upload(np.full(starts[-1], 255, np.uint8))
    backend.encode(on(backend, columns), cuts, every, out, starts[:-1])
    wanted = [[*np.where(own == own, np.searchsorted(edges, own), len(edges) + 1), 255] for own in columns]
    np.testing.assert_array_equal(to_host(out), np.concatenate(wanted))


def test_many_ranks_in_one_bucket_are_left_to_a_sort():
    """An outlier stretches the histogram, and a search of the one bucket for each rank would be quadratic."""
    values = np.append(2**60, np.random.default_rng(0).permutation(5000))
    backend, ranks = backends.load("numba"), np.arange(0, 5000, 10)[None]
    assert backend.select(on(backend, [values]), ranks) is None
    np.testing.assert_array_equal(
        backend.statistics(on(backend, [values])).at(np.arange(1), ranks).values, ranks
    )


@pytest.mark.parametrize("bins", ["presence", "auto", "quantile:2"])
def test_numpy_counts_many_entries_by_class_as_it_counts_few(bins, monkeypatch):
    rng = np.random.default_rng(0)
    X, y = rng.poisson(rng.random(30) * 3, (900, 30)), rng.choice([0, 1, 2], 900, p=[0.7, 0.29, 0.01])
    words, weights = sparse.csr_array(X), rng.integers(1, 4, 900)
    calls = [{"method": "jmi"}, {"sample_weight": weights}, {"exclude": list(range(20))}]
    labels = sparse.csr_array(rng.random((900, 3)) < [0.4, 0.2, 1])
    calls = [{"y": y} | own for own in calls] + [{"y": labels}]
    wanted = [gm.select(words, k=5, bins=bins, backend="numpy", **own).table for own in calls]
    monkeypatch.setattr(plain, "STEP", 100)
    monkeypatch.setattr(counts, "GROUPED_STEP", 1000)
    assert [gm.select(words, k=5, bins=bins, backend="numpy", **own).table for own in calls] == wanted
    scores = gm.score(words, y, bins=bins, backend="numpy")
    reference.assert_matches(scores, reference.scored(X.T.tolist(), y.tolist(), bins))
