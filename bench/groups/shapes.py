"""Inputs and options that nobody tuned for, each beside its fastest rival and one read of the input."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pyarrow as pa
from sklearn.feature_extraction.text import TfidfTransformer

from bench import agreement, datasets, device, generators, ours, processes, reference, report
from bench.harness import AtMost, Case, Faster, Rival, Row, Scale, Unavailable, Work, best_times, race
from bench.rivals import logs, pandas_frame, scipy_words
from bench.rivals.praznik import METHODS, Praznik

TARGET = Faster(2)
ROWS, FEATURES = 100_000, 200
BINS = ("auto", "auto:32", "presence", "categorical", "quantile:4", "quantile:256", "width:10", "width")

Generator = Callable[[Scale], tuple[Any, np.ndarray]]


def dense(kind: str, generate: Generator, scale: Scale, **options: Any) -> Iterator[Row]:
    X, y = generate(scale)
    with Praznik(X, y) as praznik:
        yield from _race(_scoring(kind, X, y, **options), X, praznik.scoring())


def words(kind: str, generate: Generator, scale: Scale, **options: Any) -> Iterator[Row]:
    X, y = generate(scale)
    rival = Rival("SciPy by hand", partial(scipy_words.scores, X, y), agreement.same_scores)
    if options.get("bins") != "presence":
        rival = Rival("SciPy by hand (presence only)", rival.run)
    yield from _race(_scoring(kind, X, y, **options), X, rival)


def bins(spec: str, scale: Scale) -> Iterator[Row]:
    X, y = generators.floats(scale(ROWS), FEATURES)
    if spec in ("presence", "categorical"):
        X = X.round()

    def by_hand() -> list[float]:
        return [logs.of_column(reference.levels_of(values, spec, y), y) for values in X.T]

    rival = Rival("NumPy by hand", by_hand, agreement.same_scores)
    with Praznik(X, y) as praznik:
        yield from _race(_scoring("float32", X, y, bins=spec), X, rival, praznik.scoring())


def missing(scale: Scale) -> Iterator[Row]:
    table = generators.mixed_table(scale(200_000), 40)
    frame = table.to_pandas(date_as_object=False)
    for mode in ("level", "pairwise", "complete"):
        run = partial(ours.scores, frame, "y", missing=mode, **ours.DECILES)
        work = ours.warm(f"{len(frame):,} x 40 mixed frame, missing={mode}", run, TARGET)
        yield from _race(work, table, pandas_frame.rival(frame, "y", mode))


def orders(scale: Scale) -> Iterator[Row]:
    X, y = _words(scale)
    for alpha, side in product((0.5, 2, 5, math.inf), ("class", "feature")):
        rival = Rival("SciPy by hand", partial(scipy_words.scores, X, y, alpha, side), agreement.same_scores)
        yield from _race(_scoring("words", X, y, bins="presence", alpha=alpha, side=side), X, rival)


def methods(scale: Scale) -> Iterator[Row]:
    X, y = generators.codes(scale(20_000), 500, classes=3, levels=5)
    with Praznik(X, y) as praznik:
        for method in (*METHODS, "mifs", "cife", "icap"):
            run = partial(ours.picks, X, y, k=20, method=method)
            check = partial(agreement.textbook_picks, X=X, y=y, method=method)
            work = ours.warm(f"{method}, k = 20: {ours.describe(X, 'codes')}", run, TARGET, check)
            if method in METHODS:
                rival = praznik.selecting(method, 20)
            else:
                nearest = praznik.selecting("mrmr" if method == "mifs" else "jmi", 20)
                rival = Rival(f"{nearest.name} (counts the same tables)", nearest.run)
            yield from _race(work, X, rival)


def scaling(scale: Scale) -> Iterator[Row]:
    rows = scale(50_000)
    for kind, generate in [
        ("float32", partial(generators.floats, features=FEATURES)),
        ("words", partial(generators.words, vocabulary=scale(50_000), per_row=40)),
    ]:
        small, large = generate(rows), generate(10 * rows)
        work = replace(_scoring(kind, *large), target=AtMost(12))
        yield from race([work], Rival("a tenth of the rows", partial(ours.scores, *small)))
        less, more = (processes.scoring_memory(*data).added for data in (small, large))
        yield Row(f"Memory added: {work.name}", more, "a tenth of the rows", less, AtMost(12), in_bytes=True)
    mrmr = partial(ours.picks, *generators.codes(rows, FEATURES), method="mrmr")
    work = ours.warm(f"mrmr, k = 100: {rows:,} x {FEATURES} codes", partial(mrmr, k=100), AtMost(12))
    yield from race([work], Rival("k = 10", partial(mrmr, k=10)))


def auto_warm(scale: Scale) -> Iterator[Row]:
    for kind, (X, y) in [
        ("float32", generators.floats(200, 20)),
        ("float32", generators.floats(scale(20_000), FEATURES)),
        ("words", _words(scale)),
    ]:
        work = replace(_scoring(kind, X, y, backend="auto"), target=AtMost(1.2))
        runs = {name: partial(ours.scores, X, y, backend=name) for name in _backends()}
        for run in runs.values():
            run()
        yield from race([work], *(Rival(name, run, agreement.same_scores) for name, run in runs.items()))


def auto_cold(scale: Scale) -> Iterator[Row]:
    run = partial(processes.score_command, datasets.path_of("BASEHOCK"))
    rivals = [Rival(name, partial(run, "--backend", name)) for name in _backends()]
    yield from race([Work("`gpu-mifs score` on BASEHOCK, backend=auto", run, AtMost(1.2))], *rivals)


def _backends() -> Iterator[str]:
    yield from ("numpy", "numba")
    with suppress(Unavailable):
        device.cupy()
        yield "cuda"


def _scoring(kind: str, X: Any, y: np.ndarray, **options: Any) -> Work:
    name = ", ".join([ours.describe(X, kind), *(f"{key}={value}" for key, value in options.items())])
    formula = {key: options[key] for key in ("bins", "alpha", "side") if key in options}
    check = partial(agreement.textbook_scores, X=X, y=y, **formula)
    return ours.warm(name, partial(ours.scores, X, y, **options), TARGET, check)


def _race(work: Work, X: Any, *rivals: Rival) -> Iterator[Row]:
    [row] = race([work], *rivals)
    [seconds] = best_times([partial(_read_once, X)])
    yield replace(row, work=f"{row.work} (one read: {report.amount(seconds)})")


def _read_once(X: Any) -> list[Any]:
    """A vectorized pass over every byte, on one core."""
    if isinstance(X, pa.Table):
        buffers = [
            part for column in X.columns for chunk in column.chunks for part in chunk.buffers() if part
        ]
    else:
        buffers = [X.ravel("K")] if isinstance(X, np.ndarray) else [X.data, X.indices, X.indptr]
    return [np.frombuffer(buffer, np.uint8).max() for buffer in buffers]


def _codes(scale: Scale, rows: int = ROWS, **shape: Any) -> tuple[np.ndarray, np.ndarray]:
    return generators.codes(scale(rows), ROWS * FEATURES // rows, **shape)


def _words(scale: Scale, vocabulary: int = 20_000, **shape: Any) -> tuple[Any, np.ndarray]:
    return generators.words(scale(30_000), scale(vocabulary), **shape)


def _tf_idf(scale: Scale) -> tuple[Any, np.ndarray]:
    X, y = _words(scale)
    return TfidfTransformer().fit_transform(X), y


def _floats(change: Callable[[np.ndarray], np.ndarray], scale: Scale) -> tuple[np.ndarray, np.ndarray]:
    X, y = generators.floats(scale(ROWS), FEATURES)
    return np.asfortranarray(change(X)), y


def _classes(count: int) -> dict[str, Case]:
    kind, options = f"{count:,} classes", {"target_bins": "categorical"}
    return {
        f"classes-{count}": partial(
            dense, f"codes, {kind}", partial(_codes, classes=count), **ours.DECILES, **options
        ),
        f"classes-{count}-words": partial(
            words, f"words, {kind}", partial(_words, classes=count), bins="presence", **options
        ),
    }


CASES: dict[str, Case] = {
    "wide": partial(dense, "float32", lambda scale: generators.floats(60, scale(20_000), classes=2)),
    "wider": partial(dense, "float32", lambda scale: generators.floats(90, scale(30_000), classes=3)),
    "tall": partial(dense, "float32", lambda scale: generators.floats(scale(10_000_000), 20)),
    **_classes(2),
    **_classes(1000),
    **{
        f"levels-{n}": partial(
            dense, f"codes, {n:,} levels", partial(_codes, rows=rows, levels=n), bins="categorical"
        )
        for n, rows in [(2, ROWS), (50, ROWS), (100_000, 1_000_000)]
    },
    **{
        f"density-{per_row / size:.2%}": partial(
            words, "words", partial(_words, vocabulary=size, per_row=per_row), bins="presence"
        )
        for size, per_row in [(200_000, 20), (10_000, 100), (1000, 300)]
    },
    "counts": partial(words, "word counts", _words),
    "tf-idf": partial(words, "tf-idf", _tf_idf),
    "skewed-codes": partial(dense, "skewed codes", partial(_codes, skewed=True)),
    "heavy-tails": partial(dense, "heavy-tailed float32", partial(_floats, lambda X: X**7)),
    "mostly-zero": partial(dense, "mostly-zero float32", partial(_floats, lambda X: np.maximum(X - 2, 0))),
    "sorted": partial(dense, "sorted float32", partial(_floats, partial(np.sort, axis=0))),
    "constant": partial(dense, "constant float32", partial(_floats, np.ones_like)),
    **{f"bins-{spec}": partial(bins, spec) for spec in BINS},
    "missing": missing,
    "orders": orders,
    "methods": methods,
    "scaling": scaling,
    "auto-warm": auto_warm,
    "auto-cold": auto_cold,
}
