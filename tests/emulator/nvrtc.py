"""Compiles kernels for real GPUs with NVRTC, which needs no driver. CuPy's own compiler needs a device."""

import functools
import io
import re
from collections.abc import Sequence
from typing import NamedTuple

from .errors import CompileError

ARCHITECTURES = (75, 80, 90, 100, 120)

# What `ptxas -v` prints for each kernel.
_RESOURCES = re.compile(
    r"Compiling entry function '(?P<symbol>[^']+)'.*?Function properties for (?P=symbol)\s+"
    r"(?:ptxas\s+\.\s+)?(?P<stack>\d+) bytes stack frame, (?P<stores>\d+) bytes spill stores, "
    r"(?P<loads>\d+) bytes spill loads.*?Used (?P<registers>\d+) registers",
    re.DOTALL,
)


class KernelReport(NamedTuple):
    registers: int
    spill_bytes: int  # stores and loads together
    stack_bytes: int


@functools.cache
def nvrtc_missing() -> str | None:
    """Why NVRTC cannot be used here, or None if it can."""
    try:
        import cuda.core  # noqa: F401
        from cuda.bindings import nvrtc

        _, major, minor = nvrtc.nvrtcVersion()
    except (ImportError, OSError, RuntimeError) as error:
        return f"the compile check needs cuda-core, cuda-bindings and nvidia-cuda-nvrtc: {error}"
    if (major, minor) < (12, 8):
        return f"the compile check needs NVRTC 12.8 or newer for sm_120, not {major}.{minor}"
    return None


def compile_report(
    source: str, name_expressions: Sequence[str], architecture: int
) -> dict[str, KernelReport]:
    """Compile with CuPy's flags for `architecture` (90 is sm_90), and report on every kernel in the result.

    A kernel is listed under its name expression, or under its symbol if it has none.
    """
    from cuda.core import Program, ProgramOptions

    options = ProgramOptions(
        arch=f"sm_{architecture}",
        std="c++17",
        ftz=True,
        device_as_default_execution_space=True,
        ptxas_options="-v",
    )
    log = io.StringIO()
    program = Program(source, "c++", options)
    try:
        cubin = program.compile("cubin", name_expressions=tuple(name_expressions), logs=log)
    except Exception as error:  # cuda.core does not export the class it raises
        raise CompileError(str(error)) from error

    names = {symbol.decode(): name for name, symbol in cubin.symbol_mapping.items()}
    reports = {
        names.get(found["symbol"], found["symbol"]): KernelReport(
            int(found["registers"]), int(found["stores"]) + int(found["loads"]), int(found["stack"])
        )
        for found in _RESOURCES.finditer(log.getvalue())
    }
    if unreported := set(name_expressions) - reports.keys():
        raise CompileError(f"ptxas reported nothing on {sorted(unreported)}:\n{log.getvalue()}")
    return reports
