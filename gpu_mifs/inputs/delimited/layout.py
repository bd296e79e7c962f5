"""Where the table lies in a file, judged from its first rows: delimiter, header and column names."""

import codecs
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import dropwhile, islice
from pathlib import Path

from gpu_mifs.errors import InputError
from gpu_mifs.inputs.cells import numbers
from gpu_mifs.inputs.dataset import Reading
from gpu_mifs.inputs.delimited import source
from gpu_mifs.inputs.delimited.options import CsvOptions
from gpu_mifs.inputs.encoding import encoding_error, encoding_of
from gpu_mifs.inputs.traits import UNNAMED_INDEX, Traits

_DELIMITERS = "\t;|,"  # the comma loses a tie, because it is also common inside cells
_SAMPLE_ROWS = 200
_SAMPLE_BYTES = 2**18
_LEAST_SAMPLE_ROWS = 6
_LINE = re.compile(rb"[^\r\n]*+(?:\r\n?|\n)?")
_FEWEST_TELLING_WORDS = 4  # in a first row without numbers, for it to be taken for values
# The two rows that Orange writes below its header.
_ORANGE_TYPE = re.compile(rb"[dcst]?|discrete|continuous|string|text|time|\S+( \S+)+")
_ORANGE_FLAGS = re.compile(rb"(([cmiw]|class|meta|ignore|weight|\S+=\S*)( |$))*")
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
    spare_spaces: (
        re.Pattern[bytes] | None
    )  # finds what is taken out of `data` for the parser; see `closed_up`
    traits: Traits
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


def open_shard(path: Path, reading: Reading) -> Shard:
    traits = encoding_of(path, reading)
    return laid_out(path, source.load(path, traits.encoding), reading.csv, traits)


def laid_out(path: Path, data: source.Bytes, options: CsvOptions, traits: Traits) -> Shard:
    """Judges the layout from `data`, which is the file or its start."""
    quote = "" if options.quote == "none" else options.quote or '"'
    start = len(codecs.BOM_UTF8) if data[:3] == codecs.BOM_UTF8 else 0
    for line in islice(_LINE.finditer(data, start), min(len(data), max(0, (options.header_row or 0) - 1))):
        start = line.end()
    samples = {sign: _sample(data, start, sign, quote) for sign in options.delimiter or _DELIMITERS}
    delimiter = max(samples, key=lambda sign: _support(samples[sign]))
    spare_spaces = None
    if delimiter == " " or (_support(samples[delimiter]) <= 0 and not options.delimiter):
        spare_spaces = _alignment(data, start, quote, options.delimiter == " ")
    if _support(samples[delimiter]) <= 0 or spare_spaces:
        delimiter = " " if spare_spaces else options.delimiter or ","
    rows = samples.get(delimiter, [])
    if quote and rows and delimiter != " ":
        spaced = _quoted_after_spaces(delimiter, quote)
        spare_spaces = (
            spaced if any(cell[0][:1] == b" " for cell in spaced.finditer(data, 0, rows[-1].end)) else None
        )
    if spare_spaces:
        data = data[:start] + closed_up(data[start:], spare_spaces)
        rows = _sample(data, start, delimiter, quote)
    if not rows:
        where = f" from line {options.header_row} on; check --header-row" if options.header_row else ""
        raise InputError(f"{path} is empty{where}")

    not_features = {}
    if options.header_row == 0:
        header, body_start, body = [b"%d" % i for i in range(len(rows[0].cells))], start, rows
    else:
        index = 0 if options.header_row else _header_index(path, data, rows)
        header_row, body_start, body = rows[index], rows[index].end, rows[index + 1 :]
        if delimiter == "\t" and (flags := _orange_flags(data, body_start, quote)):
            body_start, body = flags.end, [row for row in body if row.start >= flags.end]
            not_features = {
                place: "marked as meta, weight or ignore"
                for place, cell in enumerate(flags.cells)
                if {b"m", b"i", b"w", b"meta", b"ignore", b"weight"}.intersection(cell.split())
            }
        header = _fitted_header(header_row, body)
        if not options.header_row and (likeness := _likeness_to_values(header, body)):
            raise InputError(
                f"{path}: its first row {likeness}; pass --header-row 0 if they are values, "
                f"or --header-row {source.line_at(data, header_row.start)} if they name the columns"
            )
    names = _names(path, header)
    sample = [row.cells for row in body]
    unnamed = [i for i, cell in enumerate(header) if not cell]
    spare = {names[i] for i in unnamed if not any(any(cells[i : i + 1]) for cells in sample)}
    not_features |= {0: UNNAMED_INDEX} if not header[0] else {}
    row_bytes = (rows[-1].end - rows[0].start) // len(rows)
    marks = numbers.marks_in_use(cell for row in sample for cell in row) | set("." * (delimiter == ","))
    roles = {names[place]: role for place, role in not_features.items() if place < len(names)}
    traits |= Traits(decimal_marks=frozenset(marks), not_features=roles)
    return Shard(
        path, data, delimiter, quote, body_start, names, spare, sample, row_bytes, spare_spaces, traits
    )


def _likeness_to_values(header: list[bytes], body: list[_Row]) -> str | None:
    """Says why a first row seems to be no header, if it does."""
    is_number = [bool(_NUMBER.fullmatch(cell)) for cell in header]
    if all(is_number):  # but for 0, 1, 2, ... as pandas names a matrix's columns, or 1, 2, 3, ...
        counted = [[b"%d" % number for number in range(first, first + len(header))] for first in (0, 1)]
        return None if header in counted else "holds only numbers"
    rows = [row.cells for row in body if len(row.cells) == len(header)]
    if not any(is_number) and (len(header) < _FEWEST_TELLING_WORDS or header in rows):
        return None
    fits = (
        any(_NUMBER.fullmatch(cells[place]) if is_number[place] else cells[place] == cell for cells in rows)
        for place, cell in enumerate(header)
    )
    return "holds cells like those below it" if all(fits) else None


def _orange_flags(data: source.Bytes, start: int, quote: str) -> _Row | None:
    """Returns the row of flags, if the two rows from `start` are Orange's types and flags."""
    rows = list(islice(_rows(data, start, "\t", quote), 2))
    if len(rows) < 2 or not all(map(_ORANGE_TYPE.fullmatch, rows[0].cells)):
        return None
    types, flags = rows
    has_keyword = any(cell and b" " not in cell for cell in types.cells) or b"class" in flags.cells
    are_letters = all(len(cell) == 1 for cell in flags.cells)  # as in data that is coded by letters
    are_flags = all(map(_ORANGE_FLAGS.fullmatch, flags.cells)) and not are_letters
    return flags if has_keyword and are_flags and len(types.cells) > 1 and flags.end < len(data) else None


def _alignment(data: source.Bytes, start: int, quote: str, is_named: bool) -> re.Pattern[bytes] | None:
    """Returns the spare spaces of a table whose cells are parted by runs of spaces, or None for another.

    Unless the space `is_named` as the delimiter, one column must hold numbers, since prose has spaces too.
    """
    cell = rf"((?<![^ \r\n]){quoted_cell(quote)})" if quote else "(\0)"
    spaces = re.compile(rf"{cell}|(?<![^\r\n]) +| +(?![^ \r\n])".encode())
    head = data[start : start + _SAMPLE_BYTES]
    head = head[: head.rfind(b"\n") + 1 or None] if len(head) == _SAMPLE_BYTES else head
    rows = [row.cells for row in _sample(closed_up(head, spaces), 0, " ", quote) if row.cells[0][:1] != b"#"]
    if not rows or len(set(map(len, rows[1:] or rows))) > 1 or not 0 <= len(rows[-1]) - len(rows[0]) <= 1:
        return None
    has_numbers = any(all(map(_NUMBER.fullmatch, column)) for column in zip(*rows[1:], strict=True))
    return spaces if len(rows[0]) > 1 and (is_named or has_numbers) else None


def closed_up(data: source.Bytes, spare_spaces: re.Pattern[bytes]) -> bytes:
    """Takes out the spaces that align columns, or those in `a, "b"`, where Arrow would keep the quotes."""
    return spare_spaces.sub(rb"\1" if b'"' in data or b"'" in data else b"", data)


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
    return re.compile(rf"(?<![^{re.escape(delimiter)}\r\n]) *+({quoted_cell(quote)})".encode())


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
        raise encoding_error(path) from None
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
