"""Information between a discrete feature and a number, from nearest neighbours (Ross, 2014).

It is the estimate that scikit-learn's `mutual_info_regression` makes. In one dimension it needs no tree.
"""

import numpy as np
from scipy.special import digamma

from gpu_mifs._helpers.arrays import Array


def information_in_nats(levels: Array, numbers: Array, neighbours: int) -> float:
    """`numbers` ascend, and `levels` has the feature's value in the same rows."""
    _, level, sizes = np.unique(levels, return_inverse=True, return_counts=True)
    has_company = sizes[level] > 1  # a row that is alone in its level has no neighbour
    if not has_company.any():
        return 0.0
    numbers, level = numbers[has_company], level[has_company]
    order = np.argsort(level.astype(np.min_scalar_type(len(sizes))), kind="stable")
    own, level = numbers[order], level[order]
    wanted = np.minimum(neighbours, sizes[level] - 1)

    # A row's nearest neighbours form a window around it, within its level. The narrowest is the right one.
    radius = np.full(len(own), np.inf)
    for width in np.unique(np.minimum(neighbours, sizes[sizes > 1] - 1)).tolist():
        fits = (level[:-width] == level[width:]) & (wanted[width:] == width)
        for place in range(width + 1):
            rows = slice(place, len(own) - width + place)
            reach = np.maximum(own[rows] - own[:-width], own[width:] - own[rows])
            np.minimum(radius[rows], reach, out=radius[rows], where=fits)

    def within(side: int) -> Array:
        """The furthest row, of any level, that is closer than the radius."""
        place = np.searchsorted(numbers, own + side * radius).clip(0, len(numbers) - 1)
        for _ in range(2):  # the sum above rounds, where a difference is what the radius was made of
            place -= side * ((abs(numbers[place] - own) >= radius) & (place != order))
        return place

    closer = np.maximum(within(1) - within(-1) + 1, 1)
    nats = digamma(len(own)) + np.mean(digamma(wanted) - digamma(sizes[level]) - digamma(closer))
    return max(float(nats), 0.0)
