"""From a path, folder or glob to a dataset. A format's library is imported only when it is read."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from gpu_mifs.errors import InputError, suggestion
from gpu_mifs.inputs.dataset import Dataset
from gpu_mifs.inputs.opening import COMPRESSION_SUFFIXES, open_text, reading, root_of

if TYPE_CHECKING:
    from gpu_mifs.inputs.delimited.options import CsvOptions

_SUFFIXES = {
    "CSV": ".csv .tsv .tab .psv",
    "Parquet": ".parquet .parq .pq",
    "Arrow": ".feather .arrow .arrows .ipc",
    "svmlight": ".svm .svmlight .libsvm",
    "Matrix Market": ".mtx .mm",
    "npy": ".npy",
    "npz": ".npz",
    "MATLAB": ".mat",
    "unsupported": ".xlsx .xls .ods .json .jsonl .ndjson .h5 .hdf5 .h5ad .pkl .orc .avro .arff .zip .tar",
}
_FORMAT_OF_SUFFIX = {suffix: name for name, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}
_TEXT_FORMATS = ("CSV", "svmlight", "Matrix Market")
# Any lines with no features, then the end or a line with some.
_SVMLIGHT_START = re.compile(
    r"([ \t]*+[-+.\deE]*+[ \t]*+(#.*+)?(\n|\Z))*+(\Z|[ \t]*[-+]?[\d.,]+([eE][-+]?\d+)?[ \t]+(qid|\d+):)"
)
_COUNTED_SHARD = re.compile(r"(.*?)([0-9]{1,9})(-of-[0-9]{1,9}\b.*)")
_NUMBERED_SHARD = re.compile(r"((?:part|shard|chunk)[-._]?)([0-9]{1,9})(\..*)")
_MARKER = re.compile(r"_(SUCCESS|(common_)?metadata|(started|committed)_\w+)|Thumbs\.db|desktop\.ini")


def shard_paths(source: str | os.PathLike[str] | list[Path]) -> list[Path]:
    """The data files of a file, folder or glob, in natural order (part-2 before part-10), or of several."""
    if isinstance(source, list):
        return [path for item in source for path in shard_paths(item)]
    path = Path(os.path.expanduser(source))
    if not os.fspath(source):
        raise InputError("the path is empty; name a file, a folder or a glob")
    with reading(path):
        if path.exists():  # a file's own name may hold brackets
            found = set(_files_under(path))
        elif matches := [Path(match) for match in glob.glob(str(path), recursive=True)]:
            found = {file for match in matches if not _is_ignored(match) for file in _files_under(match)}
        else:
            neighbours = sorted(os.listdir(path.parent)) if path.parent.is_dir() else []
            mend = suggestion(path.name, neighbours) if neighbours else "check the path"
            raise InputError(f"no file matches {path}; {mend}")
    if not found:
        raise InputError(f"{path} holds no data files; name a file, or a folder of shards")
    paths = sorted(found, key=_natural_order)
    shared_format(paths)
    if not path.is_file() and not set("[?") & set(str(path)):
        _require_every_shard(paths, path.is_dir())
    return paths


def _require_every_shard(paths: Sequence[Path], whole_folder: bool) -> None:
    """Refuses a gap among names like 2-of-8, and in a whole folder among names like part-2."""
    series: dict[tuple[Path, str, str], dict[int, str]] = {}
    for path in paths:
        if match := _COUNTED_SHARD.fullmatch(path.name) or (
            whole_folder and _NUMBERED_SHARD.fullmatch(path.name)
        ):
            series.setdefault((path.parent, match[1], match[3]), {})[int(match[2])] = match[2]
    for (folder, start, end), numbers in series.items():
        first, total = min(*numbers, 1), re.match(r"-of-([0-9]+)", end)
        expected = range(first, first + int(total[1]) if total else max(numbers))
        if (absent := next((number for number in expected if number not in numbers), None)) is not None:
            name = f"{start}{absent:0{min(map(len, numbers.values()))}}{end}"
            raise InputError(
                f"the shard {folder / name} is missing; restore it, or list the files to read one by one"
            )


def read_files(
    paths: Sequence[Path],
    csv: CsvOptions,
    *,
    as_text: Sequence[str] = (),
    columns: Sequence[str] | None = None,
    root: Path | None = None,
) -> Dataset:
    """Shards of one format, joined by rows: an Arrow table, or a matrix with its target if it has one.

    `columns` are the only columns to read from a table, and `as_text` those of a CSV file that stay text.
    Folder names below `root`, which is the paths' common folder by default, may hold columns.
    """
    match shared_format(paths):
        case "CSV":
            from gpu_mifs.inputs.delimited.reader import read_delimited

            return Dataset(read_delimited(paths, csv, as_text=as_text, columns=columns))
        case "Parquet" | "Arrow" as name:
            from gpu_mifs.inputs.table_files import read_tables

            return Dataset(read_tables(paths, name, columns, root or root_of(paths)))
        case "svmlight":
            from gpu_mifs.inputs.svmlight import read_svmlight

            return read_svmlight(paths)
        case name:
            from gpu_mifs.inputs.matrix_files import read_matrices

            return read_matrices(paths, name)


def file_format(path: Path) -> str:
    """The format's name: by the suffix, or by the first lines where the suffix does not tell."""
    compressed = path.suffix in COMPRESSION_SUFFIXES
    suffix = (path.with_suffix("") if compressed else path).suffix.lower()
    name = _FORMAT_OF_SUFFIX.get(suffix)
    if name == "unsupported":
        raise InputError(f"{path}: {suffix} files are not read; give CSV, Parquet, svmlight or .npz")
    if name and compressed and name not in _TEXT_FORMATS:
        raise InputError(f"{path}: a compressed {name} file is not read; decompress it first")
    with reading(path):
        path.stat()
        if not path.is_file():  # looking at a pipe's first lines would use them up
            raise InputError(f"{path} is not a regular file; save the data to one")
        if name:
            return name
        with open_text(path) as file:
            start = file.read(2**16)
    if start.startswith("PAR1\x15"):
        return "Parquet"
    if start.startswith("%%MatrixMarket"):
        return "Matrix Market"
    return "svmlight" if _SVMLIGHT_START.match(start) else "CSV"


def shared_format(paths: Sequence[Path]) -> str:
    first = file_format(paths[0])
    for path in paths[1:]:
        if (other := file_format(path)) != first:
            raise InputError(
                f"{path} looks like {other}, but {paths[0]} like {first}; "
                f"name the shards of one format with a glob, such as '*{paths[0].suffix}'"
            )
    return first


def _files_under(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        yield path
        return
    for child in path.iterdir():
        if not _is_ignored(child):
            yield from _files_under(child)


def _is_ignored(path: Path) -> bool:
    return path.name.startswith(".") or bool(_MARKER.fullmatch(path.name))


def _natural_order(path: Path) -> tuple[list[int | str], Path]:
    pieces = re.split(r"([0-9]+)", str(path))
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)], path
