"""Compiles the runtime, and each kernel, into a cached shared library."""

import ctypes
import functools
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from .errors import CompileError

NATIVE = Path(__file__).resolve().parent / "native"
CACHE = NATIVE.parents[2] / ".emulator_cache"
MAX_SHARED_BYTES = 48 << 10  # what a block gets without opting in, which no kernel does

COMPILER = ("g++", "-std=c++17", "-pipe", "-shared", "-fPIC", "-fno-exceptions", "-fno-strict-aliasing")
RUNTIME_FLAGS = (
    "-O2",
    "-fno-semantic-interposition",
    "-fno-ipa-icf",  # a hook folded into its twin would lose the address of its caller
    "-U_FORTIFY_SOURCE",  # a fortified longjmp refuses to jump between stacks
)
CHECK_FLAGS = (
    "-fsanitize=thread,alignment,bounds,signed-integer-overflow,shift-exponent",
    "-fsanitize=integer-divide-by-zero,float-cast-overflow",
    "--param=tsan-instrument-func-entry-exit=0",
    "--param=tsan-distinguish-volatile=1",
)
KERNEL_FLAGS = (
    *CHECK_FLAGS,
    "-Og",  # higher levels duplicate calls, and a barrier is known by its address
    "-gdwarf-4",
    "-g1",
    "-fwhole-program",  # generate no code for the file's other kernels
    "-fno-gnu-unique",  # or two builds of one template would share their static arrays
    "-Wl,-Bsymbolic",
    "-fno-extern-tls-init",
    "-fno-stack-protector",
    "-fno-plt",
    "-ffp-contract=off",
    "-nostdlib",  # leaves out the sanitizers' libraries: the runtime supplies their hooks
    "-Werror=return-type",
)


@dataclass(frozen=True)
class KernelLibrary:
    path: Path
    symbols: ctypes.PyDLL
    static_shared: list[tuple[int, int]]  # offset from the dynamic shared array, and size, of each static one


@functools.cache
def emulator_missing() -> str | None:
    """Why kernels cannot be emulated here, or None if they can."""
    if sys.platform != "linux":
        return "the kernel emulator needs Linux"
    for program in ("g++", "readelf", "addr2line"):
        if not shutil.which(program):
            return f"the kernel emulator needs {program}"
    try:
        run("g++", *CHECK_FLAGS, "-fsyntax-only", "-xc++", "-")
    except CompileError as error:
        return f"the kernel emulator needs g++ 11 or newer: {error}"
    return None


@functools.cache
def load_runtime() -> ctypes.PyDLL:
    """The scheduler and checker, shared by all kernels. PyDLL holds the GIL, as they are not re-entrant."""

    def make(folder: Path) -> None:
        run(*COMPILER, *RUNTIME_FLAGS, *NATIVE.glob("*.cpp"), "-o", folder / "runtime.so")

    return ctypes.PyDLL(str(cached("runtime", make) / "runtime.so"))


def link_with_runtime(source: str, flags: tuple[str, ...], library: Path) -> None:
    """Compiles C++ into a library, in a folder of the cache, that calls the scheduler."""
    load_runtime()
    runtime = _folder("runtime")
    linking = ("-lgcc", "-lm", f"-L{runtime}", "-l:runtime.so", f"-Wl,-rpath,$ORIGIN/../{runtime.name}")
    run(*COMPILER, *flags, f"-I{NATIVE}", "-xc++", "-", "-xnone", *linking, "-o", library, stdin=source)


def load_kernel(code: str, name: str) -> KernelLibrary:
    """One kernel of a source, by its name or template instance."""

    def make(folder: Path) -> None:
        link_with_runtime(_translation_unit(code, name), KERNEL_FLAGS, folder / "kernel.so")
        (folder / "shared.json").write_text(json.dumps(_find_static_shared(folder / "kernel.so")))

    folder = cached(repr((code, name)), make)
    path = folder / "kernel.so"
    return KernelLibrary(path, ctypes.PyDLL(str(path)), json.loads((folder / "shared.json").read_text()))


def source_lines(library: KernelLibrary, offset: int) -> list[str]:
    """Where an instruction comes from, as "file.cu:line": the innermost inlined function first."""
    return re.findall(r"[^/\s]+\.cuh?:\d+", run("addr2line", "-i", "-e", library.path, hex(offset)))


def _translation_unit(code: str, name: str) -> str:
    without_comments = re.sub(r"//[^\n]*|/\*.*?\*/", "", code, flags=re.DOTALL)
    dynamic_arrays = set(re.findall(r"extern\s+__shared__[^;]*?(\w+)\s*\[\s*\]", without_comments))
    return "\n".join(
        [
            '#include "device.h"',
            '#line 1 "kernel.cu"',
            code,
            '#line 1 "entry"',
            *(f'asm(".set {array}, emulator_dynamic_shared");' for array in sorted(dynamic_arrays)),
            f"#define EMULATOR_KERNEL {name}",
            f"#define EMULATOR_MAX_SHARED {MAX_SHARED_BYTES}",
            '#include "entry.h"',
        ]
    )


def _find_static_shared(library: Path) -> list[tuple[int, int]]:
    """Shared arrays are the library's thread-local symbols."""
    symbols = re.findall(r": (\w+) +(\w+) TLS .* (\S+)$", run("readelf", "-sW", library), re.MULTILINE)
    arrays = {name: (int(address, 16), int(size, 0)) for address, size, name in symbols}
    origin, _ = arrays["emulator_dynamic_shared"]
    return sorted({(start - origin, size) for start, size in arrays.values() if size and start != origin})


def cached(key: str, make: Callable[[Path], None]) -> Path:
    """The folder that `make` fills. It appears by one rename, so parallel test workers never see half."""
    folder = _folder(key)
    if not folder.exists():
        CACHE.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            draft = Path(scratch, "draft")
            draft.mkdir()
            make(draft)
            try:
                draft.rename(folder)
            except OSError:
                if not folder.exists():  # otherwise another worker was first
                    raise
    return folder


def _folder(key: str) -> Path:
    return CACHE / hashlib.sha256(_toolchain_digest() + key.encode()).hexdigest()[:24]


@functools.cache
def _toolchain_digest() -> bytes:
    files = [Path(__file__), *sorted(NATIVE.iterdir())]
    parts = [run("g++", "--version"), os.uname().machine]
    return hashlib.sha256(repr(parts + [file.read_text() for file in files]).encode()).digest()


def run(*command: str | Path, stdin: str = "") -> str:
    done = subprocess.run(command, input=stdin, encoding="utf-8", capture_output=True)
    if done.returncode:
        raise CompileError(done.stderr.strip())
    return done.stdout
