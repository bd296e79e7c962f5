"""Cuts a Dask array or frame into parts, which the workers compute and keep."""

import operator
from typing import Any

import numpy as np

from gpu_mifs._helpers.arrays import is_sparse
from gpu_mifs.errors import InputError, OptionError
from gpu_mifs.inputs.containers import library_of
from gpu_mifs.inputs.names import require_unique
from gpu_mifs.inputs.source import require_same_order
from gpu_mifs.options import Options
from gpu_mifs.split import shard_sources
from gpu_mifs.split.computed_once import computed_once
from gpu_mifs.split.files import features_beside
from gpu_mifs.split.parts import Tall, Wide

FRAME_BYTES = 16  # for a cell of a frame, whose text has no known length


def collection_parts(X: Any, y: Any, options: Options, client: Any) -> Wide | Tall:
    if X.ndim != 2:
        raise InputError(f"X must be rows by features, but it has {X.ndim} dimension; reshape it")
    is_frame = hasattr(X, "columns")
    if options.text is not None and not is_frame:
        raise OptionError("text names a column of a frame, but X is an array; leave it out")
    if is_frame and options.text is None:
        label_of = {str(label): label for label in X.columns}
        require_unique([str(label) for label in X.columns])
        labels = [label_of[name] for name in features_beside(list(label_of), y, options)]
        target = [label_of[y]] if isinstance(y, str) else []
        X, y = _lined_up(client, X[target + labels], y)
        first, widths = client.compute(X[target + labels[:1]]), np.full(len(labels), FRAME_BYTES)
        return Wide(widths, None, lambda batch: client.compute(X[labels[batch]]), first, _sent(client, y))
    X, y = _lined_up(client, X, y)
    if is_frame or is_sparse(X._meta):
        return _row_shards(X, y, options, client)
    if np.isnan(X.shape[1]):
        X = X.compute_chunk_sizes()
    widths, first = np.full(X.shape[1], X.dtype.itemsize), client.compute(X[:, :1])
    return Wide(
        widths, None, lambda batch: client.compute(X[:, batch]), first, _sent(client, y), is_matrix=True
    )


def _lined_up(client: Any, X: Any, y: Any) -> tuple[Any, Any]:
    """Fixes the order of the rows. A series `y` is refused if its index is that of `X` in another order."""
    X, y = computed_once(client, X, y)
    if hasattr(X, "columns") and library_of(y) in ("dask", "pandas") and hasattr(y, "index"):
        index = client.compute(X.map_partitions(operator.getitem, []))
        client.submit(require_same_order, index, _sent(client, y), pure=False).result()
    return X, y


def _sent(client: Any, y: Any) -> Any:
    """The target as a task's argument: a future for a Dask collection, and anything else as it is."""
    return client.compute(y) if library_of(y) == "dask" else y


def _row_shards(X: Any, y: Any, options: Options, client: Any) -> Tall:
    column = y if isinstance(y, str) else None
    pieces = X.to_delayed() if options.text is not None else X.rechunk({1: -1}).to_delayed().ravel().tolist()
    sources = [
        client.submit(shard_sources.of_container, piece, column, options, pure=False)
        for piece in client.compute(pieces)
    ]
    classes = client.compute(y).result() if library_of(y) == "dask" else y
    return Tall(
        [(f"block {number} of X", source, 0) for number, source in enumerate(sources)],
        None if column else classes,
    )
