"""NumPy, SciPy, MATLAB and Matrix Market files to one dense or sparse matrix."""

import io
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpu_mifs._helpers.limits import MAX_FEATURES, MAX_ROWS
from gpu_mifs.errors import InputError
from gpu_mifs.inputs.dataset import Dataset
from gpu_mifs.inputs.opening import MOST_MAPPED_SHARDS, open_text, reading

_FEATURE_VARIABLES = ("x", "fea", "features", "data")
_TARGET_VARIABLES = ("y", "gnd", "labels", "label", "target", "classes", "class")
_MARKET_COMMENTS = re.compile(rb"\A(\s*%.*)*+")


def read_matrices(paths: Sequence[Path], format_name: str) -> Dataset:
    """Shards with the same number of features, joined by rows."""
    read = {"npy": _read_npy, "npz": _read_npz, "MATLAB": _read_mat, "Matrix Market": _read_mtx}[format_name]
    shards: list[Dataset] = []
    for path in paths:
        with reading(path):
            shards.append(read(path))
        if format_name == "npy" and len(shards) > MOST_MAPPED_SHARDS:
            shards[-1] = Dataset(np.array(shards[-1].features))
        if (found := _layout(shards[-1])) != (expected := _layout(shards[0])):
            raise InputError(f"{path} has {found}, but {paths[0]} has {expected}; shards must be alike")
    if len(shards) == 1:
        return shards[0]
    matrices = [shard.features for shard in shards]
    target = None if shards[0].target is None else np.concatenate([shard.target for shard in shards])
    if all(isinstance(matrix, np.ndarray) for matrix in matrices):
        return Dataset(np.concatenate(matrices), target)
    from scipy import sparse

    return Dataset(sparse.vstack([sparse.csr_array(matrix) for matrix in matrices], format="csr"), target)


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


def _layout(shard: Dataset) -> str:
    kind = "no" if shard.target is None else "text" if shard.target.dtype.kind in "SU" else "numeric"
    return f"{shard.features.shape[1]:,} features and {kind} labels"


def _read_npy(path: Path) -> Dataset:
    return Dataset(_checked(load_npy(path), str(path)))


def _read_npz(path: Path) -> Dataset:
    with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
        if not {"format", "shape", "data"} <= archive.keys():
            return _from_variables(archive, path)
    from scipy import sparse

    return Dataset(_checked(sparse.load_npz(path), str(path)))


def _read_mat(path: Path) -> Dataset:
    from scipy.io import loadmat

    try:
        variables = loadmat(str(path), appendmat=False)
    except NotImplementedError:
        raise InputError(f"{path} is in MATLAB's 7.3 format; save it with save(..., '-v7')") from None
    return _from_variables({name: value for name, value in variables.items() if name[:2] != "__"}, path)


def _read_mtx(path: Path) -> Dataset:
    from scipy.io import mminfo, mmread

    # SciPy's parser reads 2,5 as 2. It crashes on a NUL, on a last line that ends in a space, and on
    # the shapes refused below.
    with open_text(path) as file:
        content = file.read().encode() + b"\n"
    numbers = _MARKET_COMMENTS.sub(b"", content, count=1)
    if stray := numbers.translate(None, b"0123456789+-.eE \t\nnaifNAIFty")[:1]:
        line = content.count(b"\n", 0, len(content) - len(numbers) + numbers.index(stray)) + 1
        raise InputError(f"{path}, line {line}: {chr(stray[0])!r} is no part of a number; write them as 1.5")
    del numbers
    rows, features, *_, symmetry = mminfo(io.BytesIO(content))
    if not rows or (symmetry != "general" and rows != features):
        raise InputError(f"{path} declares a {symmetry} matrix of {rows} by {features}; correct its header")
    return Dataset(_checked(mmread(io.BytesIO(content)), str(path)))


def _from_variables(variables: Mapping[str, Any], path: Path) -> Dataset:
    """The matrix and labels among named arrays: by their usual names, or else as the only ones that fit."""
    matrices = _named(variables, _FEATURE_VARIABLES) or [
        name for name, value in variables.items() if value.ndim == 2 and min(value.shape) > 1
    ]
    if len(matrices) != 1:
        held = ", ".join(map(repr, list(variables)[:12])) or "nothing"
        raise InputError(f"{path} holds {held}; name the matrix X and its labels Y")
    matrix = _checked(variables[matrices[0]], f"{matrices[0]!r} in {path}")
    rows = matrix.shape[0]
    others = [name for name in variables if name != matrices[0]]
    targets = _named(variables, _TARGET_VARIABLES)
    if not targets and len(others) == 1 and variables[others[0]].shape in ((rows,), (rows, 1), (1, rows)):
        targets = others
    if not targets:
        return Dataset(matrix)
    target = as_labels(variables[targets[0]], f"{targets[0]!r} in {path}")
    if len(target) != rows:
        mend = "transpose the matrix" if len(target) == matrix.shape[1] else "give one label for each row"
        raise InputError(f"{path} has {len(target):,} labels in {targets[0]!r} for {rows:,} rows; {mend}")
    return Dataset(matrix, target)


def _named(variables: Mapping[str, Any], usual_names: Sequence[str]) -> list[str]:
    """The one variable with the most usual of these names, in any case, or none."""
    return [name for usual in usual_names for name in variables if name.lower() == usual][:1]


def _checked(matrix: Any, where: str) -> Any:
    if matrix.ndim != 2 or matrix.dtype.kind not in "biuf":
        found = f"{matrix.dtype.name} values of shape {matrix.shape}"
        raise InputError(f"{where} holds {found}; save a matrix of real numbers, rows by features")
    if matrix.shape[0] > MAX_ROWS or matrix.shape[1] > MAX_FEATURES:
        limit = f"{MAX_ROWS:,} rows and {MAX_FEATURES:,} features"
        raise InputError(f"{where} has shape {matrix.shape}, over the limit of {limit}; save a part of it")
    if isinstance(matrix, np.ndarray):
        return _in_native_order(matrix)
    if hasattr(matrix, "indptr"):  # SciPy checks the other layouts as it builds them
        matrix.check_format(full_check=True)
        if np.any(matrix.indptr[1:] < matrix.indptr[:-1]):  # which that skips when the last one is 0
            raise ValueError("indptr must not decrease")
    return matrix


def _in_native_order(values: NDArray[Any]) -> NDArray[Any]:
    return values.astype(values.dtype.newbyteorder("="), copy=False)
