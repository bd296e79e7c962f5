"""Parquet and Arrow (Feather) files. They give any of their columns at once, so a chunk is a whole file."""

import mmap
import re
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa

from gpu_mifs._helpers.memory import drop_pages, require_room
from gpu_mifs.errors import InputError, suggestion
from gpu_mifs.inputs.arrow_metadata import traits_in
from gpu_mifs.inputs.blocks import map_blocks
from gpu_mifs.inputs.chunks import Outline, TableChunk
from gpu_mifs.inputs.dataset import Dataset, Reading
from gpu_mifs.inputs.files import Files
from gpu_mifs.inputs.opening import naming_faults
from gpu_mifs.inputs.traits import Traits
from gpu_mifs.inputs.unify import joined

_UNNAMED_INDEX = re.compile(r"__index_level_\d+__")
_STREAM_START = b"\xff\xff\xff\xff"
_UNKNOWN_TEXT_BYTES = 32
_DOCUMENTS_SHARE = 16  # of a budget, for the documents that are read at once


def read(files: Files, reading: Reading) -> Dataset:
    return joined([chunk.load() for chunk in chunks(files, reading, 0)])


def chunks(files: Files, reading: Reading, budget: int) -> Iterator["TableFile"]:
    kind = ParquetFile if files.format == "Parquet" else ArrowFile
    return (kind(path, files.partitions(path), reading.columns) for path in files.paths)


def bytes_once_read(files: Files, reading: Reading) -> float | None:
    if files.format == "Arrow":
        return None
    outlines = (chunk.outline() for chunk in chunks(files, reading, 0))
    return 2 * sum(size + own.rows for own in outlines for size in own.column_bytes.values())


@dataclass(frozen=True)
class TableFile(TableChunk):
    path: Path
    partitions: Mapping[str, pa.Scalar]  # the columns that only the names of its folders hold
    columns: Sequence[str] | None  # the only ones that are wanted
    is_in_memory = False

    @abstractmethod
    def _schema(self) -> pa.Schema: ...

    @abstractmethod
    def _read(self, names: list[str] | None) -> pa.Table:
        """Reads some of the columns that the file stores, or all."""

    @abstractmethod
    def _varying_bytes(self, fields: list[pa.Field]) -> dict[str, float]:
        """Estimates the bytes of columns whose type does not fix their size."""

    @abstractmethod
    def _batches(self, name: str, budget: int) -> Iterator[pa.Array]:
        """Yields a stored column in parts."""

    def take(self, wanted: Sequence[str]) -> "TableFile":
        return replace(self, columns=wanted)

    def _stored(self, wanted: list[str] | None, others: Sequence[str]) -> pa.Table:
        """Reads the `wanted` columns, and adds those that the file keeps elsewhere and `others` lacks."""
        table = _with_named_index(self._read(wanted), others)
        for name, cell in self.partitions.items():
            if name not in (*table.column_names, *others):
                table = table.append_column(name, pa.repeat(cell, table.num_rows))
        return table

    def load(self) -> Dataset:
        with naming_faults(self.path):
            names, wanted = ([], set()) if self.columns is None else (self._schema().names, set(self.columns))
            unread = [name for name in names if name not in wanted]
            table = self._stored(
                None if self.columns is None else [name for name in names if name in wanted], unread
            )
        chosen = _chosen(table.column_names, self.columns, self.path, unread)
        traits = self._traits(table.schema, [*table.column_names, *unread], chosen)
        return Dataset(table.select(chosen).replace_schema_metadata(), origin=str(self.path), traits=traits)

    @staticmethod
    def _traits(schema: pa.Schema, names: Sequence[str], chosen: Sequence[str]) -> Traits:
        taken = set(chosen)
        unread = [name for name in names if name not in taken and not _UNNAMED_INDEX.fullmatch(name)]
        return replace(traits_in(schema), unread=unread)

    def outline(self) -> Outline:
        with naming_faults(self.path):
            schema = self._schema()
            stored = [field for field in schema if not _UNNAMED_INDEX.fullmatch(field.name)]
            added = self._stored([], [field.name for field in stored])
            chosen = _chosen(
                [field.name for field in stored] + added.column_names, self.columns, self.path, []
            )
            sizes = dict.fromkeys(chosen, 0.0)
            fields = [field for field in stored if field.name in sizes]
            sizes |= {name: added[name].nbytes for name in added.column_names if name in sizes}
            sizes |= {field.name: _fixed_bytes(field.type) * len(added) for field in fields}
            for name, size in self._varying_bytes(
                [own for own in fields if not pa.types.is_primitive(own.type)]
            ).items():
                sizes[name] += size
        self.__dict__.pop("_footer", None)  # the chunk may wait long, among thousands
        traits = self._traits(schema, [*schema.names, *added.column_names], chosen)
        return Outline(str(self.path), "table", len(added), sizes, traits=traits)

    def column_parts(self, column: str, budget: int) -> Iterator[Any]:
        with naming_faults(self.path):
            if column not in self._schema().names:
                yield from super().column_parts(column, budget)
                return
            for batch in self._batches(column, budget):
                yield pa.chunked_array([batch])


def _fixed_bytes(kind: pa.DataType) -> int:
    return max(kind.bit_width // 8, 1) if pa.types.is_primitive(kind) else 8


class ParquetFile(TableFile):
    def _opened(self, **options: Any) -> Any:
        from pyarrow import parquet

        # Reading ahead would hold the compressed bytes too, and gains nothing on a local file.
        return parquet.ParquetFile(
            self.path, metadata=self._footer, pre_buffer=False, page_checksum_verification=True, **options
        )

    @cached_property
    def _footer(self) -> Any:
        from pyarrow import parquet

        return parquet.read_metadata(self.path)

    def _schema(self) -> pa.Schema:
        with self._opened() as file:
            return file.schema_arrow

    def _read(self, names: list[str] | None) -> pa.Table:
        def read_group(number: int) -> pa.Table:
            with self._opened() as file:
                return file.read_row_group(number, names, use_threads=False)

        with self._opened() as file:
            fields = [
                own
                for own in file.schema_arrow
                if own.type.num_fields and (names is None or own.name in names)
            ]
            # Arrow gives each column one thread, and a column of vectors is most of its file.
            if file.num_row_groups < 2 or not traits_in(pa.schema(fields)).vectors:
                return file.read(names)
            return pa.concat_tables(map_blocks(read_group, range(file.num_row_groups)))

    def _varying_bytes(self, fields: list[pa.Field]) -> dict[str, float]:
        footer, sizes = self._footer, {field.name: 0.0 for field in fields}
        for place in range(footer.num_columns if sizes else 0):
            path = footer.schema.column(place).path
            if (name := path if path in sizes else path.partition(".")[0]) in sizes:
                for group in map(footer.row_group, range(footer.num_row_groups)):
                    # A dictionary makes text small in the file, so its extreme values stand for its length.
                    chunk = group.column(place)
                    ends = (chunk.statistics.min_raw, chunk.statistics.max_raw) if chunk.is_stats_set else ()
                    usual = _UNKNOWN_TEXT_BYTES if chunk.physical_type == "BYTE_ARRAY" else 8
                    longest = max((len(end) for end in ends if isinstance(end, bytes)), default=usual)
                    sizes[name] += max(chunk.total_uncompressed_size, longest * chunk.num_values)
        return sizes

    def _batches(self, name: str, budget: int) -> Iterator[pa.Array]:
        size = self._varying_bytes([self._schema().field(name)])[name]
        rows = max(int(self._footer.num_rows * budget / _DOCUMENTS_SHARE / max(size, 1)), 1)
        with self._opened(buffer_size=2**20) as file:
            for batch in file.iter_batches(min(rows, 2**20), columns=[name], use_threads=False):
                yield batch.column(0)


class ArrowFile(TableFile):
    def _opened(self, source: Any, names: list[str] | None = None) -> Any:
        """Opens the file or stream for some columns, or for the first if none is named."""
        is_stream = source.read_at(len(_STREAM_START), 0) == _STREAM_START
        wanted = set(names or ())
        places = (
            []
            if names is None
            else [n for n, name in enumerate(self._schema().names) if name in wanted] or [0]
        )
        options = pa.ipc.IpcReadOptions(included_fields=places, use_threads=len(places) != 1)
        return (pa.ipc.open_stream if is_stream else pa.ipc.open_file)(source, options=options)

    def _schema(self) -> pa.Schema:
        return self._opened(pa.memory_map(str(self.path))).schema

    def _read(self, names: list[str] | None) -> pa.Table:
        if names == []:
            batches = (batch.select([]) for batch, _ in self._record_batches([]))
            return pa.Table.from_batches(batches, pa.schema([], self._schema().metadata))
        table = self._opened(pa.memory_map(str(self.path)), names).read_all()
        table.validate(full=True)  # the buffers are used as they lie, so a damaged offset could crash
        return table

    def _record_batches(self, names: list[str]) -> Iterator[tuple[pa.RecordBatch, mmap.mmap]]:
        """Yields each batch, with the mapping of the file, whose pages count as used memory until dropped."""
        with self.path.open("rb") as file:
            mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        reader = self._opened(pa.BufferReader(mapping), names)
        is_file = hasattr(reader, "get_batch")
        for batch in map(reader.get_batch, range(reader.num_record_batches)) if is_file else reader:
            batch.validate()
            yield batch, mapping
            drop_pages(mapping)

    def _varying_bytes(self, fields: list[pa.Field]) -> dict[str, float]:
        return {
            own.name: sum(batch.nbytes for batch, _ in self._record_batches([own.name])) for own in fields
        }

    def _batches(self, name: str, budget: int) -> Iterator[pa.Array]:
        before, mend = pa.total_allocated_bytes(), "save it uncompressed or in smaller batches"
        for batch, mapping in self._record_batches([name]):
            unpacked = min(pa.total_allocated_bytes() - before, batch.nbytes)
            require_room(2 * unpacked, budget, f"the values of {name!r} in one batch of {self.path}", mend)
            rows = max(len(batch) * budget // _DOCUMENTS_SHARE // max(batch.nbytes, 1), 1)
            for start in range(0, len(batch), rows):
                part = batch.column(0).slice(start, rows)
                part.validate(full=True)
                yield part
                drop_pages(mapping)


def _with_named_index(table: pa.Table, unread: Sequence[str]) -> pa.Table:
    """Drops a pandas index that has no name, and spells out a named one that is stored only as a range."""
    for index in (table.schema.pandas_metadata or {}).get("index_columns", []):
        if isinstance(index, dict) and index["name"] not in (None, *table.column_names, *unread):
            values = range(index["start"], index["stop"], index["step"])
            if len(values) == table.num_rows:  # a slice of a table keeps the range of the whole
                table = table.append_column(str(index["name"]), pa.array(values, pa.int64()))
    unnamed = [name for name in table.column_names if _UNNAMED_INDEX.fullmatch(name)]
    return table.drop_columns(unnamed)


def _chosen(names: list[str], columns: Sequence[str] | None, path: Path, unread: Sequence[str]) -> list[str]:
    """Returns `columns`, or all `names`, once it is sure that the file has each just once."""
    counts = Counter(names)
    for name in counts if columns is None else columns:
        if name not in counts:
            raise InputError(f"{path} has no column {name!r}; {suggestion(name, [*counts, *unread])}")
        if counts[name] > 1:
            raise InputError(f"{path} has {counts[name]} columns named {name!r}; rename all but one")
    return names if columns is None else list(dict.fromkeys(columns))
