"""Finds a selection's features in new data: by position in a matrix, and by name in a table or a file."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from gpu_mifs._helpers.arrays import is_on_gpu
from gpu_mifs.binning.applying import is_for_text
from gpu_mifs.binning.fitted import FeatureBins
from gpu_mifs.errors import InputError, suggestion
from gpu_mifs.inputs.dataset import Dataset, Reading
from gpu_mifs.inputs.delimited.options import CsvOptions
from gpu_mifs.inputs.names import require_unique
from gpu_mifs.results.record import SelectionRecord


def source_names(selection: SelectionRecord) -> list[str]:
    """The column that each kept feature comes from."""
    dates = selection.kept.dates
    return [dates[name][0] if name in dates else name for name in selection.names]


def places_by_position(selection: SelectionRecord, width: int) -> list[int]:
    if selection.kept.dates:
        raise InputError("this selection holds parts of dates, which it finds by column name; pass a table")
    if width != selection.input_features:
        raise InputError(
            f"X has {width:,} columns, but the selection was made on {selection.input_features:,} features; "
            "pass the same features, without the target"
        )
    return selection.indices.tolist()


def places_by_name(selection: SelectionRecord, columns: Sequence[str]) -> list[int]:
    """Where each kept feature's column stands. A selection made on a matrix has only positions to go by."""
    if selection.input_kind == "matrix":
        return places_by_position(selection, len(columns))
    sources = source_names(selection)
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


def reading_of(selection: SelectionRecord, csv: CsvOptions) -> Reading:
    """Says how to read new files: of a table, only the columns that the selection needs."""
    if selection.input_kind != "table":
        return Reading(csv)
    # Categories such as "01" must stay text, even in a file where all of them look like numbers.
    as_text = replace(csv, categories=(*csv.categories, *_text_bins(selection)))
    return Reading(as_text, list(dict.fromkeys(source_names(selection))) or None)


def _text_bins(selection: SelectionRecord) -> dict[str, FeatureBins]:
    named = zip(source_names(selection), selection.kept.bins, strict=True)
    return {source: bins for source, bins in named if is_for_text(bins)}


def with_missing_words(selection: SelectionRecord, dataset: Dataset, csv: CsvOptions) -> Dataset:
    """Makes "NA" missing in a CSV file's categories, as it was in the fit, unless it is a level."""
    from gpu_mifs.inputs.delimited.text import MISSING, cleaned

    table, texts = dataset.features, _text_bins(selection) if selection.input_kind == "table" else {}
    for name in texts.keys() - {*csv.categories, *selection.options.get("categories", ())}:
        [column] = cleaned([table[name]], sorted(set(MISSING).difference(texts[name].values or ())))
        table = table.set_column(table.schema.get_field_index(name), name, column)
    return Dataset(table)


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
