"""The matrix of information between features."""

from collections.abc import Callable

import numpy as np

from gpu_mifs._helpers.arrays import Array, to_host
from gpu_mifs._helpers.progress import track
from gpu_mifs.counting.contexts import Codes
from gpu_mifs.options import Options
from gpu_mifs.packing.group import FeatureGroup
from gpu_mifs.stats import measures
from gpu_mifs.stats.measures import Sums


def scores_against(group: FeatureGroup, target: Codes, options: Options) -> Array:
    """The scores of the features that `group` counts, on the host, with `target` as the classes."""
    scores = group.backend.xp.zeros(group.shape[1])
    contexts = group.no_classes.given(target).conditions_as_classes()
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
