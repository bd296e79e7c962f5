"""The tasks that read an input once, chunk by chunk, and later cut columns from the chunks."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from gpu_mifs._helpers.arrays import Array, is_on_gpu, is_sparse, value_dtype
from gpu_mifs._helpers.arrow import to_arrow
from gpu_mifs._helpers.memory import return_freed_memory
from gpu_mifs._helpers.threads import arrow_threads
from gpu_mifs.execution.settings import Settings
from gpu_mifs.execution.store import Held, Store
from gpu_mifs.inputs import readers, text, unify
from gpu_mifs.inputs.chunks import Chunk, LoadedTable, Outline, TableChunk, Tile
from gpu_mifs.inputs.containers import is_table, read_container
from gpu_mifs.inputs.dataset import Dataset, Reading
from gpu_mifs.inputs.files import Files
from gpu_mifs.inputs.matrix_tiles import tiles_of
from gpu_mifs.inputs.source import column_named
from gpu_mifs.inputs.sparse_chunks import SparseColumns, joined_columns
from gpu_mifs.packing.sparse_input import CleanMatrix, require_sound_structure

SAMPLED_KEYS = 64  # of each chunk
BYTES_PER_KEY = 96  # beside its own, while keys are united
TOKENIZING_BYTES = 40  # for each byte of the documents, beside what their words take
LEAST_DOCUMENT_BYTES, MOST_DOCUMENT_BYTES = 2**12, 2**28  # in one chunk
GOLDEN_RATIO = 0.618034


@dataclass(frozen=True)
class Request:
    """What a scan is to keep."""

    reading: Reading
    target: str | None = None  # the column beside documents that holds their classes
    vocabulary: Sequence[str] | None = None  # the only words that matter, in ascending order
    as_sparse: bool = False  # for dense shards among sparse ones


@dataclass
class Scanned:
    """The chunks of some shards, in order. Those that `store` has no room for lie on disk."""

    store: Store
    features: list[Held] = field(default_factory=list)
    targets: list[Held] = field(default_factory=list)  # arrays of labels, or chunks of one column
    outline: Outline | None = None
    # Evenly spaced keys of sparse chunks, each with the bytes that uniting the keys up to the next will take.
    key_sample: list[tuple[Any, float]] = field(default_factory=list)

    def add(self, chunk: Chunk, is_borrowed: bool) -> None:
        own = chunk.outline()
        self.outline = own if self.outline is None else unify.added_outlines(self.outline, own)
        self.features.append(Held(chunk) if is_borrowed or not chunk.is_in_memory else self.store.put(chunk))

    def add_sparse(self, chunk: SparseColumns) -> None:
        self.add(chunk, False)
        if count := min(len(chunk.keys), SAMPLED_KEYS):
            # Chunks are alike, so the same places in each would give nearly the same keys.
            places = (np.arange(count) + len(self.features) * GOLDEN_RATIO % 1) * len(chunk.keys) / count
            weight = (chunk.keys.nbytes * 3 + BYTES_PER_KEY * len(chunk.keys)) / count
            self.key_sample += [
                (key, weight) for key in chunk.keys.take(to_arrow(places.astype(int))).to_pylist()
            ]


def scan(source: Any, request: Request, settings: Settings, room: int) -> Scanned:
    """Reads files, a dataset or a part of a Dask collection. Chunks of `room` bytes in all stay in memory."""
    backend, options = settings.host_backend(), settings.options
    scanned, is_borrowed = Scanned(Store(backend, room, 0)), isinstance(source, Dataset)
    with arrow_threads(options.threads):
        for chunk in _chunks(source, request, settings):
            if options.text is not None:
                _add_documents(scanned, chunk, request, settings, is_borrowed)
            elif isinstance(chunk, Tile):
                _add_tile(scanned, chunk, request, settings, is_borrowed)
            else:
                scanned.add(chunk, is_borrowed)
            del chunk
            return_freed_memory(settings.budget)
    return scanned


def _chunks(source: Any, request: Request, settings: Settings) -> Iterator[Chunk]:
    if isinstance(source, Files):
        return readers.chunks(source, request.reading, settings.budget)
    dataset = source if isinstance(source, Dataset) else read_container(source, as_table=True)
    features = dataset.features
    if settings.options.text is not None:
        column_named(features, settings.options.text, "text")
        if request.target is not None:
            column_named(features, request.target, "target")
    if is_table(features):
        return iter([LoadedTable(dataset)])
    if is_sparse(features):
        require_sound_structure(features)
    is_moved = is_on_gpu(features) and (is_sparse(features) or dataset is not source)
    return tiles_of(Dataset(features.get() if is_moved else features, dataset.target), settings.budget)


def _add_tile(scanned: Scanned, tile: Tile, request: Request, settings: Settings, is_borrowed: bool) -> None:
    matrix, target = tile.dataset.features, tile.dataset.target
    if target is not None:
        scanned.targets.append(scanned.store.put(target.copy()))
    if is_sparse(matrix) or request.as_sparse:
        scanned.add_sparse(_by_column(tile, "ids", settings))
    elif is_borrowed:
        scanned.add(tile, True)
    else:
        scanned.add(replace(tile, dataset=replace(tile.dataset, features=np.array(matrix, order="F"))), False)


def _add_documents(
    scanned: Scanned, chunk: Chunk, request: Request, settings: Settings, is_borrowed: bool
) -> None:
    options, marks = settings.options, None
    assert options.text is not None
    if not isinstance(chunk, TableChunk):
        return column_named(None, options.text, "text")
    if request.target is not None:
        target = chunk.take([request.target])
        marks = target.outline().decimal_marks
        scanned.targets.append(Held(target) if is_borrowed else scanned.store.put(target))
    size = settings.budget / 2 / (text.bytes_per_byte(options.ngrams) + TOKENIZING_BYTES)
    size = int(min(max(size, LEAST_DOCUMENT_BYTES), MOST_DOCUMENT_BYTES))
    for documents in chunk.documents(options.text, settings.budget):
        for part in text.slices_of(documents, size):
            matrix, words = text.count_words(
                pa.chunked_array([part]), min_df=0, ngrams=options.ngrams, vocabulary=request.vocabulary
            )
            columns = _by_column(Tile.of_rows(Dataset(matrix, names=words)), "text", settings)
            scanned.add_sparse(replace(columns, about=replace(columns.about, decimal_marks=marks)))
            del matrix, words, columns
            return_freed_memory(settings.budget)


def _by_column(tile: Tile, kind_of_names: str, settings: Settings) -> SparseColumns:
    """Checks a tile, and turns it column by column. Values that no bin rule will look at are dropped."""
    backend, options, matrix = settings.host_backend(), settings.options, tile.dataset.features
    about = replace(tile.outline(), is_dense=False, is_sparse=True)
    if not is_sparse(matrix):
        matrix = sparse.csr_array(matrix.astype(value_dtype(matrix.dtype), copy=False))
        about = replace(about, dtype=matrix.dtype)
    clean = CleanMatrix.of(backend, matrix).without_zeros()
    arrays, extent = clean.arrays, clean.extent
    # The values of tiles that share their rows may yet add up, even to 0.
    by_presence = options.bins == "presence" and not options.column_bins and tile.rows == matrix.shape[0]
    if extent.known == len(clean.values) and (by_presence or extent.lowest == extent.highest == 1):
        arrays = arrays._replace(data=None)
        about = replace(about, dtype=np.dtype(np.uint8)) if by_presence else about
    pointers, rows, values = backend.transpose(arrays, matrix.shape[1]) if clean.by_row else arrays
    if not clean.by_row:  # they may be views of much more
        rows, values = rows.astype(np.int32), None if values is None else values.copy()
    starts, lengths = pointers[:-1], np.diff(pointers)
    if (keys := getattr(tile.dataset.names, "keys", None)) is not None:
        return SparseColumns(replace(about, kind=kind_of_names, width=0), keys, starts, lengths, rows, values)
    used = np.flatnonzero(lengths)
    keys = to_arrow((used + tile.first_column).astype(np.uint32))
    return SparseColumns(about, keys, starts[used], lengths[used], rows, values)


def summary(scanned: Scanned) -> tuple[Outline | None, list[tuple[Any, float]]]:
    return scanned.outline, scanned.key_sample


def keys_between(scanned: Scanned, low: Any, high: Any) -> Iterator[tuple[pa.Array, Array]]:
    """Yields each chunk's keys from `low` to just under `high`, and their numbers of entries."""
    for held in scanned.features:
        chunk = held.get()
        own = chunk.between(low, high)
        yield pa.concat_arrays([chunk.keys[own]]), chunk.lengths[own].copy()


def united_keys(
    least_holders: int, budget: int, *parts: Iterable[tuple[pa.Array, Array]]
) -> unify.Vocabulary:
    return_freed_memory(budget)
    return unify.united(list(chain(*parts)), least_holders)._replace(places=[])


def columns_of(scanned: Scanned, wanted: Any, are_kept: bool) -> Iterator[Chunk]:
    """Yields the `wanted` columns of each chunk. Unless they `are_kept`, they may hold a file open."""
    for held in scanned.features:
        part = held.get().take(wanted)
        yield scanned.store.detached(part) if are_kept else part


def targets_of(scanned: Scanned) -> Iterator[Any]:
    return (scanned.store.detached(held.get()) for held in scanned.targets)


def joined_table(
    outline: Outline, reading: Reading, settings: Settings, *parts: Iterable[TableChunk]
) -> Dataset:
    return_freed_memory(settings.budget)
    with arrow_threads(settings.options.threads):
        tables = [part.load() for part in chain(*parts)]
        if outline.decimal_marks is None:
            return unify.joined(tables)
        from gpu_mifs.inputs.delimited.reader import typed_cells

        return typed_cells(tables, reading, outline.decimal_marks)


def joined_matrix(outline: Outline, entries: Array, settings: Settings, *parts: Iterable[Any]) -> Dataset:
    """Joins the parts of some columns, which have so many `entries` each if they are sparse."""
    return_freed_memory(settings.budget)
    if outline.is_sparse:
        return Dataset(joined_columns(settings.host_backend(), outline, entries, chain(*parts)))
    matrix, first_row = None, 0
    for part in chain(*parts):
        if outline.chunks == 1 and part.is_in_memory:
            return part.dataset
        matrix = (
            np.empty((outline.rows, len(entries)), outline.dtype, part.order) if matrix is None else matrix
        )
        part.copy_to(matrix[first_row:])
        first_row += part.rows
    return Dataset(matrix)


def joined_labels(rows: int, *parts: Iterable[Array]) -> Dataset:
    """Returns the labels that matrices came with, if any, beside a stand-in for the features."""
    return Dataset(np.broadcast_to(0, (rows, 1)), unify.joined_labels(list(chain(*parts)) or [None]))
