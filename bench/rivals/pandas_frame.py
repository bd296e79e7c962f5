"""Hand-written pandas: qcut, factorize and bincount, a column at a time."""

from functools import partial

import numpy as np
import pandas as pd

from bench.agreement import same_scores
from bench.harness import Rival
from bench.rivals import logs


def rival(frame: pd.DataFrame, target: str, missing: str = "level") -> Rival:
    # qcut interpolates, which moves up to one row across each cut.
    agree = partial(same_scores, tolerance=20 / len(frame))
    return Rival("pandas by hand", partial(_scores, frame, target, missing), agree)


def _scores(frame: pd.DataFrame, target: str, missing: str) -> np.ndarray:
    if missing == "complete":
        frame = frame.dropna()
    y = pd.factorize(frame[target])[0]
    dates = frame.select_dtypes("datetime").columns
    codes = [_codes(frame[name]) for name in frame.columns.drop([target, *dates])]
    for name in dates:
        date = frame[name].dt
        codes += [pd.factorize(date.year)[0], pd.factorize(date.month)[0], _codes(date.day)]
    if missing == "pairwise":
        return np.array([logs.of_column(column[column >= 0], y[column >= 0]) for column in codes])
    return np.array([logs.of_column(column + 1, y) for column in codes])


def _codes(column: pd.Series) -> np.ndarray:
    """-1 where the value is missing."""
    if pd.api.types.is_numeric_dtype(column):
        return pd.qcut(column, 10, duplicates="drop").cat.codes.to_numpy()
    return pd.factorize(column)[0]
