"""The matrix of information between features: Shannon's from tiles, any other a column at a time."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpu_mifs._helpers.arrays import Array, as_slice, to_host
from gpu_mifs._helpers.progress import track
from gpu_mifs.counting.contexts import Codes
from gpu_mifs.options import Options
from gpu_mifs.packing.group import FeatureGroup
from gpu_mifs.pairs.sides import Setting, Side, sides_of
from gpu_mifs.pairs.tiles import pair_terms_for, visit_tiles
from gpu_mifs.stats import measures
from gpu_mifs.stats.measures import Sums


def shared_information(
    shown: bool | None,
    group: FeatureGroup,
    numbers: Array,
    other: FeatureGroup | None = None,
    other_numbers: Array = None,
) -> Array:
    """Returns Shannon's information between the features that have a number, within a group or between two.

    Rows and columns are in the order of the features. The arguments are those of `best_pairs`.
    """
    backend, classes = group.backend, group.no_classes
    setting, terms = (
        Setting(backend, classes, pair_terms_for(backend, classes, None)),
        backend.terms(classes.rows),
    )
    total, sides, alone = int(terms(classes.totals).sum()), [], []
    for own, chosen in (group, numbers >= 0), *([(other, other_numbers >= 0)] if other else []):
        places, sums = np.where(chosen, np.cumsum(chosen) - 1, -1), np.full(np.count_nonzero(chosen), total)
        sides.append(sides_of(setting, own, places))
        alone.append(sums)
        for block, _, counts in own.only(np.flatnonzero(chosen)).count(classes):
            sums[places[block.features]] = to_host(counts.term_sums(terms)[0][0])
    matrix = np.zeros((len(alone[-1]), len(alone[0])))
    rounding = int(8 * measures.EPSILON * total)

    def enter(left: Side, right: Side, sums: Array) -> None:
        units = to_host(sums) - alone[-1][left.numbers, None] + (total - alone[0][right.numbers])
        noise = rounding + 2 * min(classes.rows, left.block.most_levels * right.block.most_levels)
        bits = units * (units > noise) / (terms.scale * classes.rows)
        matrix[_places(left.numbers, right.numbers)] = bits
        if other is None:
            matrix[_places(right.numbers, left.numbers)] = bits.T

    visit_tiles(sides[0], sides[1] if other else None, enter, shown)
    return matrix.T


def _places(rows: Array, columns: Array) -> Any:
    spans = as_slice(rows), as_slice(columns)
    return spans if any(isinstance(span, slice) for span in spans) else np.ix_(rows, columns)


def scores_against(group: FeatureGroup, target: Codes, options: Options) -> Array:
    """The scores of the features that `group` counts, on the host, with `target` as the classes."""
    scores = group.backend.xp.zeros(group.shape[1])
    contexts = group.no_classes.with_classes(group.backend.given(group.no_classes, target))
    for block, _, counts in group.count(contexts):
        sums = Sums(block, contexts, counts)
        scores[block.backend_index] = measures.score(sums, options.measure, options.alpha, options.side)[0]
    return to_host(scores)


def information_matrix(against: Callable[[int], Array], features: Array, options: Options) -> Array:
    """Entry [i, j] is the score of features[i] with features[j] as the target."""
    matrix = np.empty((len(features), len(features)), order="F")
    for place, target in enumerate(track(features.tolist(), len(features), "pairs", options.progress)):
        matrix[:, place] = against(target)[features]
    return matrix
