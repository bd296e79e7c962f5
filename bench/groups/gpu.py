"""Input that is resident on a GPU, as CuPy arrays. Rows marked "packed" leave out `gm.pack`."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import gpu_mifs as gm
from bench import agreement, device, generators, ours
from bench.groups.pairs import check_joint, interacting
from bench.harness import (
    AtMost,
    Faster,
    Rival,
    Row,
    Scale,
    Target,
    Work,
    best_times,
    extrapolated,
    limit,
    race,
)
from bench.rivals import stock_cupy

LEVELS = 10
K, RIVAL_K = 100, 5  # each of the rival's steps costs the same, so a few give its time


def codes(scale: Scale, skewed: bool) -> Iterator[Row]:
    xp = device.cupy()
    name, X, y = _codes(scale, skewed)
    rival, scores = _fastest_counter(partial(stock_cupy.code_scores, xp, y=y, levels=LEVELS), X)
    works = _works(name, ours.scores, X, y, Faster(5), **ours.DECILES)
    raw, packed = rows = race(works, _scoring_rival(rival, scores))
    yield from rows
    yield _beside_bandwidth(scale, raw, X.nbytes, AtMost(1 / 0.5))
    yield _beside_bandwidth(scale, packed, X.nbytes, AtMost(1 / 0.7))


def words(scale: Scale) -> Iterator[Row]:
    xp, sparse = _sparse_modules()
    X, y = generators.words(scale(5_000_000), scale(200_000), xp=xp, sparse=sparse)
    works = _works(ours.describe(X, "words"), ours.scores, X, y, Faster(2), bins="presence")
    rows = race(works, _scoring_rival("cuSPARSE", partial(stock_cupy.word_scores, xp, sparse, X, y)))
    yield from rows
    yield _beside_bandwidth(scale, rows[0], X.data.nbytes + X.indices.nbytes, None)


def floats(scale: Scale) -> Iterator[Row]:
    xp = device.cupy()
    X, y = generators.floats(scale(1_000_000), scale(1000, 20), xp=xp)
    rival = _scoring_rival("CuPy sort, searchsorted, bincount", partial(stock_cupy.decile_scores, xp, X, y))
    rows = race(_works(ours.describe(X, "float32"), ours.scores, X, y, Faster(3), **ours.DECILES), rival)
    yield from rows
    yield _on_h100(rows[0], 0.02)
    yield _beside_bandwidth(scale, rows[0], X.nbytes, None)


def mrmr(scale: Scale, skewed: bool) -> Iterator[Row]:
    xp = device.cupy()
    name, X, y = _codes(scale, skewed)
    k = scale(K, 2 * RIVAL_K)
    agree = partial(agreement.same_picks, X=X, y=y, method="mrmr", bins="categorical")
    counter, picks = _fastest_counter(partial(stock_cupy.mrmr, xp, y=y, levels=LEVELS, k=RIVAL_K), X)
    whole = partial(extrapolated, picks, k / RIVAL_K)
    rival = Rival(f"{counter} (extrapolated from {RIVAL_K} picks)", whole, agree)
    select = partial(ours.picks, k=k, method="mrmr")
    rows = race(_works(f"mrmr, k = {k}: {name}", select, X, y, Faster(2), **ours.DECILES), rival)
    yield from rows
    yield _on_h100(rows[0], 1.0)


def permutations(scale: Scale) -> Iterator[Row]:
    xp, sparse = _sparse_modules()
    X, y = generators.words(scale(100_000), scale(50_000), xp=xp, sparse=sparse)
    check = partial(agreement.same_scores, stock_cupy.word_scores(xp, sparse, X, y).get())
    shuffles = scale(1000, 10)
    run = device.counting(partial(ours.scores, X, y, bins="presence", permutations=shuffles, seed=0))
    [row] = race([Work(f"{shuffles:,} permutations: {ours.describe(X, 'words')}", run, None, check)])
    yield _on_h100(row, 1.0)


def pairs(scale: Scale) -> Iterator[Row]:
    X, y = interacting(rows := scale(32_768), features := scale(20_000, 20), device.cupy())
    run = device.counting(partial(gm.score_pairs, X, y))
    check = partial(check_joint, X.get(), y.get())
    [row] = race([Work(f"score_pairs: {ours.describe(X, 'codes')}", run, None, check, warm_up=run)])
    yield _on_h100(row, math.comb(features, 2) * rows / 20e12)


def _sparse_modules() -> tuple[Any, Any]:
    xp = device.cupy()
    import cupyx.scipy.sparse

    return xp, cupyx.scipy.sparse


def from_host(scale: Scale) -> Iterator[Row]:
    xp = device.cupy()
    X, y = (array.get(order="A") for array in generators.floats(scale(1_000_000), scale(500, 20), xp=xp))
    check = partial(agreement.same_scores, ours.scores(xp.asarray(X), y))
    run = device.counting(partial(ours.scores, X, y, backend="cuda"))
    work = Work(f"{ours.describe(X, 'float32')}, from host memory", run, AtMost(1.3), check, warm_up=run)
    yield from race([work], Rival("copying it over", device.synchronized(lambda: xp.asarray(X).shape)))


def non_zeros(scale: Scale) -> Iterator[Row]:
    """Copies of some rows score as those rows do, which gives an independent value at any size."""
    xp, sparse = _sparse_modules()
    X, y = generators.words(scale(100_000), scale(50_000), xp=xp, sparse=sparse)
    copies = scale(2**31 // 9_500_000, 2)
    starts = X.indptr[:-1].astype(xp.int64) + X.nnz * xp.arange(copies)[:, None]
    # CuPy's own constructor may narrow the pointers, so the arrays are set one by one.
    whole = sparse.csr_matrix((copies * X.shape[0], X.shape[1]), dtype=xp.float32)
    whole.indptr = xp.concatenate([starts.ravel(), xp.asarray([copies * X.nnz])])
    whole.indices, whole.data = xp.tile(X.indices, copies), xp.ones(copies * X.nnz, xp.float32)
    check = partial(agreement.same_scores, stock_cupy.word_scores(xp, sparse, X, y).get())
    run = device.counting(partial(ours.scores, whole, xp.tile(y, copies), bins="presence"))
    yield from race([Work(f"{copies * X.nnz:,} non-zeros, resident", run, None, check, warm_up=run)])


def _codes(scale: Scale, skewed: bool) -> tuple[str, Any, Any]:
    X, y = generators.codes(
        scale(1_000_000), scale(10_000, 40), levels=LEVELS, skewed=skewed, xp=device.cupy()
    )
    return ours.describe(X, f"{'skewed' if skewed else 'uniform'} byte codes"), X, y


def _works(name: str, call: Callable[..., Any], X: Any, y: Any, target: Target, **bins: str) -> list[Work]:
    packed = gm.pack(X, y, **bins)

    def on_packed() -> Any:
        for block in packed.resident.blocks if packed.resident else ():
            block.class_counts = None  # it would answer from its first count
        return call(packed)

    return [
        Work(name, device.counting(partial(call, X, y, **bins)), target),
        Work(f"{name}, packed", device.counting(on_packed), target),
    ]


def _fastest_counter(run: Callable[..., Any], X: Any) -> tuple[str, Callable[[], Any]]:
    """`run(counter, X)` with the counter that wins on a few columns, a trial that also warms it up."""
    counters = stock_cupy.COUNTERS
    trials = [device.synchronized(partial(run, counter, X[:, :256])) for counter in counters.values()]
    for trial in trials:
        trial()
    _, name = min(zip(best_times(trials), counters, strict=True))
    return name, partial(run, counters[name], X)


def _scoring_rival(name: str, scores: Callable[[], Any]) -> Rival:
    """Like ours, its time ends with the scores on the host."""
    scores()  # CuPy compiles its kernels on first use
    return Rival(name, device.synchronized(lambda: scores().get()), agreement.same_scores)


def _beside_bandwidth(scale: Scale, row: Row, size: int, target: Target | None) -> Row:
    bandwidth = device.copy_bandwidth(scale(2**30))  # far larger than the caches
    rival = f"one read at the copy bandwidth, {bandwidth / 1e12:.2f} TB/s"
    return Row(row.work, row.ours, rival, size / bandwidth, target)


def _on_h100(row: Row, seconds: float) -> Row:
    return limit(f"{row.work} (the limit is an H100's)", row.ours, seconds)


CASES = {
    "codes-uniform": partial(codes, skewed=False),
    "codes-skewed": partial(codes, skewed=True),
    "words": words,
    "floats": floats,
    "permutations": permutations,
    "pairs": pairs,
    "from-host": from_host,
    "non-zeros": non_zeros,
    "mrmr-uniform": partial(mrmr, skewed=False),
    "mrmr-skewed": partial(mrmr, skewed=True),
}
