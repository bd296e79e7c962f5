"""What packing a batch of dense features gives, and how the batches are joined."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpu_mifs._helpers.arrays import Array
from gpu_mifs.backends.base import Backend
from gpu_mifs.binning.fitted import Cuts, FittedBins, LevelMap
from gpu_mifs.counting.contexts import Contexts
from gpu_mifs.counting.layouts import DenseCodes
from gpu_mifs.packing.blocks import Block, DenseBlock


class Stored(NamedTuple):
    layout: DenseCodes
    features: Array
    columns: Array  # where each feature lies in the layout


class Piece(NamedTuple):
    features: Array
    bins: Cuts | LevelMap
    stored: list[Stored]
    class_counts: Array | None = None  # of a piece that has all features, if fitting has counted them


def join_pieces(
    backend: Backend, classes: Contexts, pieces: Sequence[Piece]
) -> tuple[list[Block], FittedBins]:
    """Makes one block for each layout, so that one count covers all its features."""
    bins = FittedBins.of([(piece.features, piece.bins) for piece in pieces])
    levels, by_layout = bins.gather("levels"), dict[DenseCodes, list[Stored]]()
    for piece in pieces:
        for stored in piece.stored:
            by_layout.setdefault(stored.layout, []).append(stored)
    blocks: list[Block] = []
    for layout, parts in by_layout.items():
        columns = np.concatenate([part.columns for part in parts])
        order = np.argsort(columns, kind="stable")
        features = np.concatenate([part.features for part in parts])[order]
        blocks.append(
            DenseBlock(layout, columns[order], features, levels[features], features * 0, backend, classes)
        )
    blocks[0].class_counts = pieces[0].class_counts
    return blocks, bins
