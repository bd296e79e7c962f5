"""Reads files, whole or in chunks. A format's library is imported only when that format is read.

A reader is a module with three functions, which the functions here call and describe.
"""

from collections.abc import Iterator
from dataclasses import replace
from importlib import import_module
from typing import Any

from gpu_mifs.errors import OptionError
from gpu_mifs.inputs.chunks import Chunk
from gpu_mifs.inputs.dataset import Dataset, Reading
from gpu_mifs.inputs.files import Files

_READERS = {
    "CSV": "delimited.reader",
    "Parquet": "table_files",
    "Arrow": "table_files",
    "JSON": "json_files",
    "Excel": "workbooks",
    "ARFF": "arff",
    "class folders": "corpora",
    "fastText": "corpora",
    "lines": "corpora",
    "svmlight": "svmlight",
}


def read(files: Files, reading: Reading) -> Dataset:
    """Returns the files joined by rows: an Arrow table, or a matrix with its target if it has one."""
    if not reading.transposed:
        return _reader(files).read(files, reading)
    from gpu_mifs.inputs.transposing import transposed

    if files.format == "svmlight":
        raise OptionError("transpose does not apply to svmlight, whose rows have labels; leave it out")
    everything = replace(reading, csv=replace(reading.csv, categories=()), columns=None, as_text=(), named=())
    return transposed(_reader(files).read(files, everything), reading, files.format in ("CSV", "Excel"))


def chunks(files: Files, reading: Reading, budget: int) -> Iterator[Chunk]:
    """Yields the files in parts, in order. Making one takes at most half of `budget`, in bytes."""
    return _reader(files).chunks(files, reading, budget)


def bytes_once_read(files: Files, reading: Reading) -> float | None:
    """Estimates the peak of reading the files whole. It is None where compression hides their size."""
    return _reader(files).bytes_once_read(files, reading)


def _reader(files: Files) -> Any:
    return import_module("gpu_mifs.inputs." + _READERS.get(files.format, "matrix_files"))
