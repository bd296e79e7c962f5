"""Rényi mRMR on three text sets: how the two sides differ, and what that does to a classifier."""

import argparse
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.model_selection import StratifiedShuffleSplit
from sklearn.naive_bayes import BernoulliNB

from bench import datasets, ours
from bench.harness import Unavailable
from bench.report import cells, table_head

NAMES = ("BASEHOCK", "RELATHE", "PCMAC")
K = 50
FILE_ORDER = {"alpha": math.inf, "side": "feature", "ties": "order"}
SETTINGS = [
    {"alpha": 1, "side": "class", "ties": "relevance"},
    *(
        {"alpha": alpha, "side": side, "ties": "relevance"}
        for alpha in (0.5, 2, 5, math.inf)
        for side in ("class", "feature")
    ),
    FILE_ORDER,
]

TextSets = dict[str, tuple[Any, np.ndarray]]


def side_ratios(sets: TextSets) -> Iterator[str]:
    yield "## Feature-side relevance over class-side relevance\n"
    yield "For a word with rate q the prediction is q^(alpha-1), up to a factor that does not depend on q."
    yield "The slope is that of log ratio on log q. Words that score 0 on either side are left out.\n"
    yield table_head("Data", "Order", "Median ratio", "Median q^(alpha-1)", "Slope", "Predicted slope")
    for name, (X, y) in sets.items():
        rates = X.getnnz(axis=0) / len(y)
        for alpha in (0.5, 2, 5):
            feature_side, class_side = (
                ours.scores(X, y, bins="presence", alpha=alpha, side=side) for side in ("feature", "class")
            )
            used = (feature_side > 0) & (class_side > 0)
            ratio, q = feature_side[used] / class_side[used], rates[used]
            slope = np.polyfit(np.log(q), np.log(ratio), 1)[0]
            figures = alpha, np.median(ratio), np.median(q ** (alpha - 1)), slope, alpha - 1
            yield cells(name, *(f"{figure:.3g}" for figure in figures))


def file_order_walk(sets: TextSets) -> Iterator[str]:
    yield "## mRMR at order inf on the feature side\n"
    yield table_head("Data", "Words above 0", 'First picks, `ties="order"`', '`ties="relevance"`')
    for name, (X, y) in sets.items():
        relevant = np.count_nonzero(ours.scores(X, y, bins="presence", **FILE_ORDER))
        walks = (_mrmr(X, y, 12, FILE_ORDER | {"ties": ties}) for ties in ("order", "relevance"))
        yield cells(name, f"{relevant} of {X.shape[1]:,}", *(", ".join(map(str, walk)) for walk in walks))


def accuracies(sets: TextSets, splits: int) -> Iterator[str]:
    yield f"## Held-out accuracy of {K} mRMR picks\n"
    yield f"BernoulliNB, mean ± standard deviation over {splits} stratified 80/20 splits."
    yield "Words are selected on the training part only. At order 1 the sides are equal.\n"
    yield table_head("Order", "Side", "Ties", *sets)
    splitter = StratifiedShuffleSplit(splits, test_size=0.2, random_state=0)
    for setting in SETTINGS:
        runs = [
            [_accuracy(X, y, *split, setting) for split in splitter.split(X, y)] for X, y in sets.values()
        ]
        figures = (f"{np.mean(run):.3f} ± {np.std(run):.3f}" for run in runs)
        yield cells(*map(str, setting.values()), *figures)


def _mrmr(X: Any, y: np.ndarray, k: int, setting: dict[str, Any]) -> np.ndarray:
    return ours.picks(X, y, k=k, method="mrmr", bins="presence", **setting)


def _accuracy(X: Any, y: np.ndarray, train: np.ndarray, test: np.ndarray, setting: dict[str, Any]) -> float:
    kept = X[:, _mrmr(X[train], y[train], K, setting)]
    return BernoulliNB().fit(kept[train], y[train]).score(kept[test], y[test])


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.renyi_study", description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=datasets.FOLDER, help="holds the .mat files")
    parser.add_argument("--splits", type=int, default=20)
    arguments = parser.parse_args()
    try:
        sets = {name: datasets.word_presence(name, arguments.folder) for name in NAMES}
    except Unavailable as reason:
        parser.error(str(reason))
    for section in (side_ratios(sets), file_order_walk(sets), accuracies(sets, arguments.splits)):
        print(*section, sep="\n", end="\n\n", flush=True)


if __name__ == "__main__":
    main()
