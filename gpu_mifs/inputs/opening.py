"""Opens a file, compressed or not, and says which one failed."""

import io
import lzma
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from gpu_mifs._helpers import limits
from gpu_mifs.errors import InputError, MifsError, one_line

MOST_MAPPED_SHARDS = 64  # a mapping holds its file open, so later shards are copied into memory
_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".xz": None}


def is_compressed(path: Path) -> bool:
    return path.suffix.lower() in _CODECS


def open_bytes(path: Path) -> Any:
    """Opens the file for reading its decompressed bytes."""
    if not is_compressed(path):
        return path.open("rb")
    if (codec := _CODECS[path.suffix.lower()]) is None:
        return lzma.open(path)
    import pyarrow as pa

    return pa.input_stream(path, codec)


def open_text(path: Path, encoding: str | None = None, errors: str = "replace") -> io.TextIOWrapper:
    """Opens the decompressed file, by default as UTF-8, with every kind of line end as a newline."""
    return io.TextIOWrapper(open_bytes(path), encoding or "utf-8-sig", errors)


def line_blocks(
    path: Path, size: int, encoding: str | None = None, errors: str = "replace"
) -> Iterator[tuple[int, bytes]]:
    """Yields UTF-8 blocks of whole lines of about `size` bytes, each with its first line's number."""
    line, longest = 1, limits.MAX_LINE_BYTES
    with open_text(path, encoding, errors) as file:
        while text := file.read(size):
            rest = file.readline(longest)
            block = (text + rest).encode()
            first, line = line, line + int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))
            if len(rest) == longest and not rest.endswith("\n"):
                raise InputError(f"{path}, line {line}: longer than {longest:,} bytes; check its format")
            yield first, block


@contextmanager
def naming_faults(path: Path) -> Iterator[None]:
    """Turns a failure to read into a refusal that names the file."""
    try:
        yield
    except MifsError:
        raise
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        reason = "does not exist" if isinstance(error, FileNotFoundError) else "may not be opened"
        raise InputError(f"{path} {reason}; check the path and its permissions") from error
    except UnicodeDecodeError as error:
        expected = "the encoding that it was read with" if error.encoding == "charmap" else error.encoding
        raise InputError(
            f"{path} is damaged, or is not in {expected}; check it, or name its --encoding"
        ) from error
    except (KeyboardInterrupt, SystemExit, GeneratorExit):
        raise
    except BaseException as error:  # on a damaged file, the format libraries raise nearly every kind
        reason = one_line(error)[:160] or type(error).__name__
        raise InputError(
            f"{path} cannot be read ({reason}); if it is cut short or damaged, copy or save it again"
        ) from error
