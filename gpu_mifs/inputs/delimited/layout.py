"""Where the table lies in a file, judged from its first rows: delimiter, header and column names."""

import codecs
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import dropwhile, islice
from pathlib import Path

from gpu_mifs._helpers.caching import cached_property
from gpu_mifs.errors import InputError
from gpu_mifs.inputs.delimited import numbers, source
from gpu_mifs.inputs.delimited.options import CsvOptions

_DELIMITERS = "\t;|,"  # the comma loses a tie, because it is also common inside cells
_SAMPLE_ROWS = 200
_SAMPLE_BYTES = 2**18
_LEAST_SAMPLE_ROWS = 6
_LINE = re.compile(rb"[^\r\n]*+(?:\r\n?|\n)?")
_NUMBER = re.compile(rb"[+-]?[.,]?\d[\d.,]*(?:[eE][+-]?\d+)?")


@dataclass(frozen=True)
class Shard:
    """One file, or a block of its rows, ready for the parser."""

    path: Path
    data: source.Bytes
    delimiter: str
    quote: str  # empty where nothing is quoted
    body_start: int
    names: list[str]  # one for each cell of a row
    spare: set[str]  # columns with neither a name nor, in the sample, a value
    sample: list[list[bytes]]  # the first rows of the body
    row_bytes: int
    has_loose_quotes: bool  # with spaces before them, which are taken out of `data`
    decimal_marks: frozenset[str]  # that the sample proves
    first_line: int = 1  # of `data`, in the file

    def line_at(self, offset: int) -> int:
        return self.first_line - 1 + source.line_at(self.data, offset)

    @cached_property
    def has_quotes(self) -> bool:
        return bool(self.quote) and self.data.find(self.quote.encode(), self.body_start) >= 0


@dataclass(frozen=True)
class _Row:
    start: int
    end: int
    cells: list[bytes]

    @cached_property
    def reach(self) -> int:
        """The width without the empty cells at the end."""
        return next((len(self.cells) - i for i, cell in enumerate(reversed(self.cells)) if cell), 0)

    @cached_property
    def has_numbers(self) -> bool:
        return any(map(_NUMBER.fullmatch, self.cells))


def open_shard(path: Path, options: CsvOptions) -> Shard:
    return laid_out(path, source.load(path, options.encoding), options)


def laid_out(path: Path, data: source.Bytes, options: CsvOptions) -> Shard:
    """Judges the layout from `data`, which is the file or its start."""
    quote = "" if options.quote == "none" else options.quote or '"'
    start = len(codecs.BOM_UTF8) if data[:3] == codecs.BOM_UTF8 else 0
    for line in islice(_LINE.finditer(data, start), min(len(data), max(0, (options.header_row or 0) - 1))):
        start = line.end()
    samples = {sign: _sample(data, start, sign, quote) for sign in options.delimiter or _DELIMITERS}
    delimiter = max(samples, key=lambda sign: _support(samples[sign]))
    if _support(samples[delimiter]) <= 0:
        delimiter = options.delimiter or ","
    rows = samples[delimiter]
    spaced = _quoted_after_spaces(delimiter, quote).finditer(data, 0, rows[-1].end) if quote and rows else ()
    if is_loose := delimiter != " " and any(cell[1] for cell in spaced):
        data = without_space_before_quotes(data, delimiter, quote)
        rows = _sample(data, start, delimiter, quote)
    if not rows:
        where = f" from line {options.header_row} on; check --header-row" if options.header_row else ""
        raise InputError(f"{path} is empty{where}")

    if options.header_row == 0:
        header, body_start, body = [b"%d" % i for i in range(len(rows[0].cells))], start, rows
    else:
        index = 0 if options.header_row else _header_index(path, data, rows)
        body_start, body = rows[index].end, rows[index + 1 :]
        header = _fitted_header(rows[index], body)
        if not options.header_row and _looks_like_values(header):
            raise InputError(
                f"{path}: its first row holds only numbers; pass --header-row 0 if they are values, "
                f"or --header-row {source.line_at(data, rows[index].start)} if they name the columns"
            )
    names = _names(path, header)
    sample = [row.cells for row in body]
    unnamed = [i for i, cell in enumerate(header) if not cell]
    spare = {names[i] for i in unnamed if not any(any(cells[i : i + 1]) for cells in sample)}
    row_bytes = (rows[-1].end - rows[0].start) // len(rows)
    marks = numbers.marks_in_use(cell for row in sample for cell in row) | (
        {"."} if delimiter == "," else set()
    )
    return Shard(
        path, data, delimiter, quote, body_start, names, spare, sample, row_bytes, is_loose, frozenset(marks)
    )


def _looks_like_values(header: list[bytes]) -> bool:
    """All numbers, and not 0, 1, 2, ... as pandas names a matrix's columns, or 1, 2, 3, ..."""
    counted = [[b"%d" % number for number in range(first, first + len(header))] for first in (0, 1)]
    return all(map(_NUMBER.fullmatch, header)) and header not in counted


def quoted_cell(quote: str) -> str:
    """The pattern of a cell in quotes."""
    return f"{quote}(?:[^{quote}]++|{quote}{quote})*+{quote}"


def _sample(data: source.Bytes, start: int, delimiter: str, quote: str) -> list[_Row]:
    """The first rows that are not blank."""
    rows: list[_Row] = []
    for row in _rows(data, start, delimiter, quote):
        if row.reach:
            rows.append(row)
        if len(rows) == _SAMPLE_ROWS or (len(rows) >= _LEAST_SAMPLE_ROWS and row.end - start > _SAMPLE_BYTES):
            break
    return rows


def _rows(data: source.Bytes, start: int, delimiter: str, quote: str) -> Iterator[_Row]:
    # The csv module would do, but its limit on the size of a cell is a setting of the whole process.
    sign, mark = re.escape(delimiter), quote.encode()
    opening = f"(?:{'' if delimiter == ' ' else ' *+'}{quoted_cell(quote)})?+" if quote else ""
    cell = rf"{opening}[^{sign}\r\n]*+"
    split = re.compile(f"(?:^|{sign})({cell})".encode()).findall
    for match in re.compile(rf"({cell}(?:{sign}{cell})*+)(?:\r\n?|\n|\Z)".encode()).finditer(data, start):
        line = match[1]
        if mark and mark in line:
            # The space keeps an empty first cell from sharing its position with the second.
            cells = split(b" " + line if line.startswith(delimiter.encode()) and delimiter != " " else line)
            cells = [_unquoted(cell.strip(), mark) for cell in cells]
        else:
            cells = list(map(bytes.strip, line.split(delimiter.encode())))
        yield _Row(match.start(), match.end(), cells)


def _unquoted(cell: bytes, mark: bytes) -> bytes:
    is_quoted = cell.startswith(mark) and cell.endswith(mark)
    return cell[1:-1].replace(mark * 2, mark).strip() if is_quoted else cell


def _quoted_after_spaces(delimiter: str, quote: str) -> re.Pattern[bytes]:
    return re.compile(rf"(?<![^{re.escape(delimiter)}\r\n])( *+)({quoted_cell(quote)})".encode())


def without_space_before_quotes(data: source.Bytes, delimiter: str, quote: str) -> bytes:
    """Closes up `a, "b"`, since Arrow would keep those quotes as text."""
    return _quoted_after_spaces(delimiter, quote).sub(rb"\2", data)


def _usual_width(rows: list[_Row]) -> tuple[int, int]:
    """The commonest number of cells above one, and how many rows have it."""
    widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
    return widths.most_common(1)[0] if widths else (1, 0)


def _support(rows: list[_Row]) -> int:
    """How well a delimiter fits: rows of the usual width count for it, unsplit ones below them against."""
    table = dropwhile(lambda row: len(row.cells) == 1, rows)
    return 2 * _usual_width(rows)[1] - sum(len(row.cells) == 1 for row in table)


def _header_index(path: Path, data: source.Bytes, rows: list[_Row]) -> int:
    """The header is the first row that is as wide as the table; what stands above it is a title."""
    width, _ = _usual_width(rows)
    reaches = sorted(row.reach for row in rows if len(row.cells) == width)
    usual_reach = reaches[len(reaches) * 3 // 4]
    index = next(i for i, row in enumerate(rows) if usual_reach <= row.reach <= width)
    if index == 0:
        return 0
    found, above = rows[index], rows[index - 1]
    if not found.has_numbers and any(row.has_numbers for row in rows[index + 1 :]):
        return index
    if found.has_numbers and not above.has_numbers and _lacks_index_name(above, rows[index:]):
        return index - 1
    stands_apart = above.cells[0].startswith((b"#", b"sep=")) or above.end < found.start
    if (stands_apart or (above.reach == 1 and width > 2)) and not _NUMBER.fullmatch(found.cells[0]):
        return index
    lines = [source.line_at(data, row.start) for row in (above, found)]
    raise InputError(
        f"{path}: line {lines[0]} fills {above.reach} cells and line {lines[1]} fills {found.reach}; "
        "say which line holds the column names with --header-row"
    )


def _lacks_index_name(header: _Row, body: list[_Row]) -> bool:
    """R writes no cell above its row names, which are all different."""
    is_one_short = all(len(row.cells) == header.reach + 1 for row in body)
    has_row_names = len({row.cells[0] for row in body}) == len(body)
    return 1 < header.reach == len(header.cells) and is_one_short and has_row_names


def _fitted_header(header: _Row, body: list[_Row]) -> list[bytes]:
    """The header with one cell for each of a row's, where they differ only by unnamed columns."""
    width, count = _usual_width(body)
    if count * 2 <= len(body):
        return header.cells
    reach = max(row.reach for row in body)
    if reach == width and _lacks_index_name(header, body):
        return [b"", *header.cells]
    if reach <= max(header.reach, len(header.cells)) and header.reach <= width:
        return (header.cells + [b""] * width)[:width]
    return header.cells


def _names(path: Path, header: list[bytes]) -> list[str]:
    try:
        names = [cell.decode().strip() for cell in header]
    except UnicodeError:
        raise source.encoding_error(path) from None
    counts = Counter(filter(None, names))
    if repeated := [name for name, count in counts.items() if count > 1]:
        raise InputError(
            f"{path}: the column name {repeated[0]!r} stands {counts[repeated[0]]} times in the header; "
            "rename the columns, or give the header's line with --header-row (0 for none)"
        )
    for index in [index for index, name in enumerate(names) if not name]:
        names[index] = f"column_{index + 1}" if index else "index"
        while names[index] in counts:
            names[index] += "_"
    return names
