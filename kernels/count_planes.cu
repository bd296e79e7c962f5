// Bit planes: a bit for each row, set where a feature has one level. `words` is a multiple of 4.

// Feature f gets the planes offsets[f] to offsets[f + 1], for the codes from 1 up.
// The grid is features by row tiles, and a warp makes one word of each plane at a time.
__global__ void make_planes(const u8* __restrict__ codes, i64 stride, i64 rows, const i64* __restrict__ columns,
                            const i64* __restrict__ offsets, i64 words, u32* __restrict__ planes) {
    const u8* column = codes + columns[blockIdx.x] * stride;
    const i64 first = offsets[blockIdx.x];
    const int count = offsets[blockIdx.x + 1] - first;
    const i64 step = (i64)gridDim.y * blockDim.x;
    for (i64 row = (i64)blockIdx.y * blockDim.x + threadIdx.x; row < words * WARP; row += step) {
        const int code = row < rows ? column[row] : -1;
        for (int plane = 0; plane < count; ++plane) {
            const u32 word = __ballot_sync(ALL_LANES, code == 1 + plane);
            if (threadIdx.x % WARP == 0) planes[(first + plane) * words + row / WARP] = word;
        }
    }
}

constexpr int MOST_PLANE_CELLS = 8;  // a thread keeps a count for each in a register

// counts[cell][slot], which comes zeroed, gets the bits that the slot's plane shares with the cell's.
// The grid is slots by row tiles.
__global__ void count_planes(const u32* __restrict__ planes, const i64* __restrict__ plane_of_slot, i64 words,
                             const u32* __restrict__ cell_planes, int cells, int* counts) {
    const u32* plane = planes + plane_of_slot[blockIdx.x] * words;
    int shared_bits[MOST_PLANE_CELLS] = {};
    const i64 step = (i64)gridDim.y * blockDim.x * 4;
    for (i64 word = ((i64)blockIdx.y * blockDim.x + threadIdx.x) * 4; word < words; word += step) {
        const auto bits = *(const Vector<u32>*)(plane + word);
#pragma unroll
        for (int cell = 0; cell < MOST_PLANE_CELLS; ++cell) {
            if (cell >= cells) break;
            const auto cell_bits = *(const Vector<u32>*)(cell_planes + cell * words + word);
#pragma unroll
            for (int item = 0; item < 4; ++item) shared_bits[cell] += __popc(bits[item] & cell_bits[item]);
        }
    }
#pragma unroll
    for (int cell = 0; cell < MOST_PLANE_CELLS; ++cell) {
        if (cell >= cells) break;
        const int count = team_sum(shared_bits[cell]);
        if (threadIdx.x % WARP == 0 && count) atomicAdd(counts + (i64)cell * gridDim.x + blockIdx.x, count);
    }
}
