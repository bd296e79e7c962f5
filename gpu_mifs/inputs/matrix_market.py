"""Matrix Market files. SciPy parses them, whole or a block of lines at a time."""

import io
import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from scipy.io import mminfo, mmread

from gpu_mifs.errors import InputError
from gpu_mifs.inputs.chunks import Tile
from gpu_mifs.inputs.matrix_tiles import Tiler, Values, entries_in_tile
from gpu_mifs.inputs.opening import line_blocks, open_text

_COMMENTS = re.compile(rb"\A(\s*%.*)*+")
_HEADER = re.compile(rb"(?P<banner>.*\n)(?:\s*%.*\n)*+\s*+.+\n?")
_FILLED_LINE = re.compile(rb"\S.*")
_THREE_FIELDS = re.compile(rb"\s*.+\n\s*\S+[ \t]+\S+[ \t]+\S")  # in the line after the sizes
_IN_NUMBERS = b"0123456789+-.eE \t\nnaifNAIFty"
_LEAST_LINE_BYTES = 4


def read_market(path: Path) -> Any:
    with open_text(path) as file:
        return _parsed(path, file.read().encode(), 1)


def _parsed(path: Path, content: bytes, first_line: int) -> Any:
    # SciPy's parser reads 2,5 as 2. It crashes on a NUL, on a last line that ends in a space, and on
    # the shapes refused below.
    content = content if content.endswith(b"\n") else content + b"\n"
    comments = next(_COMMENTS.finditer(content))[0]
    if stray := content.translate(None, _IN_NUMBERS)[len(comments.translate(None, _IN_NUMBERS)) :][:1]:
        line = content.count(b"\n", 0, content.index(stray, len(comments))) + first_line
        raise InputError(f"{path}, line {line}: {chr(stray[0])!r} is no part of a number; write them as 1.5")
    if re.match(rb"(?i).*\b(integer|pattern)\b", content):
        content = _as_declared(path, content, len(comments))
    rows, features, *_, symmetry = mminfo(io.BytesIO(content))
    if not rows or (symmetry != "general" and rows != features):
        raise InputError(f"{path} declares a {symmetry} matrix of {rows} by {features}; correct its header")
    return mmread(io.BytesIO(content))


def _as_declared(path: Path, content: bytes, numbers_start: int) -> bytes:
    """Declares as real the integers that R spells 1e+05. SciPy would stop at the `e`, or skip a value."""
    banner = content[: content.index(b"\n")]
    if b"pattern" in banner.lower():
        if _THREE_FIELDS.match(content, numbers_start):
            raise InputError(f"{path} declares a pattern, but lists values; correct its header")
        return content
    if all(content.find(sign, numbers_start) < 0 for sign in b".eEnNiI"):
        return content
    return re.sub(rb"(?i)(unsigned-)?integer", b"real", banner) + content[len(banner) :]


def market_tiles(path: Path, budget: int) -> Iterator[Tile] | None:
    """Returns the tiles of a file, or None if it must be read whole, as a dense symmetric matrix must."""
    size = max(entries_in_tile(budget) * _LEAST_LINE_BYTES, 2**12)
    blocks = line_blocks(path, size)
    _, start = next(blocks, (1, b""))
    while not (header := _HEADER.match(start)) and (block := next(blocks, None)):
        start += block[1]
    if header is None:
        return None
    rows, features, entries, layout, field, symmetry = mminfo(io.BytesIO(header[0] + b"\n"))
    if not entries or field == "complex" or (layout == "array" and symmetry != "general"):
        return None

    def parts() -> Iterator[Any]:
        found = 0
        for line, block in chain([(header[0].count(b"\n") + 1, start[header.end() :])], blocks):
            if count := sum(1 for _ in _FILLED_LINE.finditer(block)):
                shape = f"{count} 1\n" if layout == "array" else f"{rows} {features} {count}\n"
                yield _parsed(path, header["banner"] + shape.encode() + block, line - 2)
                found += count
        if found != entries:
            raise ValueError(f"it has {found:,} entries, but declares {entries:,}")

    tiler = Tiler(str(path), (rows, features), None, budget)

    def dense() -> Iterator[Tile]:
        values = Values(part.ravel() for part in parts())
        yield from tiler.dense(values, by_row=False)
        if not values.is_used_up():
            raise ValueError("it has more values than it declares")

    return dense() if layout == "array" else tiler.summands(parts())
