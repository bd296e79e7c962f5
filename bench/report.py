"""The report, in Markdown."""

import math
import os
import platform
import re
from contextlib import suppress
from importlib import metadata
from pathlib import Path

import gpu_mifs
from bench import device
from bench.harness import AtMost, Row, Unavailable
from bench.rivals import praznik

LIBRARIES = ("numpy", "scipy", "numba", "pyarrow", "pandas", "scikit-learn")


def environment(scale: float) -> str:
    hardware = [_processor()]
    versions = [f"gpu_mifs {gpu_mifs.__version__}", f"Python {platform.python_version()}"]
    versions += [f"{name} {metadata.version(name)}" for name in LIBRARIES]
    with suppress(Unavailable):
        versions.append(praznik.version())
    with suppress(Unavailable):
        hardware.append(device.name())
        versions.append(f"CuPy {device.cupy().__version__}")
    lines = [f"- Hardware: {'; '.join(hardware)}", f"- Versions: {', '.join(versions)}"]
    if scale != 1:
        lines.append(f"- Scale: {scale:g}. The targets are set for full size.")
    return "\n".join(lines)


def cells(*texts: str) -> str:
    return "| " + " | ".join(" ".join(text.replace("|", "\\|").split()) for text in texts) + " |"


def table_head(*titles: str) -> str:
    return cells(*titles) + "\n" + "|---" * len(titles) + "|"


def heading(group: str) -> str:
    titles = "Work", "Ours", "Rival", "Theirs", "Theirs / ours", "At least", "Result"
    return f"\n## {group}\n\n" + table_head(*titles)


def line(row: Row) -> str:
    """Every ratio is theirs over ours, so that higher is better. A target to stay within is turned too."""
    ratio = target = verdict = ""
    if row.target:
        least = 1 / row.target.factor if isinstance(row.target, AtMost) else row.target.factor
        target = _times(least)
    if row.ours is not None and row.theirs:
        value = row.theirs / row.ours if row.ours > 0 else math.inf
        ratio = _times(value)
        if row.target:
            verdict = "met" if value >= least else "**missed**"
    ours, theirs = (amount(value, row.in_bytes) for value in (row.ours, row.theirs))
    result = "; ".join(filter(None, [verdict, row.note[:200]]))
    return cells(row.work, ours, row.rival, theirs, ratio, target, result)


def _times(value: float) -> str:
    return f"{value:.3g}x" if value < 100 else f"{value:,.0f}x"


def amount(value: float | None, in_bytes: bool = False) -> str:
    if value is None:
        return ""
    if in_bytes:
        return f"{value / 1e6:,.0f} MB"
    return f"{value * 1e3:.3g} ms" if value < 0.9995 else f"{value:,.2f} s"


def _processor() -> str:
    model = platform.processor() or platform.machine()
    with suppress(OSError):
        about = Path("/proc/cpuinfo").read_text()
        if found := re.search(r"model name\s*: (.*)", about):
            model = found[1] + (" with AVX-512" if "avx512f" in about else " with AVX2" * ("avx2" in about))
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return f"{model}, {cores} cores, {platform.system()}"
