// The CUDA device API on the host, included ahead of an unchanged .cu file.
// It includes no standard header: NVRTC has none, and a build is several times faster without them.
#pragma once
#include "runtime.h"

#define __global__
#define __device__
#define __host__
#define __constant__
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
// thread_local is legal with and without `extern`, and all fibers share one OS thread.
// The large alignment leaves a gap after each array, so that an overrun hits no neighbour.
#define __shared__ __attribute__((aligned(65536))) thread_local

// Inlined, so that an error names the line of the kernel.
#define EMULATOR_INLINE inline __attribute__((always_inline))
#define EMULATOR_UNCHECKED __attribute__((no_sanitize("thread", "undefined"), noinline))

// Constant to a kernel, which spares each read a check. The scheduler sets them.
extern const uint3 threadIdx, blockIdx, blockDim, gridDim;
constexpr int warpSize = 32;

// ---- Vectors

#define EMULATOR_VECTOR2(name, T)                   \
    struct alignas(2 * sizeof(T)) name { T x, y; }; \
    EMULATOR_INLINE name make_##name(T x, T y) { return {x, y}; }
#define EMULATOR_VECTOR4(name, T)                         \
    struct alignas(4 * sizeof(T)) name { T x, y, z, w; }; \
    EMULATOR_INLINE name make_##name(T x, T y, T z, T w) { return {x, y, z, w}; }
EMULATOR_VECTOR2(int2, int)
EMULATOR_VECTOR2(uint2, unsigned)
EMULATOR_VECTOR2(longlong2, long long)
EMULATOR_VECTOR2(ulonglong2, unsigned long long)
EMULATOR_VECTOR2(float2, float)
EMULATOR_VECTOR2(double2, double)
EMULATOR_VECTOR4(uchar4, unsigned char)
EMULATOR_VECTOR4(int4, int)
EMULATOR_VECTOR4(uint4, unsigned)
EMULATOR_VECTOR4(float4, float)

template <class T> EMULATOR_INLINE T __ldg(const T* address) { return *address; }
template <class T> EMULATOR_INLINE T __ldcs(const T* address) { return *address; }

// ---- Bits

namespace emulator {
template <class To, class From> EMULATOR_INLINE To same_bits(From value) {
    union { Word zeros; From from; To to; } bits{0};
    bits.from = value;
    return bits.to;
}
}  // namespace emulator

inline int __float_as_int(float x) { return emulator::same_bits<int>(x); }
inline unsigned __float_as_uint(float x) { return emulator::same_bits<unsigned>(x); }
inline float __int_as_float(int x) { return emulator::same_bits<float>(x); }
inline float __uint_as_float(unsigned x) { return emulator::same_bits<float>(x); }
inline long long __double_as_longlong(double x) { return emulator::same_bits<long long>(x); }
inline double __longlong_as_double(long long x) { return emulator::same_bits<double>(x); }
inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }

// ---- Math. As under NVRTC, log(1) is ambiguous: there is no overload for integers.

#define EMULATOR_UNARY(name)          \
    extern "C" double name(double);   \
    extern "C" float name##f(float);  \
    inline float name(float x) { return name##f(x); }
#define EMULATOR_BINARY(name)               \
    extern "C" double name(double, double); \
    extern "C" float name##f(float, float); \
    inline float name(float x, float y) { return name##f(x, y); }
EMULATOR_UNARY(log)
EMULATOR_UNARY(log2)
EMULATOR_UNARY(log1p)
EMULATOR_UNARY(exp)
EMULATOR_UNARY(exp2)
EMULATOR_UNARY(expm1)
EMULATOR_UNARY(lgamma)
EMULATOR_UNARY(sqrt)
EMULATOR_UNARY(fabs)
EMULATOR_UNARY(floor)
EMULATOR_UNARY(ceil)
EMULATOR_UNARY(rint)
EMULATOR_BINARY(pow)
EMULATOR_BINARY(fmin)
EMULATOR_BINARY(fmax)

template <class T> bool isnan(T x) { return __builtin_isnan(x); }
template <class T> bool isinf(T x) { return __builtin_isinf(x); }
template <class T> bool isfinite(T x) { return __builtin_isfinite(x); }
template <class T> T abs(T x) { return x < 0 ? -x : x; }
// `a != a` finds a NaN, which CUDA's min and max pass over.
template <class A, class B> auto min(A a, B b) { return b < a || a != a ? +b : +a; }
template <class A, class B> auto max(A a, B b) { return a < b || a != a ? +b : +a; }
inline double fma(double a, double b, double c) { return __builtin_fma(a, b, c); }
inline double ldexp(double x, int exponent) { return __builtin_ldexp(x, exponent); }
inline double __dadd_rn(double a, double b) { return a + b; }
inline double __dmul_rn(double a, double b) { return a * b; }
EMULATOR_INLINE long long __double2ll_rn(double x) { return (long long)rint(x); }

// ---- Barriers and warp functions

namespace emulator {
EMULATOR_INLINE int thread_rank() { return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x; }
EMULATOR_INLINE int lane() { return thread_rank() % warpSize; }

template <class T> EMULATOR_INLINE T shuffle(unsigned mask, T value, int source_lane) {
    return same_bits<T>(warp_call(WarpCall::shuffle, mask, same_bits<Word>(value), source_lane));
}
}  // namespace emulator

// Fibers never run at once, and the checker takes no fence as ordering two blocks.
inline void __threadfence() {}
EMULATOR_INLINE void __syncthreads() { emulator::block_barrier(false); }
EMULATOR_INLINE int __syncthreads_count(int vote) { return emulator::block_barrier(vote); }
EMULATOR_INLINE int __syncthreads_or(int vote) { return emulator::block_barrier(vote) != 0; }
EMULATOR_INLINE int __syncthreads_and(int vote) { return emulator::block_barrier(!vote) == 0; }

EMULATOR_INLINE void __syncwarp(unsigned mask = ~0u) { emulator::warp_call(emulator::WarpCall::sync, mask, 0, 0); }
EMULATOR_INLINE unsigned __ballot_sync(unsigned mask, int vote) {
    return emulator::warp_call(emulator::WarpCall::ballot, mask, vote != 0, 0);
}
EMULATOR_INLINE int __any_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote) != 0; }
EMULATOR_INLINE int __all_sync(unsigned mask, int vote) { return __ballot_sync(mask, !vote) == 0; }
template <class T> EMULATOR_INLINE unsigned __match_any_sync(unsigned mask, T value) {
    return emulator::warp_call(emulator::WarpCall::match, mask, emulator::same_bits<emulator::Word>(value), 0);
}

#define EMULATOR_SHUFFLE(name, source_lane)                                                   \
    template <class T> EMULATOR_INLINE T name(unsigned mask, T value, int by, int width = 32) { \
        const int lane = emulator::lane();                                                    \
        return emulator::shuffle(mask, value, source_lane);                                   \
    }
EMULATOR_SHUFFLE(__shfl_sync, lane / width * width + (by & (width - 1)))
EMULATOR_SHUFFLE(__shfl_down_sync, lane % width + by < width ? lane + by : lane)
EMULATOR_SHUFFLE(__shfl_up_sync, lane % width >= by ? lane - by : lane)
EMULATOR_SHUFFLE(__shfl_xor_sync, (lane ^ by) / width <= lane / width ? lane ^ by : lane)

// ---- Atomics. Only the overloads that CUDA has: there is no atomicAdd(long long*) there either.

namespace emulator {
template <class T> EMULATOR_UNCHECKED T load(const T* address) { return *address; }
template <class T> EMULATOR_UNCHECKED void store(T* address, T value) { *address = value; }
}  // namespace emulator

#define EMULATOR_UPDATE(T, result)              \
    emulator::check_atomic(address, sizeof(T)); \
    const T old = emulator::load(address);      \
    emulator::store<T>(address, result);        \
    return old;
#define EMULATOR_ATOMIC(name, T, result) \
    EMULATOR_INLINE T name(T* address, T value) { EMULATOR_UPDATE(T, result) }
#define EMULATOR_EXTREMES(T)                       \
    EMULATOR_ATOMIC(atomicMin, T, min(old, value)) \
    EMULATOR_ATOMIC(atomicMax, T, max(old, value))
#define EMULATOR_INTEGER_ATOMICS(T)                \
    EMULATOR_EXTREMES(T)                           \
    EMULATOR_ATOMIC(atomicAdd, T, old + value)     \
    EMULATOR_ATOMIC(atomicAnd, T, old & value)     \
    EMULATOR_ATOMIC(atomicOr, T, old | value)      \
    EMULATOR_ATOMIC(atomicXor, T, old ^ value)     \
    EMULATOR_ATOMIC(atomicExch, T, value)          \
    EMULATOR_INLINE T atomicCAS(T* address, T expected, T value) { EMULATOR_UPDATE(T, old == expected ? value : old) }
EMULATOR_INTEGER_ATOMICS(int)
EMULATOR_INTEGER_ATOMICS(unsigned)
EMULATOR_INTEGER_ATOMICS(unsigned long long)
EMULATOR_EXTREMES(long long)
EMULATOR_ATOMIC(atomicSub, int, old - value)
EMULATOR_ATOMIC(atomicSub, unsigned, old - value)
EMULATOR_ATOMIC(atomicAdd, float, old + value)
EMULATOR_ATOMIC(atomicAdd, double, old + value)
EMULATOR_ATOMIC(atomicExch, float, value)
