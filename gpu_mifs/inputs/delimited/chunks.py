"""A CSV file that does not fit, parsed once into chunks of cells that are still text.

A column's type depends on all its rows, so it is decided when the column is taken from every chunk.
"""

import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import or_
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpu_mifs._helpers.arrow import text_to_arrow, to_numpy
from gpu_mifs._helpers.memory import require_room
from gpu_mifs.inputs.cells.rules import MISSING, cleaned
from gpu_mifs.inputs.chunks import Outline, TableChunk
from gpu_mifs.inputs.dataset import Dataset, Reading
from gpu_mifs.inputs.delimited import layout, source
from gpu_mifs.inputs.delimited.layout import Shard
from gpu_mifs.inputs.encoding import encoding_of, open_utf8
from gpu_mifs.inputs.opening import naming_faults
from gpu_mifs.inputs.traits import Traits

BYTES_PER_BYTE = 12  # of a block, at the peak of parsing it
LEAST_BLOCK_BYTES, MOST_BLOCK_BYTES = 2**12, 2**26
HEAD_BYTES, HEAD_LINES = 2**19, 16  # more than the layout is judged from
TYPED_BYTES = 8  # for a cell, beside its text


@dataclass(frozen=True)
class TextCells(TableChunk):
    """The columns lie end to end in one array, which costs far less than an array each in a wide file."""

    origin: str
    rows: int
    names: pa.Array
    cells: pa.Array
    traits: Traits
    empty_columns: frozenset[str]

    @classmethod
    def of(cls, shard: Shard, table: pa.Table, reading: Reading) -> "TextCells":
        parts = [chunk for column in table.columns for chunk in column.chunks]
        spare = [name for name in table.column_names if name in shard.spare and reading.columns is None]
        clean = cleaned([table[name] for name in spare], MISSING + reading.csv.na_values)
        empty = frozenset(name for name, own in zip(spare, clean, strict=True) if own.null_count == len(own))
        cells = pa.concat_arrays(parts) if parts else text_to_arrow([])
        return cls(
            str(shard.path),
            len(table),
            text_to_arrow(table.column_names),
            cells,
            traits_of([shard], table.column_names),
            empty,
        )

    def outline(self) -> Outline:
        lengths = to_numpy(pc.binary_length(self.cells)).reshape(len(self.names), self.rows)
        sizes = lengths.sum(axis=1, dtype=np.int64) + (4 + TYPED_BYTES) * self.rows
        column_bytes = dict(zip(self.names.to_pylist(), sizes.tolist(), strict=True))
        return Outline(
            self.origin,
            "table",
            self.rows,
            column_bytes,
            traits=self.traits,
            is_raw=True,
            empty_columns=self.empty_columns,
        )

    def take(self, wanted: Sequence[str]) -> "TextCells":
        names = text_to_arrow(wanted)
        places = to_numpy(pc.index_in(names, self.names))
        runs = np.split(places, np.flatnonzero(np.diff(places) != 1) + 1)
        cells = [self.cells.slice(int(run[0]) * self.rows, len(run) * self.rows) for run in runs]
        return replace(self, names=names, cells=pa.concat_arrays(cells))

    def load(self) -> Dataset:
        columns = [self.cells.slice(place * self.rows, self.rows) for place in range(len(self.names))]
        return Dataset(pa.Table.from_arrays(columns, self.names.to_pylist()), origin=self.origin)


def traits_of(shards: Sequence[Shard], read: Sequence[str]) -> Traits:
    """Returns the traits of some files, of which only the columns `read` are taken."""
    taken = set(read) | shards[0].spare
    unread = [name for name in shards[0].names if name not in taken]
    return reduce(or_, (shard.traits for shard in shards), Traits(unread=unread))


def row_blocks(path: Path, reading: Reading, budget: int) -> Iterator[Shard]:
    """Yields a file in blocks of whole rows, and at least one."""
    size = min(max(budget // 2 // BYTES_PER_BYTE, LEAST_BLOCK_BYTES), MOST_BLOCK_BYTES)
    traits = encoding_of(path, reading)
    with naming_faults(path), open_utf8(path, traits.encoding) as file:
        head, lines = b"", HEAD_LINES + (reading.csv.header_row or 0)
        while source.line_at(head, len(head)) < lines and (more := file.read(max(HEAD_BYTES, len(head)))):
            head += more
            require_room(BYTES_PER_BYTE * len(head) // HEAD_LINES, budget, f"the rows of {path}")
        head += file.read(max(HEAD_BYTES - len(head), 0))
        while head.endswith(b" ") and (more := file.read(1)):  # or the end would pass for that of a line
            head += more
        source.require_text(path, head)
        shard = layout.laid_out(path, head, reading.csv, traits)
        first_line, body = (
            source.line_at(shard.data, shard.body_start),
            io.BytesIO(shard.data[shard.body_start :]),
        )
        shard, rest, is_last = replace(shard, data=b"", body_start=0), b"", False
        del head
        while not is_last:
            more = body.read(max(size, len(rest))) or file.read(max(size, len(rest)))
            block, is_last = rest + more, not more
            end = len(block) if is_last else _end_of_rows(shard, block)
            block, rest = block[:end], block[end:]
            del more
            if block or (is_last and not shard.sample):
                source.require_short_lines(path, block, first_line)
                if shard.spare_spaces:
                    block = layout.closed_up(block, shard.spare_spaces)
                yield replace(shard, data=block, first_line=first_line)
                first_line += source.line_at(block, len(block)) - 1
            row = f"the cells of {path} from line {first_line}, where a quote may be left open,"
            require_room(BYTES_PER_BYTE * len(rest), budget, row)


def _end_of_rows(shard: Shard, block: bytes) -> int:
    """Finds where the last whole row of a block ends. A line break between quotes ends no row."""
    if not shard.quote or shard.quote.encode() not in block:
        return 1 + max(block.rfind(b"\n"), block.rfind(b"\r", 0, -1))
    signs = np.frombuffer(b"\n" + block, np.uint8)
    quotes = np.flatnonzero(signs == ord(shard.quote))
    # If every other quote starts a cell or doubles one, their count tells what lies between quotes.
    if not signs[quotes[::2] - 1].tobytes().translate(None, f"{shard.delimiter}{shard.quote}\r\n".encode()):
        ends = np.flatnonzero(signs == ord("\n"))
        if end := int(ends[np.searchsorted(quotes, ends) % 2 == 0][-1]):
            return end
    sign, spaces = re.escape(shard.delimiter), " *+" * (bool(shard.spare_spaces) and shard.delimiter != " ")
    cell = rf"(?:{spaces}{layout.quoted_cell(shard.quote)}|(?!{spaces}{shard.quote}))[^{sign}\r\n]*+"
    rows = re.compile(rf"(?:{cell}(?:{sign}{cell})*+(?:\r?\n|\r(?!\Z)))*+".encode()).match(block)
    return rows.end() if rows else 0
