"""Parquet and Arrow (Feather) files to one table."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from gpu_mifs.errors import InputError, suggestion
from gpu_mifs.inputs.opening import reading, root_of

_UNNAMED_INDEX = re.compile(r"__index_level_\d+__")
_FIXED_WIDTHS = {"bool": 1, "int8": 1, "uint8": 1, "int16": 2, "int32": 4, "float": 4, "date32[day]": 4}
_STREAM_START = b"\xff\xff\xff\xff"


def read_tables(
    paths: Sequence[Path], format_name: str, columns: Sequence[str] | None, root: Path
) -> pa.Table:
    """Shards with the same column names, in any order. Types widen to fit them all, as int does to float."""
    tables = []
    for path in paths:
        with reading(path):
            table, unread = (
                _read_parquet(path, columns) if format_name == "Parquet" else (_read_arrow(path), [])
            )
            table = _completed(table, path, root, unread)
        tables.append(_select(table, columns, path, unread))
    return _joined(tables, paths)


def parquet_layout(paths: Sequence[Path]) -> tuple[dict[str, float], int]:
    """About the bytes that a row of each column takes once read, and the rows, from the footers alone."""
    from pyarrow import parquet

    empties, rows, stored, root = [], 0, dict[str, float](), root_of(paths)
    for path in paths:
        with reading(path), parquet.ParquetFile(path) as file:
            names, empty = file.schema_arrow.names, pa.Table.from_batches([], file.schema_arrow)
            added = _completed(file.read([]), path, root, names)
            for column in added.schema:
                empty = empty.append_column(column, pa.chunked_array([], column.type))
            empties.append(_select(_with_named_index(empty, []), None, path, []))
            rows += file.metadata.num_rows
            if not stored and file.metadata.num_row_groups:
                stored = _text_widths(file.metadata.row_group(0))
    schema = _joined(empties, paths).schema
    widths = {
        column.name: stored.get(column.name, 0) + _FIXED_WIDTHS.get(str(column.type), 8) for column in schema
    }
    return widths, rows


def _text_widths(group: Any) -> dict[str, float]:
    """A dictionary makes text small in the file, so its extreme values also stand for its length."""
    widths = {}
    for chunk in map(group.column, range(group.num_columns)):
        if chunk.physical_type == "BYTE_ARRAY":
            ends = (chunk.statistics.min_raw, chunk.statistics.max_raw) if chunk.is_stats_set else ()
            longest = max((len(end) for end in ends if end is not None), default=32)
            widths[chunk.path_in_schema] = max(
                chunk.total_uncompressed_size / max(group.num_rows, 1), longest
            )
    return widths


def _completed(table: pa.Table, path: Path, root: Path, unread: Sequence[str]) -> pa.Table:
    return _with_partitions(
        _with_named_index(table, unread), Path(os.path.abspath(path)).relative_to(root), unread
    ).replace_schema_metadata()  # last: this resets the row count of a table with no column


def _joined(tables: list[pa.Table], paths: Sequence[Path]) -> pa.Table:
    schema = tables[0].schema
    for path, table in zip(paths[1:], tables[1:], strict=True):
        mismatch = f"{path} does not match {paths[0]}"
        if odd := sorted(set(table.column_names) ^ set(schema.names)):
            raise InputError(
                f"{mismatch}: only one has the column {odd[0]!r}; give all shards the same columns"
            )
        try:
            schema = pa.unify_schemas([schema, table.schema], promote_options="permissive")
        except pa.ArrowException as error:
            raise InputError(f"{mismatch} ({error}); give a column the same type in all shards") from error
    try:
        return pa.concat_tables(tables, promote_options="permissive")
    except pa.ArrowException as error:
        raise InputError(
            f"the shards in {root_of(paths)} differ in type ({error}); give a column one type"
        ) from error


def _read_parquet(path: Path, columns: Sequence[str] | None) -> tuple[pa.Table, list[str]]:
    """Those of `columns` that the file has, and the names of its others."""
    from pyarrow import parquet

    # Reading ahead would hold the compressed bytes too, and gains nothing on a local file.
    with parquet.ParquetFile(path, pre_buffer=False) as file:
        names, wanted = file.schema_arrow.names, set(columns or ())
        if columns is None:
            return file.read(), []
        return file.read([name for name in names if name in wanted]), [
            name for name in names if name not in wanted
        ]


def _read_arrow(path: Path) -> pa.Table:
    source = pa.memory_map(str(path))
    is_stream = source.read_at(len(_STREAM_START), 0) == _STREAM_START
    table = (pa.ipc.open_stream if is_stream else pa.ipc.open_file)(source).read_all()
    table.validate(full=True)  # the buffers are used as they lie, so a damaged offset could crash
    return table


def _with_named_index(table: pa.Table, unread: Sequence[str]) -> pa.Table:
    """Drops a pandas index that has no name, and spells out a named one that is stored only as a range."""
    for index in (table.schema.pandas_metadata or {}).get("index_columns", []):
        if isinstance(index, dict) and index["name"] not in (None, *table.column_names, *unread):
            values = range(index["start"], index["stop"], index["step"])
            if len(values) == table.num_rows:  # a slice of a table keeps the range of the whole
                table = table.append_column(str(index["name"]), pa.array(values, pa.int64()))
    unnamed = [name for name in table.column_names if _UNNAMED_INDEX.fullmatch(name)]
    return table.drop_columns(unnamed)


def _with_partitions(table: pa.Table, relative: Path, unread: Sequence[str]) -> pa.Table:
    """Adds the columns that a partitioned table keeps only in folder names, such as `year=2024`."""
    for folder in relative.parent.parts:
        name, equals, value = map(unquote, folder.partition("="))
        if equals and name not in (*table.column_names, *unread):
            cell = pa.scalar(None if value == "__HIVE_DEFAULT_PARTITION__" else value, pa.string())
            table = table.append_column(name, pa.repeat(cell, table.num_rows))
    return table


def _select(table: pa.Table, columns: Sequence[str] | None, path: Path, unread: Sequence[str]) -> pa.Table:
    counts = Counter(table.column_names)
    for name in counts if columns is None else columns:
        if name not in counts:
            raise InputError(f"{path} has no column {name!r}; {suggestion(name, [*counts, *unread])}")
        if counts[name] > 1:
            raise InputError(f"{path} has {counts[name]} columns named {name!r}; rename all but one")
    return table if columns is None else table.select(list(dict.fromkeys(columns)))
