"""Measurements that need a fresh process: start-up, the command, and peak memory."""

import io
import multiprocessing
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow.csv

from bench import generators, ours
from bench.harness import Unavailable

CHECKOUT = Path(__file__).resolve().parents[1]
BATCH_BYTES = 128e6  # what the memory targets allow for "a bounded batch"
PRINTED_TOLERANCE = 1e-6  # bits, for scores that went through text
_COMMAND_THEN_STATUS = """
from gpu_mifs.cli import main
status = main()
print(open("/proc/self/status").read())
raise SystemExit(status)
"""


class Memory(NamedTuple):
    peak: int  # of the whole process, in bytes
    added: int  # by the call


def python(*arguments: str | Path, **environment: str) -> bytes:
    """What a fresh interpreter prints."""
    done = subprocess.run(
        [sys.executable, *arguments], cwd=CHECKOUT, env=os.environ | environment, capture_output=True
    )
    if done.returncode:
        raise RuntimeError(done.stderr.decode(errors="replace"))
    return done.stdout


def score_command(*arguments: str | Path, cold: bool = False) -> bytes:
    """The output of `gpu-mifs score`; when `cold`, with no compiled kernels on disk."""
    with tempfile.TemporaryDirectory() as empty:
        caches = {"NUMBA_CACHE_DIR": empty, "CUPY_CACHE_DIR": empty} if cold else {}
        return python("-m", "gpu_mifs", "score", *arguments, **caches)


def command_peak(*arguments: str | Path) -> int:
    """Runs `gpu-mifs` in a fresh process, and returns the most bytes that it held."""
    if not Path("/proc/self/status").exists():
        raise Unavailable("peak memory is measured on Linux only")
    return 1024 * int(re.findall(rb"VmHWM:\s*(\d+)", python("-c", _COMMAND_THEN_STATUS, *arguments))[-1])


def printed_scores(output: bytes) -> Any:
    """The command's scores, in column order."""
    return pyarrow.csv.read_csv(io.BytesIO(output)).sort_by("index")["mi"].to_numpy()


def scoring_memory(X: Any, y: Any, **options: Any) -> Memory:
    """`X` may be a path, and is then read within the measurement."""
    if not Path("/proc/self/clear_refs").exists():
        raise Unavailable("peak memory is measured on Linux only")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_measure_scoring, X, y, options).result()


def _measure_scoring(X: Any, y: Any, options: dict[str, Any]) -> Memory:
    # A small input loads the compiler, whose memory is no part of the scoring.
    if isinstance(X, Path):
        ours.scores(generators.mixed_table(1000, 20), "y", backend="numba")
    else:
        ours.scores(X[:1000, :100].copy(), y[:1000] % 2, backend="numba", **options)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak, which unpickling has raised
    before = _status_bytes("VmRSS")
    ours.scores(X, y, **options)
    peak = _status_bytes("VmHWM")
    return Memory(peak, peak - before)


def _status_bytes(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])
