"""The call of Arrow's CSV parser, and the checks for what it would misread."""

import mmap
import re
from collections.abc import Collection, Sequence
from contextlib import nullcontext, suppress

import numpy as np
import pyarrow as pa
from pyarrow import csv

from gpu_mifs._helpers import limits
from gpu_mifs._helpers.memory import drop_pages
from gpu_mifs.errors import InputError
from gpu_mifs.inputs.cells.arrays import in_parallel
from gpu_mifs.inputs.delimited.layout import Shard, quoted_cell
from gpu_mifs.inputs.encoding import encoding_error

_LEAST_BLOCK_BYTES = 2**20
_BLOCK_ROWS = 1000  # each block costs an array a column, so a wide file needs long blocks
_SCAN_BYTES = 2**20  # on 2 cores, a quarter of this takes twice as long: the threads wait for the GIL
_HELD_SCANS = 16


def parse(
    shard: Shard, names: Sequence[str], text: Collection[str], missing: Sequence[str] = (), decimal: str = "."
) -> pa.Table:
    """The named columns: those in `text` as raw strings, and the others as Arrow infers them."""
    convert = csv.ConvertOptions(
        include_columns=names,
        column_types=dict.fromkeys(text, pa.string()),
        null_values=missing,
        strings_can_be_null=not text,
        true_values=["True", "TRUE", "true"],
        false_values=["False", "FALSE", "false"],
        decimal_point=decimal,
    )
    syntax = csv.ParseOptions(delimiter=shard.delimiter, quote_char=shard.quote or False)
    longest_block = max(_LEAST_BLOCK_BYTES, limits.MAX_LINE_BYTES + 2)
    block_size = min(max(_LEAST_BLOCK_BYTES, _BLOCK_ROWS * shard.row_bytes), longest_block)
    reading = csv.ReadOptions(column_names=shard.names, block_size=block_size)
    body = _body(shard)
    with suppress(pa.ArrowInvalid):
        # Arrow is much faster if it may cut blocks at any line end, which is sound if each line is a row.
        if not shard.has_quotes or not any(b"\n" in cell for row in shard.sample for cell in row):
            # Documents are most of their file, whose mapped pages would double the memory that they take.
            is_streamed = isinstance(shard.data, mmap.mmap) and set(names) <= set(text) and body.size > 1
            with pa.OSFile(str(shard.path)) if is_streamed else nullcontext() as file:
                rows = file.get_stream(shard.body_start, body.size) if file else body
                table = csv.read_csv(rows, reading, syntax, convert)
            if not shard.has_quotes or table.num_rows == _line_count(shard):
                return table
    _check_quotes(shard)
    syntax.newlines_in_values = True
    with suppress(pa.ArrowInvalid):
        return csv.read_csv(body, reading, syntax, convert)

    # Again, slowly: allow very long rows and lines of only spaces, and find the first ragged row.
    ragged: list[csv.InvalidRow] = []

    def on_ragged(row: csv.InvalidRow) -> str:
        if not row.text.strip(f" \t{shard.delimiter}"):
            return "skip"
        ragged.append(row)
        return "error"

    _check_utf8(shard, body)
    syntax.invalid_row_handler = on_ragged
    reading.block_size, reading.use_threads = longest_block, False
    try:
        return csv.read_csv(body, reading, syntax, convert)
    except pa.ArrowInvalid as error:
        if ragged:
            raise _ragged_error(shard, ragged[0]) from None
        raise InputError(f"cannot read {shard.path}: {str(error).splitlines()[0]}") from None


def _body(shard: Shard) -> pa.Buffer:
    """In memory that Arrow owns. Its threads may let go of it late, and Python's would then abort an exit."""
    if isinstance(shard.data, mmap.mmap) and shard.body_start < len(shard.data):
        with pa.memory_map(str(shard.path)) as file:
            return file.read_buffer().slice(shard.body_start)
    content = memoryview(shard.data)[shard.body_start :] or memoryview(b"\n")
    body = pa.allocate_buffer(len(content))
    memoryview(body).cast("B")[:] = content
    return body


def _line_count(shard: Shard) -> int:
    body = np.frombuffer(shard.data, np.uint8)[shard.body_start : -1]
    end = ord("\n" if shard.data.find(b"\n", shard.body_start) >= 0 else "\r")

    def scan(start: int) -> int:
        _let_go(shard, start)
        return int(np.count_nonzero(body[start : start + _SCAN_BYTES] == end))

    return 1 + sum(in_parallel(scan, range(0, len(body), _SCAN_BYTES)))


def _let_go(shard: Shard, start: int) -> None:
    """Now and then, gives back the pages of a mapped file that a scan has passed."""
    if isinstance(shard.data, mmap.mmap) and start // _SCAN_BYTES % _HELD_SCANS == 0:
        drop_pages(shard.data)


def _check_quotes(shard: Shard) -> None:
    """Refuse a quote that opens a cell, runs over the end of its line, and does not close that cell."""
    if not shard.has_quotes:
        return
    quote, edge = shard.quote, re.escape(shard.delimiter) + r"\r\n"
    inside_cell = f"(?<=[^{edge}]){quote}"
    whole_cell = f"{quoted_cell(quote)}(?= *+(?![^{edge}]))"
    within_line = rf"{quote}(?:[^{quote}\r\n]++|{quote}{quote})*+{quote}"
    pattern = f"(?:[^{quote}]++|{whole_cell}|{inside_cell}|{within_line})*+"
    sound = re.compile(pattern.encode()).match(shard.data, shard.body_start)
    if sound and sound.end() < len(shard.data):
        raise InputError(
            f"{shard.path}, line {shard.line_at(sound.end())}: a quote opens a cell and does "
            "not close it; mend the line, or pass --quote none if quotes are ordinary text"
        )


def may_have_padded_integers(shard: Shard) -> bool:
    """Whether some cell starts like 007 or 0x7, which Arrow reads as 7. Far quicker than reading as text."""
    body = np.frombuffer(shard.data, np.uint8)
    quote = ord(shard.quote or " ")

    def scan(start: int) -> bool:
        _let_go(shard, start)
        # The margin is spaces, so the first and last cells of the file need no case of their own.
        block = body[max(0, start - 1) : start + _SCAN_BYTES + 2]
        if start == 0 or start + _SCAN_BYTES + 2 > len(body):
            block = np.pad(block, (int(start == 0), 2), constant_values=ord(" "))
        before, here, after = block[:-3], block[1:-2], block[2:-1]
        opens_cell = (before <= ord(" ")) | (before == ord(shard.delimiter)) | (before == quote)
        goes_on = (after - np.uint8(ord("0")) < 10) | (after | 32 == ord("x"))
        third = block[3:][opens_cell & goes_on & (here == ord("0"))]
        return bool(third.tobytes().translate(None, b":/.-".replace(shard.delimiter.encode(), b"")))

    return any(in_parallel(scan, range(shard.body_start, len(body), _SCAN_BYTES)))


def _check_utf8(shard: Shard, body: pa.Buffer) -> None:
    offsets = pa.py_buffer(np.array([0, body.size], np.int64))
    try:
        pa.LargeStringArray.from_buffers(1, offsets, body).validate(full=True)
    except pa.ArrowInvalid:
        raise encoding_error(shard.path) from None


def _ragged_error(shard: Shard, row: csv.InvalidRow) -> InputError:
    text = re.compile(rb"(?<![^\r\n])%s(?![^\r\n])" % re.escape(row.text.encode()))
    found = text.search(shard.data, shard.body_start)
    line = shard.line_at(found.start() if found else shard.body_start)
    return InputError(
        f"{shard.path}, line {line}: {row.actual_columns} cells where {row.expected_columns} are expected, "
        f"in {row.text[:40]!r}; mend or remove the line, or check --delimiter and --header-row"
    )
