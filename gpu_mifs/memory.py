"""How much memory this process may still use."""

from pathlib import Path


def free_host_bytes() -> int:
    """The machine's available memory, or what is left of a container's limit if that is less."""
    import psutil

    free = psutil.virtual_memory().available
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        try:
            limit = int(Path("/sys/fs/cgroup", name).read_text())
        except (OSError, ValueError):  # no control group, or a limit of "max"
            continue
        free = min(free, limit - psutil.Process().memory_info().rss)
    return max(free, 0)
