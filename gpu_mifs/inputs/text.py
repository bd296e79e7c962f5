"""Documents to a matrix of word presence, with the tokens of scikit-learn's `CountVectorizer`.

A token is a run of two or more word characters (`\\w\\w+`) of the lower-cased document.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy import sparse

from gpu_mifs._helpers.arrow import to_arrow, to_numpy
from gpu_mifs.errors import EmptyError, InputError, OptionError
from gpu_mifs.inputs.blocks import Tokens, map_blocks

_BLOCK_BYTES = 2**21  # smaller blocks repeat more of the vocabulary; larger ones leave the cache


class _Presence(NamedTuple):
    """Which words each document of a block holds."""

    lengths: NDArray[Any]  # how many, for each document
    codes: NDArray[np.int32]  # the words, document after document, ascending in each


def count_words(
    documents: pa.ChunkedArray, *, min_df: int = 1, ngrams: int = 1, vocabulary: Sequence[str] | None = None
) -> tuple[sparse.csr_array, Sequence[str]]:
    """A canonical CSR matrix of documents by words, 1 where the word occurs, and the words.

    The words are the runs of 1 to `ngrams` tokens that occur in at least `min_df` documents, sorted, or else
    `vocabulary` in its own order. A null document is empty.
    """
    for name, value in ("min_df", min_df), ("ngrams", ngrams):
        if not isinstance(value, int | np.integer) or value < 1:
            raise OptionError(f"{name} must be a whole number of at least 1, not {value!r}")
    if documents.type.num_fields:
        raise InputError(f"documents must be text, not {documents.type}; give each row one string")
    found = list(map_blocks(partial(_find_words, ngrams=ngrams), _blocks(documents)))
    blocks = [block for block, _ in found]
    merged = pa.concat_arrays([words for _, words in found]).dictionary_encode()
    words = merged.dictionary
    # For each block, the position in `words` of each of its own codes.
    positions = np.split(to_numpy(merged.indices), np.cumsum([len(own) for _, own in found])[:-1])
    del found

    if vocabulary is None:
        chosen = _frequent_words(words, blocks, positions, min_df)
        vocabulary = words.take(to_arrow(chosen)).to_pylist()
        columns = np.full(len(words), -1, np.int32)
        columns[chosen] = np.arange(len(chosen))
    else:
        columns = to_numpy(pc.index_in(words, pa.array(list(vocabulary), words.type)).fill_null(-1))

    def to_columns(index: int) -> None:
        lengths, codes = blocks[index]
        rows, entries = np.repeat(np.arange(len(lengths)), lengths), columns[positions[index]][codes]
        blocks[index] = _presence(rows[entries >= 0], entries[entries >= 0], len(lengths))

    list(map_blocks(to_columns, range(len(blocks))))
    indices = np.concatenate([block.codes for block in blocks])
    starts = np.concatenate([[0], *(block.lengths for block in blocks)]).cumsum()
    starts = starts.astype(np.int32 if len(indices) < 2**31 else np.int64)
    shape = len(documents), len(vocabulary)
    return sparse.csr_array((np.ones(len(indices), np.uint8), indices, starts), shape=shape), vocabulary


def _blocks(documents: pa.ChunkedArray) -> Iterator[pa.Array]:
    """At least one slice of the documents, each of about `_BLOCK_BYTES`."""
    try:
        documents = documents.cast(pa.large_string())
    except pa.ArrowException as error:
        raise InputError(f"documents of type {documents.type} are not UTF-8 text; decode them") from error
    if documents.null_count:
        documents = documents.fill_null("")
    sizes = np.concatenate([[0], *map(to_numpy, pc.binary_length(documents).chunks)])
    block_of_row = sizes.cumsum()[:-1] // _BLOCK_BYTES
    for start, stop in pairwise([0, *np.flatnonzero(np.diff(block_of_row)) + 1, len(documents)]):
        yield documents[start:stop].combine_chunks()


def _find_words(documents: pa.Array, ngrams: int) -> tuple[_Presence, pa.Array]:
    """A block's words, coded by position in its own list of distinct words, and that list."""
    tokens, rows = _tokenize(documents)
    words, word_rows = [tokens], [rows]
    for extra in range(1, ngrams):
        firsts = np.flatnonzero(rows[:-extra] == rows[extra:])
        if not len(firsts):
            break
        parts = (tokens.take(to_arrow(firsts + step)) for step in range(extra + 1))
        words.append(pc.binary_join_element_wise(*parts, pa.scalar(" ", tokens.type)))
        word_rows.append(rows[firsts])
    encoded = pa.concat_arrays(words).dictionary_encode()
    return _presence(np.concatenate(word_rows), to_numpy(encoded.indices), len(documents)), encoded.dictionary


def _tokenize(documents: pa.Array) -> tuple[pa.Array, NDArray[np.intp]]:
    """The tokens in order, and the document that each is in."""
    # Python's own case rules, not Arrow's, which differ on final sigma, dotted I and newer letters.
    lowered = _joined(documents).decode(errors="replace").lower().encode()
    text = np.frombuffer(lowered, np.uint8)
    tokens = Tokens(text, _in_word(text))
    first_bytes = text[tokens.starts]
    kept = np.flatnonzero(tokens.ends - tokens.starts > _character_bytes(first_bytes))
    tokens_in_row = np.diff(np.searchsorted(tokens.starts[kept], np.flatnonzero(text == 0)))
    return tokens.take(kept), np.repeat(np.arange(len(documents)), tokens_in_row)


def _joined(documents: pa.Array) -> bytes:
    """The documents with a NUL before and after each, and none inside."""
    _, offset_buffer, data = documents.buffers()
    offsets = np.frombuffer(offset_buffer, np.int64, len(documents) + 1, 8 * documents.offset)
    content = data[offsets[0] : offsets[-1]].to_pybytes().replace(b"\0", b" ")
    return np.insert(np.frombuffer(content, np.uint8), offsets - offsets[0], 0).tobytes()


def _in_word(text: NDArray[np.uint8]) -> NDArray[np.bool_]:
    """For each byte of lower-cased UTF-8, whether its character matches `\\w`."""
    # Bytes wrap around, so one comparison tests a range.
    inside = (text - ord("a") < 26) | (text - ord("0") < 10) | (text == ord("_"))
    beyond_ascii = text >= 0x80
    if len(encoded := text[beyond_ascii]):
        characters = np.frombuffer(encoded.tobytes().decode().encode("utf-32-le"), "<U1")
        widths = _character_bytes(encoded[encoded >= 0xC0])
        inside[beyond_ascii] = np.repeat(np.strings.isalnum(characters), widths)
    return inside


def _character_bytes(first_bytes: NDArray[np.uint8]) -> NDArray[np.uint8]:
    return np.uint8(1) + (first_bytes >= 0xC0) + (first_bytes >= 0xE0) + (first_bytes >= 0xF0)


def _presence(rows: NDArray[np.intp], codes: NDArray[np.int32], documents: int) -> _Presence:
    """Sorts (row, code) pairs and drops repeats."""
    keys = rows << 32 | codes
    keys.sort()
    keys = keys[np.diff(keys, prepend=-1) != 0]
    return _Presence(np.diff(np.searchsorted(keys, np.arange(documents + 1) << 32)), keys.astype(np.int32))


def _frequent_words(
    words: pa.Array, blocks: list[_Presence], positions: list[NDArray[np.int32]], min_df: int
) -> NDArray[np.intp]:
    """The positions of the words that at least `min_df` documents hold, in the words' sorted order."""
    frequencies = np.zeros(len(words), np.int64)
    for block, position in zip(blocks, positions, strict=True):
        frequencies[position] += np.bincount(block.codes, minlength=len(position))
    frequent = np.flatnonzero(frequencies >= min_df)
    if not len(words):
        raise EmptyError("no document holds a word of two or more letters or digits; check the text column")
    if not len(frequent):
        raise InputError(f"no word is in {min_df} documents; lower min_df to {frequencies.max()} or less")
    # UTF-8 bytes sort as their code points do, which is Python's order for strings.
    return frequent[to_numpy(pc.sort_indices(words.take(to_arrow(frequent))))]
