"""Cuts an input that is in memory already, where its codes would not fit the back end."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gpu_mifs._helpers.arrays import is_sparse
from gpu_mifs.inputs.names import IndexNames
from gpu_mifs.inputs.source import Schema, Source
from gpu_mifs.split.parts import Tall, Wide, blank_rows


def divided(source: Source) -> Wide | Tall:
    features = source.features
    if is_sparse(features):
        return Tall([("X", lambda: source, 16 * source.values)], None)
    # Nothing is loaded, so a column costs little more than its codes.
    widths = np.ones(len(source.schema.names))
    named = None if source.schema.kind == "matrix" else source.schema.names
    return Wide(
        widths,
        source.rows,
        lambda batch: partial(_columns, source, batch),
        partial(blank_rows, source.rows),
        source.target,
        named,
        is_matrix=not isinstance(features, list),
    )


def _columns(source: Source, batch: slice) -> Any:
    if not isinstance(source.features, list):
        return Source(
            source.features[:, batch],
            None,
            Schema("matrix", IndexNames(batch.stop - batch.start)),
            source.rows,
        )
    names = source.schema.names[batch]
    dates = {name: source.schema.dates[name] for name in names if name in source.schema.dates}
    return replace(source, features=source.features[batch], target=None, schema=Schema("table", names, dates))
