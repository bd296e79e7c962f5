"""CSV files to one typed Arrow table.

Arrow parses the files and infers the types. The few columns that it may have misread are parsed again as
text, and those and its own text columns are typed by the rules in `text`.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpu_mifs._helpers.arrow import text_to_arrow, to_arrow
from gpu_mifs.errors import EmptyError, InputError, suggestion
from gpu_mifs.inputs.delimited import numbers, parser, text
from gpu_mifs.inputs.delimited.arrays import any_by_column, any_match, map_stacked, matches, to_mask, unstack
from gpu_mifs.inputs.delimited.cell_error import CellError
from gpu_mifs.inputs.delimited.layout import Shard, open_shard
from gpu_mifs.inputs.delimited.options import CsvOptions
from gpu_mifs.inputs.opening import MOST_MAPPED_SHARDS

Columns = dict[str, pa.ChunkedArray]

_EXACT_FLOAT_LIMIT = 2**53
_HEAD_ROWS = 64  # enough to see a fraction in most float columns, which spares a pass over them


def read_delimited(
    paths: Sequence[Path],
    options: CsvOptions,
    *,
    as_text: Sequence[str] = (),
    columns: Sequence[str] | None = None,
) -> pa.Table:
    """Read files with the same columns as one table, with null for what is missing.

    `as_text` names columns to return exactly as written. `columns` names the only ones to read, in order.
    """
    if not paths:
        raise InputError("there is no file to read")
    shards = [
        shard if number < MOST_MAPPED_SHARDS else replace(shard, data=bytes(shard.data))
        for number, shard in enumerate(open_shard(path, options) for path in paths)
    ]
    _check_names(shards, [*(columns or ()), *as_text, *options.categories])
    if not any(shard.sample for shard in shards):
        raise EmptyError(f"{paths[0]} has no rows below its header")
    names = shards[0].names if columns is None else list(dict.fromkeys(columns))
    if not names:
        return pa.table({})
    kept = {*as_text, *options.categories}.intersection(names)
    mark = options.decimal or _usual_mark(shards)

    read = _inferred(shards, names, kept, options, mark)
    doubtful = [name for name in names if name not in read] + _misread(shards, read, mark)
    read |= _as_text(shards, doubtful)
    strings = {name: read[name] for name in _of_type(read, pa.string()) if name not in kept}
    try:
        read |= text.typed(strings, options, mark)
    except CellError as error:
        raise InputError(f"{_holder(shards, error).path}: {error}") from None
    categories = list(kept.difference(as_text))
    clean = text.cleaned([read[name] for name in categories], ("", *options.na_values))
    read.update(zip(categories, clean, strict=True))

    spare = shards[0].spare if columns is None else set()
    names = [name for name in names if name not in spare or read[name].null_count < len(read[name])]
    read |= {name: read[name].cast(pa.float64()) for name in _of_type(read, pa.null())}
    return _without_blank_rows(shards, pa.Table.from_arrays([read[name] for name in names], names), as_text)


def column_names(paths: Sequence[Path], options: CsvOptions) -> list[str]:
    """The names of the columns that `read_delimited` returns. Only those that may be empty are parsed."""
    lead = open_shard(paths[0], options)
    if not lead.spare:
        return lead.names
    spare = read_delimited(paths, options, columns=list(lead.spare))
    return [name for name in lead.names if name not in lead.spare or spare[name].null_count < len(spare)]


def _check_names(shards: list[Shard], wanted: list[str]) -> None:
    lead, known = shards[0], set(shards[0].names)
    for shard in shards[1:]:
        if odd := sorted(known.symmetric_difference(shard.names)):
            raise InputError(
                f"{shard.path} and {lead.path} have different columns: only one has {odd[0]!r}; "
                "files that are read together need the same header"
            )
    for name in wanted:
        if name not in known:
            raise InputError(f"{lead.path} has no column {name!r}; {suggestion(name, lead.names)}")


def _holder(shards: list[Shard], error: CellError) -> Shard:
    """The first file that holds the refused cell."""
    for shard in shards[:-1]:
        cells = pc.utf8_trim_whitespace(_as_text([shard], [error.column])[error.column])
        if pc.any(pc.is_in(cells, text_to_arrow([error.cell]))).as_py():
            return shard
    return shards[-1]


def _usual_mark(shards: list[Shard]) -> str | None:
    """The decimal mark of the files, if their first rows agree on one."""
    marks = numbers.marks_in_use(cell for shard in shards for row in shard.sample for cell in row)
    if any(shard.delimiter == "," for shard in shards):
        marks.add(".")
    return marks.pop() if len(marks) == 1 else None


def _inferred(
    shards: list[Shard], names: list[str], kept: set[str], options: CsvOptions, mark: str | None
) -> Columns:
    """The columns as Arrow types them, but for those on whose type the shards disagree."""
    # Arrow trims a number but not a missing word, so it would read " -999" as a number.
    padded = [
        " " * left + word + right for word in options.na_values for left in range(9) for right in ("", " ")
    ]
    missing = [*text.MISSING, " ", " NA", *padded]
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
        heads = [read[name].slice(0, _HEAD_ROWS) for name in floats]
        floats = list(compress(floats, map_stacked(_are_whole, heads)))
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
    if count == 1 or largest < _EXACT_FLOAT_LIMIT:
        return [_EXACT_FLOAT_LIMIT <= largest < math.inf] * count
    return [_may_be_rounded(column, 1)[0] for column in unstack(cells, count)]


def _of_type(read: Columns, *types: pa.DataType) -> list[str]:
    return [name for name, column in read.items() if column.type in types]


def _as_text(shards: list[Shard], names: list[str]) -> Columns:
    if not names:
        return {}
    table = pa.concat_tables([parser.parse(shard, names, names) for shard in shards])
    return dict(zip(names, table.columns, strict=True))


def _without_blank_rows(shards: list[Shard], table: pa.Table, as_text: Sequence[str]) -> pa.Table:
    """Drop rows such as `,,,`. A row of `NA`s stays, and so does one with a cell that was not asked for."""
    blank = np.ones(table.num_rows, bool)
    for index, name in enumerate(table.column_names):
        column = table.column(index)
        blank &= matches(column, r"\s*") if name in as_text else to_mask(column.is_null())
        if not blank.any():
            return table
    rows = np.flatnonzero(blank)
    raw = list(_as_text(shards, shards[0].names).values())

    def filled(cells: pa.ChunkedArray, count: int) -> list[np.ndarray]:
        picks = np.add.outer(np.arange(count) * table.num_rows, rows).ravel()
        return list(~matches(cells.take(to_arrow(picks)), r"\s*").reshape(count, -1))

    blank[rows] = ~np.any(map_stacked(filled, raw), axis=0)
    return table.filter(to_arrow(~blank))
