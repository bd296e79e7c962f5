// What translated PTX is written in: its types, and the instructions that take more than an expression.
// It includes no standard header, which keeps each of the hundreds of builds short.
#pragma once
#include "internal.h"

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;
using s8 = signed char;
using s16 = short;
using s32 = int;
using s64 = long long;
using b8 = u8;
using b16 = u16;
using b32 = u32;
using b64 = u64;
using f16 = _Float16;
using f32 = float;
using f64 = double;
using pred = bool;

#define INLINE static inline __attribute__((always_inline))
#define ONE_CALLER static __attribute__((noinline))  // the scheduler knows a barrier by its caller

extern uint3 threadIdx, blockIdx, blockDim, gridDim;

// Static arrays lie first, and the dynamic one behind them.
constexpr u64 DYNAMIC_SHARED = 48 << 10;
alignas(1024) static char shared_memory[2 * DYNAMIC_SHARED];

[[noreturn]] INLINE void trap(const char* what) { emulator::fail(what, nullptr); }

template <class T> INLINE T* aligned(u64 address, u64 alignment) {
    if (address % alignment) trap("misaligned access");
    return (T*)address;
}

// ---- Registers

template <class T> constexpr bool is_float = T(0.5) != T(0) && T(0.5) != T(1);
template <class T> constexpr int BITS = 8 * sizeof(T);

template <class T> INLINE T as(u64 bits) {
    if constexpr (is_float<T>) {
        T value;
        __builtin_memcpy(&value, &bits, sizeof value);
        return value;
    } else {
        return T(bits);
    }
}

template <class T> INLINE u64 bits_of(T value) {
    if constexpr (is_float<T>) {
        u64 bits = 0;
        __builtin_memcpy(&bits, &value, sizeof value);
        return bits;
    } else {
        return value;
    }
}

// ---- Numbers

// What .ftz does to a subnormal.
INLINE f32 flushed(f32 value) { return __builtin_fabsf(value) < 0x1p-126f ? __builtin_copysignf(0, value) : value; }

enum Rounding { NEAREST = 0, DOWNWARD = 0x400, UPWARD = 0x800, TOWARD_ZERO = 0xc00 };
extern "C" int fesetround(int);
template <class Compute> __attribute__((noipa)) static auto computed(Compute compute) { return compute(); }
template <class Compute> INLINE auto rounded(Rounding direction, Compute compute) {
    fesetround(direction);
    const auto result = computed(compute);
    fesetround(NEAREST);
    return result;
}

// A float becomes the nearest integer that the type holds, and NaN becomes 0.
template <class T> INLINE T saturated(f64 value) {
    constexpr T lowest = T(-1) < 0 ? T(1ull << (BITS<T> - 1)) : 0, highest = ~lowest;
    return value != value ? 0 : value <= lowest ? lowest : value >= highest ? highest : T(value);
}

template <class T> INLINE bool unordered(T a, T b) { return a != a || b != b; }
// Both pass over a NaN.
template <class T> INLINE T smaller(T a, T b) { return b < a || a != a ? b : a; }
template <class T> INLINE T larger(T a, T b) { return b > a || a != a ? b : a; }
template <class T> INLINE T magnitude(T a) { return is_float<T> ? T(__builtin_fabs(a)) : a < 0 ? T(-a) : a; }
template <class T> INLINE T divided(T a, T b) { return is_float<T> || b != 0 ? a / b : T(-1); }
INLINE f32 fused(f32 a, f32 b, f32 c) { return __builtin_fmaf(a, b, c); }
INLINE f64 fused(f64 a, f64 b, f64 c) { return __builtin_fma(a, b, c); }
template <class T> INLINE T high_product(T a, T b) { return __int128(a) * b >> BITS<T>; }

// ---- Bits. Unlike in C++, a shift by the whole width or more is defined.

INLINE pred inverted(pred a) { return !a; }
template <class T> INLINE T inverted(T a) { return ~a; }
template <class T> INLINE T shl(T a, u32 count) { return count < BITS<T> ? a << count : 0; }
template <class T> INLINE T shr(T a, u32 count) { return count < BITS<T> ? a >> count : a < 0 ? -1 : 0; }
template <class T> INLINE T bfe(T a, u32 start, u32 length) {
    return length ? shr(shl(shr(a, start), BITS<T> - length), BITS<T> - length) : 0;
}
template <class T> INLINE T bfi(T field, T into, u32 start, u32 length) {
    const T mask = shl<T>(shl<T>(1, length) - 1, start);
    return (into & ~mask) | (shl(field, start) & mask);
}
INLINE u32 popc(u64 a) { return __builtin_popcountll(a); }
template <class T> INLINE u32 clz(T a) { return a ? __builtin_clzll(a) - (64 - BITS<T>) : BITS<T>; }

// Each of the four low nibbles of `choices` picks one of eight bytes, or with its top bit that byte's sign.
INLINE u32 permuted(u32 low, u32 high, u32 choices) {
    u32 result = 0;
    for (int place = 0; place < 4; ++place) {
        const u32 choice = choices >> 4 * place, byte = u8((u64(high) << 32 | low) >> 8 * (choice & 7));
        result |= (choice & 8 ? byte / 128 * 255 : byte) << 8 * place;
    }
    return result;
}

// ---- Between threads

using emulator::WarpCall;

INLINE int lane() { return emulator::now.thread % 32; }
ONE_CALLER int barrier(bool vote) { return emulator::block_barrier(vote); }
ONE_CALLER u32 in_warp(WarpCall call, u32 mask, u32 offer, int source) {
    return emulator::warp_call(call, mask, offer, source);
}
INLINE void warp_barrier(u32 mask) { in_warp(WarpCall::sync, mask, 0, 0); }
INLINE u32 ballot(bool vote, u32 mask) { return in_warp(WarpCall::ballot, mask, vote, 0); }

enum Shuffle { UP, DOWN, BFLY, IDX };

// `limits` holds the lane to clamp at, and above that a mask of the lane bits that name a segment.
INLINE u32 shuffled(Shuffle mode, u32 value, u32 by, u32 limits, u32 mask, bool& in_range) {
    const int own = lane(), step = by % 32, segment = limits >> 8 & 31;
    const int first = own & segment, limit = first | (limits & 31 & ~segment);
    const int source = mode == UP     ? own - step
                       : mode == DOWN ? own + step
                       : mode == BFLY ? own ^ step
                                      : first | (step & ~segment);
    in_range = mode == UP ? source >= limit : source <= limit;
    return in_warp(WarpCall::shuffle, mask, value, in_range ? source : own);
}

template <class T, class Combine> INLINE T reduced(T value, u32 mask, Combine combine) {
    T result = in_warp(WarpCall::shuffle, mask, value, __builtin_ctz(mask));
    for (u32 others = mask & (mask - 1); others; others &= others - 1)
        result = combine(result, T(in_warp(WarpCall::shuffle, mask, value, __builtin_ctz(others))));
    return result;
}
