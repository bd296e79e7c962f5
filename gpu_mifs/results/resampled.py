"""What selecting again on half-samples found: how often each feature was picked, and how stable that is."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from gpu_mifs._helpers.arrays import Array

if TYPE_CHECKING:
    import pyarrow as pa


@dataclass(frozen=True)
class Resampled:
    picks: list[list[int]]  # of each half-sample, in order
    names: dict[int, str]  # of the features among them
    candidates: int

    @classmethod
    def of(cls, picks: list[list[int]], names: Sequence[str], candidates: int) -> "Resampled":
        return cls(picks, {feature: names[feature] for own in picks for feature in own}, candidates)

    def first(self, k: int) -> "Resampled":
        """Returns what runs of `k` steps would have found."""
        return replace(self, picks=[own[:k] for own in self.picks])

    @cached_property
    def _counts(self) -> Counter[int]:
        return Counter(feature for own in self.picks for feature in own)

    def frequency_of(self, features: Array) -> Array:
        """Returns the share of the half-samples that picked each of some features."""
        return np.array([self._counts[feature] for feature in features.tolist()]) / len(self.picks)

    @property
    def stability(self) -> float:
        """The index of Nogueira, Sechidis and Brown (2018). It is NaN if all or no candidates are picked."""
        runs, shares = len(self.picks), self.frequency_of(np.array(list(self._counts)))
        mean = self._counts.total() / runs / max(self.candidates, 1)
        if not 0 < mean < 1:
            return math.nan
        variance = runs / (runs - 1) * float(shares @ (1 - shares)) / self.candidates
        return 1 - variance / (mean * (1 - mean))

    def table(self, picked: Array, picked_names: list[str]) -> "pa.Table":
        """Makes a row for each feature that a half-sample, or the run on all rows, has `picked`."""
        import pyarrow as pa

        from gpu_mifs._helpers.arrow import text_to_arrow, to_arrow

        names = dict(zip(picked.tolist(), picked_names, strict=True))
        names |= {feature: self.names[feature] for feature in sorted(self._counts)}
        features = np.array(sorted(names, key=lambda feature: -self._counts[feature]), np.int64)
        numbers = features, self.frequency_of(features), np.isin(features, picked)
        columns = [text_to_arrow([names[feature] for feature in features.tolist()]), *map(to_arrow, numbers)]
        return pa.Table.from_arrays(columns, ["feature", "index", "frequency", "selected"])
