"""The kernel for cuts that see the classes."""

import numpy as np

from gpu_mifs._helpers.arrays import Array
from gpu_mifs.backends.cpu.jit import index, kernel, weight_of
from gpu_mifs.backends.cpu.reducing import term


@kernel
def best_splits(
    first: int, last: int, classes: Array, weights: Array | None, begins: Array, starts: Array, stops: Array,
    table: Array, scale: float, places: Array, candidates: Array, lower: Array, whole: Array,
) -> None:  # fmt: skip
    """As `supervised.best_splits`. `lower` and `whole` come zeroed."""
    passed, class_terms = np.empty((2, whole.shape[1]), np.int64)
    for span in range(first, last):
        start, stop, own = starts[span], stops[span], whole[span]
        for place in range(start, stop):
            own[index(classes[index(place)])] += weight_of(weights, place)
        rows = 0
        for class_ in range(len(own)):
            passed[class_], class_terms[class_] = 0, term(own[class_], table, scale)
            rows += own[class_]
        change, best, best_place, below, count = term(rows, table, scale), 0, start, 0, 0
        for place in range(start, stop - 1):
            class_, weight = index(classes[index(place)]), weight_of(weights, place)
            passed[class_] += weight
            below += weight
            terms = term(passed[class_], table, scale) + term(own[class_] - passed[class_], table, scale)
            change += terms - class_terms[class_]
            class_terms[class_] = terms
            if begins[index(place + 1)]:
                count += 1
                gain = change - term(below, table, scale) - term(rows - below, table, scale)
                if gain > best:
                    best, best_place = gain, place + 1
        places[span], candidates[span] = best_place, count
        for place in range(start, best_place):
            lower[span, index(classes[index(place)])] += weight_of(weights, place)
