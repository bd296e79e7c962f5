"""The memory and CPU limits that Linux control groups set, as in a container or a Slurm job."""

import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

MOUNT, MEMBERSHIPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def memory_limit() -> int | None:
    """The lowest limit in bytes, or None if there is none."""
    limits = []
    for folder in _own_and_enclosing_groups("memory"):
        for name in ("memory.max", "memory.limit_in_bytes"):  # of version 2 and version 1
            with suppress(OSError, ValueError):  # no such file, or a limit of "max"
                limits.append(int((folder / name).read_text()))
    return min(limits, default=None)


def cpu_limit() -> int | None:
    """The lowest quota in CPUs, rounded up, or None if there is none."""
    limits = []
    for folder in _own_and_enclosing_groups("cpu"):
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            with suppress(OSError, ValueError):
                quota, period = (int(word) for name in names for word in (folder / name).read_text().split())
                limits += [math.ceil(quota / period)] if quota > 0 else []
    return min(limits, default=None)


def _own_and_enclosing_groups(controller: str) -> Iterator[Path]:
    """The folders of this process's group and of every group above it, whose limits bind it too."""
    try:
        memberships = MEMBERSHIPS.read_text().splitlines()
    except OSError:  # not Linux
        return
    for line in memberships:
        _, controllers, group = line.split(":", 2)
        if not controllers or controller in controllers.split(","):  # version 2 names no controller
            own = Path(group.lstrip("/"))
            yield from (MOUNT / (controllers and controller) / folder for folder in (own, *own.parents))
