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

struct TermSums {
    i64 joint, margin;  // over level by condition by class, and over level by condition
};

// Every member of the team gets the sums.
__device__ __forceinline__ TermSums sums_of(const Table& table, int conditions, int classes, int team, const i64* terms,
                                            int listed, double scale) {
    i64 joint = 0, margin = 0;
    for (i64 item = threadIdx.x % team; item < (i64)conditions * table.levels; item += team) {
        const i64 first_cell = (i64)((u32)item / table.levels) * classes;
        int rows = 0;
        for (int own = 0; own < classes; ++own) {
            const int count = table.count(first_cell + own, (u32)item % table.levels);
            rows += count;
            joint += term(count, terms, listed, scale);
        }
        margin += term(rows, terms, listed, scale);
    }
    return {team_sum(joint, team), team_sum(margin, team)};
}

// `sums` gets the joint sum of every table, and then the margin's.
__global__ void sum_terms(const int* __restrict__ counts, const int* __restrict__ totals, int conditions, int classes,
                          const i64* __restrict__ offsets, const i64* __restrict__ ends, i64 features, i64 tables,
                          int team, const i64* __restrict__ terms, int listed, double scale, i64* sums) {
    const i64 place = thread_in_grid() / team;
    if (place >= tables) return;
    const Table table = table_of(place, counts, totals, (i64)conditions * classes, offsets, ends, features);
    const TermSums found = sums_of(table, conditions, classes, team, terms, listed, scale);
    if (threadIdx.x % team == 0) sums[place] = found.joint, sums[tables + place] = found.margin;
}

// As in gpu_mifs/counting/steps.py.
enum Term { GAIN, UNSHARED, HARMFUL, JOINT, NORMALIZED };
enum Combining { SUM, MIN, LAST };

__device__ __forceinline__ void meet(int* picks, double* closest, i64 feature, double closeness, int pick) {
    if (picks && closeness > closest[feature]) picks[feature] = pick, closest[feature] = closeness;
}

// Reduces each table of a greedy step, and takes its term into the feature's running value. The terms are those of
// `Pair` in gpu_mifs/selection/criteria.py, and the sums are named as there. `numbers` has each table's feature.
__global__ void absorb_pick(const int* __restrict__ counts, const int* __restrict__ totals, int conditions, int classes,
                            const i64* __restrict__ offsets, const i64* __restrict__ ends, i64 features, i64 tables,
                            int team, const i64* __restrict__ terms, int listed, double scale,
                            const i64* __restrict__ numbers, const i64* __restrict__ f, const i64* __restrict__ fc,
                            i64 c, i64 total, double unit, i64 noise, int kind, int combining, int is_against_pick,
                            int pick, double* values, int* rivals, double* rivalry, int* partners, double* partnership) {
    const i64 place = thread_in_grid() / team;
    if (place >= tables) return;
    const Table table = table_of(place, counts, totals, (i64)conditions * classes, offsets, ends, features);
    const auto [fsc, fs] = sums_of(table, conditions, classes, team, terms, listed, scale);
    const auto [sc, s] = sums_of({counts, totals, 0, 0, 1}, conditions, classes, team, terms, listed, scale);
    if (threadIdx.x % team) return;

    const auto bits = [&](i64 difference) { return difference > noise ? __dmul_rn(difference, unit) : 0.0; };
    const i64 feature = numbers[place];
    const double information = bits(fsc - fs + (s - sc));
    double own = information;
    if (kind == UNSHARED || kind == HARMFUL) own = bits(fs - f[feature] + (total - s)) - bits(fsc - fc[feature] + (c - sc));
    if (kind == HARMFUL) own = fmax(own, 0.0);
    if (kind == JOINT || kind == NORMALIZED) own = bits(fsc - fs + (total - c));
    if (kind == NORMALIZED) own /= bits(total - fsc);
    values[feature] = combining == SUM ? values[feature] + own : combining == MIN ? fmin(values[feature], own) : own;
    meet(rivals, rivalry, feature, is_against_pick ? own : -information, pick);
    meet(partners, partnership, feature, information, pick);
}

// For each slot of `counts`, which is classes by slots, the first class with the most evidence and its rows there.
// gpu_mifs/counting/top_classes.py has the formula.
__global__ void top_classes(const int* __restrict__ counts, int classes, i64 slots, const int* __restrict__ slot_rows,
                            const i64* __restrict__ class_logs, const i64* __restrict__ terms, int listed, double scale,
                            int* __restrict__ found) {
    const i64 slot = thread_in_grid();
    if (slot >= slots) return;
    const i64 word_log = term(slot_rows[slot], terms, listed, scale) / max(slot_rows[slot], 1);
    i64 highest = 0, top = 0;
    for (int own = 0; own < classes; ++own) {
        const int count = counts[own * slots + slot];
        const i64 evidence = term(count, terms, listed, scale) - count * (word_log + class_logs[own]);
        if (evidence > highest) highest = evidence, top = own;
    }
    found[slot] = top, found[slots + slot] = counts[top * slots + slot];
}

// Adds each column of `counts` into its `target` of `merged`, which comes zeroed, unless that is -1.
__global__ void merge_slots(const int* __restrict__ counts, i64 size, const int* __restrict__ target, i64 columns,
                            i64 slots, int* merged) {
    const i64 place = thread_in_grid();
    if (place < size && counts[place] && target[place % columns] >= 0)
        atomicAdd(merged + place / columns * slots + target[place % columns], counts[place]);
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
