"""Writes a table that comes in chunks as CSV, Parquet or JSON. Numbers stay numbers in each."""

import json
import math
from collections.abc import Iterator
from decimal import Decimal
from functools import partial
from itertools import chain
from typing import Any, BinaryIO

import pyarrow as pa

from gpu_mifs._helpers.arrow import is_list, is_text, text_to_arrow
from gpu_mifs.errors import OptionError

JSON_CELLS = 2**14  # that are Python objects at a time


def write_csv(chunks: Iterator[pa.Table], file: BinaryIO, delimiter: str = ",") -> None:
    import pyarrow.csv

    for number, table in enumerate(chunks):
        names = _as_spreadsheet_text(text_to_arrow(table.column_names)).to_pylist()
        columns = list(map(_csv_column, table.column_names, table.columns))
        if len(columns) == 1 and columns[0].null_count:  # readers skip a blank line, but not a line of ""
            columns = [columns[0].cast(pa.string()).fill_null("")]
        options = pyarrow.csv.WriteOptions(delimiter=delimiter, include_header=not number)
        pyarrow.csv.write_csv(pa.Table.from_arrays(columns, names), file, options)


def _csv_column(name: str, column: pa.ChunkedArray) -> pa.ChunkedArray:
    import pyarrow.compute as pc

    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if pa.types.is_primitive(column.type) or pa.types.is_decimal(column.type):
        return column
    try:
        if is_list(column.type) and not is_text(column.type.value_type):  # such as the cuts
            return pc.binary_join(column.cast(pa.list_(pa.string())), text_to_arrow([" "])[0])
        return _as_spreadsheet_text(column.cast(pa.large_string()))
    except pa.ArrowException:
        raise _unwritable(name, column.type, "CSV") from None


def _unwritable(name: str, kind: Any, format_name: str) -> OptionError:
    return OptionError(f"column {name!r} holds {kind} values, which {format_name} cannot; write .parquet")


def _as_spreadsheet_text(texts: Any) -> Any:
    """An apostrophe keeps a spreadsheet from running text as a formula. A plain number is none."""
    import pyarrow.compute as pc

    is_number = pc.match_substring_regex(texts, r"^[-+]\d+(\.\d+)?$")
    return pc.if_else(is_number, texts, pc.replace_substring_regex(texts, r"^[=+\-@\t\r]", r"'\0"))


def _write_parquet(chunks: Iterator[pa.Table], file: BinaryIO) -> None:
    import pyarrow.parquet

    first = next(chunks)
    try:
        with pyarrow.parquet.ParquetWriter(file, first.schema) as writer:
            for table in chain([first], chunks):
                writer.write_table(table)
    except pa.ArrowNotImplementedError as error:
        raise OptionError(f"Parquet cannot hold a column ({error}); leave it out") from None


def _write_json(chunks: Iterator[pa.Table], file: BinaryIO) -> None:
    rows = (
        _json(row, "")
        for table in chunks
        for batch in table.to_batches(JSON_CELLS // table.num_columns + 1)
        for row in batch.to_pylist()
    )
    file.write(b"[\n")
    file.writelines((",\n" * bool(number) + row).encode() for number, row in enumerate(rows))
    file.write(b"\n]\n")


def _json(value: Any, column: str) -> str:
    """JSON has no word for infinity, but its readers take a number that is too large as that."""
    if isinstance(value, float):
        return (
            repr(value)
            if math.isfinite(value)
            else "null"
            if value != value
            else "1e999"
            if value > 0
            else "-1e999"
        )
    if isinstance(value, dict):
        return (
            "{"
            + ", ".join(f"{json.dumps(key)}: {_json(item, column or key)}" for key, item in value.items())
            + "}"
        )
    if isinstance(value, list | tuple):
        return "[" + ", ".join(_json(item, column) for item in value) + "]"
    if isinstance(value, bytes):
        raise _unwritable(column, "binary", "JSON")
    return str(value) if isinstance(value, Decimal) else json.dumps(value, default=str)


WRITERS: dict[str, Any] = {
    ".csv": write_csv,
    ".tsv": partial(write_csv, delimiter="\t"),
    ".parquet": _write_parquet,
    ".json": _write_json,
}
