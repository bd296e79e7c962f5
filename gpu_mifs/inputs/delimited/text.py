"""What a column that was read as text really holds: numbers, dates, times, booleans or categories."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpu_mifs._helpers.arrow import text_to_arrow, to_arrow, to_numpy
from gpu_mifs.inputs.delimited import dates, numbers
from gpu_mifs.inputs.delimited.arrays import cast_all, first, map_stacked, matches, unstack
from gpu_mifs.inputs.delimited.cell_error import CellError
from gpu_mifs.inputs.delimited.options import CsvOptions

MISSING = ("", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "#N/A", "<NA>", "NaT", r"\N", "?")
# These mean missing among numbers and dates, but may be a category among words.
_PLACEHOLDERS = (
    *("None", "none", "na", "n.a.", "NAN", "Null", ".", "-", "--", "\u2013", "\u2014"),
    *("#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!"),
)
_BOOLEAN = "true|false"
_ANY_VALUE = "|".join([_BOOLEAN, numbers.NUMBER, dates.DATE, r"\d\d?:\d\d.*", *map(re.escape, _PLACEHOLDERS)])
_SAMPLE_ROWS = 1000
_SAMPLE_CELLS = 2**18
_LEAST_SAMPLE_ROWS = 16
_FEW_WORDS = 10
_STRAY_SHARE = 0.1
_LEAST_CATEGORY_ROWS = 5


def cleaned(columns: list[pa.ChunkedArray], missing: Sequence[str]) -> list[pa.ChunkedArray]:
    """Without the spaces around cells, and with null for the missing words."""
    return map_stacked(
        lambda cells, count: unstack(_nulled(pc.utf8_trim_whitespace(cells), missing), count), columns
    )


def typed(
    columns: dict[str, pa.ChunkedArray], options: CsvOptions, usual_mark: str | None
) -> dict[str, pa.ChunkedArray]:
    """Each column in the type that all its cells fit."""
    clean = cleaned(list(columns.values()), MISSING + options.na_values)
    return {
        name: _typed_column(name, cells, options, usual_mark) if may_hold_values else cells
        for name, cells, may_hold_values in zip(columns, clean, _may_hold_values(clean), strict=True)
    }


def _nulled(cells: pa.ChunkedArray, words: Sequence[str]) -> pa.ChunkedArray:
    is_word = pc.is_in(cells, text_to_arrow(words))
    return pc.if_else(is_word, pa.nulls(1, cells.type)[0], cells) if pc.any(is_word).as_py() else cells


def _may_hold_values(columns: list[pa.ChunkedArray]) -> list[bool]:
    """False where cells from all over a column show only words, which spares it a closer look."""
    if not columns:
        return []
    size = max(_LEAST_SAMPLE_ROWS, min(_SAMPLE_ROWS, _SAMPLE_CELLS // len(columns)))

    def on_batch(cells: pa.ChunkedArray, count: int) -> np.ndarray:
        # Drawn among the known cells, since a column may be nearly empty.
        known = np.array([len(column) - column.null_count for column in unstack(cells, count)])
        picks = (np.cumsum(known) - known)[:, None] + np.outer(known, np.arange(size)) // size
        sample = (cells.drop_null() if cells.null_count else cells).take(to_arrow(picks[known > 0].ravel()))
        found = np.zeros(count, bool)
        found[known > 0] = matches(sample, _ANY_VALUE).reshape(-1, size).any(axis=1)
        return found

    return map_stacked(on_batch, columns)


def _typed_column(
    name: str, cells: pa.ChunkedArray, options: CsvOptions, usual_mark: str | None
) -> pa.ChunkedArray:
    if (plain := numbers.plain_numbers(cells, usual_mark)) is not None:
        return plain
    for iso in (pa.date32(), pa.timestamp("us")):
        if (plain := cast_all(cells, iso)) is not None:
            return plain
    # Each distinct value is looked at once.
    known = _nulled(cells, _PLACEHOLDERS).cast(pa.large_string()).combine_chunks().dictionary_encode()
    values = known.dictionary
    if len(values) == 0 or numbers.are_codes(values):
        return cells
    rows = np.bincount(to_numpy(known.indices.drop_null()))
    parsed = None
    if matches(values, _BOOLEAN).all():
        parsed = to_arrow(matches(values, "true"))
    elif _all_fit(name, values, rows, numbers.NUMBER, "numbers"):
        parsed = numbers.parse_numbers(name, values, options.decimal, usual_mark)
    elif _all_fit(name, values, rows, dates.DATE, "dates"):
        parsed = dates.parse_dates(name, values, options.date_order)
    elif _all_fit(name, values, rows, dates.TIME, "times"):
        parsed = dates.parse_times(name, values)
    return cells if parsed is None else pa.chunked_array([parsed.take(known.indices)])


def _all_fit(name: str, values: pa.Array, rows: np.ndarray, pattern: str, kind: str) -> bool:
    """Whether all distinct values match. Refuses where the others look like strays, not categories."""
    is_word = ~matches(values, pattern)
    words, word_rows = int(is_word.sum()), int(rows[is_word].sum())
    if words == 0:
        return True
    are_rare = word_rows <= _STRAY_SHARE * rows.sum()
    is_short_scale = len(values) <= _FEW_WORDS and word_rows >= _LEAST_CATEGORY_ROWS  # 1, 2, 3, 4+
    if are_rare or (words <= min(_FEW_WORDS, len(values) - words - 1) and not is_short_scale):
        word = first(values, is_word)
        raise CellError(
            name,
            word,
            f"among {kind} (such text fills {word_rows:,} of {rows.sum():,} cells); pass --na-values "
            f"{word[:60]!r} if it means missing, or --categories {name!r} to keep the column as text",
        )
    return False
