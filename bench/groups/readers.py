"""The command on other tools' files, against a process that only reads them, plus our score in memory."""

import json
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from bench import agreement, generators, ours, processes
from bench.harness import AtMost, Row, Scale, best_times
from gpu_mifs.inputs.vectors import vector_column


def through_the_command(name: str, path: Path, read: str, in_memory: Callable[..., Any], *flags: str) -> Row:
    """`read` is code that reads the file `path` with its library."""
    from_file = partial(processes.score_command, path, "--target", "y", *flags)
    only_read = partial(processes.python, "-c", f"path = {str(path)!r}; {read}")
    expected = in_memory(backend="numba")
    agreement.same_scores(processes.printed_scores(from_file()), expected, processes.PRINTED_TOLERANCE)
    seconds, reading, scoring = best_times([from_file, only_read, in_memory])
    rival = f"1.5 x a process that only reads it ({reading:.2f} s) + our score ({scoring:.2f} s)"
    return Row(name, seconds, rival, 1.5 * reading + scoring, AtMost(1))


def _write_json_lines(table: pa.Table, path: Path) -> None:
    with path.open("w") as file:
        for batch in table.to_batches(10_000):
            file.writelines(json.dumps(row, default=str) + "\n" for row in batch.to_pylist())


def _write_arff(table: pa.Table, path: Path) -> None:
    with path.open("wb") as file:
        file.write(
            "".join(
                ["@relation r\n", *(f"@attribute {name} real\n" for name in table.column_names), "@data\n"]
            ).encode()
        )
        pyarrow.csv.write_csv(table, file, pyarrow.csv.WriteOptions(include_header=False))


def _write_data_set(table: pa.Table, path: Path) -> None:
    import datasets

    datasets.disable_progress_bars()
    datasets.Dataset(table).save_to_disk(path)


def _numbers(rows: int, features: int) -> pa.Table:
    X, y = generators.floats(rows, features)
    return pa.table(
        {f"x{number}": column.astype(float).round(4) for number, column in enumerate(X.T)} | {"y": y}
    )


MIXED = generators.mixed_table
# The rows, what makes the table, what writes it, and what reads it.
FORMATS = {
    "csv": (1_000_000, MIXED, pyarrow.csv.write_csv, "from pyarrow import csv; csv.read_csv(path)"),
    "parquet": (
        1_000_000,
        MIXED,
        pyarrow.parquet.write_table,
        "from pyarrow import parquet; parquet.read_table(path)",
    ),
    "jsonl": (300_000, MIXED, _write_json_lines, "from pyarrow import json; json.read_json(path)"),
    "xlsx": (
        30_000,
        MIXED,
        lambda table, path: table.to_pandas().to_excel(path, index=False),
        "from python_calamine import load_workbook; load_workbook(path).get_sheet_by_index(0).to_python()",
    ),
    "arff": (200_000, _numbers, _write_arff, "from scipy.io import arff; arff.loadarff(path)"),
    "hugging-face": (1_000_000, MIXED, _write_data_set, "import datasets; datasets.load_from_disk(path)"),
}


def table_file(suffix: str, scale: Scale) -> Iterator[Row]:
    rows, make, write, read = FORMATS[suffix]
    table = make(scale(rows), 100)
    with tempfile.TemporaryDirectory() as folder:
        write(table, path := Path(folder, f"table.{suffix}"))
        yield through_the_command(
            f"{len(table):,} x 100 as {suffix}", path, read, partial(ours.scores, table, "y")
        )


def spark(scale: Scale) -> Iterator[Row]:
    X, y = generators.words(scale(1_000_000), scale(50_000))
    column = vector_column(X.indptr, X.indices, X.data, X.shape[1])
    with tempfile.TemporaryDirectory() as folder:
        pyarrow.parquet.write_table(
            pa.table({"v": column, "y": np.asarray(y)}), path := Path(folder, "v.parquet"), 50_000
        )
        name = f"{ours.describe(X, 'word counts')}, as Spark's vectors"
        yield through_the_command(name, path, FORMATS["parquet"][-1], partial(ours.scores, X, y))


CASES = {**{suffix: partial(table_file, suffix) for suffix in FORMATS}, "spark": spark}
