"""Says what was decided for the user while the data was read and binned."""

from typing import Any

import numpy as np

from gpu_mifs._helpers.arrays import offsets_of
from gpu_mifs.binning.fitted import LevelMap
from gpu_mifs.errors import counted, listing
from gpu_mifs.packing.group import Fit

NEARLY_ALL = 0.9
GLANCED_VALUES, SPACES_IN_A_SENTENCE = 32, 3


def notes_on(fit: Fit, y: Any, file_format: str | None) -> list[str]:
    notes = list(fit.schema.traits.notes)
    if absent := fit.rows_without_target:
        note = f"{counted(absent, 'row')} {'was' if absent == 1 else 'were'} left out for no target"
        if file_format in ("CSV", "Excel") and isinstance(y, str):
            note += f" (empty, NA or the like); if such a word is a class, pass categories={y!r}"
        notes.append(note)
    sentences, others = _pooled_columns(fit)
    if sentences:
        notes.append(
            f"the sentences in {listing(sentences)} score about 0 as categories; "
            f"to score their words, pass text={sentences[0]!r}"
        )
    if others:
        notes.append(
            f"nearly all values of {listing(others)} are rare, and were pooled into one level; "
            f"leave out an ID with drop={others[0]!r}"
        )
    return notes


def _pooled_columns(fit: Fit) -> tuple[list[str], list[str]]:
    """Returns the columns that are pooled almost whole: those that hold sentences, and the others."""
    parts, sentences, others = fit.bins.parts, list[str](), list[str]()
    pooled = [
        (number, own)
        for number, own in enumerate(parts)
        if isinstance(own, LevelMap) and own.pooled_share >= NEARLY_ALL
    ]
    if pooled:
        starts, feature_at = offsets_of([len(part.rules) for part in parts]), np.argsort(fit.bins.places)
        for feature, own in sorted({int(feature_at[starts[number]]): own for number, own in pooled}.items()):
            values = map(str, own.values[:GLANCED_VALUES].to_pylist())
            is_prose = (
                np.mean([value.count(" ") + len(value) // 20 for value in values]) >= SPACES_IN_A_SENTENCE
            )
            (sentences if is_prose else others).append(fit.schema.names[feature])
    return sentences, others
