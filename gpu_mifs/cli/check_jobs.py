"""The jobs of `check`. Together they run every kernel.

In each input the classes are equally large, and feature 0 tells odd classes from even ones. So it holds
exactly one bit, at any order, and no other feature holds as much.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from gpu_mifs import api

KNOWN_BITS = 1.0


class Job(NamedTuple):
    name: str
    call: Callable[..., Any]
    X: Any
    y: Any
    options: dict[str, Any]


def jobs() -> list[Job]:
    rng = np.random.default_rng(0)

    def classes(rows: int, count: int) -> Any:
        return rng.permutation(np.arange(rows) % count)

    def with_known_feature(X: Any, y: Any) -> tuple[Any, Any]:
        X[:, 0] = 1 - y % 2
        return X, y

    def words(rows: int, features: int, count: int, rate: float) -> tuple[Any, Any]:
        X, y = with_known_feature(rng.poisson(rate, (rows, features)).astype(float), classes(rows, count))
        X[:, 1] *= 3  # leaves gaps between its values, so its codes differ from them
        return sparse.csr_array(X), y

    def with_a_pair(X: Any, y: Any) -> tuple[Any, Any]:
        """Features 2 and 3 tell the class only together."""
        X = X.tolil() if sparse.issparse(X) else X.copy()
        X[:, 2] = own = rng.integers(0, 2, len(y))
        X[:, 3] = own ^ y % 2
        return X, y

    four = classes(4000, 4)
    gaps = np.where(rng.random((len(four), 20)) < 0.05, np.nan, 0)
    floats = with_known_feature((rng.normal(size=gaps.shape) + four[:, None] / 9 + gaps).astype("f4"), four)
    few_rows = with_known_feature(rng.normal(size=(200, 5)).astype("f4"), classes(200, 4))
    codes = with_known_feature(rng.integers(0, 3, (16_000, 40), np.uint8), classes(16_000, 2))
    levels = with_known_feature(rng.integers(0, 250, (8000, 3), np.uint8), classes(8000, 100))
    counts, topics = words(2000, 400, 4, 0.05), words(3000, 1000, 1000, 0.002)
    unsorted = counts[0][:, np.append(0, rng.permutation(np.arange(1, 400)))], counts[1]
    weights = counts[0] * 1.0
    weights.data[weights.indices > 0] *= rng.normal(size=np.count_nonzero(weights.indices))

    def weighted(data: tuple[Any, Any]) -> dict[str, Any]:
        """Gives every class the same weights, so that the classes stay equally large."""
        place = np.argsort(np.argsort(data[1], kind="stable"))
        return {"sample_weight": 0.3 + place % np.count_nonzero(data[1] == 0) % 7}

    def score(name: str, data: tuple[Any, Any], **options: Any) -> Job:
        return Job(name, api.score, *data, {"measure": "mi", "target_bins": "categorical"} | options)

    def select(name: str, data: tuple[Any, Any], **options: Any) -> Job:
        return Job(name, api.select, *data, {"k": 4, "target_bins": "categorical"} | options)

    return [
        score("floats with missing values", floats),
        score("floats in few rows", few_rows),
        score("floats at order 2", floats, alpha=2),
        score("floats at order 0.001", floats, alpha=0.001, missing="pairwise"),
        score("codes", codes),
        score("250 levels in 100 classes", levels, bins="categorical"),
        score("the same as 64-bit integers", (levels[0].astype(np.int64), levels[1]), bins="categorical"),
        score("word counts", counts),
        score("words in unsorted rows", unsorted, bins="presence"),
        score("signed word weights", (weights, counts[1])),
        score("words against 8 shuffles", counts, bins="presence", permutations=8),
        # So little memory that these mostly empty tables are counted by sorting.
        score("words in 1,000 classes", topics, bins="presence", memory_limit="8MB"),
        score("the same at order 0.001", topics, bins="presence", memory_limit="8MB", alpha=0.001),
        score("signed word weights in chunks", (weights, counts[1]), memory_limit="512kB"),
        score("word counts beyond chance", counts, measure="corrected_mi"),
        score("frequent words", words(4000, 60, 2, 0.4)),
        score("weighted floats", floats, **weighted(floats)),
        score("weighted word counts", counts, **weighted(counts)),
        score("floats cut by the classes", floats, bins="mdl"),
        select("weighted codes", codes, **weighted(codes)),
        select("half-samples of codes", codes, method="mrmr", resamples=2),
        select("floats by classwise", floats),
        select("word counts by classwise", counts),
        select("codes by jmi", codes, method="jmi"),
        select("floats by cmi", floats, method="cmi"),
        select("word counts by mrmr", counts, method="mrmr"),
        select("from pairs of codes", with_a_pair(*codes), pairs=True),
        select("from pairs of words", with_a_pair(*words(2000, 300, 2, 0.002)), pairs=True),
    ]
