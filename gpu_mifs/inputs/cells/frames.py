"""Finds the numbers and dates that a frame, or a file with types of its own, holds as text."""

import re
from contextlib import suppress

import pyarrow as pa

from gpu_mifs._helpers.arrow import is_text
from gpu_mifs.errors import OptionError
from gpu_mifs.inputs.cells.cell_error import CellError
from gpu_mifs.inputs.cells.rules import MISSING, PLACEHOLDERS, Typer, cleaned
from gpu_mifs.inputs.delimited.options import CsvOptions
from gpu_mifs.inputs.traits import ColumnForm, Traits

_GLANCED_CELLS = 16
_MAY_BE_VALUE = re.compile(
    r"\W*(\d|inf)|(jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec|mon|tue|wed|thu|fri|sat|sun).*\d", re.I
)


def with_text_typed(table: pa.Table, options: CsvOptions, traits: Traits) -> tuple[pa.Table, Traits]:
    """Converts the columns of text that hold numbers, dates or times, by the rules for CSV files.

    Where those would refuse a file, the column stays the text that it was declared to be, with a note.
    """
    if any(re.fullmatch(r"[-+]?[\d.]+", word) for word in options.na_values):
        raise OptionError("na_values can name a number only for CSV and Excel files; make it NaN in X")
    typer, notes, columns = Typer(options, ".", traits.forms), [], table.columns
    for place, field in enumerate(table.schema):
        if not is_text(field.type):
            if field.name in options.categories:
                raise OptionError(
                    f"categories keeps text as it is, but {field.name!r} holds {field.type}; "
                    f"use column_bins={{{field.name!r}: 'categorical'}}"
                )
            continue
        if options.na_values:
            [columns[place]] = cleaned([columns[place].cast(pa.large_string())], options.na_values)
        try:
            if field.name not in options.categories and _at_a_glance_holds_values(columns[place]):
                columns[place] = values_in(field.name, columns[place], typer)
        except CellError as error:
            notes.append(f"a column is scored as categories, because {error}")
    if not (typer.forms or notes or options.na_values):
        return table, traits
    traits = Traits(decimal=options.decimal, forms=typer.forms, notes=notes) | traits
    return pa.Table.from_arrays(columns, table.column_names), traits


def values_in(name: str, text: pa.ChunkedArray, typer: Typer) -> pa.ChunkedArray:
    """Returns a column of text as numbers, dates or times, or else as it is."""
    [cells] = cleaned([text.cast(pa.large_string())], MISSING + typer.options.na_values)
    if cells.null_count == len(cells):
        return cells if name in typer.saved else text
    typed = typer.column(name, cells)
    if typed is cells or pa.types.is_boolean(typed.type):
        return text
    typer.forms.setdefault(name, ColumnForm())
    return typed


def _at_a_glance_holds_values(text: pa.ChunkedArray) -> bool:
    """False if most of a few cells are words, which spares most columns a pass."""
    cells = (text[row].as_py() for row in range(0, len(text), len(text) // _GLANCED_CELLS + 1))
    known = [cell for cell in cells if cell and cell.strip() not in MISSING + PLACEHOLDERS]
    return 2 * sum(bool(_MAY_BE_VALUE.match(cell)) for cell in known) >= len(known)


def as_amounts(target: pa.ChunkedArray, options: CsvOptions) -> pa.ChunkedArray | None:
    """Returns a target of text as numbers if it holds fractions, and otherwise None."""
    if is_text(target.type) and _at_a_glance_holds_values(target) and not options.categories:
        with suppress(CellError):
            values = values_in("the target", target, Typer(options, ".", {}))
            return values if pa.types.is_floating(values.type) else None
    return None
