"""Counts which words each document holds. A word here may also be a phrase, or a run of characters.

Blocks of documents are cut into tokens on threads. A phrase stays a pair of numbers, its beginning and its last
token, until it is known to be frequent enough, so most are never spelt.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from gpu_mifs._helpers.arrays import Array, batches_within, index_dtype, offsets_of, ragged_sums
from gpu_mifs._helpers.arrow import filled, is_list, text_to_arrow, to_arrow, to_numpy
from gpu_mifs.errors import InputError
from gpu_mifs.inputs.blocks import map_blocks
from gpu_mifs.inputs.text.tokens import Tokenizer, Tokens
from gpu_mifs.inputs.unify import Frequencies, united

_BLOCK_BYTES = 2**21  # smaller blocks repeat more of the vocabulary; larger ones leave the cache
_CHARACTER_BLOCK_BYTES = 2**18
ANY_FREQUENCY = Frequencies(1, None)


class _Presence(NamedTuple):
    """Which words each document of a block holds."""

    lengths: Array  # how many, for each document
    codes: Array  # the words, document after document, ascending in each


class _Block(NamedTuple):
    """Its words are numbered through its tokens, and then through its phrases from the shortest up."""

    presence: _Presence
    tokens: pa.Array
    phrases: list[Array]  # for each length from 2: the beginning's number * len(tokens) + the last token's
    holders: list[Array]  # for each length from 1: the documents that hold each, or 0 for one that is dropped


def count_words(
    documents: Iterable[pa.ChunkedArray],
    tokenizer: Tokenizer,
    frequencies: Frequencies = ANY_FREQUENCY,
    vocabulary: Sequence[str] | None = None,
) -> tuple[sparse.csr_array, pa.Array, int]:
    """Returns a canonical CSR matrix of documents by words that is 1 where a word occurs, and the words.

    The words are those within `frequencies`, sorted, or else `vocabulary` in its own order. A null document is
    empty. The last result is the most documents that any word is in, or 0 with a `vocabulary`.
    """
    size = _CHARACTER_BLOCK_BYTES if tokenizer.by_character else _BLOCK_BYTES
    slices = (own for part in documents for own in slices_of(part, size))
    if vocabulary is None:
        blocks = list(map_blocks(partial(_block, tokenizer), slices))
        words, most_holders, columns = _vocabulary(blocks, tokenizer, frequencies)
        # Each block is let go as its successor is made.
        work = ((blocks.pop(0).presence, columns.pop(0)) for _ in range(len(blocks)))
        parts = list(map_blocks(lambda own: _renumbered(*own, len(words)), work))
    else:
        words, most_holders = text_to_arrow(vocabulary).cast(pa.large_string()), 0
        parts = list(map_blocks(partial(_known_words, tokenizer, words), slices))
    starts = offsets_of(np.concatenate([part.lengths for part in parts]))
    indices, filled_to = np.empty(starts[-1], np.int32), 0
    while parts:
        codes = parts.pop(0).codes
        indices[filled_to : (filled_to := filled_to + len(codes))] = codes
    arrays = np.ones(len(indices), np.uint8), indices, starts.astype(index_dtype(len(indices)))
    return sparse.csr_array(arrays, shape=(len(starts) - 1, len(words))), words, most_holders


def slices_of(documents: pa.ChunkedArray, size: int) -> Iterator[pa.Array]:
    """Yields the documents as `Tokenizer.cut` takes them, in at least one slice, each of about `size` bytes."""
    are_tokens = is_list(documents.type)
    if (documents.type.value_type if are_tokens else documents.type).num_fields:
        raise InputError(
            f"documents must be text, not {documents.type}; give each row a string or a list of them"
        )
    try:
        documents = documents.cast(pa.large_list(pa.large_string()) if are_tokens else pa.large_string())
    except pa.ArrowException as error:
        raise InputError(f"documents of type {documents.type} are not UTF-8 text; decode them") from error
    lengths = (pc.list_value_length if are_tokens else pc.binary_length)(documents).chunks
    sizes = np.concatenate([np.empty(0, np.int64), *(filled(own, 0) for own in lengths)])
    for rows in batches_within(sizes * (8 if are_tokens else 1) + 1, size) or [slice(0)]:
        part = documents[rows].combine_chunks()
        is_whole = are_tokens or not part.null_count
        yield part if is_whole else part.fill_null(text_to_arrow([""]).cast(part.type)[0])


def _block(tokenizer: Tokenizer, documents: pa.Array) -> _Block:
    tokens, orders = tokenizer.cut(documents), tokenizer.orders
    rows, count = np.repeat(np.arange(len(documents), dtype=np.int32), tokens.lengths), len(tokens.distinct)
    found = [(rows, tokens.numbers)] if 1 in orders else []
    if tokens.pairs is not None:
        found.append((rows[tokens.pairs >= 0], tokens.pairs[tokens.pairs >= 0]))
    phrases, sizes = [], [count]
    for order, (keys, own_rows, numbers) in enumerate(_phrases(tokens, rows, orders[-1]), 2):
        found += [(own_rows, numbers + sum(sizes))] if order in orders else []
        phrases.append(keys)
        sizes.append(len(keys))
    presence = _presence(found, len(documents), sum(sizes))
    holders = np.split(
        np.bincount(presence.codes, minlength=sum(sizes)).astype(np.int32), np.cumsum(sizes)[:-1]
    )
    for own in holders[: orders[0] - 1]:  # these were not counted, and must stay for the longer ones
        own[:] = len(documents)
    holders[0][tokens.is_dropped] = 0
    return _Block(presence, tokens.distinct, phrases, holders)


def _phrases(tokens: Tokens, rows: Array, longest: int) -> Iterator[tuple[Array, Array, Array]]:
    """For each length from 2, yields the distinct phrases, and the document and the number of each occurrence."""
    if longest == 1:
        return
    numbers = tokens.numbers
    if tokens.is_dropped.any():
        is_kept = ~tokens.is_dropped[numbers]
        rows, numbers = rows[is_kept], numbers[is_kept]
    beginnings = numbers
    for extra in range(1, longest):
        keys = beginnings[:-1] * np.int64(len(tokens.distinct)) + numbers[extra:]
        fits = rows[:-extra] == rows[extra:]
        encoded = to_arrow(keys, fits).dictionary_encode()
        beginnings = to_numpy(encoded.indices)
        yield to_numpy(encoded.dictionary), rows[:-extra][fits], beginnings[fits]


def _presence(found: Sequence[tuple[Array, Array]], documents: int, words: int) -> _Presence:
    """Sorts pairs of a document and a word, which come in several arrays, and drops the repeats."""
    bits = max(words - 1, 1).bit_length()
    dtype = np.dtype(np.uint32 if documents << bits < 2**32 else np.uint64)
    keys, start = np.empty(sum(len(rows) for rows, _ in found), dtype), 0
    for rows, codes in found:
        own = keys[start : (start := start + len(rows))]
        np.left_shift(rows, bits, out=own, dtype=dtype, casting="unsafe")
        np.bitwise_or(own, codes, out=own, dtype=dtype, casting="unsafe")
    keys.sort()
    is_new = np.ones(len(keys), bool)
    np.not_equal(keys[1:], keys[:-1], out=is_new[1:])
    keys = keys if is_new.all() else keys.compress(is_new)
    lengths = np.diff(np.searchsorted(keys, np.arange(documents + 1, dtype=dtype) << bits))
    return _Presence(lengths, (keys & (2**bits - 1)).astype(np.uint16 if bits <= 16 else np.int32))


def _vocabulary(
    blocks: Sequence[_Block], tokenizer: Tokenizer, frequencies: Frequencies
) -> tuple[pa.Array, int, list[Array]]:
    """Returns the words of all blocks, the most holders of any, and where each block's own stand, or -1."""
    least, orders = Frequencies(frequencies.least, None), tokenizer.orders
    tokens = united([(block.tokens, block.holders[0]) for block in blocks], least)
    levels, width = [tokens], len(tokens.keys)
    joint = text_to_arrow([tokenizer.joint]).cast(pa.large_string())[0]
    for length in range(2, orders[-1] + 1):
        # A phrase is no more frequent than its beginning or its last token.
        def candidates(number: int, length: int = length) -> tuple[Array, Array]:
            first, last = np.divmod(blocks[number].phrases[length - 2], max(len(blocks[number].tokens), 1))
            first, last = levels[-1].places[number][first], tokens.places[number][last]
            is_possible = (first >= 0) & (last >= 0)
            return (first * np.int64(width) + last)[is_possible], is_possible

        found = list(map_blocks(candidates, range(len(blocks))))
        parts = [
            (keys, block.holders[length - 1][own]) for block, (keys, own) in zip(blocks, found, strict=True)
        ]
        level = united(parts, least)
        first, last = map(to_arrow, np.divmod(level.keys, max(width, 1)))
        spelt = pc.binary_join_element_wise(levels[-1].keys.take(first), tokens.keys.take(last), joint)
        places = [np.full(len(own), -1, np.int32) for _, own in found]
        for whole, part, (_, own) in zip(places, level.places, found, strict=True):
            whole[own] = part
        levels.append(level._replace(keys=spelt, places=places))
    rows = sum(len(block.presence.lengths) for block in blocks)
    counted = [(level.keys, level.holders * (length in orders)) for length, level in enumerate(levels, 1)]
    words = united(counted, frequencies.among(rows))
    lookups = [np.append(own, np.int32(-1)) for own in words.places]
    columns = [
        np.concatenate([lookup[level.places[number]] for level, lookup in zip(levels, lookups, strict=True)])
        for number in range(len(blocks))
    ]
    return words.keys, max(level.most_holders for level in levels[orders[0] - 1 :]), columns


def _renumbered(presence: _Presence, columns: Array, words: int) -> _Presence:
    lengths, codes = presence.lengths, columns.take(presence.codes)
    if not (is_kept := codes >= 0).all():
        lengths, codes = ragged_sums(is_kept, offsets_of(lengths)), codes.compress(is_kept)
    return _presence(
        [(np.repeat(np.arange(len(lengths), dtype=np.int32), lengths), codes)], len(lengths), words
    )


def _known_words(tokenizer: Tokenizer, words: pa.Array, documents: pa.Array) -> _Presence:
    block = _block(tokenizer, documents)
    own, _, [columns] = _vocabulary([block], tokenizer, ANY_FREQUENCY)
    return _renumbered(
        block.presence, np.append(filled(pc.index_in(own, words), -1), -1)[columns], len(words)
    )
