"""Finds a selection's features in new data: by position in a matrix, and by name in a table or a file."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from gpu_mifs._helpers.arrays import is_on_gpu
from gpu_mifs.binning.applying import is_for_text
from gpu_mifs.binning.fitted import FeatureBins
from gpu_mifs.errors import InputError, OptionError, counted, listing, suggestion
from gpu_mifs.inputs.dataset import Dataset, Reading
from gpu_mifs.inputs.delimited.options import CsvOptions
from gpu_mifs.inputs.names import require_unique
from gpu_mifs.inputs.traits import NO_TRAITS, ColumnForm, Traits, not_features
from gpu_mifs.options import Options, listed
from gpu_mifs.results.record import SelectionRecord


def places_by_position(selection: SelectionRecord, width: int) -> list[int]:
    if selection.kept.origins:
        raise InputError(
            "this selection holds parts of dates, words or vectors, which it finds by name; pass a table"
        )
    if width != selection.input_features:
        raise InputError(
            f"X has {width:,} columns, but the selection was made on {selection.input_features:,} features; "
            "pass the same features, without the target"
        )
    return selection.indices.tolist()


def places_by_name(
    selection: SelectionRecord,
    columns: Sequence[str],
    documents: Mapping[str, str],
    traits: Traits = NO_TRAITS,
) -> list[int]:
    """Where each kept feature's column stands. A selection made on a matrix has only positions to go by."""
    if selection.input_kind == "matrix":
        skipped = not_features(columns, traits) if len(columns) != selection.input_features else {}
        places = [place for place, name in enumerate(columns) if name not in skipped]
        return [places[place] for place in places_by_position(selection, len(places))]
    sources = [documents.get(name, name) for name in selection.sources]
    needed, place_of = set(sources), {name: place for place, name in enumerate(columns)}
    require_unique([name for name in columns if name in needed])
    if absent := [source for source in dict.fromkeys(sources) if source not in place_of]:
        others = (
            f" (nor {', '.join(map(repr, absent[1:6]))}{', ...' * (len(absent) > 6)})" if absent[1:] else ""
        )
        raise InputError(
            f"X has no column {absent[0]!r}{others}, which the selection needs; "
            f"{suggestion(absent[0], columns)}"
        )
    return [place_of[source] for source in sources]


def reading_of(selection: SelectionRecord, options: Options) -> Reading:
    """Says how to read new files: of a table, only the columns that the selection needs, and as they were."""
    csv, traits = options.csv, selection.kept.traits
    if selection.input_kind in ("matrix", "ids"):
        return Reading(csv, saved=traits, transposed=options.transpose)
    documents = documents_of(selection, options)
    columns = list(dict.fromkeys(documents.get(name, name) for name in selection.sources or documents))
    # Categories such as "01" must stay text, even in a file where all of them look like numbers.
    csv = replace(csv, categories=(*csv.categories, *_text_bins(selection)))
    as_text = [name for name in documents.values() if name in columns]
    return Reading(csv, columns or None, as_text, saved=traits, transposed=options.transpose)


def documents_of(selection: SelectionRecord, options: Options) -> dict[str, str]:
    """Returns, for each column of documents that the selection was made on, its name in the new data."""
    before = listed("text", selection.options["text"])
    if before and len(before) != len(options.texts):
        raise OptionError(f"text must name {counted(len(before), 'column')}, in place of {listing(before)}")
    return dict(zip(before, options.texts, strict=False))


def _text_bins(selection: SelectionRecord) -> dict[str, FeatureBins]:
    named = zip(selection.sources, selection.kept.bins, strict=True)
    return {source: bins for source, bins in named if is_for_text(bins)}


def as_fitted(selection: SelectionRecord, dataset: Dataset, csv: CsvOptions) -> Dataset:
    """Gives the columns of a file that has no types of its own those of the fit, where that loses nothing.

    "NA" is missing among categories, as it was in the fit, unless it is a level.
    """
    import pyarrow as pa

    from gpu_mifs.inputs.cells.rules import MISSING, cleaned

    table, texts = dataset.features, _text_bins(selection) if selection.input_kind == "table" else {}
    exact, columns = {*csv.categories, *selection.options.get("categories", ())}, table.columns
    for place, name in enumerate(table.column_names):
        before, column = selection.kept.traits.forms.get(name, ColumnForm()).type, columns[place]
        if name in texts and name not in exact:
            [columns[place]] = cleaned([column], sorted(set(MISSING).difference(texts[name].values or ())))
        elif before in ("int64", "double", "bool") and column.null_count == len(column):
            columns[place] = pa.nulls(len(column), before)
        elif before in ("int64", "double") and column.type in (pa.int64(), pa.float64()):
            with suppress(pa.ArrowInvalid):
                columns[place] = column.cast(before)
    return (
        replace(dataset, features=pa.Table.from_arrays(columns, table.column_names)) if columns else dataset
    )


def sparse_columns(selection: SelectionRecord, dataset: Dataset) -> Any:
    """The kept columns of a sparse matrix, as CSR or CSC. On a GPU, COO stays COO."""
    from gpu_mifs.backends import load
    from gpu_mifs.packing.device_sparse import rebuilt
    from gpu_mifs.packing.sparse_input import CleanMatrix

    matrix = dataset.features
    if is_on_gpu(matrix):
        places = places_by_position(selection, matrix.shape[1])
        return rebuilt(matrix, matrix.format if matrix.format in ("csc", "coo") else "csr", columns=places)
    matrix = CleanMatrix.of(load("numpy"), matrix).container
    if dataset.names is None:
        return matrix[:, places_by_position(selection, matrix.shape[1])]
    require_ids(selection)
    # An id that a file never uses is a column of zeros there.
    place_of, (rows, width) = {name: place for place, name in enumerate(dataset.names)}, matrix.shape
    matrix.resize(rows, width + 1)
    return matrix[:, [place_of.get(name, width) for name in selection.names]]


def require_ids(selection: SelectionRecord) -> None:
    if selection.input_kind != "ids":
        raise InputError(
            "this selection was not made on an svmlight file, so its ids say nothing; pass a matrix"
        )
