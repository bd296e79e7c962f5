"""Turns the columns that a selection found in new data into its features: date parts and fitted codes."""

from typing import Any

import numpy as np
import pyarrow as pa

from gpu_mifs._helpers.arrays import Array, offsets_of
from gpu_mifs._helpers.arrow import is_text, to_arrow
from gpu_mifs.binning.applying import is_for_numbers, is_for_text, number_codes, value_codes
from gpu_mifs.binning.categories import dictionary_of
from gpu_mifs.binning.fitted import FeatureBins
from gpu_mifs.errors import InputError
from gpu_mifs.inputs.cells.frames import values_in
from gpu_mifs.inputs.cells.rules import Typer
from gpu_mifs.inputs.columns import Column, categories, is_date, plain_column
from gpu_mifs.inputs.delimited.options import CsvOptions
from gpu_mifs.inputs.traits import ColumnForm
from gpu_mifs.results.record import SelectionRecord


def column_feature(
    selection: SelectionRecord, name: str, bins: FeatureBins, data: Any, codes: bool, csv: CsvOptions
) -> Any:
    """The feature `name` from its Arrow column: its codes, or without `codes` the part of a date."""
    _, source, part = selection.kept.origins.get(name, ("", name, None))
    data, forms = plain_column(data, f"column {source!r}"), selection.kept.traits.forms
    is_empty = Column(source, data).missing().all()  # an empty column may come with any type
    if not is_empty and is_text(data.type) and (part or (is_for_numbers(bins) and bins.values != [])):
        saved = {source: forms.get(source, ColumnForm("double"))}
        data = values_in(source, data, Typer(csv, selection.kept.traits.decimal or ".", saved))
        is_empty = data.null_count == len(data)
    if is_empty:
        return to_arrow(np.full(len(data), bins.missing_code, np.int32), np.full(len(data), codes))
    if is_date(data.type) != (part is not None):
        raise _changed_type(source, "dates" if part else _kind_of(bins), data.type)
    if data.type == pa.float64() and forms.get(source, ColumnForm()).type == "float":
        data = data.cast(pa.float32(), safe=False)  # as a float32 that was written as text was before
    column = Column(source, data, part)
    return to_arrow(_column_codes(column, bins)) if codes else column.as_arrow()


def _column_codes(column: Column, bins: FeatureBins) -> Array:
    if column.is_number and is_for_numbers(bins):
        return number_codes(bins, *column.numbers())
    distinct, indices = dictionary_of(categories(column.data))
    values = distinct.to_pylist()
    fitted_on_nothing = bins.values == []
    if isinstance(values[0], str) != is_for_text(bins) and not fitted_on_nothing:
        raise _changed_type(column.source, _kind_of(bins), column.data.type)
    # Booleans, and numbers in a dictionary, may meet bins that were fitted on plain numbers.
    lookup = number_codes(bins, np.array(values)) if bins.values is None else value_codes(bins, values)
    return np.append(lookup, np.int32(bins.missing_code))[indices]


def _kind_of(bins: FeatureBins) -> str:
    return "numbers" if is_for_numbers(bins) else "categories" if is_for_text(bins) else "true and false"


def _changed_type(source: str, before: str, now: pa.DataType) -> InputError:
    return InputError(
        f"column {source!r} held {before} when the selection was made, but now {now}; convert it"
    )


def dense_codes(selection: SelectionRecord, columns: Array) -> Array:
    """The codes of the kept columns of a NumPy matrix."""
    codes = np.empty(columns.shape, np.int32)
    for place, bins in enumerate(_number_bins(selection)):
        codes[:, place] = number_codes(bins, columns[:, place])
    return codes


def sparse_codes(selection: SelectionRecord, columns: Any) -> Any:
    """The codes of the kept columns of a SciPy matrix, as CSC. An absent entry is code 0."""
    columns = columns.tocsc(copy=True)
    columns.sum_duplicates()
    rows, indices, data = columns.shape[0], [], []
    for place, bins in enumerate(_number_bins(selection)):
        own = slice(columns.indptr[place], columns.indptr[place + 1])
        held, codes = columns.indices[own], number_codes(bins, columns.data[own])
        if zero_code := number_codes(bins, np.zeros(1, columns.dtype))[0]:  # then every row needs an entry
            every = np.full(rows, zero_code)
            every[held] = codes
            held, codes = np.arange(rows), every
        indices.append(held[codes != 0])
        data.append(codes[codes != 0])
    nothing, pointers = np.empty(0, np.int32), offsets_of(list(map(len, indices)))
    entries = np.concatenate([nothing, *data]), np.concatenate([nothing, *indices]), pointers
    return type(columns)(entries, shape=columns.shape)


def _number_bins(selection: SelectionRecord) -> list[FeatureBins]:
    for name, bins in zip(selection.names, selection.kept.bins, strict=True):
        if is_for_text(bins):
            raise InputError(
                f"{name!r} held text when the selection was made, but X holds numbers; pass a table"
            )
    return selection.kept.bins
