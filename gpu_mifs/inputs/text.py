"""Documents to a matrix of word presence, with the tokens of scikit-learn's `CountVectorizer`.

A token is a run of two or more word characters (`\\w\\w+`) of the lower-cased document.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy import sparse

from gpu_mifs._helpers.arrays import batches_within, index_dtype, offsets_of
from gpu_mifs._helpers.arrow import filled, text_to_arrow, to_arrow, to_numpy
from gpu_mifs.errors import InputError
from gpu_mifs.inputs.blocks import Tokens, map_blocks
from gpu_mifs.inputs.names import KeyNames
from gpu_mifs.inputs.unify import require_words, united

_BLOCK_BYTES = 2**21  # smaller blocks repeat more of the vocabulary; larger ones leave the cache


class _Presence(NamedTuple):
    """Which words each document of a block holds."""

    lengths: NDArray[Any]  # how many, for each document
    codes: NDArray[np.int32]  # the words, document after document, ascending in each


def count_words(
    documents: pa.ChunkedArray, *, min_df: int = 1, ngrams: int = 1, vocabulary: Sequence[str] | None = None
) -> tuple[sparse.csr_array, KeyNames]:
    """Returns a canonical CSR matrix of documents by words, 1 where the word occurs, and the words.

    The words are the runs of 1 to `ngrams` tokens that occur in at least `min_df` documents, sorted, or else
    `vocabulary` in its own order. A null document is empty. Only a `min_df` of 0 lets there be no word.
    """
    found = list(map_blocks(partial(_find_words, ngrams=ngrams), slices_of(documents, _BLOCK_BYTES)))
    blocks = [block for block, _ in found]
    if vocabulary is None:
        words, _, most_holders, columns = united(
            [(own, np.bincount(block.codes, minlength=len(own))) for block, own in found], min_df
        )
        if min_df:
            require_words(most_holders, min_df)
    else:
        words = text_to_arrow(vocabulary).cast(pa.large_string())
        columns = [filled(pc.index_in(own, words), -1) for _, own in found]
    del found

    def to_columns(index: int) -> None:
        lengths, codes = blocks[index]
        rows, entries = np.repeat(np.arange(len(lengths)), lengths), columns[index][codes]
        blocks[index] = _presence(rows[entries >= 0], entries[entries >= 0], len(lengths))

    list(map_blocks(to_columns, range(len(blocks))))
    indices = np.concatenate([block.codes for block in blocks])
    starts = offsets_of(np.concatenate([block.lengths for block in blocks])).astype(index_dtype(len(indices)))
    shape = len(documents), len(words)
    return sparse.csr_array((np.ones(len(indices), np.uint8), indices, starts), shape=shape), KeyNames(words)


def bytes_per_byte(ngrams: int) -> float:
    """Estimates the peak of `count_words` for each byte of the documents, where most phrases are new."""
    return float(16 * ngrams**1.5)


def slices_of(documents: pa.ChunkedArray, size: int) -> Iterator[pa.Array]:
    """Yields the documents as text, in at least one slice, each of about `size` bytes."""
    if documents.type.num_fields:
        raise InputError(f"documents must be text, not {documents.type}; give each row one string")
    try:
        documents = documents.cast(pa.large_string())
    except pa.ArrowException as error:
        raise InputError(f"documents of type {documents.type} are not UTF-8 text; decode them") from error
    sizes = np.concatenate(
        [np.empty(0, np.int64), *(filled(own, 0) for own in pc.binary_length(documents).chunks)]
    )
    for rows in batches_within(sizes + 1, size) or [slice(0)]:
        part = documents[rows].combine_chunks()
        yield part.fill_null(text_to_arrow([""]).cast(part.type)[0]) if part.null_count else part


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
