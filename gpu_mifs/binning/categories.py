"""The binning rule for categories: a level for each value, with rare ones pooled under `auto`."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpu_mifs._helpers.arrays import Array, code_dtype, to_host
from gpu_mifs._helpers.arrow import filled, to_arrow, to_numpy
from gpu_mifs.binning.fitted import LevelMap, Rule
from gpu_mifs.binning.weights import Weights, unit_of

POOL_ABOVE_LEVELS = 20
POOL_BELOW_ROWS = 5


def fit_categories(
    column: pa.ChunkedArray, pool_rare: bool, weights: Weights | None = None
) -> tuple[LevelMap, Array]:
    """The level map of a category column, and the column's codes. Levels are in sorted order."""
    values, indices = dictionary_of(column)
    units = None if weights is None else to_host(weights.units)
    counts = np.bincount(indices, units, len(values) + 1).astype(np.int64, copy=False)
    order = to_numpy(pc.sort_indices(values))
    order = order[counts[order] > 0]
    rare = (counts[order] < POOL_BELOW_ROWS * unit_of(weights)) & (
        pool_rare and len(order) > POOL_ABOVE_LEVELS
    )
    codes = np.where(rare, np.count_nonzero(~rare), np.cumsum(~rare) - 1)
    rule = Rule.POOLED if rare.any() else Rule.CATEGORICAL
    pooled_share = counts[order[rare]].sum() / max(counts[order].sum(), 1)
    level_map = LevelMap(values.take(to_arrow(order)), codes, rule, int(counts[-1]), pooled_share)
    lookup = np.zeros(len(counts), code_dtype(int(level_map.levels[0])))
    lookup[order] = codes
    if level_map.missing_rows:
        lookup[-1] = level_map.missing_code
    return level_map, lookup.take(indices)


def dictionary_of(column: pa.ChunkedArray) -> tuple[pa.Array, Array]:
    """The distinct known values and each row's index among them; one past the last where it is missing."""
    if not pa.types.is_dictionary(column.type):
        encoded = column.dictionary_encode().combine_chunks()
        return encoded.dictionary, filled(encoded.indices, len(encoded.dictionary))
    encoded = column.combine_chunks()
    # A dictionary may itself hold repeats.
    values, renumbered = dictionary_of(pa.chunked_array([encoded.dictionary]))
    return values, np.append(renumbered, len(values)).take(filled(encoded.indices, len(renumbered)))
