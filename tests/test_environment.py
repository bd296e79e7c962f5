"""Limits that a container or a batch job sets, and a compiler cache that is damaged or full."""

import errno
import importlib
import sys

import numba
import pytest

from gpu_mifs._helpers import control_groups, memory
from gpu_mifs.backends.cpu import jit

GB = 10**9
LAYOUTS = {
    "a Slurm job, version 2": (
        "0::/slurm/job_7/step_0",
        {
            "slurm/memory.max": 9 * GB, "slurm/job_7/memory.max": 4 * GB, "slurm/job_8/memory.max": GB,
            "slurm/job_7/step_0/memory.max": "max", "slurm/job_7/cpu.max": "250 100", "cpu.max": "max 100",
        },
    ),
    "a Slurm job, version 1": (
        "4:memory:/slurm/job_7/step_0\n2:cpu,cpuacct:/slurm/job_7\n1:pids:/other\n0::/",
        {
            "memory/memory.limit_in_bytes": 2**63 - 4096, "memory/slurm/job_7/memory.limit_in_bytes": 4 * GB,
            "memory/other/memory.limit_in_bytes": GB,
            "cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100,
            "cpu/slurm/job_7/cpu.cfs_quota_us": 300, "cpu/slurm/job_7/cpu.cfs_period_us": 100,
        },
    ),
    "a container, which sees its group as the root": (
        "0::/docker/1f2e", {"memory.max": 4 * GB, "cpu.max": "300000 100000"},
    ),
}  # fmt: skip


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_tightest_enclosing_control_group_sets_the_limits(tmp_path, monkeypatch, layout):
    memberships, files = LAYOUTS[layout]
    for name, content in (files | {"self": memberships}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    monkeypatch.setattr(control_groups, "MOUNT", tmp_path)
    monkeypatch.setattr(control_groups, "MEMBERSHIPS", tmp_path / "self")
    assert (control_groups.memory_limit(), control_groups.cpu_limit()) == (4 * GB, 3)
    assert memory.free_host_bytes() < 4 * GB


def test_a_system_without_control_groups_has_no_limits(tmp_path, monkeypatch):
    monkeypatch.setattr(control_groups, "MEMBERSHIPS", tmp_path / "absent")
    assert (control_groups.memory_limit(), control_groups.cpu_limit()) == (None, None)


@pytest.fixture
def fresh_kernel(tmp_path, monkeypatch):
    """Makes the same kernel again, as a new process would, with its cache under `tmp_path`."""
    (tmp_path / "doubling.py").write_text("def doubled(number):\n    return 2 * number\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(jit, "KERNELS", {})
    yield lambda: jit.kernel(importlib.import_module("doubling").doubled)
    del sys.modules["doubling"]


@pytest.mark.parametrize("suffix", ["nbc", "nbi"])
@pytest.mark.parametrize("kept_bytes", [0, 40])
def test_a_damaged_cache_file_is_replaced(tmp_path, fresh_kernel, suffix, kept_bytes):
    fresh_kernel()(1)
    [path] = tmp_path.rglob(f"*.{suffix}")
    path.write_bytes(path.read_bytes()[:kept_bytes])
    assert fresh_kernel()(21) == 42
    assert (mended := fresh_kernel())(4) == 8
    assert sum(mended.stats.cache_hits.values()) == 1


def test_a_full_disk_under_the_cache_does_not_end_the_job(tmp_path, fresh_kernel, monkeypatch):
    def full(*paths):
        raise OSError(errno.ENOSPC, "No space left on device")

    kernel = fresh_kernel()
    monkeypatch.setattr("os.replace", full)
    assert kernel(21) == 42
    assert list(tmp_path.rglob("*.nbc")) == []
