"""The GPU-less checks are trusted only because they catch these planted bugs."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.emulator import CompileError, Kernel, KernelError, emulator_missing, kernel, nvrtc, nvrtc_missing

needs_emulator = pytest.mark.skipif(emulator_missing() is not None, reason=str(emulator_missing()))
needs_nvrtc = pytest.mark.skipif(nvrtc_missing() is not None, reason=str(nvrtc_missing()))

HISTOGRAM = """#line 1 "warp.cuh"
template <class T> __device__ __forceinline__ T warp_sum(T value) {
    #pragma unroll
    for (int step = 16; step; step /= 2) value += __shfl_down_sync(~0u, value, step);
    return value;
}
#line 1 "histogram.cu"
template <class Code>
__global__ void histogram(const Code* __restrict__ codes, int rows, int levels, unsigned* table, int* total) {
    extern __shared__ unsigned counts[];
    __shared__ int partial[2];
    for (int level = threadIdx.x; level < levels; level += blockDim.x) counts[level] = 0;
    __syncthreads();  // zeroed
    int seen = 0;
    for (int row = blockIdx.x * blockDim.x + threadIdx.x; row < rows; row += gridDim.x * blockDim.x, ++seen)
        atomicAdd(&counts[codes[row]], 1u);
    seen = warp_sum(seen);
    if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32] = seen;
    __syncthreads();  // counted
    if (threadIdx.x < levels) atomicAdd(&table[threadIdx.x], counts[threadIdx.x]);
    if (threadIdx.x == 0) atomicAdd(total, partial[0] + partial[1]);
}
"""
INSTANCE = "histogram<unsigned char>"
CODES = np.random.default_rng(0).integers(7, size=1000, dtype=np.uint8)


def run_histogram(source=HISTOGRAM, grid=(3,), block=(64,), shared_mem=28, **changed):
    arguments = {
        "codes": CODES,
        "rows": np.int32(len(CODES)),
        "levels": np.int32(7),
        "table": np.zeros(7, np.uint32),
        "total": np.zeros(1, np.int32),
    } | changed
    Kernel.compiled(source, INSTANCE)(grid, block, tuple(arguments.values()), shared_mem=shared_mem)
    return arguments["table"].tolist(), arguments["total"].item()


def run_body(body, out):
    """Run statements on one block of 64 threads `t`, with `out` an array of long long."""
    Kernel.compiled(f"__global__ void body(long long* out) {{ const int t = threadIdx.x; {body} }}", "body")(
        (1,), (64,), (out,)
    )
    return out


@pytest.fixture(params=[False, True], ids=["forwards", "backwards"])
def either_order(request, monkeypatch):
    monkeypatch.setattr(kernel, "backwards", request.param)


@needs_emulator
def test_a_correct_kernel_runs(either_order):
    assert run_histogram() == (np.bincount(CODES).tolist(), 1000)
    assert run_histogram(codes=np.empty(0, np.uint8), rows=np.int32(0)) == ([0] * 7, 0)


@needs_emulator
def test_kernels_run_from_several_threads():
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(lambda _: run_histogram(), range(8)))
    assert results == [run_histogram()] * 8


@needs_emulator
@pytest.mark.parametrize(
    ("old", "new", "diagnosis"),
    [
        ("__syncthreads();  // zeroed", "", "race on shared|uninitialised"),
        ("__syncthreads();  // counted", "", "race on shared|uninitialised"),
        ("atomicAdd(&counts[codes[row]], 1u)", "++counts[codes[row]]", r"race on shared.* histogram\.cu:9"),
        ("atomicAdd(total, partial[0] + partial[1])", "*total += 1", r"race on global.* histogram\.cu:14"),
        ("row < rows", "row <= rows", r"out-of-bounds read.* histogram\.cu:9"),
        ("level < levels", "level <= levels", r"out-of-bounds write.* histogram\.cu:5"),
        ("partial[2]", "partial[1]", "out-of-bounds"),
        ("counts[level] = 0", "", r"uninitialised.* histogram\.cu:9"),
        ("// counted", "\nif (threadIdx.x) __syncthreads();", r"divergent.* histogram\.cu:13"),
        ("seen = warp_sum", "if (threadIdx.x % 32) seen = warp_sum", r"never arrives|divergent"),
        ("~0u", "0xffffu", r"not in the mask.* warp\.cuh:3"),
        ("seen = 0", "seen = ((const uint2*)(codes + 4))->x", r"misaligned.* histogram\.cu:7"),
        ("seen = 0", "seen = rows * rows * rows * rows", r"signed overflow.* histogram\.cu:7"),
    ],
)
def test_a_planted_bug_is_found(either_order, old, new, diagnosis):
    assert HISTOGRAM.count(old) == 1
    with pytest.raises(KernelError, match=diagnosis):
        run_histogram(HISTOGRAM.replace(old, new))


@needs_emulator
@pytest.mark.parametrize(
    ("change", "diagnosis"),
    [
        ({"rows": 1000}, "int32 scalar"),
        ({"rows": np.int64(1000)}, "int32 scalar"),
        ({"codes": CODES.tolist()}, "must be an array"),
        ({"table": np.zeros(7, np.int32)}, "array of uint32"),
        ({"table": np.zeros(14, np.uint32)[::2]}, "not contiguous"),
        ({"extra": np.int32(0)}, "5 arguments"),
        ({"grid": (0,)}, "empty"),
        ({"grid": (1, 65_536)}, "larger"),
        ({"block": (64, 32)}, "1024 threads"),
        ({"shared_mem": 48 << 10}, "too much shared memory"),
    ],
)
def test_a_bad_launch_is_refused(change, diagnosis):
    with pytest.raises(KernelError, match=diagnosis):
        run_histogram(**change)


THREADS = np.arange(64)


@needs_emulator
@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("__shared__ int s[64]; s[t] = t; __syncwarp(); out[t] = s[t ^ 1];", THREADS ^ 1),
        ("out[t] = __shfl_xor_sync(~0u, t * 0.5, 2) * 2;", THREADS ^ 2),
        ("out[t] = __any_sync(~0u, t == 3) + 2 * __all_sync(~0u, t > 3);", THREADS // 32 + 1),
        ("out[t] = __syncthreads_or(t == 40) + 2 * __syncthreads_or(0);", 1),
        ("out[t] = __popc(__match_any_sync(~0u, t % 4)) + __clz(0) + __clzll(1);", 8 + 32 + 63),
        ("out[t] = __double2ll_rn(log2(pow(2.0, t + 0.25))) + isinf(exp(1e3 + t));", THREADS + 1),
        ("out[t] = __float_as_uint(__uint_as_float(t));", THREADS),
        ("((char*)out)[8 * t] = 1; __syncthreads(); out[63 - t] += t;", 64 - THREADS),
        ("static const int odd[] = {1, 3}; int own[] = {t, 0}; out[t] = __ldg(own) * odd[t & 0];", THREADS),
        (
            """__shared__ unsigned slot;
            if (t == 0) slot = 0;
            __syncthreads();
            if (*(volatile unsigned*)&slot == 0) atomicCAS(&slot, 0u, 8u);
            atomicOr(&slot, 1u);
            __syncthreads();
            out[t] = slot;""",
            9,
        ),
    ],
)
def test_device_functions(either_order, body, expected):
    np.testing.assert_array_equal(run_body(body, np.zeros(64, np.int64)), expected)


@needs_emulator
@pytest.mark.parametrize(
    "body",
    [
        "__shared__ int s[64]; s[t] = 0; __syncthreads(); s[t] = t; out[t] = s[t ^ 1];",
        "if (out[0] == 0) atomicMax(out, 1LL);",
        "if (t == 0) out[0] = 1; if (t == 1) ((char*)out)[3] = 1;",
    ],
)
def test_subtle_races_are_found(either_order, body):
    with pytest.raises(KernelError, match="race"):
        run_body(body, np.zeros(64, np.int64))


@needs_nvrtc
def test_nvrtc_reports_resources():
    report = nvrtc.compile_report(HISTOGRAM, [INSTANCE], 90)[INSTANCE]
    assert report.registers > 0
    assert (report.spill_bytes, report.stack_bytes) == (0, 0)

    indexed = 'extern "C" __global__ void k(int* a) { int own[64] = {}; own[a[0]] = 1; a[1] = own[a[2]]; }'
    assert nvrtc.compile_report(indexed, [], 75)["k"].stack_bytes == 256


@needs_nvrtc
def test_nvrtc_rejects_bad_source():
    with pytest.raises(CompileError, match=r"histogram\.cu\(7\).*uint8_t"):
        nvrtc.compile_report(HISTOGRAM.replace("int seen", "uint8_t seen"), [INSTANCE], 90)
