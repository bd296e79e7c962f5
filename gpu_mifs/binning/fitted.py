"""Fitted bins: cuts for numbers, level maps for categories."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import Any

import numpy as np

from gpu_mifs._helpers.arrays import Array, offsets_of, ranges

UNSEEN = -1  # the code of a level that the fit never met


class Rule(IntEnum):
    """The rule that applied to a feature. Under `auto` it differs from one feature to the next."""

    PRESENCE = 0
    CATEGORICAL = 1
    DISTINCT = 2
    QUANTILE = 3
    SPIKES = 4
    WIDTH = 5
    POOLED = 6
    MDL = 7

    def label(self, bins: int) -> str:
        if self is Rule.SPIKES:
            return f"quantile:{bins}+spikes"
        return f"{self.name.lower()}:{bins}" if self in (Rule.QUANTILE, Rule.WIDTH) else self.name.lower()


@dataclass(frozen=True)
class FeatureBins:
    """One feature's bins in plain Python values, as they are saved.

    With `cuts`, a value's code is the number of cuts below it. With `values`, it is the entry of
    `codes` at the same place. Under `presence` it is 0 or 1.
    """

    rule: str
    cuts: list[Any] | None
    values: list[Any] | None
    codes: list[int] | None
    missing_code: int  # UNSEEN if nothing was missing in the fit


@dataclass(frozen=True)
class Cuts:
    """Ragged: the cuts of a batch of numeric features.

    A value's code is the number of cuts below it, so one on a cut goes to the lower bin. The code
    after the last bin is for missing values. With `presence`, the code is 1 for any value but zero.
    """

    values: Array  # float64, int64 or uint64
    offsets: Array
    rules: Array
    bins: Array  # the K of each rule
    highest: Array  # each feature's largest value
    missing: Array  # each feature's missing rows, or their weight
    presence: bool = False

    @cached_property
    def levels(self) -> Array:
        return np.diff(self.offsets) + 1 + (self.missing > 0)

    def comparable(self, dtype: np.dtype[Any]) -> Array:
        """The cuts in `dtype`, rounded down so that `value > cut` keeps its answer."""
        if dtype.kind == "f":
            with np.errstate(over="ignore"):
                nearest = self.values.astype(dtype)
                above = np.flatnonzero(nearest > self.values)
                nearest[above] = np.nextafter(nearest[above], dtype.type(-np.inf))
            return nearest
        if self.values.dtype.kind != "f":
            return self.values.astype(dtype)
        largest = np.iinfo(dtype).max
        past = self.values >= float(largest)
        return np.where(past, largest, np.floor(np.where(past, 0, self.values)).astype(dtype))

    def describe(self, feature: int) -> FeatureBins:
        rule = Rule(self.rules[feature])
        cuts = self.values[self.offsets[feature] : self.offsets[feature + 1]].tolist()
        label = rule.label(int(self.bins[feature]))
        missing_code = len(cuts) + 1 if self.missing[feature] else UNSEEN
        if rule is not Rule.CATEGORICAL:
            return FeatureBins(label, None if self.presence else cuts, None, None, missing_code)
        values = [*cuts, self.highest[feature].item()]
        return FeatureBins(label, None, values, list(range(len(values))), missing_code)


@dataclass(frozen=True)
class LevelMap:
    """The code of each value of one category column. The code after the last is for missing values."""

    values: Any  # an Arrow array
    codes: Array
    rule: Rule
    missing_rows: int
    pooled_share: float = 0  # of the rows that have a value, those in the level for rare ones

    @property
    def rules(self) -> Array:
        return np.array([self.rule])

    @property
    def bins(self) -> Array:
        return np.zeros(1, np.int64)

    @property
    def missing(self) -> Array:
        return np.array([self.missing_rows])

    @property
    def missing_code(self) -> int:
        return int(self.codes.max(initial=0)) + 1

    @property
    def levels(self) -> Array:
        return self.missing_code + (self.missing > 0)

    def describe(self, feature: int) -> FeatureBins:
        missing_code = self.missing_code if self.missing_rows else UNSEEN
        return FeatureBins(
            self.rule.label(0), None, self.values.to_pylist(), self.codes.tolist(), missing_code
        )


@dataclass(frozen=True)
class FittedBins:
    """The bins of all features, in the batches that they were fitted in."""

    parts: list[Cuts | LevelMap]
    places: Array  # each feature's place among the features of all parts, laid end to end; some may share one

    @classmethod
    def of(cls, fits: Sequence[tuple[Array, Cuts | LevelMap]]) -> "FittedBins":
        """From each part with the indices of its features."""
        if len(fits) == 1:  # a part's features ascend
            return cls([fits[0][1]], fits[0][0])
        features = np.concatenate([indices for indices, _ in fits])
        places = np.empty_like(features)
        places[features] = np.arange(len(features))
        return cls([part for _, part in fits], places)

    @classmethod
    def joined(cls, others: Sequence["FittedBins"]) -> "FittedBins":
        before = offsets_of([other._starts()[-1] for other in others])
        places = [other.places + start for other, start in zip(others, before, strict=False)]
        return cls([part for other in others for part in other.parts], np.concatenate(places))

    def take(self, features: Array) -> "FittedBins":
        return FittedBins(self.parts, self.places[features])

    def _starts(self) -> Array:
        return offsets_of([len(part.rules) for part in self.parts])

    def gather(self, field: str) -> Array:
        """Every feature's `rules`, `bins`, `levels` or `missing`."""
        return np.concatenate([getattr(part, field) for part in self.parts])[self.places]

    def labels(self) -> tuple[list[str], Array]:
        """The distinct names of the rules that applied, and which of them is each feature's."""
        kinds, kind_of = np.unique(
            self.gather("bins") * len(Rule) + self.gather("rules"), return_inverse=True
        )
        return [Rule(kind % len(Rule)).label(kind // len(Rule)) for kind in kinds.tolist()], kind_of

    def cuts(self) -> tuple[Array, Array, Array]:
        """Ragged: the cuts as floats, their offsets, and whether each feature is binned by cuts at all."""
        lengths = np.concatenate(
            [np.diff(part.offsets) if isinstance(part, Cuts) else [0] for part in self.parts]
        )
        values = np.concatenate(
            [np.empty(0), *(part.values for part in self.parts if isinstance(part, Cuts))]
        )
        is_cut = ~np.isin(self.gather("rules"), [Rule.PRESENCE, Rule.CATEGORICAL, Rule.POOLED])
        shown = lengths[self.places] * is_cut
        return values[ranges(offsets_of(lengths)[self.places], shown)[0]], offsets_of(shown), is_cut

    def describe(self) -> list[FeatureBins]:
        starts = self._starts()
        parts: Array = np.searchsorted(starts, self.places, side="right") - 1
        places = (self.places - starts[parts]).tolist()
        return [self.parts[part].describe(place) for part, place in zip(parts.tolist(), places, strict=True)]
