"""Finds a selection's features in new data, and returns them in the caller's own container."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from gpu_mifs.arrays import Array, is_sparse, on_device, to_host
from gpu_mifs.arrow import to_arrow
from gpu_mifs.binning.applying import is_for_numbers, number_codes, value_codes
from gpu_mifs.binning.categories import dictionary_of
from gpu_mifs.binning.fitted import FeatureBins
from gpu_mifs.errors import InputError, suggestion
from gpu_mifs.inputs.columns import Column, categories, is_date, plain_column
from gpu_mifs.inputs.containers import as_column, is_table, library_of, read_container
from gpu_mifs.inputs.dataset import Dataset
from gpu_mifs.inputs.delimited.options import CsvOptions
from gpu_mifs.inputs.source import column_named, is_path
from gpu_mifs.options import INPUT, Options
from gpu_mifs.results.selection import Selection

# What these say is about the data, where a delimiter or an encoding is about one file.
_LASTING_CSV_OPTIONS = ("date_order", "na_values")


def transform(selection: Selection, X: Any, codes: bool, reading: dict[str, Any]) -> Any:
    lasting = {name: selection.options[name] for name in _LASTING_CSV_OPTIONS if name in selection.options}
    options = Options.parse(lasting | reading, [INPUT], "transform")
    if selection.input_kind == "text":
        return _words(selection, X, options.text or selection.options["text"], options.csv)
    if library_of(X) in ("pandas", "polars") and len(getattr(X, "shape", ())) == 2:
        return _from_frame(selection, X, codes)
    dataset = _read(selection, X, options.csv) if is_path(X) else read_container(X)
    if is_table(dataset.features):
        return _from_table(selection, X, dataset.features, codes)
    return _from_matrix(selection, X, dataset, codes)


def _sources(selection: Selection) -> list[str]:
    dates = selection.kept.dates
    return [dates[name][0] if name in dates else name for name in selection.names]


def _read(selection: Selection, path: Any, csv: CsvOptions) -> Dataset:
    from gpu_mifs.inputs.files import read_files, shard_paths

    if selection.input_kind != "table":
        return read_files(shard_paths(path), csv)
    # Categories such as "01" must stay text, even in a file where all of them look like numbers.
    sources = _sources(selection)
    kinds = zip(sources, selection.kept.bins, strict=True)
    texts = tuple(source for source, bins in kinds if bins.values and isinstance(bins.values[0], str))
    csv = CsvOptions(**vars(csv) | {"categories": csv.categories + texts})
    return read_files(shard_paths(path), csv, columns=list(dict.fromkeys(sources)) or None)


def _words(selection: Selection, X: Any, text: str, csv: CsvOptions) -> Any:
    from gpu_mifs.inputs.files import read_files, shard_paths
    from gpu_mifs.inputs.text import count_words

    if is_path(X):
        documents = column_named(
            read_files(shard_paths(X), csv, as_text=[text], columns=[text]).features, text, "text"
        )
    elif isinstance(X, dict) or len(getattr(X, "shape", ())) == 2:
        documents = column_named(read_container(X, as_table=True).features, text, "text")
    else:
        documents = as_column(X, "the documents")
    return count_words(documents, ngrams=selection.options["ngrams"], vocabulary=selection.names)[0]


def _by_position(selection: Selection, width: int) -> list[int]:
    if selection.kept.dates:
        raise InputError("this selection holds parts of dates, which it finds by column name; pass a table")
    if width != selection.input_features:
        raise InputError(
            f"X has {width:,} columns, but the selection was made on {selection.input_features:,} features"
        )
    return selection.indices.tolist()


def _places(selection: Selection, columns: Sequence[str]) -> list[int]:
    """Where each kept feature's column stands among named ones."""
    if selection.input_kind == "matrix":
        return _by_position(selection, len(columns))
    places: dict[str, list[int]] = {}
    for place, name in enumerate(columns):
        places.setdefault(name, []).append(place)
    for source in (sources := _sources(selection)):
        if source not in places:
            raise InputError(
                f"X has no column {source!r}, which the selection needs; {suggestion(source, columns)}"
            )
        if len(places[source]) > 1:
            raise InputError(f"more than one column is named {source!r}; rename or drop the others")
    return [places[source][0] for source in sources]


def _feature(selection: Selection, name: str, bins: FeatureBins, data: pa.ChunkedArray, codes: bool) -> Any:
    source, part = selection.kept.dates.get(name, (name, None))
    data = plain_column(data, f"column {source!r}")
    if data.null_count == len(data) and (codes or part):  # an empty column may come with any type
        return to_arrow(np.full(len(data), bins.missing_code, np.int32), np.full(len(data), codes))
    if part and not is_date(data.type):
        raise InputError(
            f"column {source!r} held dates when the selection was made, but now {data.type}; convert it"
        )
    column = Column(source, data, part)
    if not codes:
        return column.as_arrow()
    if column.is_number and is_for_numbers(bins):
        return to_arrow(number_codes(bins, *column.numbers()))
    values, indices = dictionary_of(categories(data))
    values = values.to_pylist()
    if bins.values is None and not isinstance(values[0], str):  # booleans, or numbers in a dictionary
        lookup = number_codes(bins, np.array(values))
    elif bins.values is not None and all(
        isinstance(value, str) == isinstance(values[0], str) for value in bins.values[:1]
    ):
        lookup = value_codes(bins, values)
    else:
        before = "numbers" if is_for_numbers(bins) else "categories"
        raise InputError(
            f"column {source!r} held {before} when the selection was made, but now {data.type}; convert it"
        )
    return to_arrow(np.append(lookup, np.int32(bins.missing_code))[indices])


def _from_frame(selection: Selection, frame: Any, codes: bool) -> Any:
    """Columns that are kept as they are never leave the frame, so their types and its index stay."""
    library = sys.modules[library_of(frame)]
    is_pandas = library.__name__ == "pandas"
    series = []
    places = _places(selection, [str(name) for name in frame.columns])
    for place, name, bins in zip(places, selection.names, selection.kept.bins, strict=True):
        own = frame.iloc[:, place] if is_pandas else frame.to_series(place)
        if codes or name in selection.kept.dates:
            values = _feature(selection, name, bins, as_column(own, f"column {own.name!r}"), codes)
            label = name if name in selection.kept.dates else own.name
            own = (
                values.to_pandas().set_axis(frame.index).rename(label)
                if is_pandas
                else library.Series(label, values)
            )
        series.append(own)
    if not is_pandas:
        return library.DataFrame(series)
    return library.concat(series, axis=1) if series else frame.iloc[:, :0]


def _from_table(selection: Selection, X: Any, table: pa.Table, codes: bool) -> Any:
    is_matrix = isinstance(X, list | tuple) or (isinstance(X, np.ndarray) and X.ndim == 2)
    places = (
        _by_position(selection, table.num_columns) if is_matrix else _places(selection, table.column_names)
    )
    if is_matrix and not codes:
        return (X if isinstance(X, np.ndarray) else np.array(X, object))[:, places]
    names = selection.names if selection.kept.dates else [table.column_names[place] for place in places]
    columns = [
        _feature(selection, name, bins, table.column(place), codes)
        if codes or name in selection.kept.dates
        else table.column(place)
        for place, name, bins in zip(places, selection.names, selection.kept.bins, strict=True)
    ]
    if is_matrix:
        return np.array(columns, np.int32).reshape(len(columns), len(table)).T
    kept = pa.Table.from_arrays(columns, names) if columns else table.select([])
    if isinstance(X, dict):
        return {name: column.to_numpy() for name, column in zip(names, kept.columns, strict=True)}
    return (
        pa.RecordBatch.from_struct_array(kept.to_struct_array().combine_chunks())
        if isinstance(X, pa.RecordBatch)
        else kept
    )


def _from_matrix(selection: Selection, X: Any, dataset: Dataset, codes: bool) -> Any:
    matrix = dataset.features
    if is_sparse(matrix):
        kept = _sparse_columns(selection, dataset)
        if codes:
            host = _sparse_codes(selection, (kept.get() if on_device(kept.data) else kept).tocsc())
            # CuPy's sparse matrices hold no integers.
            return (
                type(kept)(host.astype(np.float64)) if on_device(kept.data) else host.asformat(matrix.format)
            )
        return kept.asformat(matrix.format)
    places = _by_position(selection, matrix.shape[1])
    kept = X[:, places] if library_of(X) == "torch" and not codes else matrix[:, places]
    if not codes:
        return kept
    values, result = to_host(kept), np.empty(kept.shape, np.int32)
    for place, bins in enumerate(_number_bins(selection)):
        result[:, place] = number_codes(bins, values[:, place])
    if library_of(X) == "torch":
        return sys.modules["torch"].from_numpy(result).to(X.device)
    if on_device(kept):
        kept = kept.astype(np.int32, order="C")
        kept.set(result)
    return kept if on_device(kept) else result


def _number_bins(selection: Selection) -> list[FeatureBins]:
    for name, bins in zip(selection.names, selection.kept.bins, strict=True):
        if bins.values and isinstance(bins.values[0], str):
            raise InputError(
                f"{name!r} held text when the selection was made, but X holds numbers; pass a table"
            )
    return selection.kept.bins


def _sparse_columns(selection: Selection, dataset: Dataset) -> Any:
    from gpu_mifs.backends import load
    from gpu_mifs.packing.sparse_input import CleanMatrix

    matrix = dataset.features
    matrix = CleanMatrix.of(load("numpy"), matrix).container if not on_device(matrix.data) else matrix.tocsr()
    if dataset.names is None:
        return matrix[:, _by_position(selection, matrix.shape[1])]
    if selection.input_kind != "ids":
        raise InputError(
            "this selection was not made on an svmlight file, so its ids say nothing; pass a matrix"
        )
    # An id that a file never uses is a column of zeros there.
    place_of, (rows, width) = {name: place for place, name in enumerate(dataset.names)}, matrix.shape
    matrix.resize(rows, width + 1)
    return matrix[:, [place_of.get(name, width) for name in selection.names]]


def _sparse_codes(selection: Selection, columns: Any) -> Any:
    rows, indices, data = columns.shape[0], [np.empty(0, np.int32)], [np.empty(0, np.int32)]
    for place, bins in enumerate(_number_bins(selection)):
        own = slice(columns.indptr[place], columns.indptr[place + 1])
        held: Array = columns.indices[own]
        codes = number_codes(bins, np.append(columns.data[own], np.zeros(1, columns.dtype)))
        if codes[-1]:  # zero does not have code 0, so every row needs an entry
            every = np.full(rows, codes[-1])
            every[held] = codes[:-1]
            held, codes = np.arange(rows), every
        indices.append(held)
        data.append(codes[: len(held)])
    result = type(columns)(
        (np.concatenate(data), np.concatenate(indices), np.cumsum(list(map(len, indices)))),
        shape=columns.shape,
    )
    result.eliminate_zeros()
    return result
