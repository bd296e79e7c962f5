"""Opening a file, and saying which one failed."""

import io
import lzma
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from gpu_mifs.errors import InputError, MifsError, one_line

MOST_MAPPED_SHARDS = 64  # a mapping holds its file open, so later shards are copied into memory
COMPRESSION_SUFFIXES = (".gz", ".bz2", ".xz", ".zst")


def root_of(paths: Sequence[Path]) -> Path:
    return Path(os.path.commonpath([os.path.abspath(path.parent) for path in paths]))


def open_text(path: Path) -> io.TextIOWrapper:
    """The decompressed file as UTF-8, with every kind of line end as a newline."""
    import pyarrow as pa

    stream = lzma.open(path) if path.suffix == ".xz" else pa.input_stream(path)  # noqa: SIM115
    return io.TextIOWrapper(stream, encoding="utf-8-sig", errors="replace")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turns a failure to read into a refusal that names the file."""
    try:
        yield
    except MifsError:
        raise
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        reason = "does not exist" if isinstance(error, FileNotFoundError) else "may not be opened"
        raise InputError(f"{path} {reason}; check the path and its permissions") from error
    except Exception as error:  # on a damaged file, the format libraries raise nearly every kind
        reason = one_line(error)[:160] or type(error).__name__
        raise InputError(
            f"{path} cannot be read ({reason}); if it is cut short or damaged, copy or save it again"
        ) from error
