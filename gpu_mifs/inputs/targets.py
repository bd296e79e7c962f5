"""From what a caller gave as the target to an array with a class, or a list of labels, for each row."""

from collections.abc import Set
from dataclasses import replace
from typing import Any

import numpy as np

from gpu_mifs._helpers.arrays import is_on_gpu, is_sparse, to_host
from gpu_mifs.errors import InputError, OptionError
from gpu_mifs.inputs.containers import as_array, as_column, is_table, library_of, read_container
from gpu_mifs.inputs.dataset import Dataset
from gpu_mifs.options import Options


def target_of(dataset: Dataset, y: Any, rows: int, options: Options, is_needed: bool) -> Any:
    """Returns the column that `y` names, the file `labels`, `y` itself, or else the dataset's own labels."""
    if options.labels is not None:
        if y is not None:
            raise OptionError("both a target and labels are given; leave one out")
        from gpu_mifs.inputs.labels import read_labels

        csv = type(options.csv)(encoding=options.csv.encoding)
        y = read_labels(
            options.labels,
            rows,
            replace(csv, delimiter="\t") if options.label_separator else csv,
            dataset.row_names,
        )
    if isinstance(y, str):
        target = _with_class_names(dataset.features.column(y), dataset.traits.class_names.get(y))
    else:
        target = dataset.target if y is None else y
        target = None if target is None else _as_target(target)
    if target is None and is_needed:
        mend = (
            "name its column with y or --target" if is_table(dataset.features) else "pass y, or --labels FILE"
        )
        raise InputError(f"there is no target; {mend}")
    if target is not None and len(target) != rows:
        are_columns = isinstance(y, list) and set(map(str, y)) <= set(
            getattr(dataset.features, "column_names", ())
        )
        mend = "for columns of labels, pass them as a frame" if are_columns else "give one class for each row"
        raise InputError(f"X has {rows:,} rows, but y has {len(target):,}; {mend}")
    return target


def _with_class_names(column: Any, names: Any) -> Any:
    """Replaces the numbers of classes, or lists of them, by their names. A negative number is no class."""
    if names is None:
        return column
    import pyarrow as pa

    from gpu_mifs._helpers.arrow import filled, is_list, text_to_arrow, to_arrow

    whole = column.combine_chunks()
    numbers = whole.values if is_list(whole.type) else whole
    if not pa.types.is_integer(numbers.type) or (numbers := filled(numbers.cast(pa.int64()), -1)).max(
        initial=0
    ) >= len(names):
        return column  # it has been changed since it was described
    named = text_to_arrow(names).take(to_arrow(numbers.clip(0), numbers >= 0))
    if is_list(whole.type):
        offsets = whole.cast(pa.large_list(whole.type.value_type)).offsets
        named = pa.LargeListArray.from_arrays(
            offsets, named, mask=whole.is_null() if whole.null_count else None
        )
    return pa.chunked_array([named])


def _as_target(y: Any) -> Any:
    if library_of(y) == "datasets":  # a column of a data set
        y = list(y)
    if library_of(y) in ("pandas", "polars", "pyarrow"):
        if len(getattr(y, "shape", ())) < 2:
            return as_column(y, "y")
        table = read_container(y, as_table=True).features
        if table.num_columns > 1:
            return _labels_of(np.column_stack(table.columns), table.column_names)
    if isinstance(y, list | tuple) and any(isinstance(own, list | tuple | Set) for own in y[:64]):
        y = [
            None if own is None else list(own) if isinstance(own, list | tuple | Set) else [own] for own in y
        ]
        widths = {len(own or ()) for own in y}
        if len(widths) > 1 or (widths != {1} and not {label for own in y for label in own or ()} <= {0, 1}):
            return as_column(y, "y")
    if is_sparse(y):
        y = y.get() if is_on_gpu(y) else y
        y = y.toarray() if 1 in y.shape else y
    array = y if is_sparse(y) else as_array(y, "y")
    if len(array.shape) == 2:
        if array.shape[1] > 1:
            return _labels_of(array if is_sparse(array) else to_host(array), None)
        array = array[:, 0] if array.shape[1] else array
    if len(array.shape) != 1:
        raise InputError(f"y must hold one class for each row, not have the shape {tuple(array.shape)}")
    return array if array.dtype.kind in "biuf" and not hasattr(array, "mask") else as_column(array, "y")


def _labels_of(indicators: Any, names: list[str] | None) -> Any:
    """Turns a matrix of rows by labels into each row's list of labels, which are numbered unless named."""
    import pyarrow as pa
    from scipy import sparse

    from gpu_mifs._helpers.arrow import text_to_arrow, to_arrow

    values = indicators.tocsr().data if is_sparse(indicators) else indicators
    if values.dtype.kind not in "biuf" or ((values != 0) & (values != 1)).any():
        raise InputError(
            f"y must hold one class for each row, or 0 and 1 for each row and label; it has the shape "
            f"{tuple(indicators.shape)} and other values"
        )
    matrix = sparse.csr_array(indicators != 0)
    labels = to_arrow(matrix.indices.astype(np.int64))
    labels = labels if names is None else text_to_arrow(names).take(labels)
    return pa.chunked_array([pa.LargeListArray.from_arrays(to_arrow(matrix.indptr.astype(np.int64)), labels)])
