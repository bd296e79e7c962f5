// Shannon, Renyi and min-entropy reductions. `counts` is contexts by conditions by classes by slots.
// A team of threads reduces one feature's table in one context: a single thread where tables are many,
// so that a warp reads neighbouring slots together, and a whole warp where they are few.

struct Table {
    const int* counts;  // at the feature's first slot
    const int* totals;
    i64 slots;
    int stored, levels;  // slots, hidden or not; levels that are not hidden

    // Level 0 is what the others leave of the total.
    __device__ int count(i64 cell, int level) const {
        const int* own = counts + cell * slots;
        if (level) return own[level - 1];
        int rest = totals[cell];
        for (int slot = 0; slot < stored; ++slot) rest -= own[slot];
        return rest;
    }
};

__device__ __forceinline__ Table table_of(i64 place, const int* counts, const int* totals, i64 cells,
                                          const i64* offsets, const i64* ends, i64 features) {
    const i64 context = place / features, feature = place % features, slots = offsets[features];
    const i64 first = offsets[feature];
    return {counts + context * cells * slots + first, totals + context * cells, slots,
            (int)(offsets[feature + 1] - first), (int)(ends[feature] - first) + 1};
}

// The sum of the terms of each table.
__global__ void sum_terms(const int* __restrict__ counts, const int* __restrict__ totals, i64 cells,
                          const i64* __restrict__ offsets, const i64* __restrict__ ends, i64 features, i64 tables,
                          int team, const i64* __restrict__ terms, int listed, double scale, i64* sums) {
    const i64 place = thread_in_grid() / team;
    if (place >= tables) return;
    const int member = threadIdx.x % team;
    const Table table = table_of(place, counts, totals, cells, offsets, ends, features);
    i64 sum = 0;
    for (i64 item = member; item < cells * table.levels; item += team) {
        const int count = table.count((u32)item / table.levels, (u32)item % table.levels);
        sum += term(count, terms, listed, scale);
    }
    sum = team_sum(sum, team);
    if (member == 0) sums[place] = sum;
}

// The sum of a-norms, over the classes of each condition and level or over the levels of each cell, as
// peak + excess * exp(shift). A norm is m + m * expm1(growth), where m is its largest count.
// With `only_peaks` (order infinity) it is m.
__global__ void sum_norms(const int* __restrict__ counts, const int* __restrict__ totals, int conditions, int classes,
                          const i64* __restrict__ offsets, const i64* __restrict__ ends, i64 features, i64 tables,
                          int team, double order, int only_peaks, int over_classes, double max_growth, i64* peaks,
                          double* excesses, double* shifts) {
    const i64 place = thread_in_grid() / team;
    if (place >= tables) return;
    const int member = threadIdx.x % team;
    const Table table = table_of(place, counts, totals, (i64)conditions * classes, offsets, ends, features);
    const int groups = conditions * (over_classes ? table.levels : classes);
    const int items = over_classes ? classes : table.levels;
    i64 peak_sum = 0;
    double excess = 0, shift = 0;
    for (int group = member; group < groups; group += team) {
        const int first_cell = group / table.levels * classes, level = group % table.levels;
        const auto count_of = [&](int item) {
            return over_classes ? table.count(first_cell + item, level) : table.count(group, item);
        };
        int peak = 0;
        for (int item = 0; item < items; ++item) peak = max(peak, count_of(item));
        peak_sum += peak;
        if (only_peaks || !peak) continue;

        double smaller = 0;
        int other_peaks = -1;
        for (int item = 0; item < items; ++item) {
            const int count = count_of(item);
            if (count == peak) ++other_peaks;
            else if (count) smaller += pow((double)count / peak, order);
        }
        const double growth = log1p(smaller + other_peaks) / order;
        if (growth > max_growth && growth > shift) {
            excess *= exp(shift - growth);
            shift = growth;
        }
        excess += peak * (shift > 0 ? exp(growth - shift) - exp(-shift) : expm1(growth));
    }
    const double common_shift = team_max(shift, team);
    excess = team_sum(excess * exp(shift - common_shift), team);
    peak_sum = team_sum(peak_sum, team);
    if (member == 0) {
        peaks[place] = peak_sum;
        excesses[place] = excess;
        shifts[place] = common_shift;
    }
}
