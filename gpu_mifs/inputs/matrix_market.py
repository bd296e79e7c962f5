"""Matrix Market files. SciPy parses them, whole or a block of lines at a time."""

import io
import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.io import mminfo, mmread

from gpu_mifs.errors import InputError
from gpu_mifs.inputs.cells.arrays import in_parallel
from gpu_mifs.inputs.chunks import Tile
from gpu_mifs.inputs.matrix_tiles import Tiler, Values, entries_in_tile
from gpu_mifs.inputs.opening import line_blocks, open_text

_HEADER = re.compile(rb"(?P<banner>.*\n)(?:\s*%.*\n)*+\s*+(?P<sizes>.+)\n?")
_FILLED_LINE = re.compile(rb"\S.*")
_NUMBER = r"-?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?|(?i:nan|inf|infinity))"
_HOW_TO_WRITE = {  # by the number of values in an entry
    0: "nothing more, since the header says pattern",
    1: "a value such as 2, -1.5 or NaN, with no leading plus",
    2: "two values",
}
_LEAST_LINE_BYTES = 4
_CHECKED_BYTES = 2**20  # that a thread takes at a time


def read_market(path: Path) -> Any:
    with open_text(path) as file:
        return _parsed(path, file.read().encode(), 1)


def _parsed(path: Path, content: bytes, first_line: int) -> Any:
    # SciPy's parser crashes on a last line that ends in a space, and on the shapes refused below.
    content = content if content.endswith(b"\n") else content + b"\n"
    if (header := _HEADER.match(content)) is None:
        raise InputError(f"{path} ends before the line with its sizes; copy or save it again")
    rows, features, _, layout, field, symmetry = _declared(path, header)
    if not rows or (symmetry != "general" and rows != features):
        raise InputError(f"{path} declares a {symmetry} matrix of {rows} by {features}; correct its header")
    _require_entries(path, content, header.end(), first_line, layout, field)
    if "integer" in field and any(content.find(sign, header.end()) >= 0 for sign in b".eEnNiI"):
        # R spells some integers 1e+05. SciPy would stop at the `e`, or skip a value.
        content = re.sub(rb"(?i)(unsigned-)?integer", b"real", content, count=1)
    return mmread(io.BytesIO(content), spmatrix=True)


def _declared(path: Path, header: re.Match[bytes]) -> Any:
    """Returns the rows, features, entries, layout, field and symmetry in a header."""
    if not header["banner"].lstrip().startswith(b"%"):
        raise InputError(f"{path} does not start with %%MatrixMarket; check its format, and save it as UTF-8")
    if not re.fullmatch(rb"[\d \t]+", header["sizes"]):
        raise InputError(f"{path} gives its sizes as {_quoted(header['sizes'])}; write them in plain digits")
    return mminfo(io.BytesIO(header[0] + b"\n"))


def _require_entries(
    path: Path, content: bytes, start: int, first_line: int, layout: str, field: str
) -> None:
    """Refuses a line that is no entry. SciPy would read 2,5 and 2.000.000 as 2."""
    indices, values = 2 * (layout == "coordinate"), {"pattern": 0, "complex": 2}.get(field, 1)
    entry = r"[ \t]+".join([r"0*[1-9]\d*"] * indices + [_NUMBER] * values)
    lines = rf"(?:[ \t]*(?:{entry}[ \t]*)?\n)*"
    edges = [start] + [
        content.index(b"\n", place) + 1 for place in range(start, len(content), _CHECKED_BYTES)
    ]
    buffers = [None, pa.py_buffer(np.array([*edges, len(content)], np.int64)), pa.py_buffer(content)]
    blocks = pa.Array.from_buffers(pa.large_binary(), len(edges), buffers)

    def is_sound(block: int) -> bool:
        return pc.match_substring_regex(blocks.slice(block, 1), f"^{lines}$").true_count == 1

    if all(sound := in_parallel(is_sound, range(len(blocks)))):
        return
    place = next(re.compile(lines.encode() + b"+").finditer(content, edges[sound.index(False)])).end()
    line, text = content.count(b"\n", 0, place) + first_line, content[place : content.index(b"\n", place)]
    wanted = ["a row and a column in digits, counted from 1"] * bool(indices) + [_HOW_TO_WRITE[values]]
    raise InputError(f"{path}, line {line}: {_quoted(text)} is no entry; write {', then '.join(wanted)}")


def _quoted(text: bytes) -> str:
    return repr(text[:60].decode(errors="replace"))


def market_tiles(path: Path, budget: int) -> Iterator[Tile] | None:
    """Returns the tiles of a file, or None if it must be read whole, as a dense symmetric matrix must."""
    size = max(entries_in_tile(budget) * _LEAST_LINE_BYTES, 2**12)
    blocks = line_blocks(path, size)
    _, start = next(blocks, (1, b""))
    while not (header := _HEADER.match(start)) and (block := next(blocks, None)):
        start += block[1]
    if header is None:
        return None
    rows, features, entries, layout, field, symmetry = _declared(path, header)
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
