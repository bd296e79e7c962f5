"""The rivals' greedy loop, on NumPy or CuPy arrays."""

from collections.abc import Callable
from typing import Any

import numpy as np


def select(relevance: Any, against: Callable[[int], Any], k: int, method: str) -> list[int]:
    """mRMR or JMI. `against(pick)` is every feature's I(f;pick) or I(f,pick;C), respectively."""
    picks = [int(relevance.argmax())]
    total, barred = np.zeros_like(relevance), np.zeros_like(relevance)
    while len(picks) < k:
        total += against(picks[-1])
        barred[picks[-1]] = -np.inf
        criterion = relevance - total / len(picks) if method == "mrmr" else total
        picks.append(int((criterion + barred).argmax()))
    return picks
