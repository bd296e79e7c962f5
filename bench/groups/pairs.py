"""The search of every pair. PLINK is timed if `plink1.9` is on PATH."""

import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import xlogy

import gpu_mifs as gm
from bench import agreement, generators, ours, reference
from bench.harness import Faster, Rival, Row, Scale, Timed, Unavailable, race, timed
from bench.rivals.praznik import Praznik
from gpu_mifs._helpers.threads import usable_cpus
from gpu_mifs.options import Options
from gpu_mifs.pairs.matrix import information_matrix

SAMPLED = 1024  # features that praznik is timed on


def interacting(rows: int, features: int, xp: Any = np) -> tuple[Any, Any]:
    """Independent three-level features, of which the first and the last decide the class, with noise."""
    rng = xp.random.default_rng(0)
    X = rng.integers(0, 3, (features, rows)).astype(np.uint8).T
    return X, (X[:, 0] + X[:, -1]) % 2 ^ (rng.random(rows) < 0.3)


def check_joint(X: Any, y: Any, pairs: Any) -> None:
    for (one, other), joint in zip(
        pairs.indices[[0, -1]], pairs.table["joint"].to_numpy()[[0, -1]], strict=True
    ):
        levels = agreement.column(X, one).astype(int) * 256 + agreement.column(X, other).astype(int)
        agreement.same_scores(joint, reference.information(levels, y) - reference.chance(levels, y))


def plink(X: np.ndarray, y: np.ndarray) -> Timed:
    if not (program := shutil.which("plink1.9")):
        raise Unavailable("plink1.9 is not on PATH")
    with tempfile.TemporaryDirectory() as folder:
        codes = np.pad(np.array([0, 2, 3], np.uint8)[X.T], ((0, 0), (0, -len(X) % 4)))
        packed = (codes.reshape(len(codes), -1, 4) << np.uint8([0, 2, 4, 6])).sum(axis=2, dtype=np.uint8)
        Path(folder, "g.bed").write_bytes(b"\x6c\x1b\x01" + packed.tobytes())
        Path(folder, "g.bim").write_text("".join(f"1 s{n} 0 {n + 1} A C\n" for n in range(X.shape[1])))
        Path(folder, "g.fam").write_text("".join(f"f{n} i{n} 0 0 1 {own + 1}\n" for n, own in enumerate(y)))
        command = [program, "--bfile", "g", "--fast-epistasis", "boost", "--threads", str(usable_cpus())]
        return timed(partial(subprocess.run, command, cwd=folder, check=True, capture_output=True))


def genotypes(scale: Scale) -> Iterator[Row]:
    X, y = interacting(scale(4000), features := scale(8192, 100))
    work = ours.warm(
        f"score_pairs: {ours.describe(X, 'codes')}",
        partial(gm.score_pairs, X, y),
        Faster(6),
        partial(check_joint, X, y),
    )
    yield from race([work], Rival("plink1.9 --fast-epistasis boost", partial(plink, X, y)))
    with Praznik(X[:, :SAMPLED], y) as praznik:
        factor = max(features / SAMPLED, 1) ** 2
        rival = Rival(
            f"praznik jmiMatrix (extrapolated from {SAMPLED:,} features)",
            lambda: Timed(None, praznik.pairs().seconds * factor),
        )
        yield from race([replace(work, target=Faster(100))], rival)


def _by_hand(X: Any, y: np.ndarray) -> np.ndarray:
    """The best plain synergies among the pairs that occur together, from X.T @ X for each class."""
    parts = [X[y == own].astype(np.int32) for own in np.unique(y)]
    products = [sparse.triu(part.T @ part, 1, "csr") for part in parts]
    alone, rows = (
        np.array([part.getnnz(axis=0) for part in parts]),
        np.array([[part.shape[0]] for part in parts]),
    )
    terms, best = xlogy(np.arange(len(y) + 1), np.arange(len(y) + 1)), []

    def cells(*counts: np.ndarray) -> np.ndarray:
        return sum(terms[own].sum(axis=0) - terms[own.sum(axis=0)] for own in counts)

    singles = cells(alone, rows - alone)
    for start, stop in pairwise([*range(0, X.shape[1], 200), X.shape[1]]):
        both = np.stack([own[start:stop].toarray() for own in products])
        one, other = np.nonzero(both.any(axis=0))
        both, first, second = both[:, one, other], alone[:, one + start], alone[:, other]
        synergy = (
            cells(both, first - both, second - both, rows - first - second + both)
            - singles[one + start]
            - singles[other]
        )
        best.append(np.partition(synergy, -min(100, len(synergy)))[-100:] if len(synergy) else synergy)
    return np.sort(np.concatenate(best))[-100:]


def words(scale: Scale) -> Iterator[Row]:
    X, y = generators.words(scale(20_000), scale(20_000), classes=4)
    X.data[:] = 1
    work = ours.warm(
        f"score_pairs: {ours.describe(X, 'words')}, 4 classes",
        partial(gm.score_pairs, X, y),
        Faster(4),
        partial(check_joint, X, y),
    )
    yield from race([work], Rival("SciPy by hand, on the pairs that occur together", partial(_by_hand, X, y)))
    parts = [X[y == own].astype(np.int32) for own in range(4)]
    yield from race(
        [replace(work, target=None)],
        Rival("its four products alone", lambda: [(own.T @ own).nnz for own in parts]),
    )


def matrix(scale: Scale) -> Iterator[Row]:
    X, _ = interacting(scale(4000), scale(2048, 100))

    def column_by_column() -> np.ndarray:
        packed, features, options = (
            gm.pack(X, np.zeros(len(X), int), backend="numba"),
            np.arange(X.shape[1]),
            Options(measure="mi"),
        )
        return information_matrix(packed.against(features, options), features, options)

    work = ours.warm(f"pairwise: {ours.describe(X, 'codes')}", partial(gm.pairwise, X), Faster(4))
    yield from race([work], Rival("our count of a column at a time", column_by_column, agreement.same_scores))


CASES = {"genotypes": genotypes, "words": words, "matrix": matrix}
