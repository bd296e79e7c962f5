// A tile of pairs: every left feature with every right one. counting/pair_tables.py has the layout.

constexpr int TEAM = 16;  // a block is TEAM by TEAM threads
constexpr int OWN = 4;    // and a thread has OWN by OWN counters, so 8 loads serve 16 popcounts

// A matrix product of bit planes, which are words by slots. Neighbouring threads take neighbouring right
// slots, so their loads and stores are coalesced, and they share each left word. The grid is right by left.
__global__ void count_plane_pairs(const u64* __restrict__ left, int left_slots, const u64* __restrict__ right,
                                  int right_slots, const i64* __restrict__ class_words, int classes,
                                  int* __restrict__ counts) {
    const int first_right = blockIdx.x * TEAM * OWN + threadIdx.x % TEAM;
    const int first_left = blockIdx.y * TEAM * OWN + threadIdx.x / TEAM;
    for (int cell = 0; cell < classes; ++cell) {
        int sums[OWN][OWN] = {};
        const i64 stop = class_words[cell + 1];
        for (i64 word = class_words[cell]; word < stop; ++word) {
            u64 ones[OWN], others[OWN];
#pragma unroll
            for (int i = 0; i < OWN; ++i) {
                const int one = first_left + i * TEAM, other = first_right + i * TEAM;
                ones[i] = one < left_slots ? left[word * left_slots + one] : 0;
                others[i] = other < right_slots ? right[word * right_slots + other] : 0;
            }
#pragma unroll
            for (int i = 0; i < OWN; ++i)
#pragma unroll
                for (int j = 0; j < OWN; ++j) sums[i][j] += __popcll(ones[i] & others[j]);
        }
#pragma unroll
        for (int i = 0; i < OWN; ++i)
#pragma unroll
            for (int j = 0; j < OWN; ++j) {
                const int one = first_left + i * TEAM, other = first_right + j * TEAM;
                if (one < left_slots && other < right_slots)
                    counts[((i64)one * classes + cell) * right_slots + other] = sums[i][j];
            }
    }
}

// A warp takes a left entry, whose cell is slot * classes + class, and adds it to each right slot of its row.
// `counts` comes zeroed.
__global__ void count_listed_pairs(const int* __restrict__ cells, const int* __restrict__ rows, i64 entries,
                                   const i64* __restrict__ pointers, const int* __restrict__ slots,
                                   i64 right_slots, int* counts) {
    const i64 entry = thread_in_grid() / WARP;
    if (entry >= entries) return;
    int* table = counts + cells[entry] * right_slots;
    const i64 stop = pointers[rows[entry] + 1];
    for (i64 place = pointers[rows[entry]] + threadIdx.x % WARP; place < stop; place += WARP)
        atomicAdd(table + slots[place], 1);
}

// A thread takes a pair. The margins have a row for each class, and a last one for all classes.
__global__ void pair_terms(const int* __restrict__ counts, int classes, const int* __restrict__ left_margins,
                           int lefts, int left_slots, const int* __restrict__ right_margins, int rights,
                           int right_slots, const i64* __restrict__ of_cell, const i64* __restrict__ of_level,
                           const int* __restrict__ class_rows, i64* __restrict__ sums) {
    const i64 pair = thread_in_grid();
    if (pair >= (i64)lefts * rights) return;
    const int left = pair / rights, right = pair % rights;
    i64 sum = 0;
    for (int cell = 0; cell <= classes; ++cell) {
        const bool is_class = cell < classes;
        const i64* table = is_class ? of_cell : of_level;
        const auto both = [&](int one, int other) {
            int count = 0;
            for (int own = is_class ? cell : 0; own < (is_class ? cell + 1 : classes); ++own)
                count += counts[((i64)one * classes + own) * right_slots + other];
            return count;
        };
        int neither = class_rows[cell];
        for (int one = left; one < left_slots; one += lefts) {
            int only_left = left_margins[(i64)cell * left_slots + one];
            neither -= only_left;
            for (int other = right; other < right_slots; other += rights) {
                const int count = both(one, other);
                only_left -= count;
                sum += table[count];
            }
            sum += table[only_left];
        }
        for (int other = right; other < right_slots; other += rights) {
            int only_right = right_margins[(i64)cell * right_slots + other];
            for (int one = left; one < left_slots; one += lefts) only_right -= both(one, other);
            neither -= only_right;
            sum += table[only_right];
        }
        sum += table[neither];
    }
    sums[pair] = sum;
}
