"""Stock CuPy and cuSPARSE calls. `xp` is CuPy, and `X` is column-major where it is dense."""

from collections.abc import Callable
from typing import Any

from bench.rivals import greedy, logs

BLOCK_CELLS = 2**27  # bounds the temporaries, and is enough to hide the launches

Counter = Callable[[Any, Any, Any, int], Any]


def count_by_bincount(xp: Any, columns: Any, y: Any, levels: int) -> Any:
    classes = int(y.max()) + 1
    keys = columns * xp.full(1, classes, xp.int32)
    keys += y.astype(xp.int32)
    keys += xp.arange(len(columns), dtype=xp.int32)[:, None] * (levels * classes)
    return xp.bincount(keys.ravel(), minlength=len(columns) * levels * classes).reshape(-1, levels, classes)


def count_by_matmul(xp: Any, columns: Any, y: Any, levels: int) -> Any:
    """Moves more bytes than bincount, but has no atomics to collide on skewed codes."""
    one_hot = _one_hot(xp, y)
    counts = [xp.matmul((columns == level).astype(xp.float32), one_hot) for level in range(1, levels)]
    return xp.stack([one_hot.sum(axis=0) - sum(counts), *counts], axis=1)


COUNTERS: dict[str, Counter] = {"CuPy bincount": count_by_bincount, "CuPy matmul": count_by_matmul}


def code_scores(xp: Any, count: Counter, X: Any, y: Any, levels: int) -> Any:
    step = max(1, BLOCK_CELLS // len(y))
    blocks = [count(xp, X.T[start : start + step], y, levels) for start in range(0, X.shape[1], step)]
    return logs.shannon(xp.concatenate(blocks).transpose(1, 2, 0).astype(xp.float64))


def mrmr(xp: Any, count: Counter, X: Any, y: Any, levels: int, k: int) -> list[int]:
    def against(pick: int) -> Any:
        return code_scores(xp, count, X, X[:, pick], levels)

    return greedy.select(code_scores(xp, count, X, y, levels), against, k, "mrmr")


def decile_scores(xp: Any, X: Any, y: Any) -> Any:
    ranks = (xp.arange(1, 10) * len(y) - 1) // 10
    codes = xp.empty(X.shape[::-1], xp.uint8)
    for index, values in enumerate(X.T):  # a flat sort is a radix sort; along an axis it is a slower one
        codes[index] = xp.searchsorted(xp.sort(values)[ranks], values)
    return code_scores(xp, count_by_bincount, codes.T, y, 10)


def word_scores(xp: Any, sparse: Any, X: Any, y: Any) -> Any:
    by_word = sparse.csc_matrix((xp.ones(X.nnz, xp.float32), X.indices, X.indptr), shape=X.shape[::-1])
    by_word.has_canonical_format = True  # spares CuPy a pass to find that out
    one_hot = _one_hot(xp, y)
    present = (by_word @ one_hot).T.astype(xp.float64)
    return logs.shannon(xp.stack([one_hot.sum(axis=0)[:, None] - present, present]))


def _one_hot(xp: Any, y: Any) -> Any:
    """float32 counts exactly up to 16 M rows. It is column-major, as cuSPARSE wants it."""
    return (xp.arange(int(y.max()) + 1)[:, None] == y).astype(xp.float32).T
