// From values to column-major codes.

constexpr int TILE = 64;

// Copies `width` columns of a row-major matrix, from `first` on, into rows of `target` that are `stride` long.
// A block takes a tile through shared memory, so that reads and writes are both coalesced.
// The grid is row tiles by column tiles.
template <class Word>
__global__ void transpose(const Word* __restrict__ source, i64 rows, i64 columns, i64 first, i64 width,
                          Word* __restrict__ target, i64 stride) {
    // Four bytes of padding, or a word, put the items of a column in different banks.
    __shared__ Word tile[TILE][TILE + (sizeof(Word) < 4 ? 4 / sizeof(Word) : 1)];
    const i64 top = (i64)blockIdx.x * TILE, left = (i64)blockIdx.y * TILE;
    for (int item = threadIdx.x; item < TILE * TILE; item += blockDim.x) {
        const int row = item / TILE, column = item % TILE;
        if (top + row < rows && left + column < width)
            tile[row][column] = source[(top + row) * columns + first + left + column];
    }
    __syncthreads();
    for (int item = threadIdx.x; item < TILE * TILE; item += blockDim.x) {
        const int column = item / TILE, row = item % TILE;
        if (top + row < rows && left + column < width)
            target[(left + column) * stride + top + row] = tile[row][column];
    }
}

// A value's code is the number of its feature's cuts below it; with `presence`, whether it is not zero.
// plans[feature] holds its first cut, its number of cuts, and how far its codes lie from its values.
// `codes` may be `values` itself. One block for each piece.
template <class Value, class Code>
__global__ void encode(const Value* values, const i64* __restrict__ pieces, const Value* __restrict__ cuts,
                       const i64* __restrict__ plans, int presence, Code* codes) {
    constexpr int IN_FLIGHT = 4;  // independent loads for each thread, which hide the latency of memory
    const Piece piece = piece_of_block(pieces);
    const i64* plan = plans + 3 * piece.feature;
    const Value* own_cuts = cuts + plan[0];
    const int cut_count = plan[1];
    const i64 distance = plan[2];
    for (i64 start = piece.start + threadIdx.x; start < piece.stop; start += IN_FLIGHT * blockDim.x) {
        Value loaded[IN_FLIGHT];
#pragma unroll
        for (int item = 0; item < IN_FLIGHT; ++item) {
            const i64 place = start + item * blockDim.x;
            loaded[item] = place < piece.stop ? values[place] : Value(0);
        }
#pragma unroll
        for (int item = 0; item < IN_FLIGHT; ++item) {
            const i64 place = start + item * blockDim.x;
            const auto key = key_of(loaded[item]);
            const int code = presence ? key != key_of(Value(0))
                                      : count_below(key, cut_count, [&](int cut) { return key_of(own_cuts[cut]); });
            if (place < piece.stop) codes[place + distance] = is_missing(loaded[item]) ? cut_count + 1 : code;
        }
    }
}
