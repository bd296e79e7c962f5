"""The permutation test: p-values, family-wise p-values and false discovery rates."""

from collections.abc import Callable, Iterator

import numpy as np

from gpu_mifs._helpers.arrays import Array, ArrayModule, to_host
from gpu_mifs._helpers.progress import track
from gpu_mifs._helpers.threads import parallel_map
from gpu_mifs.counting.contexts import Contexts
from gpu_mifs.counting.steps import lowest_tie
from gpu_mifs.options import Options
from gpu_mifs.packing.group import FeatureGroup
from gpu_mifs.stats import labels
from gpu_mifs.stats.findings import Findings, PValues

PILOT = 16  # extra shuffles that give each feature's null mean and spread; they are not part of the test
MOST_SHARED = 32  # shuffles in one pass over the data
MOST_ASKED = 2 * MOST_SHARED  # shuffles that are scored before their results are added up
CACHED_KEYS = 2**15  # that a CPU hashes at a time
GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)
FAMILY_ONE_IN = 20  # the level of the threshold that plots draw
ARIMOTO_TIE = 1e-7  # relative; the same table with its classes in another order rounds differently


def shuffled(classes: Contexts, seed: int, first: int, count: int, threads: int = 1) -> Array:
    """Returns `count` shuffles of the cells of `classes.to_shuffle`, numbered from `first`.

    Each depends only on the seed and its own number, so every back end and worker draws the same ones.
    A class stays within its stratum.
    """
    classes = classes.to_shuffle
    xp, rows, code_bits = classes.xp, classes.rows, (classes.classes - 1).bit_length()
    stratum_bits, codes = (classes.strata - 1).bit_length(), classes.cells.astype(np.uint64)
    if stratum_bits:
        stratum, codes = divmod(codes, np.uint64(classes.classes))
        codes |= stratum << np.uint64(64 - stratum_bits)
        by_stratum = xp.argsort(stratum[0], kind="stable")
    streams = _mixed(_mixed(xp.full(1, seed, np.uint64)) + xp.arange(first, first + count, dtype=np.uint64))
    cells = xp.empty((count, rows), np.int32)
    step = CACHED_KEYS if xp is np else count * rows
    together = max(1, step // rows)

    def draw(start: int) -> None:
        own = streams[start : start + together, None]
        keys = xp.empty((len(own), rows), np.uint64)
        for row in range(0, rows, step):
            counters = xp.arange(row, min(row + step, rows), dtype=np.uint64)
            # Each class code rides in the low bits of a random key, so a plain sort shuffles them.
            random = _mixed(own + counters * GOLDEN_RATIO) << np.uint64(code_bits)
            if stratum_bits:  # and its stratum in the high bits
                random &= np.uint64(2 ** (64 - stratum_bits) - 1)
            keys[:, row : row + step] = random | codes[:, row : row + step]
        keys.sort(axis=1)
        keys &= np.uint64(2**code_bits - 1)
        if stratum_bits:
            cells[start : start + together, by_stratum] = keys + stratum[:, by_stratum] * classes.classes
        else:
            cells[start : start + together] = keys

    parallel_map(draw, range(0, count, together), threads)
    return cells


def _mixed(counters: Array) -> Array:
    """The output function of SplitMix64."""
    bits = counters + GOLDEN_RATIO
    for shift, multiplier in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        bits ^= bits >> np.uint64(shift)
        bits *= np.uint64(multiplier)
    bits ^= bits >> np.uint64(31)
    return bits


def null_scores(
    group: FeatureGroup, options: Options, count: int, draw: Callable[[int, int], Array]
) -> Array:
    """Scores every feature under `count` shuffles, and returns an array of shuffles by features.

    `draw(start, number)` must return that many of the shuffles, from the one at `start`.
    """
    scores = group.backend.xp.empty((count, group.shape[1]))
    measure = "mi" if options.measure == "corrected_mi" else options.measure  # every shuffle has one chance
    shared = min(max(group.backend.table_bytes // (16 * group.classes.rows), 1), MOST_SHARED)
    shared = 1 if group.classes.overlaps else shared
    for start in range(0, count, shared):
        contexts = group.classes.shuffled(draw(start, min(shared, count - start)))
        for block, own, counts in group.count(contexts):
            found = labels.score(
                labels.sums_of(block, contexts, counts), measure, options.alpha, options.side
            )
            scores[start : start + len(contexts)][own, block.backend_index] = found
    return scores


def permutation_test(
    xp: ArrayModule,
    nulls: Callable[[int, int], Array],
    room: int,
    found: Findings,
    class_freedom: int,
    options: Options,
) -> tuple[PValues, float | None]:
    """Compares the scores in `found` with those under shuffles.

    `class_freedom` is one less than the classes, times the strata.
    Returns the p-values, and the score above which `p_family` is at most 0.05, if there are enough shuffles.

    `nulls(first, count)` must return the scores under those shuffles, as shuffles by features. They are asked
    for in batches of about `room` bytes, so memory does not grow with their number.
    """
    shared = min(max(room // (16 * len(found.rows)), 1), MOST_ASKED)
    shuffles, defined = options.permutations, np.flatnonzero(~np.isnan(found.score))
    observed = found.score[defined]
    chance = np.zeros(len(defined))
    if found.chance is not None and options.measure == "corrected_mi":
        chance = found.chance[defined]
    floor = xp.asarray(lowest_tie(observed, 1.0) if options.alpha == 1 else observed * (1 - ARIMOTO_TIE))
    chance, columns = (
        xp.asarray(chance),
        slice(None) if len(defined) == len(found.rows) else xp.asarray(defined),
    )

    def batches(first: int, last: int) -> Iterator[Array]:
        numbers = range(first, last)
        for number in track(numbers, len(numbers), "shuffling", options.progress) if first else numbers:
            if (number - first) % shared == 0:
                yield nulls(number, min(shared, last - number))[:, columns]

    results = PValues(*np.full((3, len(found.rows)), np.nan))
    if not len(defined):
        return results, None
    freedom = np.maximum((found.levels[defined] - 1) * class_freedom, 1)
    mean, spread = _null_moments(xp, batches(0, PILOT), xp.asarray(freedom), xp.asarray(found.rows[defined]))
    own_floor = floor + chance  # the nulls are not corrected for chance
    standard = (own_floor - mean) / spread
    order = xp.argsort(standard)
    hits, pooled_hits = xp.zeros((2, len(defined)), np.int64)
    highest = []  # one number for each shuffle
    for scores in batches(PILOT, PILOT + shuffles):
        hits += (scores >= own_floor).sum(axis=0)
        highest.append((scores - chance if options.measure == "corrected_mi" else scores).max(axis=1))
        scores -= mean
        scores /= spread
        pooled = scores.reshape(-1)
        pooled.sort()
        pooled_hits += len(pooled) - xp.searchsorted(pooled, standard[order])

    results.p_value[defined] = (1 + to_host(hits)) / (1 + shuffles)
    maxima = np.sort(to_host(xp.concatenate(highest)))
    results.p_family[defined] = (1 + shuffles - np.searchsorted(maxima, to_host(floor))) / (1 + shuffles)
    # Benjamini-Hochberg on p-values from the pooled null, which are as many times finer as there are
    # features.
    pooled_p = (1 + to_host(pooled_hits)) / (1 + shuffles * len(defined))
    rates = pooled_p * len(defined) / np.arange(len(defined), 0, -1)
    results.q_value[defined[to_host(order)]] = np.minimum.accumulate(np.minimum(rates, 1))
    allowed = (1 + shuffles) // FAMILY_ONE_IN
    return results, float(maxima[-allowed]) if allowed else None


def _null_moments(
    xp: ArrayModule, pilot: Iterator[Array], freedom: Array, rows: Array
) -> tuple[Array, Array]:
    """Returns each feature's mean and standard deviation over the `pilot` batches of shuffled scores."""
    total, squares = xp.zeros((2, len(rows)))
    for scores in pilot:
        for shuffle in scores:  # one by one, so that the sums do not depend on the size of a batch
            total += shuffle
            squares += shuffle * shuffle
    mean = total / PILOT
    # A few shuffles can miss a rare word's tail, so the spread is at least that of a chi-squared law.
    spread = xp.sqrt(xp.maximum(squares / PILOT - mean * mean, 2 * mean * mean / freedom))
    return mean, xp.where(spread > 0, spread, 1 / rows)
