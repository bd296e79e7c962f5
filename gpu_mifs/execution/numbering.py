"""Which feature of the whole data each feature of a group is."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from gpu_mifs._helpers.arrays import Array, offsets_of
from gpu_mifs.inputs.names import require_unique
from gpu_mifs.inputs.schema import Schema, joined_schemas


@dataclass(frozen=True)
class Numbering:
    schema: Schema  # of all groups together
    starts: Array  # of each group, where the groups' features are laid end to end
    places: Array  # of each feature there
    features: list[Array]  # of each group

    @classmethod
    def of(cls, schemas: Sequence[Schema], leading: Schema) -> "Numbering":
        """Numbers the features in order, with the parts of dates after all others, as in a single group.

        `leading` is the schema of the first features. The others are a table's columns, whose features are
        known only to the groups, once they have typed them.
        """
        starts = offsets_of([len(own.names) for own in schemas])
        is_date = np.concatenate(
            [np.arange(len(own.names)) >= len(own.names) - len(own.dates) for own in schemas]
        )
        places = np.argsort(is_date, kind="stable")
        numbers = np.argsort(places, kind="stable")
        others = [own for own, start in zip(schemas, starts, strict=False) if start >= len(leading.names)]
        whole = joined_schemas([leading, *others])
        if others:
            require_unique(whole.names)
            whole = replace(whole, kind=leading.kind, names=[whole.names[place] for place in places.tolist()])
        return cls(whole, starts, places, [numbers[start:stop] for start, stop in pairwise(starts)])

    def home(self, feature: int) -> tuple[int, int]:
        """Returns the group that holds a feature, and the feature's index in it."""
        group = int(np.searchsorted(self.starts, self.places[feature], side="right")) - 1
        return group, int(self.places[feature] - self.starts[group])
