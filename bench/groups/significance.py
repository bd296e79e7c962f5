"""Permutation tests, the correction for chance, and the scikit-learn selector."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from bench import agreement, generators, ours
from bench.harness import AtMost, Faster, Rival, Row, Scale, extrapolated, race
from bench.rivals import scikit

PERMUTATIONS = 200


def permutations(scale: Scale) -> Iterator[Row]:
    X, y = generators.words(scale(100_000), scale(50_000))
    score = partial(ours.scores, X, y, bins="presence")
    name = f"{PERMUTATIONS} permutations: {ours.describe(X, 'words')}"
    work = ours.warm(name, partial(score, permutations=PERMUTATIONS, seed=0), AtMost(0.5))
    score(backend="numba")

    def separately() -> np.ndarray:
        return [score() for _ in range(PERMUTATIONS // 10)][-1]

    calls = f"{PERMUTATIONS} calls of gm.score (extrapolated from a tenth)"
    yield from race([work], Rival(calls, partial(extrapolated, separately, 10), agreement.same_scores))


def corrected(scale: Scale) -> Iterator[Row]:
    for kind, bins, (X, y) in [
        ("words", "presence", generators.words(scale(100_000), scale(50_000))),
        ("byte codes", "categorical", generators.codes(scale(100_000), 1000)),
    ]:
        run = partial(ours.scores, X, y, measure="corrected_mi", bins=bins)
        work = ours.warm(f"corrected_mi: {ours.describe(X, kind)}", run, Faster(500))
        yield from race([work], scikit.corrected_information(X, y, presence=bins == "presence"))


def selector(scale: Scale) -> Iterator[Row]:
    from gpu_mifs.sklearn import MISelector

    X, y = generators.words(scale(100_000), scale(50_000))
    options = {"k": 50, "method": "mrmr", "bins": "presence"}

    def fit(**backend: Any) -> Any:
        return MISelector(**options, **backend).fit(X, y)

    def agree(fitted: Any, picks: np.ndarray) -> None:
        np.testing.assert_array_equal(fitted.get_support(indices=True), np.sort(picks))

    work = ours.warm(f"MISelector.fit, mrmr, k = 50: {ours.describe(X, 'words')}", fit, AtMost(1.1))
    yield from race([work], Rival("gm.select", partial(ours.picks, X, y, **options), agree))


CASES = {"permutations": permutations, "corrected": corrected, "selector": selector}
