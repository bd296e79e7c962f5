"""The running scores of a set of candidates. They stay on the back end; only contenders come back."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from gpu_mifs.arrays import Array, group_maxima, to_host
from gpu_mifs.counting.contexts import Codes, Contexts
from gpu_mifs.measures import Sums
from gpu_mifs.options import Options
from gpu_mifs.packing.packed import Packed
from gpu_mifs.ranking import lowest_tie
from gpu_mifs.scoring import Findings
from gpu_mifs.selection.criteria import CRITERIA, Pair

FIRST_AWAKE_SHARE = 16  # of the candidates, 1 in this many is kept up to date from the start
WAKE_GROWTH = 3
LEAST_AWAKE_CODES = 2**24  # fewer are counted faster than they are sorted out


class Contenders(NamedTuple):
    """Host arrays about the candidates that may tie for the next pick."""

    features: Array
    criterion: Array
    redundancy: Array


@dataclass
class Running:
    """All that changes during a greedy run. It is small beside the codes, and can be copied and sent."""

    relevance: Array
    value: Array  # the terms of the picks so far, combined
    closed: Array  # added to the criterion: -inf for a feature that is no candidate
    f: Array  # each feature's sums of n log n, alone and with the class
    fc: Array
    picks: int = 0
    condition: Codes | None = None  # the joint code of all picks, for `cmi`
    # On the host: the candidates by their score when the weaker ones were put to sleep, and those scores.
    queue: Array = field(default_factory=lambda: np.empty(0, np.int64))
    bounds: Array = None
    awake: int = 0  # the first so many of the queue are up to date
    asleep_since: int = 0

    @classmethod
    def start(cls, found: Findings, eligible: Array, options: Options) -> "Running":
        criterion, relevance = CRITERIA[options.method], np.where(eligible, found["score"], 0.0)
        empty = np.where(eligible, np.inf if criterion.running == "min" else 0.0, 0.0)
        value = relevance.copy() if criterion.starts_at_relevance else empty
        return cls(relevance, value, np.where(eligible, 0.0, -np.inf), found["f"], found["fc"])

    def copy(self) -> "Running":
        return replace(self, value=self.value.copy(), closed=self.closed.copy())


def ready_for_steps(packed: Packed, eligible: Array, options: Options) -> Packed:
    against = CRITERIA[options.method].against
    # Leaving a few out would save a dense layout little, and cost a sparse one its fastest count.
    if 2 * np.count_nonzero(eligible) <= len(eligible):
        packed = packed.only(np.flatnonzero(eligible))
    return (
        packed
        if against == "nothing"
        else packed.for_many_passes(None if against == "pick" else packed.classes)
    )


class Candidates:
    """Updates `running` against each pick.

    Under a criterion that is a minimum, a score can only fall. Candidates whose old score is already too
    low then sleep, and catch up with the picks only if the best score falls to theirs.
    """

    def __init__(self, packed: Packed, running: Running, options: Options) -> None:
        self.packed, self.running, self.options = packed, running, options
        self.xp, self.criterion = packed.backend.xp, CRITERIA[options.method]
        for name in ("relevance", "value", "closed", "f", "fc"):
            setattr(running, name, self.xp.asarray(getattr(running, name)))
        terms = packed.backend.terms(packed.classes.rows)
        self.c, self.total = (
            int(terms(packed.classes.totals).sum()),
            int(terms(packed.no_classes.totals).sum()),
        )
        self.awake = packed.only(running.queue[: running.awake]) if len(running.queue) else packed

    def close(self, feature: int) -> None:
        self.running.closed[feature] = -np.inf

    def add_pick(self, codes: Codes) -> None:
        running, packed = self.running, self.packed
        running.picks += 1
        if self.criterion.against == "all picks":
            before = running.condition or Codes(packed.no_classes.cells[0], 1)
            codes = running.condition = _refined(before, codes, packed.classes)
        self._update(self.awake, codes)
        if running.picks == max(1, len(self.options.include)) and self.criterion.running == "min":
            self._put_to_sleep()

    def _update(self, packed: Packed, codes: Codes) -> None:
        criterion, running = self.criterion, self.running
        if criterion.term is None:
            return
        if criterion.against == "pick":
            contexts = self.packed.no_classes.given(codes).conditions_as_classes()
        else:
            contexts = packed.classes.given(codes)
        for block, _, counts in packed.count(contexts):
            own, sums = block.backend_index, Sums(block, contexts, counts)
            term = criterion.term(
                Pair(sums, running.f[own], running.fc[own], self.c, self.total, self.options)
            )[0]
            if criterion.running == "sum":
                running.value[own] += term
            else:
                running.value[own] = (
                    self.xp.minimum(running.value[own], term) if criterion.running == "min" else term
                )

    def _put_to_sleep(self) -> None:
        running = self.running
        candidates = np.flatnonzero(to_host(running.closed) == 0)
        awake = max(len(candidates) // FIRST_AWAKE_SHARE, LEAST_AWAKE_CODES // self.packed.classes.rows, 1)
        if awake < len(candidates):
            bounds = to_host(running.value)[candidates]
            order = np.argsort(-bounds)
            running.queue, running.bounds = candidates[order], bounds[order]
            running.awake, running.asleep_since = awake, running.picks
            self.awake = self.packed.only(running.queue[:awake])

    def _wake(self, codes_of: Callable[[int], Codes]) -> None:
        running = self.running
        sleepers = self.packed.only(running.queue[running.awake : running.awake * WAKE_GROWTH])
        for pick in range(running.asleep_since, running.picks):
            self._update(sleepers, codes_of(pick))
        running.awake *= WAKE_GROWTH
        self.awake = self.packed.only(running.queue[: running.awake])

    def _weight(self) -> float:
        weight, picks = self.criterion.weight, self.running.picks
        return weight(picks, self.options) if weight and picks else 0.0

    def _values(self) -> Array:
        running = self.running
        if not running.picks:
            return running.relevance
        return running.relevance - running.value * self._weight() if self.criterion.weight else running.value

    def contenders(self, reference: float, codes_of: Callable[[int], Codes]) -> Contenders:
        """Those that tie with the best, where `reference` is at least the best one's in the rule for ties.

        `codes_of(n)` fetches the n-th pick again, for sleepers to catch up with.
        """
        running = self.running
        while True:
            values = self._values() + running.closed
            best = float(values.max())
            floor = lowest_tie(best, reference) if best > -np.inf else np.inf
            if running.awake >= len(running.queue) or running.bounds[running.awake] < floor:
                return self.describe(self.xp.flatnonzero(values >= floor), values)
            self._wake(codes_of)

    def describe(self, features: Array, values: Array | None = None) -> Contenders:
        features = self.xp.asarray(features)
        criterion = to_host((self._values() if values is None else values)[features])
        weight = self._weight()
        redundancy = to_host(self.running.value[features]) * weight if weight else np.zeros(len(features))
        return Contenders(to_host(features), criterion, redundancy)


def _refined(condition: Codes, pick: Codes, classes: Contexts) -> Codes:
    """The joint code of all picks. Groups of one class can teach no more, so each class's are merged."""
    xp, class_of = classes.xp, classes.cells[0]
    joint = Contexts.of(xp, condition.values, condition.levels).given(pick).in_every_row()
    groups, group = xp.unique(joint.cells[0], return_inverse=True)
    highest, mixed = group_maxima(xp, class_of, group, len(groups)), xp.zeros(len(groups), bool)
    mixed[group[class_of != highest[group]]] = True
    kept, codes = xp.unique(
        xp.where(mixed, xp.arange(len(groups)) + classes.size, highest), return_inverse=True
    )
    return Codes(codes[group], len(kept))
