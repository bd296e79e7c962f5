"""What a user can say about cells of text. Each field is a keyword in Python and a flag of the command."""

from dataclasses import dataclass, field
from typing import Any

from gpu_mifs.errors import OptionError

DATE_ORDERS = ("dmy", "mdy", "ymd")


def _option(help: str, default: Any = None) -> Any:
    return field(default=default, metadata={"help": help})


@dataclass(frozen=True, kw_only=True)
class CsvOptions:
    """How to read a CSV file or a workbook. What is left at its default is worked out from the file."""

    delimiter: str | None = _option("the character between cells, or 'tab'")
    quote: str | None = _option("the character around cells, or 'none' if quotes are ordinary text")
    decimal: str | None = _option("the decimal mark, '.' or ','")
    encoding: str | None = _option("the text encoding, such as cp1251 or shift_jis")
    header_row: int | None = _option("the line that holds the column names, from 1; 0 if there is none")
    sheet: str | None = _option("the sheet of a workbook, by its name")
    date_order: str | None = _option("how to read 01/02/03: dmy, mdy or ymd")
    na_values: tuple[str, ...] = _option("one more word that means missing", ())
    categories: tuple[str, ...] = _option("a column to keep as text, whatever it looks like", ())

    def __post_init__(self) -> None:
        if self.delimiter in ("tab", r"\t"):
            object.__setattr__(self, "delimiter", "\t")
        for name in ("na_values", "categories"):
            given = getattr(self, name)
            words = [given] if isinstance(given, str) else given
            is_list = isinstance(words, list | tuple | set) and all(isinstance(w, str) for w in words)
            self._require(name, is_list, "a word or a list of words")
            object.__setattr__(self, name, tuple(words))
        self._require("quote", self.quote in ('"', "'", "none"), "a double quote, a single quote or 'none'")
        self._require("delimiter", _is_delimiter(self.delimiter), "one ASCII sign, a space or 'tab'")
        self._require("decimal", self.decimal in (".", ","), "'.' or ','")
        self._require("encoding", _is_encoding(self.encoding), "a text encoding, such as 'cp1252'")
        is_line = type(self.header_row) is int and self.header_row >= 0
        self._require("header_row", is_line, "a line number from 1, or 0 for no header")
        self._require("sheet", isinstance(self.sheet, str), "the name of a sheet")
        self._require("date_order", self.date_order in DATE_ORDERS, "'dmy', 'mdy' or 'ymd'")

    def _require(self, name: str, is_valid: bool, wanted: str) -> None:
        value = getattr(self, name)
        if not is_valid and (value is not None or name in ("na_values", "categories")):
            raise OptionError(f"{name} must be {wanted}, not {value!r}")


def _is_delimiter(sign: object) -> bool:
    is_character = isinstance(sign, str) and len(sign) == 1 and sign.isascii()
    return is_character and not str(sign).isalnum() and str(sign) not in "\0\r\n\"'"


def _is_encoding(name: Any) -> bool:
    try:
        "a".encode(name)
    except (LookupError, TypeError, ValueError):
        return False
    return True
