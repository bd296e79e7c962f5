// Joint histograms of dense codes. `counts` is contexts by cells by slots and comes zeroed. Level 0 has
// no slot. The grid is features (or groups of them) by row tiles by contexts.
// Columns of `codes` and `cells` are `stride` long, which is a multiple of 16. `units` has each row's weight.

constexpr int GROUP = 4;  // features that share one read of the context
constexpr int ROWS = 16;  // that a thread takes at a time
constexpr int DENSE_THREADS = 512;

// Counts in shared memory: `group` tables of `table_cells` counters, each counter in `copies` copies
// (a power of two). A lane uses the copy of its own number, so with 32 copies no two lanes of a warp meet
// in a bank, however skewed the codes are. These tables include level 0, because counting it and throwing
// it away takes far fewer instructions than a branch for each code.
// With `beyond`, the codes are bytes of unknown size, and the levels a power of two. The bits that do not fit are
// left out of the count and set in `beyond`.
template <bool WEIGHTED, class Code, class Cell>
__device__ __forceinline__ void count_in_shared(const Code* codes, i64 stride, i64 rows, const i64* columns,
                                                const i64* offsets, i64 features, const Cell* cells, const int* units,
                                                int size, int group, int table_cells, int copies, int* counts,
                                                u32* beyond) {
    extern __shared__ int tables[];
    const i64 first = (i64)blockIdx.x * group;
    const int members = features - first < group ? features - first : group;
    const int table_words = table_cells * copies, level_words = size * copies;
    for (int word = threadIdx.x; word < members * table_words; word += blockDim.x) tables[word] = 0;
    __syncthreads();

    const Code* member_codes[GROUP];
#pragma unroll
    for (int member = 0; member < GROUP; ++member)
        member_codes[member] = codes + columns[first + (member < members ? member : 0)] * stride;
    const Cell* context = cells + blockIdx.z * stride;
    int* own_copy = tables + (threadIdx.x & (copies - 1));
    const u32 allowed = beyond ? (table_cells / size - 1) * 0x01010101u : ~0u;  // in each byte of a word
    u32 seen = 0;
    const i64 whole = rows / ROWS * ROWS, step = (i64)gridDim.y * blockDim.x * ROWS;
    for (i64 row = ((i64)blockIdx.y * blockDim.x + threadIdx.x) * ROWS; row < whole; row += step) {
        const auto row_cells = *(const Vector<Cell, ROWS>*)(context + row);
        Vector<Code, ROWS> row_codes[GROUP];  // every load is under way before the first is needed
#pragma unroll
        for (int member = 0; member < GROUP; ++member)
            if (member < members) row_codes[member] = *(const Vector<Code, ROWS>*)(member_codes[member] + row);
        Vector<int, ROWS> weights;
        if constexpr (WEIGHTED) weights = *(const Vector<int, ROWS>*)(units + row);
        int* level_zero[ROWS];
#pragma unroll
        for (int item = 0; item < ROWS; ++item) level_zero[item] = own_copy + row_cells[item] * copies;
#pragma unroll
        for (int member = 0; member < GROUP; ++member) {
            if (member >= members) break;
            if constexpr (sizeof(Code) == 1) {
#pragma unroll
                for (u32& word : row_codes[member].words) seen |= word, word &= allowed;
            }
#pragma unroll
            for (int item = 0; item < ROWS; ++item)
                atomicAdd(level_zero[item] + row_codes[member][item] * level_words + member * table_words,
                          WEIGHTED ? weights[item] : 1);
        }
    }
    if (const i64 row = whole + threadIdx.x; blockIdx.y == 0 && row < rows)
        for (int member = 0; member < members; ++member) {
            const u32 found = codes[columns[first + member] * stride + row], code = found & allowed;
            seen |= found;
            atomicAdd(own_copy + context[row] * copies + code * level_words + member * table_words,
                      WEIGHTED ? units[row] : 1);
        }
    if (seen & ~allowed) atomicOr(beyond, seen & ~allowed);
    __syncthreads();

    const i64 slots = offsets[features];
    for (int counter = threadIdx.x; counter < members * table_cells; counter += blockDim.x) {
        const int within = counter % table_cells, level = within / size;
        if (!level) continue;
        int count = 0;  // each thread starts at another copy, to keep to its own bank
        for (int copy = 0; copy < copies; ++copy) count += tables[counter * copies + ((copy + counter) & (copies - 1))];
        const i64 slot = offsets[first + counter / table_cells] + level - 1;
        if (count) atomicAdd(counts + ((i64)blockIdx.z * size + within % size) * slots + slot, count);
    }
}

// Two blocks share a processor for bytes; wider types would spill registers to allow that.
template <class Code, class Cell>
__global__ void __launch_bounds__(DENSE_THREADS, sizeof(Code) + sizeof(Cell) == 2 ? 2 : 1)
count_dense(const Code* __restrict__ codes, i64 stride, i64 rows, const i64* __restrict__ columns,
            const i64* __restrict__ offsets, i64 features, const Cell* __restrict__ cells, int size, int group,
            int table_cells, int copies, int* counts, u32* beyond) {
    count_in_shared<false>(codes, stride, rows, columns, offsets, features, cells, nullptr, size, group, table_cells,
                           copies, counts, beyond);
}

// Weights take 16 more registers, which wider codes cannot spare.
template <class Cell>
__global__ void __launch_bounds__(DENSE_THREADS, 1)
count_dense_weighted(const u8* __restrict__ codes, i64 stride, i64 rows, const i64* __restrict__ columns,
                     const i64* __restrict__ offsets, i64 features, const Cell* __restrict__ cells, int size,
                     const int* __restrict__ units, int group, int table_cells, int copies, int* counts,
                     u32* beyond) {
    count_in_shared<true>(codes, stride, rows, columns, offsets, features, cells, units, size, group, table_cells,
                          copies, counts, beyond);
}

// For tables too large for shared memory. With that many counters, few threads meet at one.
template <class Code, class Cell>
__global__ void count_dense_global(const Code* __restrict__ codes, i64 stride, i64 rows,
                                   const i64* __restrict__ columns, const i64* __restrict__ offsets, i64 features,
                                   const Cell* __restrict__ cells, int size, const int* __restrict__ units, int* counts) {
    const Code* column = codes + columns[blockIdx.x] * stride;
    const Cell* context = cells + blockIdx.z * stride;
    const i64 slots = offsets[features], origin = (i64)blockIdx.z * size * slots + offsets[blockIdx.x] - 1;
    for (i64 row = (i64)blockIdx.y * blockDim.x + threadIdx.x; row < rows; row += (i64)gridDim.y * blockDim.x)
        if (const int code = column[row]) atomicAdd(counts + (origin + context[row] * slots + code), units ? units[row] : 1);
}
