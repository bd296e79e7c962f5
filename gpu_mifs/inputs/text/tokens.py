"""Cuts documents into tokens. docs/text.md states the rules."""

import re
import unicodedata
from collections.abc import Sequence
from importlib.resources import files
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpu_mifs._helpers.arrays import Array, numbered, offsets_of
from gpu_mifs._helpers.arrow import filled, is_list, text_to_arrow, to_arrow, to_mask, to_numpy
from gpu_mifs.errors import OptionError
from gpu_mifs.inputs.text.characters import MARK, SPACE, UNSPACED, WORD, Characters, characters_of, decoded
from gpu_mifs.options import SCIKIT_LEARN_TOKEN, Options


class Tokens(NamedTuple):
    """The tokens of some documents, in order."""

    numbers: Array  # of each token in `distinct`
    lengths: Array  # the tokens in each document
    distinct: pa.Array
    is_dropped: Array  # for each of `distinct`: whether it is too short, or a stop word
    # Where a script has no spaces, a token is one character. This has, for each token, the number of the pair
    # that it makes with the next, or -1.
    pairs: Array | None = None


class Tokenizer(NamedTuple):
    pattern: str | None = None
    stop_words: Sequence[str] = ()
    orders: range = range(1, 2)  # the numbers of tokens that a feature may join
    by_character: bool = False

    @classmethod
    def of(cls, options: Options) -> "Tokenizer":
        words = options.stop_words or ()
        if words == "english":
            words = files(__package__).joinpath("english.txt").read_text("ascii").split()
        low, high = options.char_ngrams or (1, options.ngrams)
        words = sorted({*words, *(unicodedata.normalize("NFC", word).lower() for word in words)})
        return cls(options.token_pattern, words, range(low, high + 1), options.char_ngrams is not None)

    @property
    def joint(self) -> str:
        return "" if self.by_character else " "

    @property
    def bytes_per_byte(self) -> float:
        """Estimates the peak of counting words for each byte of the documents, where most phrases are new."""
        return float(40 * self.orders[-1] if self.by_character else 16 * self.orders[-1] ** 1.5)

    def cut(self, documents: pa.Array) -> Tokens:
        """`documents` are large strings with no nulls, or lists of large strings."""
        if is_list(documents.type):
            if self.by_character or self.pattern not in (None, SCIKIT_LEARN_TOKEN):
                raise OptionError(
                    "these documents are lists of tokens already; leave out char_ngrams and token_pattern"
                )
            flat = documents.flatten().fill_null(text_to_arrow([""]).cast(pa.large_string())[0])
            tokens = _listed(flat, filled(pc.list_value_length(documents), 0))
        elif self.by_character:
            tokens = _single_characters(characters_of(documents, True))
        elif self.pattern in (None, SCIKIT_LEARN_TOKEN, SCIKIT_LEARN_TOKEN.removeprefix("(?u)")):
            tokens = _runs(characters_of(documents, self.pattern is None), self.pattern is None)
        else:
            found = [re.findall(self.pattern or "", text.lower()) for text in documents.to_pylist()]
            tokens = _listed(text_to_arrow(list(chain(*found))), np.array(list(map(len, found)), np.int64))
        if not self.stop_words:
            return tokens
        is_stop = pc.is_in(tokens.distinct, text_to_arrow(self.stop_words).cast(pa.large_string()))
        return tokens._replace(is_dropped=tokens.is_dropped | to_mask(is_stop))


def _listed(tokens: pa.Array, lengths: Array) -> Tokens:
    encoded = tokens.cast(pa.large_string()).dictionary_encode()
    is_empty = to_numpy(pc.binary_length(encoded.dictionary)) == 0
    return Tokens(to_numpy(encoded.indices), lengths, encoded.dictionary, is_empty)


def _single_characters(text: Characters) -> Tokens:
    """As in scikit-learn, a run of two or more white spaces is one space."""
    is_space, is_kept, points = text.are(SPACE), np.ones(len(text.points), bool), text.points
    if len(repeats := np.flatnonzero(is_space[1:] & is_space[:-1])):
        points = points.copy()
        points[repeats], is_kept[repeats + 1] = ord(" "), False
    is_kept[text.ends - 1] = False
    distinct, numbers = numbered(points[is_kept])
    lengths = np.diff(text.ends - np.searchsorted(repeats, text.ends - 1), prepend=0) - 1
    spelt = text_to_arrow(list(map(chr, distinct.tolist()))).cast(pa.large_string())
    return Tokens(numbers.astype(np.int32), lengths, spelt, np.zeros(len(distinct), bool))


def _runs(text: Characters, is_default: bool) -> Tokens:
    """Finds the runs of two or more word characters. Only the default knows marks and unspaced scripts."""
    inside, singles = text.are(WORD | MARK * is_default), np.empty(0, np.int64)
    if is_default and text.kinds is not None:
        singles = np.flatnonzero(text.are(UNSPACED))
        inside[singles] = False
    changes = np.empty(len(inside), bool)
    changes[:1] = inside[:1]
    np.not_equal(inside[1:], inside[:-1], out=changes[1:])
    edges, size = np.flatnonzero(changes), text.points.itemsize
    # The runs and the gaps between them make an Arrow array as they lie. The gaps are its nulls.
    offsets = (edges * size if size > 1 else edges) if len(edges) else np.zeros(1, np.int64)
    buffers = map(pa.py_buffer, (np.full(len(edges) // 8 + 1, 0b01010101, np.uint8), offsets, text.points))
    encoded = pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, list(buffers)).dictionary_encode()
    numbers, starts, distinct = to_numpy(encoded.indices)[::2], edges[::2], decoded(encoded.dictionary, size)
    is_short, pairs = to_numpy(pc.binary_length(encoded.dictionary)) == size, None
    if len(singles):
        more, single_numbers, pairs = _singles_and_pairs(text.points, singles, len(distinct))
        distinct, is_short = (
            pa.concat_arrays([distinct, more]),
            np.append(is_short, np.zeros(len(more), bool)),
        )
        places = np.searchsorted(singles, starts)
        numbers, pairs = np.insert(single_numbers, places, numbers), np.insert(pairs, places, -1)
        starts = np.insert(singles, places, starts)
    return Tokens(numbers, np.diff(np.searchsorted(starts, text.ends), prepend=0), distinct, is_short, pairs)


def _singles_and_pairs(points: Array, places: Array, first: int) -> tuple[pa.Array, Array, Array]:
    """Returns the distinct characters and pairs at some places, and each place's two, from `first` up."""
    singles, numbers = numbered(points[places])
    is_pair = np.append(np.diff(places) == 1, False)
    keys = to_arrow((numbers[:-1] * len(singles) + numbers[1:])[is_pair[:-1]]).dictionary_encode()
    pairs = np.full(len(places), -1, np.int32)
    pairs[is_pair] = to_numpy(keys.indices) + first + len(singles)
    spelt = np.concatenate(
        [singles, singles[np.stack(np.divmod(to_numpy(keys.dictionary), len(singles)), 1).ravel()]]
    )
    offsets = 4 * offsets_of(np.repeat([1, 2], [len(singles), len(keys.dictionary)]))
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(spelt.astype("<u4"))]
    runs = pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, buffers)
    return decoded(runs, 4), (numbers + first).astype(np.int32), pairs
