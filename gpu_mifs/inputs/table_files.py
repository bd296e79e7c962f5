"""Parquet and Arrow (Feather) files to one table."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa

from gpu_mifs.errors import InputError, suggestion
from gpu_mifs.inputs.opening import reading

_UNNAMED_INDEX = re.compile(r"__index_level_\d+__")
_STREAM_START = b"\xff\xff\xff\xff"


def read_tables(paths: Sequence[Path], format_name: str, columns: Sequence[str] | None) -> pa.Table:
    """Shards with the same column names, in any order. Types widen to fit them all, as int does to float."""
    root = Path(os.path.commonpath([os.path.abspath(path.parent) for path in paths]))
    tables: list[pa.Table] = []
    for path in paths:
        with reading(path):
            table = _read_parquet(path, columns) if format_name == "Parquet" else _read_arrow(path)
            table = _with_partitions(_with_named_index(table), Path(os.path.abspath(path)).relative_to(root))
        tables.append(_select(table, columns, path))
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
        raise InputError(f"the shards in {root} differ in type ({error}); give a column one type") from error


def _read_parquet(path: Path, columns: Sequence[str] | None) -> pa.Table:
    from pyarrow import parquet

    with parquet.ParquetFile(path) as file:
        # With an unknown name, read everything, so that the refusal can suggest the nearest.
        known = columns is not None and set(columns) <= set(file.schema_arrow.names)
        return file.read(columns if known else None)


def _read_arrow(path: Path) -> pa.Table:
    source = pa.memory_map(str(path))
    is_stream = source.read_at(len(_STREAM_START), 0) == _STREAM_START
    table = (pa.ipc.open_stream if is_stream else pa.ipc.open_file)(source).read_all()
    table.validate(full=True)  # the buffers are used as they lie, so a damaged offset could crash
    return table


def _with_named_index(table: pa.Table) -> pa.Table:
    """Drops a pandas index that has no name, and spells out a named one that is stored only as a range."""
    for index in (table.schema.pandas_metadata or {}).get("index_columns", []):
        if isinstance(index, dict) and index["name"] not in (None, *table.column_names):
            values = range(index["start"], index["stop"], index["step"])
            if len(values) == table.num_rows:  # a slice of a table keeps the range of the whole
                table = table.append_column(str(index["name"]), pa.array(values, pa.int64()))
    unnamed = [name for name in table.column_names if _UNNAMED_INDEX.fullmatch(name)]
    return table.drop_columns(unnamed).replace_schema_metadata()


def _with_partitions(table: pa.Table, relative: Path) -> pa.Table:
    """Adds the columns that a partitioned table keeps only in folder names, such as `year=2024`."""
    for folder in relative.parent.parts:
        name, equals, value = map(unquote, folder.partition("="))
        if equals and name not in table.column_names:
            cell = pa.scalar(None if value == "__HIVE_DEFAULT_PARTITION__" else value, pa.string())
            table = table.append_column(name, pa.repeat(cell, table.num_rows))
    return table


def _select(table: pa.Table, columns: Sequence[str] | None, path: Path) -> pa.Table:
    counts = Counter(table.column_names)
    for name in counts if columns is None else columns:
        if name not in counts:
            raise InputError(f"{path} has no column {name!r}; {suggestion(name, counts)}")
        if counts[name] > 1:
            raise InputError(f"{path} has {counts[name]} columns named {name!r}; rename all but one")
    return table if columns is None else table.select(list(dict.fromkeys(columns)))
