"""CSV files to one typed Arrow table."""

from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
from pyarrow import csv

from gpu_mifs.inputs.delimited.options import CsvOptions


def read_delimited(
    paths: Sequence[Path],
    options: CsvOptions,
    *,
    as_text: Sequence[str] = (),
    columns: Sequence[str] | None = None,
) -> pa.Table:
    """Read shards with one header as one table."""
    convert = csv.ConvertOptions(column_types=dict.fromkeys(as_text, pa.string()), include_columns=columns)
    return pa.concat_tables([csv.read_csv(path, convert_options=convert) for path in paths])


def column_names(path: Path, options: CsvOptions) -> list[str]:
    """The names in the file's header."""
    return read_delimited([path], options).column_names
