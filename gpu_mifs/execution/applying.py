"""Applies a selection to files of any size, and gives the result a chunk of rows at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from gpu_mifs import backends
from gpu_mifs._helpers.arrays import Array, is_sparse
from gpu_mifs._helpers.arrow import text_to_arrow, to_arrow
from gpu_mifs._helpers.memory import host_budget, require_room, return_freed_memory
from gpu_mifs.errors import OptionError
from gpu_mifs.execution.grid import Grid, groups_within
from gpu_mifs.execution.grouping import HELD_SHARE, LOADED_SHARE
from gpu_mifs.execution.placement import size_if_better_in_chunks
from gpu_mifs.execution.runners import LocalRunner
from gpu_mifs.execution.scanning import Request
from gpu_mifs.execution.settings import Settings
from gpu_mifs.execution.store import Held, Store
from gpu_mifs.inputs import readers
from gpu_mifs.inputs.containers import is_table
from gpu_mifs.inputs.dataset import Dataset, Reading
from gpu_mifs.inputs.files import Files
from gpu_mifs.inputs.source import reading_for
from gpu_mifs.options import Options
from gpu_mifs.results import matching
from gpu_mifs.results.record import SelectionRecord
from gpu_mifs.results.transform import transform

WRITTEN_SHARE = 16  # of a budget, 1 in this many bytes is for the rows that are written at once
BYTES_PER_WRITTEN_CELL = 16


@dataclass(frozen=True)
class Applied:
    """The kept features of new data, in groups of columns that may lie on disk."""

    kept: list[Held]  # Arrow tables, or dense or sparse matrices
    order: Array | None  # each feature's place among the groups' columns, unless they are in order
    carried: list[Held]  # tables of the columns that go through as they are
    shape: tuple[int, int]
    size: int = 0  # the bytes of all groups, about
    budget: int | None = None  # None if all rows fit at once

    def chunks(self, as_cells: bool) -> Iterator[tuple[Any, dict[str, Any]]]:
        """Yields the kept features and the carried columns of some rows at a time.

        Chunks are smaller if they are to be written `as_cells`, since sparse features then become dense.
        """
        rows, features = self.shape
        size = max(self.size, BYTES_PER_WRITTEN_CELL * rows * features * as_cells, 1)
        step = rows if self.budget is None else max(rows * self.budget // WRITTEN_SHARE // size, 1)
        for start in range(0, max(rows, 1), max(step, 1)):
            return_freed_memory(self.budget or 0)
            kept, carried = (
                [
                    held.get() if step >= rows else _copy_of(held.get(), slice(start, start + step))
                    for held in own
                ]
                for own in (self.kept, self.carried)
            )
            yield self._joined(kept), {name: table[name] for table in carried for name in table.column_names}

    def _joined(self, parts: list[Any]) -> Any:
        if self.order is None:
            return parts[0]
        if is_table(parts[0]):
            names = [name for part in parts for name in part.column_names]
            table = pa.Table.from_arrays([column for part in parts for column in part.columns], names)
            return table.select(self.order.tolist())
        return (sparse.hstack(parts, "csr") if is_sparse(parts[0]) else np.hstack(parts))[:, self.order]


def _copy_of(group: Any, rows: slice) -> Any:
    """Copies some rows, so that the file that the group lies in can be closed."""
    if is_table(group):
        return pa.Table.from_arrays(
            [pa.concat_arrays(own.chunks) for own in group[rows].columns], group.column_names
        )
    return group[rows] if is_sparse(group) else group[rows].copy()


def applied(
    selection: SelectionRecord, files: Files, codes: bool, carried: Sequence[str], options: Options
) -> Applied:
    """As `transform`, within `options.memory_limit`. `carried` names columns to pass through as they are."""
    is_text, beside = selection.input_kind == "text", Reading(options.csv, carried, carried)
    if carried and files.format not in ("CSV", "Parquet", "Arrow"):
        raise OptionError("--keep carries columns from a table to a table; leave it out")
    reading = reading_for(None, options) if is_text else matching.reading_of(selection, options.csv)
    everything = replace(reading, columns=reading.columns and [*reading.columns, *carried])
    size = size_if_better_in_chunks(files, everything, options, 2)
    budget = host_budget(options.memory_limit)
    if size is None:
        kept, table = (
            transform(selection, files, codes, options),
            carried and readers.read(files, beside).features,
        )
        return Applied(
            [Held(kept)], None, [Held(table)] if carried else [], kept.shape, 0, options.memory_limit
        )

    backend = backends.load("numpy")  # moving values would not repay a compiler
    runner = LocalRunner(Store(backend, budget // HELD_SHARE, 0))
    settings = Settings(options.changed(backend=backend), budget, budget)
    words = sorted(selection.names) if is_text else None
    grid = Grid.scanned([files], Request(reading, vocabulary=words), runner, settings)
    grid, key_of_feature = _of_kept_columns(selection, grid)
    kept, features = [], []
    for batch in _batches(grid):
        features.append(
            own := np.flatnonzero((key_of_feature >= batch.start) & (key_of_feature < batch.stop))
        )
        part = selection.part(
            own, key_of_feature[own] - batch.start, batch.stop - batch.start, grid.outline.kind
        )
        kept.append(
            runner.hold(_transformed, part, grid.columns(batch), codes and not is_text, options, files.format)
        )
    size, tables = int(grid.sizes.sum()), []
    if carried:
        grid = Grid.scanned(
            [files], Request(beside), runner, replace(settings, options=settings.options.changed(text=None))
        )
        tables = [runner.hold(_features_of, grid.columns(batch)) for batch in _batches(grid)]
        size += int(grid.sizes.sum())
    return Applied(
        kept, np.argsort(np.concatenate(features)), tables, (grid.outline.rows, len(selection)), size, budget
    )


def _of_kept_columns(selection: SelectionRecord, grid: Grid) -> tuple[Grid, Array]:
    """Returns the grid of the columns that the selection needs, and each feature's column among them."""
    kind = grid.outline.kind
    if kind == "ids":
        matching.require_ids(selection)
        wanted: Any = np.array(list(map(int, selection.names)), np.uint32)
    elif kind == "text":
        wanted = np.array(selection.names, object)
    elif kind == "table":
        wanted = np.array(matching.places_by_name(selection, grid.keys))
    else:
        wanted = np.array(matching.places_by_position(selection, len(grid.keys)), np.uint32)
    distinct, place = np.unique(wanted, return_inverse=True)
    if kind == "table":
        return grid.only([grid.keys[column] for column in distinct]), place
    return grid.only(
        text_to_arrow(distinct.tolist()).cast(pa.large_string()) if kind == "text" else to_arrow(distinct)
    ), place


def _batches(grid: Grid) -> list[slice]:
    sizes, budget, rows = grid.sizes, grid.settings.budget, grid.outline.rows
    require_room(3 * sizes.max() + 16 * rows, budget, f"the values of one column in {rows:,} rows")
    return groups_within(sizes, budget // LOADED_SHARE, 1)


def _features_of(dataset: Dataset) -> Any:
    return dataset.features


def _transformed(
    part: SelectionRecord, dataset: Dataset, codes: bool, options: Options, format_name: str
) -> Any:
    if format_name == "CSV" and is_table(dataset.features):
        dataset = matching.with_missing_words(part, dataset, options.csv)
    kept = transform(part, dataset.features, codes, options)
    return kept.tocsr() if is_sparse(kept) else kept
