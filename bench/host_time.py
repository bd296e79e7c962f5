"""The host's own time for a score of resident words, which needs no GPU. Run it as:

    GPU_MIFS_MOCK_UNCHECKED=1 tests/mock_cuda/run .venv/bin/python -m bench.host_time

It is the time of a call, less all that the mock spends in place of the GPU and its driver.
"""

import time

import cupy
import cupyx.scipy.sparse

import gpu_mifs as gm
from bench import generators, ours
from tests.mock_cuda.patching import spent

REPEATS = 7


def main() -> None:
    X, y = generators.words(30_000, 200_000)
    name, X, y = ours.describe(X, "words"), cupyx.scipy.sparse.csr_matrix(X), cupy.asarray(y)
    for options in {"bins": "presence", "measure": "mi"}, {}:
        times = []
        for _ in range(REPEATS):
            start = time.perf_counter() - spent["seconds"]
            gm.score(X, y, **options)
            times.append(time.perf_counter() - spent["seconds"] - start)
        print(f"{name}, {options or 'default options'}: {min(times) * 1000:.1f} ms")


if __name__ == "__main__":
    main()
