"""Prints a table, or writes it to a file."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa

from gpu_mifs._helpers.arrays import is_sparse
from gpu_mifs._helpers.atomic import replacing
from gpu_mifs._helpers.progress import log
from gpu_mifs.cli.writers import WRITERS, write_csv
from gpu_mifs.errors import OptionError
from gpu_mifs.results.display import as_text, shortened

TABLE_SUFFIXES = (".csv", ".tsv", ".parquet", ".json")
PLOT_SUFFIXES = (".png", ".svg", ".pdf")
TERMINAL_ROWS, TERMINAL_ROWS_PER_CLASS = 20, 5
MOST_DENSE_CELLS = 2**29  # of a sparse matrix that is written as a table


def suffix_of(path: str) -> str:
    return Path(path).suffix.lower()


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
            WRITERS[suffix_of(path)](iter(chunks), file)
        log.info("wrote %s", path)
    elif sys.stdout.isatty():
        print(as_text(title, next(iter(chunks)), shown, rows))
    else:
        sys.stdout.flush()
        write_csv(iter(chunks), sys.stdout.buffer)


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
    from gpu_mifs.results.expanding import columns_of

    if is_sparse(matrix) and all_rows * len(names) > MOST_DENSE_CELLS:
        raise OptionError(
            f"{all_rows:,} rows by {len(names):,} sparse features are too many for a table; write .npz"
        )
    return pa.Table.from_arrays(columns_of(matrix), names)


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
