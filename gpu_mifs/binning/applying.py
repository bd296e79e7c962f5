"""Applies one feature's fitted bins to new values."""

import math
import re
from typing import Any

import numpy as np

from gpu_mifs._helpers.arrays import Array
from gpu_mifs.binning.fitted import UNSEEN, FeatureBins


def is_for_numbers(bins: FeatureBins) -> bool:
    return not bins.values or not isinstance(bins.values[0], str | bool)


def is_for_text(bins: FeatureBins) -> bool:
    return bool(bins.values and isinstance(bins.values[0], str))


def number_codes(bins: FeatureBins, values: Array, missing: Array | None = None) -> Array:
    values = values.astype(
        np.float64 if values.dtype.kind == "f" else np.uint64 if values.dtype == np.uint64 else np.int64
    )
    if bins.cuts is not None:
        codes = _count_below(bins.cuts, values)
    elif bins.values is not None:
        codes = _level_codes(bins, values)
    else:
        codes = values != 0
    return np.where(values != values if missing is None else missing, bins.missing_code, codes).astype(
        np.int32
    )


def _count_below(cuts: list[Any], values: Array) -> Array:
    if values.dtype.kind == "f":
        return np.searchsorted(np.array(cuts, np.float64), values)
    # Integers compare as integers, also past 2^53.
    limits = np.iinfo(values.dtype)
    within = [math.floor(cut) for cut in cuts if limits.min <= cut < limits.max]
    return sum(cut < limits.min for cut in cuts) + np.searchsorted(np.array(within, values.dtype), values)


def _level_codes(bins: FeatureBins, values: Array) -> Array:
    distinct, place = np.unique(values, return_inverse=True)
    return value_codes(bins, distinct.tolist())[place]


def value_codes(bins: FeatureBins, values: list[Any]) -> Array:
    """The codes of some distinct values under a level map."""
    code_of = dict(zip(bins.values or [], bins.codes or [], strict=True))
    codes = np.array([code_of.get(value, UNSEEN) for value in values], np.int32)
    if is_for_text(bins) and len(unseen := np.flatnonzero(codes == UNSEEN)):
        respelt: dict[Any, int] = {}
        for value, code in code_of.items():  # a spelling that two levels share stands for neither
            respelt[_spelling(value)] = UNSEEN if _spelling(value) in respelt else code
        codes[unseen] = [respelt.get(_spelling(values[place]), UNSEEN) for place in unseen]
    return codes


def _spelling(text: str) -> str:
    """Without what saving a category as CSV can add: our guard against formulas, or pandas' ".0"."""
    return re.sub(r"^(-?[0-9]+)\.0$", r"\1", re.sub(r"^'(?=[=+\-@])", "", text))
