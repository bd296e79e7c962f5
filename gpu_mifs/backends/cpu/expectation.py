"""The kernel for `counting.expectation.expected_terms`, which explains the formulas.

Each step of a formula waits for the one before, so LANES items go side by side. Their state is in rows of
one array, whose fixed shape lets the compiler vectorize the loops over the lanes.
"""

import math

import numpy as np

from gpu_mifs._helpers.arrays import Array
from gpu_mifs.backends.cpu.jit import helper, index, kernel
from gpu_mifs.backends.cpu.vectors import greater, lesser
from gpu_mifs.counting.expectation import DEVIATIONS, MARGIN, SERIES_FROM_MEAN, SERIES_TERMS

LANES = 64  # with fewer, LLVM unrolls some loops and does not vectorize them
A, B, N, MEAN, RESULT, OWN = range(6)  # rows of the state. From OWN on, each formula has its own
ROWS = OWN + 5 + SERIES_TERMS
BITS_IN_NAT = 1 / math.log(2)
NEGLIGIBLE = 1e-15  # for each row: a series ends after two terms this small, and the next is far less


@helper
def _by_moments(state: Array, binomials: Array) -> None:
    a, b, n, mean = state[A], state[B], state[N], state[MEAN]
    before, moment, following, power, total = (
        state[OWN],
        state[OWN + 1],
        state[OWN + 2],
        state[OWN + 3],
        state[OWN + 4],
    )
    products = state[OWN + 5 :]
    for lane in range(LANES):
        before[lane], moment[lane], power[lane], total[lane] = 1, 0, 1, 0
    for k in range(1, SERIES_TERMS):
        latest, unfinished = products[k - 1], 0
        for lane in range(LANES):
            constant = (a[lane] - mean[lane]) * (b[lane] - mean[lane])
            latest[lane] = constant * before[lane] - (a[lane] + b[lane] - 2 * mean[lane]) * moment[lane]
            following[lane] = 0
        for j in range(k):
            binomial, earlier = binomials[k, j], products[j]
            for lane in range(LANES):
                following[lane] += binomial * earlier[lane]
        for lane in range(LANES):
            before[lane], moment[lane] = moment[lane], following[lane] / (n[lane] - k)
            latest[lane] += moment[lane]
            # A lane that has ended keeps an infinite power, so that no result depends on its neighbours.
            own = power[lane] * -mean[lane] if mean[lane] >= SERIES_FROM_MEAN else math.inf
            total[lane] -= moment[lane] / (own * (k * (k + 1)))
            ends = (k > 2) & (
                abs(before[lane] * mean[lane]) + abs(moment[lane]) < NEGLIGIBLE * n[lane] * abs(own)
            )
            power[lane] = math.inf if ends else own
            unfinished += abs(power[lane]) < math.inf
        if not unfinished:
            break
    for lane in range(LANES):
        state[RESULT, lane] = total[lane] * BITS_IN_NAT


@helper
def _by_summing(state: Array, terms: Array) -> None:
    """Each probability is the one before times a ratio. The sums are multiplied up in place of dividing."""
    a, b, n, mean = state[A], state[B], state[N], state[MEAN]
    low, high, scale, weight = state[OWN], state[OWN + 1], state[OWN + 2], state[OWN + 3]
    weights, total, lowest, highest = state[OWN + 4], state[OWN + 5], math.inf, 0.0
    for lane in range(LANES):
        own, low[lane], high[lane] = mean[lane], 0, 0
        if own < SERIES_FROM_MEAN:
            reach = DEVIATIONS * math.sqrt(own * (1 - a[lane] / n[lane]) * (1 - b[lane] / n[lane])) + MARGIN
            low[lane] = greater(greater(a[lane] + b[lane] - n[lane], 0), np.floor(own - reach))
            high[lane] = lesser(lesser(a[lane], b[lane]), np.ceil(own + reach))
            lowest, highest = lesser(lowest, low[lane]), greater(highest, high[lane])
        scale[lane] = 1 / ((own + 1) * (own + 1 + (n[lane] - a[lane] - b[lane])))  # keeps products in range
        weight[lane], weights[lane], total[lane] = 1, 1, terms[index(low[lane])]
    count = lowest
    while count < highest:
        term = terms[index(count + 1)]
        for lane in range(LANES):
            is_within = (low[lane] <= count) & (count < high[lane])
            ratio = (a[lane] - count) * (b[lane] - count) * scale[lane]
            divisor = (count + 1) * (count + 1 + (n[lane] - a[lane] - b[lane])) * scale[lane]
            ratio, divisor = ratio if is_within else 1.0, divisor if is_within else 1.0
            weight[lane] *= ratio
            added = weight[lane] if is_within else 0.0
            weights[lane], total[lane] = weights[lane] * divisor + added, total[lane] * divisor + added * term
        count += 1
    for lane in range(LANES):
        if mean[lane] < SERIES_FROM_MEAN:
            state[RESULT, lane] = total[lane] / weights[lane] - mean[lane] * math.log2(mean[lane])


@kernel
def expected_terms(
    first: int, step: int, a: Array, b: Array, n: Array, terms: Array, binomials: Array, out: Array
) -> None:
    """Threads take every `step`-th set of lanes, since the items come in order of their cost."""
    state = np.empty((ROWS, LANES))
    for start in range(first * LANES, len(out), step * LANES):
        large = 0
        for lane in range(LANES):
            item = index(lesser(start + lane, len(out) - 1))
            state[A, lane], state[B, lane], state[N, lane] = a[item], b[item], n[item]
            state[MEAN, lane] = lesser(a[item], b[item]) * (greater(a[item], b[item]) / n[item])
            large += state[MEAN, lane] >= SERIES_FROM_MEAN
        if large:
            _by_moments(state, binomials)
        if large < LANES:
            _by_summing(state, terms)
        for lane in range(lesser(len(out) - start, LANES)):
            out[index(start + lane)] = state[RESULT, lane]
