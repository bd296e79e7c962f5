"""JSON Lines, and JSON files that hold a list of rows. Nested objects become columns such as `user.age`."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from gpu_mifs._helpers.arrays import Array
from gpu_mifs._helpers.memory import require_room
from gpu_mifs.errors import InputError
from gpu_mifs.inputs.arrow_metadata import traits_in
from gpu_mifs.inputs.cells.numbers import EXACT_FLOAT_LIMIT
from gpu_mifs.inputs.chunks import Outline, TableChunk
from gpu_mifs.inputs.dataset import Dataset, Reading
from gpu_mifs.inputs.delimited import source
from gpu_mifs.inputs.encoding import encoding_of, open_utf8
from gpu_mifs.inputs.files import Files, size_of
from gpu_mifs.inputs.names import require_columns
from gpu_mifs.inputs.opening import line_blocks, naming_faults, open_text
from gpu_mifs.inputs.traits import Traits
from gpu_mifs.inputs.unify import joined_loosely

_BYTES_PER_BYTE, _LIST_BYTES_PER_BYTE = 4, 12  # at the peak of parsing lines, and a list
_TRIAL_BYTES, _LEAST_BLOCK_BYTES, _MOST_BLOCK_BYTES = 2**16, 2**12, 2**27
_LEAST_THREADED_BYTES = 2**23
# How pandas starts a table by columns, by index, split or with a schema, and how services wrap their rows.
_WRAPPED = r'\{\s*("[^"]*"\s*:\s*(\{\s*"(0|fields)"|\[\s*\{)|"0"\s*:\s*\{|"columns"\s*:\s*\[)'


@dataclass(frozen=True)
class JsonRows(TableChunk):
    """The rows lie in one Arrow stream. Held as a table, thousands of chunks would fill the memory limit."""

    stream: Array
    origin: str
    traits: Traits

    @classmethod
    def of(cls, dataset: Dataset) -> "JsonRows":
        with pa.ipc.new_stream(sink := pa.BufferOutputStream(), dataset.features.schema) as writer:
            writer.write_table(dataset.features.combine_chunks())
        return cls(np.frombuffer(sink.getvalue().to_pybytes(), np.uint8), dataset.origin, dataset.traits)

    def load(self) -> Dataset:
        table = pa.ipc.open_stream(pa.py_buffer(self.stream)).read_all()
        return Dataset(table, origin=self.origin, traits=self.traits)

    def outline(self) -> Outline:
        return replace(Outline.of(self.load()), is_loose=True)

    def take(self, wanted: Sequence[str]) -> "JsonRows":
        """A key that none of these rows has is a column of nulls."""
        table = (whole := self.load()).features
        held = set(table.column_names)
        columns = [table[name] if name in held else pa.nulls(len(table)) for name in wanted]
        return JsonRows.of(replace(whole, features=pa.Table.from_arrays(columns, list(wanted))))


def read(files: Files, reading: Reading) -> Dataset:
    parts = [part for path in files.paths for part in _parts(path, reading, None)]
    if not any(len(part.features) for part in parts):
        raise InputError(f"{files.paths[0]} has no rows")
    whole = joined_loosely(parts)
    if reading.columns is None:
        return whole
    require_columns(names := whole.features.column_names, reading.columns)
    unread = [name for name in names if name not in reading.columns]
    return replace(
        whole,
        features=whole.features.select(list(reading.columns)),
        traits=whole.traits | Traits(unread=unread),
    )


def chunks(files: Files, reading: Reading, budget: int) -> Iterator[JsonRows]:
    for path in files.paths:
        yield from map(JsonRows.of, _parts(path, reading, budget))


def bytes_once_read(files: Files, reading: Reading) -> float | None:
    is_list = files.paths[0].suffix.lower() == ".json"
    return (size := files.plain_size()) and size * (_LIST_BYTES_PER_BYTE if is_list else _BYTES_PER_BYTE)


def _parts(path: Path, reading: Reading, budget: int | None) -> Iterator[Dataset]:
    traits = encoding_of(path, reading)
    for table in _tables(path, traits.encoding, budget):
        if len(set(table.column_names)) < table.num_columns:
            name = max(table.column_names, key=table.column_names.count)
            raise InputError(f"{path} has {name!r} both as a key and as a nested one; rename either")
        yield Dataset(table, origin=str(path), traits=traits | traits_in(table.schema))


def _tables(path: Path, encoding: str | None, budget: int | None) -> Iterator[pa.Table]:
    with naming_faults(path):
        with open_text(path, encoding) as file:
            start = file.read(_TRIAL_BYTES).strip()
        if path.suffix.lower() == ".json" and "\n" not in start and re.match(_WRAPPED, start):
            raise InputError(
                f"{path} is one object; save a list of rows, as with orient='records', or name it .jsonl"
            )
        if start.startswith("["):
            require_room(
                _LIST_BYTES_PER_BYTE * size_of(path), budget, f"the rows of {path}", "save JSON Lines"
            )
            with open_utf8(path, encoding) as file:
                yield _from_objects(json.loads(file.read()), path)
        elif budget is None:
            yield _from_lines(source.load(path, encoding), path, 1)
        else:
            size = min(max(budget // 4 // _LIST_BYTES_PER_BYTE, _LEAST_BLOCK_BYTES), _MOST_BLOCK_BYTES)
            for line, block in line_blocks(path, size, encoding, "strict"):
                yield _from_lines(block, path, line)


def _from_lines(block: source.Bytes, path: Path, first_line: int) -> pa.Table:
    """Arrow parses them if each key has one type. Otherwise Python does, which also names a bad line."""
    with suppress(pa.ArrowException):
        start = block[: block.find(b"\n", _TRIAL_BYTES) + 1 or None]
        # Arrow would make timestamps of some text, which must stay as it is written.
        guessed = _parsed(start, None).schema
        table = _parsed(block, _with_text_for_times(guessed))
        if (schema := _with_text_for_times(table.schema)) != table.schema and len(schema):
            table = _parsed(block, schema)
        table = _flattened(table)
        if not any(map(_may_be_rounded, table.columns)):
            table.validate(full=True)
            return table
    rows = []
    for number, line in enumerate(str(block, "utf-8-sig").split("\n"), first_line):
        try:
            rows += [json.loads(line)] if line.strip() else []
        except json.JSONDecodeError as error:
            reason = error.msg.removesuffix(" at").removesuffix(" starting")
            raise InputError(f"{path}, line {number}: {reason}; write one JSON object a line") from None
    return _from_objects(rows, path)


def _parsed(block: source.Bytes, schema: pa.Schema | None) -> pa.Table:
    known = pyarrow.json.ParseOptions(explicit_schema=schema) if schema else None
    # Each thread keeps tens of megabytes, which a memory limit that makes blocks so small cannot spare.
    threads = pyarrow.json.ReadOptions(use_threads=len(block) >= _LEAST_THREADED_BYTES)
    return pyarrow.json.read_json(pa.BufferReader(block), threads, known)


def _with_text_for_times(schema: pa.Schema) -> pa.Schema:
    """Returns the schema with text in place of each timestamp, or an empty one if it has none."""

    def changed(field: pa.Field) -> pa.Field:
        if pa.types.is_struct(field.type):
            return field.with_type(pa.struct(map(changed, field.type)))
        if pa.types.is_list(field.type):
            return field.with_type(pa.list_(changed(field.type.value_field)))
        return field.with_type(pa.string()) if pa.types.is_timestamp(field.type) else field

    result = pa.schema(map(changed, schema))
    return pa.schema([]) if result == schema else result


def _may_be_rounded(column: pa.ChunkedArray) -> bool:
    """Whether Arrow may have read integers past 64 bits, or long ones among fractions, as floats."""
    return column.type == pa.float64() and EXACT_FLOAT_LIMIT <= (pc.max(pc.abs(column)).as_py() or 0) < 1e40


def _flattened(table: pa.Table) -> pa.Table:
    while any(map(pa.types.is_struct, table.schema.types)):
        table = table.flatten()
    return table


def _from_objects(rows: list[Any], path: Path) -> pa.Table:
    if odd := [row for row in rows if not isinstance(row, dict)]:
        raise InputError(f"{path} holds {json.dumps(odd[0])[:40]} as a row; give each row as an object")
    columns = list(_columns(rows, ""))
    return pa.Table.from_arrays([values for _, values in columns], [name for name, _ in columns])


def _columns(rows: list[dict[str, Any]], prefix: str) -> Iterator[tuple[str, pa.Array]]:
    for key in dict.fromkeys(key for row in rows for key in row):
        values = [row.get(key) for row in rows]
        kinds = set(map(type, values)) - {type(None)}
        if kinds == {dict}:
            yield from _columns([value or {} for value in values], f"{prefix}{key}.")
            continue
        with suppress(pa.ArrowException, OverflowError):
            if len(kinds) <= 1 or kinds == {int, float}:
                yield prefix + key, pa.array(values)
                continue
        texts = [value if isinstance(value, str | None) else json.dumps(value) for value in values]
        yield prefix + key, pa.array(texts, pa.string())
