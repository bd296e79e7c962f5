"""The binning rules for numbers: from order statistics to cuts. docs/bins.md states them."""

from typing import Any, NamedTuple

import numpy as np

from gpu_mifs._helpers.arrays import Array, as_slice, offsets_of, owners_of, ragged_sums, ranges
from gpu_mifs.binning.fitted import Cuts, Rule
from gpu_mifs.binning.spec import Spec
from gpu_mifs.binning.statistics import Ranked, Runs, Statistics

DOMINANT_TENTHS = 9  # a value that fills this much of a column makes it look like a rare word
RECUT_ROWS = 100  # rows beside the spikes that are worth cutting afresh
ROWS_PER_RECUT_BIN = 50


class _Part(NamedTuple):
    """The cuts of those features of a batch that took one rule."""

    features: Array
    cuts: Array
    lengths: Array
    rule: Any
    bins: Any = 0


def fit_cuts(statistics: Statistics, spec: Spec, rows: int, unit: float = 1) -> Cuts:
    """Fits any rule but `mdl`. `rows` and the statistics count weights, of which `unit` make one row."""
    runs = None
    if spec.rule in ("auto", "categorical", "distinct"):
        runs = statistics.distinct(max(spec.values, spec.whole_values) or None, spec.values or None)
        if runs.lengths.all():  # the tally knows everything, so the values need not be read again
            statistics = runs
    known, _, lowest, highest = statistics.extent
    everything = np.arange(len(known))
    if spec.rule == "presence":
        parts = [_Part(everything, np.zeros(len(known), lowest.dtype), np.ones_like(known), Rule.PRESENCE)]
    elif runs is not None and spec.rule == "auto":
        parts = _auto(statistics, runs, spec, unit)
    elif runs is not None:
        parts = [_between_values(runs, everything, Rule[spec.rule.upper()])]
    elif spec.rule == "quantile":
        parts = [_quantile(statistics, np.flatnonzero(known), spec.bins)]
    else:
        parts = [_width(statistics, np.flatnonzero(known), spec.bins, unit)]

    return Cuts(*_joined(parts, len(known)), highest, rows - known, spec.rule == "presence")


def _joined(parts: list[_Part], features: int) -> tuple[Array, Array, Array, Array]:
    """Returns the cuts, offsets, rules and bins of all features. One that is in no part has no cut."""
    (lengths, bins), rules = np.zeros((2, features), np.int64), np.full(features, Rule.DISTINCT, np.uint8)
    for part in parts:
        own = as_slice(part.features)
        lengths[own], rules[own], bins[own] = part.lengths, part.rule, part.bins
    offsets, dtype = offsets_of(lengths), _wide(parts[0].cuts.dtype)
    largest, *others = sorted(parts, key=lambda part: -len(part.cuts))
    if len(largest.cuts) == offsets[-1]:
        return largest.cuts.astype(dtype, copy=False), offsets, rules, bins
    values, is_left = np.empty(offsets[-1], dtype), np.ones(offsets[-1], bool)
    for part in others:
        places = ranges(offsets[part.features], part.lengths)[0]
        values[places], is_left[places] = part.cuts, False
    values[is_left] = largest.cuts
    return values, offsets, rules, bins


def _wide(dtype: np.dtype[Any]) -> Any:
    return np.float64 if dtype.kind == "f" else np.uint64 if dtype == np.uint64 else np.int64


def _between_values(runs: Runs, features: Array, rule: Rule) -> _Part:
    """A bin for each distinct value: a cut on every one but the largest. `runs` holds only `features`."""
    is_cut = np.ones(len(runs.values), bool)
    is_cut[runs.offsets[1:][runs.lengths > 0] - 1] = False
    return _Part(features, runs.values[is_cut], np.maximum(runs.lengths[features] - 1, 0), rule)


def _quantile_ranks(rows: Array, bins: Array | int) -> Array:
    """0-based ranks of the cuts. Those past a feature's own number of bins fall on its largest value."""
    if isinstance(bins, int) and len(rows) > 1 and rows.min() == rows.max():
        return _quantile_ranks(rows[:1], bins).repeat(len(rows), axis=0)
    bins = np.minimum(bins, rows)[:, None]
    steps = np.arange(1, max(int(bins.max(initial=0)), 2))
    return -(-np.minimum(steps, bins) * rows[:, None] // bins) - 1


def _ascending_cuts(candidates: Array, valid: Array) -> tuple[Array, Array]:
    """Each row's valid candidates, which ascend, without repeats; and how many those are."""
    places = np.flatnonzero(valid)
    cuts, owners = candidates.ravel()[places], places // valid.shape[1]
    is_new = np.ones(len(cuts), bool)
    is_new[1:] = (cuts[1:] != cuts[:-1]) | (owners[1:] != owners[:-1])
    if not is_new.all():
        cuts, owners = cuts[is_new], owners[is_new]
    return cuts, np.bincount(owners, minlength=len(valid))


def _sorted_cuts(candidates: Array, valid: Array) -> tuple[Array, Array]:
    """As `_ascending_cuts`, for candidates in any order."""
    filler = np.inf if candidates.dtype.kind == "f" else np.iinfo(candidates.dtype).max
    cuts = np.sort(np.where(valid, candidates, filler), axis=1)
    return _ascending_cuts(cuts, cuts < filler)


def _splits(found: Ranked, rows: Array) -> Array:
    """A cut on the largest value would only add an empty bin."""
    return found.below + found.equal < rows[:, None]


def _quantile(statistics: Statistics, features: Array, bins: int) -> _Part:
    rows = statistics.extent.known[features]
    found = statistics.at(features, _quantile_ranks(rows, bins))
    return _Part(features, *_ascending_cuts(found.values, _splits(found, rows)), Rule.QUANTILE, bins)


def _auto(statistics: Statistics, runs: Runs, spec: Spec, unit: float) -> list[_Part]:
    """`runs` lists the features that have few enough distinct values that they may keep each."""
    known = statistics.extent.known
    if not len(runs.values) and known.all():  # as with measurements
        return _quantile_with_spikes(statistics, np.arange(len(known)), spec.bins, unit)
    keeps_each = (runs.lengths > 0) | (known == 0)
    dropped = _rare_word_weights(runs, known, unit)
    if runs.values.dtype.kind == "f" and len(longer := np.flatnonzero(runs.lengths > spec.values)):
        own = runs.take(longer)
        dropped = np.append(dropped, longer[ragged_sums(own.values != np.floor(own.values), own.offsets) > 0])
    if len(dropped):
        keeps_each[dropped] = False
        runs = runs.where(np.repeat(keeps_each, runs.lengths))
    parts = [_between_values(runs, np.flatnonzero(keeps_each), Rule.DISTINCT)]
    if len(others := np.flatnonzero(~keeps_each)):
        parts += _quantile_with_spikes(statistics, others, spec.bins, unit)
    return parts


def _rare_word_weights(runs: Runs, known: Array, unit: float) -> Array:
    """Features where one value dominates and most other rows are alone in their value."""
    lengths = runs.lengths
    is_alone = runs.counts <= int(1.5 * unit)
    alone = ragged_sums(is_alone if unit == 1 else runs.counts * is_alone, runs.offsets)
    # Two values are presence already.
    features = np.flatnonzero((lengths > 2) & (alone > 0))
    if not len(features):
        return features
    suspects, known = runs.take(features), known[features]
    commonest = np.maximum.reduceat(suspects.counts, suspects.offsets[:-1])
    return features[(10 * commonest >= DOMINANT_TENTHS * known) & (2 * alone[features] > known - commonest)]


def _quantile_with_spikes(statistics: Statistics, features: Array, bins: int, unit: float) -> list[_Part]:
    """Quantiles, where a value on which two or more cuts fall (a spike) gets a bin of its own."""
    rows = statistics.extent.known[features]
    found = statistics.at(features, _quantile_ranks(rows, bins))
    found = found._replace(values=found.values.astype(_wide(found.values.dtype)))
    valid, width = _splits(found, rows), found.values.shape[1]
    below = found.below.ravel()
    repeated = np.flatnonzero(below[:-1] == below[1:])
    owner, cut = np.divmod(repeated, width)
    repeated = repeated[cut + 2 < np.minimum(bins, rows[owner])]  # the next is a real cut of the same feature
    if not len(repeated):
        return [_Part(features, *_ascending_cuts(found.values, valid), Rule.QUANTILE, bins)]

    places = repeated[np.diff(repeated, prepend=-2) > 1]  # the first cut on each spike
    owner, spikes, values = places // width, np.zeros(valid.shape, bool), found.values.ravel()[places]
    spikes.ravel()[places] = True
    # Each cut is preceded by one just below it, which is valid at a spike.
    cuts, is_cut = found.values.repeat(2, axis=1), np.zeros((len(rows), 2 * width), bool)
    with np.errstate(over="ignore"):
        cuts.ravel()[2 * places] = np.nextafter(values, -np.inf) if values.dtype.kind == "f" else values - 1
    is_cut[:, 1::2], is_cut.ravel()[2 * places] = valid, below[places] > 0
    in_spikes = np.bincount(owner, found.equal.ravel()[places], len(rows)).astype(np.int64)
    plain = _Part(
        features, *_ascending_cuts(cuts, is_cut), np.where(in_spikes, Rule.SPIKES, Rule.QUANTILE), bins
    )
    if not len(recut := np.flatnonzero((in_spikes > 0) & (rows - in_spikes >= RECUT_ROWS * unit))):
        return [plain]

    own = Ranked(*(field[recut] for field in found))
    fresh, is_fresh = _cuts_beside_spikes(statistics, features[recut], own, spikes[recut], bins, unit)
    around = is_cut[recut] & spikes[recut].repeat(2, axis=1)
    used = around.any(axis=0)
    afresh, lengths = _sorted_cuts(
        np.hstack([cuts[recut][:, used], fresh]), np.hstack([around[:, used], is_fresh])
    )
    # Cutting afresh must not cost bins, as it would where few rows are left.
    finer, stays = lengths >= plain.lengths[recut], np.ones(len(rows), bool)
    stays[recut[finer]] = False
    return [_only(plain, stays), _only(_Part(features[recut], afresh, lengths, Rule.SPIKES, bins), finer)]


def _cuts_beside_spikes(
    statistics: Statistics, features: Array, found: Ranked, spikes: Array, bins: int, unit: float
) -> tuple[Array, Array]:
    """Returns the quantiles of the rows outside the `spikes` among `found`, and which of them are valid."""
    rows, in_spike = statistics.extent.known[features], found.equal * spikes
    others = rows - in_spike.sum(axis=1)
    most_bins = (others // (ROWS_PER_RECUT_BIN * unit)).astype(np.int64)
    ranks = _quantile_ranks(others, np.minimum(bins, most_bins))
    for cut in np.flatnonzero(spikes.any(axis=0)):
        # From a rank among the other rows to one among all rows: step over each spike, lowest first.
        ranks += (ranks >= found.below[:, cut, None]) * in_spike[:, cut, None]
    fresh = statistics.at(features, ranks)
    return fresh.values, _splits(fresh, rows) & (np.arange(1, ranks.shape[1] + 1) < most_bins[:, None])


def _only(part: _Part, kept: Array) -> _Part:
    rule = part.rule[kept] if isinstance(part.rule, np.ndarray) else part.rule
    return _Part(
        part.features[kept], part.cuts[kept.repeat(part.lengths)], part.lengths[kept], rule, part.bins
    )


def _finite_range(statistics: Statistics, features: Array) -> tuple[Array, Array, Array, Array]:
    """The first rank and the number of the finite values, and their lowest and highest (0 if none)."""
    known, _, lowest, highest = (field[features] for field in statistics.extent)
    first, lowest, highest = np.zeros_like(known), lowest.astype(float), highest.astype(float)
    if len(open_ := np.flatnonzero(np.isinf(lowest) | np.isinf(highest))):
        last = known[open_] - 1
        ends = statistics.at(features[open_], np.stack([first[open_], last], axis=1))
        infinite = ends.equal * (ends.values == [-np.inf, np.inf])
        first[open_] = infinite[:, 0]
        known[open_] -= infinite.sum(axis=1)
        inner = np.sort(np.stack([infinite[:, 0], last - infinite[:, 1]], axis=1).clip(0, last[:, None]))
        values = statistics.at(features[open_], inner).values
        lowest[open_], highest[open_] = np.where(known[open_, None] > 0, values, 0).T
    return first, known, lowest, highest


def _automatic_width_bins(
    statistics: Statistics, features: Array, first: Array, rows: Array, span: Array, unit: float
) -> Array:
    """The larger of the Freedman-Diaconis and Sturges counts, from 2 to the number of rows."""
    places = np.maximum(rows - 1, 0)[:, None] * np.array([0.25, 0.75])
    ranks = first[:, None] + np.stack([np.floor(places), np.ceil(places)], axis=2).reshape(-1, 4).astype(int)
    ranks = np.minimum(ranks, statistics.extent.known[features, None] - 1)
    order = np.argsort(ranks, axis=1, kind="stable")
    values = np.empty(ranks.shape)
    np.put_along_axis(values, order, statistics.at(features, np.sort(ranks, axis=1)).values, axis=1)
    lower, upper, weight = values[:, ::2], values[:, 1::2], places % 1
    quartiles = np.where(lower == upper, lower, (1 - weight) * lower + weight * upper)
    spread, rows = quartiles[:, 1] - quartiles[:, 0], rows / unit
    freedman_diaconis = np.ceil(span / (2 * spread / rows ** (1 / 3)))
    bins = np.maximum(2, np.minimum(rows, np.fmax(freedman_diaconis, np.ceil(np.log2(rows) + 1))))
    return np.where(spread > 0, bins, 2).astype(np.int64)


@np.errstate(over="ignore", divide="ignore", invalid="ignore")
def _width(statistics: Statistics, features: Array, count: int, unit: float) -> _Part:
    first, rows, lowest, highest = _finite_range(statistics, features)
    span = highest - lowest
    bins = (
        np.full(len(rows), count)
        if count
        else _automatic_width_bins(statistics, features, first, rows, span, unit)
    )
    offsets = offsets_of(bins - 1)
    owner = owners_of(offsets)
    step = np.arange(1, len(owner) + 1) - offsets[owner]
    cuts = lowest[owner] + step * (span / bins)[owner]
    if np.isinf(span).any():  # the range of two finite values can overflow
        share = step / bins[owner]
        cuts = np.where(np.isinf(span[owner]), lowest[owner] * (1 - share) + highest[owner] * share, cuts)
    kept = (step == 1) | (cuts != np.roll(cuts, 1))
    return _Part(features, cuts[kept], ragged_sums(kept, offsets), Rule.WIDTH, bins)
