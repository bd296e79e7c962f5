"""Scores against several labels: the sum, over the labels, of the score against each."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gpu_mifs._helpers.arrays import Array
from gpu_mifs.counting.cell_list import CellList
from gpu_mifs.counting.contexts import Contexts
from gpu_mifs.packing.blocks import Block, Counts
from gpu_mifs.stats import measures
from gpu_mifs.stats.chance import expected_in_all_rows
from gpu_mifs.stats.measures import EPSILON, Sums

BITS_THAT_FIT = 8  # in a sum of n log n, at any number of rows


def sums_of(block: Block, contexts: Contexts, counts: Counts, on_host: bool = False) -> Sums:
    return LabelSums(block, contexts, counts) if contexts.overlaps else Sums(block, contexts, counts, on_host)


def against_rest(sums: Sums, code: int) -> Sums:
    """Returns the sums for one class or label against all other rows."""
    contexts = sums.contexts
    cells = contexts.xp.broadcast_to(contexts.cells[:, :1], (1, contexts.rows))  # only their number is read
    two_classes = Contexts(cells, 1, 2, weights=contexts.weights)
    return Sums(sums.block, two_classes, sums.counts.against_rest(code))


def score(sums: Sums, measure: str, order: float, side: str) -> Array:
    """As `measures.score`, for any target."""
    if not isinstance(sums, LabelSums) or (order == 1 and measure in ("mi", "corrected_mi")):
        return measures.score(sums, measure, order, side)
    return sum(measures.score(own, measure, order, side) for own in sums.each_label())


@dataclass(frozen=True)
class LabelSums(Sums):
    """Its information and chance are added over the labels without a table for each.

    The last class, which holds every row, counts as a label that tells nothing.
    """

    def each_label(self) -> Iterator[Sums]:
        return (against_rest(self, code) for code in np.flatnonzero(self.contexts.host_totals[:-1]).tolist())

    @cached_property
    def _levels_alone(self) -> Sums:
        return Sums(self.block, self.contexts.without_classes(), self.counts.without_classes())

    fs = property(lambda self: self._levels_alone.fs)
    fsc = fs  # no criterion that takes several labels builds on it
    feature_entropy = property(lambda self: self._levels_alone.feature_entropy)

    @cached_property
    def information(self) -> Array:
        block, counts, rows = self.block, self.counts, self.contexts.total
        if block.slots.any_hidden:
            return sum(own.information for own in self.each_label())
        label_rows = counts.cell_margins()[2]
        shares = np.concatenate([label_rows, rows - label_rows]) / rows
        most_bits = -float(shares @ np.log2(shares.clip(EPSILON)))
        # The sums may wrap around, but their difference must fit.
        terms = block.backend.terms(rows * math.ceil(most_bits / BITS_THAT_FIT + EPSILON))
        cells = counts.label_terms(terms)
        labels = len(label_rows) if isinstance(counts, CellList) else self.contexts.classes
        without_labels = counts.without_classes().term_sums(terms)[0] * labels
        margins = terms(terms.xp.asarray(np.stack([label_rows, rows - label_rows, label_rows * 0 + rows])))
        difference = cells - without_labels + (margins[2] - margins[0] - margins[1]).sum(keepdims=True)
        noise = 8 * EPSILON * rows * math.log2(rows) * terms.scale + 2 * block.most_levels
        return difference * (difference > noise * len(label_rows)) / (terms.scale * rows)

    @cached_property
    def chance(self) -> Array:
        block, rows = self.block, self.contexts.total
        if block.slots.any_hidden:
            return sum(own.chance for own in self.each_label())
        label_rows = self.contexts.host_totals[:-1]
        classes = np.concatenate([label_rows, rows - label_rows])
        expected = expected_in_all_rows(block, self.counts, classes, self.contexts)
        return self.contexts.xp.asarray(expected)[None]
