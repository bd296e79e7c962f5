"""A chunk of a sparse matrix, stored column by column so that any range of columns lies together."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from gpu_mifs._helpers.arrays import Array, index_dtype, offsets_of, ranges, value_dtype
from gpu_mifs._helpers.arrow import filled, to_arrow
from gpu_mifs.backends.base import Backend
from gpu_mifs.inputs.chunks import Chunk, Outline


@dataclass(frozen=True)
class SparseColumns(Chunk):
    """Each column has a key: its word, id or position. Column i has lengths[i] entries from starts[i]."""

    about: Outline
    keys: pa.Array  # ascending; after `take`, each column's place among those that were wanted
    starts: Array
    lengths: Array
    row_of_entry: Array
    values: Array | None  # None stands for all ones

    def outline(self) -> Outline:
        return self.about

    def between(self, low: Any, high: Any, with_high: bool = False) -> slice:
        """Finds the columns with keys from `low` to just under `high`. None stands for no bound."""
        find = bisect_right if with_high else bisect_left
        start = 0 if low is None else bisect_left(self.keys, low, key=_plain)
        return slice(start, len(self.keys) if high is None else find(self.keys, high, key=_plain))

    def take(self, wanted: pa.Array) -> "SparseColumns":
        near = self.between(wanted[0].as_py(), wanted[-1].as_py(), with_high=True)
        places = filled(pc.index_in(self.keys[near], wanted), -1)
        found = np.flatnonzero(places >= 0)
        starts, lengths = self.starts[near][found], self.lengths[near][found]
        entries: Any = slice(starts[0], starts[-1] + lengths[-1]) if len(found) else slice(0)
        if len(found) < len(places):
            entries = ranges(starts, lengths)[0]
        values = None if self.values is None else self.values[entries]
        part = to_arrow(places[found]), offsets_of(lengths)[:-1], lengths, self.row_of_entry[entries], values
        return SparseColumns(self.about, *part)


def _plain(key: pa.Scalar) -> Any:
    return key.as_py()


def joined_columns(
    backend: Backend, outline: Outline, entries: Array, parts: Iterable[SparseColumns]
) -> sparse.csc_array:
    """Joins the parts that `take` gave into one matrix, whose columns have so many `entries` each."""
    pointers = offsets_of(entries)
    cursors, first_row = pointers[:-1].copy(), 0
    rows, values = np.empty(pointers[-1], np.int32), np.ones(pointers[-1], value_dtype(outline.dtype))
    for part in parts:
        places = filled(part.keys, 0)
        starts = cursors[places]
        backend.copy_runs(part.row_of_entry, part.starts, part.lengths, rows, starts, first_row)
        if part.values is not None:
            own = part.values.astype(values.dtype, copy=False)
            backend.copy_runs(own, part.starts, part.lengths, values, starts, 0)
        cursors[places] += part.lengths
        first_row += part.about.rows
    arrays = values.astype(outline.dtype, copy=False), rows, pointers.astype(index_dtype(len(rows)))
    return sparse.csc_array(arrays, shape=(outline.rows, len(entries)))
