"""A file of labels, for a matrix that comes without any."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gpu_mifs.errors import InputError
from gpu_mifs.inputs import readers
from gpu_mifs.inputs.dataset import Reading
from gpu_mifs.inputs.files import list_files
from gpu_mifs.inputs.matrix_files import as_labels, load_npy
from gpu_mifs.inputs.opening import naming_faults

if TYPE_CHECKING:
    import pyarrow as pa

    from gpu_mifs.inputs.delimited.options import CsvOptions

_BLANK_LINE = re.compile(rb'\n[ \t\r"]*\n(?=\s*\S)')


def read_labels(path: str | os.PathLike[str], rows: int, csv: CsvOptions) -> Any:
    """One label for each of `rows` rows, as a NumPy or Arrow array."""
    files = list_files(path)
    paths = files.paths
    match files.format:
        case "npy" if len(paths) == 1:
            with naming_faults(paths[0]):
                labels = as_labels(load_npy(paths[0]), str(path))
        case "Parquet" | "Arrow":
            labels = _only_column(readers.read(files, Reading()).features, path)
        case "CSV" | "svmlight":  # a bare list of numbers is also svmlight
            labels = _only_column(_read_lines(paths, rows, csv), path)
        case _:
            raise InputError(f"{path} cannot serve as labels; give one label a line, a .npy file or a table")
    _check_count(len(labels), rows, path)
    return labels


def _read_lines(paths: Sequence[Path], rows: int, csv: CsvOptions) -> pa.Table:
    """The first line is a header if there are more lines than rows."""
    from gpu_mifs.inputs.delimited import layout, source
    from gpu_mifs.inputs.delimited.reader import read_delimited

    if csv.header_row is None:
        bare = replace(csv, header_row=0)
        lines = read_delimited(paths, Reading(bare, as_text=layout.open_shard(paths[0], bare).names)).num_rows
        if lines == rows + len(paths):
            return read_delimited(paths, Reading(replace(csv, header_row=1)))
        for path in paths:  # skipping a blank label would let a header make up the count, and shift the rest
            content = source.load(path, csv.encoding)
            if blank := _BLANK_LINE.search(content):
                line = source.line_at(content, blank.start() + 1)
                raise InputError(f"{path}, line {line}: blank; remove it, or write NA for a missing label")
        _check_count(lines, rows, paths[0])
        csv = bare
    return read_delimited(paths, Reading(csv))


def _only_column(table: pa.Table, path: str | os.PathLike[str]) -> pa.ChunkedArray:
    if table.num_columns != 1:
        raise InputError(f"{path} has {table.num_columns} columns; save the labels alone, without an index")
    return table.column(0)


def _check_count(count: int, rows: int, path: str | os.PathLike[str]) -> None:
    if count != rows:
        raise InputError(f"{path} holds {count:,} labels for {rows:,} rows; give one for each row")
