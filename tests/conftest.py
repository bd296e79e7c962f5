"""One suite runs on NumPy, Numba, and CUDA: on a GPU, or under tests/mock_cuda. Otherwise CUDA is skipped.

`-m cuda` chooses the tests that use the fixture `cuda`. GPU_MIFS_TEST_REQUIRE turns skips into failures:
"kernels" for the compiler and the emulator, "cuda" also for the CUDA back end, and "gpu" demands a real GPU.
"""

import importlib
import os
from pathlib import Path

import pytest

from gpu_mifs import BackendError, backends
from tests import mock_cuda

REQUIRED = os.environ.get("GPU_MIFS_TEST_REQUIRE")
SHARED = Path(__file__).parents[2] / "shared"


@pytest.hookimpl(tryfirst=True)  # ahead of the choice by marks
def pytest_collection_modifyitems(items):
    for item in items:
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        if "cuda" in item.fixturenames or parameters.get("backend") == "cuda":
            item.add_marker(pytest.mark.cuda)


def skip_kernel_check(reason):
    if reason and REQUIRED in ("kernels", "cuda"):
        pytest.fail(f"a kernel check cannot run: {reason}")
    if reason:
        pytest.skip(reason)


@pytest.fixture
def cuda(request):
    assert request.node.get_closest_marker("cuda"), "ask for `cuda` or `backend` as an argument"
    if REQUIRED == "gpu" and mock_cuda.IS_ACTIVE:
        pytest.fail("a GPU is required, and the mock CUDA runtime is none")
    try:
        return backends.load("cuda")
    except BackendError as error:
        if REQUIRED in ("cuda", "gpu") or mock_cuda.IS_ACTIVE:
            pytest.fail(str(error))
        pytest.skip("there is no GPU; tests/mock_cuda/run runs this test without one")


@pytest.fixture(params=["numpy", "numba", "cuda"])
def backend(request):
    """A back end itself, which the `backend` option accepts in place of a name."""
    return request.getfixturevalue("cuda") if request.param == "cuda" else backends.load(request.param)


@pytest.fixture
def device_sparse(cuda):
    return importlib.import_module("cupyx.scipy.sparse")


@pytest.fixture
def shared():
    """The folder of real data sets and reference cases that lies beside some checkouts."""
    if not SHARED.is_dir():
        pytest.skip("there is no folder 'shared' beside the checkout, so tests on real data do not run")
    return SHARED
