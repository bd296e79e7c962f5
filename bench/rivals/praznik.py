"""praznik, on all threads. R times each call itself, so loading and factor conversion are not counted."""

import os
import shutil
import subprocess
import tempfile
from contextlib import ExitStack
from functools import cache, cached_property, partial
from pathlib import Path

import numpy as np

from bench import agreement
from bench.harness import Rival, Timed, Unavailable

METHODS = ("mim", "mrmr", "jmi", "jmim", "disr", "njmim", "cmim", "cmi")


@cache
def version() -> str:
    done = subprocess.run([_rscript(), "-e", "cat(format(packageVersion('praznik')))"], capture_output=True)
    if done.returncode:
        raise Unavailable("R has no praznik")
    return f"praznik {done.stdout.decode()}"


class Praznik(ExitStack):
    """An R process that holds one dense matrix. Integers are categories; floats get equal-width bins."""

    def __init__(self, X: np.ndarray, y: np.ndarray) -> None:
        super().__init__()
        self.X, self.y, self.has_floats = X, y, X.dtype.kind == "f"

    def scoring(self) -> Rival:
        run = partial(self._call, "miScores")
        if self.has_floats:
            return Rival("praznik miScores (equal width only)", run)
        return Rival("praznik miScores", run, agreement.same_scores)

    def scoring_given_first(self) -> Rival:
        def agree(ours: np.ndarray, theirs: np.ndarray) -> None:
            agreement.same_scores(ours[1:], theirs[1:])

        return Rival("praznik cmiScores", partial(self._call, "cmiScores"), agree)

    def selecting(self, method: str, k: int) -> Rival:
        agree = partial(agreement.same_picks, X=self.X, y=self.y, method=method, bins="categorical")
        return Rival(f"praznik {method.upper()}", partial(self._call, f"{method.upper()} {k}"), agree)

    def pairs(self) -> Timed:
        return self._call("jmiMatrix")

    def _call(self, request: str) -> Timed:
        print(request, file=self._process.stdin, flush=True)
        answer = self._process.stdout.readline()
        if not answer:
            raise RuntimeError(f"R stopped at {request}")
        seconds, *values = map(float, answer.split())
        return Timed(np.array(values), seconds)

    @cached_property
    def _process(self) -> subprocess.Popen:
        version()
        folder = self.enter_context(tempfile.TemporaryDirectory())
        r_type, dtype = ("double", np.float64) if self.has_floats else ("integer", np.int32)
        with Path(folder, "data").open("wb") as file:
            file.write(self.y.astype(np.int32))
            file.writelines(values.astype(dtype) for values in self.X.T)
        command = [_rscript(), Path(__file__).with_suffix(".R"), folder, *map(str, self.X.shape), r_type]
        pipe = subprocess.PIPE
        return self.enter_context(subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True))


def _rscript() -> str:
    if path := shutil.which(os.environ.get("RSCRIPT", "Rscript")):
        return path
    raise Unavailable("no Rscript on PATH or in $RSCRIPT")
