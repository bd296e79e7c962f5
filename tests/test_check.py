"""`gpu-mifs check` and the probe: they pass on sound back ends, and catch planted faults."""

import re
import subprocess
import sys

import numpy as np
import pytest

import gpu_mifs as gm
from gpu_mifs import backends
from gpu_mifs.backends.cuda import launch, probe
from gpu_mifs.backends.cuda.backend import CudaBackend
from gpu_mifs.cli import main
from gpu_mifs.counting import cell_list, norms
from tests import test_kernels, test_results


def test_check_passes_and_runs_every_kernel(backend):
    command = [sys.executable, "-m", "gpu_mifs", "check", "--backend", backend.name]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.startswith(f"gpu_mifs {gm.__version__}")
    assert len(re.findall(r" s  ok$", done.stdout, re.MULTILINE)) >= 15
    assert backend.name == "numpy" or re.search(r"ran (\d+) of \1 kernels", done.stdout), done.stdout


@pytest.fixture
def plant(cuda, monkeypatch):
    """Changes a line of the kernels, and forgets the back end that was compiled before."""

    def change(old, new):
        kernels = launch.signatures()
        assert any(old in kernel.source for kernel in kernels.values())
        changed = {name: own._replace(source=own.source.replace(old, new)) for name, own in kernels.items()}
        monkeypatch.setattr(launch, "signatures", lambda: changed)
        monkeypatch.setattr(probe, "_backends", {})
        monkeypatch.setattr(probe, "_failures", {})
        backends._warn_once.cache_clear()

    return change


def test_float32_in_one_of_our_reductions_is_caught(cuda, plant, capsys):
    plant("excesses[place] = excess;", "excesses[place] = (float)excess;")
    with pytest.raises(AssertionError, match="Not equal"):
        test_kernels.test_cuda_reductions(CudaBackend(cuda.xp), 3, 3, "class")
    assert main(["check", "--backend", "cuda"]) == 1
    assert re.search(r"floats at order 2 .* FAILED", capsys.readouterr().out)


def test_float32_in_one_of_cupys_reductions_is_caught(cuda, monkeypatch, capsys):
    def plain_maxima(xp, values, group, groups):
        maxima = xp.zeros(groups)
        xp.maximum.at(maxima, group, values.astype(np.float64))  # on CuPy this rounds to float32
        return maxima.astype(values.dtype)

    for module in (cell_list, norms):
        monkeypatch.setattr(module, "group_maxima", plain_maxima)
    with pytest.raises(AssertionError):
        test_results.test_top_class_among_many_classes(cuda)
    assert main(["check", "--backend", "cuda"]) == 1
    assert re.search(r"1,000 classes .* FAILED: top_class", capsys.readouterr().out)


def test_a_gpu_with_wrong_answers_is_not_used_and_auto_says_so_once(plant, caplog, capsys, monkeypatch):
    plant("sums[place] = found.joint,", "sums[place] = (float)found.joint,")
    monkeypatch.setattr(backends, "NUMBA_PER_VALUE", 1e9)  # as if the job were huge
    for _ in range(2):
        assert gm.score([[0], [1]], [0, 1]).backend != "cuda"
    [message] = caplog.messages
    assert re.match("gpu_mifs found a GPU but works on the CPU, because .* is right", message)
    with pytest.raises(gm.BackendError, match="it computed"):
        gm.score([[0], [1]], [0, 1], backend="cuda")
    monkeypatch.setattr(backends, "NAMES", ("cuda", "numpy"))
    assert main(["check"]) == 1
    assert "cuda: FAILED" in capsys.readouterr().out


@pytest.mark.parametrize("present", [False, True])
def test_without_cupy_auto_speaks_only_of_a_gpu_that_is_there(present):
    code = f"""
import sys; sys.modules["cupy"] = None
import gpu_mifs as gm
from gpu_mifs.backends.cuda import probe
probe.gpu_is_present = lambda: {present}
gm.backends.NUMBA_PER_VALUE = 1e9
print(gm.score([[0], [1]], [0, 1]).backend)
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert done.stdout == "numpy\n"
    assert re.fullmatch("gpu_mifs found a GPU .* the extra cuda12 or cuda13\n" * present, done.stderr)


def test_a_hidden_gpu_is_not_present(cuda, monkeypatch):
    assert probe.gpu_is_present()
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert not probe.gpu_is_present()
