"""The matrix of information between features."""

import numpy as np

from gpu_mifs import measures
from gpu_mifs.arrays import Array, to_host
from gpu_mifs.counting.contexts import Contexts
from gpu_mifs.errors import OptionError
from gpu_mifs.measures import Sums
from gpu_mifs.memory import free_host_bytes
from gpu_mifs.options import Options
from gpu_mifs.packing.packed import Packed
from gpu_mifs.progress import track


def require_room(features: int) -> None:
    needed, free = 8 * features**2, free_host_bytes()
    if needed > free:
        raise OptionError(
            f"a matrix of {features:,} by {features:,} features takes {needed / 1e9:,.1f} GB, "
            f"but {free / 1e9:,.1f} GB are free; name fewer with features="
        )


def information_matrix(packed: Packed, features: Array, options: Options) -> Array:
    """Entry [i, j] is the score of features[i] with features[j] as the target."""
    xp = packed.backend.xp
    chosen, wanted = packed.only(features).for_many_passes(None), xp.asarray(features)
    no_classes = Contexts.of(xp, xp.zeros(packed.classes.rows, np.int32), 1)
    matrix, scores = np.empty((len(features), len(features)), order="F"), xp.empty(packed.shape[1])
    for place, target in enumerate(track(features.tolist(), len(features), "pairs", options.progress)):
        contexts = no_classes.given(*packed.codes(target)).conditions_as_classes()
        for block, _, counts in chosen.count(contexts):
            sums = Sums(block, contexts, counts)
            scores[block.backend_index] = measures.score(sums, options.measure, options.alpha, options.side)[
                0
            ]
        matrix[:, place] = to_host(scores[wanted])
    return matrix
