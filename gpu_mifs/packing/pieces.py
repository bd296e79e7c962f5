"""What packing a batch of features gives, and how the batches are joined."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from gpu_mifs._helpers.arrays import Array
from gpu_mifs.backends.base import Backend
from gpu_mifs.binning.fitted import Cuts, FittedBins, LevelMap
from gpu_mifs.counting.block import Block
from gpu_mifs.counting.layouts import Layout


class Stored(NamedTuple):
    layout: Layout
    features: Array
    columns: Array  # where each feature lies in the layout


class Piece(NamedTuple):
    features: Array
    bins: Cuts | LevelMap
    stored: list[Stored]


def join_pieces(
    backend: Backend, pieces: Iterable[Piece], hide_missing: bool
) -> tuple[list[Block], FittedBins]:
    """One block for each layout, so that one count covers all its features."""
    pieces = list(pieces)
    bins = FittedBins.of([(piece.features, piece.bins) for piece in pieces])
    levels, hidden = bins.gather("levels"), bins.gather("missing") * hide_missing
    by_layout: dict[Layout, list[Stored]] = {}
    for piece in pieces:
        for stored in piece.stored:
            by_layout.setdefault(stored.layout, []).append(stored)
    blocks = []
    for layout, parts in by_layout.items():
        columns = np.concatenate([part.columns for part in parts])
        order = np.argsort(columns, kind="stable")
        features = np.concatenate([part.features for part in parts])[order]
        blocks.append(Block(backend, layout, columns[order], features, levels[features], hidden[features]))
    return blocks, bins
