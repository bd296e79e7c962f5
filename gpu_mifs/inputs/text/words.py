"""Counts which words each document holds. A word here may also be a phrase, or a run of characters.

Blocks of documents are cut into tokens on threads. A phrase stays a pair of numbers, its beginning and its
last token, until it is known to be frequent enough, so most are never spelt.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from gpu_mifs._helpers.arrays import Array, batches_within, code_dtype, index_dtype, offsets_of
from gpu_mifs._helpers.arrow import filled, is_list, text_to_arrow, to_arrow, to_numpy
from gpu_mifs._helpers.memory import return_freed_memory
from gpu_mifs.errors import InputError
from gpu_mifs.inputs.blocks import map_blocks
from gpu_mifs.inputs.text.tokens import Tokenizer, Tokens
from gpu_mifs.inputs.unify import Frequencies, Vocabulary, united

_BLOCK_BYTES = 3 * 2**20  # smaller blocks repeat more of the vocabulary; larger ones leave the cache
_CHARACTER_BLOCK_BYTES = 2**18
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)
ANY_FREQUENCY = Frequencies(1, None)


class _Presence(NamedTuple):
    """Which words each document of a block holds, or which documents hold each word."""

    lengths: Array  # how many, for each
    items: Array  # one's after another's, ascending in each


class _Block(NamedTuple):
    """Its words are numbered through its tokens, and then through its phrases from the shortest up."""

    documents: int
    by_word: _Presence
    tokens: pa.Array
    phrases: list[Array]  # for each length from 2: the beginning's number * len(tokens) + the last token's
    holders: list[Array]  # for each length from 1: the documents that hold each, or 0 for one that is dropped
    has_pairs: bool  # of the characters of a script without spaces


def count_words(
    documents: Iterable[pa.ChunkedArray],
    tokenizer: Tokenizer,
    frequencies: Frequencies = ANY_FREQUENCY,
    vocabulary: Sequence[str] | None = None,
) -> tuple[sparse.csr_array, pa.Array, int]:
    """Returns a canonical CSR matrix of documents by words that is 1 where a word occurs, and the words.

    The words are those within `frequencies`, sorted, or else `vocabulary` in its own order. A null document
    is empty. The last result is the most documents that any word is in, or 0 with a `vocabulary`.
    """
    size = _CHARACTER_BLOCK_BYTES if tokenizer.by_character else _BLOCK_BYTES
    slices = (own for part in documents for own in slices_of(part, size))
    if vocabulary is None:
        blocks = list(map_blocks(partial(_block, tokenizer), slices))
        words, most_holders, columns = _vocabulary(blocks, tokenizer, frequencies)
        # Each block is let go as its successor is made.
        work = ((blocks.pop(0), columns.pop(0)) for _ in range(len(blocks)))
        parts = list(map_blocks(lambda own: _by_document(*own), work))
    else:
        words, most_holders = text_to_arrow(vocabulary).cast(pa.large_string()), 0
        parts = list(map_blocks(partial(_known_words, tokenizer, words), slices))
    starts = offsets_of(np.concatenate([part.lengths for part in parts]))
    return_freed_memory(4 * starts[-1])
    indices, filled_to = np.empty(starts[-1], np.int32), 0
    while parts:
        codes = parts.pop(0).items
        indices[filled_to : (filled_to := filled_to + len(codes))] = codes
    arrays = np.ones(len(indices), np.uint8), indices, starts.astype(index_dtype(len(indices)))
    return sparse.csr_array(arrays, shape=(len(starts) - 1, len(words))), words, most_holders


def slices_of(documents: pa.ChunkedArray, size: int) -> Iterator[pa.Array]:
    """Yields the documents as `Tokenizer.cut` takes them, in one or more slices of about `size` bytes."""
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
    by_word = _by_word(found, len(documents), sum(sizes))
    holders = np.split(by_word.lengths.copy(), np.cumsum(sizes)[:-1])
    for own in holders[: orders[0] - 1]:  # these were not counted, and must stay for the longer ones
        own[:] = len(documents)
    holders[0][tokens.is_dropped] = 0
    return _Block(len(documents), by_word, tokens.distinct, phrases, holders, tokens.pairs is not None)


def _phrases(tokens: Tokens, rows: Array, longest: int) -> Iterator[tuple[Array, Array, Array]]:
    """For each length from 2, yields the distinct phrases, and each occurrence's document and number."""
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


def _by_word(found: Sequence[tuple[Array, Array]], documents: int, words: int) -> _Presence:
    """Groups pairs of a document and a word, which come in several arrays, and drops the repeats."""
    rows, numbers = (np.concatenate([own[side] for own in found]) for side in (0, 1))
    # SciPy sorts these by counting, several times faster than NumPy does by comparing.
    matrix = sparse.coo_array((np.ones(len(rows), bool), (rows, numbers)), shape=(documents, words)).tocsc()
    return _Presence(np.diff(matrix.indptr), matrix.indices.astype(code_dtype(documents)))


def _vocabulary(
    blocks: Sequence[_Block], tokenizer: Tokenizer, frequencies: Frequencies
) -> tuple[pa.Array, int, list[Array]]:
    """Returns the words of all blocks, the most holders of any, and where each block's own stand, or -1."""
    orders, frequencies = tokenizer.orders, frequencies.among(sum(block.documents for block in blocks))
    tokens = united(
        [(block.tokens, block.holders[0]) for block in blocks], Frequencies(frequencies.least, None)
    )
    levels, width = [tokens], len(tokens.keys)
    joint = text_to_arrow([tokenizer.joint]).cast(pa.large_string())[0]
    for length in range(2, orders[-1] + 1):
        level = _frequent_phrases(
            blocks, length, levels[-1].places, tokens.places, width, int(frequencies.least)
        )
        first, last = map(to_arrow, np.divmod(level.keys, max(width, 1)))
        spelt = pc.binary_join_element_wise(levels[-1].keys.take(first), tokens.keys.take(last), joint)
        if length == 2 and any(
            block.has_pairs for block in blocks
        ):  # two such characters are a token already
            level.holders[to_numpy(pc.utf8_length(spelt)) == 3] = 0
        levels.append(level._replace(keys=spelt))
    counted = [(level.keys, level.holders * (length in orders)) for length, level in enumerate(levels, 1)]
    words = united(counted, frequencies)
    lookups = [np.append(own, np.int32(-1)) for own in words.places]
    columns = [
        np.concatenate([lookup[level.places[number]] for level, lookup in zip(levels, lookups, strict=True)])
        for number in range(len(blocks))
    ]
    return words.keys, max(level.most_holders for level in levels[orders[0] - 1 :]), columns


def _frequent_phrases(
    blocks: Sequence[_Block],
    length: int,
    beginnings: list[Array],
    tokens: list[Array],
    width: int,
    least: int,
) -> Vocabulary:
    """Unites the blocks' phrases of one length. Their keys are beginning * `width` + last token.

    `beginnings` and `tokens` have each block's numbers for those among all blocks, or -1 for a rare one.
    """
    holders = [block.holders[length - 1] for block in blocks]
    bits = sum(map(len, holders)).bit_length()

    def keys_of(number: int) -> Array:
        """A phrase is no more frequent than its beginning or its last token, so some keys are -1 already."""
        first, last = np.divmod(blocks[number].phrases[length - 2], max(len(blocks[number].tokens), 1))
        first, last = beginnings[number][first], tokens[number][last]
        return np.where((first >= 0) & (last >= 0), first * np.int64(width) + last, -1)

    def buckets_of(keys: Array) -> Array:
        return (keys.view(np.uint64) * _GOLDEN_RATIO >> np.uint64(64 - max(bits, 1))).view(np.int64)

    keys, tally = (
        list(map_blocks(keys_of, range(len(blocks)))),
        np.zeros(2 ** max(bits, 1) if least > 1 else 0, np.uint32),
    )
    # Most phrases are rare. A tally by hash, which can only count too many, spares sorting those.
    for own, own_holders in zip(map_blocks(buckets_of, keys), holders, strict=True) if least > 1 else ():
        np.add.at(tally, own, own_holders.view(np.uint32))

    def candidates(own: Array) -> Array:
        return np.flatnonzero((own >= 0) & (least == 1 or tally.take(buckets_of(own)) >= least))

    chosen = list(map_blocks(candidates, keys))
    parts = [(keys.pop(0)[own], own_holders[own]) for own, own_holders in zip(chosen, holders, strict=True)]
    level, places = (
        united(parts, Frequencies(least, None)),
        [np.full(len(own), -1, np.int32) for own in holders],
    )
    for whole, part, own in zip(places, level.places, chosen, strict=True):
        whole[own] = part
    return level._replace(places=places)


def _by_document(block: _Block, columns: Array) -> _Presence:
    """Returns each document's words as their `columns`, and without those whose column is -1."""
    (lengths, rows), kept = block.by_word, np.flatnonzero(columns >= 0)
    kept = kept[np.argsort(columns[kept])]
    arrays = np.ones(len(rows), bool), rows.astype(np.int32), offsets_of(lengths).astype(np.int32)
    matrix = sparse.csc_array(arrays, shape=(block.documents, len(lengths)))[:, kept].tocsr()
    matrix.indices = columns[kept].astype(np.int32).take(matrix.indices)
    if not np.diff(columns[kept]).all():  # a token with a space in it may spell a phrase
        matrix = sparse.csr_array(
            (matrix.data, matrix.indices, matrix.indptr), (block.documents, columns.max() + 1)
        )
        matrix.sum_duplicates()
    return _Presence(
        np.diff(matrix.indptr), matrix.indices.astype(code_dtype(int(columns.max(initial=0)) + 1), copy=False)
    )


def _known_words(tokenizer: Tokenizer, words: pa.Array, documents: pa.Array) -> _Presence:
    block = _block(tokenizer, documents)
    own, _, [columns] = _vocabulary([block], tokenizer, ANY_FREQUENCY)
    return _by_document(block, np.append(filled(pc.index_in(own, words), -1), -1)[columns])
