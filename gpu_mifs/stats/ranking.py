"""The order of scores, and the rule for ties."""

import heapq

import numpy as np

from gpu_mifs._helpers.arrays import Array
from gpu_mifs.counting.steps import lowest_tie


def tie_priority(information: Array, ties: str) -> Array:
    """Numbers the features so that the lower number wins a tie.

    They are numbered by falling `information` if `ties` is "relevance", and otherwise in column order.
    """
    priority = np.arange(len(information))
    if ties == "relevance":
        priority[rank(information, True, priority.copy())] = np.arange(len(information))
    return priority


def rank(scores: Array, is_shannon: bool, priority: Array) -> Array:
    """Returns the indices of `scores`, best first and NaN last.

    Each place goes to the lowest `priority` among the scores that tie with the best one left.
    """
    order = np.argsort(-scores)  # NaN goes last
    defined = int(np.count_nonzero(scores == scores))
    order[defined:].sort()
    values = scores[order[:defined]]
    floors = lowest_tie(values, 1.0 if is_shannon else values)
    # A run is a stretch in which each score ties with the one before.
    begins = np.ones(defined, bool)
    begins[1:] = values[1:] < floors[:-1]
    ranking, starts = order.copy(), np.flatnonzero(begins)
    ranking[:defined] = order[np.argsort(np.cumsum(begins) * len(scores) + priority[order[:defined]])]
    stops = np.append(starts[1:], defined)[: len(starts)]
    # In a run whose ends do not tie with each other, the choice widens as the best are taken.
    for run in np.flatnonzero(values[stops - 1] < floors[starts]):
        own = slice(starts[run], stops[run])
        ranking[own] = order[own][
            _sliding(values[own].tolist(), floors[own].tolist(), priority[order[own]].tolist())
        ]
    return ranking


def _sliding(values: list[float], floors: list[float], priority: list[int]) -> list[int]:
    """Orders a run of falling `values`, in which the value at i ties with all down to `floors[i]`."""
    taken, tied, order = [False] * len(values), list[tuple[int, int]](), []
    best = joined = 0
    for _ in values:
        while taken[best]:
            best += 1
        while joined < len(values) and values[joined] >= floors[best]:
            heapq.heappush(tied, (priority[joined], joined))
            joined += 1
        order.append(heapq.heappop(tied)[1])
        taken[order[-1]] = True
    return order
