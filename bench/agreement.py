"""Checks that run before any timing. Each raises AssertionError on a difference."""

from collections.abc import Sequence
from typing import Any

import numpy as np

import gpu_mifs as gm
from bench import reference

TOLERANCE = 1e-9  # bits


def same_scores(ours: np.ndarray, theirs: np.ndarray, tolerance: float = TOLERANCE) -> None:
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance)


def column(X: Any, index: int) -> np.ndarray:
    """One column of a dense or sparse matrix, on the host."""
    return _on_host(X[:, [index]].toarray().ravel() if hasattr(X, "toarray") else X[:, index])


def textbook_scores(
    ours: np.ndarray, X: Any, y: Any, bins: str = "auto", alpha: float = 1, side: str = "class"
) -> None:
    """Check the first columns and the best one."""
    for index in {0, 1, 2, int(np.argmax(ours))}:
        pair = _on_host(y), reference.levels_of(column(X, index), bins, _on_host(y))
        same_scores(ours[index], reference.information(*(pair if side == "class" else pair[::-1]), alpha))


def corrected_scores(ours: np.ndarray, X: Any, y: np.ndarray) -> None:
    """As `textbook_scores`, for the default measure and bins."""
    for index in {0, 1, 2, int(np.argmax(ours))}:
        levels = reference.levels_of(column(X, index), "auto", y)
        same_scores(ours[index], reference.information(levels, y) - reference.chance(levels, y))


def same_as_numpy(ours: Sequence[int], X: Any, y: Any, picks: int) -> None:
    """For the default selection, which no rival has. The tests hold NumPy's to its formula."""
    np.testing.assert_array_equal(ours[:picks], gm.select(X, y, k=picks, backend="numpy").indices)


def same_picks(ours: Sequence[int], theirs: Sequence[int], X: Any, y: Any, method: str, bins: str) -> None:
    """The picks may part only at a true tie, after which they cannot be compared."""
    for step, (mine, other) in enumerate(zip(ours, theirs, strict=False)):
        if mine != other:
            gap = np.ptp(_criteria([mine, other], ours[:step], X, y, method, bins, 1))
            assert gap <= TOLERANCE, f"{method} pick {step} is {mine}, not {other}: {gap:.3g} bits apart"
            return


def textbook_picks(
    ours: Sequence[int], X: Any, y: Any, method: str, bins: str = "auto", alpha: float = 1
) -> None:
    """Where no rival has the method: each of the first picks is no worse than the picks after it."""
    for step in range(3):
        values = _criteria(ours[step : step + 4], ours[:step], X, y, method, bins, alpha)
        assert values[0] >= max(values) - TOLERANCE, f"{method} pick {step} is not the best: {values}"


def _criteria(
    candidates: Sequence[int], picks: Sequence[int], X: Any, y: Any, method: str, bins: str, alpha: float
) -> list[float]:
    codes = {
        index: reference.levels_of(column(X, int(index)), bins, _on_host(y))
        for index in (*candidates, *picks)
    }
    picked = [codes[index] for index in picks]
    return [reference.criterion(method, codes[index], picked, _on_host(y), alpha) for index in candidates]


def _on_host(array: Any) -> np.ndarray:
    return array.get() if hasattr(array, "get") else array
