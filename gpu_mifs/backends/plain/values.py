"""Surveys and encodes values with NumPy, a batch at a time."""

import numpy as np

from gpu_mifs._helpers.arrays import Array, ranges
from gpu_mifs.binning.fitted import Cuts
from gpu_mifs.binning.statistics import Columns, Extent

MOST_COMPARED_CUTS = 32  # past that, a search is faster than comparing with each


def extent(columns: Columns) -> Extent:
    values, lengths = columns.end_to_end(), columns.lengths
    found = Extent(*np.zeros((2, len(lengths)), np.int64), *np.zeros((2, len(lengths)), values.dtype))
    if not len(filled := np.flatnonzero(lengths)):
        return found
    starts = (np.cumsum(lengths) - lengths)[filled]
    with np.errstate(invalid="ignore"):
        lowest, highest = np.minimum.reduceat(values, starts), np.maximum.reduceat(values, starts)
    weights = None if columns.weights is None else columns.weights[columns.listed(np)[1]]

    def rows_where(marks: Array) -> Array:
        return np.add.reduceat(marks if weights is None else marks * weights, starts, dtype=np.int32)

    found.known[:] = lengths
    if weights is not None or (lowest != lowest).any():
        found.known[filled] = rows_where(known := values == values)
        if not known.all():  # fmin does not skip a signalling NaN, such as R's NA
            values = np.where(known, values, np.nan)
            lowest, highest = np.fmin.reduceat(values, starts), np.fmax.reduceat(values, starts)
    if (lowest < 0).any():
        found.negative[filled] = rows_where(values < 0)
    found.lowest[filled], found.highest[filled] = lowest, highest
    return found


def encode(
    columns: Columns, cuts: Cuts, edges: Array, features: Array, out: Array, out_starts: Array
) -> None:
    """Encodes `columns`, which are the `features` of `cuts`. `edges` are the cuts in the values' type."""
    values, first = columns.end_to_end(), cuts.offsets[features]
    count = cuts.offsets[features + 1] - first
    codes = (values != 0) if cuts.presence else _cuts_below(values, columns.lengths, edges, first, count)
    if cuts.missing[features].any():
        codes = np.where(values != values, np.repeat(count + 1, columns.lengths), codes)
    target = Columns(out, out_starts, out_starts + columns.lengths)
    if target.lie_end_to_end:
        target.end_to_end()[:] = codes
    else:
        out[ranges(target.starts, columns.lengths)[0]] = codes


def _cuts_below(values: Array, lengths: Array, edges: Array, first: Array, count: Array) -> Array:
    """For each value, how many of its own feature's `count` cuts, from `first` on, are smaller."""
    if (lengths == lengths[0]).all() and count.max() <= MOST_COMPARED_CUTS:
        matrix, never = (
            values.reshape(len(first), -1),
            np.inf if edges.dtype.kind == "f" else np.iinfo(edges.dtype).max,
        )
        codes, above = np.zeros(matrix.shape, np.uint8), np.empty(matrix.shape, bool)
        for cut in range(count.max()):
            own = edges.take(first + cut, mode="clip")
            own[cut >= count] = never
            codes += np.greater(matrix, own[:, None], out=above).view(np.uint8)
        return codes.ravel()
    if len(first) == 1:
        return np.searchsorted(edges[first[0] : first[0] + count[0]], values)
    # A binary search for all at once. A step past a feature's cuts stops at its last.
    before, last = np.repeat(first - 1, lengths), np.repeat(first + count - 1, lengths)
    place = before.copy()
    for bit in reversed(range(int(count.max(initial=0)).bit_length())):
        further = np.minimum(place + (1 << bit), last)
        is_below = edges.take(further, mode="clip") < values
        further -= place
        further *= is_below
        place += further
    return place - before
