"""Documents as one array of lower-cased characters, and what kind each character is."""

import unicodedata
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpu_mifs._helpers.arrays import Array, offsets_of
from gpu_mifs._helpers.arrow import text_to_arrow, to_arrow, to_numpy

WORD, MARK, UNSPACED, SPACE, _MAY_COMPOSE, _CASED_IN_CONTEXT, _KNOWN = (1 << bit for bit in range(7))
_UNSPACED_SCRIPTS = (
    (0x0E00, 0x0EFF), (0x1000, 0x109F), (0x1780, 0x17FF),  # Thai and Lao, Myanmar, Khmer
    (0x3005, 0x3007), (0x3040, 0x30FF), (0x31F0, 0x31FF), (0xFF66, 0xFF9F),  # iteration marks and kana
    (0x3400, 0x4DBF), (0x4E00, 0x9FFF), (0xF900, 0xFAFF), (0x20000, 0x3FFFF),  # Han
)  # fmt: skip
_KIND_SHIFT = 24
# For each code point that has been met, its kind above the code point of its lower case.
_TABLE = np.zeros(0x110000, np.uint32)


class Characters(NamedTuple):
    """Each document is followed by one NUL, which is of no kind."""

    points: Array  # code points, in the narrowest unsigned type
    kinds: Array | None  # None for ASCII, where arithmetic is faster than a table
    ends: Array  # of each document, past its NUL

    def are(self, kind: int) -> Array:
        if self.kinds is not None:
            return self.kinds & kind != 0
        points = self.points  # bytes wrap around, so one comparison tests a range
        if kind & WORD:
            return (points - ord("a") < 26) | (points - ord("0") < 10) | (points == ord("_"))
        return (points - 9 < 5) | (points - 28 < 5) if kind == SPACE else np.zeros(len(points), bool)


def characters_of(documents: pa.Array, composes: bool) -> Characters:
    """Lower-cases as Python does, whose rules differ from Arrow's. If it `composes`, that is after NFC."""
    found = _looked_up(documents)
    special = _CASED_IN_CONTEXT | _MAY_COMPOSE * composes
    if found.kinds is None or not np.bitwise_or.reduce(found.kinds) & special:
        return found
    kinds = np.bitwise_or.reduceat(found.kinds, np.append(0, found.ends[:-1])) & special
    before = documents.filter(is_special := to_arrow(kinds != 0)).to_pylist()
    after = [unicodedata.normalize("NFC", text) for text in before] if composes else list(before)
    for place in np.flatnonzero(kinds[kinds != 0] & _CASED_IN_CONTEXT).tolist():
        after[place] = after[place].lower()
    if after == before:
        return found
    documents = pc.replace_with_mask(documents, is_special, text_to_arrow(after).cast(documents.type))
    # Composing can make an İ, whose lower case is two characters.
    return characters_of(documents, False)


def _looked_up(documents: pa.Array) -> Characters:
    empty, nul = text_to_arrow(["", "\0"]).cast(documents.type)
    ended = pc.binary_join_element_wise(documents, empty, nul)
    ends = np.frombuffer(ended.buffers()[1], np.int64, len(ended), 8)
    points = np.frombuffer(ended.buffers()[2], np.uint8, ends[-1] if len(ends) else 0)
    if points.max(initial=0) < 0x80:
        return Characters(points | (points - ord("A") < 26).view(np.uint8) * 32, None, ends)
    wide = np.frombuffer(str(points.data, "utf-8").encode("utf-32-le"), "<u4")
    if not (entries := _TABLE.take(wide)).all():
        for point in np.flatnonzero(np.bincount(wide[entries == 0])).tolist():
            _TABLE[point] = _entry(point)
        entries = _TABLE.take(wide)
    kinds = (entries >> _KIND_SHIFT).astype(np.uint8)
    points = entries.astype(np.uint16) if wide.max() < 2**16 else entries & (2**_KIND_SHIFT - 1)
    return Characters(points, kinds, offsets_of(to_numpy(pc.utf8_length(ended)))[1:])


def _entry(point: int) -> int:
    sign = chr(point)
    lower, is_mark = sign.lower(), unicodedata.category(sign)[0] == "M"
    # A variation selector only chooses a glyph, mostly an emoji's.
    is_letter_mark = is_mark and "VARIATION SELECTOR" not in unicodedata.name(sign, "")
    is_word = lower[0].isalnum() or sign == "_"
    is_unspaced = (is_word or is_letter_mark) and any(low <= point <= high for low, high in _UNSPACED_SCRIPTS)
    may_compose = is_mark or 0x1160 <= point <= 0x11FF or not unicodedata.is_normalized("NFC", sign)
    kind = _KNOWN | WORD * is_word | MARK * is_letter_mark | UNSPACED * is_unspaced | SPACE * sign.isspace()
    kind |= _MAY_COMPOSE * may_compose | _CASED_IN_CONTEXT * (
        sign == "\N{GREEK CAPITAL LETTER SIGMA}" or len(lower) > 1
    )
    return kind << _KIND_SHIFT | ord(lower[0])


def decoded(runs: pa.Array, itemsize: int) -> pa.Array:
    """Returns as text some binary values that are runs of code points, none of them NUL."""
    if itemsize == 1 or not len(runs):
        return runs.cast(pa.large_string())
    empty, nul = text_to_arrow(["", "\0" * itemsize]).cast(runs.type)
    ended = pc.binary_join_element_wise(runs, empty, nul)
    content = ended.buffers()[2][: np.frombuffer(ended.buffers()[1], np.int64)[len(runs)]]
    text = str(content, f"utf-{8 * itemsize}-le")[:-1]
    return pc.split_pattern(text_to_arrow([text]), "\0").flatten().cast(pa.large_string())
