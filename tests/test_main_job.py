"""The jobs that users come for, at their full size on CUDA, through the command."""

import re

import numpy as np
import pyarrow.parquet
import pytest

from gpu_mifs.cli import demo, main


@pytest.fixture(autouse=True)
def too_large_for_the_race_check(monkeypatch):
    monkeypatch.setenv("GPU_MIFS_MOCK_UNCHECKED", "1")


@pytest.mark.parametrize(
    "job", ["score", "score --bins presence", "select -k 20", "select -k 20 --method jmi"]
)
def test_basehock_on_cuda_equals_numpy(cuda, shared, job, tmp_path):
    def table(backend):
        path = str(tmp_path / f"{backend}.parquet")
        assert main([*job.split(), str(shared / "data/BASEHOCK.mat"), "--backend", backend, "-o", path]) == 0
        return pyarrow.parquet.read_table(path)

    found, wanted = table("cuda"), table("numpy")
    assert found.column_names == wanted.column_names
    for name in wanted.column_names:
        if wanted[name].type == "double":
            np.testing.assert_allclose(found[name], wanted[name], rtol=0, atol=1e-12)
        else:
            assert found[name] == wanted[name]


def test_the_demo_on_cuda_equals_numpy(cuda, capsys, monkeypatch):
    monkeypatch.setattr(demo, "REPEATS", 1)
    assert main(["demo"]) == 0
    assert re.search(r"^cuda +[\d.]+ ms, the same result as numpy$", capsys.readouterr().out, re.MULTILINE)
