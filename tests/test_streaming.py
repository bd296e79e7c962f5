"""Data larger than the budget goes through in blocks, and gives the answer that it would whole."""

import gc
import logging
import shutil
import tempfile
import weakref

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.csv
import pyarrow.feather
import pyarrow.parquet
import pytest
from scipy import sparse
from sklearn.datasets import dump_svmlight_file
from sklearn.metrics import mutual_info_score

import gpu_mifs as gm
from gpu_mifs.options import METHODS
from gpu_mifs.packing.sparse_blocks import SparseBlock
from tests import split_data
from tests.split_data import EXPECTS_NOTES, assert_same
from tests.test_selection import force_sleep

pytestmark = EXPECTS_NOTES

SMALL = "100kB"
TABLE_OPTIONS = [
    {},
    {"missing": "complete", "measure": "corrected_mi"},
    {"missing": "pairwise", "alpha": 2, "bins": "width:5", "drop": ["x0", "when"]},
    {"column_bins": {"x3": "presence", 9: "quantile:2", "when_day": "categorical"}, "permutations": 20},
]
WORD_OPTIONS = [
    {},
    {"bins": "presence", "permutations": 5},
    {"bins": "width", "missing": "pairwise", "alpha": 0.5, "side": "feature"},
    {"bins": "categorical", "missing": "complete", "column_bins": {3: "quantile:3"}},
]


@pytest.fixture(scope="module")
def table_folder(tmp_path_factory):
    return split_data.write_table(tmp_path_factory.mktemp("table"), split_data.mixed_table())


@pytest.fixture(scope="module", params=[".npz", ".svm", ".npy"])
def word_files(request, tmp_path_factory):
    X, y = split_data.words()
    folder = split_data.write_words(tmp_path_factory.mktemp("words"), X, y, request.param)
    return folder, None if request.param == ".svm" else y


@pytest.fixture
def split(caplog):
    """Fails a test in which no job was split."""
    caplog.set_level(logging.INFO, "gpu_mifs")
    yield
    assert any(" group" in record.message for record in caplog.get_records("call"))


@pytest.mark.parametrize("options", TABLE_OPTIONS, ids=str)
@pytest.mark.parametrize("limit", [SMALL, "250kB"])
def test_parquet_in_blocks(backend, table_folder, split, options, limit):
    wanted = gm.score(split_data.mixed_table(), "y", backend="numpy", **options)
    assert_same(gm.score(table_folder, "y", memory_limit=limit, backend=backend, **options), wanted)


@pytest.mark.parametrize("options", WORD_OPTIONS, ids=str)
def test_matrix_shards(backend, word_files, split, options):
    wanted = gm.score(*word_files, backend="numpy", **options)
    assert_same(gm.score(*word_files, memory_limit="300kB", backend=backend, **options), wanted)


@pytest.mark.parametrize("method", METHODS)
def test_selection_in_blocks_and_shards(table_folder, word_files, split, method, monkeypatch):
    force_sleep(monkeypatch)
    for data, named in (
        ((table_folder, "y"), {"include": ["kind", "x1"], "exclude": ["x6"]}),
        (word_files, {}),
    ):
        options = {"k": 7, "method": method, "backend": "numba", **named}
        assert_same(gm.select(*data, memory_limit="300kB", **options), gm.select(*data, **options))


def test_a_group_makes_no_second_copy_of_its_codes(word_files, split, monkeypatch):
    copies, compacted = [], SparseBlock.compacted
    force_sleep(monkeypatch)
    monkeypatch.setattr(SparseBlock, "compacted", lambda block: copies.append(1) or compacted(block))
    gm.select(*word_files, k=7, method="cmim", memory_limit="300kB")
    assert not copies
    gm.select(*split_data.words(), k=7, method="cmim")
    assert copies


def test_packed_in_blocks_answers_every_question(backend, table_folder, word_files, split):
    for data in (table_folder, "y"), word_files:
        whole, parts = gm.pack(*data, backend="numpy"), gm.pack(*data, memory_limit="300kB", backend=backend)
        assert parts.fit.schema.names[1] in whole.fit.schema.names and backend.name in repr(parts)
        assert_same(gm.select(parts, k=3, method="jmi"), gm.select(whole, k=3, method="jmi"))
        for got, wanted in zip(*(gm.score_classes(own).values() for own in (parts, whole)), strict=True):
            assert_same(got, wanted)
        np.testing.assert_allclose(
            *(gm.pairwise(own, features=[12, 0, 5]) for own in (parts, whole)), atol=1e-12
        )


def test_documents_in_shards(tmp_path, split):
    table, options = split_data.documents(), {"text": "body", "min_df": 3, "ngrams": 2}
    got = gm.score(split_data.write_table(tmp_path, table), "y", memory_limit=SMALL, **options)
    assert_same(got, gm.score(table, "y", **options))


def test_data_in_memory_whose_codes_would_not_fit(backend, split):
    X, y = split_data.words()
    for data in (X, y), (X.toarray(), y), (split_data.mixed_table(), "y"):
        assert_same(
            gm.select(*data, k=3, memory_limit=2**16, backend=backend), gm.select(*data, k=3, backend="numpy")
        )


@pytest.mark.parametrize("limit", [None, SMALL])
@pytest.mark.parametrize("suffix", [".parquet", ".npz", ".npy"])
def test_a_truncated_or_missing_shard_is_named(tmp_path, suffix, limit):
    X, y = split_data.words()
    if suffix == ".parquet":
        split_data.write_table(tmp_path, split_data.mixed_table())
    else:
        split_data.write_words(tmp_path, X, y, suffix)
    shard = tmp_path / f"part-1{suffix}"
    for damage in (lambda: shard.write_bytes(shard.read_bytes()[:-200]), shard.unlink):
        damage()
        with pytest.raises(gm.InputError, match=shard.name):
            gm.score(tmp_path, "y" if suffix == ".parquet" else y, memory_limit=limit)


def test_no_room_to_set_blocks_aside(table_folder, monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    with pytest.raises(gm.InputError, match="TMPDIR"):
        gm.select(table_folder, "y", memory_limit=SMALL)


@pytest.mark.parametrize("limit", ["lots", 0, "1kB", -5, True, float("nan"), "4 GBs"])
def test_a_bad_memory_limit(limit):
    with pytest.raises(gm.OptionError, match="memory_limit must be a size"):
        gm.score([[0], [1]], [0, 1], memory_limit=limit)


def test_columns_that_parquet_keeps_outside_its_data(tmp_path, split):
    frame = split_data.mixed_table().to_pandas().dropna(subset="y").reset_index(drop=True)
    frame.rename_axis("id").to_parquet(indexed := tmp_path / "indexed.parquet")
    frame.to_parquet(partitioned := tmp_path / "partitioned", partition_cols=["kind", "y"])
    for path, feature in (indexed, "id"), (partitioned, "kind"):
        got = gm.score(path, "y", memory_limit=2**16)
        assert feature in got.names
        assert_same(got, gm.score(path, "y"))


def test_documents_in_folders_named_by_their_class(tmp_path, split):
    split_data.documents().to_pandas().to_parquet(tmp_path, partition_cols=["y"])
    assert_same(
        gm.score(tmp_path, "y", text="body", memory_limit=SMALL), gm.score(tmp_path, "y", text="body")
    )


@pytest.mark.parametrize("odd", ["", "# nothing\n", "1\n0\n", "t,y\n", "t,y\n!,a\n", "t,y\nred,\n"])
def test_a_shard_with_no_rows_features_or_labels(tmp_path, split, odd):
    is_text = odd.startswith("t,y")
    usual = "t,y\n" + "red fox,a\nred,b\n" * 5000 if is_text else "1 3:1 5:2\n0 3:1\n" * 5000
    for number, content in enumerate([odd, usual, odd]):
        (tmp_path / f"{number}.{'csv' if is_text else 'svm'}").write_text(content)
    options = {"y": "y", "text": "t"} if is_text else {}
    assert_same(gm.score(tmp_path, memory_limit=SMALL, **options), gm.score(tmp_path, **options))


def test_dense_shards_of_half_floats(tmp_path, split):
    X, y = split_data.words()
    for number, rows in enumerate(split_data.shard_rows()):
        np.savez(tmp_path / f"{number}.npz", X=X[rows, :-1].toarray().astype(np.float16), y=y[rows])
    assert_same(gm.score(tmp_path, memory_limit=SMALL), gm.score(tmp_path))


@pytest.mark.parametrize("limit", [None, 2**16])
@pytest.mark.parametrize("dense", [True, False])
def test_packed_data_lets_go_of_its_input(dense, limit):
    X, y = split_data.words()
    X = X.toarray() if dense else X
    wanted, packed, alive = (
        gm.score(X, y),
        gm.pack(X, y, memory_limit=limit),
        [weakref.ref(X), weakref.ref(y)],
    )
    del X, y
    gc.collect()
    assert [reference() for reference in alive] == [None, None]
    assert_same(gm.score(packed), wanted)


@pytest.mark.parametrize(
    "labels", [("1", "2", "spam", "1"), ("01", "1.0", "true", "x"), ("1", "2", "1.0", "")]
)
def test_text_shards_whose_labels_differ_in_type(tmp_path, split, labels):
    for number, (first, second) in enumerate([labels[:2], labels[2:]]):
        (tmp_path / f"{number}.csv").write_text("t,y\n" + f"red fox,{first}\nred,{second}\n" * 5000)
    options = {"y": "y", "text": "t"}
    assert_same(gm.score(tmp_path, memory_limit=SMALL, **options), gm.score(tmp_path, **options))


@pytest.mark.parametrize("dense", [False, True])
def test_class_scores_that_would_not_fit_are_refused_with_their_size(dense):
    X, y = sparse.eye_array(1000, 2000, dtype=np.uint8, format="csr"), np.arange(1000).astype(str)
    with pytest.raises(
        gm.OptionError, match="2,000 features for each of 1,000 classes take 160 MB, but 1 MB"
    ):
        gm.score_classes(X.toarray() if dense else X, y, memory_limit="1MB")


@pytest.fixture
def few_open_files():
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (psutil.Process().num_fds() + 100, before[1]))
    yield
    resource.setrlimit(resource.RLIMIT_NOFILE, before)


@pytest.mark.parametrize("limit", [None, "1MB"])
@pytest.mark.parametrize("suffix", [".npz", ".svm", ".npy", ".csv", ".parquet", ".feather"])
def test_more_shards_than_files_may_be_open(tmp_path, monkeypatch, few_open_files, suffix, limit):
    monkeypatch.setattr("gpu_mifs.inputs.delimited.source._MAP_FROM_BYTES", 1)
    rng, shards = np.random.default_rng(0), 150
    X, y = rng.integers(0, 3, (600, 4)), np.arange(600) % 2
    table = pa.table({f"x{number}": column for number, column in enumerate(X.T)})
    write = {
        ".npz": lambda path: sparse.save_npz(path, sparse.csr_array(X)),
        ".svm": lambda path: dump_svmlight_file(X, y, str(path)),
        ".npy": lambda path: np.save(path, X),
        ".csv": lambda path: pyarrow.csv.write_csv(table, path),
        ".parquet": lambda path: pyarrow.parquet.write_table(table, path),
        ".feather": lambda path: pyarrow.feather.write_feather(table, path, compression="uncompressed"),
    }[suffix]
    write(first := tmp_path / f"0{suffix}")
    for number in range(1, shards):
        shutil.copy(first, tmp_path / f"{number}{suffix}")
    got = gm.score(tmp_path, np.tile(y, shards), measure="mi", memory_limit=limit, backend="numpy")
    np.testing.assert_allclose(got.values, [mutual_info_score(y, x) / np.log(2) for x in X.T], atol=1e-12)


def test_a_vocabulary_that_would_not_fit_is_refused_with_its_size(tmp_path):
    (path := tmp_path / "words.csv").write_text(
        "t,y\n" + "".join(f"w{n} all,{n % 2}\n" for n in range(50_000))
    )
    with pytest.raises(gm.OptionError, match=r"50,001 words take 21 MB, but 10 MB may be used.*min_df"):
        gm.score(path, "y", text="t", memory_limit="10MB")
    assert gm.score(path, "y", text="t", min_df=2, memory_limit="10MB").names == ["all"]


def test_a_column_that_would_not_fit_is_refused_with_its_size():
    with pytest.raises(gm.OptionError, match=r"one column of 1,000,000 rows.* take 53 MB, but 10 MB"):
        gm.score(np.zeros((10**6, 2)), np.arange(10**6) % 2, memory_limit="10MB")


def test_a_file_that_cannot_be_read_in_parts_is_refused_with_its_size(tmp_path):
    sparse.save_npz(path := tmp_path / "blocks.npz", sparse.bsr_array(np.ones((1000, 1000))))
    with pytest.raises(gm.OptionError, match=r"blocks.npz, which cannot be read in parts, take \d\d MB"):
        gm.score(path, np.arange(1000) % 2, memory_limit="10MB")


def test_pairs_that_would_not_fit_are_refused_with_their_size():
    with pytest.raises(gm.OptionError, match="2,000 by 2,000 features take 32 MB, but 10 MB"):
        gm.pairwise(np.eye(4, 2000), memory_limit="10MB")
