"""Data that is discretized and resident, ready for any number of questions."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpu_mifs._helpers.arrays import Array
from gpu_mifs._helpers.caching import cached_property
from gpu_mifs.backends.base import Backend
from gpu_mifs.binning.fitted import FittedBins
from gpu_mifs.counting.block import Block, Counts
from gpu_mifs.counting.contexts import Codes, Contexts
from gpu_mifs.inputs.source import Schema


@dataclass(frozen=True)
class Fit:
    """What a result needs to know about the data. It holds no codes and nothing on a GPU."""

    schema: Schema
    bins: FittedBins
    labels: list[Any]  # of the classes, by code
    rows_left_out: int
    options: dict[str, Any]


@dataclass(frozen=True, eq=False, repr=False)
class Packed:
    """What `gm.pack` returns. Pass it in place of X and y."""

    backend: Backend
    blocks: list[Block]
    classes: Contexts
    fit: Fit
    counted_on: str = ""  # the back ends of other processes, where those hold the codes

    @cached_property
    def no_classes(self) -> Contexts:
        return Contexts.single_class(self.backend.xp, self.classes.rows)

    @property
    def shape(self) -> tuple[int, int]:
        return self.classes.rows, len(self.fit.schema.names)

    def __repr__(self) -> str:
        rows, features = self.shape
        place = self.counted_on or self.backend.name
        return f"<Packed: {rows:,} rows, {features:,} features, {self.classes.size:,} classes, on {place}>"

    def on(self, backend: Backend) -> "Packed":
        """The same codes for another back end that reads the same memory."""
        return replace(
            self, backend=backend, blocks=[replace(block, backend=backend) for block in self.blocks]
        )

    def only(self, features: Array, compact: bool = False) -> "Packed":
        """With tables for just these features, whose indices stay. `compact` repays over many counts."""
        wanted = np.zeros(self.shape[1], bool)
        wanted[features] = True
        blocks = [
            block if (own := wanted[block.features]).all() else block.take(own) for block in self.blocks
        ]
        return replace(
            self, blocks=[block.compacted() if compact else block for block in blocks if len(block)]
        )

    def for_many_passes(self, classes: Contexts | None) -> "Packed":
        return replace(
            self, blocks=[part for block in self.blocks for part in block.for_many_passes(classes)]
        )

    def count(self, contexts: Contexts) -> Iterator[tuple[Block, slice, Counts]]:
        for block in self.blocks:
            yield from block.count(contexts)

    @cached_property
    def _homes(self) -> Array:
        homes = np.empty((2, self.shape[1]), np.int64)
        for number, block in enumerate(self.blocks):
            homes[0, block.features], homes[1, block.features] = number, np.arange(len(block))
        return homes

    def codes(self, feature: int) -> Codes:
        number, place = self._homes[:, feature].tolist()
        return self.blocks[number].codes(place)
