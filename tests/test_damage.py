"""A damaged file of any format is read or refused by name. A crash would end the process, and so the test."""

import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from scipy import io

import gpu_mifs as gm
from tests.random_inputs import KINDS, Case, random_case, written
from tests.test_any_chunking import generator

FAULTS = Path(__file__).parent / "cases/faults"


@pytest.mark.parametrize(("name", "y"), [("damaged.mat", None), ("bad_checksum.parquet", "y")])
@pytest.mark.parametrize("limit", [None, 2**16])
def test_damage_that_the_libraries_miss(name, y, limit):
    with pytest.raises(gm.InputError, match=f"{name} cannot be read"):
        gm.score(FAULTS / name, y, memory_limit=limit)


def samples(folder):
    for number, (kind, suffix) in enumerate(own for own in KINDS if own[0] not in ("text", "mixed")):
        X, y, *_ = random_case(kind, rng := generator(kind, suffix))
        rows = np.arange(0, X.shape[0], 60)
        X = X.take(rows).select(range(X.num_columns)[-7:]) if isinstance(X, pa.Table) else X[rows][:, 3:12]
        shards, y = written(
            Case(X, y if isinstance(y, str) else y[rows], {}, 0),
            suffix,
            folder / str(number),
            rng,
            is_whole=True,
        )
        yield next(shards.iterdir()), y
    io.savemat(path := folder / "cells.mat", {"X": np.eye(3), "Y": np.array(["a", "b", "a"], object)})
    yield path, None


def damage_each(folder, trials):
    warnings.simplefilter("ignore")
    refused = 0
    for path, y in samples(Path(folder)):
        content, rng = path.read_bytes(), generator(path.name)
        for trial in range(trials):
            damaged = bytearray(content[: rng.integers(1, len(content))] if trial % 8 == 7 else content)
            for place in rng.integers(0, min(len(damaged), rng.choice([400, 10**9])), rng.integers(1, 4)):
                damaged[place] = rng.choice([0, 14, 255, rng.integers(256)])
            path.write_bytes(damaged)
            print(path, trial, file=sys.stderr)
            try:
                gm.score(path, y, backend="numpy", memory_limit=[None, 2**16][trial % 3 == 0])
            except gm.MifsError as error:
                assert "\n" not in str(error)
                assert "cannot be read" not in str(error) or path.name in str(error)
                refused += 1
    print(refused)


def test_random_damage(tmp_path):
    pytest.importorskip("python_calamine")
    script = f"from tests.test_damage import damage_each; damage_each({str(tmp_path)!r}, 24)"
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=Path(__file__).parents[1], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-2000:]
    assert int(done.stdout) > 200
