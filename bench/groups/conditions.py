"""Weights, `given`, resamples and supervised bins."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from bench import agreement, generators, ours
from bench.harness import AtMost, Faster, Rival, Row, Scale, Work, extrapolated, race
from bench.rivals import weka
from bench.rivals.praznik import Praznik

RESAMPLES = 50


def _inputs(scale: Scale) -> Iterator[tuple[str, Any, np.ndarray]]:
    for kind, make in (
        ("word counts", partial(generators.words, scale(100_000), scale(50_000))),
        ("byte codes", partial(generators.codes, scale(100_000), 1000)),
        ("float32", partial(generators.floats, scale(100_000), 1000)),
    ):
        X, y = make()
        yield ours.describe(X, kind), X, y


def weights(scale: Scale) -> Iterator[Row]:
    rng = np.random.default_rng(0)
    for name, X, y in _inputs(scale):
        works, score = [], partial(ours.default_scores, X, y)
        for kind, own in (
            ("whole", rng.integers(1, 10, len(y))),
            ("fractional", rng.lognormal(0, 0.5, len(y))),
        ):
            check = partial(
                agreement.same_scores, ours.default_scores(X, y, sample_weight=own, backend="numpy")
            )
            works.append(
                ours.warm(f"{kind} weights: {name}", partial(score, sample_weight=own), AtMost(2.5), check)
            )
        score(backend="numba")
        yield from race(works, Rival("no weights", score))


def given(scale: Scale) -> Iterator[Row]:
    X, y = generators.codes(scale(100_000), 1000)
    run = partial(ours.scores, X, y, given=0, bins="categorical")
    with Praznik(X, y) as praznik:
        yield from race(
            [ours.warm(f"given: {ours.describe(X, 'byte codes')}", run, Faster(3))],
            praznik.scoring_given_first(),
        )


def resamples(scale: Scale) -> Iterator[Row]:
    for name, X, y in _inputs(scale):
        select = partial(ours.picks, X, y, k=10)
        select(resamples=2, backend="numba")

        def separately(select: Any = select) -> np.ndarray:
            return [select() for _ in range(RESAMPLES // 10)][-1]

        calls = f"{RESAMPLES} calls of select (extrapolated from a tenth)"
        yield from race(
            [
                Work(
                    f"{RESAMPLES} resamples, k = 10: {name}",
                    partial(select, resamples=RESAMPLES),
                    AtMost(0.5),
                )
            ],
            Rival(calls, partial(extrapolated, separately, 10), np.testing.assert_array_equal),
        )


def mdl(scale: Scale) -> Iterator[Row]:
    X, y = generators.floats(scale(100_000), 200)
    work = ours.warm(
        f"mdl: {ours.describe(X, 'float32')}", partial(ours.scores, X, y, bins="mdl"), Faster(10)
    )
    rival = Rival(
        "Weka's InfoGainAttributeEval", partial(weka.information_gains, X, y), agreement.same_scores
    )
    yield from race([work], rival)


CASES = {"weights": weights, "given": given, "resamples": resamples, "mdl": mdl}
