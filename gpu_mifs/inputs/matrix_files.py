"""NumPy, SciPy, MATLAB and Matrix Market files to one dense or sparse matrix."""

import math
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpu_mifs._helpers.arrays import Array, as_slice, is_sparse
from gpu_mifs._helpers.limits import MAX_FEATURES, MAX_ROWS
from gpu_mifs._helpers.memory import require_room
from gpu_mifs.errors import InputError
from gpu_mifs.inputs import matlab
from gpu_mifs.inputs.chunks import Chunk, Outline, Tile
from gpu_mifs.inputs.dataset import Dataset, Reading
from gpu_mifs.inputs.files import Files, size_of
from gpu_mifs.inputs.matrix_tiles import Tiler, Values, tiles_of
from gpu_mifs.inputs.opening import MOST_MAPPED_SHARDS, is_compressed, naming_faults
from gpu_mifs.inputs.unify import joined

_FEATURE_VARIABLES = ("x", "fea", "features", "data")
_TARGET_VARIABLES = ("y", "gnd", "labels", "label", "target", "classes", "class")
_SCIPY_MEMBERS = {"format", "shape", "data"}
_MAPPED_BYTES = 2**22  # of a row-major .npy file at a time, since mapped pages count as used memory
# The peak of reading a file whole and packing it, for each byte of its arrays or of its text.
_BYTES_PER_BYTE = {"npy": 4, "npz": 6, "MATLAB": 6, "Matrix Market": 8}


def read(files: Files, reading: Reading) -> Dataset:
    shards = []
    for number, path in enumerate(files.paths):
        shards.append(_read_file(path, files.format, reading.transposed))
        if files.format == "npy" and number >= MOST_MAPPED_SHARDS:
            shards[-1] = replace(shards[-1], features=np.array(shards[-1].features))
    return joined(shards)


def chunks(files: Files, reading: Reading, budget: int) -> Iterator[Chunk]:
    for path in files.paths:
        if files.format == "npy":
            yield NpyFile(path)
            continue
        with naming_faults(path), ExitStack() as stack:
            needed = _content_bytes(path, files.format) * _BYTES_PER_BYTE[files.format]
            tiles = None
            if 2 * needed > budget or is_compressed(path):
                tiles = _streamed_tiles(path, files.format, budget, stack)
            if tiles is None:
                require_room(
                    needed, budget, f"the arrays of {path}, which cannot be read in parts,", "save it as CSR"
                )
                tiles = tiles_of(_read_file(path, files.format, reading.transposed), budget)
            for tile in tiles:
                _checked(tile.dataset.features, str(path))
                yield tile


def bytes_once_read(files: Files, reading: Reading) -> float | None:
    if files.format == "MATLAB" or files.plain_size() is None:
        return None
    return _BYTES_PER_BYTE[files.format] * sum(_content_bytes(path, files.format) for path in files.paths)


def _content_bytes(path: Path, format_name: str) -> int:
    with naming_faults(path):
        if format_name == "npz":
            with zipfile.ZipFile(path) as archive:
                return sum(member.file_size for member in archive.infolist())
        variables = matlab.variables(path) if format_name == "MATLAB" else []
        return sum(variable.content_bytes() for variable in variables) or size_of(path)


def _read_file(path: Path, format_name: str, transposed: bool) -> Dataset:
    with naming_faults(path):
        if format_name == "Matrix Market":
            from gpu_mifs.inputs.matrix_market import read_market

            dataset = Dataset(_checked(read_market(path), str(path)))
        else:
            dataset = {"npy": _read_npy, "npz": _read_npz, "MATLAB": _read_mat}[format_name](path, transposed)
    return replace(dataset, origin=str(path))


def _streamed_tiles(path: Path, format_name: str, budget: int, stack: ExitStack) -> Iterator[Tile] | None:
    """Returns the tiles of a file, read one by one, or None if its matrix can only be read whole."""
    if format_name == "Matrix Market":
        from gpu_mifs.inputs.matrix_market import market_tiles

        return market_tiles(path, budget)
    return _npz_tiles(path, budget, stack) if format_name == "npz" else _mat_tiles(path, budget)


@dataclass(frozen=True)
class NpyFile(Chunk):
    path: Path
    columns: Array | slice | None = None
    is_in_memory = False

    @property
    def _matrix(self) -> Array:
        with naming_faults(self.path):
            return _checked(load_npy(self.path), str(self.path), native=False)

    def outline(self) -> Outline:
        outline = Outline.of(Dataset(self._matrix, origin=str(self.path)))
        return replace(outline, dtype=outline.dtype.newbyteorder("="))

    def take(self, wanted: Any) -> "NpyFile":
        return NpyFile(self.path, as_slice(np.asarray(wanted, np.int64)))

    @property
    def rows(self) -> int:
        return len(self._matrix)

    @property
    def order(self) -> str:
        return "C" if self._matrix.flags.c_contiguous else "F"

    def copy_to(self, out: Array) -> None:
        """As `Tile.copy_to`."""
        rows, step = self.rows, max(1, _MAPPED_BYTES // max(self._matrix.strides[0], out[:1].nbytes))
        for start in range(0, rows, step):
            out[start : min(start + step, rows)] = self._matrix[start : start + step, self.columns]


def load_npy(path: Path) -> NDArray[Any]:
    """The array, memory-mapped and read-only. Pickled objects are refused, since loading them runs code."""
    try:
        return np.asarray(np.lib.format.open_memmap(path, mode="r"))
    except ValueError as error:
        if "Python objects" not in str(error):
            raise
        raise InputError(
            f"{path} holds pickled objects; save it after astype(float) or astype(str)"
        ) from None


def as_labels(values: Any, where: str) -> NDArray[Any]:
    """A row or column of labels as a vector."""
    if sum(length != 1 for length in values.shape) > 1:
        raise InputError(
            f"{where} has shape {values.shape}; give one label for each row, not one-hot columns"
        )
    values = values.ravel() if isinstance(values, np.ndarray) else values.toarray().ravel()
    if values.dtype == object:  # a MATLAB cell array
        values = np.concatenate([cell.ravel() for cell in values])
    if values.dtype.kind in "cV":
        raise InputError(f"{where} has type {values.dtype}; give real numbers or text as labels")
    return _in_native_order(values)


def _read_npy(path: Path, transposed: bool) -> Dataset:
    return Dataset(_checked(load_npy(path), str(path)))


def _read_npz(path: Path, transposed: bool) -> Dataset:
    with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
        if not _SCIPY_MEMBERS.issubset(archive):
            return _from_variables(dict(archive), path, transposed)
    from scipy import sparse

    return Dataset(_checked(sparse.load_npz(path), str(path)))


def _npz_tiles(path: Path, budget: int, stack: ExitStack) -> Iterator[Tile] | None:
    archive = stack.enter_context(
        np.lib.npyio.NpzFile(stack.enter_context(path.open("rb")), allow_pickle=False)
    )
    members = stack.enter_context(zipfile.ZipFile(path))
    shapes, is_by_row, values = {}, {}, {}
    for name in archive:
        stream = stack.enter_context(members.open(f"{name}.npy"))
        is_old = np.lib.format.read_magic(stream) == (1, 0)
        read_header = np.lib.format.read_array_header_1_0 if is_old else np.lib.format.read_array_header_2_0
        shapes[name], is_fortran, dtype = read_header(stream)
        is_by_row[name], values[name] = (
            not is_fortran,
            Values.in_stream(stream, dtype, math.prod(shapes[name])),
        )
    if not _SCIPY_MEMBERS.issubset(archive):
        matrix, target = _roles(shapes, path)
        return _tiler(path, shapes[matrix], archive, target, budget).dense(values[matrix], is_by_row[matrix])
    layout, tiler = (
        archive["format"].astype(str).item(),
        _tiler(path, archive["shape"].tolist(), {}, None, budget),
    )
    if layout in ("csr", "csc"):
        return tiler.compressed(archive["indptr"], values["indices"], values["data"], layout == "csr")
    if layout == "coo" and "row" in values:
        return tiler.coordinates(values["row"], values["col"], values["data"], shapes["data"][0])
    return None


def _mat_variables(path: Path) -> tuple[dict[str, matlab.Variable], dict[str, Sequence[int]]]:
    """Returns the file's variables and their shapes, by name. There are none unless it is in version 5."""
    from scipy.io import whosmat

    if not (variables := matlab.variables(path)):
        return {}, {}
    listing = zip(whosmat(str(path), appendmat=False), variables, strict=True)
    named = [(name, shape, variable) for (name, shape, _), variable in listing if name[:2] != "__"]
    return {name: variable for name, _, variable in named}, {name: shape for name, shape, _ in named}


def _loaded(variable: matlab.Variable) -> dict[str, Any]:
    from scipy.io import loadmat

    return loadmat(variable.alone(), spmatrix=True)


def _mat_tiles(path: Path, budget: int) -> Iterator[Tile] | None:
    variables, shapes = _mat_variables(path)
    if not variables:
        return None
    matrix, target = _roles(shapes, path)
    if not variables[matrix].has_plain_arrays():
        return None
    labels = _loaded(variables[target]) if target else {}
    return variables[matrix].tiles(_tiler(path, shapes[matrix], labels, target, budget))


def _tiler(path: Path, shape: Sequence[int], variables: Any, target: str | None, budget: int) -> Tiler:
    _require_shape(shape, str(path))
    return Tiler(str(path), (shape[0], shape[1]), _labels(variables, target, shape, path), budget)


def _read_mat(path: Path, transposed: bool) -> Dataset:
    from scipy.io import loadmat

    variables, shapes = _mat_variables(path)
    try:
        if variables:
            loaded = {name: _loaded(variables[name])[name] for name in _roles(shapes, path) if name}
        else:
            loaded = {
                name: own
                for name, own in loadmat(str(path), appendmat=False, spmatrix=True).items()
                if name[:2] != "__"
            }
    except NotImplementedError:
        raise InputError(f"{path} is in MATLAB's 7.3 format; save it with save(..., '-v7')") from None
    return _from_variables(loaded, path, transposed)


def _from_variables(variables: Mapping[str, Any], path: Path, transposed: bool) -> Dataset:
    name, target = _roles({name: value.shape for name, value in variables.items()}, path)
    matrix = _checked(variables[name], f"{name!r} in {path}")
    return Dataset(matrix, _labels(variables, target, matrix.shape[:: -1 if transposed else 1], path))


def _roles(shapes: Mapping[str, Sequence[int]], path: Path) -> tuple[str, str | None]:
    """Finds the matrix and any labels among named arrays: by their usual names, or by their shapes."""
    matrices = _named(shapes, _FEATURE_VARIABLES) or [
        name for name, shape in shapes.items() if len(shape) == 2 and min(shape) > 1
    ]
    if len(matrices) != 1:
        held = ", ".join(map(repr, list(shapes)[:12])) or "nothing"
        raise InputError(f"{path} holds {held}; name the matrix X and its labels Y")
    rows, others = [*shapes[matrices[0]], 0][0], [name for name in shapes if name != matrices[0]]
    targets = _named(shapes, _TARGET_VARIABLES)
    if not targets and len(others) == 1 and tuple(shapes[others[0]]) in ((rows,), (rows, 1), (1, rows)):
        targets = others
    return matrices[0], targets[0] if targets else None


def _labels(variables: Mapping[str, Any], name: str | None, shape: Sequence[int], path: Path) -> Array | None:
    if name is None:
        return None
    target = as_labels(variables[name], f"{name!r} in {path}")
    if len(target) != shape[0]:
        mend = (
            "pass transpose=True if its rows are features"
            if len(target) == shape[1]
            else "give one label for each row"
        )
        raise InputError(f"{path} has {len(target):,} labels in {name!r} for {shape[0]:,} rows; {mend}")
    return target


def _named(variables: Mapping[str, Any], usual_names: Sequence[str]) -> list[str]:
    """The one variable with the most usual of these names, in any case, or none."""
    return [name for usual in usual_names for name in variables if name.lower() == usual][:1]


def _require_shape(shape: Sequence[int], where: str) -> None:
    if len(shape) != 2:
        raise InputError(f"{where} has shape {tuple(shape)}; save a matrix of real numbers, rows by features")
    if shape[0] > MAX_ROWS or shape[1] > MAX_FEATURES:
        limit = f"{MAX_ROWS:,} rows and {MAX_FEATURES:,} features"
        raise InputError(f"{where} has shape {tuple(shape)}, over the limit of {limit}; save a part of it")


def _checked(matrix: Any, where: str, native: bool = True) -> Any:
    if matrix.dtype.kind not in "biuf":
        raise InputError(f"{where} holds {matrix.dtype.name} values; save a matrix of real numbers")
    _require_shape(matrix.shape, where)
    if not is_sparse(matrix):
        return _in_native_order(matrix) if native else matrix
    if hasattr(matrix, "indptr"):  # SciPy checks the other layouts as it builds them
        matrix.check_format(full_check=True)
        if np.any(matrix.indptr[1:] < matrix.indptr[:-1]):  # which that skips when the last one is 0
            raise ValueError("indptr must not decrease")
    return matrix


def _in_native_order(values: NDArray[Any]) -> NDArray[Any]:
    return values.astype(values.dtype.newbyteorder("="), copy=False)
