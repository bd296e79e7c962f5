"""`classwise`, step by step, against its formula evaluated afresh for every candidate."""

import math
from collections import Counter
from functools import cache
from itertools import product

import numpy as np
import pytest

import gpu_mifs as gm
from gpu_mifs.backends.cpu.chance import MOST_BY_CHANCE
from gpu_mifs.counting.expectation import approximate_term
from gpu_mifs.packing import blocks
from tests import reference
from tests.test_selection import CONTAINERS, ROUNDING, conditional, entropy, force_sleep, information


def documented_term(a, b, n):
    """E[x log2(x / mean)] as docs/selection.md approximates it."""
    if a == n or b == n:
        return 0
    others, mean = (a - 1) * (b - 1) / (n - 1), a * b / n
    variance, t = others * (n - a) * (n - b) / ((n - 1) * max(n - 2, 1)), 1 / (1 + others)
    return mean * (math.log((1 + others) / mean) - variance * t**2 / 2 * (1 + 2 * t / 3 - t**2)) / math.log(2)


def gain(f, is_class, given):
    chance = 0
    for rows in (given == level for level in np.unique(given)):
        sizes = (Counter(column[rows].tolist()).values() for column in (f, is_class))
        chance += sum(documented_term(a, b, int(rows.sum())) for a, b in product(*sizes))
    return conditional(f, is_class, given) - chance / len(f)


@cache
def example(seed):
    rng = np.random.default_rng(seed)
    rows, classes = int(rng.integers(40, 200)), [2, 3, 7][seed % 3]
    y = rng.permutation(
        np.r_[np.arange(classes), rng.choice(classes, rows - classes, p=rng.dirichlet([4] * classes))]
    )
    levels = rng.choice([2, 2, 3, 5, 30], 18)
    X = np.where(
        rng.random((rows, 18)) < rng.uniform(0, 0.7, 18),
        (y[:, None] + levels) % levels,
        rng.integers(0, levels, (rows, 18)),
    )
    X *= rng.random(X.shape) < rng.uniform(0.2, 1, 18)
    return np.c_[X, X[:, 0], np.zeros(rows, int)], y


@cache
def brute_force(seed, k, include=()):
    X, y = example(seed)
    classes = [(y == label).astype(int) for label in np.unique(y)[int(y.max() == 1) :]]
    left = [f for f in range(X.shape[1]) if np.ptp(X[:, f])]
    relevance = {f: information(X[:, f], y) - reference.chance(X[:, f].tolist(), y.tolist()) for f in left}
    least = {f: np.array([gain(X[:, f], own, y * 0) for own in classes]) for f in left}
    weights, steps = np.ones(len(classes)), []
    while left and len(steps) < k:
        values = {f: weights @ least[f].clip(0) for f in left}
        tied = [f for f in left if values[f] >= max(values.values()) - ROUNDING]
        best = next(f for f in tied if relevance[f] >= max(relevance[g] for g in tied) - ROUNDING)
        pick = include[len(steps)] if len(steps) < len(include) else best
        steps.append((pick, values[pick], relevance[pick]))
        left.remove(pick)
        weights = weights * (1 - np.clip(least[pick] / [entropy(own) for own in classes], 0, 0.9))
        for f in left:
            least[f] = np.minimum(least[f], [gain(X[:, f], own, X[:, pick]) for own in classes])
    return dict(zip(("index", "score", "relevance"), np.array(steps).T, strict=True))


def assert_every_step(seed, container, k, **options):
    X, y = example(seed)
    table = gm.select(CONTAINERS[container](X), y, k=k, bins="categorical", **options).table
    for column, values in brute_force(seed, 99 if k == "all" else k, options.get("include", ())).items():
        np.testing.assert_allclose(table[column].to_numpy(), values, rtol=0, atol=ROUNDING, err_msg=column)


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("seed", range(6))
def test_every_step(backend, seed, container):
    assert_every_step(seed, container, 8 if backend.name == "cuda" else "all", backend=backend)


@pytest.mark.parametrize("container", ["dense", "sparse"])
@pytest.mark.parametrize("seed", range(3))
def test_sleepers_catch_up(backend, seed, container, monkeypatch):
    wakings = force_sleep(monkeypatch)
    assert_every_step(seed, container, 18, backend=backend, include=(5, 2) if seed else ())
    assert len(wakings) > 2


@pytest.mark.parametrize("container", ["dense", "sparse"])
@pytest.mark.parametrize("seed", range(3))
def test_tables_that_are_counted_by_sorting(backend, seed, container, monkeypatch):
    monkeypatch.setattr(blocks.Block, "_split", lambda self, size, cells: ([], self.take(slice(None))))
    assert_every_step(seed, container, 8, backend=backend)


@pytest.mark.parametrize("container", ["dense", "sparse"])
@pytest.mark.parametrize("seed", range(3))
def test_blocks_and_shards(backend, seed, container, monkeypatch):
    monkeypatch.setattr(
        "gpu_mifs.execution.placement._bytes_per_value", lambda *_: 10**6
    )  # as if nothing fitted
    monkeypatch.setattr("gpu_mifs.execution.grouping.LOADED_SHARE", 64)
    monkeypatch.setattr("gpu_mifs.inputs.matrix_tiles.BYTES_PER_ENTRY", 512)
    assert_every_step(seed, container, 8, backend=backend, memory_limit=2**16)


def test_attention_turns_to_a_class_that_no_pick_explains(backend):
    rng = np.random.default_rng(0)
    y = rng.integers(0, 3, 3000)
    strong = (y == 0)[:, None] ^ (rng.random((3000, 6)) < 0.03)
    X = np.c_[strong, np.where(y == 0, rng.random(3000) < 0.5, (y == 1) ^ (rng.random(3000) < 0.3))]
    assert gm.select(X, y, k=2, backend=backend).indices[1] == 6
    assert gm.score(X, y, backend=backend).ranking[-1] == 6


def margins():
    """Every table of up to 24 rows, and larger ones from rare to common."""
    small = [(a, b, n) for n in range(2, 25) for a in range(1, n) for b in range(1, n)]
    sizes = [1, 2, 3, 5, 10, 30, 100, 300, 500, 900, 999]
    return np.array(small + [(a, b, 1000) for a in sizes for b in sizes], float).T


def expected_by_approximation(a, b, n):
    return approximate_term(np, a, b, n) - a * b / n * np.log2(a * b / n)


def test_the_exact_expectation_does_not_depend_on_its_neighbours(backend):
    tables = np.ascontiguousarray(margins()[:, -400:])
    exact = np.array([reference.expected_term(*own) for own in tables.astype(int).T.tolist()])
    found = backend.expected_terms(*tables)
    np.testing.assert_allclose(found, exact, rtol=0, atol=1e-10)
    order = np.random.default_rng(0).permutation(len(exact))
    shuffled = backend.expected_terms(*np.ascontiguousarray(tables[:, order]))
    np.testing.assert_allclose(shuffled, found[order], rtol=0, atol=1e-12)


def test_the_approximate_expectation_is_as_close_as_documented():
    a, b, n = margins()
    exact = np.array([reference.expected_term(*own) for own in margins().astype(int).T.tolist()])
    error = abs(expected_by_approximation(a, b, n) - exact)
    assert error.max() < 0.025
    assert error[(a == 1) | (b == 1)].max() < 1e-12


@pytest.mark.parametrize("n", [*range(2, 25), 300])
def test_the_bound_that_spares_numba_most_logarithms(n):
    """It holds for every class size, and for every way of cutting n rows into levels."""
    a, b = np.arange(1.0, n + 1)[:, None], np.arange(1.0, n)
    allowed = MOST_BY_CHANCE * n / (n - 1)  # for each level but one
    excess = expected_by_approximation(a, b, n) + expected_by_approximation(a, n - b, n) - allowed
    worst = np.zeros((n + 1, n - 1))  # the largest excess of levels with so many rows in all
    for rows in range(1, n + 1):
        worst[rows] = (excess[:rows] + worst[rows - 1 :: -1][:rows]).max(axis=0)
    assert (worst[n] + allowed).max() < 1e-12
