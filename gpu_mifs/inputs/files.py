"""Lists the files of a path, folder or glob, and recognizes their format."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from gpu_mifs.errors import InputError, suggestion
from gpu_mifs.inputs.opening import is_compressed, naming_faults, open_text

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


@dataclass(frozen=True)
class Files:
    """The shards of one data set, in the order of their rows."""

    paths: Sequence[Path]
    format: str
    root: Path  # of all shards. The names of folders below it may hold columns

    def size(self) -> int:
        """Returns their bytes on disk."""
        return sum(map(size_of, self.paths))

    def plain_size(self) -> int | None:
        """As `size`, but None if any is compressed."""
        return None if any(map(is_compressed, self.paths)) else self.size()

    def each(self) -> list["Files"]:
        """Returns every file as a data set of its own."""
        return [replace(self, paths=[path], root=_root_of([path])) for path in self.paths]


def size_of(path: Path) -> int:
    with naming_faults(path):
        return path.stat().st_size


def is_path(X: Any) -> bool:
    """Whether `X` is a file, a folder, a glob, a list of `Path` objects, or a `Files`."""
    is_list = isinstance(X, list) and bool(X) and all(isinstance(item, os.PathLike | Files) for item in X)
    return is_list or isinstance(X, str | os.PathLike | Files)


def list_files(source: Any) -> Files:
    """Lists what `is_path` accepts, in natural order (part-2 before part-10). All must have one format."""
    if isinstance(source, Files):
        return source
    if not isinstance(source, list):
        paths = _paths_of(source)
        formats = [(path, file_format(path)) for path in paths]
    else:
        parts = list(map(list_files, source))
        paths, formats = (
            [path for part in parts for path in part.paths],
            [(part.paths[0], part.format) for part in parts],
        )
    for path, other in formats:
        if other != formats[0][1]:
            raise InputError(
                f"{path} looks like {other}, but {paths[0]} like {formats[0][1]}; "
                f"name the shards of one format with a glob, such as '*{paths[0].suffix}'"
            )
    return Files(paths, formats[0][1], _root_of(paths))


def _root_of(paths: Sequence[Path]) -> Path:
    return Path(os.path.commonpath([os.path.abspath(path.parent) for path in paths]))


def _paths_of(source: str | os.PathLike[str]) -> list[Path]:
    path = Path(os.path.expanduser(source))
    if not os.fspath(source):
        raise InputError("the path is empty; name a file, a folder or a glob")
    with naming_faults(path):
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


def file_format(path: Path) -> str:
    """Returns the format's name: by the suffix, or by the first lines where the suffix does not tell."""
    compressed = is_compressed(path)
    suffix = (path.with_suffix("") if compressed else path).suffix.lower()
    name = _FORMAT_OF_SUFFIX.get(suffix)
    if name == "unsupported":
        raise InputError(f"{path}: {suffix} files are not read; give CSV, Parquet, svmlight or .npz")
    if name and compressed and name not in _TEXT_FORMATS:
        raise InputError(f"{path}: a compressed {name} file is not read; decompress it first")
    with naming_faults(path):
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
