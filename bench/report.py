"""The report, in Markdown."""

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
    return f"\n## {group}\n\n" + table_head("Work", "Ours", "Rival", "Theirs", "Ratio", "Target", "Result")


def line(row: Row) -> str:
    at_most = isinstance(row.target, AtMost)
    ratio = target = verdict = ""
    if row.target:
        target = f"{'at most' if at_most else 'at least'} {row.target.factor:.3g}x"
    if row.ours is not None and row.theirs:
        value = row.ours / row.theirs if at_most else row.theirs / row.ours
        figure = f"{value:.3g}" if value < 100 else f"{value:,.0f}"
        ratio = f"{figure}x {'theirs' if at_most else 'as fast'}"
        if row.target:
            met = value <= row.target.factor if at_most else value >= row.target.factor
            verdict = "met" if met else "**missed**"
    ours, theirs = (amount(value, row.in_bytes) for value in (row.ours, row.theirs))
    result = "; ".join(filter(None, [verdict, row.note[:200]]))
    return cells(row.work, ours, row.rival, theirs, ratio, target, result)


def amount(value: float | None, in_bytes: bool = False) -> str:
    if value is None:
        return ""
    if in_bytes:
        return f"{value / 1e6:,.0f} MB"
    return f"{value * 1e3:.3g} ms" if value < 0.9995 else f"{value:,.2f} s"


def _processor() -> str:
    model = platform.processor() or platform.machine()
    with suppress(OSError):
        if found := re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()):
            model = found[1]
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return f"{model}, {cores} cores, {platform.system()}"
