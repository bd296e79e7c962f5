"""What scoring finds out about each feature. Every array is on the host, with features on its last axis."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from gpu_mifs._helpers.arrays import Array


class WordFindings(NamedTuple):
    """Each is -1 for a feature that is no word."""

    present: Array  # the rows that hold the word
    top_class: Array  # the class that it speaks for, or -1
    rate: Array  # the share of that class's rows that hold it
    rate_elsewhere: Array


class LaterWords:
    """`WordFindings` that are worked out from a few counts when they are first read, as many never are."""

    def __init__(self, make: Callable[[], WordFindings]) -> None:
        self._make = make

    @classmethod
    def of(cls, words: WordFindings | None) -> "LaterWords | None":
        return words and cls(partial(WordFindings, *words))

    @cached_property
    def value(self) -> WordFindings:
        return self._make()

    def __reduce__(self) -> tuple[Any, ...]:
        return LaterWords.of, (self.value,)


class PValues(NamedTuple):
    p_value: Array
    p_family: Array
    q_value: Array


class Findings(NamedTuple):
    score: Array
    mi: Array
    entropy: Array
    rows: Array
    levels: Array
    # The sums of n log n that greedy criteria build on: over levels, and over each target's classes too.
    level_terms: Array
    joint_terms: Array  # targets by features
    chance: Array | None = None
    later_words: LaterWords | None = None
    p_values: PValues | None = None
    origin: Array | None = None  # the name of each feature's table, from `score_tables`

    @property
    def words(self) -> WordFindings | None:
        return self.later_words.value if self.later_words else None

    def with_words(self, words: WordFindings | None) -> "Findings":
        return self._replace(later_words=LaterWords.of(words))

    def without(self, features: Sequence[int]) -> "Findings":
        """Returns these findings with NaN for the scores of some features."""
        if not features:
            return self
        score = self.score.copy()
        score[features] = np.nan
        return self._replace(score=score)

    def further_columns(self) -> dict[str, Array]:
        """Returns those of `chance`, the p-values and `origin` that were found, by name."""
        found = {
            "chance": self.chance,
            **(self.p_values._asdict() if self.p_values else {}),
            "origin": self.origin,
        }
        return {name: values for name, values in found.items() if values is not None}


def gathered(parts: Sequence[tuple[Array, Any]], features: int) -> Any:
    """Merges arrays, or records of them, into column order.

    Each part is some features' indices and what was found about them. Features with no part get -1.
    """
    parts = [(indices, found) for indices, found in parts if found is not None]
    if not parts:
        return None
    indices, first = parts[0]
    if len(indices) == features and (indices[1:] > indices[:-1]).all():
        return first
    if isinstance(first, LaterWords):
        return LaterWords.of(gathered([(indices, found.value) for indices, found in parts], features))
    if isinstance(first, tuple):
        fields = ([(indices, found[field]) for indices, found in parts] for field in range(len(first)))
        return type(first)(*(gathered(field, features) for field in fields))
    whole = np.full((*first.shape[:-1], features), -1, first.dtype)
    for indices, found in parts:
        whole[..., indices] = found
    return whole


def about(found: Any, features: Array) -> Any:
    """Returns the part of an array, or of a record of them, that is about some features."""
    if isinstance(found, LaterWords):
        return LaterWords.of(about(found.value, features))
    if isinstance(found, tuple):
        return type(found)(*(about(field, features) for field in found))
    return None if found is None else found[..., features]


def in_effective_rows(found: Findings, unit: float) -> Findings:
    """Turns counts of fractional weights, of which `unit` make a row, into rows. Any weight makes one."""
    if unit == 1:
        return found

    def rows(counts: Array) -> Array:
        return np.where(counts > 0, np.maximum(np.rint(counts / unit), 1), counts).astype(np.int64)

    words = found.words and found.words._replace(present=rows(found.words.present))
    return found._replace(rows=rows(found.rows)).with_words(words)
