"""The svmlight (LIBSVM) format: one row a line, as `label[:weight] id:value id:value ... # comment`."""

import math
import re
from array import array
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy import sparse

from gpu_mifs._helpers.arrays import Array, index_dtype, offsets_of, ragged_sums
from gpu_mifs._helpers.arrow import to_arrow, to_numpy
from gpu_mifs.errors import InputError
from gpu_mifs.inputs.blocks import Tokens, map_blocks
from gpu_mifs.inputs.chunks import Tile
from gpu_mifs.inputs.dataset import Dataset, Reading
from gpu_mifs.inputs.files import Files
from gpu_mifs.inputs.matrix_tiles import entries_in_tile
from gpu_mifs.inputs.names import KeyNames
from gpu_mifs.inputs.opening import line_blocks, naming_faults

MAX_ID = 2**32 - 1  # room for 32-bit hashes
_BLOCK_BYTES = 2**19  # a block's work arrays stay in the cache
_PARSING_BYTES = 128  # of the budget, for each byte of a block that is being parsed
_BYTES_PER_BYTE = 5  # at the peak of reading a file whole, if its entries are as short as "12:1 "
_BLOCK_IDS = 2**18
_COMMENT = re.compile(rb"#[^\n]*")
_QUERY_ID = re.compile(rb"qid:(?<=[ \t]qid:)[^\s:]+")  # the literal comes first, so the search skips to it
_NO_LABELS = re.compile(rb"(?m)^ (?=\d+:)")  # as scikit-learn writes a row that has none
_NEWLINE, _COLON, _SPACE, _TAB = b"\n: \t"
_TYPE_CODES = "dqqIdqd"  # of the fields of `_Rows`
_FORM = "write each line as 'label id:value id:value ...'"


class _Rows(NamedTuple):
    labels: NDArray[np.float64]
    label_counts: NDArray[np.int64]  # of each row
    lengths: NDArray[np.int64]
    ids: NDArray[np.uint32]  # ascending within a row
    values: NDArray[np.float64]
    weighted: NDArray[np.int64]  # the rows whose label has a weight
    weights: NDArray[np.float64]


class _MalformedError(Exception):
    """Something is wrong in a block of lines. The message is exact when the block is one line."""


def read(files: Files, reading: Reading) -> Dataset:
    """Returns the files' rows as one CSR matrix, whose features are the ids that occur, ascending."""
    for dataset in _datasets(files.paths, math.inf, _BLOCK_BYTES):
        return dataset
    raise InputError(f"{files.paths[0]} holds no rows; {_FORM}")


def chunks(files: Files, reading: Reading, budget: int) -> Iterator[Tile]:
    block_bytes = min(_BLOCK_BYTES, budget // (_PARSING_BYTES * (pa.cpu_count() + 1)) + 1)
    return map(Tile.of_rows, _datasets(files.paths, entries_in_tile(budget), block_bytes))


def bytes_once_read(files: Files, reading: Reading) -> float | None:
    return (size := files.plain_size()) and size * _BYTES_PER_BYTE


def _datasets(paths: Sequence[Path], most_entries: float, block_bytes: int) -> Iterator[Dataset]:
    """Yields the rows of the files, in matrices of about `most_entries`."""
    # These grow in place; joining the blocks at the end would hold everything twice.
    stores: list[array[Any]] = [array(code) for code in _TYPE_CODES]
    for path in paths:
        with naming_faults(path):
            for rows in map_blocks(
                _parse_or_refuse, ((path, *own) for own in line_blocks(path, block_bytes))
            ):
                rows.weighted[:] += len(stores[1])
                for store, part in zip(stores, rows, strict=True):
                    store.frombytes(np.asarray(part).tobytes())
                if len(stores[1]) + len(stores[3]) >= most_entries:
                    yield _dataset(path, *(np.frombuffer(store, store.typecode) for store in stores))
                    stores = [array(code) for code in _TYPE_CODES]
    if len(stores[1]):
        yield _dataset(paths[-1], *(np.frombuffer(store, store.typecode) for store in stores))


def _dataset(
    path: Path, labels: Array, label_counts: Array, lengths: Array, ids: Array, values: Array,
    weighted: Array, weights: Array,
) -> Dataset:  # fmt: skip
    distinct = _renumber(ids)
    starts = offsets_of(lengths).astype(index_dtype(len(ids)))
    matrix = sparse.csr_array((values, ids.view(np.int32), starts), shape=(len(lengths), len(distinct)))
    whole = np.all((labels == np.rint(labels)) & (np.abs(labels) <= 2**53))
    target = labels.astype(np.int64) if whole else labels
    if (label_counts != 1).any():
        target = pa.LargeListArray.from_arrays(to_arrow(offsets_of(label_counts)), to_arrow(labels))
    row_weights = None
    if len(weighted):
        row_weights = np.ones(len(lengths))
        row_weights[weighted] = weights
    return Dataset(matrix, target, KeyNames(to_arrow(distinct)), str(path), weights=row_weights)


def _parse_or_refuse(located: tuple[Path, int, bytes]) -> _Rows:
    path, line, block = located
    try:
        return _parse(block)
    except _MalformedError as error:
        lines = block.splitlines(keepends=True)
        if len(lines) > 1:  # lines are independent, so halving finds the first bad one
            half = len(lines) // 2
            _parse_or_refuse((path, line, b"".join(lines[:half])))
            _parse_or_refuse((path, line + half, b"".join(lines[half:])))
        raise InputError(f"{path}, line {line}: {error}") from None


def _parse(block: bytes) -> _Rows:
    if b"#" in block:
        block = _COMMENT.sub(b"", block)
    if b"q" in block:
        block = _QUERY_ID.sub(b"", block)
    if b"\n " in block or block.startswith(b" "):
        block = _NO_LABELS.sub(b", ", block)
    text = np.frombuffer(b"\n%b\n" % block, np.uint8)
    colons, newlines = text == _COLON, text == _NEWLINE
    tokens = Tokens(text, ~(colons | newlines | (text == _SPACE) | (text == _TAB)))

    line_starts = np.searchsorted(tokens.starts, np.flatnonzero(newlines))
    tokens_in_line = np.diff(line_starts)
    at_label, tokens_in_row = line_starts[:-1][tokens_in_line > 0], tokens_in_line[tokens_in_line > 0]
    weighted = np.flatnonzero(colons[tokens.ends[at_label]] & (tokens_in_row > 1))
    at_weight = at_label[weighted] + 1
    tokens_in_row[weighted] -= 1
    at_pairs = np.delete(np.arange(len(tokens.starts)), np.concatenate([at_label, at_weight]))
    at_id, at_value = at_pairs[0::2], at_pairs[1::2]
    id_ends = tokens.ends[at_id]
    if not (
        np.all(tokens_in_row % 2 == 1)
        and np.array_equal(id_ends + 1, tokens.starts[at_value])
        and colons[id_ends].all()
        and np.array_equal(tokens.ends[at_weight - 1] + 1, tokens.starts[at_weight])
        and np.count_nonzero(colons) == len(at_id) + len(at_weight)
    ):
        raise _MalformedError(_fault(block))
    try:
        labels, label_counts = _labels(tokens.take(at_label), b"," in block)
        ids = to_numpy(tokens.take(at_id).cast(pa.uint32()))
        values, weights = (to_numpy(tokens.take(own).cast(pa.float64())) for own in (at_value, at_weight))
    except pa.ArrowInvalid:
        raise _MalformedError(_fault(block)) from None
    return _in_id_order(_Rows(labels, label_counts, tokens_in_row // 2, ids, values, weighted, weights))


def _labels(tokens: pa.Array, may_be_several: bool) -> tuple[Array, Array]:
    """Returns all labels, and how many each row has."""
    if not may_be_several:
        return to_numpy(tokens.cast(pa.float64())), np.ones(len(tokens), np.int64)
    import pyarrow.compute as pc

    lists = pc.split_pattern(tokens, ",")
    is_label = to_numpy(pc.binary_length(lists.flatten())) > 0
    if pc.any(pc.match_substring_regex(tokens, "^.*,.*[^-0-9,]|[^-0-9,].*,")).as_py():
        raise pa.ArrowInvalid("several labels must be whole numbers")
    labels = lists.flatten().filter(to_arrow(is_label)).cast(pa.float64())
    return to_numpy(labels), ragged_sums(is_label, to_numpy(lists.offsets))


def _in_id_order(rows: _Rows) -> _Rows:
    keys = np.repeat(np.arange(len(rows.lengths)) << 32, rows.lengths) | rows.ids
    if np.all(keys[1:] > keys[:-1]):
        return rows
    order = np.argsort(keys)
    ids = rows.ids[order]
    if len(repeated := ids[1:][np.diff(keys[order]) == 0]):
        raise _MalformedError(f"id {repeated[0]} occurs twice; give each id one value in a line")
    return rows._replace(ids=ids, values=rows.values[order])


def _fault(block: bytes) -> str:
    """Words for what is wrong with the first line of a block."""
    line = block.partition(b"\n")[0].decode()
    if "\0" in line:
        return "holds NUL bytes, so it is damaged or is UTF-16; save it as UTF-8"
    label, *pairs = re.split("[ \t]+", line.strip(" \t"))
    label, has_weight, weight = label.partition(":")
    if has_weight and not _is_number(weight):
        return f"the weight {weight[:40]!r} after the label is not a number; {_FORM}"
    if "," in label and not re.fullmatch(r"[-\d,]+", label):
        return f"{label[:40]!r} is several labels, which must be whole numbers; write fractions with a point"
    if "," not in label and not _is_number(label):
        return f"the label {label[:40]!r} is not a number; {_FORM}"
    for pair in pairs:
        name, _, value = pair.partition(":")
        if not (name.isascii() and name.isdigit() and _is_number(value)):
            return f"{pair[:40]!r} is not a whole id, a colon and a number; {_FORM}"
        if float(name) > MAX_ID:
            return f"id {name[:40]} is over the limit of {MAX_ID:,}; renumber the features or hash to 32 bits"
    return f"malformed; {_FORM}"


def _is_number(text: str) -> bool:
    return bool(re.fullmatch(r"[-+]?((\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?|nan|inf(inity)?)", text, re.I | re.A))


def _renumber(ids: NDArray[np.uint32]) -> NDArray[np.uint32]:
    """Replaces each id by its rank among the distinct ids, and returns those."""
    ordered = np.sort(ids)
    distinct = np.concatenate([ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]]])
    del ordered
    if len(ids) and distinct[-1] < len(ids):  # a table by id is then no larger than the ids
        ranks = np.zeros(distinct[-1] + 1, np.uint32)
        ranks[distinct] = np.arange(len(distinct))

        def renumber(part: NDArray[np.uint32]) -> None:
            part[:] = ranks[part]
    else:

        def renumber(part: NDArray[np.uint32]) -> None:
            order = np.argsort(part)  # searching in order stays in the cache
            part[order] = np.searchsorted(distinct, part[order])

    list(map_blocks(renumber, (ids[at : at + _BLOCK_IDS] for at in range(0, len(ids), _BLOCK_IDS))))
    return distinct
