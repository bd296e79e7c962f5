"""Writes a matrix that comes in chunks of rows to an .npz file."""

import zipfile
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any, BinaryIO

import numpy as np
from scipy import sparse

from gpu_mifs._helpers.arrays import Array, is_sparse, offsets_of


def write_npz(chunks: Callable[[], Iterator[Any]], file: BinaryIO) -> None:
    """Writes a dense matrix as `X`, and a sparse one as SciPy does. Each array calls `chunks` anew."""
    first, *others = islice(chunks(), 2)
    if not others:
        sparse.save_npz(file, first) if is_sparse(first) else np.savez(file, X=first)
        return
    if not is_sparse(first):
        with zipfile.ZipFile(file, "w") as archive:
            _add_array(archive, "X", first.dtype, (sum(map(len, chunks())), first.shape[1]), chunks())
        return
    pointers = offsets_of(np.concatenate([np.diff(chunk.indptr) for chunk in chunks()]))
    small = {
        "indptr": pointers,
        "shape": (len(pointers) - 1, first.shape[1]),
        "format": b"csr",
        "_is_array": True,
    }
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, value in small.items():
            _add_array(archive, name, (array := np.asarray(value)).dtype, array.shape, [array])
        entries = (int(pointers[-1]),)
        _add_array(archive, "indices", np.dtype(np.int32), entries, (chunk.indices for chunk in chunks()))
        _add_array(archive, "data", first.dtype, entries, (chunk.data for chunk in chunks()))


def _add_array(
    archive: zipfile.ZipFile, name: str, dtype: Any, shape: tuple[int, ...], parts: Iterable[Array]
) -> None:
    with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
        np.lib.format.write_array_header_1_0(
            member, {"descr": dtype.str, "fortran_order": False, "shape": shape}
        )
        for part in parts:
            member.write(part.astype(dtype, copy=False).tobytes())
