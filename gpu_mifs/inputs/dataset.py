"""What a reader is asked for, and what it returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from gpu_mifs.inputs.delimited.options import CsvOptions
from gpu_mifs.inputs.traits import NO_TRAITS, Traits


@dataclass(frozen=True)
class Reading:
    """How to read a table's files. The readers of matrices need none of it."""

    csv: CsvOptions = field(default_factory=CsvOptions)
    columns: Sequence[str] | None = None  # the only ones to read, in this order
    as_text: Sequence[str] = ()  # columns of a CSV file to return exactly as they are written
    is_carried: bool = False  # if so, those still become numbers or dates wherever that loses nothing
    named: Sequence[str] = ()  # columns that the caller refers to, which a sparse file must keep apart
    saved: Traits = NO_TRAITS  # of the data that a selection was made on; they settle what is ambiguous
    transposed: bool = False  # whether the file's rows are the features


@dataclass(frozen=True)
class Dataset:
    """Features and, where the source holds one, their target."""

    features: Any  # an Arrow table, or a dense or sparse matrix of rows by features
    target: Any = None  # a NumPy or Arrow array with one value for each row
    names: Sequence[str] | None = None  # of a matrix's features; "0", "1", ... when None
    origin: str = "X"  # what a message calls it
    traits: Traits = NO_TRAITS
    row_names: Sequence[str] = ()  # that a transposed table had as its header
    weights: Any = None  # that the labels of an svmlight file came with
