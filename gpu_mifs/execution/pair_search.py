"""Runs a search of pairs over packed data, and says at the start if it will take hours."""

import math

import numpy as np

from gpu_mifs._helpers.arrays import Array
from gpu_mifs._helpers.progress import log
from gpu_mifs.errors import OptionError, warn
from gpu_mifs.execution.packed import Packed
from gpu_mifs.options import PAIRS, Options
from gpu_mifs.packing.group import FeatureGroup
from gpu_mifs.pairs.search import (
    FAMILY_LEVEL,
    FoundPairs,
    Search,
    best_pairs,
    chance_by_size,
    estimated_seconds,
    family_p_values,
)
from gpu_mifs.results.pairs import Pairs
from gpu_mifs.stats.findings import Findings

HOUR = 3600
MOST_STARTING_PAIRS = 10_000


def search_pairs(
    packed: Packed, features: Array, k: int, options: Options, only_telling: bool = False
) -> Pairs:
    """Finds the best `k` pairs among some features, or of those beyond chance. A constant takes no part."""
    fit = packed.fit
    if fit.has_several_labels:
        raise OptionError("pairs need one class in each row; search against one label at a time")
    if "weights" in fit.options:
        raise OptionError("pairs are not searched with weights; leave one out")
    options.require_chance("a search of pairs")
    if fit.options["missing"] == "pairwise":
        raise OptionError("pairs need the same rows for every feature; use missing='level' or 'complete'")
    singles = packed.score(options.changed(measure="corrected_mi", alpha=1.0))
    features = np.unique(features[singles.levels[features] > 1])
    count = math.comb(len(features), 2)
    classes, seconds = packed.ask_one(_outlook, singles, features)
    if classes < 2:
        warn("the target has just one class, so every pair scores 0")
    seconds /= packed.runner.lanes
    log.info("searching %s pairs, for about %.0f s", f"{count:,}", seconds)
    if seconds > HOUR:
        warn(
            f"searching {count:,} pairs will take roughly {seconds / HOUR:,.1f} hours; "
            "for less, name fewer with features="
        )

    taken_off = singles.score * (options.by == "synergy")
    search = Search(
        max(k, 1),
        taken_off,
        packed.ask_one(chance_by_size),
        options.progress if packed.resident else False,
        only_telling,
    )
    found = FoundPairs._make(np.empty(0, kind) for kind in (int, int, int, float, float, int))
    for *_, own in packed.among_groups(best_pairs, search, features):
        if only_telling:
            own = own.take(family_p_values(own, singles, options.by, classes, count) <= FAMILY_LEVEL)
        found = FoundPairs(*map(np.concatenate, zip(found, own, strict=True))).best(k)
    p_family = family_p_values(found, singles, options.by, classes, count)
    return Pairs(
        fit,
        found,
        singles,
        p_family,
        count,
        options.effective([PAIRS]) | fit.options | {"k": k},
        packed.backend_name,
    )


def _outlook(group: FeatureGroup, singles: Findings, features: Array) -> tuple[int, float]:
    """Returns the classes that have rows, and the seconds that the search would take on this back end."""
    seconds = estimated_seconds(group.backend, singles, features, group.classes.size) / group.backend.threads
    return int(np.count_nonzero(group.classes.host_totals)), seconds


def members_of_telling_pairs(
    packed: Packed, eligible: Array, include: list[int], k: int, options: Options
) -> list[int]:
    """Returns the features of the pairs beyond chance, best first, while both of a pair fit in `k`."""
    most, picks = min(max(k, 100), MOST_STARTING_PAIRS), dict.fromkeys(include)
    for pair in search_pairs(packed, np.flatnonzero(eligible), most, options, True).indices.tolist():
        if len(more := picks | dict.fromkeys(pair)) <= k:
            picks = more
    return list(picks)[len(include) :]
