"""Seeded inputs, each as (features, classes). With `xp=cupy` they are made on the device."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse

SEED = 0
FACTORS = 20  # hidden causes that the dense columns share


class _Corpus:
    """Zipf's law, with a fifth of each document drawn from its class's own ranking of the words."""

    def __init__(self, rows: int, vocabulary: int, classes: int, xp: Any) -> None:
        self.xp, self.vocabulary, self.classes = xp, vocabulary, classes
        self.rng = xp.random.default_rng(SEED)
        self.y = self.rng.integers(0, classes, rows)
        self.word_of_rank = xp.argsort(self.rng.random(vocabulary))

    def tokens(self, y: Any, mean_length: float) -> tuple[Any, Any]:
        """The row and the word of every token, in documents of log-normal length."""
        xp, rng = self.xp, self.rng
        ends = xp.cumsum(xp.exp(0.5 * rng.standard_normal(len(y))))
        total = round(len(y) * mean_length)
        row = xp.searchsorted(ends * (total / ends[-1]), xp.arange(total, dtype=xp.float64))
        rank = xp.exp(rng.random(total) * np.log(self.vocabulary + 1)).astype(xp.int64) - 1
        topical = rng.random(total) < 0.2
        rank += topical * (y * max(1, self.vocabulary // self.classes))[row]
        return row, self.word_of_rank[rank % self.vocabulary]

    def counts(self, y: Any, mean_length: float, sparse: Any) -> Any:
        xp = self.xp
        row, word = self.tokens(y, mean_length)
        cells, counts = xp.unique(row * self.vocabulary + word, return_counts=True)
        starts = xp.searchsorted(cells, xp.arange(len(y) + 1) * self.vocabulary)
        parts = counts.astype(xp.float64), (cells % self.vocabulary).astype(xp.int32), starts.astype(xp.int32)
        return sparse.csr_matrix(parts, shape=(len(y), self.vocabulary))


def words(
    rows: int,
    vocabulary: int,
    classes: int = 20,
    per_row: int = 100,
    xp: Any = np,
    sparse: Any = scipy.sparse,
) -> tuple[Any, Any]:
    """Word counts as a vectorizer gives them: canonical CSR with about `per_row` non-zeros a row."""
    corpus = _Corpus(rows, vocabulary, classes, xp)
    # Words repeat, so find by trial the length that gives `per_row` distinct ones.
    length, trial = float(per_row), corpus.y[:1000]
    for _ in range(8):
        length *= per_row * len(trial) / corpus.counts(trial, length, sparse).nnz
    step = max(1, int(2**24 / length))
    blocks = [corpus.counts(corpus.y[start : start + step], length, sparse) for start in range(0, rows, step)]
    return sparse.vstack(blocks, format="csr"), corpus.y


def documents(rows: int, vocabulary: int, classes: int = 20) -> tuple[pa.ChunkedArray, np.ndarray]:
    """Texts of about 150 tokens, with some capitals and punctuation."""
    corpus = _Corpus(rows, vocabulary, classes, np)
    rng = corpus.rng
    letters = rng.integers(ord("a"), ord("z") + 1, (vocabulary, 10), dtype=np.uint8)
    letters[np.arange(10) >= rng.integers(2, 11, (vocabulary, 1))] = 0
    plain = letters.view("S10").ravel().astype(str)
    spellings = np.concatenate([plain, np.char.capitalize(plain), np.char.add(plain, ",")])
    row, word = corpus.tokens(corpus.y, 150)
    spelling = rng.choice(3, len(word), p=[0.8, 0.1, 0.1]) * vocabulary + word
    starts = np.searchsorted(row, np.arange(rows + 1)).astype(np.int32)
    tokens = pa.ListArray.from_arrays(starts, pa.array(spellings.tolist()).take(spelling))
    return pa.chunked_array([pc.binary_join(tokens, " ")]), corpus.y


def write_svmlight(X: Any, y: np.ndarray, path: Path) -> None:
    """Writes CSR counts, many times faster than scikit-learn does."""
    ids, values, labels = (pa.array(own.astype(int)).cast(pa.string()) for own in (X.indices, X.data, y))
    rows = pa.ListArray.from_arrays(X.indptr, pc.binary_join_element_wise(ids, values, ":"))
    lines = pc.binary_join_element_wise(labels, pc.binary_join(rows, " "), "\n", " ")
    path.write_bytes(lines.buffers()[2])


def floats(rows: int, features: int, classes: int = 10, xp: Any = np) -> tuple[Any, Any]:
    """Column-major float32: every second column is log-normal, the others normal."""

    def skew(block: Any) -> Any:
        block[1::2] = xp.exp(block[1::2])
        return block

    return _correlated(rows, features, classes, skew, np.float32, xp)


def codes(
    rows: int, features: int, classes: int = 10, levels: int = 10, skewed: bool = False, xp: Any = np
) -> tuple[Any, Any]:
    """Column-major codes, about uniform or, when `skewed`, with some nine rows in ten at level 0."""

    def cut(block: Any) -> Any:
        share = 1 / (1 + xp.exp(-1.702 * block))  # within 0.01 of the normal distribution function
        return xp.minimum((share**20 if skewed else share) * levels, levels - 1)

    return _correlated(rows, features, classes, cut, np.min_scalar_type(levels - 1), xp)


def mixed_table(rows: int, features: int) -> pa.Table:
    """70% floats, 25% text and 5% dates, every fifth column with gaps, then the class as `y`."""
    numbers, y = floats(rows, features)
    rng = np.random.default_rng(SEED)
    columns = {}
    for index, values in enumerate(numbers.T):
        gaps = rng.random(rows) < 0.02 if index % 5 == 0 else None
        if index % 20 == 19:
            days = 17_000 + (values * 1000).astype(np.int32) % 2900
            columns[f"date{index}"] = pa.array(days, pa.date32())
        elif index % 20 >= 14:
            levels = 3 + index // 2
            labels = pa.array([f"kind {level}" for level in range(levels)])
            columns[f"text{index}"] = labels.take(pa.array((values * levels).astype(int) % levels, mask=gaps))
        else:
            columns[f"number{index}"] = pa.array(values.astype(np.float64), mask=gaps)
    return pa.table({**columns, "y": y})


def _correlated(
    rows: int, features: int, classes: int, finish: Callable[[Any], Any], dtype: Any, xp: Any
) -> tuple[Any, Any]:
    """Unit-variance mixtures of noise and a factor that depends on the class, passed through `finish`."""
    rng = xp.random.default_rng(SEED)
    y = rng.integers(0, classes, rows)
    class_means = rng.standard_normal((FACTORS, classes), dtype=xp.float32)
    factors = 0.6 * class_means[:, y] + 0.8 * rng.standard_normal((FACTORS, rows), dtype=xp.float32)
    columns = xp.empty((features, rows), dtype)
    step = 2 * max(1, 2**23 // rows)  # even, so that `finish` sees which columns are odd
    for start in range(0, features, step):
        index = xp.arange(start, min(start + step, features))
        loading = 0.9 * rng.random((len(index), 1), dtype=xp.float32)
        noise = rng.standard_normal((len(index), rows), dtype=xp.float32)
        mixed = loading * factors[index % FACTORS] + xp.sqrt(1 - loading**2) * noise
        columns[start : start + step] = finish(mixed).astype(dtype)
    return columns.T, y
