"""The remaining ways in: the command on each format, scikit-learn's function, and the other public calls."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.feather
import scipy.io
from scipy import sparse
from sklearn import feature_selection
from sklearn.datasets import dump_svmlight_file
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.pipeline import make_pipeline

import gpu_mifs as gm
from bench import agreement, generators, ours, processes
from bench.harness import AtMost, Faster, Rival, Row, Scale, Work, extrapolated, race
from bench.rivals import scipy_words
from bench.rivals.praznik import Praznik
from gpu_mifs.sklearn import MISelector, WordSelector, mutual_info_classif

SAMPLED = 40  # features that scikit-learn is timed on
# A whole process that reads with SciPy or scikit-learn and scores by hand.
BY_HAND = """
import sys, numpy as np, scipy.io
from scipy import sparse
from bench.rivals.scipy_words import scores
path = sys.argv[1]
{read}
np.savetxt(sys.stdout, scores(sparse.csr_matrix(X), np.load(sys.argv[2])))
"""
SPARSE_FORMATS = {
    "npz": (sparse.save_npz, "X = sparse.load_npz(path)"),
    "mat": (
        lambda path, X: scipy.io.savemat(path, {"X": X}),
        "X = scipy.io.loadmat(path, spmatrix=False)['X']",
    ),
    "mtx": (scipy.io.mmwrite, "X = scipy.io.mmread(path, spmatrix=False)"),
    "svm": (
        lambda path, X: dump_svmlight_file(X, np.zeros(X.shape[0]), str(path)),
        "from sklearn.datasets import load_svmlight_file; X = load_svmlight_file(path)[0]",
    ),
}


def sparse_files(scale: Scale) -> Iterator[Row]:
    for rows in 1000, scale(50_000):
        X, y = generators.words(rows, rows // 2)
        X = X[:, X.getnnz(axis=0) > 0]
        with tempfile.TemporaryDirectory() as folder:
            np.save(labels := Path(folder, "y.npy"), y)
            for suffix, (write, read) in SPARSE_FORMATS.items():
                write(path := Path(folder, f"words.{suffix}"), X)
                run = partial(processes.score_command, path, "--labels", labels, "--bins", "presence")
                check = partial(_printed, scipy_words.scores(X, y))
                rival = Rival(
                    "a SciPy script", partial(processes.python, "-c", BY_HAND.format(read=read), path, labels)
                )
                yield from race(
                    [Work(f"The command on .{suffix}: {ours.describe(X, 'words')}", run, Faster(2), check)],
                    rival,
                )


def _printed(wanted: np.ndarray, output: bytes) -> None:
    agreement.same_scores(processes.printed_scores(output), wanted, processes.PRINTED_TOLERANCE)


def dense_files(scale: Scale) -> Iterator[Row]:
    (X, y), table = generators.floats(scale(100_000), 1000), generators.mixed_table(scale(1_000_000), 100)
    with tempfile.TemporaryDirectory() as folder:
        np.save(matrix := Path(folder, "X.npy"), X)
        np.save(labels := Path(folder, "y.npy"), y)
        pyarrow.feather.write_feather(table, frame := Path(folder, "table.feather"))
        load_matrix = f"import numpy; numpy.load({str(matrix)!r})"
        load_table = f"import pyarrow.feather as feather; feather.read_table({str(frame)!r})"
        for name, arguments, wanted, read in [
            (
                f".npy: {ours.describe(X, 'float32')}",
                (matrix, "--labels", labels),
                ours.scores(X, y),
                load_matrix,
            ),
            (
                f".feather: {len(table):,} x 100 mixed",
                (frame, "--target", "y"),
                ours.scores(table, "y"),
                load_table,
            ),
        ]:
            work = Work(
                f"The command on {name}",
                partial(processes.score_command, *arguments),
                None,
                partial(_printed, wanted),
            )
            yield from race(
                [work], Rival("a process that only reads it", partial(processes.python, "-c", read))
            )


def score_function(scale: Scale) -> Iterator[Row]:
    for kind, (X, y) in (
        ("word counts", generators.words(scale(30_000), scale(20_000))),
        ("codes", generators.codes(500, 50)),
    ):
        theirs = partial(
            feature_selection.mutual_info_classif, X[:, :SAMPLED].astype(int), y, discrete_features=True
        )
        rival = Rival(
            f"scikit-learn's (extrapolated from {SAMPLED} features)",
            partial(extrapolated, theirs, X.shape[1] / SAMPLED),
            lambda own, wanted: agreement.same_scores(own[:SAMPLED], wanted),
        )
        run = partial(mutual_info_classif, X, y, discrete_features=True)
        yield from race([ours.warm(f"mutual_info_classif: {ours.describe(X, kind)}", run, Faster(2))], rival)


def selectors(scale: Scale) -> Iterator[Row]:
    """Each class is fitted and applied, beside the pipeline that it replaces."""
    for rows in 300, scale(20_000):
        texts, y = generators.documents(rows, rows)
        texts = texts.to_pylist()
        pipeline = make_pipeline(
            CountVectorizer(), feature_selection.SelectKBest(feature_selection.chi2, k=100)
        )
        run = partial(_fit_and_apply, WordSelector, texts, y, k=100)
        rival = Rival("CountVectorizer and chi2", partial(pipeline.fit_transform, texts, y))
        yield from race([ours.warm(f"WordSelector, k = 100: {rows:,} documents", run, Faster(2))], rival)
    for rows, features in (300, 40), (scale(50_000), 300):
        X, y = generators.floats(rows, features)
        run = partial(_fit_and_apply, MISelector, X, y, k=10)
        with Praznik(X, y) as praznik:
            work = ours.warm(f"MISelector, k = 10: {ours.describe(X, 'float32')}", run, Faster(2))
            yield from race([work], Rival("praznik CMIM", praznik.selecting("cmim", 10).run))


def _fit_and_apply(selector: type, X: Any, y: np.ndarray, **options: Any) -> Any:
    return selector(**options).fit_transform(X, y)


def other_calls(scale: Scale) -> Iterator[Row]:
    X, y = generators.words(scale(30_000), scale(20_000))
    name, presence = ours.describe(X, "words"), {"bins": "presence"}
    each = Rival(
        "SciPy by hand, class by class",
        lambda: [scipy_words.scores(X, (y == own) * 1) for own in range(20)],
        agreement.same_scores,
    )

    def per_class(**backend: str) -> list[np.ndarray]:
        return [
            scores.values for scores in gm.score_classes(X, y, measure="mi", **presence, **backend).values()
        ]

    yield from race([ours.warm(f"score_classes: {name}", per_class, Faster(2))], each)

    few = X[:, :200]
    pairs = Rival(
        "SciPy by hand, column by column",
        lambda: np.stack([scipy_words.scores(few, (column > 0) * 1) for column in few.toarray().T], axis=1),
        agreement.same_scores,
    )
    yield from race(
        [ours.warm("pairwise: 200 of those words", partial(gm.pairwise, few, **presence), Faster(2))], pairs
    )

    kept = gm.score(X, y, **presence).keep(k=1000)
    transform = Work("transform: 1,000 of those words", partial(kept.transform, X), AtMost(1.5))
    yield from race([transform], Rival("SciPy's own indexing", lambda: X[:, kept.indices]))
    table = Work(f"score, then .table: {name}", lambda: gm.score(X, y, **presence).table, None)
    yield from race([table], Rival("score alone", partial(ours.scores, X, y, **presence)))


CASES = {
    "sparse-files": sparse_files,
    "dense-files": dense_files,
    "function": score_function,
    "selectors": selectors,
    "calls": other_calls,
}
