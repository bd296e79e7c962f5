"""Columns that hold a dense or a sparse vector in each row, in the form in which Spark ML saves them."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from gpu_mifs._helpers.arrays import Array, index_dtype, offsets_of
from gpu_mifs._helpers.arrow import filled, to_arrow, to_numpy
from gpu_mifs.errors import InputError
from gpu_mifs.inputs.arrow_metadata import VECTOR_FIELDS

DENSE = 1  # the `type` of a vector that lists every value


def vector_matrix(column: pa.ChunkedArray, name: str) -> Any:
    """Returns the rows as a matrix, which is dense if all the vectors are, and otherwise CSR."""
    if not pa.types.is_struct(column.type) or [field.name for field in column.type] != VECTOR_FIELDS:
        raise InputError(f"column {name!r} holds {column.type}, where vectors are expected")
    if column.null_count:
        raise InputError(f"column {name!r} lacks its vector in {column.null_count:,} rows; leave them out")
    kind, size, indices, values = column.combine_chunks().flatten()
    is_dense, lengths = filled(kind, DENSE) == DENSE, filled(pc.list_value_length(values), 0)
    widths = np.unique(np.where(is_dense, lengths, filled(size, 0)))
    if len(widths) > 1:
        raise InputError(
            f"column {name!r} holds vectors of {widths[0]:,} and of {widths[1]:,}; give all one size"
        )
    numbers, shape = filled(values.flatten().cast(pa.float64()), np.nan), (len(column), int(widths.sum()))
    if is_dense.all():
        return numbers.reshape(shape)
    if not np.array_equal(filled(pc.list_value_length(indices), 0), lengths * ~is_dense):
        raise InputError(f"column {name!r} holds a vector whose indices and values differ in number")
    places = to_numpy(indices.flatten().cast(pa.int32()))
    if is_dense.any():
        listed, places, in_dense = places, np.empty(len(numbers), np.int32), np.repeat(is_dense, lengths)
        places[~in_dense], places[in_dense] = listed, np.tile(np.arange(shape[1]), np.count_nonzero(is_dense))
    return sparse.csr_array((numbers, places, offsets_of(lengths).astype(index_dtype(len(places)))), shape)


def vector_column(pointers: Array, indices: Array, values: Array, width: int) -> pa.Array:
    """Makes a column of sparse vectors from the arrays of a CSR matrix."""
    rows, offsets = len(pointers) - 1, to_arrow(pointers.astype(np.int64))
    lists = (pa.LargeListArray.from_arrays(offsets, to_arrow(own)) for own in (indices, values))
    fields = to_arrow(np.zeros(rows, np.int8)), to_arrow(np.full(rows, width, np.int32)), *lists
    return pa.StructArray.from_arrays(fields, VECTOR_FIELDS)
