"""`check`: whether each back end gives right answers on this machine."""

import time
from typing import Any

import numpy as np

from gpu_mifs import backends
from gpu_mifs.backends.base import Backend
from gpu_mifs.backends.cuda.probe import gpu_is_present
from gpu_mifs.cli.check_jobs import KNOWN_BITS, Job, jobs
from gpu_mifs.cli.info import print_versions
from gpu_mifs.errors import BackendError, one_line

TOLERANCE = 1e-12  # bits; rounding to float32 is off by about 1e-8
FAILED = 1


def check(backend: str | None = None) -> int:
    """Runs every job on `backend`, or on each that works. Returns the command's exit status."""
    print_versions()
    all_jobs = jobs()
    wanted = [_columns(job, "numpy") for job in all_jobs]
    failed = []
    for name in backends.NAMES[::-1] if backend is None else [backend]:
        try:
            loaded = backends.load(name)
        except BackendError as error:
            is_expected = backend is not None or (name == "cuda" and gpu_is_present())
            print(f"\n{name}: {'FAILED' if is_expected else 'not checked'}: {error}", flush=True)
            failed += [name] * is_expected
            continue
        print(f"\n{name}: {loaded.describe()}", flush=True)
        passed = [_passes(job, loaded, own) for job, own in zip(all_jobs, wanted, strict=True)]
        failed += [name] * (not all(passed))
        if kernels := loaded.kernels_run():
            ran = [kernel for kernel, has_run in kernels.items() if has_run]
            print(f"  ran {len(ran)} of {len(kernels)} kernels: {', '.join(ran)}")
    print(f"\nFAILED on {' and '.join(failed)}" if failed else "\nAll answers are right.")
    return FAILED if failed else 0


def _passes(job: Job, backend: Backend, wanted: dict[str, Any]) -> bool:
    start = time.perf_counter()
    try:
        fault = _fault(_columns(job, backend), wanted)
    except Exception as error:  # a broken node can raise anything, and the other jobs may still tell more
        fault = f"{type(error).__name__}: {one_line(error)}"
    outcome = "ok" if fault is None else f"FAILED: {fault}"
    print(f"  {job.name:28} {time.perf_counter() - start:5.1f} s  {outcome}", flush=True)
    return fault is None


def _columns(job: Job, backend: str | Backend) -> dict[str, Any]:
    """The result's table, in the order of the features."""
    result = job.call(job.X, job.y, backend=backend, progress=False, **job.options)
    table = result.table.sort_by("index")
    return {name: table[name].to_pylist() for name in table.column_names}


def _fault(found: dict[str, Any], wanted: dict[str, Any]) -> str | None:
    bits = found["mi" if "chance" in found else "score"][0]
    if found["index"][0] != 0 or not abs(bits - KNOWN_BITS) <= TOLERANCE:
        return f"feature {found['index'][0]} scores {bits!r}, where feature 0 holds one bit"
    for name, values in wanted.items():
        if isinstance(values[0], float):
            differs = ~np.isclose(found[name], values, rtol=0, atol=TOLERANCE, equal_nan=True)
        else:
            differs = np.array([own != other for own, other in zip(found[name], values, strict=True)])
        if differs.any():
            row = int(differs.argmax())
            return (
                f"{name} differs from NumPy's in {differs.sum():,} of {len(values):,} features, "
                f"such as {found[name][row]!r} for {values[row]!r}"
            )
    return None
