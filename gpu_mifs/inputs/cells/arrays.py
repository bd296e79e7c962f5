"""Tests on the cells of many columns at once."""

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpu_mifs._helpers.arrow import to_mask
from gpu_mifs._helpers.threads import parallel_map
from gpu_mifs.errors import InputError

_BATCH_CELLS, _TRIAL_CELLS = 2**18, 16


def matches(cells: pa.Array | pa.ChunkedArray, pattern: str) -> np.ndarray:
    """Which cells match the pattern as a whole, in any letter case."""
    return to_mask(pc.match_substring_regex(cells, f"(?i)^(?:{pattern})$"))


def cast_all(cells: pa.ChunkedArray, kind: pa.DataType) -> pa.ChunkedArray | None:
    """Converts text to another type, or returns None if a cell does not fit it."""
    try:
        cells[:_TRIAL_CELLS].cast(kind)  # Arrow goes on after a failure, and slowly
        return cells.cast(kind)
    except pa.ArrowInvalid:
        return None


def as_text(column: pa.Array | pa.ChunkedArray, name: str) -> pa.Array | pa.ChunkedArray:
    """Spells a column's values as a CSV file would."""
    try:
        return column.cast(pa.string())
    except pa.ArrowException:
        raise InputError(f"column {name!r} mixes {column.type} with other values; give it one type") from None


def first(cells: pa.Array, mask: np.ndarray) -> str:
    return cells[int(mask.argmax())].as_py()


def in_parallel[Item, Result](work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    return parallel_map(work, items, pa.cpu_count())


def map_stacked[Result](
    work: Callable[[pa.ChunkedArray, int], Sequence[Result] | np.ndarray], columns: list[pa.ChunkedArray]
) -> list[Result]:
    """One result a column, from `work(cells, count)` on `count` like columns laid end to end.

    A call into Arrow for each column would take most of the time on a wide table.
    """
    size = max(1, _BATCH_CELLS // (1 + len(columns[0]))) if columns else 1

    def on_batch(start: int) -> Sequence[Result] | np.ndarray:
        batch = columns[start : start + size]
        if len(batch) == 1:
            return work(batch[0], 1)
        cells = pa.chunked_array([chunk for column in batch for chunk in column.chunks], batch[0].type)
        # Arrow compiles a pattern anew for each chunk. A table, unlike an array, combines past 2 GB.
        return work(pa.Table.from_arrays([cells], [""]).combine_chunks().column(0), len(batch))

    return [result for batch in in_parallel(on_batch, range(0, len(columns), size)) for result in batch]


def unstack(cells: pa.ChunkedArray, count: int) -> list[pa.ChunkedArray]:
    rows = len(cells) // count
    return [cells.slice(index * rows, rows) for index in range(count)]


def any_by_column(mask: np.ndarray, count: int) -> np.ndarray:
    return np.logical_or.reduce(mask.reshape(count, -1), axis=1)


def any_match(columns: list[pa.ChunkedArray], pattern: str) -> list[bool]:
    """For each text column, whether one of its cells matches the pattern."""
    return map_stacked(lambda cells, count: any_by_column(matches(cells, pattern), count), columns)
