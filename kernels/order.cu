// Exact order statistics. Every kernel but the last takes one block for each piece, and the fields of `Weights`.

// extents[feature] comes zeroed and gets: known values, negative ones, ~lowest key, highest key.
template <class Value>
__global__ void extent(const Value* __restrict__ values, const i64* __restrict__ pieces,
                       const int* __restrict__ units, const int* __restrict__ rows, const i64* __restrict__ starts,
                       u64* extents) {
    typedef decltype(key_of(Value())) Key;
    const Piece piece = piece_of_block(pieces);
    u32 known = 0, negative = 0;
    Key lowest = ~(Key)0, highest = 0;
    for_each_weighted(values, piece.feature, piece.start, piece.stop, {units, rows, starts}, [&](Value value, u32 weight) {
        if (is_missing(value)) return;
        const Key key = key_of(value);
        known += weight;
        negative += key < key_of(Value(0)) ? weight : 0;
        lowest = key < lowest ? key : lowest;
        highest = key > highest ? key : highest;
    });
    known = team_sum(known);
    negative = team_sum(negative);
    const u64 inverted_lowest = team_max(~(u64)lowest);
    highest = team_max(highest);
    if (threadIdx.x % WARP == 0) {
        u64* own = extents + 4 * piece.feature;
        atomicAdd(own, (u64)known);
        atomicAdd(own + 1, (u64)negative);
        atomicMax(own + 2, inverted_lowest);
        atomicMax(own + 3, (u64)highest);
    }
}

constexpr int HASHES = 256;
__device__ __forceinline__ u32 hash_of(u64 key) { return ((u32)key ^ (u32)(key >> 32)) * 0x9E3779B1u >> 24; }

constexpr int MOST_TALLY_SLOTS = HASHES;
constexpr u64 FREE = ~0ull;

// Adds to a hash table of `slots` keys (a power of two), with one more slot for the key that equals
// FREE. Returns false if the table is full.
__device__ __forceinline__ bool add_to_tally(u64* keys, u32* counts, int slots, u64 key, u32 count) {
    if (key == FREE) {
        atomicAdd(counts + slots, count);
        return true;
    }
    const u32 home = hash_of(key);
    for (int probe = 0; probe < slots; ++probe) {
        const int slot = (home + probe) & (slots - 1);
        u64 holder = *(volatile u64*)(keys + slot);
        if (holder == FREE) holder = atomicCAS(keys + slot, FREE, key);
        if (holder == FREE || holder == key) {
            atomicAdd(counts + slot, count);
            return true;
        }
    }
    return false;
}

// Counts each feature's distinct values into its `slots + 1` keys (which come FREE) and counts, or sets
// its `overflowed`. A continuous feature overflows within its first values, and the rest is not read.
template <class Value>
__global__ void tally(const Value* __restrict__ values, const i64* __restrict__ pieces,
                      const int* __restrict__ units, const int* __restrict__ rows, const i64* __restrict__ starts,
                      int slots, u64* keys, u32* counts, int* overflowed) {
    __shared__ u64 own_keys[MOST_TALLY_SLOTS + 1];
    __shared__ u32 own_counts[MOST_TALLY_SLOTS + 1];
    constexpr bool BYTES = sizeof(Value) == 1;  // a byte is its own slot
    const Piece piece = piece_of_block(pieces);
    const int own_slots = BYTES ? 256 : slots + 1;
    for (int slot = threadIdx.x; slot < own_slots; slot += blockDim.x) {
        own_keys[slot] = BYTES ? slot : FREE;
        own_counts[slot] = 0;
    }
    __syncthreads();

    bool full = false;
    const i64 step = BYTES ? piece.stop - piece.start : (i64)blockDim.x * 128 / sizeof(Value);
    for (i64 start = piece.start; start < piece.stop && !full; start += step) {
        const i64 stop = start + step < piece.stop ? start + step : piece.stop;
        for_each_weighted(values, piece.feature, start, stop, {units, rows, starts}, [&](Value value, u32 weight) {
            if constexpr (BYTES) atomicAdd(own_counts + value, weight);
            else if (!full && !is_missing(value)) full = !add_to_tally(own_keys, own_counts, slots, key_of(value), weight);
        });
        full = __syncthreads_or(full);
    }

    const i64 first = piece.feature * (slots + 1);
    for (int slot = threadIdx.x; slot < own_slots && !full; slot += blockDim.x)
        if (own_counts[slot]) full = !add_to_tally(keys + first, counts + first, slots, own_keys[slot], own_counts[slot]);
    if (full) atomicMax(overflowed + piece.feature, 1);
}

// Radix selection finds the key at each rank a byte at a time, from the top. `prefixes` holds, for each
// feature and rank, the bytes found so far; they ascend with the rank.
constexpr int DIGITS = 256;
constexpr int MOST_RANKS = 32;

// Histograms the byte at `shift` of the keys under each prefix. Ranks that share a prefix share the
// histogram of the first of them. Takes ranks * DIGITS counters of dynamic shared memory.
template <class Value>
__global__ void count_digits(const Value* __restrict__ values, const i64* __restrict__ pieces,
                             const int* __restrict__ units, const int* __restrict__ rows, const i64* __restrict__ starts,
                             const u64* __restrict__ prefixes, int ranks, int shift, u32* histograms) {
    typedef decltype(key_of(Value())) Key;
    extern __shared__ u32 digits[];
    __shared__ Key own_prefixes[MOST_RANKS];
    // The ranks whose prefixes share a hash form a chain, so that most values are settled by one look-up.
    __shared__ u8 first_rank[HASHES], next_rank[MOST_RANKS];
    constexpr int END = MOST_RANKS;
    const Piece piece = piece_of_block(pieces);
    for (int rank = threadIdx.x; rank < ranks; rank += blockDim.x)
        own_prefixes[rank] = prefixes[piece.feature * ranks + rank];
    for (int digit = threadIdx.x; digit < ranks * DIGITS; digit += blockDim.x) digits[digit] = 0;
    __syncthreads();
    for (u32 hash = threadIdx.x; hash < HASHES; hash += blockDim.x) {
        int first = END;
        for (int rank = ranks - 1; rank >= 0; --rank) {
            if (hash_of(own_prefixes[rank]) != hash || (rank && own_prefixes[rank - 1] == own_prefixes[rank])) continue;
            next_rank[rank] = first;
            first = rank;
        }
        first_rank[hash] = first;
    }
    __syncthreads();

    for_each_weighted(values, piece.feature, piece.start, piece.stop, {units, rows, starts}, [&](Value value, u32 weight) {
        const Key upper = key_of(value) >> shift, prefix = upper / DIGITS;
        int rank = first_rank[hash_of(prefix)];
        while (rank != END && own_prefixes[rank] != prefix) rank = next_rank[rank];
        if (rank != END && !is_missing(value)) atomicAdd(digits + rank * DIGITS + upper % DIGITS, weight);
    });
    __syncthreads();

    for (int digit = threadIdx.x; digit < ranks * DIGITS; digit += blockDim.x)
        if (digits[digit]) atomicAdd(histograms + piece.feature * ranks * DIGITS + digit, digits[digit]);
}

// One thread for each feature and rank adds the byte under which its rank falls.
__global__ void choose_digits(const u32* __restrict__ histograms, const i64* __restrict__ wanted, i64 queries,
                              int ranks, const u64* __restrict__ prefixes, u64* longer, i64* below, i64* equal) {
    const i64 query = thread_in_grid();
    if (query >= queries) return;
    i64 first = query;
    while (first % ranks && prefixes[first - 1] == prefixes[query]) --first;
    const u32* histogram = histograms + first * DIGITS;
    i64 passed = below[query];
    int digit = 0;
    while (digit < DIGITS - 1 && passed + histogram[digit] <= wanted[query]) passed += histogram[digit++];
    longer[query] = prefixes[query] * DIGITS + digit;
    below[query] = passed;
    equal[query] = histogram[digit];
}
