import gzip
import random
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet
from scipy import io as scipy_io
from scipy import sparse

from gpu_mifs.errors import InputError
from gpu_mifs.inputs import readers
from gpu_mifs.inputs.dataset import Reading
from gpu_mifs.inputs.delimited.options import CsvOptions
from gpu_mifs.inputs.files import Files, file_format, list_files
from gpu_mifs.inputs.labels import read_labels

X = np.array([[0, 1.5], [2, 0], [0, 0]])
Y = np.array([1, 2, 1])
TABLE = pa.table({"size": [1, 2], "colour": ["red", "blue"]})
MARKET = b"%%MatrixMarket matrix coordinate real general\n3 2 2\n1 2 1.5\n2 1 2\n"


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(source, **options):
    return readers.read(list_files(source), Reading(**options))


def shard_paths(source):
    return list_files(source).paths


def write(name, content=b"a,b\n1,2\n"):
    Path(name).parent.mkdir(exist_ok=True, parents=True)
    Path(name).write_bytes(content)
    return Path(name)


def write_arrow(name, new_writer=pa.ipc.new_file):
    with new_writer(name, TABLE.schema) as writer:
        writer.write(TABLE)


def dense(matrix):
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def test_shards_are_in_natural_order_without_markers():
    data = [write(f"d/{name}") for name in ("_late.csv", "more/p1.csv", "p2.csv", "p10.csv")]
    for name in "_SUCCESS", "_committed_12", ".p2.csv.crc", ".cache/p1.csv":
        write(f"d/{name}", b"")
    assert shard_paths("d") == shard_paths("d/*") == shard_paths("d/**") == data
    assert shard_paths("d/p*.csv") == data[2:]
    assert shard_paths(write("a[1].csv")) == [Path("a[1].csv")]


@pytest.mark.parametrize(
    ("files", "source", "message"),
    [
        (["churn.csv"], "chrun.csv", "no file matches chrun.csv; did you mean 'churn.csv'"),
        ([], "nowhere/*.csv", "no file matches"),
        (["a.csv"], "", "the path is empty"),
        (["d/_SUCCESS"], "d", "holds no data files"),
        (["d/a.csv", "d/b.parquet"], "d", "b.parquet looks like Parquet, but .*a.csv like CSV"),
        (["a.h5"], "a.h5", ".h5 files are not read"),
        (["a.npy.gz"], "a.npy.gz", "decompress it first"),
    ],
)
def test_refused_paths(files, source, message):
    for name in files:
        write(name)
    with pytest.raises(InputError, match=message):
        shard_paths(source)


def test_a_missing_shard_is_named():
    with pytest.raises(InputError, match=r"b\.csv does not exist"):
        readers.read(Files([write("a.csv"), Path("b.csv")], "CSV", Path()), Reading())


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a9a", b"-1 3:1 11:1\n", "svmlight"),
        ("train.txt", b"# note\n\n1\n+1\tqid:2 3:1\n", "svmlight"),
        ("train.binary.gz", gzip.compress(b"1 3:1\n"), "svmlight"),
        ("log.txt", b"2024-01-02 10:30,5\n", "CSV"),
        ("DATA.CSV", b"1 3:1\n", "CSV"),
        ("matrix.txt", MARKET, "Matrix Market"),
    ],
)
def test_format(name, content, expected):
    assert file_format(write(name, content)) == expected


TABLE_WRITERS = {
    "t.csv.gz": lambda name: write(name, gzip.compress(b"size,colour\n1,red\n2,blue\n")),
    "t.parquet": lambda name: parquet.write_table(TABLE, name),
    "000000_0": lambda name: parquet.write_table(TABLE, name),
    "t.feather": write_arrow,
    "t.arrow": lambda name: write_arrow(name, pa.ipc.new_stream),
}
MATRIX_WRITERS = {
    "m.npy": lambda name: np.save(name, X),
    "big_endian.npy": lambda name: np.save(name, X.astype(">f8")),
    "csr.npz": lambda name: sparse.save_npz(name, sparse.csr_array(X)),
    "coo.npz": lambda name: sparse.save_npz(name, sparse.coo_matrix(X)),
    "m.mtx.gz": lambda name: write(name, gzip.compress(MARKET[:-1] + b" ")),
    "labelled.npz": lambda name: np.savez(name, X, Y),
    "labelled.mat": lambda name: scipy_io.savemat(name, {"X": X, "Y": Y[:, None], "weights": -Y}),
    "labelled_sparse.mat": lambda name: scipy_io.savemat(name, {"fea": sparse.csc_array(X), "gnd": Y}),
}


@pytest.mark.parametrize("name", TABLE_WRITERS)
def test_tables(name):
    TABLE_WRITERS[name](name)
    assert read(name).features.to_pydict() == TABLE.to_pydict()
    assert read(name, columns=["colour"]).features.to_pydict() == {"colour": ["red", "blue"]}


@pytest.mark.parametrize("name", MATRIX_WRITERS)
def test_matrices_and_their_shards(name):
    for shards in 1, 2:
        MATRIX_WRITERS[name](f"{shards}{name}")
        data = read(f"*{name}")
        assert dense(data.features).tolist() == X.tolist() * shards
        assert data.features.dtype.isnative
        assert data.target.tolist() == Y.tolist() * shards if "labelled" in name else data.target is None


@pytest.mark.parametrize("name", TABLE_WRITERS | MATRIX_WRITERS)
def test_a_truncated_shard_is_named(name):
    (TABLE_WRITERS | MATRIX_WRITERS)[name](f"1{name}")
    content = Path(f"1{name}").read_bytes()
    for length in len(content) // 2, len(content) - 11:
        write(f"2{name}", content[:length])
        with pytest.raises(InputError, match=f"^.*2{name}.*$"):
            read(f"*{name}")


@pytest.mark.parametrize("index", [pd.Index([7, 3, 9]), pd.RangeIndex(4, 7)])
def test_a_pandas_index_is_a_column_only_when_named(index):
    frame = pd.DataFrame({"a": [1, 2, 3]}, index)
    frame.to_parquet("t.parquet")
    assert read("t.parquet").features.column_names == ["a"]
    frame.rename_axis("id").to_parquet("t.parquet")
    assert read("t.parquet").features.to_pydict() == {"a": [1, 2, 3], "id": list(index)}


def test_table_shards_match_by_name_and_widen():
    parquet.write_table(TABLE, "1.parquet")
    parquet.write_table(pa.table({"colour": [None], "size": [2.5]}), "2.parquet")
    assert read(".").features.to_pydict() == {"size": [1, 2, 2.5], "colour": ["red", "blue", None]}
    with pytest.raises(InputError, match="no column 'color'; did you mean 'colour'"):
        read(".", columns=["color"])


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (TABLE.select(["size"]), "only one has 'colour'"),
        (TABLE.rename_columns(["colour", "size"]), "same type"),
        (TABLE.rename_columns(["size", "size"]), "2 columns named 'size'"),
    ],
)
def test_mismatched_table_shards(other, message):
    parquet.write_table(TABLE, "1.parquet")
    parquet.write_table(other, "2.parquet")
    with pytest.raises(InputError, match=rf"^2\.parquet .*{message}"):
        read(".")


def test_partition_folders_become_columns():
    parquet.write_to_dataset(pa.table({"a": [1, 2], "city": ["New York", None]}), "d", ["city"])
    assert read("d").features.to_pydict() == {"a": [1, 2], "city": ["New York", None]}


def test_matlab_text_labels():
    scipy_io.savemat("m.mat", {"meas": X, "species": np.array([["cat"], ["horse"], ["cat"]], object)})
    assert read("m.mat").target.tolist() == ["cat", "horse", "cat"]


def save_csr(indices, indptr, shape=(2, 2)):
    np.savez("m.npz", format="csr", shape=shape, data=[1, 1], indices=indices, indptr=indptr)


@pytest.mark.parametrize(
    ("save", "message"),
    [
        (lambda: save_csr([0, 2], [0, 1, 2]), "indices must be < 2"),
        (lambda: save_csr([0, -1], [0, 1, 2]), "indices must be >= 0"),
        (lambda: save_csr([0, 1], [0, 900, 0]), "indptr"),
        (lambda: save_csr([0, 1], [0, 1, 2], (2, 10**12)), "over the limit"),
        (lambda: write("m.mtx", MARKET.replace(b"2 1 2", b"4 1 2")), "Line 4"),
        (lambda: write("m.mtx", MARKET.decode().encode("utf-16")), "save it as UTF-8"),
        (lambda: write("m.mtx", MARKET.replace(b"3 2 2", b"3e0 2 2")), "sizes as '3e0 2 2'"),
        (lambda: write("m.mtx", MARKET + b"\x1a"), r"line 5: '\\x1a' is no entry"),
        (lambda: write("m.mtx", b"%%MatrixMarket matrix array real general\n0 2\n"), "0 by 2"),
        (lambda: np.save("m.npy", X.astype(object)), "pickled objects"),
        (lambda: np.savez("m.npz", X=X.astype(object)), "Object arrays"),
        (lambda: np.save("m.npy", Y), "rows by features"),
        (lambda: np.save("m.npy", X * 1j), "real numbers"),
        (lambda: [np.save("m1.npy", X), np.save("m2.npy", X.T)], "m2.npy has 3 features"),
        (lambda: scipy_io.savemat("m.mat", {"A": X, "B": X}), "holds 'A', 'B'; name the matrix X"),
        (lambda: scipy_io.savemat("m.mat", {"X": X.T, "Y": Y}), "transpose"),
        (lambda: scipy_io.savemat("m.mat", {"X": X, "Y": X}), "one label for each row"),
        (lambda: write("m.mat", b"MATLAB 7.3".ljust(124) + b"\0\2IM"), "-v7"),
    ],
)
def test_refused_matrices(save, message):
    save()
    with pytest.raises(InputError, match=message):
        read(".")


@pytest.mark.parametrize(
    "entry",
    [
        "1 2 1,5",
        "1 2 2 5",
        "1 2 1.000.000",
        "1 2 3-4",
        "1 2 1e",
        "1 2 NA",
        "1e0 2 1",
        "0 2 1",
        "1 2",
        "% note",
    ],
)
@pytest.mark.parametrize("before", [0, 200_000])
def test_a_matrix_market_line_that_is_no_entry_is_quoted(entry, before):
    header = f"%%MatrixMarket matrix coordinate real general\n3 2 {before + 2}\n"
    write("m.mtx", (header + "1 1 1.5\n" * before + entry + "\n2 1 2\n").encode())
    with pytest.raises(InputError, match=re.escape(f"line {before + 3}: {entry!r} is no entry")):
        read(".")


def test_a_matlab_file_loads_no_other_library():
    MATRIX_WRITERS["labelled.mat"]("m.mat")
    code = (
        "import sys; from gpu_mifs.inputs import files, readers;"
        "readers.read(files.list_files(sys.argv[1]), readers.Reading());"
        "assert not {'pyarrow', 'pandas', 'numba'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, Path.cwd()], cwd=Path(__file__).parents[1], check=True)


@pytest.mark.parametrize("name", ["m.npy", "csr.npz", "labelled.npz", "m.mtx", "t.feather", "unknown"])
def test_fuzzed_files_are_read_or_refused(name):
    texts = {"m.mtx": MARKET, "unknown": b"# note\n1 3:1\n"}
    write(name, texts[name]) if name in texts else (TABLE_WRITERS | MATRIX_WRITERS)[name](name)
    original, rng = Path(name).read_bytes(), random.Random(0)
    for _ in range(100):
        content = bytearray(original)
        content[rng.randrange(len(content))] = rng.choice(b"\0\xff\n 9-.")
        write(name, content[: rng.choice([None, -1])])
        try:
            read(name)
        except InputError as error:
            assert name in str(error) and "\n" not in str(error)


def labels_of(path, rows=3):
    labels = read_labels(path, rows, CsvOptions())
    return labels.tolist() if isinstance(labels, np.ndarray) else labels.to_pylist()


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"1\n-1\n+1\n", [1, -1, 1]),
        (b"label\r\n1\r\n2\r\n1\r\n\r\n", [1, 2, 1]),
        (b"0\n0.5\n2\n1", [0.5, 2, 1]),
        (b"\xef\xbb\xbfspam\nnot spam\nspam\n", ["spam", "not spam", "spam"]),
        (b"big cat\nbig dog\nbig cat\n", ["big cat", "big dog", "big cat"]),
        (b'kind\n"a, b"\nNA\nc\n', ["a, b", None, "c"]),
    ],
)
def test_labels_one_a_line(content, expected):
    assert labels_of(write("y.txt", content)) == expected


def test_labels_in_binary_files():
    np.save("y.npy", np.array([["a"], ["b"], ["a"]]))
    pd.DataFrame({"y": Y}, index=[5, 3, 9]).to_parquet("y.parquet")
    assert (labels_of("y.npy"), labels_of("y.parquet")) == (["a", "b", "a"], [1, 2, 1])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"1\n2\n", "2 labels for 3 rows"),
        (b"1\n2\n3\n4\n5\n", "5 labels for 3 rows"),
        (b"kind\r\na\r\n\r\nb\r\n", "line 3: blank"),
        (b"id,y\n0,a\n1,b\n2,a\n", "2 columns"),
    ],
)
def test_refused_labels(content, message):
    with pytest.raises(InputError, match=message):
        labels_of(write("y.csv", content))
