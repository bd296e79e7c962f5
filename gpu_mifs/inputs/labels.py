"""Files of labels and of feature names, for a matrix that comes without any."""

from __future__ import annotations

import csv as csv_module
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gpu_mifs.errors import InputError
from gpu_mifs.inputs import readers
from gpu_mifs.inputs.dataset import Dataset, Reading
from gpu_mifs.inputs.files import list_files
from gpu_mifs.inputs.matrix_files import as_labels, load_npy
from gpu_mifs.inputs.opening import naming_faults, open_text
from gpu_mifs.inputs.traits import not_features

if TYPE_CHECKING:
    import pyarrow as pa

    from gpu_mifs.inputs.delimited.options import CsvOptions

_BLANK_LINE = re.compile(rb'\n[ \t\r"]*\n(?=\s*\S)')


def read_names(path: str | os.PathLike[str], features: int) -> list[str]:
    """Reads a name from each line: its first cell, if it has several. One line too many is a header."""
    from gpu_mifs.inputs.encoding import encoding_of

    file = Path(path).expanduser()
    with naming_faults(file), open_text(file, encoding_of(file, Reading()).encoding, "strict") as lines:
        is_csv = ".csv" in file.suffixes
        rows = csv_module.reader(lines) if is_csv else (line.split("\t") for line in lines)
        cells = [[cell.strip() for cell in own] for own in rows if "".join(own).strip()]
    # pandas and R number the rows, below a header that is blank there.
    is_numbered = bool(cells) and not cells[0][0] and all(own[1:] and own[0].isdecimal() for own in cells[1:])
    names = [own[is_numbered] for own in cells]
    return names[len(names) == features + 1 :]


def read_labels(
    path: str | os.PathLike[str], rows: int, csv: CsvOptions, row_names: Sequence[str] = ()
) -> Any:
    """One label for each of `rows` rows, as a NumPy or Arrow array."""
    files = list_files(path)
    paths = files.paths
    match files.format:
        case "npy" if len(paths) == 1:
            with naming_faults(paths[0]):
                labels = load_npy(paths[0])
                labels = (
                    labels if labels.ndim == 2 and min(labels.shape) > 1 else as_labels(labels, str(path))
                )
        case "npz" | "Matrix Market":  # of rows by labels
            labels = readers.read(files, Reading()).features
        case "Parquet" | "Arrow" | "JSON" | "Excel":
            labels = _only_column(readers.read(files, Reading()), path, row_names)
        case "CSV" | "svmlight":  # a bare list of numbers is also svmlight
            labels = _only_column(_read_lines(paths, rows, csv), path, row_names)
        case _:
            raise InputError(f"{path} cannot serve as labels; give one label a line, a .npy file or a table")
    _check_count(labels.shape[0] if hasattr(labels, "shape") else len(labels), rows, path)
    return labels


def _read_lines(paths: Sequence[Path], rows: int, csv: CsvOptions) -> Dataset:
    """The first line is a header if there are more lines than rows."""
    from gpu_mifs.inputs.delimited import layout, source
    from gpu_mifs.inputs.delimited.reader import read_delimited

    if csv.header_row is None:
        bare = replace(csv, header_row=0)
        if (first := layout.open_shard(paths[0], Reading(bare))).delimiter == " ":  # as in "class 1"
            csv, bare = replace(csv, delimiter=","), replace(bare, delimiter=",")
        lines = len(read_delimited(paths, Reading(bare, as_text=first.names)).features)
        if lines == rows + len(paths):
            return read_delimited(paths, Reading(replace(csv, header_row=1)))
        for path in paths:  # skipping a blank label would let a header make up the count, and shift the rest
            content = source.load(path, first.traits.encoding)
            if blank := _BLANK_LINE.search(content):
                line = source.line_at(content, blank.start() + 1)
                raise InputError(f"{path}, line {line}: blank; remove it, or write NA for a missing label")
        _check_count(lines, rows, paths[0])
        csv = bare
    return read_delimited(paths, Reading(csv))


def _only_column(dataset: Dataset, path: str | os.PathLike[str], row_names: Sequence[str]) -> pa.ChunkedArray:
    table = dataset.features
    for place in range(table.num_columns) if table.num_columns == 2 and row_names else ():
        if sorted(own := list(map(str, table.column(place).to_pylist()))) == sorted(row_names):
            if own != list(row_names):
                raise InputError(f"{path} has the samples in another order than X; sort it as X is")
            return table.column(1 - place)
    table = table.drop_columns(list(not_features(table.column_names, dataset.traits)))
    if table.num_columns != 1:
        raise InputError(
            f"{path} has {table.num_columns} columns; save the labels alone, or a matrix of them as .npy"
        )
    return table.column(0)


def _check_count(count: int, rows: int, path: str | os.PathLike[str]) -> None:
    if count != rows:
        raise InputError(f"{path} holds {count:,} labels for {rows:,} rows; give one for each row")
