// Joined as text ahead of every kernel file. NVRTC has no standard headers, so there is no #include.
//
// Template parameters are named for what they hold, and the launcher takes their types from its
// arguments: Value (input numbers), Code (levels), Cell (contexts), Index (of a sparse matrix), Word (any bits),
// Small (whole values that serve as codes).

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef long long i64;

constexpr int WARP = 32;
constexpr u32 ALL_LANES = 0xffffffffu;

// One 16-byte load, or several side by side.
template <class T, int N = 16 / sizeof(T)> struct __align__(16) Vector {
    T items[N];
    __device__ T operator[](int item) const { return items[item]; }
};
// Bytes are held as words: from an array of bytes, the compiler unpacks each by way of a 16-bit register.
template <int N> struct __align__(16) Vector<u8, N> {
    u32 words[N / 4];
    __device__ u32 operator[](int item) const { return words[item / 4] >> item % 4 * 8 & 0xff; }
};

__device__ __forceinline__ i64 thread_in_grid() { return (i64)blockIdx.x * blockDim.x + threadIdx.x; }

// Each of `team` neighbouring lanes (1 or a whole warp) gets the result for all of them.
template <class T, class Combine> __device__ __forceinline__ T combined(T value, int team, Combine combine) {
    for (int distance = team / 2; distance > 0; distance /= 2)
        value = combine(value, __shfl_xor_sync(ALL_LANES, value, distance));
    return value;
}
template <class T> __device__ __forceinline__ T team_sum(T value, int team = WARP) {
    return combined(value, team, [](T a, T b) { return a + b; });
}
template <class T> __device__ __forceinline__ T team_max(T value, int team = WARP) {
    return combined(value, team, [](T a, T b) { return a > b ? a : b; });
}

// round(scale * n log2 n). `terms` lists those of the small counts.
__device__ __forceinline__ i64 term(int n, const i64* terms, int listed, double scale) {
    return n < listed ? terms[n] : __double2ll_rn(n * log2((double)n) * scale);
}

// Values are compared through unsigned keys in the same order, with -0.0 as 0. Comparing floats
// would not do: CuPy compiles with -ftz, which makes every float32 subnormal equal to 0.
__device__ __forceinline__ u32 key_of(u8 value) { return value; }
__device__ __forceinline__ u32 key_of(int value) { return (u32)value ^ 0x80000000u; }
__device__ __forceinline__ u64 key_of(i64 value) { return (u64)value ^ (1ull << 63); }
__device__ __forceinline__ u64 key_of(u64 value) { return value; }
template <class Bits> __device__ __forceinline__ Bits key_of_float(Bits bits) {
    const Bits sign = (Bits)1 << (8 * sizeof(Bits) - 1);
    return bits > sign ? ~bits : bits | sign;
}
__device__ __forceinline__ u32 key_of(float value) { return key_of_float(__float_as_uint(value)); }
__device__ __forceinline__ u64 key_of(double value) { return key_of_float((u64)__double_as_longlong(value)); }

template <class Value> __device__ __forceinline__ bool is_missing(Value value) { return value != value; }

// The indices of a sparse matrix, which are `step` 32-bit words each. That spares a template parameter.
struct Indices {
    const int* words;
    int step;
    __device__ int operator[](i64 entry) const { return words[entry * step]; }
    __device__ bool is_within(i64 entry, int size) const {
        return (u32)words[entry * step] < (u32)size && (step == 1 || words[entry * step + 1] == 0);
    }
};

// A block's own counters in shared memory if there is room for them, and otherwise the grid's.
constexpr int MOST_OWN_COUNTERS = 8192;
template <class Fill> __device__ __forceinline__ void count_into(int* counters, i64 size, Fill fill) {
    __shared__ int own[MOST_OWN_COUNTERS];
    const int used = size <= MOST_OWN_COUNTERS ? size : 0;
    for (int counter = threadIdx.x; counter < used; counter += blockDim.x) own[counter] = 0;
    __syncthreads();
    fill([&](i64 counter, int weight) {
        if (used) atomicAdd(own + counter, weight);
        else atomicAdd(counters + counter, weight);
    });
    __syncthreads();
    for (int counter = threadIdx.x; counter < used; counter += blockDim.x)
        if (own[counter]) atomicAdd(counters + counter, own[counter]);
}

// The host cuts features into pieces of bounded length, one for each block, so that a long feature
// among short ones keeps the whole GPU busy.
struct Piece {
    i64 feature, start, stop;
};
__device__ __forceinline__ Piece piece_of_block(const i64* pieces) {
    const i64* own = pieces + 3 * (i64)blockIdx.x;
    return {own[0], own[1], own[2]};
}

// The weights of the rows of some features. `rows` has the row of each value, or else `starts` has the place of
// each feature's first. A null `units` gives every row the weight 1.
struct Weights {
    const int* units;
    const int* rows;
    const i64* starts;
};

// The block's threads share the values from start to stop, in 16-byte loads wherever those are aligned.
template <class Value, class Visit>
__device__ __forceinline__ void for_each_value(const Value* values, i64 start, i64 stop, Visit visit) {
    constexpr int WIDTH = 16 / sizeof(Value);
    const i64 to_boundary = (16 - (u64)(values + start) % 16) % 16 / sizeof(Value);
    const i64 head = start + to_boundary < stop ? start + to_boundary : stop;
    const i64 tail = head + (stop - head) / WIDTH * WIDTH;
    for (i64 place = start + threadIdx.x; place < head; place += blockDim.x) visit(values[place], place);
    for (i64 place = head + (i64)threadIdx.x * WIDTH; place < tail; place += (i64)blockDim.x * WIDTH) {
        const Vector<Value> vector = *(const Vector<Value>*)(values + place);
#pragma unroll
        for (int item = 0; item < WIDTH; ++item) visit(vector[item], place + item);
    }
    for (i64 place = tail + threadIdx.x; place < stop; place += blockDim.x) visit(values[place], place);
}

// As `for_each_value`, but `visit` takes each value and its weight. The loop without weights is its own.
template <class Value, class Visit>
__device__ __forceinline__ void for_each_weighted(const Value* values, i64 feature, i64 start, i64 stop,
                                                  Weights weights, Visit visit) {
    if (!weights.units) return for_each_value(values, start, stop, [&](Value value, i64) { visit(value, 1u); });
    const i64 first = weights.starts[feature];
    for_each_value(values, start, stop, [&](Value value, i64 place) {
        visit(value, (u32)weights.units[weights.rows ? weights.rows[place] : place - first]);
    });
}
