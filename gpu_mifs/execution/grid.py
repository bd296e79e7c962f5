"""An input as features by chunks of rows: scanned once, unified, and ready to give any columns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpu_mifs._helpers.arrays import Array, batches_within
from gpu_mifs._helpers.arrow import filled, to_arrow, to_numpy
from gpu_mifs._helpers.memory import SURELY_FITS, require_room
from gpu_mifs._helpers.progress import log
from gpu_mifs.errors import InputError, counted
from gpu_mifs.execution import scanning
from gpu_mifs.execution.runners import Deferred, Handle, Runner
from gpu_mifs.execution.scanning import Request
from gpu_mifs.execution.settings import FEATURE_BYTES, Settings
from gpu_mifs.inputs.chunks import Outline
from gpu_mifs.inputs.files import Files
from gpu_mifs.inputs.parts import Part
from gpu_mifs.inputs.source import checked_rows
from gpu_mifs.inputs.unify import Frequencies, added_outlines

CHUNKS_SHARE = 8  # of a budget, 1 in this many bytes holds chunks; the others wait on disk
KEYS_SHARE = 3
BYTES_PER_ENTRY = 8  # beside its value: its row, and a share of what packing adds
BYTES_PER_SPARSE_COLUMN = 96


@dataclass(frozen=True)
class Grid:
    runner: Runner
    scans: list[Handle]
    outline: Outline  # without its `column_bytes`
    request: Request
    settings: Settings
    keys: Any  # of the columns: a list of a table's names, or an Arrow array of words, ids or positions
    entries: Array  # of each sparse column; for another, its bytes once loaded

    @classmethod
    def scanned(cls, sources: Sequence[Any], request: Request, runner: Runner, settings: Settings) -> "Grid":
        """Scans each of `sources` in a task of its own, and unifies what they hold."""
        room = int(settings.budget * min(runner.lanes / len(sources), 1)) // CHUNKS_SHARE
        room //= 1 + len(settings.options.texts)  # the documents and their words share it
        scans = runner.spread(
            scanning.scan, [(source, request, settings, room) for source in sources], "reading"
        )
        summaries = runner.map(scanning.summary, [(scan,) for scan in scans])
        outlines = [outline for outline, _ in summaries if outline]
        if not (rows := sum(outline.rows for outline in outlines)) and isinstance(sources[0], Files):
            raise InputError(f"{sources[0].paths[0]} has no rows")
        checked_rows(rows)
        outline = reduce(added_outlines, outlines)
        if outline.is_dense and outline.is_sparse:
            return cls.scanned(sources, replace(request, as_sparse=True), runner, settings)
        log.info("read %s in %s", counted(outline.rows, "row"), counted(outline.chunks, "chunk"))
        grid = cls(runner, scans, replace(outline, column_bytes={}), request, settings, [], np.empty(0))
        if outline.kind == "table":
            names = [name for name in outline.column_bytes if name not in outline.empty_columns]
            return replace(grid, keys=names, entries=np.array([outline.column_bytes[name] for name in names]))
        require_room(
            FEATURE_BYTES * outline.width, settings.budget, f"the results for {outline.width:,} features"
        )
        positions = to_arrow(np.arange(outline.width, dtype=np.uint32))
        if outline.is_dense:
            return replace(
                grid, keys=positions, entries=np.full(outline.width, outline.rows * outline.dtype.itemsize)
            )
        grid = grid._with_united_keys(sorted(key for _, sample in summaries for key in sample))
        return grid.only(positions) if outline.kind == "matrix" else grid

    def _with_united_keys(self, sample: list[tuple[Any, float]]) -> "Grid":
        """Unites the chunks' keys, a range at a time: phrases that `min_df` drops may not all fit at once."""
        options, budget, lanes = self.settings.options, self.settings.budget, self.runner.lanes
        is_text = self.outline.kind == "text" and self.request.vocabulary is None
        weights = np.array([weight for _, weight in sample], np.int64)
        bounds = sorted({sample[own.start][0] for own in batches_within(weights, budget // KEYS_SHARE)[1:]})
        frequencies = Frequencies(options.min_df, options.max_df) if is_text else Frequencies(0, None)
        tasks = [
            (frequencies.among(self.outline.rows), budget, *self._parts(scanning.keys_between, low, high))
            for low, high in pairwise([None, *bounds, None])
        ]
        parts, count, most_holders = [], 0, 0
        for start in range(0, len(tasks), lanes):
            for part in self.runner.map(scanning.united_keys, tasks[start : start + lanes]):
                count, most_holders = count + len(part.keys), max(most_holders, part.most_holders)
                if FEATURE_BYTES * count <= max(
                    budget, SURELY_FITS
                ):  # the others are counted for the refusal
                    parts.append(part)
        what = f"the results for {count:,} {'words' if is_text else 'features'}"
        require_room(FEATURE_BYTES * count, budget, what, "min_df" * is_text)
        if is_text:
            frequencies.among(self.outline.rows).require_words(count, most_holders)
        keys = pa.concat_arrays([part.keys for part in parts])
        return replace(self, keys=keys, entries=np.concatenate([part.holders for part in parts]))

    def expanded(self, part: Part, vocabulary: Sequence[str] | None = None) -> "Grid":
        """Returns the grid of the words, or of the vectors, in one column of this table."""
        options = self.settings.options
        settings = replace(
            self.settings, options=options.changed(bins="presence") if part.kind == "text" else options
        )
        return Grid.scanned(
            self.scans, Request(self.request.reading, part, vocabulary), self.runner, settings
        )

    def only(self, keys: Any) -> "Grid":
        """Returns the grid of some columns. A sparse matrix's may include some that no chunk has."""
        if self.outline.kind == "table":
            place_of = {name: place for place, name in enumerate(self.keys)}
            return replace(self, keys=keys, entries=self.entries[[place_of[name] for name in keys]])
        return replace(
            self, keys=keys, entries=np.append(self.entries, 0)[filled(pc.index_in(keys, self.keys), -1)]
        )

    @property
    def sizes(self) -> Array:
        """The bytes of each column once it is loaded and encoded."""
        if self.outline.is_sparse:
            return self.entries * (BYTES_PER_ENTRY + self.outline.dtype.itemsize) + BYTES_PER_SPARSE_COLUMN
        return self.entries.astype(np.int64) + 2 * self.outline.rows

    def _parts(self, function: Any, *arguments: Any) -> list[Deferred]:
        return [Deferred(function, (scan, *arguments), yields_parts=True) for scan in self.scans]

    def columns(self, batch: slice = slice(None)) -> Deferred:
        """Stands for a dataset of some columns, with the rows of all chunks."""
        if self.outline.kind == "table":
            parts = self._parts(scanning.columns_of, self.keys[batch], True)
            return Deferred(
                scanning.joined_table, (self.outline, self.request.reading, self.settings, *parts)
            )
        keys = pa.concat_arrays([self.keys[batch]])  # a slice would be sent with all the others
        parts = self._parts(
            scanning.columns_of, keys if self.outline.is_sparse else to_numpy(keys), self.runner.is_remote
        )
        return Deferred(scanning.joined_matrix, (self.outline, self.entries[batch], self.settings, *parts))

    def targets(self) -> Deferred:
        """Stands for a dataset with the labels that a matrix came with, if any."""
        return Deferred(scanning.joined_labels, (self.outline, *self._parts(scanning.targets_of)))


def groups_within(sizes: Array, room: int, lanes: int) -> list[slice]:
    """Cuts columns of these sizes into groups of like size, the same number for every lane."""
    total, largest = float(sizes.sum()), max(room - sizes.max(), sizes.max())
    groups = lanes * int(np.ceil(total / largest / lanes))
    return batches_within(sizes, int(np.ceil(total / groups)))
