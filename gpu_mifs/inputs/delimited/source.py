"""A file, compressed or not and in any encoding, as UTF-8 bytes."""

import codecs
import mmap
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import charset_normalizer
import pyarrow as pa

from gpu_mifs._helpers import limits
from gpu_mifs.errors import InputError
from gpu_mifs.inputs.opening import is_compressed, naming_faults, open_bytes

Bytes = bytes | mmap.mmap

_MAP_FROM_BYTES = 2**24  # a map holds a descriptor open, and there may be thousands of small shards
_ENCODING_SAMPLE_BYTES = 2**22
# On a few accented names, a choice among all code pages is often wrong.
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_SAMPLE_END = re.compile(rb"(?:..)*?(?=[\0-\x7f]|.?\Z)", re.DOTALL)  # between characters in all of them


def load(path: Path, encoding: str | None) -> Bytes:
    """Returns the whole file. A large one that is plain UTF-8 already is mapped."""
    with naming_faults(path):
        encoding = _encoding(path, encoding)
        if _is_utf8(encoding) and not is_compressed(path) and path.stat().st_size >= _MAP_FROM_BYTES:
            with path.open("rb") as file:
                data: Bytes = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        else:
            with open_utf8(path, encoding) as file:
                data = file.read()
    require_text(path, data)
    require_short_lines(path, data)
    return data


@contextmanager
def open_utf8(path: Path, encoding: str | None) -> Iterator[Any]:
    """Opens the file for reading as UTF-8 bytes."""
    encoding = _encoding(path, encoding)
    with open_bytes(path) as file:
        try:
            yield (
                file
                if _is_utf8(encoding)
                else pa.transcoding_input_stream(pa.input_stream(file), encoding, "utf-8")
            )
        except UnicodeError:
            raise encoding_error(path) from None


def _is_utf8(encoding: str) -> bool:
    return codecs.lookup(encoding).name in ("utf-8", "utf-8-sig")


def _encoding(path: Path, given: str | None) -> str:
    if given:
        return given
    with open_bytes(path) as file:
        if (detected := _detected_encoding(file.read(_ENCODING_SAMPLE_BYTES + 2**10))) is None:
            raise encoding_error(path)
    return detected


def require_text(path: Path, start: Bytes) -> None:
    if start.find(b"\0", 0, 1024) >= 0:
        raise encoding_error(path)


def encoding_error(path: Path) -> InputError:
    return InputError(f"{path} is not text, or is in another encoding; name that, as in --encoding cp1252")


def line_at(data: Bytes, offset: int) -> int:
    """The number, from 1, of the line that holds a byte."""
    before = data[:offset]
    return 1 + (before.count(b"\n") or before.count(b"\r"))


def _detected_encoding(data: Bytes) -> str | None:
    end = _SAMPLE_END.match(data, _ENCODING_SAMPLE_BYTES)
    best = charset_normalizer.from_bytes(
        data[: end.end() if end else None],
        cp_isolation=_ENCODINGS,
        # A table is not prose: judged by its looks, UTF-8 with a few "€" would pass for Windows-1252.
        # With next to nothing to look at, the library takes the first encoding that decodes.
        steps=1,
        chunk_size=1,
        preemptive_behaviour=False,  # "charset=..." in a cell declares nothing
    ).best()
    return best.encoding if best else None


def require_short_lines(path: Path, data: Bytes, first_line: int = 1) -> None:
    start = 0
    while (stop := start + limits.MAX_LINE_BYTES + 1) <= len(data):
        end = data.rfind(b"\n", start, stop)
        end = max(end, data.rfind(b"\r", max(start, end), stop))
        if end < 0:
            raise InputError(
                f"{path}, line {first_line - 1 + line_at(data, start)}: longer than the limit of "
                f"{limits.MAX_LINE_BYTES:,} bytes; check that this is a CSV file"
            )
        start = end + 1
