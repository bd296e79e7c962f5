"""What a column that was read as text really holds: numbers, dates, times, booleans or categories."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpu_mifs._helpers.arrow import is_text, text_to_arrow, to_arrow, to_numpy
from gpu_mifs.inputs.cells import dates, numbers
from gpu_mifs.inputs.cells.arrays import cast_all, first, map_stacked, matches, unstack
from gpu_mifs.inputs.cells.cell_error import CellError
from gpu_mifs.inputs.delimited.options import CsvOptions
from gpu_mifs.inputs.traits import ColumnForm, Traits

MISSING = ("", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "#N/A", "<NA>", "NaT", r"\N", "?")
# These mean missing among numbers and dates, but may be a category among words.
PLACEHOLDERS = (
    *("None", "none", "na", "n.a.", "NAN", "Null", ".", "-", "--", "\u2013", "\u2014"),
    *("#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!"),
)
_BOOLEAN = "true|false"
_ANY_VALUE = "|".join([_BOOLEAN, numbers.NUMBER, dates.DATE, r"\d\d?:\d\d.*", *map(re.escape, PLACEHOLDERS)])
_SAMPLE_ROWS = 1000
_SAMPLE_CELLS = 2**18
_LEAST_SAMPLE_ROWS = 16
_FEW_WORDS = 10
_STRAY_SHARE = 0.1
_LEAST_CATEGORY_ROWS = 5
Columns = dict[str, pa.ChunkedArray]


def cleaned(columns: list[pa.ChunkedArray], missing: Sequence[str]) -> list[pa.ChunkedArray]:
    """Without the spaces around cells, and with null for the missing words."""
    return map_stacked(
        lambda cells, count: unstack(_nulled(pc.utf8_trim_whitespace(cells), missing), count), columns
    )


@dataclass
class Typer:
    """Gives columns of text the type that all their cells fit, and keeps how it read them in `forms`."""

    options: CsvOptions
    usual_mark: str | None  # the decimal mark of cells that do not show theirs
    saved: Mapping[str, ColumnForm]  # how the same columns were read when a selection was made
    forms: dict[str, ColumnForm] = field(default_factory=dict)

    @classmethod
    def of_file(cls, options: CsvOptions, marks: frozenset[str], saved: Traits) -> "Typer":
        """For a file whose first rows speak for these decimal `marks`."""
        # A file that shows a mark which the selection's own did not is written in another way.
        own_mark = min(marks) if len(marks) == 1 else None
        if marks <= saved.decimal_marks | {saved.decimal}:
            return cls(options, options.decimal or saved.decimal or own_mark, saved.forms)
        forms = {name: form._replace(decimal=None) for name, form in saved.forms.items()}
        return cls(options, options.decimal or own_mark, forms)

    def table(self, read: Columns, as_written: Collection[str], is_carried: bool) -> Columns:
        """Types a file's columns that are still text, but for those to keep `as_written`."""
        options, exact = self.options, set(as_written)
        kept = exact.union(options.categories)
        categories = [name for name in read if name in kept and name not in exact]
        names = [name for name, own in read.items() if own.type == pa.string() and name not in kept]
        clean = cleaned([read[name] for name in names], MISSING + options.na_values)
        read = read | {
            name: self.column(name, cells) if may_hold_values else cells
            for name, cells, may_hold_values in zip(names, clean, _may_hold_values(clean), strict=True)
        }
        clean = cleaned([read[name] for name in categories], ("", *options.na_values))
        read.update(zip(categories, clean, strict=True))
        read |= {
            name: self._if_lossless(name, read[name])
            for name, own in read.items()
            if is_carried and is_text(own.type)
        }
        empty = [name for name, own in read.items() if own.null_count == len(own) and name not in kept]
        return read | {name: pa.chunked_array([pa.nulls(len(read[name]), pa.float64())]) for name in empty}

    def column(self, name: str, cells: pa.ChunkedArray) -> pa.ChunkedArray:
        """Types `cleaned` cells. If they are categories, it returns `cells` itself."""
        options, saved = self.options, self.saved.get(name, ColumnForm())
        usual_mark = options.decimal or saved.decimal or self.usual_mark
        if (plain := numbers.plain_numbers(cells, usual_mark)) is not None:
            return plain
        for iso in (pa.date32(), pa.timestamp("us")):
            if (plain := cast_all(cells, iso)) is not None:
                return plain
        # Each distinct value is looked at once.
        known = _nulled(cells, PLACEHOLDERS).cast(pa.large_string()).combine_chunks().dictionary_encode()
        values, held_numbers = (
            known.dictionary,
            (saved.type or "").startswith(("int", "uint", "double", "float")),
        )
        if len(values) == 0:
            return pa.chunked_array([pa.nulls(len(cells), pa.float64())]) if saved.type else cells
        if numbers.are_codes(values) and not held_numbers:
            return cells
        rows = np.bincount(to_numpy(known.indices.drop_null()))
        parsed = mark = order = None
        if matches(values, _BOOLEAN).all():
            parsed = to_arrow(matches(values, "true"))
        elif _all_fit(name, values, rows, numbers.NUMBER, "numbers"):
            mark = numbers.decimal_mark(name, values, options.decimal, usual_mark)
            parsed = numbers.parse_numbers(name, values, mark or ".")
        elif _all_fit(name, values, rows, dates.DATE, "dates"):
            parsed, order = dates.parse_dates(name, values, options.date_order, saved.date_order)
        elif _all_fit(name, values, rows, dates.TIME, "times"):
            parsed = dates.parse_times(name, values)
        if parsed is None:
            return cells
        self.forms[name] = ColumnForm(None, mark, order)
        return pa.chunked_array([parsed.take(known.indices)])

    def _if_lossless(self, name: str, raw: pa.ChunkedArray) -> pa.ChunkedArray:
        """Types a column that is only passed on. It stays as written wherever a type would lose something."""
        [cells] = cleaned([raw], MISSING + self.options.na_values)
        try:
            if name in self.options.categories or not _may_hold_values([cells])[0]:
                return raw
            typed = self.column(name, cells)
        except CellError:
            return raw
        loses = typed is cells or pa.types.is_timestamp(typed.type) or pa.types.is_time(typed.type)
        loses = loses or (pa.types.is_floating(typed.type) and numbers.floats_lose_something(cells, typed))
        return raw if loses or matches(cells, numbers.WITH_UNIT).any() else typed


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
