"""Translates PTX, the text that NVRTC emits, to C++, and compiles that for the emulator's scheduler."""

import ctypes
import re
from functools import cache
from pathlib import Path

from tests.emulator import build
from tests.emulator.kernel import Schedule

from .instructions import identifier
from .module import translate

HERE = Path(__file__).parent
FLAGS = ("-O1", "-w", "-fwrapv", "-ffp-contract=off", "-frounding-math", "-nostdlib", f"-I{HERE}")


class Module:
    def __init__(self, path, schedule):
        self._library, self._schedule = ctypes.CDLL(str(path)), schedule

    def kernel(self, name):
        """What one thread of a kernel runs, and how the threads are scheduled."""
        return self._library[identifier(name)], self._schedule


def load(text):
    def make(folder):
        build.link_with_runtime(translate(text), FLAGS, folder / "module.so")

    waits = re.search(r"\b(bar|barrier|shfl|vote|redux|match)\.", text)
    schedule = Schedule.LENIENT if waits else Schedule.STRAIGHT
    return Module(build.cached(_translator() + text, make) / "module.so", schedule)


@cache
def _translator():
    """This package's own text, so that a change to it is never hidden by the cache."""
    return "".join(path.read_text() for path in sorted(HERE.iterdir()) if path.is_file())
