"""Greedy selection, packing included."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from bench import agreement, datasets, generators, ours
from bench.harness import AtMost, Faster, Rival, Row, Scale, race
from bench.rivals import scipy_words
from bench.rivals.praznik import Praznik

K = 50


def codes(scale: Scale) -> Iterator[Row]:
    X, y = generators.codes(scale(100_000), 1000)
    yield from _against_praznik(ours.describe(X, "byte codes"), X, X, y, {"mrmr": 5, "jmi": 8, "cmim": 3})


def basehock(scale: Scale) -> Iterator[Row]:
    X, y = datasets.word_presence("BASEHOCK")
    dense, targets = X.toarray().astype(np.uint8), {"mrmr": 25, "jmi": 40, "cmim": 2}
    yield from _against_praznik("BASEHOCK presence, CSR", X, dense, y, targets, bins="presence")
    yield from _against_praznik("BASEHOCK presence, dense", dense, dense, y, targets, bins="presence")


def words(scale: Scale) -> Iterator[Row]:
    X, y = generators.words(scale(100_000), scale(50_000))
    for method in ("mrmr", "jmi"):
        run = partial(ours.picks, X, y, k=K, method=method, bins="presence")
        agree = partial(agreement.same_picks, X=X, y=y, method=method, bins="presence")
        work = ours.warm(f"{method}, k = {K}: {ours.describe(X, 'words')}", run, Faster(5))
        yield from race([work], Rival("SciPy by hand", partial(scipy_words.select, X, y, K, method), agree))


def renyi(scale: Scale) -> Iterator[Row]:
    X, y = generators.words(scale(100_000), scale(50_000))
    mrmr = partial(ours.picks, X, y, k=K, method="mrmr", bins="presence")
    check = partial(agreement.textbook_picks, X=X, y=y, method="mrmr", bins="presence")
    works = [
        ours.warm(
            f"mrmr at order {alpha}, k = {K}: {ours.describe(X, 'words')}",
            partial(mrmr, alpha=alpha),
            AtMost(2),
            partial(check, alpha=alpha),
        )
        for alpha in (2, 0.5, math.inf)
    ]
    mrmr(backend="numba")
    yield from race(works, Rival("our Shannon mrmr", mrmr))


def _against_praznik(
    name: str, X: Any, dense: np.ndarray, y: np.ndarray, targets: dict[str, float], **options: Any
) -> Iterator[Row]:
    with Praznik(dense, y) as praznik:
        for method, factor in targets.items():
            run = partial(ours.picks, X, y, k=K, method=method, **options)
            work = ours.warm(f"{method}, k = {K}: {name}", run, Faster(factor))
            yield from race([work], praznik.selecting(method, K))


CASES = {"codes": codes, "basehock": basehock, "words": words, "renyi": renyi}
