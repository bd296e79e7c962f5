"""How much memory this process may still use."""

from gpu_mifs._helpers import control_groups

SURELY_FITS = 2**24  # bytes; a smaller job does not even ask what is free


def free_host_bytes() -> int:
    """The machine's available memory, or what is left of a container's or job's limit if that is less."""
    import psutil

    free = psutil.virtual_memory().available
    if (limit := control_groups.memory_limit()) is not None:
        free = min(free, limit - psutil.Process().memory_info().rss)
    return max(free, 0)
