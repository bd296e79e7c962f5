"""What a feature tells about one class against the rest, beyond chance. `classwise` selects by it."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from gpu_mifs._helpers.arrays import Array, ArrayModule, offsets_of, ranges
from gpu_mifs.counting.expectation import approximate_term
from gpu_mifs.counting.norms import float_sums
from gpu_mifs.counting.terms import Terms

CHANCE_NOISE = 1e-13  # bits; a corrected value this small is rounding, as when every row is a level
NO_PICK = -1


@dataclass(frozen=True)
class ClassGains:
    """A list of pairs of a feature and a class, on the back end, and the least gain met for each so far.

    A gain is I(f; this class or another | s), less its expectation, in bits. One that has reached 0 stays 0.
    """

    starts: Array  # each feature's pairs lie from its start to its stop
    stops: Array
    classes: Array  # int32
    gains: Array
    rivals: Array  # int32: the number of the pick s under which the gain was least
    weights: Array  # of the classes
    unit: float  # the count that stands for one row

    def of(self, features: Array | slice) -> "ClassGains":
        """For some features. The pairs are shared, so lowering them here lowers them there."""
        return replace(self, starts=self.starts[features], stops=self.stops[features])

    def pruned(self, xp: ArrayModule) -> "ClassGains":
        """A copy without the pairs whose gain is 0."""
        alive = self.gains > 0
        before, kept = offsets_of(alive, xp), xp.flatnonzero(alive)
        pairs = self.classes[kept], self.gains[kept], self.rivals[kept]
        return ClassGains(before[self.starts], before[self.stops], *pairs, self.weights, self.unit)

    def weighted_sums(self, xp: ArrayModule) -> Array:
        """For each feature, the sum over its classes of weight times gain."""
        pair, feature = ranges(self.starts, self.stops - self.starts, xp)
        return float_sums(xp, self.weights[self.classes[pair]] * self.gains[pair], feature, len(self.starts))

    def lower(self, xp: ArrayModule, gains_of: Callable[[Array, Array], Array], pick: int) -> Array:
        """Lowers each gain to `gains_of(features, classes)` if that is less. Returns the weighted sums."""
        pair, feature = ranges(self.starts, self.stops - self.starts, xp)
        alive = xp.flatnonzero(self.gains[pair] > 0)
        if len(alive):
            pair = pair[alive]
            found = gains_of(feature[alive], self.classes[pair])
            falls = xp.flatnonzero(found < self.gains[pair])
            self.gains[pair[falls]] = xp.where(found > CHANCE_NOISE, found, 0.0)[falls]
            self.rivals[pair[falls]] = pick
        return self.weighted_sums(xp)


def every_class(xp: ArrayModule, features: int, classes: Array) -> tuple[Array, Array]:
    """Lists the same classes for each feature. Returns the offsets of that ragged array, and the array."""
    return xp.asarray(np.arange(features + 1) * len(classes)), xp.tile(
        xp.asarray(classes.astype(np.int32)), features
    )


def level_gains(terms: Terms, unit: float, both: Array, level: Array, class_: Array, rows: Array) -> Array:
    """Each level's share of a gain, times all rows. The arguments count rows under one condition.

    The margins' terms are the same under every shuffle, so only the level's two cells are left.
    """
    xp, shares = terms.xp, terms.xp.zeros(len(both))
    free = xp.flatnonzero((level > 0) & (level < rows) & (class_ > 0) & (class_ < rows))
    both, level = both[free], level[free]
    a, b, n = (margin.astype(np.float64) for margin in (level, class_[free], rows[free]))
    expected = approximate_term(xp, a, b, n, unit) + approximate_term(xp, a, n - b, n, unit)
    shares[free] = (terms(both) + terms(level - both)) / terms.scale - expected
    return shares
