"""The codes of some features, in all rows, on one back end."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from gpu_mifs._helpers.arrays import Array, code_dtype, to_host
from gpu_mifs.backends.base import Backend
from gpu_mifs.binning.fitted import FittedBins
from gpu_mifs.counting.contexts import Codes, Contexts
from gpu_mifs.inputs.schema import Schema
from gpu_mifs.packing.blocks import Block, Counts


@dataclass(frozen=True)
class Fit:
    """What a result needs to know about the data. It holds no codes and nothing on a GPU."""

    schema: Schema
    bins: FittedBins
    labels: list[Any]  # of the classes, by code
    rows_left_out: int
    options: dict[str, Any]
    rows_without_target: int = 0
    has_several_labels: bool = False
    unit: float = 1  # the count that stands for one row, under fractional weights


@dataclass(frozen=True, eq=False, repr=False)
class FeatureGroup:
    """It has all the rows, so its bins and counts need no other group. Data that fits is one group."""

    backend: Backend
    blocks: list[Block]
    classes: Contexts
    fit: Fit

    @cached_property
    def no_classes(self) -> Contexts:
        return self.classes.without_classes()

    @property
    def shape(self) -> tuple[int, int]:
        return self.classes.rows, len(self.fit.schema.names)

    def on(self, backend: Backend) -> "FeatureGroup":
        """Returns the same codes for another back end that reads the same memory."""
        return replace(self, backend=backend, blocks=[block.on(backend) for block in self.blocks])

    def within(self, strata: Codes) -> "FeatureGroup":
        """Returns the same codes, for counts that are all conditional on these strata."""
        classes = self.classes.within(strata._replace(values=self.backend.upload(strata.values)))
        classes = self.backend.laid_out(classes)
        return replace(self, blocks=[block.under(classes) for block in self.blocks], classes=classes)

    def half_sample(self, seed: int, number: int) -> "FeatureGroup":
        """Returns a copy of a random half of the rows. It depends only on the arguments and the weights."""
        random, weights, upload = (
            np.random.default_rng([seed, number]),
            self.classes.weights,
            self.backend.upload,
        )
        if weights is None or weights.is_relative:
            is_drawn = np.zeros(self.classes.rows, bool)
            is_drawn[
                random.choice(len(is_drawn), max(len(is_drawn) // 2, 1), replace=False, shuffle=False)
            ] = True
            units = is_drawn if weights is None else to_host(weights.units) * is_drawn
        else:  # a row stands for several, of which each is drawn on its own
            units = np.zeros(self.classes.rows, np.int32)
            while not units.any():
                units[:] = random.binomial(to_host(weights.units), 0.5)
        rows, can_group = np.flatnonzero(units), not self.classes.overlaps
        if can_group:  # the rows are copied anyway, and those of one class are counted faster side by side
            cells = to_host(self.classes.cells[0])[rows].astype(code_dtype(self.classes.size))
            rows = rows[np.argsort(cells, kind="stable")]
        classes = self.classes.in_rows(
            upload(rows), weights and weights.with_units(units[rows]).moved(upload)
        )
        classes = self.backend.laid_out(replace(classes, is_grouped=can_group))
        return replace(
            self, blocks=[block.in_rows(upload(rows), classes) for block in self.blocks], classes=classes
        )

    def only(self, features: Array, compact: bool = False) -> "FeatureGroup":
        """Returns a group that counts just these features. They keep their indices.

        With `compact` their codes may be copied, which repays over many counts.
        """
        wanted = np.zeros(self.shape[1], bool)
        wanted[features] = True
        blocks = [
            block if (own := wanted[block.features]).all() else block.take(own) for block in self.blocks
        ]
        return replace(
            self, blocks=[block.compacted() if compact else block for block in blocks if len(block)]
        )

    def for_many_passes(self, classes: Contexts | None) -> "FeatureGroup":
        """As `Block.for_many_passes`."""
        return replace(
            self, blocks=[part for block in self.blocks for part in block.for_many_passes(classes)]
        )

    def count(self, contexts: Contexts | None = None) -> Iterator[tuple[Block, slice, Counts]]:
        """As `Block.count`, for each block in turn."""
        for block in self.blocks:
            yield from block.count(contexts)

    @cached_property
    def _homes(self) -> Array:
        """Each feature's block, and its place in that block."""
        homes = np.empty((2, self.shape[1]), np.int64)
        for number, block in enumerate(self.blocks):
            homes[0, block.features], homes[1, block.features] = number, np.arange(len(block))
        return homes

    def codes(self, feature: int) -> Codes:
        number, place = self._homes[:, feature].tolist()
        return self.blocks[number].codes(place)
