"""Prints a table, or writes it to a file."""

import json
import math
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa

from gpu_mifs._helpers.arrays import is_sparse
from gpu_mifs._helpers.arrow import text_to_arrow, to_arrow
from gpu_mifs._helpers.atomic import replacing
from gpu_mifs._helpers.progress import log
from gpu_mifs.errors import OptionError
from gpu_mifs.results.display import as_text, shortened

TABLE_SUFFIXES = (".csv", ".tsv", ".parquet", ".json")
PLOT_SUFFIXES = (".png", ".svg", ".pdf")
TERMINAL_ROWS, TERMINAL_ROWS_PER_CLASS = 20, 5
JSON_CELLS = 2**14  # that are Python objects at a time
MOST_DENSE_CELLS = 2**29  # of a sparse matrix that is written as a table


def suffix_of(path: str) -> str:
    return Path(path).suffix.lower()


def notice(message: str) -> None:
    print(f"gpu-mifs: note: {message}", file=sys.stderr)


def destinations(paths: Sequence[str]) -> Sequence[str | None]:
    """None stands for standard output."""
    return paths or [None]


def check_outputs(paths: Sequence[str], suffixes: Sequence[str], inputs: Sequence[Path]) -> None:
    for path in paths:
        target = Path(path).expanduser().resolve()
        if suffix_of(path) not in suffixes:
            raise OptionError(f"cannot tell the format of {path}; end its name with {', '.join(suffixes)}")
        if not target.parent.is_dir() or not os.access(target.parent, os.W_OK):
            raise OptionError(f"cannot write {path}: its folder is missing or read-only; name another")
        if target.exists() and any(source.exists() and target.samefile(source) for source in inputs):
            raise OptionError(f"{path} is also an input, which would be lost; name another output")


def emit(title: str, table: pa.Table, path: str | None, *, every_row: bool = False) -> None:
    """Writes a table. With no path it prints one that is readable on a terminal, and CSV in a pipe."""
    emit_chunks(title, [table], len(table), path, len(table) if every_row else TERMINAL_ROWS)


def emit_chunks(
    title: str, chunks: Iterable[pa.Table], rows: int, path: str | None, shown: int = TERMINAL_ROWS
) -> None:
    """As `emit`, for a table of so many `rows` that comes in at least one chunk."""
    if path is not None:
        with replacing(path) as file:
            _WRITERS[suffix_of(path)](iter(chunks), file)
        log.info("wrote %s", path)
    elif sys.stdout.isatty():
        print(as_text(title, next(iter(chunks)), shown, rows))
    else:
        sys.stdout.flush()
        _write_csv(iter(chunks), sys.stdout.buffer)


def emit_classes(tables: Mapping[Any, pa.Table], paths: Sequence[str], *, every_row: bool) -> None:
    if not paths and sys.stdout.isatty():
        for label, table in tables.items():
            title = f"{shortened(str(label))} against the rest"
            print(as_text(title, table, len(table) if every_row else TERMINAL_ROWS_PER_CLASS), end="\n\n")
        return
    joined = pa.concat_tables(
        table.add_column(0, "class", pa.repeat(label, len(table))) for label, table in tables.items()
    )
    for path in destinations(paths):
        emit("", joined, path)


def matrix_table(matrix: Any, names: list[str], all_rows: int) -> pa.Table:
    """Makes a table of a matrix, which may be one chunk of `all_rows`."""
    if is_sparse(matrix):
        if all_rows * len(names) > MOST_DENSE_CELLS:
            raise OptionError(
                f"{all_rows:,} rows by {len(names):,} sparse features are too many for a table; write .npz"
            )
        matrix = matrix.toarray(order="F")
    return pa.Table.from_arrays([to_arrow(column) for column in matrix.T], names)


def write_matrix(chunks: Callable[[], Iterator[Any]], path: str) -> None:
    """Writes a matrix as `savez` or SciPy's `save_npz` would. `chunks()` yields its rows, on every call."""
    from gpu_mifs.cli.npz import write_npz

    if isinstance(next(chunks()), pa.Table):
        raise OptionError(f"the data is a table, which {path} cannot hold; write .csv or .parquet")
    with replacing(path) as file:
        write_npz(chunks, file)


@contextmanager
def then_plot(draw: Callable[[Any], Any], path: str | None) -> Iterator[None]:
    """Writes any plot after the block, even if a reader such as `head` has closed the pipe."""
    closed = None
    try:
        yield
    except BrokenPipeError as error:
        closed = error
    if path is not None:
        _write_plot(draw, path)
    if closed:
        raise closed


def _write_plot(draw: Callable[[Any], Any], path: str) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 6), layout="constrained")  # not pyplot, which would look for a screen
    draw(figure)
    with replacing(path) as file:
        figure.savefig(file, format=suffix_of(path)[1:], dpi=150)


def _write_csv(chunks: Iterator[pa.Table], file: BinaryIO, delimiter: str = ",") -> None:
    import pyarrow.csv

    for number, table in enumerate(chunks):
        names = _as_spreadsheet_text(text_to_arrow(table.column_names)).to_pylist()
        columns = [_csv_column(column) for column in table.columns]
        if len(columns) == 1 and columns[0].null_count:  # readers skip a blank line, but not a line of ""
            columns = [columns[0].cast(pa.string()).fill_null("")]
        options = pyarrow.csv.WriteOptions(delimiter=delimiter, include_header=not number)
        pyarrow.csv.write_csv(pa.Table.from_arrays(columns, names), file, options)


def _csv_column(column: pa.ChunkedArray) -> pa.ChunkedArray:
    import pyarrow.compute as pc

    if pa.types.is_list(column.type):  # the cuts
        return pc.binary_join(column.cast(pa.list_(pa.string())), text_to_arrow([" "])[0])
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    is_text = str(column.type) in ("string", "large_string", "string_view")
    return _as_spreadsheet_text(column.cast(pa.large_string())) if is_text else column


def _as_spreadsheet_text(texts: Any) -> Any:
    """An apostrophe keeps a spreadsheet from running text as a formula."""
    import pyarrow.compute as pc

    return pc.replace_substring_regex(texts, r"^[=+\-@\t\r]", r"'\0")


def _write_parquet(chunks: Iterator[pa.Table], file: BinaryIO) -> None:
    import pyarrow.parquet

    first = next(chunks)
    with pyarrow.parquet.ParquetWriter(file, first.schema) as writer:
        for table in chain([first], chunks):
            writer.write_table(table)


def _write_json(chunks: Iterator[pa.Table], file: BinaryIO) -> None:
    def finite(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(finite, value))
        return (
            value
            if not isinstance(value, float) or math.isfinite(value)
            else None
            if math.isnan(value)
            else str(value)
        )

    rows = (
        json.dumps({name: finite(value) for name, value in row.items()}, default=str)
        for table in chunks
        for batch in table.to_batches(JSON_CELLS // table.num_columns + 1)
        for row in batch.to_pylist()
    )
    file.write(b"[\n")
    file.writelines((",\n" * bool(number) + row).encode() for number, row in enumerate(rows))
    file.write(b"\n]\n")


_WRITERS: dict[str, Any] = {
    ".csv": _write_csv,
    ".tsv": lambda chunks, file: _write_csv(chunks, file, "\t"),
    ".parquet": _write_parquet,
    ".json": _write_json,
}
