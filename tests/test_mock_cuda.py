"""The mock runtime is trusted because CuPy gives on it what it would give on a GPU, faults included."""

import numpy as np
import pytest

from tests import mock_cuda
from tests.emulator import KernelError
from tests.mock_cuda.ptx.module import translate
from tests.test_emulator import CODES, HISTOGRAM, INSTANCE


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("function", ["exp", "expm1", "log2", "log1p", "sqrt", "rint", "floor"])
def test_cudas_own_mathematics(cuda, function, dtype):
    values = np.geomspace(1e-9, 80, 500, dtype=dtype)
    found = getattr(cuda.xp, function)(cuda.xp.asarray(values)).get()
    np.testing.assert_array_max_ulp(found, getattr(np, function)(values), 4)


@pytest.mark.parametrize(
    "work",
    [
        lambda xp, a: (1 - a * 2 // 3 % 5 << 1) ** 2 ^ ~a >> 3,
        lambda xp, a: (a * 2**40 // 7).astype(np.uint64) % 1001,
        lambda xp, a: xp.unique(a, return_inverse=True, return_counts=True)[1],
        lambda xp, a: xp.bincount(abs(a).ravel(), weights=a.ravel() / 2),
        lambda xp, a: xp.stack([a.max(axis=0), a.argmin(axis=0), a.T.cumsum(axis=1)[:, -1]]),
        lambda xp, a: xp.stack([a.sum(axis=1), (a > 0).any(axis=1), a.argmax(axis=1)]),
        lambda xp, a: xp.searchsorted(xp.sort(a, axis=None), a[a > 0], side="right"),
    ],
)
def test_cupy_agrees_with_numpy(cuda, work):
    host = np.random.default_rng(0).integers(-99, 99, (37, 150))
    np.testing.assert_array_equal(work(cuda.xp, cuda.xp.asarray(host)).get(), work(np, host), strict=True)


def test_the_faults_of_cupy_that_the_package_avoids(cuda):
    xp, third = cuda.xp, np.array([1 / 3])
    largest = xp.zeros(1)
    xp.maximum.at(largest, xp.zeros(1, int), xp.asarray(third))
    assert largest.get() == third.astype(np.float32)
    assert xp.asarray(np.array([1e-44], np.float32)) == 0


def test_our_launches_pass_through_the_race_check(cuda, monkeypatch):
    if not mock_cuda.IS_ACTIVE:
        pytest.skip("on a GPU, compute-sanitizer looks for races")
    monkeypatch.delenv("GPU_MIFS_MOCK_UNCHECKED", raising=False)

    def histogram(source):
        xp, table = cuda.xp, cuda.xp.zeros(7, np.uint32)
        kernel = xp.RawModule(code=source, name_expressions=[INSTANCE]).get_function(INSTANCE)
        arguments = xp.asarray(CODES), np.int32(len(CODES)), np.int32(7), table, xp.zeros(1, np.int32)
        kernel((3,), (64,), arguments, shared_mem=28)
        return table.tolist()

    assert histogram(HISTOGRAM) == np.bincount(CODES).tolist()
    with pytest.raises(KernelError, match="race on shared"):
        histogram(HISTOGRAM.replace("atomicAdd(&counts[codes[row]], 1u)", "++counts[codes[row]]"))
    with pytest.raises(KernelError, match="out-of-bounds read"):
        histogram(HISTOGRAM.replace("row < rows", "row <= rows"))


def test_an_unknown_instruction_is_an_error():
    with pytest.raises(NotImplementedError, match="dp4a"):
        translate(".entry k() { .reg .b32 %r<2>; dp4a.u32.u32 %r0, %r1, %r1, %r1; }")
