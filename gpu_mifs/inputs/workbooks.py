"""Excel and OpenDocument workbooks. A sheet's header is found, and its text typed, as in a CSV file."""

import csv
import io
import re
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date, datetime, time
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from gpu_mifs._helpers.arrow import text_to_arrow, to_arrow
from gpu_mifs._helpers.memory import require_room
from gpu_mifs.errors import InputError, OptionError, listing, suggestion
from gpu_mifs.inputs.cells.numbers import EXACT_FLOAT_LIMIT, NUMBER, marks_in_use
from gpu_mifs.inputs.cells.rules import MISSING, PLACEHOLDERS
from gpu_mifs.inputs.chunks import LoadedTable, Outline
from gpu_mifs.inputs.dataset import Dataset, Reading
from gpu_mifs.inputs.delimited import layout
from gpu_mifs.inputs.delimited.reader import typed_cells
from gpu_mifs.inputs.files import Files, size_of
from gpu_mifs.inputs.names import require_columns
from gpu_mifs.inputs.opening import naming_faults
from gpu_mifs.inputs.traits import Traits
from gpu_mifs.inputs.unify import joined_loosely, require_same_columns

try:
    import python_calamine
except ImportError as error:
    raise OptionError("a workbook needs python-calamine; install gpu_mifs with the extra excel") from error

_HEAD_ROWS = 256  # more than the header is judged from
_BYTES_PER_XML_BYTE, _BYTES_PER_BINARY_BYTE = 4, 16


class SheetCells(LoadedTable):
    """Its columns get their types once they are joined with those of all other sheets."""

    def outline(self) -> Outline:
        return replace(super().outline(), is_raw=True, is_loose=True)


def read(files: Files, reading: Reading) -> Dataset:
    sheets = [_sheet(path, reading) for path in files.paths]
    for own in sheets:
        require_same_columns(
            own.origin, own.features.column_names, sheets[0].origin, sheets[0].features.column_names
        )
    whole = joined_loosely(sheets)
    if reading.transposed:
        return whole
    typed = typed_cells([whole], reading, whole.traits)
    table = typed.features
    if not (empty := [name for name in table.column_names if table[name].null_count == len(table)]):
        return typed
    note = f"there are no values in {listing(empty)}; formulas have none until a spreadsheet saves them"
    return replace(typed, traits=typed.traits | Traits(notes=[note]))


def chunks(files: Files, reading: Reading, budget: int) -> Iterator[LoadedTable]:
    what = f"the cells of {files.paths[0]}, which cannot be read in parts,"
    require_room(bytes_once_read(files, reading), budget, what, "save it as CSV")
    yield from (SheetCells(_sheet(path, reading)) for path in files.paths)


def bytes_once_read(files: Files, reading: Reading) -> float:
    return sum(map(_bytes_once_read, files.paths))


def _bytes_once_read(path: Path) -> int:
    with naming_faults(path):
        if not zipfile.is_zipfile(path):
            return _BYTES_PER_BINARY_BYTE * size_of(path)
        with zipfile.ZipFile(path) as archive:
            return _BYTES_PER_XML_BYTE * sum(member.file_size for member in archive.infolist())


def _sheet(path: Path, reading: Reading) -> Dataset:
    """Returns the wanted columns, with numbers and dates as they are stored, and any others as text."""
    rows, traits = _rows(path, reading.csv.sheet)
    # One line for each row, so that a row's number is a line's.
    head = [
        [" ".join(_spelt(cell).splitlines()) for cell in row]
        for row in rows[: _HEAD_ROWS + (reading.csv.header_row or 0)]
    ]
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(head)
    shard = layout.laid_out(path, text.getvalue().encode(), replace(reading.csv, delimiter=","), traits)
    body = [row for row in rows[shard.data[: shard.body_start].count(b"\n") :] if row.count("") < len(row)]
    if not body:
        raise InputError(f"{path} has no rows below its header")
    cells = dict(zip(shard.names, zip(*body, strict=True), strict=False))
    cells = {
        name: own for name, own in cells.items() if name not in shard.spare or any(cell != "" for cell in own)
    }
    require_columns(list(cells), [*(reading.columns or ()), *reading.named, *reading.csv.categories])
    names = list(cells) if reading.columns is None else list(dict.fromkeys(reading.columns))
    as_text = {*reading.csv.categories, *(() if reading.is_carried else reading.as_text)}
    columns = [
        _as_written(cells[name]) if name in as_text else _column(cells[name], reading) for name in names
    ]
    marks = marks_in_use(cell.encode() for row in body[:_HEAD_ROWS] for cell in row if isinstance(cell, str))
    unread = [name for name in cells if name not in names]
    traits = replace(shard.traits, decimal_marks=frozenset(marks or "."), unread=unread)
    return Dataset(pa.Table.from_arrays(columns, names), origin=str(path), traits=traits)


def _rows(path: Path, name: str | None) -> tuple[list[list[Any]], Traits]:
    """Reads the named sheet, or else the first that is visible and holds anything."""
    with naming_faults(path), python_calamine.CalamineWorkbook.from_path(path) as book:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                if damaged := archive.testzip():  # calamine stops reading before a checksum
                    raise ValueError(f"the checksum of {damaged} fails")
        if name is not None and name not in book.sheet_names:
            raise InputError(f"{path} has no sheet {name!r}; {suggestion(name, book.sheet_names)}")
        visible = python_calamine.SheetVisibleEnum.Visible
        names = (
            [own.name for own in book.sheets_metadata if own.visible == visible] if name is None else [name]
        )
        sheets = (book.get_sheet_by_name(own, load_merged_cells=False) for own in names)
        sheets = (own for own in sheets if own.height)
        if (sheet := next(sheets, None)) is None:
            raise InputError(f"{path} is empty")
        note = f"a workbook has several sheets, and {sheet.name!r} was read; name another with sheet="
        rows, above = sheet.to_python(), sheet.start[0] if sheet.start else 0
        return [[""] * sheet.width] * above + rows, Traits(notes=[note] if next(sheets, None) else [])


def _column(cells: Sequence[Any], reading: Reading) -> pa.Array:
    """Returns numbers if the cells hold nothing else, and otherwise text for the rules of CSV files."""
    kinds, na_values = set(map(type, cells)), reading.csv.na_values
    if not (kinds & {int, float} and (kinds <= {int, float, str} or reading.transposed)):
        return _as_written(cells)
    words = {cell.strip() for cell in cells if isinstance(cell, str)} if str in kinds else set()
    others = words.difference(MISSING, PLACEHOLDERS, na_values)
    if not reading.transposed and not all(re.fullmatch(NUMBER, word, re.I) for word in others):
        return _as_written(cells)
    if others or na_values or reading.transposed:
        return text_to_arrow([_without_mark(cell, na_values) for cell in cells])
    numbers = np.array(
        [np.nan if isinstance(cell, str) else cell for cell in cells] if words else cells, float
    )
    known = numbers == numbers
    if (numbers[known] % 1 == 0).all() and abs(numbers[known]).max() < EXACT_FLOAT_LIMIT:
        numbers = np.where(known, numbers, 0).astype(np.int64)
    return to_arrow(numbers, known)


def _as_written(cells: Sequence[Any]) -> pa.Array:
    return text_to_arrow([cell if type(cell) is str else _spelt(cell) for cell in cells])


def _without_mark(cell: Any, na_values: Sequence[str]) -> str:
    """Writes 1.234 as 1234e-3, so that no decimal mark of the sheet's text can change a stored number."""
    text = _spelt(cell)
    if not isinstance(cell, float) or "." not in text or text in na_values:
        return text
    sign, digits, exponent = Decimal(text).as_tuple()
    return f"{'-' * sign}{''.join(map(str, digits))}e{exponent}"


def _spelt(cell: Any) -> str:
    """Writes a cell as text that the rules for CSV files read back as the same value."""
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < EXACT_FLOAT_LIMIT:
        return str(int(cell))
    if isinstance(cell, date | datetime | time):
        return cell.isoformat()
    return str(cell.total_seconds() if hasattr(cell, "total_seconds") else cell)
