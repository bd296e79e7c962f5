"""Returns a selection's features of new data in the caller's own kind of container."""

import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from gpu_mifs._helpers.arrays import is_on_gpu, is_sparse, on_device, to_host
from gpu_mifs.errors import InputError, listing, warn
from gpu_mifs.inputs import readers
from gpu_mifs.inputs.containers import as_column, has_named_rows, is_table, library_of, read_container
from gpu_mifs.inputs.dataset import Dataset
from gpu_mifs.inputs.files import TEXT, Files, is_path, list_files
from gpu_mifs.inputs.source import load_dataset
from gpu_mifs.inputs.weights import NO_LABELS
from gpu_mifs.options import INPUT, Options
from gpu_mifs.results.expanding import columns_of, matrix_of, side_by_side, wanted_of
from gpu_mifs.results.matching import (
    as_fitted,
    documents_of,
    places_by_name,
    places_by_position,
    reading_of,
    sparse_columns,
)
from gpu_mifs.results.recoding import column_feature, dense_codes, sparse_codes
from gpu_mifs.results.record import SelectionRecord

# What these say is about the data, where a delimiter is about one file.
_LASTING_OPTIONS = (
    "date_order", "na_values", "sheet", "transpose",
    "text", "ngrams", "token_pattern", "stop_words", "char_ngrams",
)  # fmt: skip
UNTYPED_FORMATS = ("CSV", "Excel")


def reading_options(selection: SelectionRecord, given: dict[str, Any]) -> Options:
    """Returns the options for reading new data: those `given`, and those of the fit that still hold."""
    lasting = {name: selection.options[name] for name in _LASTING_OPTIONS if name in selection.options}
    if selection.options.get("header_row") == 0:  # then the features are known by their positions
        lasting["header_row"] = 0
    given = {name: value for name, value in given.items() if value is not None}
    if selection.options["text"] is None:
        given.pop("text", None)
    return Options.parse(lasting | given, [INPUT], "transform")


def files_for(selection: SelectionRecord, X: Any, options: Options) -> tuple[Files, Options]:
    """Lists new files. For a selection of words, plain text is documents, whose column has its own name."""
    files = list_files(X)
    if selection.input_kind != "text" or len(options.texts) > 1 or options.csv.header_row is not None:
        return files.as_shards(), options
    files = files.as_documents(options.texts[0])
    return files, options.changed(text=TEXT) if files.format in (
        "class folders",
        "fastText",
        "lines",
    ) else options


def require_labels_first(selection: SelectionRecord, has_weights: bool, files: Files) -> None:
    """Refuses svmlight lines that may have lost a feature as `label:weight`, unless the fit had weights."""
    if has_weights and "weights" not in selection.options:
        raise InputError(f"{files.paths[0]}: {NO_LABELS}")


def transform(selection: SelectionRecord, X: Any, codes: bool, options: Options) -> Any:
    if is_path(X):
        files, options = files_for(selection, X, options)
        dataset = readers.read(files, reading_of(selection, options))
        require_labels_first(selection, dataset.weights is not None, files)
        for note in dataset.traits.notes:
            warn(note)
        dataset = as_fitted(selection, dataset, options.csv) if files.format in UNTYPED_FORMATS else dataset
        kept = from_dataset(selection, dataset, codes, options)
        return kept.tocsr() if is_sparse(kept) and kept.format == "coo" else kept  # which cannot be sliced
    if options.transpose and has_named_rows(X):
        return _from_frame(selection, X.T, codes, options)
    if options.transpose:
        return from_dataset(selection, load_dataset(X, None, options), codes, options)
    if selection.input_kind == "text" and not (isinstance(X, Mapping) or _has_two_axes(X)):
        if len(options.texts) > 1:
            raise InputError(f"this selection takes its words from {listing(options.texts)}; pass a table")
        X = {options.texts[0]: as_column(list(X) if isinstance(X, Iterator) else X, "the documents")}
    elif options.texts and not (isinstance(X, Mapping) or _has_two_axes(X)):
        raise InputError(
            f"this selection needs the columns {listing(sorted(set(selection.sources)))}; pass a table"
        )
    if library_of(X) in ("pandas", "polars") and _has_two_axes(X):
        return _from_frame(selection, X, codes, options)
    dataset = read_container(X)
    if not is_table(dataset.features) and not is_sparse(dataset.features):
        return _from_dense(selection, X, dataset.features, codes)
    if isinstance(X, list | tuple) or (isinstance(X, np.ndarray) and X.ndim == 2):
        return _from_mixed_rows(selection, X, dataset.features, codes, options)
    kept = from_dataset(selection, dataset, codes, options)
    return _as_kind_of(X, kept) if is_table(kept) else kept


def from_dataset(selection: SelectionRecord, dataset: Dataset, codes: bool, options: Options) -> Any:
    """Returns the kept features as an Arrow table, or as a matrix if they come from one or are all words."""
    table = dataset.features
    if is_sparse(table):
        return _from_sparse(selection, dataset, codes)
    if not is_table(table):
        return _from_dense(selection, table, table, codes)
    places = places_by_name(selection, table.column_names, documents_of(selection, options), dataset.traits)
    derived = _derived(selection, lambda feature: table.column(places[feature]), len(table), codes, options)
    if not isinstance(derived, dict):
        return derived
    columns = [derived.get(feature, table.column(place)) for feature, place in enumerate(places)]
    names = [
        name if name in selection.kept.origins else table.field(place).name
        for name, place in zip(selection.names, places, strict=True)
    ]
    return pa.Table.from_arrays(columns, names) if columns else table.select([])


def _derived(
    selection: SelectionRecord, source_of: Callable[[int], Any], rows: int, codes: bool, options: Options
) -> Any:
    """Returns the features that are not simply their columns, as Arrow arrays by place in the selection.

    Where all come from documents or vectors, it returns their matrix. `source_of` gives a feature's column.
    """
    wanted = wanted_of(selection, options)
    matrices = [matrix_of(selection, own, source_of(own.features[0]), codes, options) for own in wanted]
    if selection.input_kind in ("text", "vectors"):
        if not wanted:
            from scipy import sparse

            return sparse.csr_array((rows, 0), dtype=np.int64)
        return side_by_side(matrices, np.argsort(np.concatenate([own.features for own in wanted])), ())
    derived: dict[int, pa.Array] = {}
    for own, matrix in zip(wanted, matrices, strict=True):
        derived.update(zip(own.features.tolist(), columns_of(matrix), strict=True))
    for feature, (name, bins) in enumerate(zip(selection.names, selection.kept.bins, strict=True)):
        if feature not in derived and (codes or name in selection.kept.origins):
            derived[feature] = column_feature(selection, name, bins, source_of(feature), codes, options.csv)
    return derived


def _has_two_axes(X: Any) -> bool:
    return len(getattr(X, "shape", ())) == 2


def _from_frame(selection: SelectionRecord, frame: Any, codes: bool, options: Options) -> Any:
    """Columns that are kept as they are never leave the frame, so their types and its index stay."""
    library = sys.modules[library_of(frame)]
    is_pandas = library.__name__ == "pandas"
    places = places_by_name(selection, list(map(str, frame.columns)), documents_of(selection, options))
    series = [frame.iloc[:, place] if is_pandas else frame.to_series(place) for place in places]
    derived = _derived(
        selection,
        lambda feature: as_column(series[feature], f"column {series[feature].name!r}"),
        len(frame),
        codes,
        options,
    )
    if not isinstance(derived, dict):
        return derived
    for feature, name in enumerate(selection.names):
        if (values := derived.get(feature)) is not None:
            label = name if name in selection.kept.origins else series[feature].name
            series[feature] = (
                values.to_pandas().set_axis(frame.index).rename(label)
                if is_pandas
                else library.Series(label, values)
            )
    if not is_pandas:
        return library.DataFrame(series)
    return library.concat(series, axis=1) if series else frame.iloc[:, :0]


def _as_kind_of(X: Any, table: pa.Table) -> Any:
    if isinstance(X, pa.RecordBatch):
        arrays = [column.combine_chunks() for column in table.columns]
        return pa.RecordBatch.from_arrays(arrays, table.column_names) if arrays else X.select([])
    if library_of(X) == "datasets":
        return type(X)(table)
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


def _from_mixed_rows(
    selection: SelectionRecord, X: Any, table: pa.Table, codes: bool, options: Options
) -> Any:
    """For a matrix that holds text, objects or a mask, and so was read as a table."""
    places = places_by_position(selection, table.num_columns)
    if not codes:
        return (X if isinstance(X, np.ndarray) else np.array(X, object))[:, places]
    result = np.empty((len(table), len(places)), np.int32)
    for own, place, name, bins in zip(result.T, places, selection.names, selection.kept.bins, strict=True):
        own[:] = column_feature(selection, name, bins, table.column(place), codes, options.csv)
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
