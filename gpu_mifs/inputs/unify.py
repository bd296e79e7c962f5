"""Makes one data set of several shards or chunks: of their columns, types, labels, ids and words."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gpu_mifs._helpers.arrays import Array, offsets_of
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
    require_same_columns(other.origin, other.column_bytes, first.origin, first.column_bytes)
    if (other.width, other.labels) != (first.width, first.labels):
        found, expected = (f"{own.width:,} features and {own.labels} labels" for own in (other, first))
        raise InputError(
            f"{other.origin} has {found}, but {first.origin} has {expected}; shards must be alike"
        )
    marks = first.decimal_marks
    return replace(
        first,
        rows=first.rows + other.rows,
        column_bytes={name: size + other.column_bytes[name] for name, size in first.column_bytes.items()},
        dtype=None if first.dtype is None else np.result_type(first.dtype, other.dtype),
        is_dense=first.is_dense or other.is_dense,
        is_sparse=first.is_sparse or other.is_sparse,
        chunks=first.chunks + other.chunks,
        decimal_marks=None if marks is None else marks.union(other.decimal_marks or ()),
        empty_columns=first.empty_columns & other.empty_columns,
    )


def joined(shards: Sequence[Dataset]) -> Dataset:
    """Joins tables, or matrices and their labels, by rows. Types widen, as integers do to floats."""
    if len(shards) == 1:
        return shards[0]
    if hasattr(shards[0].features, "column_names"):
        return Dataset(_joined_tables(shards))
    for shard in shards:
        added_outlines(Outline.of(shards[0]), Outline.of(shard))
    matrices, target = [shard.features for shard in shards], joined_labels([shard.target for shard in shards])
    if all(isinstance(matrix, np.ndarray) for matrix in matrices):
        return Dataset(np.concatenate(matrices), target)
    from scipy import sparse

    return Dataset(sparse.vstack([sparse.csr_array(matrix) for matrix in matrices], format="csr"), target)


def joined_labels(parts: Sequence[Array]) -> Array | None:
    return None if parts[0] is None else np.concatenate(parts)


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


class Vocabulary(NamedTuple):
    """The words or ids of several parts of an input."""

    keys: Any  # an Arrow array, in ascending order
    holders: Array  # the rows that hold each key
    most_holders: int  # of any key, even one that was left out
    places: list[Array]  # for each part, where each of its own keys stands in `keys`, or -1


def united(parts: Sequence[tuple[Any, Array]], least_holders: int) -> Vocabulary:
    """Unites the keys of several parts, and keeps those that enough rows hold.

    Each part is an Arrow array of distinct keys, and the number of its rows that hold each.
    """
    import pyarrow as pa
    import pyarrow.compute as pc

    from gpu_mifs._helpers.arrow import to_arrow, to_numpy

    merged = pa.concat_arrays([keys for keys, _ in parts]).dictionary_encode()
    keys, numbers = merged.dictionary, to_numpy(merged.indices)
    holders = np.bincount(numbers, np.concatenate([own for _, own in parts]), len(keys)).astype(np.int64)
    kept = np.flatnonzero(holders >= least_holders)
    # UTF-8 bytes sort as their code points do, which is Python's order for strings.
    kept = kept[to_numpy(pc.sort_indices(keys.take(to_arrow(kept))))]
    place = np.full(len(keys), -1, np.int32)
    place[kept] = np.arange(len(kept))
    places = np.split(place[numbers], offsets_of([len(own) for _, own in parts])[1:-1])
    return Vocabulary(keys.take(to_arrow(kept)), holders[kept], int(holders.max(initial=0)), places)


def require_words(most_holders: int, min_df: int) -> None:
    if not most_holders:
        raise InputError("no document holds a word of two or more letters or digits; check the text column")
    if most_holders < min_df:
        raise InputError(f"no word is in {min_df} documents; lower min_df to {most_holders} or less")
