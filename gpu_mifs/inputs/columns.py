"""A table's columns as features: numbers, categories, and the parts of dates."""

from collections.abc import Container, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from gpu_mifs._helpers.arrays import Array, value_dtype
from gpu_mifs._helpers.arrow import is_list, is_text, null_mask, text_to_arrow, to_arrow, to_numpy
from gpu_mifs.errors import InputError

_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


@dataclass(frozen=True)
class Column:
    source: str  # the name of the table's column
    data: pa.ChunkedArray
    part: str | None = None  # of a date

    @property
    def name(self) -> str:
        return self.source if self.part is None else f"{self.source}_{self.part}"

    @property
    def is_number(self) -> bool:
        return self.part is not None or is_number(self.data.type)

    @property
    def dtype(self) -> np.dtype[Any]:
        """Of `numbers`."""
        kind = self.data.type
        if self.part is not None:
            return np.dtype(np.int32 if self.part == "year" else np.uint8)
        if types.is_integer(kind) or types.is_floating(kind):
            return value_dtype(to_numpy(pa.nulls(0, kind)).dtype)
        return np.dtype(np.float64)

    def numbers(self, out: Array | None = None) -> tuple[Array, Array | None]:
        """The values, and for integers the mask of any missing ones. A missing float is NaN."""
        out = np.empty(len(self.data), self.dtype) if out is None else out
        data = self.data if self.part is None else _local(self.data)
        missing = np.concatenate([null_mask(chunk) for chunk in data.chunks]) if data.null_count else None
        if self.part is not None:
            out[:] = _date_part(data, self.part, missing)
        elif len(data):
            np.concatenate([_plain_numbers(chunk) for chunk in data.chunks], out=out)
        if missing is None or out.dtype.kind != "f":
            return out, missing
        out[np.flatnonzero(missing)] = np.nan
        return out, None

    def missing(self) -> Array:
        nulls = pc.is_null(self.data if self.is_number else categories(self.data), nan_is_null=True)
        return to_numpy(nulls.cast(pa.uint8()).combine_chunks()).view(bool)

    def holds(self, values: pa.Array | pa.ChunkedArray) -> bool:
        """Whether these are this column's own values."""
        if self.part is not None or self.data.type != values.type or self.data[0] != values[0]:
            return False
        return bool(self.data.equals(pa.chunked_array(values if hasattr(values, "chunks") else [values])))

    def as_arrow(self) -> pa.ChunkedArray | pa.Array:
        if self.part is None:
            return self.data
        values, missing = self.numbers()
        return to_arrow(values.astype(np.int32), None if missing is None else ~missing)


def is_date(kind: pa.DataType) -> bool:
    return bool(types.is_date(kind) or types.is_timestamp(kind))


def is_number(kind: pa.DataType) -> bool:
    tests = (types.is_floating, types.is_integer, types.is_decimal, types.is_duration, types.is_time)
    return any(test(kind) for test in tests)


def plain_column(data: pa.ChunkedArray, what: str) -> pa.ChunkedArray:
    """Without the wrappers that Arrow's functions do not see through."""
    kind = data.type
    if isinstance(kind, pa.BaseExtensionType):
        return plain_column(
            pa.chunked_array([chunk.storage for chunk in data.chunks], kind.storage_type), what
        )
    if types.is_run_end_encoded(kind):
        return plain_column(pc.run_end_decode(data), what)
    if types.is_nested(kind) or types.is_interval(kind):
        mend = (
            "name it with text"
            if is_list(kind) and is_text(kind.value_type)
            else "split it into plain columns"
        )
        raise InputError(f"{what} holds {kind} values; leave it out with drop, or {mend}")
    if types.is_string_view(kind) or types.is_binary_view(kind):
        return data.cast(pa.large_string() if types.is_string_view(kind) else pa.large_binary())
    if getattr(kind, "tz", None):
        try:
            _local(data[:1])
        except pa.ArrowInvalid as error:
            raise InputError(f"{what} is in the unknown time zone {kind.tz!r}; convert it to UTC") from error
    if types.is_decimal(kind) and kind.scale == 0:
        try:
            return data.cast(pa.int64())
        except pa.ArrowInvalid:  # too large; it is read as floats
            pass
    return data


def table_features(table: pa.Table, date_parts: Sequence[str], coded: Container[str]) -> list[Column]:
    """The parts of dates come after all other columns. The numbers in the `coded` columns are categories."""
    columns = [
        Column(
            name,
            plain_column(
                data.dictionary_encode() if name in coded and is_number(data.type) else data,
                f"column {name!r}",
            ),
        )
        for name, data in zip(table.column_names, table.columns, strict=True)
    ]
    plain = [column for column in columns if not is_date(column.data.type)]
    dates = [column for column in columns if is_date(column.data.type)]
    parts = [Column(column.source, column.data, part) for column in dates for part in date_parts]
    taken = set(table.column_names)
    for column in parts:
        if column.name in taken:
            raise InputError(
                f"the {column.part} of {column.source!r} would be named {column.name!r}, which is taken; "
                "rename one"
            )
    return plain + parts


def categories(data: pa.ChunkedArray) -> pa.ChunkedArray:
    """A category column whose values are text, booleans or plain numbers, so that they can be saved."""
    if not types.is_dictionary(data.type):
        kind = data.type
        if types.is_string(kind) or types.is_large_string(kind) or types.is_boolean(kind):
            return data
        data = data.cast(pa.string()).dictionary_encode() if types.is_null(kind) else data.dictionary_encode()
    chunks = []
    for chunk in data.chunks:
        values = _saveable(chunk.dictionary)
        indices = chunk.indices.cast(pa.int32())
        if values.null_count:  # a null among the values is a missing row too
            encoded = values.dictionary_encode()
            indices, values = encoded.indices.take(indices), encoded.dictionary
        chunks.append(pa.DictionaryArray.from_arrays(indices, values, safe=False))
    return pa.chunked_array(chunks) if chunks else pa.chunked_array([], pa.string())


def _saveable(values: pa.Array) -> pa.Array:
    kind = values.type
    if types.is_string_view(kind):
        return values.cast(pa.large_string())
    if types.is_floating(kind):
        numbers = to_numpy(values).astype(np.float64) + 0.0  # -0.0 is 0
        return to_arrow(numbers, ~(np.isnan(numbers) | null_mask(values)))
    if (
        types.is_string(kind)
        or types.is_large_string(kind)
        or types.is_boolean(kind)
        or types.is_integer(kind)
    ):
        return values
    texts = [item.decode("latin-1") if isinstance(item, bytes) else str(item) for item in values.to_pylist()]
    return text_to_arrow(texts).take(to_arrow(np.arange(len(texts)), ~null_mask(values)))


def days_of(data: pa.ChunkedArray) -> pa.ChunkedArray:
    """Each date or timestamp's day, in its own time zone."""
    return _local(data).cast(pa.date32(), safe=False)


def _local(data: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.local_timestamp(data) if getattr(data.type, "tz", None) else data


def _plain_numbers(chunk: pa.Array) -> Array:
    if types.is_decimal(chunk.type):  # by way of text, which rounds correctly
        return to_numpy(chunk.cast(pa.string()).cast(pa.float64()))
    if types.is_duration(chunk.type) or types.is_time(chunk.type):
        return to_numpy(chunk) / _PER_SECOND[chunk.type.unit]
    return to_numpy(chunk)


def _date_part(data: pa.ChunkedArray, part: str, missing: Array | None) -> Array:
    ticks = np.concatenate([np.empty(0, np.int64), *map(to_numpy, data.chunks)])
    if missing is not None:
        ticks[np.flatnonzero(missing)] = ticks[missing.argmin()] * (not missing.all())
    per_day = 1 if types.is_date32(data.type) else 86_400 * _PER_SECOND[getattr(data.type, "unit", "ms")]
    if part == "hour":
        return ticks // max(per_day // 24, 1) % 24 * (per_day > 1)
    days = np.floor_divide(ticks, per_day, out=ticks) if per_day > 1 else ticks
    first, last = (days.min(), days.max()) if len(days) else (0, 0)
    if last - first >= len(days):
        return _part_of_days(days, part)
    # Days repeat, so the calendar is worked out once for each.
    return (
        _part_of_days(np.arange(first, last + 1), part)
        .astype(np.int32)
        .take(np.subtract(days, first, out=days))
    )


def _part_of_days(days: Array, part: str) -> Array:
    if part == "weekday":
        return (days + 3) % 7  # Monday is 0, and day 0 was a Thursday
    months = days.view("M8[D]").astype("M8[M]")
    if part == "day":
        return days - months.astype("M8[D]").view(np.int64) + 1
    return months.view(np.int64) // 12 + 1970 if part == "year" else months.view(np.int64) % 12 + 1
