"""The features and the target that several shards make together."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from gpu_mifs._helpers.arrays import Array
from gpu_mifs.engine import Job
from gpu_mifs.errors import InputError
from gpu_mifs.inputs.containers import as_column
from gpu_mifs.inputs.dataset import Dataset
from gpu_mifs.inputs.source import Schema, Source, checked_rows, given_names, with_target
from gpu_mifs.split import row_tasks as tasks
from gpu_mifs.split.parts import Work


def whole_source(
    y: Any, names: list[str], summaries: list[tasks.Summary], work: Work, job: Job
) -> tuple[Source, list[Array | None]]:
    """The source that the shards make together, with no entries, and where each one's features lie in it."""
    rows = checked_rows(sum(len(summary.incomplete) for summary in summaries))
    options, first = work.options, summaries[0]
    schema, columns = first.schema, list[Array | None]([None] * len(summaries))
    if first.schema.kind in ("ids", "text"):
        schema, columns = _united(summaries, options.min_df)
    for name, summary in zip(names, summaries, strict=True):
        widths = len(summary.schema.names), len(first.schema.names)
        if (columns[0] is None and widths[0] != widths[1]) or (summary.target is None) != (
            first.target is None
        ):
            raise InputError(
                f"{name} differs from {names[0]} in its features or labels; shards must be alike"
            )
    if not len(schema.names):
        raise InputError("X has 0 features; give at least one")
    if options.names is not None:
        schema = Schema("table", given_names(options.names, len(schema.names)))
    empty = sparse.csr_array(
        (1, len(schema.names)), dtype=np.result_type(*(summary.dtype for summary in summaries))
    )
    dataset = Dataset(empty, _joined([summary.target for summary in summaries]) if y is None else None)
    target = with_target(dataset, y, rows, options, job.needs_target).target
    return Source(empty, target, schema, rows), columns


def _united(summaries: list[tasks.Summary], min_df: int) -> tuple[Schema, list[Array | None]]:
    """Each shard has only the ids or words that occur in it."""
    from gpu_mifs.inputs.svmlight import IdNames

    own = [getattr(summary.schema.names, "ids", summary.schema.names) for summary in summaries]
    if summaries[0].schema.kind == "ids":
        ids = np.unique(np.concatenate(own))
        return Schema("ids", IdNames(ids)), [np.searchsorted(ids, names) for names in own]
    index_of = {word: index for index, word in enumerate(sorted(set().union(*own)))}
    columns = [np.array([index_of[word] for word in words], np.int64) for words in own]
    frequent = added_up([summary.holders for summary in summaries], columns, len(index_of)) >= min_df
    if not frequent.any():
        raise InputError(f"no word is in {min_df} documents; lower min_df")
    renumbered = np.where(frequent, np.cumsum(frequent) - 1, -1)
    words = [word for word, kept in zip(index_of, frequent.tolist(), strict=True) if kept]
    return Schema("text", words), [renumbered[places] for places in columns]


def differ_in_type(targets: list[Any]) -> bool:
    """Whether columns that were each typed alone disagree, as the labels `1` and `spam` do."""
    return len({own.type for own in targets if own.null_count < len(own)}) > 1


def _joined(targets: list[Any]) -> Any:
    if targets[0] is None or len(targets) == 1:
        return targets[0]
    if all(isinstance(target, np.ndarray) for target in targets):
        return np.concatenate(targets)
    import pyarrow as pa

    from gpu_mifs.inputs.columns import days_of, is_date

    # Each file's type was worked out alone: one with no label has an arbitrary type, and dates are days.
    targets = [
        pa.nulls(len(own)) if own.null_count == len(own) else days_of(own) if is_date(own.type) else own
        for own in (as_column(target, "y") for target in targets)
    ]
    try:
        return pa.concat_tables(
            [pa.table([target], ["y"]) for target in targets], promote_options="permissive"
        )["y"]
    except pa.ArrowException as error:
        raise InputError(f"the shards' targets differ in type ({error}); give them one type") from error


def added_up(counts: Sequence[Array], columns: Sequence[Array | None], features: int) -> Array:
    total = np.zeros(features + 1, np.int64)  # the last is for features that are dropped
    for own, places in zip(counts, columns, strict=True):
        total[slice(-1) if places is None else places] += own
    return total[:-1]
