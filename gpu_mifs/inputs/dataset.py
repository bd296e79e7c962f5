"""What every reader returns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Dataset:
    """Features and, where the source holds one, their target."""

    features: Any  # an Arrow table, or a dense or sparse matrix of rows by features
    target: Any = None  # a NumPy or Arrow array with one value for each row
    names: Sequence[str] | None = None  # of a matrix's features; "0", "1", ... when None
