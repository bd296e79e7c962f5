"""Returns a selection's features of new data in the caller's own kind of container."""

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from gpu_mifs._helpers.arrays import is_on_gpu, is_sparse, on_device, to_host
from gpu_mifs.inputs import readers
from gpu_mifs.inputs.containers import as_column, is_table, library_of, read_container
from gpu_mifs.inputs.dataset import Dataset
from gpu_mifs.inputs.files import is_path, list_files
from gpu_mifs.inputs.source import column_named, reading_for
from gpu_mifs.options import INPUT, Options
from gpu_mifs.results.matching import (
    places_by_name,
    places_by_position,
    reading_of,
    sparse_columns,
    with_missing_words,
)
from gpu_mifs.results.recoding import column_feature, dense_codes, sparse_codes
from gpu_mifs.results.record import SelectionRecord

# What these say is about the data, where a delimiter or an encoding is about one file.
_LASTING_CSV_OPTIONS = ("date_order", "na_values")


def reading_options(selection: SelectionRecord, given: dict[str, Any]) -> Options:
    """Returns the options for reading new data: those `given`, and those of the fit that still hold."""
    lasting = {name: selection.options[name] for name in _LASTING_CSV_OPTIONS if name in selection.options}
    if selection.options.get("header_row") == 0:  # then the features are known by their positions
        lasting["header_row"] = 0
    if selection.input_kind == "text":
        lasting |= {name: selection.options[name] for name in ("text", "ngrams")}
    return Options.parse(
        lasting | {name: value for name, value in given.items() if value is not None}, [INPUT], "transform"
    )


def transform(selection: SelectionRecord, X: Any, codes: bool, options: Options) -> Any:
    if selection.input_kind == "text":
        return _words(selection, X, options)
    if library_of(X) in ("pandas", "polars") and _has_two_axes(X):
        return _from_frame(selection, X, codes)
    if is_path(X):
        dataset = readers.read(X := list_files(X), reading_of(selection, options.csv))
        dataset = with_missing_words(selection, dataset, options.csv) if X.format == "CSV" else dataset
    else:
        dataset = read_container(X)
    if is_sparse(dataset.features):
        return _from_sparse(selection, dataset, codes)
    if not is_table(dataset.features):
        return _from_dense(selection, X, dataset.features, codes)
    if not is_path(X) and (isinstance(X, list | tuple) or (isinstance(X, np.ndarray) and X.ndim == 2)):
        return _from_mixed_rows(selection, X, dataset.features, codes)
    return _as_kind_of(X, _from_table(selection, dataset.features, codes))


def _has_two_axes(X: Any) -> bool:
    return len(getattr(X, "shape", ())) == 2


def _words(selection: SelectionRecord, X: Any, options: Options) -> Any:
    from gpu_mifs.inputs.text import count_words

    text = options.text or ""
    if is_path(X):
        documents = column_named(
            readers.read(list_files(X), reading_for(None, options)).features, text, "text"
        )
    elif isinstance(X, Mapping) or _has_two_axes(X):
        documents = column_named(read_container(X, as_table=True).features, text, "text")
    else:
        documents = as_column(X, "the documents")
    return count_words(documents, ngrams=options.ngrams, vocabulary=selection.names)[0]


def _from_frame(selection: SelectionRecord, frame: Any, codes: bool) -> Any:
    """Columns that are kept as they are never leave the frame, so their types and its index stay."""
    library = sys.modules[library_of(frame)]
    is_pandas = library.__name__ == "pandas"
    places, series = places_by_name(selection, [str(name) for name in frame.columns]), []
    for place, name, bins in zip(places, selection.names, selection.kept.bins, strict=True):
        own = frame.iloc[:, place] if is_pandas else frame.to_series(place)
        if codes or name in selection.kept.dates:
            label = name if name in selection.kept.dates else own.name
            values = column_feature(selection, name, bins, as_column(own, f"column {own.name!r}"), codes)
            if is_pandas:
                own = values.to_pandas().set_axis(frame.index).rename(label)
            else:
                own = library.Series(label, values)
        series.append(own)
    if not is_pandas:
        return library.DataFrame(series)
    return library.concat(series, axis=1) if series else frame.iloc[:, :0]


def _from_table(selection: SelectionRecord, table: pa.Table, codes: bool) -> pa.Table:
    places, columns = places_by_name(selection, table.column_names), {}
    for place, name, bins in zip(places, selection.names, selection.kept.bins, strict=True):
        own, is_part = table.column(place), name in selection.kept.dates
        label = name if is_part else table.field(place).name
        columns[label] = column_feature(selection, name, bins, own, codes) if codes or is_part else own
    return pa.Table.from_arrays(list(columns.values()), list(columns)) if columns else table.select([])


def _as_kind_of(X: Any, table: pa.Table) -> Any:
    if isinstance(X, pa.RecordBatch):
        arrays = [column.combine_chunks() for column in table.columns]
        return pa.RecordBatch.from_arrays(arrays, table.column_names) if arrays else X.select([])
    if not isinstance(X, Mapping | np.ndarray):
        return table
    arrays = [column.to_numpy() for column in table.columns]
    if isinstance(X, Mapping):
        return dict(zip(table.column_names, arrays, strict=True))
    records = np.empty(
        len(X), [(name, own.dtype) for name, own in zip(table.column_names, arrays, strict=True)]
    )
    for name, own in zip(table.column_names, arrays, strict=True):
        records[name] = own
    return records


def _from_mixed_rows(selection: SelectionRecord, X: Any, table: pa.Table, codes: bool) -> Any:
    """For a matrix that holds text, objects or a mask, and so was read as a table."""
    places = places_by_position(selection, table.num_columns)
    if not codes:
        return (X if isinstance(X, np.ndarray) else np.array(X, object))[:, places]
    result = np.empty((len(table), len(places)), np.int32)
    for own, place, name, bins in zip(result.T, places, selection.names, selection.kept.bins, strict=True):
        own[:] = column_feature(selection, name, bins, table.column(place), codes)
    return result


def _from_dense(selection: SelectionRecord, X: Any, matrix: Any, codes: bool) -> Any:
    places, is_tensor = places_by_position(selection, matrix.shape[1]), library_of(X) == "torch"
    if not codes:
        return (X if is_tensor else matrix)[:, places]
    kept = matrix[:, places]
    result = dense_codes(selection, to_host(kept))
    if is_tensor:
        return sys.modules["torch"].from_numpy(result).to(X.device)
    if not on_device(kept):
        return result
    on_gpu = kept.astype(np.int32, order="C")
    on_gpu.set(result)
    return on_gpu


def _from_sparse(selection: SelectionRecord, dataset: Dataset, codes: bool) -> Any:
    kept = sparse_columns(selection, dataset)
    if is_on_gpu(kept):  # CuPy's sparse matrices hold no integers
        return type(kept)(sparse_codes(selection, kept.get()).astype(np.float64)) if codes else kept
    return (sparse_codes(selection, kept) if codes else kept).asformat(dataset.features.format)
