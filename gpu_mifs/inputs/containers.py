"""From the containers that callers hold to a dense matrix, a sparse one or an Arrow table.

pandas, Polars, PyTorch and Hugging Face's datasets are recognized by what they offer, and not imported.
"""

from collections.abc import Iterable, Mapping, Set
from typing import TYPE_CHECKING, Any

import numpy as np

from gpu_mifs._helpers.arrays import is_sparse, on_device
from gpu_mifs.errors import InputError, one_line
from gpu_mifs.inputs.dataset import Dataset
from gpu_mifs.inputs.names import require_unique
from gpu_mifs.inputs.traits import NO_TRAITS, not_features

if TYPE_CHECKING:
    import pyarrow as pa

DLPACK_HOST_DEVICES = (1, 3)  # ordinary and pinned memory
# Arrow has no 128-bit integers, and of objects it would be given only their addresses.
POLARS_ONLY_TYPES = ("Int128", "UInt128", "Object")


def library_of(container: Any) -> str:
    """The top-level package of the container's class, or of the nearest base that we know."""
    packages = [kind.__module__.partition(".")[0] for kind in type(container).__mro__]
    return next((name for name in packages if name in ("pandas", "polars", "pyarrow", "torch")), packages[0])


def is_table(features: Any) -> bool:
    return hasattr(features, "column_names")


def has_named_rows(container: Any) -> bool:
    """Whether it is a pandas frame whose index is not numbers."""
    return library_of(container) == "pandas" and container.index.dtype.kind not in "iuf"


def read_container(container: Any, *, as_table: bool = False) -> Dataset:
    """With `as_table` a frame always becomes an Arrow table, even where a matrix would be faster."""
    if is_sparse(container):
        return Dataset(_checked(container))
    if library_of(container) == "pandas" and container.ndim == 2:
        return _from_pandas(container, as_table)
    if library_of(container) == "datasets":
        return _from_hugging_face(container)
    if isinstance(container, Mapping):
        return _described(_table(container.items()))
    if library_of(container) == "polars" and hasattr(container, "collect"):
        raise InputError("X is a lazy frame; call .collect() on it")
    if library_of(container) == "polars" and hasattr(container, "get_columns"):
        return _described(_table((column.name, column) for column in container.get_columns()))
    if hasattr(container, "schema") and hasattr(container, "__arrow_c_stream__"):
        import pyarrow as pa

        table = container if isinstance(container, pa.Table) else pa.table(container)
        return _described(table)
    matrix = as_array(container, "X")
    if matrix.dtype.names and matrix.ndim == 1:
        return Dataset(_table((name, matrix[name]) for name in matrix.dtype.names))
    if matrix.ndim == 2 and (matrix.dtype.kind in "OUSTMm" or _is_masked(matrix)):
        return Dataset(_table(enumerate(matrix.T)))
    return Dataset(_checked(matrix))


def as_array(container: Any, what: str) -> Any:
    """A NumPy or CuPy array, without a copy where the container allows it."""
    if isinstance(container, np.ndarray):
        array = container if _is_masked(container) else np.asarray(container)
        return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))
    if library_of(container) == "torch":
        if str(container.layout) != "torch.strided":
            raise InputError(f"{what} is a sparse tensor; pass a SciPy or CuPy sparse matrix")
        container = container.detach()
        if container.is_floating_point() and container.element_size() < 4:  # NumPy has no bfloat16
            container = container.float()
    elif on_device(container) and hasattr(container, "get"):
        return container
    if hasattr(container, "__dlpack_device__"):
        if container.__dlpack_device__()[0] in DLPACK_HOST_DEVICES:
            return np.from_dlpack(container)
        import cupy

        return cupy.from_dlpack(container)
    try:
        array = np.asarray(container)
        # Beside text, NumPy would turn numbers into text too.
        return np.asarray(container, object) if array.dtype.kind in "US" else array
    except ValueError as error:
        raise InputError(f"the rows of {what} differ in length; give every row the same features") from error


def as_column(values: Any, what: str) -> "pa.ChunkedArray":
    """One column of any kind, in Arrow. None, NaN among objects, and masked values become nulls."""
    import pyarrow as pa

    if isinstance(values, str | bytes | Mapping | Set):  # Arrow would take their letters or keys as rows
        raise InputError(
            f"{what} is a {type(values).__name__}; give a list or an array, with a value for each row"
        )
    try:
        if library_of(values) == "polars":
            if str(values.dtype) not in POLARS_ONLY_TYPES:
                return pa.chunked_array(values)
            values = values.to_list()
        if hasattr(getattr(values, "dtype", None), "fill_value"):  # a sparse pandas column
            values = values.sparse.to_dense()
        if not isinstance(values, pa.Array | pa.ChunkedArray):
            values = _arrow_array(values)
    except (pa.ArrowException, TypeError, OverflowError, UnicodeError) as error:
        reason = one_line(error)[:120]
        raise InputError(
            f"{what} mixes types or has an unusable one ({reason}); make it numbers or text"
        ) from error
    return values if isinstance(values, pa.ChunkedArray) else pa.chunked_array([values])


def _arrow_array(values: Any) -> Any:
    import pyarrow as pa

    is_float = isinstance(getattr(values, "dtype", None), np.dtype) and values.dtype.kind == "f"
    try:
        return pa.array(values, from_pandas=not is_float)
    except OverflowError:  # Arrow takes Python's integers to be signed
        return pa.array(values, pa.uint64(), from_pandas=True)


def _checked(matrix: Any) -> Any:
    if len(matrix.shape) != 2:
        mend = (
            "reshape one feature to (-1, 1)" if len(matrix.shape) == 1 else "give a matrix, a table or a path"
        )
        if len(matrix.shape) == 1 and matrix.dtype.kind in "OUT":
            mend = "give documents as {'body': texts} with text='body', or several files as Path objects"
        raise InputError(f"X must be rows by features, not of shape {tuple(matrix.shape)}; {mend}")
    if matrix.dtype.kind not in "biuf":
        raise InputError(f"X holds {matrix.dtype} values; give real numbers")
    return matrix


def _table(columns: Iterable[tuple[Any, Any]]) -> "pa.Table":
    import pyarrow as pa

    named = [(str(name), as_column(values, f"column {name!r}")) for name, values in columns]
    require_unique([name for name, _ in named])
    for name, values in named:
        if len(values) != len(named[0][1]):
            raise InputError(
                f"column {name!r} has {len(values)} rows, but {named[0][0]!r} has {len(named[0][1])}"
            )
    return pa.Table.from_arrays([values for _, values in named], [name for name, _ in named])


def _described(table: "pa.Table") -> Dataset:
    from gpu_mifs.inputs.arrow_metadata import traits_in

    require_unique(table.column_names)
    return Dataset(table, traits=traits_in(table.schema))


def _from_hugging_face(dataset: Any) -> Dataset:
    if isinstance(dataset, Mapping):
        raise InputError(
            f"X holds a data set's splits; pass one, such as X[{next(iter(dataset), 'train')!r}]"
        )
    if not hasattr(dataset, "num_rows"):
        raise InputError("X is a streamed data set; load it without streaming, or pass the path of its files")
    # Slicing applies a shuffle or a filter, which the table underneath has not had.
    table = dataset.with_format("arrow")[:]
    return _described(table.replace_schema_metadata(dataset.features.arrow_schema.metadata))


def _from_pandas(frame: Any, as_table: bool) -> Dataset:
    dtypes = set(frame.dtypes)
    if (
        dtypes
        and not as_table
        and not not_features(names := [str(name) for name in frame.columns], NO_TRAITS)
    ):
        require_unique(names)
        if all(getattr(dtype, "fill_value", None) == 0 for dtype in dtypes):
            return Dataset(_checked(frame.sparse.to_coo()), names=names)
        if len(dtypes) == 1 and isinstance(dtype := dtypes.pop(), np.dtype) and dtype.kind in "iuf":
            return Dataset(_checked(frame.to_numpy()), names=names)
    return _described(_table(frame.items()))


def _is_masked(array: Any) -> bool:
    # Importing `np.ma` takes as long as a small job.
    return hasattr(array, "_mask") and np.ma.is_masked(array)
