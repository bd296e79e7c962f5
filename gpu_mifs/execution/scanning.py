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
from gpu_mifs.inputs import readers, unify
from gpu_mifs.inputs.chunks import Chunk, LoadedTable, Outline, TableChunk, Tile
from gpu_mifs.inputs.containers import is_table, read_container
from gpu_mifs.inputs.dataset import Dataset, Reading
from gpu_mifs.inputs.files import Files
from gpu_mifs.inputs.matrix_tiles import tiles_of
from gpu_mifs.inputs.names import KeyNames
from gpu_mifs.inputs.parts import Part
from gpu_mifs.inputs.sparse_chunks import SparseColumns, joined_columns
from gpu_mifs.inputs.text.tokens import Tokenizer
from gpu_mifs.inputs.text.words import count_words, slices_of
from gpu_mifs.inputs.vectors import vector_matrix
from gpu_mifs.packing.sparse_input import CleanMatrix, require_sound_structure

SAMPLED_KEYS = 64  # of each chunk
BYTES_PER_KEY = 96  # beside its own, while keys are united
TOKENIZING_BYTES = 40  # for each byte of the documents, beside what their words take
VECTOR_BYTES = 8  # for each byte of a column of vectors
LEAST_DOCUMENT_BYTES, MOST_DOCUMENT_BYTES = 2**12, 2**28  # in one chunk
GOLDEN_RATIO = 0.618034


@dataclass(frozen=True)
class Request:
    """What a scan is to keep."""

    reading: Reading
    part: Part | None = None  # the documents or vectors to expand, where the source is an earlier scan
    vocabulary: Sequence[str] | None = None  # the only words that matter, in ascending order
    as_sparse: bool = False  # for dense shards among sparse ones


@dataclass
class Scanned:
    """The chunks of some shards, in order. Those that `store` has no room for lie on disk."""

    store: Store
    features: list[Held] = field(default_factory=list)
    targets: list[Held] = field(default_factory=list)  # the labels that a matrix came with, and their weights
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
    """Reads files, a dataset, a Dask partition or a scan. Chunks of `room` bytes in all stay in memory."""
    backend, options = settings.host_backend(), settings.options
    scanned, is_borrowed = Scanned(Store(backend, room, 0)), isinstance(source, Dataset)
    with arrow_threads(options.threads):
        for chunk in _chunks(source, request, settings):
            if isinstance(chunk, Tile):
                _add_tile(scanned, chunk, request, settings, is_borrowed)
            else:
                scanned.add(chunk, is_borrowed)
            del chunk
            return_freed_memory(settings.budget)
    return scanned


def _chunks(source: Any, request: Request, settings: Settings) -> Iterator[Chunk]:
    if request.part is not None:
        return _expanded(source, request.part, request.vocabulary, settings)
    if isinstance(source, Files):
        return readers.chunks(source, request.reading, settings.budget)
    dataset = source if isinstance(source, Dataset) else read_container(source, as_table=True)
    features = dataset.features
    if is_table(features):
        return iter([LoadedTable(dataset)])
    if is_sparse(features):
        require_sound_structure(features)
    is_moved = is_on_gpu(features) and (is_sparse(features) or dataset is not source)
    return tiles_of(Dataset(features.get() if is_moved else features, dataset.target), settings.budget)


def _add_tile(scanned: Scanned, tile: Tile, request: Request, settings: Settings, is_borrowed: bool) -> None:
    matrix, target = tile.dataset.features, tile.dataset.target
    if target is not None:
        target = target.copy() if isinstance(target, np.ndarray) else target
        scanned.targets.append(scanned.store.put((target, tile.dataset.weights)))
    if is_sparse(matrix) or request.as_sparse:
        scanned.add_sparse(_by_column(tile, "text" if request.part else "ids", settings))
    elif is_borrowed:
        scanned.add(tile, True)
    else:
        scanned.add(replace(tile, dataset=replace(tile.dataset, features=np.array(matrix, order="F"))), False)


def _expanded(
    table: Scanned, part: Part, vocabulary: Sequence[str] | None, settings: Settings
) -> Iterator[Tile]:
    """Yields the words or the vectors in one column of a table, some rows at a time."""
    [name], tokenizer = part.columns, Tokenizer.of(settings.options)
    growth = tokenizer.bytes_per_byte + TOKENIZING_BYTES if part.kind == "text" else VECTOR_BYTES
    size = int(min(max(settings.budget / 2 / growth, LEAST_DOCUMENT_BYTES), MOST_DOCUMENT_BYTES))
    for column in (own for held in table.features for own in held.get().column_parts(name, settings.budget)):
        if part.kind == "text":
            for documents in slices_of(column, size):
                matrix, words, _ = count_words(
                    [pa.chunked_array([documents])], tokenizer, vocabulary=vocabulary
                )
                yield Tile.of_rows(Dataset(matrix, names=KeyNames(words)))
                del matrix, words
        else:
            step = max(len(column) * size // max(column.nbytes, 1), 1)
            for start in range(0, len(column), step):
                yield Tile.of_rows(
                    Dataset(vector_matrix(column[start : start + step], name), origin=f"column {name!r}")
                )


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
    frequencies: unify.Frequencies, budget: int, *parts: Iterable[tuple[pa.Array, Array]]
) -> unify.Vocabulary:
    return_freed_memory(budget)
    return unify.united(list(chain(*parts)), frequencies)._replace(places=[])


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
        tables = [unify.joined_loosely(tables)] if outline.is_loose else tables
        if not outline.is_raw:
            return replace(unify.joined(tables), traits=outline.traits)
        from gpu_mifs.inputs.delimited.reader import typed_cells

        return typed_cells(tables, reading, outline.traits)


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


def joined_labels(outline: Outline, *parts: Iterable[tuple[Any, Array | None]]) -> Dataset:
    """Returns the labels and weights that matrices came with, if any, beside a stand-in for the features."""
    chunks, weights = list(chain(*parts)), None
    if outline.has_weights:
        weights = np.concatenate([np.ones(len(labels)) if own is None else own for labels, own in chunks])
    target = unify.joined_labels([labels for labels, _ in chunks] or [None])
    return Dataset(np.broadcast_to(0, (outline.rows, 1)), target, origin=outline.origin, weights=weights)
