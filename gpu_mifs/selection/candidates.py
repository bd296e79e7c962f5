"""The running scores of a set of candidates. They stay on the back end; only contenders come back."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gpu_mifs._helpers.arrays import Array, copy_to_start, group_maxima, to_host
from gpu_mifs.counting.class_gains import NO_PICK, ClassGains
from gpu_mifs.counting.contexts import Codes, Contexts
from gpu_mifs.counting.steps import Closeness, Closest, Leaders, Standing, Update, lowest_leader
from gpu_mifs.counting.tables import Tables
from gpu_mifs.options import Options
from gpu_mifs.packing.blocks import Block, Counts
from gpu_mifs.packing.group import FeatureGroup
from gpu_mifs.selection.criteria import CRITERIA, Pair
from gpu_mifs.selection.evidence import NO_TABLE, Evidence, table_of
from gpu_mifs.stats.findings import Findings
from gpu_mifs.stats.measures import Sums

FEWEST_AWAKE = 32  # laying out a pick's context costs as much as counting several features
LATE_PICK = 128
RESORTED_AT = (16, LATE_PICK)  # picks; by then many early favourites have fallen, and may sleep too
NEARLY = 0.9  # sleepers this close to the best score are woken, not bounded again at every step

CodesOfPick = Callable[[int], Codes]  # from the number of an earlier pick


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
    likely_picks: int
    picks: int = 0
    condition: Codes | None = None  # the joint code of all picks, for `cmi`
    by_class: ClassGains | None = None  # for `classwise`
    rivals: Closest | None = None  # see `Evidence`
    partners: Closest | None = None
    # Once some candidates sleep, on the host: those that do not, the picks that each feature had met when it
    # fell asleep, and a bound on the sleepers' scores.
    awake: Array = None
    met: Array = None
    sleepers_bound: float = -np.inf
    may_copy_codes: bool = True  # of those that are awake, which are then counted faster

    @classmethod
    def start(
        cls, found: Findings, eligible: Array, k: int, options: Options, may_copy_codes: bool = True
    ) -> "Running":
        criterion, relevance = CRITERIA[options.method], np.where(eligible, found.score, 0.0)
        empty = np.where(eligible, np.inf if criterion.running == "min" else 0.0, 0.0)
        value = relevance.copy() if criterion.starts_at_relevance else empty
        closed, terms = np.where(eligible, 0.0, -np.inf), (found.level_terms, found.joint_terms[0])
        return cls(relevance, value, closed, *terms, k, may_copy_codes=may_copy_codes)

    def copy(self) -> "Running":
        """With its own copy of the arrays that a step changes in place."""
        own = replace(self, value=self.value.copy(), closed=self.closed.copy())
        own.by_class, own.rivals, own.partners = deepcopy((self.by_class, self.rivals, self.partners))
        return own


def ready_for_steps(group: FeatureGroup, eligible: Array, options: Options) -> FeatureGroup:
    against = CRITERIA[options.method].against
    # Leaving a few out would save a dense layout little, and cost a sparse one its fastest count.
    if 2 * np.count_nonzero(eligible) <= len(eligible):
        group = group.only(np.flatnonzero(eligible))
    return (
        group if against == "nothing" else group.for_many_passes(None if against == "pick" else group.classes)
    )


class Candidates:
    """Updates `running` against each pick.

    Under a criterion that is a minimum, a score can only fall. Candidates whose old score is already too
    low then sleep, and catch up with the picks only while they could still be among the best.
    """

    def __init__(self, group: FeatureGroup, running: Running, options: Options) -> None:
        self.group, self.running, self.options = group, running, options
        self.xp, self.criterion = group.backend.xp, CRITERIA[options.method]
        for name in ("relevance", "value", "closed", "f", "fc"):
            setattr(running, name, self.xp.asarray(getattr(running, name)))
        has_term = self.criterion.term is not None
        if running.rivals is None and has_term and self.criterion.against != "all picks":
            running.rivals = Closest.none(self.xp, len(running.value))
            running.partners = (
                Closest.none(self.xp, len(running.value)) if self.criterion.seeks_partners else None
            )
        self.terms, rows = group.backend.terms(group.classes.total), group.classes.host_totals
        by_stratum = (
            rows.reshape(group.classes.strata, -1).sum(axis=1)
            if group.classes.strata > 1
            else group.classes.total
        )
        self.c, self.total = self.terms.sum_on_host(rows), self.terms.sum_on_host(by_stratum)
        self._last: Leaders | None = None  # until the next change
        self.awake = group if running.awake is None else group.only(running.awake)

    def close(self, feature: int) -> None:
        copy_to_start(self.running.closed[feature:], self._minus_infinity)
        self._last = None

    @cached_property
    def _minus_infinity(self) -> Array:
        return self.xp.asarray(np.full(1, -np.inf))

    def reweigh(self, weights: Array) -> None:
        """Takes the weights of the classes, which only `classwise` has."""

    def add_pick(self, codes: Codes) -> None:
        running, group = self.running, self.group
        running.picks += 1
        if self.criterion.against == "all picks":
            before = running.condition or Codes(group.no_classes.cells[0], group.classes.strata)
            codes = running.condition = _refined(before, codes, group.classes)
        self._update(self.awake, codes, running.picks - 1)

    def _update(self, group: FeatureGroup, codes: Codes, pick: int) -> None:
        """Scores the features of `group` against the pick with this number, whose codes these are."""
        if self.criterion.against == "nothing" or not group.blocks:
            return
        if self.criterion.against == "pick":
            contexts = self.group.no_classes.with_classes(group.backend.given(self.group.no_classes, codes))
        else:
            contexts = group.backend.given(group.classes, codes)
        for block, _, counts in group.count(contexts):
            self._absorb(block, contexts, counts, pick)

    def _absorb(self, block: Block, contexts: Contexts, counts: Counts, pick: int) -> None:
        criterion, running, xp = self.criterion, self.running, self.xp
        sums = Sums(block, contexts, counts)
        assert criterion.term is not None
        is_plain = (self.options.measure, self.options.alpha) == ("mi", 1)
        if is_plain and block.backend.fuses_steps and isinstance(counts, Tables):
            how = criterion.term, criterion.running, criterion.against == "pick"
            update = Update(*how, running.f, running.fc, self.c, self.total, *sums.scale)
            block.backend.absorb(counts, block.backend_features, self.standing, update, self.terms, pick)
            return
        own = block.backend_index
        alone = running.f[own], running.fc[own], self.c, self.total, running.relevance[own]
        term = Pair(sums, *alone, self.options).term(criterion.term)[0]
        if criterion.running == "sum":
            running.value[own] += term
        else:
            running.value[own] = xp.minimum(running.value[own], term) if criterion.running == "min" else term
        if running.rivals:
            running.rivals.meet(xp, own, term if criterion.against == "pick" else -sums.information[0], pick)
        if running.partners:
            running.partners.meet(xp, own, sums.information[0], pick)

    def evidence(self, feature: int, codes: Codes | None, codes_of: CodesOfPick) -> Evidence:
        """Returns what tells whether `feature` adds anything to the picks. Without `codes`, no table."""
        if codes is None:
            return NO_TABLE
        running = self.running
        rival, partner = (None if own == NO_PICK else codes_of(own) for own in self._closeness(feature)[:2])
        return table_of(self.group, codes, running.condition or rival, running.condition or partner)

    def _closeness(self, feature: int) -> Closeness:
        if self._last and self._last.closeness and self._last.features[0] == feature:
            return self._last.closeness
        return self.group.backend.closeness(self.standing, feature)

    def _bounds(self) -> Array:
        """On the host, the most that each feature can score now; -inf for one that needs no updates."""
        return to_host(self.running.value) + to_host(self.running.closed)

    def _wake(self, count: int, bounds: Array, codes_of: CodesOfPick) -> None:
        """Brings the `count` best candidates up to date, or as far as they stay among those. Others sleep."""
        running = self.running
        met = np.full(len(bounds), running.picks) if running.awake is None else running.met.copy()
        if running.awake is not None:
            met[running.awake] = running.picks
        best = np.sort(np.argpartition(-bounds, min(count, len(bounds) - 1))[:count])
        best = best[bounds[best] > -np.inf]
        lowest = bounds[best].min(initial=np.inf)
        late, counted, is_counted = self.group, 0, np.zeros(len(bounds), bool)
        stale = best[met[best] < running.picks]
        for pick in range(met[stale].min(initial=running.picks), running.picks):
            behind = stale[(met[stale] == pick) & (bounds[stale] >= lowest)]
            if not len(behind):
                continue
            # Meeting a pick twice changes nothing, so a set is kept until many have left it.
            if counted - len(behind) > self._worth_a_call // 2 or not is_counted[behind].all():
                is_counted[:], is_counted[behind] = False, True
                counted, late = len(behind), self.group.only(behind, running.may_copy_codes)
            self._update(late, codes_of(pick), pick)
            met[behind] += 1
            bounds[behind] = to_host(running.value[self.xp.asarray(behind)])
        running.awake, running.met = best[met[best] == running.picks], met
        running.sleepers_bound = np.delete(bounds, running.awake).max(initial=-np.inf)
        self.awake = self.group.only(running.awake, running.may_copy_codes)

    @cached_property
    def _worth_a_call(self) -> int:
        """The features that are counted in the time that it takes just to ask for a count."""
        costs = [block.codes_worth(self.group.classes.size) for block in self.group.blocks]
        return self.group.backend.codes_per_call // max(costs, default=1)

    def _weight(self) -> float:
        weight, picks = self.criterion.weight, self.running.picks
        return weight(picks, self.options) if weight and picks else 0.0

    @property
    def standing(self) -> Standing:
        running = self.running
        starts_over = not (running.picks or running.by_class)  # the first pick is the most relevant
        relevance = running.relevance if self.criterion.weight and running.picks else None
        value = running.relevance if starts_over else running.value
        closest = running.rivals, running.partners
        return Standing(value, relevance, self._weight(), running.closed, *closest, running.by_class)

    def contenders(self, reference: float, codes_of: CodesOfPick) -> Contenders:
        """Those that tie with the best, where `reference` is at least the best one's in the rule for ties.

        `codes_of(n)` fetches the n-th pick again, for sleepers to catch up with.
        """
        running = self.running
        can_sleep = self.criterion.running == "min" and (running.picks or self.criterion.starts_at_relevance)
        # Catching up takes a call for each pick, so the later it is, the more are woken at once.
        # A short run never gets late, and can risk keeping fewer awake, down to four for each pick.
        worth, planned = self._worth_a_call, running.likely_picks
        at_least = min(worth, max(4 * planned, worth * planned // LATE_PICK))
        count = FEWEST_AWAKE + max(at_least, worth * running.picks // LATE_PICK)
        if (
            can_sleep
            and count < len(running.value)
            and (running.awake is None or running.picks in RESORTED_AT)
        ):
            self._wake(count, self._bounds(), codes_of)
        while True:
            leaders = self.group.backend.leaders(self.standing, reference)
            floor = lowest_leader(leaders.best, reference)
            if running.sleepers_bound < floor:
                return self._as_contenders(leaders)
            bounds = self._bounds()  # they may have fallen, with the weights of the classes
            running.sleepers_bound = np.delete(bounds, running.awake).max(initial=-np.inf)
            if running.sleepers_bound >= min(floor, NEARLY * floor):
                self._wake(count, bounds, codes_of)
                count *= 2

    def describe(self, feature: int) -> Contenders:
        return self._as_contenders(self.group.backend.leaders(self.standing, 0, feature))

    def _as_contenders(self, leaders: Leaders) -> Contenders:
        self._last, weight = leaders, self._weight()
        return Contenders(leaders.features, leaders.criterion, leaders.value * weight + 0.0)


def _refined(condition: Codes, pick: Codes, classes: Contexts) -> Codes:
    """The joint code of all picks. Groups of one class can teach no more, so each class's are merged."""
    xp, class_of = classes.xp, classes.cells[0]
    joint = Contexts.of(condition.values, condition.levels).given(pick).in_every_row()
    groups, group = xp.unique(joint.cells[0], return_inverse=True)
    highest, mixed = group_maxima(xp, class_of, group, len(groups)), xp.zeros(len(groups), bool)
    mixed[group[class_of != highest[group]]] = True
    kept, codes = xp.unique(
        xp.where(mixed, xp.arange(len(groups)) + classes.size, highest), return_inverse=True
    )
    return Codes(codes[group], len(kept))
