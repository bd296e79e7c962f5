"""Opens a text file of any encoding as UTF-8."""

import codecs
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import chardet
import pyarrow as pa

from gpu_mifs.errors import InputError
from gpu_mifs.inputs.dataset import Reading
from gpu_mifs.inputs.opening import naming_faults, open_bytes
from gpu_mifs.inputs.traits import NO_TRAITS, Traits

_SAMPLE_BYTES = 2**22


def encoding_of(path: Path, reading: Reading) -> Traits:
    """Returns traits with the encoding that was given or saved, or else with chardet's guess and a note."""
    with naming_faults(path), open_bytes(path) as file:
        return encoding_in(file.read(_SAMPLE_BYTES), path, reading)


def encoding_in(start: bytes, path: Path, reading: Reading) -> Traits:
    """As `encoding_of`, for the first bytes of `path`."""
    given, saved = reading.csv.encoding, reading.saved.encoding
    era = chardet.EncodingEra.MODERN_WEB
    # chardet has no answer for text with control characters.
    name = given or chardet.detect(start, max_bytes=_SAMPLE_BYTES, encoding_era=era)["encoding"] or "utf-8"
    if (name := codecs.lookup(name).name) in ("ascii", "utf-8", "utf-8-sig"):
        return NO_TRAITS
    if given or name.startswith(("utf-16", "utf-32")):
        return Traits(name)
    if saved and not saved.startswith(("utf-16", "utf-32")):
        return Traits(saved)
    note = f"text that is not UTF-8 was read as {name}; if that garbles it, name its own with encoding="
    return Traits(name, notes=[note])


@contextmanager
def open_utf8(path: Path, encoding: str | None) -> Iterator[Any]:
    """Opens the decompressed file for reading as UTF-8 bytes. An `encoding` of None is UTF-8 already."""
    with open_bytes(path) as file:
        try:
            yield pa.transcoding_input_stream(pa.input_stream(file), encoding, "utf-8") if encoding else file
        except UnicodeError:
            raise encoding_error(path) from None


def encoding_error(path: Path) -> InputError:
    return InputError(f"{path} is not text, or is in another encoding; name that, as in --encoding cp1252")
