"""Scoring matrices: speed, memory and start-up."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from bench import agreement, datasets, generators, ours, processes
from bench.harness import Faster, Rival, Row, Scale, best_times, limit, race
from bench.rivals import scipy_words
from bench.rivals.praznik import Praznik


def words(scale: Scale) -> Iterator[Row]:
    X, y = generators.words(scale(100_000), scale(50_000))
    name, by_hand = ours.describe(X, "words"), partial(scipy_words.scores, X, y)
    presence = ours.warm(f"{name}, presence", partial(ours.scores, X, y, bins="presence"), Faster(10))
    yield from race([presence], Rival("SciPy by hand", by_hand, agreement.same_scores))
    check = partial(agreement.textbook_scores, X=X, y=y)
    default = ours.warm(f"{name}, default bins", partial(ours.scores, X, y), Faster(3), check)
    yield from race([default], Rival("SciPy by hand (presence only)", by_hand))


def codes(scale: Scale) -> Iterator[Row]:
    X, y = generators.codes(scale(100_000), 1000)
    name = ours.describe(X, "byte codes")
    works = [
        ours.warm(f"{name}, column-major", partial(ours.scores, X, y), Faster(3)),
        ours.warm(f"{name}, row-major", partial(ours.scores, np.ascontiguousarray(X), y), Faster(2)),
    ]
    with Praznik(X, y) as praznik:
        yield from race(works, praznik.scoring())


def memory(scale: Scale) -> Iterator[Row]:
    X, y = generators.words(scale(100_000), scale(50_000))
    allowed = X.data.nbytes + X.indices.nbytes + X.indptr.nbytes + processes.BATCH_BYTES
    added = processes.scoring_memory(X, y).added
    yield limit(f"Memory added: {ours.describe(X, 'words')}", added, allowed, in_bytes=True)
    X, y = generators.words(scale(100_000), scale(1_000_000), classes=1000)
    peak = processes.scoring_memory(X, y, target_bins="categorical").peak
    yield limit(f"Peak memory: {ours.describe(X, 'words')}, 1,000 classes", peak, 2e9, in_bytes=True)


def import_time(scale: Scale) -> Iterator[Row]:
    [seconds] = best_times([partial(processes.python, "-c", "import gpu_mifs")])
    yield limit("Python's start and `import gpu_mifs`", seconds, 0.3)


def cold_command(scale: Scale) -> Iterator[Row]:
    [seconds] = best_times([partial(processes.score_command, datasets.path_of("BASEHOCK"), cold=True)])
    yield limit("`gpu-mifs score` on BASEHOCK, empty caches", seconds, 1.5)


CASES = {"words": words, "codes": codes, "memory": memory, "import": import_time, "cold": cold_command}
