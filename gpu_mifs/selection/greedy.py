"""The greedy loop."""

import time
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import NamedTuple, Protocol

import numpy as np

from gpu_mifs._helpers.arrays import Array
from gpu_mifs._helpers.progress import track
from gpu_mifs.backends.base import Backend
from gpu_mifs.counting.contexts import Codes
from gpu_mifs.counting.steps import lowest_tie
from gpu_mifs.errors import OptionError
from gpu_mifs.inputs.names import find_features
from gpu_mifs.inputs.schema import Schema, with_date_parts
from gpu_mifs.options import Options
from gpu_mifs.packing.group import FeatureGroup
from gpu_mifs.selection.candidates import Candidates, Contenders, Running, ready_for_steps
from gpu_mifs.selection.classwise import ClassWeights, ClasswiseCandidates
from gpu_mifs.selection.evidence import Evidence, Judge
from gpu_mifs.stats.findings import Findings
from gpu_mifs.stats.ranking import tie_priority

LIKELY_PER_PICK = 8  # picks nearly always come from this many times as many of the most relevant features
FORESEEN = 4  # times the steps so far, whose pace may say little about later ones


class Step(NamedTuple):
    feature: int
    criterion: float
    redundancy: float
    tied: int  # candidates that tied for this pick, itself included; 0 for one that was included by name


class Pool(Protocol):
    """All candidates, wherever they are."""

    backend: Backend  # of this process

    def contenders(self, reference: float) -> Contenders: ...

    def describe(self, feature: int) -> Contenders: ...

    def evidence(self, feature: int, with_table: bool) -> Evidence: ...

    def take(self, feature: int, weights: Array) -> None:
        """Closes a feature and scores the others against it, with these weights of the classes."""


def candidates_for(group: FeatureGroup, running: Running, options: Options) -> Candidates:
    return (ClasswiseCandidates if options.method == "classwise" else Candidates)(group, running, options)


class LocalPool:
    def __init__(
        self, group: FeatureGroup, found: Findings, eligible: Array, k: int, options: Options
    ) -> None:
        if 0 < (likely := LIKELY_PER_PICK * k) < len(eligible) // 10:
            most_relevant = np.argpartition(-found.score, likely)[:likely]
            for block in group.blocks:
                block.expect(most_relevant)
        self.group, self.backend, self.picks = group, group.backend, list[int]()
        self.candidates = candidates_for(
            ready_for_steps(group, eligible, options), Running.start(found, eligible, k, options), options
        )
        self._codes = lru_cache(maxsize=1)(group.codes)  # a pick's are asked for twice

    def _codes_of(self, pick: int) -> Codes:
        return self.group.codes(self.picks[pick])

    def contenders(self, reference: float) -> Contenders:
        return self.candidates.contenders(reference, self._codes_of)

    def describe(self, feature: int) -> Contenders:
        return self.candidates.describe(feature)

    def evidence(self, feature: int, with_table: bool) -> Evidence:
        return self.candidates.evidence(feature, self._codes(feature) if with_table else None, self._codes_of)

    def take(self, feature: int, weights: Array) -> None:
        self.picks.append(feature)
        self.candidates.close(feature)
        self.candidates.reweigh(weights)
        self.candidates.add_pick(self._codes(feature))


def named_features(schema: Schema, k: int, given: list[int], options: Options) -> tuple[list[int], list[int]]:
    """Returns the indices of the features to start from, and of those that are no candidates."""
    names = schema.names
    include, exclude = (
        find_features(options.include, names, "include"),
        with_date_parts(options.exclude, schema, "exclude"),
    )
    if both := set(include) & set(given):
        raise OptionError(f"{names[min(both)]!r} is in both include and given; take it out of one")
    if len(set(include)) < len(include):
        raise OptionError("include names a feature twice; give each once")
    if both := set(include) & set(exclude):
        raise OptionError(f"{names[min(both)]!r} is in both include and exclude; take it out of one")
    if len(include) > k:
        raise OptionError(f"include names {len(include)} features, but k={k} counts them too; raise k")
    return include, exclude + given


def eligible_features(found: Findings, include: list[int], exclude: list[int], names: Sequence[str]) -> Array:
    eligible = found.levels > 1
    if idle := [feature for feature in include if not eligible[feature]]:
        raise OptionError(
            f"include: {names[idle[0]]!r} is constant once binned, so it cannot be picked; leave it out"
        )
    eligible[exclude] = False
    return eligible


def information_of(found: Findings, options: Options) -> Array:
    """Returns what each feature tells alone, by Shannon's measure."""
    return found.score if options.measure == "corrected_mi" else found.mi


def pick_greedily(
    pool: Pool, found: Findings, include: list[int], candidates: int, k: int | None,
    weights: ClassWeights, judge: Judge | None, options: Options,
) -> list[Step]:  # fmt: skip
    """Takes up to `k` steps, and shows each to any `judge`. Without `k`, they go on while it finds a gain."""
    relevance, steps, most = found.score, list[Step](), candidates if k is None else min(k, candidates)
    absolute_ties = options.alpha == 1 or options.method == "cmi"
    reference = 1.0 if absolute_ties else float(np.fmax.reduce(relevance, initial=0.0))
    priority = cache(lambda: tie_priority(information_of(found, options), options.ties))
    for number in track(range(most), most, "selecting", options.progress):
        if number == 1:  # the first step has the costs of setting up
            start = time.perf_counter()
        elif number > 1:
            left = number if k is None else min(most - number, FORESEEN * number)
            pool.backend.expect((time.perf_counter() - start) / (number - 1) * left)
        if number:
            pool.take(steps[-1].feature, weights.values)
        if number < len(include):
            (features, values, redundancy), place, tied = pool.describe(include[number]), 0, 0
        else:
            features, values, redundancy = pool.contenders(reference)
            place, tied = 0, 1
            if len(features) > 1:
                best = values == values.max()
                floor = lowest_tie(
                    values.max(), reference if absolute_ties else relevance[features[best]].max()
                )
                ties = np.flatnonzero(values >= floor)
                place, tied = ties[priority()[features[ties]].argmin()], len(ties)
        step = Step(int(features[place]), float(values[place]), float(redundancy[place]), tied)
        evidence = pool.evidence(step.feature, judge is not None)
        if judge:
            judge.add(step.feature, evidence)
            if k is None and number >= len(include) and not judge.gained()[-1]:
                break
        steps.append(step)
        if evidence.class_gains is not None:
            weights.lower(evidence.class_gains)
            reference = float(weights.values.max())
    return steps
