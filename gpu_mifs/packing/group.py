"""The codes of some features, in all rows, on one back end."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpu_mifs._helpers.arrays import Array
from gpu_mifs._helpers.caching import cached_property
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
