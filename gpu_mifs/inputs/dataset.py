"""What a reader is asked for, and what it returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from gpu_mifs.inputs.delimited.options import CsvOptions


@dataclass(frozen=True)
class Reading:
    """How to read a table's files. The readers of matrices need none of it."""

    csv: CsvOptions = field(default_factory=CsvOptions)
    columns: Sequence[str] | None = None  # the only ones to read, in this order
    as_text: Sequence[str] = ()  # columns of a CSV file to return exactly as they are written


@dataclass(frozen=True)
class Dataset:
    """Features and, where the source holds one, their target."""

    features: Any  # an Arrow table, or a dense or sparse matrix of rows by features
    target: Any = None  # a NumPy or Arrow array with one value for each row
    names: Sequence[str] | None = None  # of a matrix's features; "0", "1", ... when None
    origin: str = "X"  # what a message calls it
