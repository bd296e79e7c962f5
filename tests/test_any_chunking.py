"""However an input of any kind is cut into files, chunks and groups, the result is that of the whole."""

import logging
import pickle
import zlib

import numpy as np
import pyarrow.parquet
import pytest
from scipy import sparse

import gpu_mifs as gm
from gpu_mifs.cli import main
from tests.random_inputs import KINDS, random_case, written
from tests.split_data import EXPECTS_NOTES, assert_same

pytestmark = EXPECTS_NOTES


def generator(*key):
    return np.random.default_rng(zlib.crc32(repr(key).encode()))


def assert_same_answers(data, whole, options, rng, **how):
    """`how` says how to run on `data`. `whole` is the same input, for one piece on NumPy."""
    method = str(rng.choice(["classwise", "classwise", "mrmr", "jmi", "cmim", "cmi"]))
    wanted = gm.pack(*whole, backend="numpy", **options)
    method = "classwise" if wanted.fit.has_several_labels and method != "mrmr" else method
    assert_same(gm.score(*data, **options, **how), gm.score(wanted))
    packed = gm.pack(*data, **options, **how)
    assert not packed.resident
    assert_same(gm.score(packed, permutations=3), gm.score(wanted, permutations=3))
    if not wanted.fit.has_several_labels:
        few = {"k": 5, "features": range(0, len(wanted.fit.schema.names), len(wanted.fit.schema.names) // 4)}
        assert_same(gm.score_pairs(packed, **few), gm.score_pairs(wanted, **few))
    for own in packed, pickle.loads(pickle.dumps(packed)):
        assert_same(gm.select(own, k=4, method=method), gm.select(wanted, k=4, method=method))


@pytest.mark.parametrize(("kind", "suffix"), KINDS)
def test_files(tmp_path, kind, suffix):
    seed = KINDS.index((kind, suffix))
    case = random_case(kind, rng := generator(kind, suffix, seed), suffix)
    data = written(case, suffix, tmp_path / "shards", rng)
    # These formats lose types, digits, or ids that never occur, so their whole is what they hold.
    whole = data if suffix.startswith((".csv", ".svm", ".jsonl", ".xlsx", ".arff")) else case[:2]
    backend = ["numpy", "numba"][seed % 2]
    assert_same_answers(data, whole, case.options, rng, memory_limit=case.limit, backend=backend)


@pytest.mark.parametrize("kind", ["table", "text", "mixed", "vectors", "dense", "csr", "csc", "coo"])
def test_data_in_memory(backend, kind):
    is_sparse = kind in ("csr", "csc", "coo")
    case = random_case("sparse" if is_sparse else kind, rng := generator(kind, backend.name))
    X = case.X.asformat(kind) if is_sparse else case.X
    assert_same_answers((X, case.y), case[:2], case.options, rng, memory_limit=case.limit, backend=backend)


def test_entries_that_add_up_across_chunks():
    rng = np.random.default_rng(0)
    places, values, y = rng.integers(0, (300, 20), (9000, 2)).T, rng.choice([-1, 1], 9000), np.arange(300) % 2
    X = sparse.coo_array((values, tuple(places)), (300, 20))
    for bins in "presence", "auto":
        assert_same(gm.score(X, y, bins=bins, memory_limit=2**16), gm.score(X.tocsr(), y, bins=bins))


def test_dense_shards_among_sparse_ones(tmp_path):
    X, y, *_ = random_case("sparse", generator())
    sparse.save_npz(tmp_path / "0.npz", X[:300])
    np.savez(tmp_path / "1.npz", X=X[300:].toarray())
    assert_same(gm.score(tmp_path, y, memory_limit=10**5), gm.score(X, y))


@pytest.mark.parametrize("codes", [[], ["--codes"]], ids=str)
@pytest.mark.parametrize(("kind", "suffix"), KINDS)
@pytest.mark.slow
def test_apply(tmp_path, monkeypatch, caplog, kind, suffix, codes):
    monkeypatch.chdir(tmp_path)
    caplog.set_level(logging.INFO, "gpu_mifs")
    case = random_case(kind, rng := generator(kind, suffix, codes), suffix)
    data = written(case, suffix, tmp_path / "shards", rng)
    gm.score(*data, **case.options).keep(k=25).save("kept.json")
    caplog.clear()
    is_table = kind not in ("dense", "sparse")
    suffixes = [".parquet", ".csv", ".json", *[".npz"] * (not is_table)]
    for name, limit in ("whole", []), ("chunks", ["--memory-limit", str(case.limit)]):
        outputs = [f"--output={name}{suffix}" for suffix in suffixes]
        assert main(["apply", "kept.json", "shards", *outputs, *codes, *limit, *["--keep=y"] * is_table]) == 0
        assert ("chunk" in caplog.text) == bool(limit)
    for suffix in ".csv", ".json":
        assert (tmp_path / f"chunks{suffix}").read_bytes() == (tmp_path / f"whole{suffix}").read_bytes()
    got, wanted = (pyarrow.parquet.read_table(f"{name}.parquet").to_pandas() for name in ("chunks", "whole"))
    assert got.equals(wanted)
    if not is_table:
        matrix = sparse.load_npz("chunks.npz").toarray() if kind == "sparse" else np.load("chunks.npz")["X"]
        np.testing.assert_array_equal(matrix, wanted.to_numpy())


@pytest.mark.parametrize("kind", ["table", "text", "dense", "sparse"])
def test_packed_data_in_one_piece_pickles(backend, kind):
    X, y, options, _ = random_case(kind, generator(kind))
    packed = gm.pack(X, y, backend=backend, **options)
    wanted, copy = gm.select(packed, k=3), pickle.loads(pickle.dumps(packed))
    assert isinstance(copy, gm.Packed) and repr(copy) == repr(packed)
    assert_same(gm.select(copy, k=3), wanted)
