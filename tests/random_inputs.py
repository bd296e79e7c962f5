"""Seeded inputs of every kind, cut into shards at random."""

import gzip
import json
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.feather
import pyarrow.parquet
from scipy import io, sparse
from sklearn.datasets import dump_svmlight_file

TABLE_FORMATS = [".csv", ".csv.gz", ".parquet", ".feather", ".arrows", ".jsonl"]
DENSE_FORMATS = [".npy", ".npz", ".mat", ".mtx"]
SPARSE_FORMATS = ["csr.npz", "csc.npz", "coo.npz", ".mat", ".mtx", ".svm"]
TEXT_FORMATS = [".csv", ".csv.gz", ".jsonl", ".arff", ".xlsx", ".mtx", ".svm"]
ENDINGS = 'é,"\n'
KINDS = [
    *((kind, suffix) for kind in ("table", "text") for suffix in TABLE_FORMATS),
    ("table", ".xlsx"),
    ("table", ".arff"),
    *(("mixed", suffix) for suffix in (".csv", ".parquet", ".jsonl")),
    ("vectors", ".parquet"),
    ("vectors", ".arff"),
    *(("dense", suffix) for suffix in DENSE_FORMATS),
    *(("sparse", suffix) for suffix in SPARSE_FORMATS),
]


class Case(NamedTuple):
    X: Any
    y: Any
    options: dict  # that read and bin
    limit: int


def random_case(kind, rng, suffix=""):
    # A format of text takes more memory to read, so fewer rows make as many chunks.
    rows = int(rng.integers(900, 1500)) // (4 if suffix in TEXT_FORMATS and kind != "sparse" else 1)
    y = np.sort(rng.integers(0, rng.choice([2, 5, rows // 20]), rows))  # sorted, so that chunks differ
    options = {"missing": str(rng.choice(["level", "level", "complete"]))}
    if kind == "table":
        X, y = _table(y, rng, options["missing"] == "level"), "y"
    elif kind == "text":
        words = (rng.zipf(1.3, rng.integers(0, 25)) % 3000 + label for label in y)
        documents = [" ".join(f"w{word}{ENDINGS[word % 4]}" for word in own) or None for own in words]
        X, y = pa.table({"body": documents, "y": [f"class {label}" for label in y]}), "y"
        options = {"text": "body", "ngrams": int(rng.integers(1, 4)), "min_df": int(rng.integers(1, 5))}
    elif kind == "mixed":
        return _mixed_case(y, rng)
    elif kind == "vectors":
        X, y = pa.table({"v": vectors(_matrix(y, rng), rng), "size": y % 7 * 0.5, "y": y}), "y"
    else:
        X = _matrix(y, rng)
        X = sparse.csr_array(X) if kind == "sparse" else X
    if kind != "text":
        options["bins"] = str(rng.choice(["auto", "auto", "presence", "quantile:4", "width:3"]))
        options["column_bins"] = {3: "categorical"} if rng.random() < 0.3 else None
    limit = int(rng.choice([2**16, 10**5]))
    return Case(X, y, options, limit * 4 * options["ngrams"] if kind == "text" else limit)


def _mixed_case(y, rng):
    """Two columns of documents beside others, and several labels in a row."""
    tags = [{label % 5, *rng.integers(0, 9, rng.integers(0, 3))} for label in y]
    texts = (
        [" ".join(f"w{n}" for n in rng.zipf(1.5, size) % 90 + min(own)) for own in tags] for size in (3, 12)
    )
    columns = dict(zip(("title", "body"), texts, strict=True)) | {"x": y + rng.normal(size=len(y))}
    columns |= {
        "day": pa.array((18_000 + y * 40).astype(np.int32), pa.date32()),
        "kind": [f"k{n % 3}" for n in y],
    }
    columns["y"] = [",".join(f"t{tag}" for tag in own) for own in tags]
    options = {"text": ["title", "body"], "columns": "rest", "label_separator": ",", "max_df": 0.5}
    return Case(pa.table(columns), "y", options | {"stop_words": ["w3"]}, 2**18)


def vectors(matrix, rng):
    """The rows as Spark saves them, some dense and some sparse."""
    fields = {
        "type": pa.int8(),
        "size": pa.int32(),
        "indices": pa.list_(pa.int32()),
        "values": pa.list_(pa.float64()),
    }
    rows = [
        {"type": 1, "values": row.tolist()}
        if rng.random() < 0.3
        else {
            "type": 0,
            "size": len(row),
            "indices": np.flatnonzero(row).tolist(),
            "values": row[row != 0].tolist(),
        }
        for row in matrix
    ]
    return pa.array(rows, pa.struct(fields))


def _table(y, rng, may_be_empty):
    late, columns = np.arange(len(y)) > rng.integers(len(y) // 2, len(y) - 20), {}
    for number in range(rng.integers(10, 15)):
        values = y * rng.random() + rng.normal(size=len(y))
        columns[f"x{number}"] = pa.array(values, mask=rng.random(len(y)) < 0.01 * (number % 2))
    columns["whole at first"] = np.where(late, 0.5, y % 3)
    columns["empty at first"] = pa.array(y % 4, mask=~late & (rng.random() < 0.5) & may_be_empty)
    columns["code"] = np.where(late, "007", (y % 9).astype(str))
    columns["y"] = pa.array(np.char.add("class ", y.astype(str)), mask=rng.random(len(y)) < 0.01)
    columns["day"] = pa.array((18_000 + y * 9 + rng.integers(0, 400, len(y))).astype(np.int32), pa.date32())
    columns["note"] = np.array(['say "a"', "two\nlines", "a,b"])[(y + rng.integers(0, 2, len(y))) % 3]
    columns["flag"] = rng.random(len(y)) < 0.3 + y % 2 / 4
    return pa.table(columns)


def _matrix(y, rng):
    features = int(rng.integers(30, 50))
    X = rng.poisson(rng.random((y.max() + 1, features))[y] * np.geomspace(0.01, 2, features)).astype(float)
    X[:, 5:9] *= rng.normal(size=(len(y), 4))
    X[:, 0], X[-3:, 1] = 0, 1e9
    X[rng.random(len(y)) < 0.01, 2] = np.nan
    return X


def row_cuts(rows, rng):
    edges = np.sort(rng.choice(np.arange(2, rows - 1, 2), rng.integers(0, 4), replace=False))
    return [slice(start, stop) for start, stop in pairwise([0, *edges.tolist(), rows])]


def written(case, suffix, folder, rng, is_whole=False):
    """Writes the case as shards. Returns their folder, and the `y` to pass with it."""
    folder.mkdir()
    for number, rows in enumerate([slice(None)] if is_whole else row_cuts(case.X.shape[0], rng)):
        path, part = folder / f"part-{number}-{suffix}", case.X[rows]
        if isinstance(part, pa.Table):
            _write_table(
                part.select(rng.permutation(part.num_columns).tolist()) if number else part, path, rng
            )
        else:
            _write_matrix(part, case.y[rows], path, rng)
    has_labels = suffix in (".mat", ".svm", ".npz")
    return folder, None if has_labels else case.y


def _write_table(table, path, rng):
    batch = int(rng.integers(50, 900))
    if path.suffix in (".csv", ".gz"):
        with (gzip.open if path.suffix == ".gz" else open)(path, "wb") as file:
            pyarrow.csv.write_csv(table, file)
    elif path.suffix == ".parquet":
        pyarrow.parquet.write_table(table, path, row_group_size=batch)
    elif path.suffix == ".jsonl":  # a missing value is a missing key, but not in the row that orders them
        rows = [
            {k: v for k, v in row.items() if v is not None or not n}
            for n, row in enumerate(table.to_pylist())
        ]
        path.write_text("".join(json.dumps(row, default=str) + "\n" for row in rows))
    elif path.suffix == ".xlsx":
        table.to_pandas().to_excel(path, index=False)
    elif path.suffix == ".arff":
        write_arff(table, path)
    elif path.suffix == ".feather":
        pyarrow.feather.write_feather(table, path, str(rng.choice(["lz4", "uncompressed"])), chunksize=batch)
    else:
        with pa.ipc.new_stream(path, table.schema) as writer:
            writer.write_table(table, batch)


def write_arff(table, path):
    """The entries of a column `v` become attributes, and the file is then sparse."""
    rows, types = table.to_pylist(), dict(zip(table.column_names, table.schema.types, strict=True))
    if is_sparse := types.pop("v", None) is not None:
        for row in rows:
            vector = row.pop("v")
            values = np.zeros(vector["size"] or len(vector["values"]))
            values[slice(None) if vector["type"] else vector["indices"]] = vector["values"]
            row |= {f"v{number}": value for number, value in enumerate(values.tolist())}
        types = {f"v{number}": pa.float64() for number in range(len(values))} | dict(sorted(types.items()))

    def cell(value):
        if value is None or value != value:
            return "?"
        return repr(value) if type(value) in (int, float) else repr(str(value))

    kinds = {"string": "string", "bool": "{False, True}", "date32[day]": "date yyyy-MM-dd"}
    lines = [
        "% made up",
        "@RELATION r",
        *(f"@attribute {name!r} {kinds.get(str(kind), 'REAL')}" for name, kind in types.items()),
        "@data",
    ]
    for row in rows:
        cells = [cell(row[name]) for name in types]
        listed = ", ".join(f"{place} {own}" for place, own in enumerate(cells) if own not in ("0", "0.0"))
        lines.append(f"{{{listed}}}" if is_sparse else ",".join(cells))
    path.write_text("\n".join(lines))


def _write_matrix(matrix, y, path, rng):
    is_compressed = rng.random() < 0.5
    matrix = matrix if sparse.issparse(matrix) else np.asarray(matrix, order=rng.choice(["C", "F"]))
    if path.suffix == ".npy":
        np.save(path, matrix)
    elif path.suffix == ".mat":
        io.savemat(path, {"note": "text", "X": matrix, "Y": y}, do_compression=is_compressed)
    elif path.suffix == ".mtx":
        io.mmwrite(path, matrix, symmetry="general")
    elif path.suffix == ".svm":
        dump_svmlight_file(np.nan_to_num(matrix.toarray()), y, str(path))
    elif sparse.issparse(matrix):
        sparse.save_npz(path, matrix.asformat(path.stem[-3:]), is_compressed)
    else:
        (np.savez_compressed if is_compressed else np.savez)(path, X=matrix, y=y)
