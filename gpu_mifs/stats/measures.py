"""Each measure, once, from the back ends' sums. All are in bits; docs/measures.md has the formulas.

With T(X) for the sum of n log2 n over the counts of X, and N rows, H(X) = (T() - T(X)) / N.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gpu_mifs._helpers.arrays import Array, ArrayModule, to_host
from gpu_mifs.counting.class_gains import CHANCE_NOISE
from gpu_mifs.counting.contexts import Contexts
from gpu_mifs.counting.norms import Norms
from gpu_mifs.packing.blocks import Block, Counts
from gpu_mifs.stats.chance import expected_information

EPSILON = float(np.finfo(np.float64).eps)
NEAR_SHANNON = 1e-3  # of order 1


@dataclass(frozen=True)
class Sums:
    """The T's of a batch of tables, in fixed point, and the Shannon measures that follow from them.

    f is the feature, s the condition and c the class. Each is an array of contexts by features.
    """

    block: Block
    contexts: Contexts
    counts: Counts
    on_host: bool = False  # whether the sums are fetched first, which spares a GPU a dozen launches

    @property
    def xp(self) -> ArrayModule:
        """The module of the Shannon measures."""
        return np if self.on_host else self.contexts.xp

    def _term_sums(self, counts: Counts) -> tuple[Array, Array]:
        joint, margin = counts.term_sums(self.block.backend.terms(self.contexts.total))
        return (to_host(joint), to_host(margin)) if self.on_host else (joint, margin)

    @cached_property
    def _with_feature(self) -> tuple[Array, Array]:
        return self._term_sums(self.counts)

    @cached_property
    def _without_feature(self) -> tuple[Array, Array]:
        return self._term_sums(self.counts.without_levels())

    fsc = property(lambda self: self._with_feature[0])
    fs = property(lambda self: self._with_feature[1])
    sc = property(lambda self: self._without_feature[0])
    s = property(lambda self: self._without_feature[1])

    @cached_property
    def scale(self) -> tuple[Array, Array]:
        """The bits that one unit of a sum stands for, and the most units that rounding can leave."""
        block, rows = self.block, self.contexts.total
        scale = block.backend.terms(rows).scale
        rounded_terms = 2 * min(rows, block.most_levels * self.contexts.size)
        if not block.slots.any_hidden:
            return 1 / (scale * rows), int(8 * EPSILON * rows * math.log2(rows) * scale) + rounded_terms
        known = np.maximum(rows - block.hidden_rows, 1)
        noise = (8 * EPSILON * known * np.log2(known) * scale).astype(np.int64) + rounded_terms
        return self.xp.asarray(1 / (scale * known)), self.xp.asarray(noise)

    def bits(self, difference: Array) -> Array:
        """A difference of sums that cannot be negative, in bits. Within its rounding error it is 0."""
        unit, noise = self.scale
        return difference * unit * (difference > noise)

    @cached_property
    def information(self) -> Array:
        """I(f;C | s), which is I(f;C) where there is no condition."""
        return self.bits(self.fsc - self.fs + (self.s - self.sc))

    @cached_property
    def chance(self) -> Array:
        """The expectation of `information` under shuffled classes, for a single context."""
        return self.xp.asarray(expected_information(self.block, self.counts, self.contexts))[None]

    @cached_property
    def feature_entropy(self) -> Array:
        return self.bits(self.s - self.fs)

    @property
    def class_entropy(self) -> Array:
        return self.bits(self.s - self.sc)


def score(sums: Sums, measure: str, order: float, side: str) -> Array:
    """Returns the measure, in an array of contexts by features. `corrected_mi` takes a single context."""
    xp = sums.xp
    if 0 < abs(order - 1) < NEAR_SHANNON:
        return _near_shannon(sums, order, side)
    if order != 1:
        return arimoto(sums, order, side)
    if measure == "corrected_mi":
        return beyond_chance(sums.information, sums.chance)
    if measure == "symmetric_uncertainty":
        return _ratio(xp, 2 * sums.information, sums.feature_entropy + sums.class_entropy)
    if measure == "gain_ratio":
        return _ratio(xp, sums.information, sums.feature_entropy)
    return sums.information


def beyond_chance(information: Array, chance: Array) -> Array:
    """Subtracts `chance` from `information`. A difference within rounding error becomes exactly 0."""
    corrected = information - chance
    return corrected * (abs(corrected) > CHANCE_NOISE) + 0.0


def _ratio(xp: ArrayModule, part: Array, whole: Array) -> Array:
    """Returns part / whole, at most 1, and 0 where both are 0."""
    return xp.minimum(part / xp.where(whole > 0, whole, 1.0), 1.0)


def arimoto(sums: Sums, order: float, side: str) -> Array:
    """a/(a-1) * log2(sum of norms / norm of sums): I_a(C;f) on the class side, I_a(f;C) on the other.

    On the class side a condition s gives I_a(C; s,f) - I_a(C; s).
    """
    xp, counts = sums.contexts.xp, sums.counts
    split = counts.norms(order, side)
    whole = (counts.without_levels() if side == "class" else counts.without_classes()).norms(order, side)
    groups = sums.block.most_levels * sums.contexts.conditions if side == "class" else sums.contexts.size
    factor = 1.0 if order == math.inf else order / (order - 1)
    return (
        xp.maximum(
            _log_ratio(xp, split, whole, min(groups, sums.contexts.total)) * (factor / math.log(2)), 0.0
        )
        + 0.0
    )


def _near_shannon(sums: Sums, order: float, side: str) -> Array:
    """Scores an order close to 1 by interpolating, since the factor a/(a-1) would magnify rounding there."""
    nodes, total = [1 + 2 * NEAR_SHANNON * step for step in range(-2, 3)], 0.0
    for node in nodes:
        weight = math.prod((order - other) / (node - other) for other in nodes if other != node)
        total += weight * (sums.information if node == 1 else arimoto(sums, node, side))
    return sums.contexts.xp.maximum(total, 0.0) + 0.0


def _log_ratio(xp: ArrayModule, split: Norms, whole: Norms, groups: int) -> Array:
    """Returns ln(split / whole) for two sums of norms, each over at most `groups` groups."""
    # The integers and the floats are subtracted apart, so a rare word's tiny difference survives.
    gain = (split.peaks - whole.peaks) + (split.excess - whole.excess)
    # An independent table leaves only the rounding of a sum over its groups.
    noise = whole.excess * ((groups + 64) * EPSILON)
    gain *= (split.peaks != whole.peaks) | (xp.abs(gain) > noise)
    relative = gain / xp.maximum(whole.peaks + whole.excess, 1.0)
    far = (relative < -0.5) | (whole.shift > 0)
    if not far.any():
        return xp.log1p(relative)
    # Low orders give ratios near 0, which log1p cannot resolve, and norms that only their logs can hold.
    logs = [
        xp.log(xp.maximum(norms.peaks * xp.exp(-norms.shift) + norms.excess, 1.0)) for norms in (split, whole)
    ]
    distant = (logs[0] - logs[1]) + (split.shift - whole.shift)
    distant *= xp.abs(distant) > (groups + 64) * EPSILON * (1 + whole.shift)
    return xp.where(far, distant, xp.log1p(xp.maximum(relative, -0.5)))
