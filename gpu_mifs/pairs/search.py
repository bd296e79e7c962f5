"""Finds the best pairs of features against the class. docs/pairs.md has the formulas."""

import math
import threading
from typing import NamedTuple

import numpy as np

from gpu_mifs._helpers.arrays import Array, numbered, to_host
from gpu_mifs.backends.base import Backend
from gpu_mifs.counting.class_gains import CHANCE_NOISE
from gpu_mifs.counting.contexts import Codes, Contexts
from gpu_mifs.packing.group import FeatureGroup
from gpu_mifs.pairs.sides import Setting, Side, sides_of
from gpu_mifs.pairs.tiles import fixed, pair_terms_for, visit_tiles
from gpu_mifs.selection.evidence import SPARE_SHAPE, gamma_tail
from gpu_mifs.stats.chance import Margin, expected_by_level
from gpu_mifs.stats.findings import Findings

SIZES_PER_DOUBLING = 4
FAMILY_LEVEL = 0.05  # of `p_family`, up to which a pair counts as beyond chance


class Search(NamedTuple):
    """What to look for. Its arrays are on the host."""

    k: int
    taken_off: Array  # each feature's bits that a pair's score leaves out: its own score, or 0
    chance: Array  # for each size of a joint level, its share of the expected information, times all rows
    progress: bool | None
    # Whether to keep `k` for each size of table. The noise of large ones would crowd out a real small one.
    for_each_size: bool = False


class FoundPairs(NamedTuple):
    """In a pair, the feature with the lower index is first."""

    first: Array
    second: Array
    units: Array  # the score in fixed point, which ranks
    score: Array
    chance: Array  # of the joint information
    levels: Array  # the joint levels that have rows

    def take(self, places: Array) -> "FoundPairs":
        return FoundPairs(*(column[places] for column in self))

    def best(self, k: int) -> "FoundPairs":
        return self.take(np.lexsort((self.second, self.first, -self.units))[:k])


def chance_by_size(group: FeatureGroup) -> Array:
    """The expectation is a sum over levels that depends only on their sizes, so one table makes it exact."""
    sizes, class_rows = np.arange(group.classes.rows + 1), group.classes.host_totals
    return expected_by_level(group.backend, Margin(sizes * 0, sizes), Margin(class_rows * 0, class_rows))


class _Leaders:
    """The best `k` pairs so far. A pair's key is first * features + second, and the lower key wins a tie."""

    def __init__(self, backend: Backend, k: int, taken_off: Array) -> None:
        self.xp, self.k, self.taken_off, self.lock = backend.xp, k, taken_off, threading.Lock()
        self.parts, self.held = [np.empty((2, 0), np.int64)], 0
        self.floor = np.iinfo(np.int64).min, 0  # the units and the key of the k-th

    def meet(self, left: Side, right: Side, sums: Array) -> None:
        xp, (floor, last_key) = self.xp, self.floor
        sums -= xp.asarray(self.taken_off[right.numbers])
        own = xp.asarray(self.taken_off[left.numbers])
        if not len(rows := xp.flatnonzero(sums.max(axis=1) - own >= floor)):
            return
        units = sums[rows] - own[rows, None]
        one, other = xp.asarray(left.numbers)[rows, None], xp.asarray(right.numbers)
        is_wanted = (units >= floor) & ((one < other) | (left is not right))
        if int(xp.count_nonzero(is_wanted)) > self.k:
            is_wanted &= units >= xp.partition(units[is_wanted], -self.k)[-self.k]
        row, column = xp.nonzero(is_wanted)
        one, other, units = to_host(one[row, 0]), to_host(other[column]), to_host(units[row, column])
        keys = np.minimum(one, other) * len(self.taken_off) + np.maximum(one, other)
        found = np.stack([units, keys])[:, (units > floor) | (keys < last_key)]
        with self.lock:
            self.parts.append(found)
            self.held += found.shape[1]
            if 2 * self.held >= self.k:
                self.best()

    def best(self) -> Array:
        """Returns the units and the keys, best first, and forgets all other pairs."""
        found = np.concatenate(self.parts, axis=1)
        found = found[:, np.lexsort((found[1], -found[0]))[: self.k]]
        self.parts, self.held = [found], 0
        if found.shape[1] == self.k:
            self.floor = tuple(found[:, -1].tolist())
        return found


def best_pairs(
    search: Search,
    group: FeatureGroup,
    numbers: Array,
    other: FeatureGroup | None = None,
    other_numbers: Array = None,
) -> FoundPairs:
    """Searches the pairs within a group, or those between two. `numbers` are as for `sides_of`."""
    backend, classes, rows = group.backend, group.classes, group.classes.rows
    terms = backend.terms(rows)
    of_level = -to_host(terms(backend.xp.arange(rows + 1))) - fixed(search.chance, terms)
    setting = Setting(backend, classes, pair_terms_for(backend, classes, of_level))
    taken_off = fixed(search.taken_off * rows, terms)
    sizes = range(SIZES_PER_DOUBLING * 64 if search.for_each_size else 1)
    leaders = [_Leaders(backend, search.k, taken_off) for _ in sizes]

    def meet(left: Side, right: Side, sums: Array) -> None:
        size = round(SIZES_PER_DOUBLING * math.log2(left.block.most_levels * right.block.most_levels))
        leaders[size * search.for_each_size].meet(left, right, sums)

    others = None if other is None else sides_of(setting, other, other_numbers)
    visit_tiles(sides_of(setting, group, numbers), others, meet, search.progress)

    units, keys = np.hstack([own.best() for own in leaders])
    first, second = np.divmod(keys, len(search.taken_off))
    class_terms = to_host(terms(setting.terms.class_rows))
    score = (units + class_terms[-1] - class_terms[:-1].sum()) / (terms.scale * rows)
    homes = {number: (group, place) for place, number in enumerate(numbers.tolist())}
    homes |= {number: (other, place) for place, number in enumerate(other_numbers.tolist())} if other else {}
    chance, levels = np.empty(len(keys)), np.empty(len(keys), np.int64)
    for place, pair in enumerate(zip(first.tolist(), second.tolist(), strict=True)):
        one, another = (own.codes(feature) for own, feature in map(homes.__getitem__, pair))
        joint = _joint_sizes(group.no_classes, one, another)
        chance[place], levels[place] = search.chance[joint].sum() / rows, len(joint)
    return FoundPairs(first, second, units, score * (abs(score) > CHANCE_NOISE) + 0.0, chance, levels)


def _joint_sizes(no_classes: Contexts, one: Codes, other: Codes) -> Array:
    """Returns the rows of each joint level that has any."""
    joint = no_classes.given(one).in_every_row().conditions_as_classes().given(other).in_every_row()
    return np.bincount(numbered(to_host(joint.cells[0]))[1])


def family_p_values(found: FoundPairs, singles: Findings, by: str, classes: int, pairs: int) -> Array:
    """A G test of each pair under shuffled classes, times the number of `pairs` that were searched."""
    nats = math.log(2) * int(singles.rows.max())
    assert singles.chance is not None
    chances, levels = (
        np.stack([own[found.first], own[found.second]]) for own in (singles.chance, singles.levels)
    )
    if by == "joint":
        statistic, chance, freedom = found.score + found.chance, found.chance, found.levels - 1
    else:
        # Synergy is at most what either feature adds to the other, so that has the tail to go by.
        statistic = found.score + found.chance - chances.sum(axis=0)
        chance, freedom = found.chance - chances.max(axis=0), found.levels - levels.max(axis=0)
    # Sparse cells lower the mean, but not the far tail.
    shapes = np.maximum(chance * nats, freedom * (classes - 1) / 2) + SPARE_SHAPE
    return np.minimum(
        pairs * np.array(list(map(gamma_tail, shapes.tolist(), (statistic * nats).tolist()))), 1
    )


def estimated_seconds(backend: Backend, singles: Findings, features: Array, classes: int) -> float:
    """Estimates the time of a search among some features on one thread."""
    (per_word, per_entry, per_cell), rows = backend.pair_nanoseconds, int(singles.rows.max())
    levels = singles.levels[features].astype(float)
    present = np.full(len(features), -1) if singles.words is None else singles.words.present[features]
    entries = float(np.where(present >= 0, present, rows).sum())
    counting = min((levels - 1).sum() ** 2 * rows / 64 * per_word, entries**2 / rows * per_entry)
    return float(counting + levels.sum() ** 2 * (classes + 1) * per_cell) / 2e9
