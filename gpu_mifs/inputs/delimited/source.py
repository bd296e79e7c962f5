"""A file, compressed or not and in any encoding, as UTF-8 bytes."""

import codecs
import lzma
import mmap
import re
from pathlib import Path

import charset_normalizer
import pyarrow as pa

from gpu_mifs._helpers import limits
from gpu_mifs.errors import InputError

Bytes = bytes | mmap.mmap

_ARROW_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
_MAP_FROM_BYTES = 2**24  # a map holds a descriptor open, and there may be thousands of small shards
_ENCODING_SAMPLE_BYTES = 2**22
# On a few accented names, a choice among all code pages is often wrong.
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_SAMPLE_END = re.compile(rb"(?:..)*?(?=[\0-\x7f]|.?\Z)", re.DOTALL)  # between characters in all of them


def load(path: Path, encoding: str | None) -> Bytes:
    data = _decompressed(path)
    encoding = encoding or _detected_encoding(data)
    if encoding is None:
        raise encoding_error(path)
    if codecs.lookup(encoding).name not in ("utf-8", "utf-8-sig"):
        try:
            data = str(data, encoding).encode()
        except UnicodeError:
            raise encoding_error(path) from None
    if data.find(b"\0", 0, 1024) >= 0:
        raise encoding_error(path)
    _check_line_lengths(path, data)
    return data


def encoding_error(path: Path) -> InputError:
    return InputError(f"{path} is not text, or is in another encoding; name that, as in --encoding cp1252")


def line_at(data: Bytes, offset: int) -> int:
    """The number, from 1, of the line that holds a byte."""
    before = data[:offset]
    return 1 + (before.count(b"\n") or before.count(b"\r"))


def _decompressed(path: Path) -> Bytes:
    suffix = path.suffix.lower()
    try:
        if suffix == ".xz":
            return lzma.decompress(path.read_bytes())
        if suffix in _ARROW_CODECS:
            with pa.input_stream(pa.py_buffer(path.read_bytes()), _ARROW_CODECS[suffix]) as stream:
                return stream.read()
        if path.stat().st_size < _MAP_FROM_BYTES:
            return path.read_bytes()
        with path.open("rb") as file:
            return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    except (OSError, lzma.LZMAError) as error:
        reason = getattr(error, "strerror", None) or f"the archive is damaged or cut short ({error})"
        raise InputError(f"cannot read {path}: {reason}") from None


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


def _check_line_lengths(path: Path, data: Bytes) -> None:
    start = 0
    while (stop := start + limits.MAX_LINE_BYTES + 1) <= len(data):
        end = data.rfind(b"\n", start, stop)
        end = max(end, data.rfind(b"\r", max(start, end), stop))
        if end < 0:
            raise InputError(
                f"{path}, line {line_at(data, start)}: longer than the limit of "
                f"{limits.MAX_LINE_BYTES:,} bytes; check that this is a CSV file"
            )
        start = end + 1
