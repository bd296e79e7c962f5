"""Rebuilds a CuPy sparse matrix from its raw arrays.

CuPy's own conversions go through cuSPARSE, which refuses booleans and can drop negative values and NaN.
"""

from typing import Any

import numpy as np

from gpu_mifs._helpers.arrays import Array, is_zero, owners_of, ranges


def rebuilt(matrix: Any, layout: str, rows: Array | None = None, columns: Array | None = None) -> Any:
    """A copy as "csr", "csc" or "coo", with repeats added up and zeros dropped.

    `rows` and `columns` list those to keep, each once, in their new order. None keeps all.
    """
    import cupy
    import cupyx.scipy.sparse

    *indices, values = _entries(cupy, matrix)
    shape = list(matrix.shape)
    for axis, chosen in enumerate((rows, columns)):
        if chosen is not None:
            place = np.full(shape[axis], -1)
            place[chosen], shape[axis] = np.arange(len(chosen)), len(chosen)
            indices[axis] = cupy.asarray(place)[indices[axis]]
            kept = cupy.flatnonzero(indices[axis] >= 0)
            indices, values = [own[kept] for own in indices], values[kept]

    major, minor = (1, 0) if layout == "csc" else (0, 1)
    keys, values = _merged(cupy, indices[major].astype(np.int64) * shape[minor] + indices[minor], values)
    kept = cupy.flatnonzero(~is_zero(values))
    (lines, others), values = divmod(keys[kept], max(shape[minor], 1)), values[kept]
    family = "array" if type(matrix).__name__.endswith("_array") else "matrix"
    build = getattr(cupyx.scipy.sparse, f"{layout}_{family}")
    if layout == "coo":
        return build((values, (lines, others)), shape=tuple(shape))
    return build(
        (values, others, cupy.searchsorted(lines, cupy.arange(shape[major] + 1))), shape=tuple(shape)
    )


def _entries(cupy: Any, matrix: Any) -> tuple[Array, Array, Array]:
    """The row, the column and the value of each stored entry."""
    if matrix.format == "dia":
        diagonal, column = divmod(cupy.arange(matrix.data.size), max(matrix.data.shape[1], 1))
        row = column - matrix.offsets[diagonal]
        inside = (row >= 0) & (row < matrix.shape[0]) & (column < matrix.shape[1])
        return row[inside], column[inside], matrix.data.ravel()[inside]
    if matrix.format == "coo":
        return matrix.row, matrix.col, matrix.data
    lines = owners_of(matrix.indptr, cupy)
    others, values = matrix.indices[: len(lines)], matrix.data[: len(lines)]
    return (lines, others, values) if matrix.format == "csr" else (others, lines, values)


def _merged(cupy: Any, keys: Array, values: Array) -> tuple[Array, Array]:
    """The distinct keys in order, and the sum of each one's values."""
    order = cupy.argsort(keys)
    keys, values = keys[order], values[order]
    begins = cupy.ones(len(keys) + 1, bool)
    begins[1:-1] = keys[1:] != keys[:-1]
    if begins.all():
        return keys, values
    edges = cupy.flatnonzero(begins)
    starts, lengths = edges[:-1], cupy.diff(edges)
    sums, repeated = values[starts], cupy.flatnonzero(lengths > 1)
    # Repeats are added on the host: atomic additions come in any order, and so round differently each time.
    entries, owners = ranges(starts[repeated], lengths[repeated], cupy)
    added = np.zeros(len(repeated), values.dtype)
    with np.errstate(all="ignore"):
        np.add.at(added, owners.get(), values[entries].get())
    sums[repeated] = cupy.asarray(added)
    return keys[starts], sums
