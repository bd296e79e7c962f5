"""Applies a selection to files of any size, and gives the result a chunk of rows at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from gpu_mifs import backends
from gpu_mifs._helpers.arrays import Array, is_sparse
from gpu_mifs._helpers.arrow import text_to_arrow, to_arrow
from gpu_mifs._helpers.memory import host_budget, require_room, return_freed_memory
from gpu_mifs.errors import OptionError, warn
from gpu_mifs.execution.grid import Grid, groups_within
from gpu_mifs.execution.grouping import HELD_SHARE, LOADED_SHARE
from gpu_mifs.execution.placement import size_if_better_in_chunks
from gpu_mifs.execution.runners import LocalRunner
from gpu_mifs.execution.scanning import Request
from gpu_mifs.execution.settings import Settings
from gpu_mifs.execution.store import Held, Store
from gpu_mifs.inputs import readers
from gpu_mifs.inputs.containers import is_table
from gpu_mifs.inputs.dataset import Dataset
from gpu_mifs.inputs.files import MATRIX_FORMATS, Files
from gpu_mifs.inputs.names import require_columns
from gpu_mifs.inputs.parts import Part
from gpu_mifs.inputs.traits import TOKENS
from gpu_mifs.options import Options
from gpu_mifs.results import matching
from gpu_mifs.results.expanding import by_position, require_same_documents, side_by_side, wanted_of
from gpu_mifs.results.record import SelectionRecord
from gpu_mifs.results.transform import (
    UNTYPED_FORMATS,
    files_for,
    from_dataset,
    require_labels_first,
    transform,
)

WRITTEN_SHARE = 16  # of a budget, 1 in this many bytes is for the rows that are written at once
BYTES_PER_WRITTEN_CELL = 16


@dataclass(frozen=True)
class Applied:
    """The kept features of new data, in groups of columns that may lie on disk."""

    kept: list[Held]  # Arrow tables, or dense or sparse matrices
    order: Array | None  # each feature's place among the groups' columns, unless they are in order
    carried: list[Held]  # tables of the columns that go through as they are
    rows: int
    names: Sequence[str]
    size: int = 0  # the bytes of all groups, about
    budget: int | None = None  # None if all rows fit at once

    def chunks(self, as_cells: bool) -> Iterator[tuple[Any, dict[str, Any]]]:
        """Yields the kept features and the carried columns of some rows at a time.

        Chunks are smaller if they are to be written `as_cells`, since sparse features then become dense.
        """
        rows, features = self.rows, len(self.names)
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
            whole = kept[0] if self.order is None else side_by_side(kept, self.order, self.names)
            yield whole, {name: table[name] for table in carried for name in table.column_names}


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
    files, options = files_for(selection, files, options)
    if carried and files.format in MATRIX_FORMATS:
        raise OptionError("--keep carries columns from a table to a table; leave it out")
    reading = matching.reading_of(selection, options)
    categories = tuple(
        name
        for name in (*options.csv.categories, *selection.options.get("categories", ()))
        if name in carried
    )
    beside = replace(
        reading,
        csv=replace(options.csv, categories=categories),
        columns=carried,
        as_text=carried,
        is_carried=True,
    )
    everything = replace(reading, columns=reading.columns and [*reading.columns, *carried])
    if size_if_better_in_chunks(files, everything, options, 2) is None:
        kept = transform(selection, files, codes, options)
        tables = [Held(readers.read(files, beside).features)] if carried else []
        return Applied([Held(kept)], None, tables, kept.shape[0], selection.names, 0, options.memory_limit)

    budget, backend = host_budget(options.memory_limit), backends.load("numpy")  # a compiler would not repay
    runner = LocalRunner(Store(backend, budget // HELD_SHARE, 0))
    settings = Settings(options.changed(backend=backend, bins="auto"), budget, budget)
    whole = Grid.scanned([files], Request(reading), runner, settings)
    require_labels_first(selection, whole.outline.has_weights, files)
    for note in whole.outline.traits.notes:
        warn(note)
    groups, features, size, rows = [], [], 0, whole.outline.rows
    for grid, own_features, keys in _sources(selection, whole, options):
        size += int(grid.sizes.sum())
        for batch in _batches(grid):
            is_own = (keys >= batch.start) & (keys < batch.stop)
            features.append(own_features[is_own])
            part = selection.part(
                features[-1], keys[is_own] - batch.start, batch.stop - batch.start, grid.outline.kind
            )
            groups.append(
                runner.hold(
                    _transformed, part, grid.columns(batch), codes, options, files.format, grid.outline.kind
                )
            )
    tables = []
    if (
        selection.input_kind == "table" and whole.outline.kind == "table"
    ):  # so that words come out as a table too
        groups.append(Held(pa.table([pa.nulls(rows)], [""]).select([])))
    if carried:
        grid = Grid.scanned([files], Request(beside), runner, settings)
        require_columns(grid.keys, carried)
        grid = grid.only(list(carried))
        tables, size = (
            [runner.hold(_features_of, grid.columns(batch)) for batch in _batches(grid)],
            size + int(grid.sizes.sum()),
        )
    return Applied(groups, np.argsort(np.concatenate(features)), tables, rows, selection.names, size, budget)


def _sources(
    selection: SelectionRecord, whole: Grid, options: Options
) -> Iterator[tuple[Grid, Array, Array]]:
    """Yields a grid of just the columns that some features need, those features, and each one's column."""
    features = np.arange(len(selection))
    if whole.outline.kind != "table":
        grid, columns = _of_positions(selection, whole)
        yield grid, features, columns
        return
    places = matching.places_by_name(
        selection, whole.keys, matching.documents_of(selection, options), whole.outline.traits
    )
    for wanted in wanted_of(selection, options):
        part, features = Part(wanted.kind, [wanted.column]), np.setdiff1d(features, wanted.features)
        if wanted.kind == "text":
            require_same_documents(selection, wanted, whole.outline.traits.forms.get(wanted.column) == TOKENS)
            words, columns = np.unique(np.array(wanted.keys, object), return_inverse=True)
            grid = whole.expanded(part, words.tolist()).only(
                text_to_arrow(words.tolist()).cast(pa.large_string())
            )
        else:
            grid, columns = _of_positions(by_position(selection, wanted), whole.expanded(part))
        yield grid, wanted.features, columns
    if len(features):
        distinct, columns = np.unique(np.array(places)[features], return_inverse=True)
        yield whole.only([whole.keys[place] for place in distinct]), features, columns


def _of_positions(selection: SelectionRecord, grid: Grid) -> tuple[Grid, Array]:
    """Returns the grid of a matrix's kept columns, and each feature's column among them."""
    if grid.outline.kind == "ids":
        matching.require_ids(selection)
    keys = (
        map(int, selection.names)
        if grid.outline.kind == "ids"
        else matching.places_by_position(selection, len(grid.keys))
    )
    distinct, columns = np.unique(np.array(list(keys), np.uint32), return_inverse=True)
    return grid.only(to_arrow(distinct)), columns


def _batches(grid: Grid) -> list[slice]:
    sizes, budget, rows = grid.sizes, grid.settings.budget, grid.outline.rows
    require_room(3 * sizes.max() + 16 * rows, budget, f"the values of one column in {rows:,} rows")
    return groups_within(sizes, budget // LOADED_SHARE, 1)


def _features_of(dataset: Dataset) -> Any:
    return dataset.features


def _transformed(
    part: SelectionRecord, dataset: Dataset, codes: bool, options: Options, format_name: str, kind: str
) -> Any:
    if format_name in UNTYPED_FORMATS and kind == "table":
        dataset = matching.as_fitted(part, dataset, options.csv)
    kept = from_dataset(part, dataset, codes and kind != "text", options)
    kept = kept.astype(np.int64) if kind == "text" else kept
    return kept.tocsr() if is_sparse(kept) else kept
