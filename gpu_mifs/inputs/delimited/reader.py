"""CSV files to one typed Arrow table.

Arrow parses the files and infers the types. The few columns that it may have misread are parsed again as
text, and those and its own text columns are typed by the rules in `cells`.
"""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpu_mifs._helpers.arrow import to_arrow, to_mask
from gpu_mifs.errors import InputError, suggestion
from gpu_mifs.inputs.cells import numbers
from gpu_mifs.inputs.cells.arrays import any_by_column, any_match, map_stacked, matches, unstack
from gpu_mifs.inputs.cells.cell_error import CellError
from gpu_mifs.inputs.cells.rules import MISSING, Columns, Typer
from gpu_mifs.inputs.dataset import Dataset, Reading
from gpu_mifs.inputs.delimited import parser
from gpu_mifs.inputs.delimited.chunks import TextCells, row_blocks, traits_of
from gpu_mifs.inputs.delimited.layout import Shard, open_shard
from gpu_mifs.inputs.delimited.options import CsvOptions
from gpu_mifs.inputs.files import Files
from gpu_mifs.inputs.opening import MOST_MAPPED_SHARDS, naming_faults
from gpu_mifs.inputs.traits import Traits
from gpu_mifs.inputs.unify import joined, require_same_columns

_BYTES_PER_BYTE, _BYTES_PER_CELL = 4, 20  # at the peak of reading a file whole


def read(files: Files, reading: Reading) -> Dataset:
    return read_delimited(files.paths, reading)


def chunks(files: Files, reading: Reading, budget: int) -> Iterator[TextCells]:
    for path in files.paths:
        for shard in row_blocks(path, reading, budget):
            names = _wanted_names([shard], reading)
            table = _without_blank_rows([shard], parser.parse(shard, names, names), set(names))
            yield TextCells.of(shard, table, reading)


def bytes_once_read(files: Files, reading: Reading) -> float | None:
    if (size := files.plain_size()) is None:
        return None
    with naming_faults(files.paths[0]), files.paths[0].open("rb") as file:
        start = file.read(2**18)
    cells = len(start) - len(start.translate(None, b"\n\t,;|" + (reading.csv.delimiter or "").encode()))
    return size * (_BYTES_PER_BYTE + _BYTES_PER_CELL * cells / max(len(start), 1))


def read_delimited(paths: Sequence[Path], reading: Reading) -> Dataset:
    """Reads files with the same columns as one table, with null for what is missing."""
    shards = [
        shard if number < MOST_MAPPED_SHARDS else replace(shard, data=bytes(shard.data))
        for number, shard in enumerate(open_shard(path, reading) for path in paths)
    ]
    names = _wanted_names(shards, reading)
    if not any(shard.sample for shard in shards):
        raise InputError(f"{paths[0]} has no rows below its header")
    if not names:
        return Dataset(pa.table({}))
    traits, as_text = traits_of(shards, names), names if reading.transposed else reading.as_text
    typer = Typer.of_file(reading.csv, traits.decimal_marks, reading.saved)
    # Arrow must not type what had a decimal mark of its own when a selection was made.
    special = [name for name, form in typer.saved.items() if form.decimal not in (None, typer.usual_mark)]
    kept = {*as_text, *reading.csv.categories, *special}.intersection(names)
    if reading.columns is not None and as_text:  # to infer a type, Arrow keeps all the parsed cells
        kept = set(names)
    read = _inferred(shards, names, kept, reading.csv, typer.usual_mark)
    read |= _as_text(
        shards, [name for name in names if name not in read] + _misread(shards, read, typer.usual_mark)
    )
    try:
        read = typer.table(read, as_text, reading.is_carried)
    except CellError as error:
        columns = (
            Dataset(parser.parse(own, [error.column], [error.column]), origin=str(own.path)) for own in shards
        )
        raise error.in_first_of(columns) from None
    spare = shards[0].spare if reading.columns is None else set()
    names = [name for name in names if name not in spare or not _is_empty(read[name])]
    table = _without_blank_rows(
        shards, pa.Table.from_arrays([read[name] for name in names], names), set(as_text)
    )
    return Dataset(table, origin=str(paths[0]), traits=_typed_traits(traits, typer))


def _is_empty(column: pa.ChunkedArray) -> bool:
    return column.null_count == len(column) or bool(
        column.type == pa.string() and matches(column, r"\s*").all()
    )


def typed_cells(parts: Sequence[Dataset], reading: Reading, traits: Traits) -> Dataset:
    """Joins the same columns of several parts, and types those that are text as `read_delimited` would."""
    cells, typer = joined(parts).features, Typer.of_file(reading.csv, traits.decimal_marks, reading.saved)
    try:
        read = typer.table(
            dict(zip(cells.column_names, cells.columns, strict=True)), reading.as_text, reading.is_carried
        )
    except CellError as error:
        raise error.in_first_of(parts) from None
    table = pa.Table.from_arrays(list(read.values()), list(read))
    return Dataset(table, origin=parts[0].origin, traits=_typed_traits(traits, typer))


def _typed_traits(traits: Traits, typer: Typer) -> Traits:
    return replace(traits, decimal=typer.usual_mark, forms=typer.forms, is_typed=True)


def _wanted_names(shards: list[Shard], reading: Reading) -> list[str]:
    """Returns the columns to read, once it is sure that every shard has all that are named."""
    lead, known = shards[0], set(shards[0].names)
    for shard in shards[1:]:
        require_same_columns(shard.path, shard.names, lead.path, known)
    for name in (*(reading.columns or ()), *reading.named, *reading.csv.categories):
        if name not in known:
            mend = suggestion(name, lead.names)
            mend += ", or pass --header-row 0 if the file has no header" * name.isdecimal()
            raise InputError(f"{lead.path} has no column {name!r}; {mend}")
    return lead.names if reading.columns is None else list(dict.fromkeys(reading.columns))


def _inferred(
    shards: list[Shard], names: list[str], kept: set[str], options: CsvOptions, mark: str | None
) -> Columns:
    """The columns as Arrow types them, but for those on whose type the shards disagree."""
    # Arrow trims a number but not a missing word, so it would read " -999" as a number.
    padded = [
        " " * left + word + right for word in options.na_values for left in range(9) for right in ("", " ")
    ]
    missing = [*MISSING, " ", " NA", *padded]
    tables = [parser.parse(shard, names, kept, missing, mark or ".") for shard in shards]
    read = {}
    for name, *parts in zip(names, *(table.columns for table in tables), strict=True):
        if len(parts) == 1:
            read[name] = parts[0]
            continue
        types = {part.type for part in parts} - {pa.null()} or {pa.null()}
        if types == {pa.int64(), pa.float64()}:
            types = {pa.float64()}
        if len(types) == 1:
            common = types.pop()
            parts = [part if part.type == common else part.cast(common, safe=False) for part in parts]
            read[name] = pa.chunked_array([chunk for part in parts for chunk in part.chunks], common)
    return read


def _misread(shards: list[Shard], read: Columns, mark: str | None) -> list[str]:
    """The columns where Arrow's type may have lost something."""
    # Arrow keeps bad UTF-8 as binary, and moves a time with an offset to UTC, which can change its day.
    names = _of_type(read, pa.binary(), pa.timestamp("s", "UTC"), pa.timestamp("ns", "UTC"))
    floats = _of_type(read, pa.float64())
    if mark:
        heads = [read[name].slice(0, numbers.HEAD_ROWS) for name in floats]
        floats = list(compress(floats, map_stacked(_are_whole, heads)))
        if floats and not any(shard.data.find(b"+") >= 0 for shard in shards):  # which codes may start with
            floats = list(compress(floats, map_stacked(_may_be_rounded, [read[name] for name in floats])))
    names += floats
    integers = _of_type(read, pa.int64())
    if integers and any(map(parser.may_have_padded_integers, shards)):
        names += compress(integers, any_match(list(_as_text(shards, integers).values()), numbers.PADDED))
    return names


def _are_whole(cells: pa.ChunkedArray, count: int) -> np.ndarray:
    return ~any_by_column(to_mask(pc.less(pc.floor(cells), cells)), count)


def _may_be_rounded(cells: pa.ChunkedArray, count: int) -> list[bool]:
    """For each float column, whether it may have been integers that are too long for a float."""
    largest = max(abs(end or 0) for end in pc.min_max(cells).as_py().values())
    if count == 1 or largest < numbers.EXACT_FLOAT_LIMIT:
        return [numbers.EXACT_FLOAT_LIMIT <= largest < math.inf] * count
    return [_may_be_rounded(column, 1)[0] for column in unstack(cells, count)]


def _of_type(read: Columns, *types: pa.DataType) -> list[str]:
    return [name for name, column in read.items() if column.type in types]


def _as_text(shards: list[Shard], names: list[str]) -> Columns:
    if not names:
        return {}
    table = pa.concat_tables([parser.parse(shard, names, names) for shard in shards])
    return dict(zip(names, table.columns, strict=True))


def _without_blank_rows(shards: list[Shard], table: pa.Table, as_text: Collection[str]) -> pa.Table:
    """Drop rows such as `,,,`. A row of `NA`s stays, and so does one with a cell that was not asked for."""
    blank = np.ones(table.num_rows, bool)
    for index, name in enumerate(table.column_names):
        column = table.column(index)
        blank &= (
            matches(column, r"\s*")
            if name in as_text and column.type == pa.string()
            else to_mask(column.is_null())
        )
        if not blank.any():
            return table
    rows = np.flatnonzero(blank)
    raw = list(_as_text(shards, shards[0].names).values())

    def filled(cells: pa.ChunkedArray, count: int) -> list[np.ndarray]:
        picks = np.add.outer(np.arange(count) * table.num_rows, rows).ravel()
        return list(~matches(cells.take(to_arrow(picks)), r"\s*").reshape(count, -1))

    blank[rows] = ~np.any(map_stacked(filled, raw), axis=0)
    return table.filter(to_arrow(~blank))
