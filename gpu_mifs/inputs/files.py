"""Lists the files of a path, folder or glob, and recognizes their format."""

import glob
import json
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from gpu_mifs.errors import InputError, suggestion
from gpu_mifs.inputs.dataset import Reading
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
    "JSON": ".json .jsonl .ndjson",
    "Excel": ".xlsx .xlsm .xlsb .xls .ods",
    "ARFF": ".arff",
    "unsupported": ".h5 .hdf5 .h5ad .pkl .orc .avro .zip .tar",
}
_FORMAT_OF_SUFFIX = {suffix: name for name, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}
_TEXT_FORMATS = ("CSV", "JSON", "ARFF", "svmlight", "Matrix Market")
MATRIX_FORMATS = ("svmlight", "Matrix Market", "npy", "npz", "MATLAB")
TEXT, LABEL = "text", "label"  # the columns that a folder of documents, or a fastText file, gives
_FORMAT_OF_START = {
    "PAR1\x15": "Parquet",
    "%%MatrixMarket": "Matrix Market",
    r"\s*(%.*\s+)*(?i:@relation)\s": "ARFF",
    r'\s*\{\s*"[^\n]*":': "JSON",
    r"\s*__label__\S": "fastText",
}
# Any lines with no features, then the end or a line with some.
_SVMLIGHT_START = re.compile(
    r"([ \t]*+[-+.\deE]*+[ \t]*+(#.*+)?(\n|\Z))*+"
    r"(\Z|([ \t]*[-+]?[\d.,]+([eE][-+]?\d+)?(:[\d.eE+-]+)?)?[ \t]+(qid|\d+):)"
)
_COUNTED_SHARD = re.compile(r"(.*?)([0-9]{1,9})(-of-[0-9]{1,9}\b.*)")
_NUMBERED_SHARD = re.compile(r"((?:part|shard|chunk)[-._]?)([0-9]{1,9})(\..*)")
# Hidden files, an open workbook's lock, and what Spark and its like keep beside their data.
_IGNORED = re.compile(r"\..*|~\$.*|_[^=.]*(\.(parquet|json|crc))?|Thumbs\.db|desktop\.ini|dataset_dict\.json")
_SPLIT = re.compile(r"(?<![^\W_])(train(?:ing)?|test(?:ing)?|val(?:id(?:ation)?)?|dev|eval)(?![^\W_])", re.I)
_HEADER_LINES = 4
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class Files:
    """The shards of one data set, in the order of their rows."""

    paths: Sequence[Path]
    format: str
    root: Path  # of all shards. The names of folders below it may hold columns
    whole_keys: frozenset[str] = frozenset()  # those of such columns that hold whole numbers

    def partitions(self, path: Path) -> dict[str, Any]:
        """Returns, as Arrow scalars, the columns that a shard has in folder names such as `year=2024`."""
        if not (keys := _keys_of(path, self.root)):
            return {}
        import pyarrow as pa

        return {
            name: pa.scalar(value, pa.string()).cast(pa.int32() if name in self.whole_keys else pa.string())
            for name, value in keys.items()
        }

    def size(self) -> int:
        """Returns their bytes on disk."""
        return sum(map(size_of, self.paths))

    def plain_size(self) -> int | None:
        """As `size`, but None if any is compressed."""
        return None if any(map(is_compressed, self.paths)) else self.size()

    def as_shards(self) -> "Files":
        """Returns the files as data, where they might also have been a folder of documents for each class."""
        return replace(self, format="CSV") if self.format == "class folders" else self

    def as_documents(self, column: str) -> "Files":
        """Returns plain text files as documents, unless they have a header with this column."""
        if self.format not in ("CSV", "svmlight", "class folders") or _format_by_suffix(self.paths[0]):
            return self
        from gpu_mifs.inputs.encoding import encoding_of

        with (
            naming_faults(path := self.paths[0]),
            open_text(path, encoding_of(path, Reading()).encoding) as file,
        ):
            lines = [line for _ in range(_HEADER_LINES) if (line := file.readline(2**20).strip())]
        if _have_header(lines, column):
            return self.as_shards()
        return self if self.format == "class folders" else replace(self, format="lines")

    def each(self) -> list["Files"]:
        """Returns every file as a data set of its own."""
        return [replace(self, paths=[path], root=Path(os.path.abspath(path.parent))) for path in self.paths]


def _have_header(lines: list[str], column: str) -> bool:
    """Whether some first lines name a column of a table. Prose may hold the same word between commas."""
    cell = f'"?{re.escape(column)}"?'
    if any(re.search(f"(^|[,;|\t]){cell}[,;|\t]\\S|\\S[,;|\t]{cell}$", line) for line in lines):
        return True
    if not lines or not (found := re.search(f"(?:^|([,;|\t])) *{cell} *(?:$|([,;|\t]))", lines[0])):
        return False
    delimiter = found[1] or found[2]
    return not delimiter or all(line.count(delimiter) >= lines[0].count(delimiter) for line in lines)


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
        root = Path(os.path.abspath(os.path.expanduser(source)))
        while not root.is_dir():  # above a file, or a glob's first wildcard
            root = root.parent
        if _are_documents(paths, root):
            return Files(paths, "class folders", root)
        formats = [(path, file_format(path)) for path in paths]
    elif len(parts := list(map(list_files, source))) == 1:
        return parts[0]
    else:
        paths = [path for part in parts for path in part.paths]
        formats, root = (
            [(part.paths[0], part.format) for part in parts],
            Path(os.path.commonpath([part.root for part in parts])),
        )
    for path, other in formats:
        if other != formats[0][1]:
            raise InputError(
                f"{path} looks like {other}, but {paths[0]} like {formats[0][1]}; "
                f"name the shards of one format with a glob, such as '*{paths[0].suffix}'"
            )
    keys = {pair for path in paths for pair in _keys_of(path, root).items()}
    others = {name for name, value in keys if value and not re.fullmatch("0|-?[1-9][0-9]{0,8}", value)}
    return Files(paths, formats[0][1], root, frozenset(name for name, _ in keys if name not in others))


def _keys_of(path: Path, root: Path) -> dict[str, str | None]:
    folders = (
        Path(os.path.abspath(path.parent)).parts[len(root.parts) :] if "=" in str(path.absolute()) else ()
    )
    pairs = (map(unquote, folder.split("=", 1)) for folder in folders if "=" in folder)
    return {name: None if value == _NO_VALUE else value for name, value in pairs}


def in_subfolders(paths: Sequence[Path], root: Path) -> list[Path]:
    return [path for path in paths if os.path.dirname(os.path.abspath(path)) != str(root)]


def _are_documents(paths: Sequence[Path], root: Path) -> bool:
    """Whether the files in the subfolders of `root` are plain text, in no format of data."""
    if len(below := in_subfolders(paths, root)) < 2 or any(map(_format_by_suffix, below)):
        return False
    # A document may well look like another format, but not every one of them.
    glanced = below[:: len(below) // 8 + 1]
    return any(file_format(path) == "CSV" for path in glanced)


def _format_by_suffix(path: Path) -> str | None:
    return _FORMAT_OF_SUFFIX.get((path.with_suffix("") if is_compressed(path) else path).suffix.lower())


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
    if path.is_dir():
        _require_one_split(paths, path)
    return paths


def _require_one_split(paths: Sequence[Path], folder: Path) -> None:
    """Refuses a folder with training and test data, since scores that have seen both flatter a model."""
    patterns = {}
    for path in paths:
        *folders, name = path.relative_to(folder).parts
        for depth, own in enumerate(folders):
            if _SPLIT.fullmatch(own):
                patterns[own.lower()] = folder.joinpath(*folders[: depth + 1])
        is_document = folders and not _format_by_suffix(path)  # whose name says nothing
        if not is_document and (split := _SPLIT.search(name)):
            patterns[split[1].lower()] = path.with_name(f"{name[: split.end()]}*")
    if len(patterns) > 1:
        training = min(patterns, key=lambda split: not split.startswith("train"))
        raise InputError(
            f"{folder} holds the splits {' and '.join(sorted(patterns))}; name one with a glob, such as "
            f"'{patterns[training]}', or all with '{folder / '*'}'"
        )


def _require_every_shard(paths: Sequence[Path], whole_folder: bool) -> None:
    """Refuses a gap among names like 2-of-8, and in a whole folder among names like part-2.

    A partition's folder lacks the parts that had no row of its value.
    """
    series: dict[tuple[Path, str, str], dict[int, str]] = {}
    for path in paths:
        if match := _COUNTED_SHARD.fullmatch(path.name) or (
            whole_folder and "=" not in path.parent.name and _NUMBERED_SHARD.fullmatch(path.name)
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
    name = _format_by_suffix(path)
    if name == "unsupported":
        raise InputError(f"{path}: {path.suffix} files are not read; give CSV, Parquet, svmlight or .npz")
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
    for pattern, name in _FORMAT_OF_START.items():
        if re.match(pattern, start):
            return name
    return "svmlight" if _SVMLIGHT_START.match(start) else "CSV"


def _files_under(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        yield path
        return
    if (path / "state.json").is_file() and (path / "dataset_info.json").is_file():  # from `save_to_disk`
        yield from (
            path / Path(own["filename"]).name
            for own in json.loads((path / "state.json").read_bytes())["_data_files"]
        )
        return
    if (path / "dataset_dict.json").is_file():
        first = json.loads((path / "dataset_dict.json").read_bytes())["splits"][0]
        raise InputError(f"{path} holds a data set's splits; name one, such as {path / first}")
    for child in path.iterdir():
        if not _is_ignored(child):
            yield from _files_under(child)


def _is_ignored(path: Path) -> bool:
    return bool(_IGNORED.fullmatch(path.name))


def _natural_order(path: Path) -> tuple[list[int | str], Path]:
    pieces = re.split(r"([0-9]+)", str(path))
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)], path
