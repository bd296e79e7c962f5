"""The running scores of a set of candidates. They stay on the back end; only contenders come back."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpu_mifs.arrays import Array, to_host
from gpu_mifs.counting.contexts import Contexts
from gpu_mifs.measures import Sums
from gpu_mifs.options import Options
from gpu_mifs.packing.packed import Packed
from gpu_mifs.ranking import lowest_tie
from gpu_mifs.scoring import Findings
from gpu_mifs.selection.criteria import CRITERIA, Pair

Codes = tuple[Array, int]  # a feature's code in every row, and its number of levels

FIRST_AWAKE_SHARE = 16  # of the candidates, 1 in this many is kept up to date from the start
WAKE_GROWTH = 3
LEAST_AWAKE_CODES = 2**24  # fewer are counted faster than they are sorted out


class Contenders(NamedTuple):
    """Host arrays about the candidates that may tie for the next pick."""

    features: Array
    criterion: Array
    redundancy: Array


class Candidates:
    """Under a criterion that is a minimum, a running score can only fall. Candidates whose old score is
    already too low then sleep, and catch up with the picks only if the best score falls to theirs.
    """

    def __init__(
        self,
        packed: Packed,
        found: Findings,
        eligible: Array,
        options: Options,
        codes_of: Callable[[int], Codes],
    ):
        """`eligible` is a mask. `codes_of(n)` fetches the n-th pick again, for sleepers to catch up with."""
        xp = self.xp = packed.backend.xp
        self.options, self.criterion, self.codes_of = options, CRITERIA[options.method], codes_of
        self.classes, self.picks = packed.classes, 0
        self.no_classes = Contexts.of(xp, xp.zeros(packed.classes.rows, np.int32), 1)
        self.condition: Codes = self.no_classes.cells[0], 1
        self.relevance = xp.asarray(np.where(eligible, found["score"], 0.0))
        self.closed = xp.asarray(np.where(eligible, 0.0, -np.inf))  # added to the criterion
        start = np.inf if self.criterion.running == "min" else 0.0
        self.running = (
            self.relevance.copy() if self.criterion.starts_at_relevance else xp.full(len(eligible), start)
        )
        self.f, self.fc = xp.asarray(found["f"]), xp.asarray(found["fc"])
        terms = packed.backend.terms(packed.classes.rows)
        self.c, self.total = int(terms(self.classes.totals).sum()), int(terms(self.no_classes.totals).sum())

        # Leaving a few out would cost a dense layout nothing, but a sparse one its fastest count.
        self.packed = (
            packed
            if 2 * np.count_nonzero(eligible) > len(eligible)
            else packed.only(np.flatnonzero(eligible))
        )
        self.uncounted = ~eligible
        if self.criterion.against != "nothing":
            self.packed = self.packed.for_many_passes(
                None if self.criterion.against == "pick" else self.classes
            )
        self.awake = self.packed
        self.queue: Array = np.empty(0, np.int64)  # all candidates, by their score after the first pick
        self.bounds: Array = np.empty(0)
        self.woken = 0

    def close(self, feature: int) -> None:
        self.closed[feature] = -np.inf

    def add_pick(self, codes: Codes) -> None:
        self.picks += 1
        if self.criterion.against == "all picks":
            codes = self.condition = _refined(self.condition, codes, self.classes)
        self._update(self.awake, codes)
        if self.picks == max(1, len(self.options.include)) and self.criterion.running == "min":
            self._put_to_sleep()

    def _update(self, packed: Packed, codes: Codes) -> None:
        criterion = self.criterion
        if criterion.term is None:
            return
        if criterion.against == "pick":
            contexts = self.no_classes.given(*codes).conditions_as_classes()
        else:
            contexts = self.classes.given(*codes)
        for block, _, counts in packed.count(contexts):
            own = block.backend_index
            pair = Pair(
                Sums(block, contexts, counts), self.f[own], self.fc[own], self.c, self.total, self.options
            )
            term = criterion.term(pair)[0]
            if criterion.running == "sum":
                self.running[own] += term
            else:
                self.running[own] = (
                    self.xp.minimum(self.running[own], term) if criterion.running == "min" else term
                )

    def _put_to_sleep(self) -> None:
        candidates = np.flatnonzero(~self.uncounted)
        awake = max(len(candidates) // FIRST_AWAKE_SHARE, LEAST_AWAKE_CODES // self.classes.rows, 1)
        if awake < len(candidates):
            bounds = to_host(self.running)[candidates]
            order = np.argsort(-bounds)
            self.queue, self.bounds, self.woken, self.asleep_since = (
                candidates[order],
                bounds[order],
                awake,
                self.picks,
            )
            self.awake = self.packed.only(self.queue[:awake])

    def _wake(self) -> None:
        sleepers = self.packed.only(self.queue[self.woken : self.woken * WAKE_GROWTH])
        for pick in range(self.asleep_since, self.picks):
            self._update(sleepers, self.codes_of(pick))
        self.woken *= WAKE_GROWTH
        self.awake = self.packed.only(self.queue[: self.woken])

    def _redundancy(self, own: Array | slice = slice(None)) -> Array:
        weight = self.criterion.weight
        return self.running[own] * (weight(self.picks, self.options) if weight and self.picks else 0.0)

    def _values(self) -> Array:
        if not self.picks:
            return self.relevance
        return self.relevance - self._redundancy() if self.criterion.weight else self.running

    def contenders(self, reference: float) -> Contenders:
        """Those that tie with the best, where `reference` is at least the best one's in the rule for ties."""
        while True:
            values = self._values() + self.closed
            best = float(values.max())
            floor = lowest_tie(best, reference) if best > -np.inf else np.inf
            if self.woken >= len(self.queue) or self.bounds[self.woken] < floor:
                return self.describe(self.xp.flatnonzero(values >= floor), values)
            self._wake()

    def describe(self, features: Array, values: Array | None = None) -> Contenders:
        features = self.xp.asarray(features)
        values = self._values() if values is None else values
        redundancy = self._redundancy(features) if self.criterion.weight else values[features] * 0
        return Contenders(to_host(features), to_host(values[features]), to_host(redundancy))


def _refined(condition: Codes, pick: Codes, classes: Contexts) -> Codes:
    """The joint code of all picks. Groups of a single class can teach nothing more, so each class's are merged."""
    xp, class_of = classes.xp, classes.cells[0]
    groups, group = xp.unique(condition[0].astype(np.int64) * pick[1] + pick[0], return_inverse=True)
    highest, mixed = xp.zeros(len(groups), np.int32), xp.zeros(len(groups), bool)
    xp.maximum.at(highest, group, class_of)
    mixed[group[class_of != highest[group]]] = True
    kept, codes = xp.unique(
        xp.where(mixed, xp.arange(len(groups)) + classes.size, highest), return_inverse=True
    )
    return codes[group], len(kept)
