"""The svmlight (LIBSVM) format: one row a line, as `label id:value id:value ... # comment`."""

import re
from array import array
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy import sparse

from gpu_mifs._helpers.arrow import to_numpy
from gpu_mifs._helpers.limits import MAX_LINE_BYTES
from gpu_mifs.errors import EmptyError, InputError
from gpu_mifs.inputs.blocks import Tokens, map_blocks
from gpu_mifs.inputs.dataset import Dataset
from gpu_mifs.inputs.opening import open_text, reading

MAX_ID = 2**32 - 1  # room for 32-bit hashes
_BLOCK_BYTES = 2**19  # a block's work arrays stay in the cache
_BLOCK_IDS = 2**18
_COMMENT = re.compile(rb"#[^\n]*")
_QUERY_ID = re.compile(rb"qid:(?<=[ \t]qid:)[^\s:]+")  # the literal comes first, so the search skips to it
_NEWLINE, _COLON, _SPACE, _TAB = b"\n: \t"
_FORM = "write each line as 'label id:value id:value ...'"


class IdNames(Sequence[str]):
    """Feature ids as names, made when they are asked for."""

    def __init__(self, ids: NDArray[np.uint32]) -> None:
        self.ids = ids

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, index: Any) -> Any:
        return IdNames(self.ids[index]) if isinstance(index, slice) else str(self.ids[index])

    def __iter__(self) -> Iterator[str]:
        return map(str, self.ids.tolist())


class _Rows(NamedTuple):
    labels: NDArray[np.float64]
    lengths: NDArray[np.int64]
    ids: NDArray[np.uint32]  # ascending within a row
    values: NDArray[np.float64]


class _MalformedError(Exception):
    """Something is wrong in a block of lines. The message is exact when the block is one line."""


def read_svmlight(paths: Sequence[Path]) -> Dataset:
    """The files' rows as one CSR matrix, whose features are the ids that occur, ascending."""
    # These grow in place; joining the blocks at the end would hold everything twice.
    stores: list[array[Any]] = [array("d"), array("q"), array("I"), array("d")]
    for path in paths:
        with reading(path):
            for rows in map_blocks(_parse_or_refuse, _blocks(path)):
                for store, part in zip(stores, rows, strict=True):
                    store.frombytes(np.asarray(part).tobytes())
    labels, lengths, ids, values = (np.frombuffer(store, store.typecode) for store in stores)
    if not len(labels):
        raise EmptyError(f"{paths[0]} holds no rows; {_FORM}")
    distinct = _renumber(ids)
    starts = np.concatenate([[0], lengths.cumsum()]).astype(np.int32 if len(ids) < 2**31 else np.int64)
    matrix = sparse.csr_array((values, ids.view(np.int32), starts), shape=(len(labels), len(distinct)))
    whole = np.all((labels == np.rint(labels)) & (np.abs(labels) <= 2**53))
    return Dataset(matrix, labels.astype(np.int64) if whole else labels, IdNames(distinct))


def _blocks(path: Path) -> Iterator[tuple[Path, int, bytes]]:
    """Blocks of whole lines, each with its file and the number of its first line."""
    line = 1
    with open_text(path) as file:
        while text := file.read(_BLOCK_BYTES):
            rest = file.readline(MAX_LINE_BYTES)
            block = (text + rest).encode()
            first, line = line, line + int(np.count_nonzero(np.frombuffer(block, np.uint8) == _NEWLINE))
            if len(rest) == MAX_LINE_BYTES and not rest.endswith("\n"):
                raise InputError(f"{path}, line {line}: longer than {MAX_LINE_BYTES:,} bytes; {_FORM}")
            yield path, first, block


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
    text = np.frombuffer(b"\n%b\n" % block, np.uint8)
    colons, newlines = text == _COLON, text == _NEWLINE
    tokens = Tokens(text, ~(colons | newlines | (text == _SPACE) | (text == _TAB)))

    line_starts = np.searchsorted(tokens.starts, np.flatnonzero(newlines))
    tokens_in_line = np.diff(line_starts)
    at_label, tokens_in_row = line_starts[:-1][tokens_in_line > 0], tokens_in_line[tokens_in_line > 0]
    at_pairs = np.delete(np.arange(len(tokens.starts)), at_label)
    at_id, at_value = at_pairs[0::2], at_pairs[1::2]
    id_ends = tokens.ends[at_id]
    if not (
        np.all(tokens_in_row % 2 == 1)
        and np.array_equal(id_ends + 1, tokens.starts[at_value])
        and colons[id_ends].all()
        and np.count_nonzero(colons) == len(at_id)
    ):
        raise _MalformedError(_fault(block))
    try:
        labels = to_numpy(tokens.take(at_label).cast(pa.float64()))
        ids = to_numpy(tokens.take(at_id).cast(pa.uint32()))
        values = to_numpy(tokens.take(at_value).cast(pa.float64()))
    except pa.ArrowInvalid:
        raise _MalformedError(_fault(block)) from None
    return _in_id_order(_Rows(labels, tokens_in_row // 2, ids, values))


def _in_id_order(rows: _Rows) -> _Rows:
    keys = np.repeat(np.arange(len(rows.labels)) << 32, rows.lengths) | rows.ids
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
    if ":" in label:
        return f"no label before {label[:40]!r}; {_FORM}"
    if re.fullmatch(r"[-+\d.]+,[-+\d.,]*", label):
        return f"{label[:40]!r} is several labels; give each row one, and write fractions with a point"
    if not _is_number(label):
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
