"""A whole text file as UTF-8 bytes, and the checks that it is text in lines."""

import mmap
from pathlib import Path

from gpu_mifs._helpers import limits
from gpu_mifs.errors import InputError
from gpu_mifs.inputs.encoding import encoding_error, open_utf8
from gpu_mifs.inputs.opening import is_compressed, naming_faults

Bytes = bytes | mmap.mmap

_MAP_FROM_BYTES = 2**24  # a map holds a descriptor open, and there may be thousands of small shards


def load(path: Path, encoding: str | None) -> Bytes:
    """Returns the whole file. A large one that is plain UTF-8 already is mapped."""
    with naming_faults(path):
        if not encoding and not is_compressed(path) and path.stat().st_size >= _MAP_FROM_BYTES:
            with path.open("rb") as file:
                data: Bytes = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        else:
            with open_utf8(path, encoding) as file:
                data = file.read()
    require_text(path, data)
    require_short_lines(path, data)
    return data


def require_text(path: Path, start: Bytes) -> None:
    if start.find(b"\0", 0, 1024) >= 0:
        raise encoding_error(path)


def line_at(data: Bytes, offset: int) -> int:
    """The number, from 1, of the line that holds a byte."""
    before = data[:offset]
    return 1 + (before.count(b"\n") or before.count(b"\r"))


def require_short_lines(path: Path, data: Bytes, first_line: int = 1) -> None:
    start = 0
    while (stop := start + limits.MAX_LINE_BYTES + 1) <= len(data):
        end = data.rfind(b"\n", start, stop)
        end = max(end, data.rfind(b"\r", max(start, end), stop))
        if end < 0:
            raise InputError(
                f"{path}, line {first_line - 1 + line_at(data, start)}: longer than the limit of "
                f"{limits.MAX_LINE_BYTES:,} bytes; check its format"
            )
        start = end + 1
