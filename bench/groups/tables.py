"""Binning, mixed tables, and reading files."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

from bench import agreement, generators, ours, processes
from bench.harness import Faster, Rival, Row, Scale, Work, limit, race
from bench.ours import DECILES
from bench.rivals import pandas_frame, scikit
from bench.rivals.praznik import Praznik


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


CASES = {
    "floats": floats,
    "memory": memory,
    "frame": frame,
    "svmlight": svmlight,
}
