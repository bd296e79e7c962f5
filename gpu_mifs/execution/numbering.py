"""Which feature of the whole data each feature of a group is."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from gpu_mifs._helpers.arrays import Array, offsets_of
from gpu_mifs.inputs.names import require_unique
from gpu_mifs.inputs.source import Schema


@dataclass(frozen=True)
class Numbering:
    schema: Schema  # of all groups together
    starts: Array  # of each group, where the groups' features are laid end to end
    places: Array  # of each feature there
    features: list[Array]  # of each group

    @classmethod
    def of(cls, schemas: Sequence[Schema], whole: Schema | None) -> "Numbering":
        """Numbers the features in order, with the parts of dates after all others, as in a single group.

        The `whole` schema is None for a table, whose features are known only once its columns are typed.
        """
        starts = offsets_of([len(own.names) for own in schemas])
        is_date = np.concatenate(
            [np.arange(len(own.names)) >= len(own.names) - len(own.dates) for own in schemas]
        )
        places = np.argsort(is_date, kind="stable")
        numbers = np.argsort(places, kind="stable")
        if whole is None:
            names = [name for own in schemas for name in own.names]
            require_unique(names)
            dates = {name: date for own in schemas for name, date in own.dates.items()}
            whole = Schema("table", [names[place] for place in places.tolist()], dates)
        return cls(whole, starts, places, [numbers[start:stop] for start, stop in pairwise(starts)])

    def home(self, feature: int) -> tuple[int, int]:
        """Returns the group that holds a feature, and the feature's index in it."""
        group = int(np.searchsorted(self.starts, self.places[feature], side="right")) - 1
        return group, int(self.places[feature] - self.starts[group])
