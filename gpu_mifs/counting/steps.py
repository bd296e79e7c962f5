"""What a greedy step asks of a back end: to take in the tables against a pick, and to name the leaders."""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from gpu_mifs._helpers.arrays import Array, ArrayModule
from gpu_mifs.counting.class_gains import NO_PICK, ClassGains
from gpu_mifs.counting.contexts import Codes

TIE = 1e-12


def lowest_tie(best: Array, reference: Array) -> Array:
    """Returns the lowest score that ties with `best`.

    `reference` sets the scale of rounding errors: 1 for Shannon scores, or else the relevance of `best`.
    """
    return best - TIE * (abs(best) + reference)


def lowest_leader(best: float, reference: float) -> float:
    """As `lowest_tie`, for the best candidate. Where none is open, no score reaches it."""
    return lowest_tie(best, reference) if best > -np.inf else np.inf


class Term(IntEnum):
    """What a criterion takes from each pick. `Pair` in selection/criteria.py has the formulas."""

    GAIN = 0
    UNSHARED_REDUNDANCY = 1
    HARMFUL_REDUNDANCY = 2
    JOINT_INFORMATION = 3
    NORMALIZED_JOINT_INFORMATION = 4


COMBINING = ("sum", "min", "last")  # the ways in which the terms of the picks combine


@dataclass
class Closest:
    """For each feature, the earlier pick that has come closest to it in some sense, and how close."""

    picks: Array
    closeness: Array

    @classmethod
    def none(cls, xp: ArrayModule, features: int) -> "Closest":
        return cls(xp.asarray(np.full(features, NO_PICK, np.int32)), xp.asarray(np.full(features, -np.inf)))

    def meet(self, xp: ArrayModule, features: Array | slice, closeness: Array, pick: int) -> None:
        closer = xp.flatnonzero(closeness > self.closeness[features])  # few, after the first picks
        own = closer + (features.start or 0) if isinstance(features, slice) else features[closer]
        self.picks[own], self.closeness[own] = pick, closeness[closer]


class Standing(NamedTuple):
    """The running state of all candidates, on the back end."""

    value: Array  # the terms of the picks so far, combined
    relevance: (
        Array | None
    )  # with it, the criterion is that less `weight` times the value; without, the value
    weight: float
    closed: Array  # 0, or -inf for a feature that is no candidate
    rivals: Closest | None
    partners: Closest | None
    by_class: ClassGains | None


class Update(NamedTuple):
    """How the tables against a pick change a `Standing` without gains by class, in Shannon bits."""

    term: Term
    combining: str
    is_against_pick: bool  # alone, so that the term itself says who the rival is
    f: Array  # the sums of n log n that `Pair` has
    fc: Array
    c: int
    total: int
    unit: float  # as in `Sums.scale`
    noise: int


class Closeness(NamedTuple):
    """How one candidate stands to the earlier picks, on the host. Picks are known by their numbers."""

    rival: int
    partner: int
    class_gains: Array | None  # under `classwise`: for each class its gain, and the pick that left it so low
    class_rivals: Array | None


class Leaders(NamedTuple):
    """The candidates that tie with the best, in ascending order, on the host."""

    best: float
    features: Array
    criterion: Array
    value: Array
    closeness: Closeness | None = None  # of a sole leader, where the back end had it at hand


class Triple(NamedTuple):
    """Asks for the table of up to three features by the cells of the classes."""

    features: tuple[Codes | None, ...]
    shape: tuple[int, ...]
