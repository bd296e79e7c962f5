"""From what a caller gave as `sample_weight` to a checked float for each row."""

from typing import Any

import numpy as np

from gpu_mifs._helpers.arrays import Array, to_host
from gpu_mifs.errors import InputError, OptionError
from gpu_mifs.inputs.containers import as_array, as_column, library_of
from gpu_mifs.inputs.dataset import Dataset
from gpu_mifs.options import Options

# The first pair of a line that has no label looks just like a label with a weight.
NO_LABELS = (
    "a line starts with two numbers around a colon, which is either label:weight or a feature with no label "
    "before it; start such lines with a space if they have no label, or else take the weights out"
)


def weights_of(dataset: Dataset, y: Any, rows: int, options: Options) -> Array | None:
    """Returns the column that `sample_weight` names, the array that it is, or else a file's own weights."""
    given = options.sample_weight
    if dataset.weights is not None:
        if y is not None or options.labels is not None:
            raise InputError(f"{dataset.origin}: {NO_LABELS}")
        if given is not None:
            raise OptionError("the file's labels have weights already; leave out sample_weight")
        return _checked(dataset.weights, f"the weights in {dataset.origin}")
    if given is None:
        return None
    what = f"the weights in column {given!r}" if isinstance(given, str) else "the weights in sample_weight"
    values = _numbers(dataset.features.column(given) if isinstance(given, str) else given, what, options)
    if values.shape != (rows,):
        raise InputError(
            f"X has {rows:,} rows, but sample_weight has the shape {values.shape}; give a flat array"
        )
    return _checked(values, what)


def _numbers(given: Any, what: str, options: Options) -> Array:
    if getattr(given, "shape", ())[1:] == (1,) and library_of(given) == "pandas":
        given = given.iloc[:, 0]
    if library_of(given) not in ("pandas", "polars", "pyarrow") or len(getattr(given, "shape", ())) > 1:
        given = as_array(given, "sample_weight")
        if given.ndim != 1 or (given.dtype.kind in "biuf" and not hasattr(given, "mask")):
            return to_host(given)
    import pyarrow as pa

    from gpu_mifs.inputs.cells.frames import with_text_typed
    from gpu_mifs.inputs.columns import Column, plain_column
    from gpu_mifs.inputs.traits import NO_TRAITS

    data = plain_column(as_column(given, "sample_weight"), "sample_weight")
    data = with_text_typed(pa.table([data], ["weights"]), options.csv, NO_TRAITS)[0].column(0)
    column = Column("weights", data.cast(pa.uint8()) if pa.types.is_boolean(data.type) else data)
    if not column.is_number:
        raise InputError(f"{what} are not all numbers; give each row a weight of 0 or more")
    values, missing = column.numbers()
    return values if missing is None else np.where(missing, np.nan, values)


def _checked(values: Array, what: str) -> Array:
    values = values.astype(np.float64, copy=False)
    if len(bad := np.flatnonzero(~((values >= 0) & (values < np.inf)))):
        value = "missing" if np.isnan(values[bad[0]]) else f"{values[bad[0]]:g}"
        raise InputError(
            f"{what} must be finite and 0 or more, but that of row {bad[0] + 1:,} is {value}; "
            "mend it, or give the row the weight 0"
        )
    if not values.any():
        raise InputError(f"{what} are all zero; give at least one row a weight above zero")
    return values
