// From values to column-major codes.

constexpr int TILE = 64;
constexpr int TILE_LINES = 4;  // that a block copies at a time; it has TILE * TILE_LINES threads

// Copies `width` columns of a row-major matrix, from `first` on, into rows of `target` that are `stride` long.
// A block takes a tile through shared memory, so that reads and writes are both coalesced.
// The grid is flat, with the column tiles of a row side by side: either count may pass the limit of gridDim.y.
template <class Word>
__global__ void transpose(const Word* __restrict__ source, i64 rows, i64 columns, i64 first, i64 width,
                          Word* __restrict__ target, i64 stride) {
    // Four bytes of padding, or a word, put the items of a column in different banks.
    __shared__ Word tile[TILE][TILE + (sizeof(Word) < 4 ? 4 / sizeof(Word) : 1)];
    const u32 across = (width + TILE - 1) / TILE;
    const i64 top = (i64)(blockIdx.x / across) * TILE, left = (i64)(blockIdx.x % across) * TILE;
    const int own_rows = rows - top < TILE ? rows - top : TILE, own_columns = width - left < TILE ? width - left : TILE;
    const int line = threadIdx.x / TILE, item = threadIdx.x % TILE;

    const Word* from = source + (top + line) * columns + first + left + item;
    Word loaded[TILE / TILE_LINES];  // every load is under way before the first is needed
#pragma unroll
    for (int down = 0; down < TILE; down += TILE_LINES, from += TILE_LINES * columns)
        loaded[down / TILE_LINES] = item < own_columns && down < own_rows - line ? *from : 0;
#pragma unroll
    for (int down = 0; down < TILE; down += TILE_LINES) tile[line + down][item] = loaded[down / TILE_LINES];
    __syncthreads();

    if (item >= own_rows) return;
    Word* to = target + (left + line) * stride + top + item;
#pragma unroll
    for (int right = 0; right < TILE; right += TILE_LINES, to += TILE_LINES * stride)
        if (right < own_columns - line) *to = tile[item][line + right];
}

constexpr int ENCODE_THREADS = 256;
constexpr int IN_FLIGHT = 8;  // independent loads for each thread, which hide the latency of memory
constexpr int MOST_SHARED_CUTS = 256;

// Adds to each of `below` how many of `count` ascending cuts lie below its key. The searches all take the
// same steps, so they share one loop and no lane branches.
template <class Key, class Cut>
__device__ __forceinline__ void count_below(const Key (&keys)[IN_FLIGHT], int (&below)[IN_FLIGHT], int count, Cut cut) {
    for (int answers = count + 1; answers > 1; answers -= answers / 2) {
#pragma unroll
        for (int item = 0; item < IN_FLIGHT; ++item)
            if (cut(below[item] + answers / 2 - 1) < keys[item]) below[item] += answers / 2;
    }
}

// A value's code is the number of its feature's cuts below it; with `presence`, whether it is not zero.
// plans[feature] holds its first cut, its number of cuts, and how far its codes lie from its values.
// `codes` may be `values` itself. One block for each piece.
template <class Value, class Code>
__global__ void encode(const Value* values, const i64* __restrict__ pieces, const Value* __restrict__ cuts,
                       const i64* __restrict__ plans, int presence, Code* codes) {
    typedef decltype(key_of(Value())) Key;
    __shared__ Key shared_cuts[MOST_SHARED_CUTS];
    const Piece piece = piece_of_block(pieces);
    const i64* plan = plans + 3 * piece.feature;
    const Value* own_cuts = cuts + plan[0];
    const int cut_count = plan[1];
    const i64 distance = plan[2];
    const bool few_cuts = cut_count <= MOST_SHARED_CUTS;
    for (int cut = threadIdx.x; few_cuts && cut < cut_count; cut += ENCODE_THREADS)
        shared_cuts[cut] = key_of(own_cuts[cut]);
    __syncthreads();

    for (i64 start = piece.start + threadIdx.x; start < piece.stop; start += IN_FLIGHT * ENCODE_THREADS) {
        const int left = piece.stop - start;
        Value loaded[IN_FLIGHT];
        Key keys[IN_FLIGHT];
        int found[IN_FLIGHT] = {};
#pragma unroll
        for (int item = 0; item < IN_FLIGHT; ++item) {
            loaded[item] = item * ENCODE_THREADS < left ? values[start + item * ENCODE_THREADS] : Value(0);
            keys[item] = key_of(loaded[item]);
        }
        if (presence) {
#pragma unroll
            for (int item = 0; item < IN_FLIGHT; ++item) found[item] = keys[item] != key_of(Value(0));
        } else if (few_cuts) {
            count_below(keys, found, cut_count, [&](int cut) { return shared_cuts[cut]; });
        } else {
            count_below(keys, found, cut_count, [&](int cut) { return key_of(own_cuts[cut]); });
        }
        Code* own_codes = codes + (start + distance);
#pragma unroll
        for (int item = 0; item < IN_FLIGHT; ++item) {
            const Code code = is_missing(loaded[item]) ? cut_count + 1 : found[item];
            if (item * ENCODE_THREADS < left) own_codes[item * ENCODE_THREADS] = code;
        }
    }
}
