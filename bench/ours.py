"""gpu_mifs, called as its users call it."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import gpu_mifs as gm
from bench.harness import Target, Work

DECILES = {"bins": "auto:10"}  # where a rival cuts ten bins whatever the rows and classes


def scores(*data: Any, **options: Any) -> np.ndarray:
    """Plain information unless a `measure` is given, since that is what the rivals compute."""
    return gm.score(*data, **{"measure": "mi"} | options).values


def default_scores(*data: Any, **options: Any) -> np.ndarray:
    return gm.score(*data, **options).values


def picks(*data: Any, **options: Any) -> np.ndarray:
    return np.asarray(gm.select(*data, **options).indices)


def warm(
    name: str, run: Callable[..., Any], target: Target | None, check: Callable[[Any], None] | None = None
) -> Work:
    """`run` on the default back end, once Numba has compiled, so that `auto` has no start-up to avoid."""
    return Work(name, run, target, check, warm_up=partial(run, backend="numba"))


def describe(X: Any, kind: str) -> str:
    size = f"{X.shape[0]:,} x {X.shape[1]:,} {kind}"
    return f"{size}, {X.nnz / 1e6:.3g} M non-zeros" if hasattr(X, "nnz") else size
