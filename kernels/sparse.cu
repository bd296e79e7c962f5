// Joint histograms of compressed sparse matrices. `counts` is contexts by cells by slots and
// comes zeroed. Without `codes` every entry is level 1, and without `units` every row counts once.

// CSR, one context. A warp takes a row, so its reads are coalesced and no two of its lanes share a counter.
// The counters of a vocabulary stay in the L2 cache. With `held`, only those rows are read.
// With `first_slots`, its entry for a column is the column's first slot, or negative to pass it over.
// With `parent_cells`, that many cells come with the counts of all rows, and each row that is read moves out of them.
template <class Index, class Code>
__global__ void count_rows(const i64* __restrict__ pointers, const Index* __restrict__ indices,
                           const Code* __restrict__ codes, const int* __restrict__ first_slots,
                           const int* __restrict__ held, const int* __restrict__ units,
                           const int* __restrict__ cells, i64 rows, i64 slots, int parent_cells, int* counts) {
    const i64 place = thread_in_grid() / WARP;
    if (place >= rows) return;
    const i64 row = held ? held[place] : place;
    const int weight = units ? units[row] : 1;
    int* table = counts + cells[place] * slots;
    int* left = parent_cells ? counts + cells[place] % parent_cells * slots : nullptr;
    const i64 stop = pointers[row + 1];
    for (i64 entry = pointers[row] + threadIdx.x % WARP; entry < stop; entry += WARP) {
        const i64 first = first_slots ? first_slots[indices[entry]] : indices[entry];
        const int code = codes ? codes[entry] : 1;
        if (first < 0 || !code) continue;
        atomicAdd(table + first + code - 1, weight);
        if (left) atomicSub(left + first + code - 1, weight);
    }
}

// CSC, any number of contexts in one pass. keys[row][context] is the row's cell among the `size` cells of
// all contexts. Neighbouring threads take one entry's contexts, so they read `keys` together and never
// share a counter. One block for each piece; it counts in shared memory if its table fits `room` counters.
template <class Index, class Code>
__global__ void count_columns(const i64* __restrict__ pieces, const Index* __restrict__ rows,
                              const Code* __restrict__ codes, const int* __restrict__ units,
                              const i64* __restrict__ offsets,
                              const int* __restrict__ keys, int contexts, int size, i64 slots, int room, int* counts) {
    extern __shared__ int table[];
    const Piece piece = piece_of_block(pieces);
    const i64 first = offsets[piece.feature], needed = (offsets[piece.feature + 1] - first) * size;
    const int counters = needed <= room ? needed : 0;
    for (int counter = threadIdx.x; counter < counters; counter += blockDim.x) table[counter] = 0;
    __syncthreads();

    const u32 items = (piece.stop - piece.start) * contexts;
    for (u32 item = threadIdx.x; item < items; item += blockDim.x) {
        const i64 entry = piece.start + item / contexts;
        const int code = codes ? codes[entry] : 1;
        if (!code) continue;
        const int cell = keys[(i64)rows[entry] * contexts + item % contexts], weight = units ? units[rows[entry]] : 1;
        if (counters) atomicAdd(table + (code - 1) * size + cell, weight);
        else atomicAdd(counts + cell * slots + first + code - 1, weight);
    }
    __syncthreads();

    for (int counter = threadIdx.x; counter < counters; counter += blockDim.x)
        if (table[counter]) atomicAdd(counts + counter % size * slots + first + counter / size, table[counter]);
}
