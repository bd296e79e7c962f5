"""The command's peak memory on every format, where the data is five times `--memory-limit`.

Run it twice after an install: compiling a kernel takes memory too, and the first run counts that.
"""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.feather
import pyarrow.parquet
import scipy.io
from scipy import sparse

from bench import generators, processes
from bench.harness import AtMost, Row, Scale

LIMIT, TIMES_THE_LIMIT = 60_000_000, 5
TINY_BYTES = 300_000

Writer = Callable[[Any, np.ndarray, Path], object]


def _write_csv(table: pa.Table, y: np.ndarray, path: Path) -> None:
    with pa.output_stream(path) as file:  # which compresses by the suffix
        pyarrow.csv.write_csv(table, file)


TABLE_WRITERS: dict[str, Writer] = {
    "csv": _write_csv,
    "csv.zst": _write_csv,
    "parquet": lambda table, y, path: pyarrow.parquet.write_table(table, path),
    "feather": lambda table, y, path: pyarrow.feather.write_feather(table, path, chunksize=2**13),
    "jsonl": lambda table, y, path: table.to_pandas().to_json(
        path, orient="records", lines=True, date_format="iso"
    ),
}
DENSE_WRITERS: dict[str, Writer] = {
    "npy": lambda X, y, path: np.save(path, np.ascontiguousarray(X)),
    "npz": lambda X, y, path: np.savez(path, X=X),
    "mat": lambda X, y, path: scipy.io.savemat(path, {"X": X}),
}
SPARSE_WRITERS: dict[str, Writer] = {
    **{
        f"{layout}.npz": lambda X, y, path: sparse.save_npz(path, X.asformat(path.stem[-3:]), False)
        for layout in ("csr", "csc", "coo")
    },
    "mat": DENSE_WRITERS["mat"],
    "mtx": lambda X, y, path: scipy.io.mmwrite(path, X),
    "svm": generators.write_svmlight,
}


def _table(size: int) -> tuple[pa.Table, None]:
    return generators.mixed_table(size // 860, 100), None


def _documents(size: int) -> tuple[pa.Table, None]:
    texts, y = generators.documents(size // 1060, 20_000)
    return pa.table({"body": texts, "y": y}), None


def _dense(size: int) -> tuple[Any, np.ndarray]:
    return generators.floats(size // 2000, 500)


def _sparse(size: int) -> tuple[Any, np.ndarray]:
    return generators.words(size // 1200, 20_000)


def _added(
    kind: str, make: Callable[[int], Any], writers: dict[str, Writer], flags: list[str], scale: Scale
) -> Iterator[Row]:
    """Scores, selects and applies. What the same command takes on a tiny file is the interpreter's own."""
    size = scale(LIMIT * TIMES_THE_LIMIT, TINY_BYTES)
    inputs = make(TINY_BYTES), make(size)
    for suffix, write in writers.items():
        with tempfile.TemporaryDirectory() as folder:
            path, labels, kept = (Path(folder, name) for name in (f"data.{suffix}", "y.npy", "kept.json"))
            peaks = []
            for X, y in inputs:
                write(X, y, path)
                np.save(labels, 0 if y is None else y)
                data = [path, *flags, *(["--target", "y"] if y is None else ["--labels", labels])]
                commands = [
                    ["score", *data, "-k", "50", "-o", kept, "--backend", "numba"],
                    ["select", *data, "--backend", "numba"],
                    ["apply", kept, path, "-o", Path(folder, "out.parquet")],
                ]
                peaks.append([processes.command_peak(*own, f"--memory-limit={LIMIT}") for own in commands])
        for command, tiny, large in zip(commands, *peaks, strict=True):
            work = f"{command[0]}: {size / 1e6:,.0f} MB of {kind} as .{suffix}"
            yield Row(work, large - tiny, "the limit", LIMIT, AtMost(1.25), in_bytes=True)


PHRASES = ["--text", "body", "--ngrams", "3", "--min-df", "50"]
CASES = {
    "table": partial(_added, "a mixed table", _table, TABLE_WRITERS, []),
    "dense": partial(_added, "float32", _dense, DENSE_WRITERS, []),
    "sparse": partial(_added, "word counts", _sparse, SPARSE_WRITERS, []),
    "text": partial(_added, "documents", _documents, TABLE_WRITERS, ["--text", "body"]),
    "phrases": partial(_added, "documents in 3-grams", _documents, {"csv": _write_csv}, PHRASES),
}
