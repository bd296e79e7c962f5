"""What every task of a job is told."""

import math
from dataclasses import dataclass

import numpy as np

from gpu_mifs import backends
from gpu_mifs.backends.base import Backend
from gpu_mifs.options import Options

# A worker cannot tell how long the job is. It starts a GPU, and compiles any step that turns out long.
HUGE_JOB = backends.Work(2**50, 2, math.inf)
# What a job holds beside its data, at most: the classes and a pick's context; names, bins and findings.
ROW_BYTES, FEATURE_BYTES = 32, 400


@dataclass(frozen=True)
class Settings:
    options: Options  # whose `backend` is a back end itself in a local job
    budget: int  # bytes of the host's memory for one task
    device_budget: int  # and of the back end's, which is less where that is a small GPU

    def backend(self) -> Backend:
        chosen = backends.choose(self.options.backend, self.options.threads, HUGE_JOB)
        return chosen.within(self.device_budget)

    def host_backend(self) -> Backend:
        """Returns the back end that rearranges chunks, which never lie on a GPU."""
        backend = self.backend()
        return (
            backend
            if backend.xp is np
            else backends.choose("auto", self.options.threads, HUGE_JOB._replace(passes=0.5))
        )
