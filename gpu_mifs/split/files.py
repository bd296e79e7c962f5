"""Cuts files into parts from their headers alone."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from gpu_mifs._helpers.memory import free_host_bytes
from gpu_mifs.errors import InputError
from gpu_mifs.inputs.dataset import Dataset
from gpu_mifs.inputs.files import read_files, shard_paths, shared_format
from gpu_mifs.inputs.names import require_columns
from gpu_mifs.inputs.opening import COMPRESSION_SUFFIXES, reading, root_of
from gpu_mifs.options import Options
from gpu_mifs.split import shard_sources
from gpu_mifs.split.parts import Tall, Wide, blank_rows

TABLE_FORMATS = ("CSV", "Arrow", "Parquet")
WHOLE_SHARE = 2  # data is read whole if the budget is this many times its size
SURELY_SMALL = 2**20  # bytes on disk
FASTER_IN_BLOCKS, MOST_FOOTER_COLUMNS = 2**28, 2000
EXPANSION = 5  # of a compressed file, roughly
MAPPED_BYTES = 2**23  # of a row-major .npy file at a time, since mapped pages count as used memory


def better_in_parts(X: Any, y: Any, options: Options, passes: float) -> Wide | Tall | None:
    """The files in parts, if they can be cut, and would not fit whole or are faster so."""
    paths = shard_paths(X)
    if options.memory_limit is None and sum(map(_size, paths)) < SURELY_SMALL:
        return None
    kind = shared_format(paths)
    is_table = kind in TABLE_FORMATS
    by_columns = kind in ("Parquet", "npy") and options.text is None
    if not by_columns and (len(paths) == 1 or (is_table and options.text is None)):
        return None
    parts = file_parts(paths, y, options)
    # Blocks reuse their memory, where a whole table waits for fresh pages. But each reads the footers again.
    one_pass = passes == 1 and options.missing != "complete" and not options.column_bins
    few_columns = isinstance(parts, Wide) and len(parts.widths) * len(paths) <= MOST_FOOTER_COLUMNS
    if kind == "Parquet" and one_pass and few_columns and parts.bytes > FASTER_IN_BLOCKS:
        return parts
    return parts if WHOLE_SHARE * parts.bytes > (options.memory_limit or free_host_bytes()) else None


def file_parts(paths: Sequence[Path], y: Any, options: Options, client: Any = None) -> Wide | Tall:
    """Recipes for the parts of some files. With a Dask `client`, any values are looked at by its workers."""
    paths, kind = [path.absolute() for path in paths], shared_format(paths)  # workers have other folders
    if kind == "npy":
        return _npy_columns(paths, y)
    if kind in TABLE_FORMATS and options.text is None:
        return _table_columns(paths, kind, y, options, client)
    column, root = y if isinstance(y, str) else None, root_of(paths)
    shards = [
        (str(path), partial(shard_sources.of_file, path, root, column, options), _size_once_read(path, kind))
        for path in paths
    ]
    return Tall(shards, None, partial(_read_target, paths, options, column)) if column else Tall(shards, y)


def _size(path: Path) -> int:
    with reading(path):
        return path.stat().st_size


def _size_once_read(path: Path, kind: str) -> int:
    if kind == "npz":
        import zipfile

        with reading(path), zipfile.ZipFile(path) as archive:
            return 2 * sum(member.file_size for member in archive.infolist())
    compressed = path.suffix in COMPRESSION_SUFFIXES or kind in ("Parquet", "MATLAB")
    return 2 * _size(path) * (EXPANSION if compressed else 1)


def _table_columns(paths: list[Path], kind: str, y: Any, options: Options, client: Any) -> Wide:
    rows = None
    if kind == "Parquet":
        from gpu_mifs.inputs.table_files import parquet_layout

        widths, rows = parquet_layout(paths)
    elif kind == "CSV":
        from gpu_mifs.inputs.delimited.reader import column_names

        listing = partial(column_names, paths, options.csv)
        widths = dict.fromkeys(client.submit(listing, pure=False).result() if client else listing(), 16.0)
    else:
        widths = dict.fromkeys(read_files(paths[:1], options.csv).features.column_names, 8.0)
    names = features_beside(list(widths), y, options)
    read = partial(_read_columns, paths, options)
    target = partial(read, [y, names[0]] if isinstance(y, str) else names[:1])
    own_widths = np.array([widths[name] for name in names])
    return Wide(own_widths, rows, lambda batch: partial(read, names[batch]), target, y)


def features_beside(columns: list[str], y: Any, options: Options) -> list[str]:
    target = [y] if isinstance(y, str) else []
    require_columns(columns, target, "target")
    require_columns(columns, options.drop, "dropped")
    others = {*target, *options.drop}
    names = [name for name in columns if name not in others]
    if not names:
        raise InputError("X has 0 features beside the target; give at least one")
    return names


def _read_columns(paths: list[Path], options: Options, names: list[str]) -> Dataset:
    import pyarrow as pa

    from gpu_mifs._helpers.arrow import arrow_threads

    pa.default_memory_pool().release_unused()  # of the block before
    with arrow_threads(options.threads):
        return read_files(paths, options.csv, columns=names)


def _read_target(paths: list[Path], options: Options, column: str) -> Any:
    return _read_columns(paths, options, [column]).features[column]


def _mapped(path: Path) -> Any:
    from gpu_mifs.inputs.matrix_files import read_matrices

    return read_matrices([path], "npy").features


def _npy_columns(paths: list[Path], y: Any) -> Wide:
    layouts = [(matrix.shape, matrix.dtype) for matrix in map(_mapped, paths)]
    width, dtype = layouts[0][0][1], np.result_type(*(dtype for _, dtype in layouts))
    for path, (shape, _) in zip(paths, layouts, strict=True):
        if shape[1] != width:
            raise InputError(
                f"{path} has {shape[1]:,} features, but {paths[0]} has {width:,}; shards must be alike"
            )
    lengths = [shape[0] for shape, _ in layouts]
    read = partial(_read_npy_columns, paths, lengths, dtype)
    return Wide(
        np.full(width, dtype.itemsize),
        sum(lengths),
        lambda batch: partial(read, batch),
        partial(blank_rows, sum(lengths)),
        y,
        is_matrix=True,
    )


def _read_npy_columns(paths: list[Path], lengths: list[int], dtype: Any, batch: slice) -> Dataset:
    order: Any = "C" if _mapped(paths[0]).flags.c_contiguous else "F"
    block, done = np.empty((sum(lengths), batch.stop - batch.start), dtype, order), 0
    for path, rows in zip(paths, lengths, strict=True):
        step = max(1, MAPPED_BYTES // max(_mapped(path).strides[0], block.itemsize * block.shape[1]))
        for start in range(0, rows, step):
            stop = min(start + step, rows)
            block[done + start : done + stop] = _mapped(path)[start:stop, batch]
        done += rows
    return Dataset(block)
