"""Runs a greedy selection on packed data, and again on half-samples of its rows."""

import time
from typing import NamedTuple

import numpy as np

from gpu_mifs._helpers.arrays import Array
from gpu_mifs._helpers.progress import track
from gpu_mifs._helpers.threads import parallel_map
from gpu_mifs.execution.packed import Packed
from gpu_mifs.execution.pair_search import members_of_telling_pairs
from gpu_mifs.options import Options
from gpu_mifs.selection.classwise import ClassWeights
from gpu_mifs.selection.evidence import Judge
from gpu_mifs.selection.greedy import Step, information_of, pick_greedily
from gpu_mifs.stats.findings import Findings

LIKELY_PICKS = {"auto": 50, "all": 1000}  # what planning assumes
MOST_SAMPLES_AT_ONCE = 8  # each is a copy of half the codes


class Run(NamedTuple):
    steps: list[Step]
    gained: Array | None  # whether each is beyond chance, if that was tested


def likely_picks(k: int | str) -> int:
    return k if isinstance(k, int) else LIKELY_PICKS[k]


def run_greedily(
    packed: Packed, found: Findings, eligible: Array, include: list[int], k: int | str, is_tested: bool,
    options: Options,
) -> Run:  # fmt: skip
    """Picks `k` of the `eligible` features, whose relevance is in `found`, starting from `include`."""
    fit, most, candidates = (
        packed.fit,
        k if isinstance(k, int) else len(eligible),
        int(np.count_nonzero(eligible)),
    )
    members = members_of_telling_pairs(packed, eligible, include, most, options) if options.pairs else []
    pool, judge = packed.pool(found, eligible, likely_picks(k), options), None
    if is_tested:
        judge = Judge(pool.backend, information_of(found, options), candidates, options.fdr, fit.unit)
    weights = ClassWeights(packed.class_rows, fit.has_several_labels)
    steps = pick_greedily(
        pool, found, include + members, candidates, None if k == "auto" else most, weights, judge, options
    )
    if judge is None:
        return Run(steps, None)
    gained = np.array(judge.gained()[: len(steps)], bool)
    if options.method == "cmi":  # away from order 1 it can be 0 though Shannon's test passes
        gained &= np.array([step.criterion for step in steps]) > 0
    gained[len(include) : len(include) + len(members)] = True  # as a pair, if not alone
    return Run(steps, gained)


def picks_of_half_samples(
    packed: Packed, eligible: Array, include: list[int], k: int | str, options: Options
) -> list[list[int]]:
    """Returns the picks, in order, of each of `options.resamples` runs on half of the rows."""
    quiet = options.changed(progress=False)

    def picks(number: int) -> list[int]:
        half = packed.half_sample(options.seed, number)
        found = half.score(quiet, with_words=False)
        varies = eligible & (found.levels > 1)
        varies[include] = True
        return [step.feature for step in run_greedily(half, found, varies, include, k, False, quiet).steps]

    # A run on one thread wastes less than one that is shared out, so several go at once if there is room.
    group = packed.resident
    together = (
        min(group.backend.threads, MOST_SAMPLES_AT_ONCE) if group and options.memory_limit is None else 1
    )
    numbers = range(options.resamples)
    rounds = [numbers[start : start + 4 * together] for start in numbers[:: 4 * together]]
    start = time.perf_counter()
    first = picks(0)  # alone, since it may leave in the data what the others then only read
    if group:
        group.backend.expect((time.perf_counter() - start) * (options.resamples - 1))
    return [first] + [
        own
        for batch in track(rounds, len(rounds), "resampling", options.progress)
        for own in parallel_map(picks, [number for number in batch if number], together)
    ]
