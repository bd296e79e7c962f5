"""Binning, mixed tables, and reading files."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.csv
import pyarrow.parquet
from sklearn.datasets import dump_svmlight_file, load_svmlight_file
from sklearn.feature_extraction.text import CountVectorizer

from bench import agreement, generators, ours, processes
from bench.harness import AtMost, Faster, Rival, Row, Scale, Work, best_times, limit, race
from bench.ours import DECILES
from bench.rivals import pandas_frame, scikit
from bench.rivals.praznik import Praznik

FORMATS = {
    "csv": (pyarrow.csv.write_csv, "from pyarrow.csv import read_csv as read"),
    "parquet": (pyarrow.parquet.write_table, "from pyarrow.parquet import read_table as read"),
}


def floats(scale: Scale) -> Iterator[Row]:
    X, y = generators.floats(scale(100_000), 1000)
    name, check = (
        ours.describe(X, "float32, exact deciles"),
        partial(agreement.textbook_scores, X=X, y=y, **DECILES),
    )
    by_column, by_row = (partial(ours.scores, own, y, **DECILES) for own in (X, np.ascontiguousarray(X)))
    works = [
        ours.warm(f"{name}, column-major", by_column, Faster(3), check),
        ours.warm(f"{name}, row-major", by_row, Faster(2), check),
    ]
    with Praznik(X, y) as praznik:
        yield from race(works, praznik.scoring())
    yield from race([Work(works[0].name, by_column, None)], scikit.binned_information(X, y))


def memory(scale: Scale) -> Iterator[Row]:
    X, y = generators.floats(scale(100_000), 1000)
    added, allowed = processes.scoring_memory(X, y).added, X.size + processes.BATCH_BYTES
    yield limit(f"Memory added: {ours.describe(X, 'float32')}", added, allowed, in_bytes=True)


def frame(scale: Scale) -> Iterator[Row]:
    data = generators.mixed_table(scale(1_000_000), 100).to_pandas(date_as_object=False)
    work = ours.warm(
        f"{len(data):,} x 100 mixed pandas frame", partial(ours.scores, data, "y", **DECILES), Faster(5)
    )
    yield from race([work], pandas_frame.rival(data, "y"))


def command(suffix: str, scale: Scale) -> Iterator[Row]:
    table = generators.mixed_table(scale(1_000_000), 100)
    write, import_reader = FORMATS[suffix]
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder, f"table.{suffix}"))
        write(table, path)
        in_memory = partial(ours.scores, table, "y")
        from_file = partial(processes.score_command, path, "--target", "y")
        only_read = partial(processes.python, "-c", f"{import_reader}; read({path!r})")
        expected = in_memory(backend="numba")
        agreement.same_scores(processes.printed_scores(from_file()), expected, processes.PRINTED_TOLERANCE)
        seconds, reading, scoring = best_times([from_file, only_read, in_memory])
    name = f"{len(table):,} x 100 mixed table as {suffix}, through the command"
    rival = f"1.5 x a process that only reads it with PyArrow ({reading:.2f} s) + our score ({scoring:.2f} s)"
    yield Row(name, seconds, rival, 1.5 * reading + scoring, AtMost(1))


def svmlight(scale: Scale) -> Iterator[Row]:
    from gpu_mifs.inputs import files, readers
    from gpu_mifs.inputs.dataset import Reading

    def agree(dataset: Any, loaded: Any) -> None:
        occurring = loaded[0][:, np.unique(loaded[0].indices)]  # ours drops the ids that no row has
        assert (dataset.features != occurring).nnz == 0, "the entries differ"
        np.testing.assert_array_equal(np.asarray(dataset.target, float), loaded[1])

    X, y = generators.words(scale(50_000), scale(50_000))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "words.svm")
        dump_svmlight_file(X, y, str(path), zero_based=False)
        read = partial(readers.read, files.list_files(path), Reading())
        work = Work(f"Reading svmlight: {ours.describe(X, 'words')}", read, Faster(2))
        yield from race([work], Rival("scikit-learn's loader", partial(load_svmlight_file, path), agree))


def text(scale: Scale) -> Iterator[Row]:
    from gpu_mifs.inputs.text import count_words

    texts, _ = generators.documents(scale(50_000), scale(50_000))
    vectorizer = CountVectorizer(binary=True)

    def agree(found: Any, expected: Any) -> None:
        presence, words = found
        assert list(words) == list(vectorizer.get_feature_names_out()), "the words differ"
        assert (presence != expected).nnz == 0, "the documents that hold them differ"

    name = f"Tokenizing {len(texts):,} documents, {texts.nbytes / 1e6:.0f} MB"
    rival = Rival("CountVectorizer", partial(vectorizer.fit_transform, texts.to_pylist()), agree)
    yield from race([Work(name, partial(count_words, texts), Faster(3))], rival)


CASES = {
    "floats": floats,
    "memory": memory,
    "frame": frame,
    **{suffix: partial(command, suffix) for suffix in FORMATS},
    "svmlight": svmlight,
    "text": text,
}
