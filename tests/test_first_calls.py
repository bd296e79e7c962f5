"""What `backend="auto"` compiles and what it leaves to NumPy, in processes with an empty cache."""

import inspect
import json
import os
import subprocess
import sys

import numpy as np
import pytest

import gpu_mifs as gm
from gpu_mifs.backends import automatic
from gpu_mifs.backends.cpu import encoding, jit
from gpu_mifs.backends.cpu.backend import NumbaBackend
from gpu_mifs.backends.cpu.planning import columns
from gpu_mifs.cli import main

START = """
import json, sys
import numpy as np
import gpu_mifs as gm
from gpu_mifs.backends import automatic

rng = np.random.default_rng(0)
X, y = rng.integers(0, 3, (1000, 5)), rng.integers(0, 2, 1000)

def compiled():
    from gpu_mifs.backends.cpu.jit import KERNELS
    return sorted(name for name, kernel in KERNELS.items() for _ in kernel.signatures)
"""


@pytest.fixture
def fresh(tmp_path):
    """Runs code in a new process, and returns its `found`. All runs of a test share one cache."""

    def run(code):
        program = f"{START}\n{code}\nprint(json.dumps(found))"
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
        done = subprocess.run(
            [sys.executable, "-c", program], env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    return run


def test_a_small_job_does_not_even_import_numba(fresh):
    assert fresh("found = gm.select(X, y).backend, 'numba' in sys.modules") == ["numpy", False]


def test_only_a_long_step_of_a_long_job_is_compiled_and_later_jobs_use_it(fresh):
    code = """
automatic.LONG_STEP, automatic.LONG_STEP_VALUES, automatic.NEVER_WAITS = 1e9, 4000, 100
long_job = automatic.AutomaticBackend(2, expected_seconds=1000)
X = np.asfortranarray(X > 0)
wanted = gm.score(X, y, backend="numpy").values
found = [np.allclose(gm.score(X, y, backend=long_job).values, wanted, rtol=0, atol=1e-12), compiled()]
automatic.LONG_STEP = 0
automatic._in_process.seconds = 1000  # as if many jobs had come before
packed = gm.pack(X / 2, y)
small = gm.select(X / 2, y), gm.select(packed), gm.score(X, y)
found += [compiled(), small[-1].backend]
"""
    agrees, after_long, after_small, backend = fresh(code)
    assert agrees and after_long == after_small and backend == "numba"
    assert "extent" in after_long and not {"term_sums", "encode", "tally"} & set(after_long)
    # A new process takes those kernels from the cache, and still compiles no other.
    code = "automatic.WORTH_LOADING = 0; found = gm.score(np.asfortranarray(X > 0), y).backend, compiled()"
    assert fresh(code) == ["numba", after_long]


def test_every_step_that_numba_has_can_be_left_to_numpy():
    own = {
        name
        for name, method in inspect.getmembers(NumbaBackend, inspect.isfunction)
        if not name.startswith("_") and method.__module__.startswith("gpu_mifs.backends.cpu")
    }
    assert own - set(automatic.STEPS) == {"map", "kernels_run"}


@pytest.mark.parametrize("step", automatic.STEPS)
def test_any_one_step_on_numpy_gives_the_same_answers(step, monkeypatch):
    from gpu_mifs.cli.check_jobs import jobs

    def refuse(*arguments):
        raise automatic.NotCompiledError

    chosen = [job for job in jobs() if job.name.endswith(("by classwise", "by jmi"))]
    wanted = [job.call(job.X, job.y, backend="numba", **job.options) for job in chosen]
    monkeypatch.setattr(NumbaBackend, step, refuse)
    monkeypatch.setattr(automatic, "WORTH_COMPILING", np.inf)
    for job, own in zip(chosen, wanted, strict=True):
        got = job.call(job.X, job.y, **job.options)
        assert (got.names, got.backend) == (own.names, "numba")
        np.testing.assert_allclose(got.table["score"], own.table["score"], rtol=0, atol=1e-12)


def test_bytes_are_encoded_in_place_once_even_if_a_kernel_is_missing(monkeypatch):
    def refuse(*arguments):
        raise automatic.NotCompiledError

    rng = np.random.default_rng(0)
    X = np.column_stack([rng.choice([5, 9, 70], 3000), rng.integers(2, 256, 3000)]).astype(np.uint8)
    wanted = gm.select(X, X[:, 0] % 3, k=2, bins="categorical", method="jmi", backend="numba").table
    monkeypatch.setattr(encoding, "encode_by_search", refuse)
    monkeypatch.setattr(columns, "MOST_COMPARED_BYTES", 100)  # so that each kernel gets a feature
    monkeypatch.setattr(automatic, "WORTH_COMPILING", np.inf)
    got = gm.select(X, X[:, 0] % 3, k=2, bins="categorical", method="jmi").table
    np.testing.assert_allclose(got["score"], wanted["score"], rtol=0, atol=1e-12)


@pytest.mark.parametrize(
    ("earlier", "expected", "spent", "repays"),
    [
        (0, 4, 0, False),
        (0, 8, 1, True),
        (0, 8, 7, False),
        (0, 1, 20, True),
        (9, 0.2, 0, True),
        (9, 0.01, 0, False),
    ],
)
def test_only_time_that_can_still_be_saved_repays_compiling(earlier, expected, spent, repays, monkeypatch):
    monkeypatch.setattr(automatic._in_process, "seconds", earlier + spent)
    backend = automatic.AutomaticBackend(2, expected)
    backend._job.spent = spent
    assert backend._repays_compiling() == repays


def test_a_selection_names_numba_if_only_its_later_steps_ran_there(monkeypatch):
    rng = np.random.default_rng(0)
    X, y, on_numba = (
        rng.integers(0, 3, (500, 5)),
        rng.integers(0, 2, 500),
        automatic.AutomaticBackend._on_numba,
    )
    gm.select(X, y, k=2, backend="numba")

    def only_gains(self, numba, name, *more):
        return on_numba(self, numba, name, *more) if name == "lower_gains" else []

    monkeypatch.setattr(automatic.AutomaticBackend, "_on_numba", only_gains)
    assert (gm.score(X, y).backend, gm.select(X, y, k=2).backend) == ("numpy", "numba")


def test_compile_refuses_where_it_could_keep_nothing(capsys, monkeypatch):
    monkeypatch.setattr(next(iter(jit.KERNELS.values())), "_cache", jit._NoCache())
    assert main(["compile"]) == 2 and "NUMBA_CACHE_DIR" in capsys.readouterr().err


@pytest.mark.slow
def test_after_compile_usual_jobs_need_no_compiler(capsys, monkeypatch):
    from bench import generators

    assert main(["compile"]) == 0 and "done after" in capsys.readouterr().out
    left_to_numpy, on_numba = [], automatic.AutomaticBackend._on_numba

    def watched(self, numba, name, *more):
        return on_numba(self, numba, name, *more) or left_to_numpy.append(name)

    monkeypatch.setattr(automatic.AutomaticBackend, "_on_numba", watched)
    for data in (
        generators.words(5000, 2000),
        generators.floats(5000, 50),
        (np.random.default_rng(0).random((5000, 1000)), np.arange(5000) % 2),
        (generators.mixed_table(5000, 20), "y"),
    ):
        gm.score(*data), gm.select(*data), gm.score(*data, sample_weight=np.arange(5000) % 3 + 1)
    assert left_to_numpy == []


def test_a_job_makes_bit_planes_if_numba_is_loaded_on_the_way(fresh):
    code = """
backend = automatic.AutomaticBackend(2)
found = [backend.most_plane_levels]
backend.expect(1000)
found += [backend.most_plane_levels]
"""
    before, after = fresh(code)
    assert before == 0 < after
