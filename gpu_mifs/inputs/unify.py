"""Makes one data set of several shards or chunks: of their columns, types, labels, ids and words."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import reduce
from operator import or_
from typing import Any, NamedTuple

import numpy as np

from gpu_mifs._helpers.arrays import Array, numbered, offsets_of
from gpu_mifs.errors import InputError
from gpu_mifs.inputs.chunks import Outline
from gpu_mifs.inputs.dataset import Dataset


def require_same_columns(
    origin: Any, columns: Iterable[str], first_origin: Any, first: Iterable[str]
) -> None:
    if odd := sorted(set(columns).symmetric_difference(first)):
        raise InputError(
            f"{origin} and {first_origin} have different columns: only one has {odd[0]!r}; "
            "give all shards the same columns"
        )


def added_outlines(first: Outline, other: Outline) -> Outline:
    """Returns the outline of two parts of an input together, or refuses them if they are not alike."""
    if first.is_raw or not first.is_loose:
        require_same_columns(other.origin, other.column_bytes, first.origin, first.column_bytes)
    if (other.width, other.labels) != (first.width, first.labels):
        found, expected = (f"{own.width:,} features and {own.labels} labels" for own in (other, first))
        raise InputError(
            f"{other.origin} has {found}, but {first.origin} has {expected}; shards must be alike"
        )
    sizes = first.column_bytes, other.column_bytes
    return replace(
        first,
        rows=first.rows + other.rows,
        column_bytes={
            name: sizes[0].get(name, 0) + sizes[1].get(name, 0) for name in {**sizes[0], **sizes[1]}
        },
        dtype=None if first.dtype is None else np.result_type(first.dtype, other.dtype),
        is_dense=first.is_dense or other.is_dense,
        is_sparse=first.is_sparse or other.is_sparse,
        has_weights=first.has_weights or other.has_weights,
        chunks=first.chunks + other.chunks,
        traits=first.traits | other.traits,
        empty_columns=first.empty_columns & other.empty_columns,
    )


def joined(shards: Sequence[Dataset]) -> Dataset:
    """Joins tables, or matrices and their labels, by rows. Types widen, as integers do to floats."""
    if len(shards) == 1:
        return shards[0]
    if hasattr(shards[0].features, "column_names"):
        return Dataset(_joined_tables(shards), traits=reduce(or_, (shard.traits for shard in shards)))
    for shard in shards:
        added_outlines(Outline.of(shards[0]), Outline.of(shard))
    matrices, target = [shard.features for shard in shards], joined_labels([shard.target for shard in shards])
    if all(isinstance(matrix, np.ndarray) for matrix in matrices):
        return Dataset(np.concatenate(matrices), target)
    from scipy import sparse

    return Dataset(sparse.vstack([sparse.csr_array(matrix) for matrix in matrices], format="csr"), target)


def joined_labels(parts: Sequence[Any]) -> Any:
    """Joins arrays of labels. If any is an Arrow array with a list for each row, so is the result."""
    if parts[0] is None or all(isinstance(part, np.ndarray) for part in parts):
        return None if parts[0] is None else np.concatenate(parts)
    import pyarrow as pa

    from gpu_mifs._helpers.arrow import to_arrow

    def as_lists(labels: Array) -> Any:
        return pa.LargeListArray.from_arrays(to_arrow(np.arange(len(labels) + 1)), to_arrow(labels * 1.0))

    return pa.chunked_array([as_lists(part) if isinstance(part, np.ndarray) else part for part in parts])


def joined_loosely(shards: Sequence[Dataset]) -> Dataset:
    """Joins tables that may lack some columns. A column whose types do not widen to one becomes text."""
    import pyarrow as pa

    from gpu_mifs.inputs.cells.arrays import as_text

    tables, columns = [shard.features for shard in shards], {}
    held = [dict(zip(table.column_names, table.columns, strict=True)) for table in tables]
    for name in dict.fromkeys(name for own in held for name in own):
        parts = [own.get(name, pa.nulls(len(table))) for own, table in zip(held, tables, strict=True)]
        try:
            whole = pa.concat_tables(
                [pa.table([part], [name]) for part in parts], promote_options="permissive"
            )
        except pa.ArrowException:
            whole = pa.concat_tables([pa.table([as_text(part, name)], [name]) for part in parts])
        columns[name] = whole.column(0)
    table = pa.Table.from_arrays(list(columns.values()), list(columns))
    return Dataset(table, origin=shards[0].origin, traits=reduce(or_, (shard.traits for shard in shards)))


def _joined_tables(shards: Sequence[Dataset]) -> Any:
    import pyarrow as pa

    first, schema = shards[0].origin, shards[0].features.schema
    try:
        for shard in shards[1:]:
            if not shard.features.schema.equals(schema):
                require_same_columns(shard.origin, shard.features.column_names, first, schema.names)
                schema = pa.unify_schemas([schema, shard.features.schema], promote_options="permissive")
        return pa.concat_tables([shard.features for shard in shards], promote_options="permissive")
    except pa.ArrowException as error:
        raise InputError(
            f"{shard.origin} does not match {first} ({error}); give a column the same type in all shards"
        ) from error


class Frequencies(NamedTuple):
    """The fewest and the most rows that a word may be in. A float is a share, and None no limit."""

    least: int | float
    most: int | float | None

    def among(self, rows: int) -> "Frequencies":
        """Returns the same bounds with a share of so many `rows` as a count."""
        least = math.ceil(self.least * rows) if isinstance(self.least, float) else self.least
        return Frequencies(least, int(self.most * rows) if isinstance(self.most, float) else self.most)

    def require_words(self, words: int, most_holders: int) -> None:
        if not most_holders:
            raise InputError(
                "no document holds a word; check the text column, and any token_pattern or stop_words"
            )
        if most_holders < self.least:
            raise InputError(f"no word is in {self.least} documents; lower min_df to {most_holders} or less")
        if not words:
            raise InputError("every word is too rare or too frequent; lower min_df, or raise max_df")


class Vocabulary(NamedTuple):
    """The words or ids of several parts of an input."""

    keys: Any  # in ascending order
    holders: Array  # the rows that hold each key
    most_holders: int  # of any key, even one that was left out
    places: list[Array]  # for each part, where each of its own keys stands in `keys`, or -1


def united(parts: Sequence[tuple[Any, Array]], frequencies: Frequencies) -> Vocabulary:
    """Unites the keys of several parts, and keeps those within `frequencies`, which must be counts.

    Each part is an Arrow or NumPy array of distinct keys, and the number of its rows that hold each.
    """
    import pyarrow as pa
    import pyarrow.compute as pc

    from gpu_mifs._helpers.arrow import to_arrow, to_numpy

    are_numbers = isinstance(parts[0][0], np.ndarray)
    if are_numbers:
        keys, numbers = numbered(np.concatenate([keys for keys, _ in parts]))
    else:
        merged = pa.concat_arrays([keys for keys, _ in parts]).dictionary_encode()
        keys, numbers = merged.dictionary, to_numpy(merged.indices)
    holders = np.bincount(numbers, np.concatenate([own for _, own in parts]), len(keys)).astype(np.int64)
    most = np.inf if frequencies.most is None else frequencies.most
    kept = np.flatnonzero((holders >= frequencies.least) & (holders <= most))
    if not are_numbers:  # UTF-8 bytes sort as their code points do, which is Python's order for strings
        kept = kept[to_numpy(pc.sort_indices(keys.take(to_arrow(kept))))]
    place = np.full(len(keys), -1, np.int32)
    place[kept] = np.arange(len(kept))
    places = np.split(place[numbers], offsets_of([len(own) for _, own in parts])[1:-1])
    keys = keys[kept] if are_numbers else keys.take(to_arrow(kept))
    return Vocabulary(keys, holders[kept], int(holders.max(initial=0)), places)
