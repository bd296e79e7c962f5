// Checks, converts and transposes compressed sparse matrices. A line is a row of CSR or a column of CSC.

constexpr int LINE_WARPS = 8;
constexpr int SEEN_SLOTS = 1024;             // of a warp's set of indices
constexpr int LONGEST_SEARCHED = 16 * 1024;  // the search for repeats takes a pass for every 512 entries
enum Fault { BAD_POINTER = 1, OUTSIDE = 2, MAY_REPEAT = 4, NOT_SMALL = 8 };

// Whether an unsorted line may hold an index twice. Each pass puts a share of the indices into the warp's set.
__device__ __forceinline__ bool may_repeat(Indices indices, i64 start, i64 stop, int* seen) {
    if (stop - start > LONGEST_SEARCHED) return true;
    const int length = stop - start, lane = threadIdx.x % WARP;
    const u32 passes = (2 * length + SEEN_SLOTS - 1) / SEEN_SLOTS;
    int slots = WARP;
    while (slots < 4 * length && slots < SEEN_SLOTS) slots *= 2;
    bool found = false;
    for (u32 pass = 0; pass < passes; ++pass) {
        for (int slot = lane; slot < slots; slot += WARP) seen[slot] = -1;
        __syncwarp();
        for (int entry = lane; entry < length; entry += WARP) {
            const int index = indices[start + entry];
            const u32 hash = index * 0x9E3779B1u;
            if ((hash >> 6 & 0xffff) % passes != pass) continue;
            int probe = 0, holder = -1;
            do holder = atomicCAS(seen + (((hash >> 22) + probe) & (slots - 1)), -1, index);
            while (holder != -1 && holder != index && ++probe < slots);
            found |= holder != -1;
        }
        __syncwarp();
    }
    return found;
}

// Sets the bit of each `Fault` in `faults`. With `values`, it also writes them as `codes` and raises each
// column's `largest`, so that the indices are read only once for both. A warp takes a line.
template <class Value, class Small>
__global__ void survey_lines(const i64* __restrict__ pointers, i64 lines, const int* __restrict__ words, int step,
                             i64 entries, int size, const Value* __restrict__ values, Small* __restrict__ codes,
                             int* largest, int* faults) {
    __shared__ int seen[LINE_WARPS][SEEN_SLOTS];
    const i64 line = thread_in_grid() / WARP;
    if (line >= lines) return;
    const Indices indices{words, step};
    const i64 start = pointers[line], stop = pointers[line + 1];
    int found = start < 0 || stop < start || stop > entries ? BAD_POINTER : 0;
    bool falls = false;
    for (i64 entry = start + threadIdx.x % WARP; entry < stop && !(found & BAD_POINTER); entry += WARP) {
        if (!indices.is_within(entry, size)) {
            found |= OUTSIDE;
            continue;
        }
        const int index = indices[entry];
        falls |= entry > start && index <= indices[entry - 1];
        if (!values) continue;
        const Value value = values[entry];
        const Small code = value >= 1 && value <= (Small)~0 ? (Small)value : 0;
        if (key_of((Value)code) != key_of(value)) found |= NOT_SMALL;
        codes[entry] = code;
        // Few entries raise a maximum, so frequent words do not queue for theirs.
        if (code > 1 && *(volatile int*)(largest + index) < code) atomicMax(largest + index, (int)code);
    }
    if (__any_sync(ALL_LANES, falls) && may_repeat(indices, start, stop, seen[threadIdx.x / WARP])) found |= MAY_REPEAT;
    if (found & ~*(volatile int*)faults) atomicOr(faults, found);
}

// Replaces each code by lookup[offsets[column] + code].
template <class Small>
__global__ void recode(const int* __restrict__ words, int step, i64 entries, const Small* __restrict__ lookup,
                       const int* __restrict__ offsets, Small* codes) {
    const i64 entry = thread_in_grid();
    if (entry < entries) codes[entry] = lookup[offsets[Indices{words, step}[entry]] + codes[entry]];
}

// Counts the entries of each index, or of those that are `wanted`.
__global__ void line_lengths(const int* __restrict__ words, int step, i64 entries, const u8* __restrict__ wanted,
                             u32* lengths) {
    const i64 entry = thread_in_grid();
    if (entry >= entries) return;
    const int index = Indices{words, step}[entry];
    if (!wanted || wanted[index]) atomicAdd(lengths + index, 1u);
}

constexpr int SCATTERED = 4096;  // entries to a block

// The last line from `low` to `high` that starts at or before an entry.
__device__ __forceinline__ i64 line_of(const i64* pointers, i64 entry, i64 low, i64 high) {
    while (low < high) {
        const i64 middle = (low + high + 1) / 2;
        if (pointers[middle] <= entry) low = middle;
        else high = middle - 1;
    }
    return low;
}

// Transposes without a sort: each entry goes to the cursor of its index, so a line's entries come in any order.
template <class Word>
__global__ void scatter(const i64* __restrict__ pointers, i64 lines, const int* __restrict__ words, int step,
                        i64 entries, const Word* __restrict__ data, const u8* __restrict__ wanted, u64* cursors,
                        int* __restrict__ out_lines, Word* __restrict__ out_data) {
    const i64 start = (i64)blockIdx.x * SCATTERED, stop = start + SCATTERED < entries ? start + SCATTERED : entries;
    const i64 low = line_of(pointers, start, 0, lines - 1), high = line_of(pointers, stop - 1, low, lines - 1);
    for (i64 entry = start + threadIdx.x; entry < stop; entry += blockDim.x) {
        const int index = Indices{words, step}[entry];
        if (wanted && !wanted[index]) continue;
        const u64 place = atomicAdd(cursors + index, 1ull);
        out_lines[place] = line_of(pointers, entry, low, high);
        if (data) out_data[place] = data[entry];
    }
}
