"""One suite runs on NumPy, Numba, and CUDA: on a GPU where there is one, and otherwise on the emulator.

GPU_MIFS_TEST_REQUIRE turns a skip into a failure: "kernels" for the two checks that need no GPU, and
"gpu" for a real one.
"""

import os
from functools import cache
from pathlib import Path

import pytest

from gpu_mifs import BackendError, backends
from gpu_mifs.backends.cuda.backend import CudaBackend
from tests import emulator
from tests.emulator import cupy, sparse

REQUIRED = os.environ.get("GPU_MIFS_TEST_REQUIRE")
SHARED = Path(__file__).parents[2] / "shared"


def skip_kernel_check(reason):
    if reason and REQUIRED == "kernels":
        pytest.fail(f"a kernel check cannot run: {reason}")
    if reason:
        pytest.skip(reason)


@cache
def _emulated_backend():
    return CudaBackend(cupy)


@pytest.fixture
def cuda():
    try:
        return backends.load("cuda")
    except BackendError as error:
        if REQUIRED == "gpu":
            pytest.fail(str(error))
    skip_kernel_check(emulator.emulator_missing())
    return _emulated_backend()


@pytest.fixture(params=["numpy", "numba", "cuda"])
def backend(request):
    """A back end itself, which the `backend` option accepts in place of a name."""
    return request.getfixturevalue("cuda") if request.param == "cuda" else backends.load(request.param)


@pytest.fixture
def device_sparse(cuda):
    """`cupyx.scipy.sparse`, or its stand-in."""
    return sparse if cuda.xp is cupy else pytest.importorskip("cupyx.scipy.sparse")


@pytest.fixture
def shared():
    """The folder of real data sets and reference cases that lies beside some checkouts."""
    if not SHARED.is_dir():
        pytest.skip("there is no folder 'shared' beside the checkout, so tests on real data do not run")
    return SHARED
