"""Parts of an input that is too large to take at once. Any chunk can give just some of its columns."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from gpu_mifs._helpers.arrays import Array, as_slice
from gpu_mifs.inputs.dataset import Dataset
from gpu_mifs.inputs.traits import NO_TRAITS, Traits


@dataclass(frozen=True)
class Outline:
    """What is known about one chunk or several, without their values. `unify` adds outlines up."""

    origin: str
    kind: str  # as in `Schema`, but "table" only where the columns are an Arrow table's
    rows: int
    column_bytes: Mapping[str, float] = field(default_factory=dict)  # of a table's columns, once loaded
    width: int = 0  # of a matrix whose features are known by position
    dtype: Any = None  # of a matrix
    is_dense: bool = False
    is_sparse: bool = False
    labels: str = "no"  # that a matrix comes with: "no", "numeric" or "text"
    has_weights: bool = False  # beside those labels
    chunks: int = 1
    traits: Traits = NO_TRAITS
    is_raw: bool = False  # whether the cells are a CSV file's or a sheet's, and not yet typed
    is_loose: bool = False  # whether chunks may differ in their columns and types, as JSON's do
    empty_columns: frozenset[str] = frozenset()  # with neither a name nor a value

    @classmethod
    def of(cls, dataset: Dataset) -> "Outline":
        features, target = dataset.features, dataset.target
        if hasattr(features, "column_names"):
            sizes = dict(
                zip(features.column_names, (column.nbytes for column in features.columns), strict=True)
            )
            return cls(dataset.origin, "table", len(features), sizes, traits=dataset.traits)
        is_sparse, (rows, width) = hasattr(features, "tocsr"), features.shape
        labels = "no" if target is None else "text" if _holds_text(target) else "numeric"
        form = width, features.dtype, not is_sparse, is_sparse
        return cls(dataset.origin, "matrix", rows, {}, *form, labels, dataset.weights is not None)


def _holds_text(labels: Any) -> bool:
    return isinstance(labels, np.ndarray) and labels.dtype.kind in "SU"


class Chunk(ABC):
    """Some rows of an input, or a tile of them."""

    is_in_memory = True  # False if it only says where its values lie in a file

    @abstractmethod
    def outline(self) -> Outline: ...

    @abstractmethod
    def take(self, wanted: Any) -> "Chunk":
        """Returns the part that holds some columns: a table's names, or a matrix's ascending keys."""


class TableChunk(Chunk):
    @abstractmethod
    def load(self) -> Dataset: ...

    def column_parts(self, column: str, budget: int) -> Iterator[Any]:
        """Yields a column in parts, where it need not be loaded all at once."""
        part = self.take([column])
        assert isinstance(part, TableChunk)
        yield part.load().features[column]


@dataclass(frozen=True)
class LoadedTable(TableChunk):
    dataset: Dataset

    def outline(self) -> Outline:
        return Outline.of(self.dataset)

    def take(self, wanted: Sequence[str]) -> "LoadedTable":
        return LoadedTable(replace(self.dataset, features=self.dataset.features.select(wanted)))

    def load(self) -> Dataset:
        return self.dataset


@dataclass(frozen=True)
class Tile(Chunk):
    """A part of a matrix, which starts at the first row that the tiles before it have not completed.

    A file that lists its values column by column, or in no order, gives many tiles of the same rows.
    Where sparse tiles overlap, their values add.
    """

    dataset: Dataset  # its target has an entry for each row that the tile completes
    rows: int  # that it completes
    width: int  # of the whole matrix
    first_column: int = 0

    @classmethod
    def of_rows(cls, dataset: Dataset) -> "Tile":
        return cls(dataset, *dataset.features.shape)

    def outline(self) -> Outline:
        return replace(Outline.of(self.dataset), rows=self.rows, width=self.width)

    def take(self, wanted: Any) -> "Tile":
        """For a dense tile. The result's columns are counted among those that are wanted."""
        matrix, places = self.dataset.features, np.asarray(wanted, np.int64) - self.first_column
        start, stop = np.searchsorted(places, [0, matrix.shape[1]]).tolist()
        part = Dataset(matrix[:, as_slice(places[start:stop])], origin=self.dataset.origin)
        return replace(self, dataset=part, width=len(wanted), first_column=start)

    @property
    def order(self) -> str:
        """Of a dense tile in memory: "F" if its columns lie together, and otherwise "C"."""
        row_step, column_step = self.dataset.features.strides
        return "F" if row_step < column_step else "C"

    def copy_to(self, out: Array) -> None:
        """Writes a dense tile into the matrix `out`, whose first row is the tile's."""
        height, width = self.dataset.features.shape
        out[:height, self.first_column : self.first_column + width] = self.dataset.features
