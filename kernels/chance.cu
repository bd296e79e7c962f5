// Allowing for chance. gpu_mifs/counting/expectation.py explains the formulas and holds the constants.

constexpr int SERIES_TERMS = 16;
constexpr double BITS_IN_NAT = 1.4426950408889634;

__device__ __forceinline__ double by_moments(double a, double b, double n, double mean) {
    const double constant = (a - mean) * (b - mean), slope = a + b - 2 * mean;
    double products[SERIES_TERMS], before = 1, moment = 0, total = 0, power = 1;
#pragma unroll  // which keeps the products in registers
    for (int k = 1; k < SERIES_TERMS; ++k) {
        products[k - 1] = constant * before - slope * moment;
        double following = 0;
        int binomial = 1;
#pragma unroll
        for (int j = 0; j < k; binomial = binomial * (k - j) / (j + 1), ++j) following += binomial * products[j];
        before = moment;
        moment = following / (n - k);
        products[k - 1] += moment;
        power *= -mean;
        total -= moment / (power * (k * (k + 1)));
    }
    return total * BITS_IN_NAT;
}

// E[x log2(x / mean)] for each of `count` triples of a level's, a class's and all rows.
__global__ void expected_terms(const double* __restrict__ margins, i64 count, double series_from_mean,
                               double deviations, double margin, double* terms) {
    const i64 item = thread_in_grid();
    if (item >= count) return;
    const double a = margins[item], b = margins[count + item], n = margins[2 * count + item];
    const double mean = fmin(a, b) * (fmax(a, b) / n);
    if (mean >= series_from_mean) {
        terms[item] = by_moments(a, b, n, mean);
        return;
    }
    const double reach = deviations * sqrt(mean * (1 - a / n) * (1 - b / n)) + margin;
    const double last = fmin(fmin(a, b), ceil(mean + reach));
    double weight = 1, weights = 0, total = 0;
    for (double x = fmax(fmax(a + b - n, 0.0), floor(mean - reach)); x <= last; ++x) {
        weights += weight;
        if (x > 0) total += weight * x * log2(x / mean);
        weight *= (a - x) * (b - x) / ((x + 1) * (x + 1 + (n - a - b)));
    }
    terms[item] = total / weights;
}

__device__ __forceinline__ double approximate_term(double a, double b, double n, double unit) {
    const double row = fmin(fmin(a, b), unit), others = (a - row) * (b - row) / ((n - row) * row), t = 1 / (1 + others);
    const double variance = others * (n - a) * (n - b) / ((n - row) * fmax(n - 2 * row, row));
    return a * b / n * (log(row * (1 + others)) - variance * t * t * (0.5 + t * (1.0 / 3 - t / 2))) * BITS_IN_NAT;
}

// Lowers the gains of each feature's pairs, and gives their weighted sum. `counts` is conditions by classes by
// slots. With `overlaps`, its last class holds every row. `numbers`, if any, has each table's feature. With no
// conditions, it only sums. A warp takes a feature, and a lane one pair at a time.
__global__ void lower_gains(const int* __restrict__ counts, const int* __restrict__ totals, int conditions,
                            int class_count, int overlaps, const i64* __restrict__ offsets, i64 features,
                            const i64* __restrict__ terms, int listed, double scale, const i64* __restrict__ numbers,
                            const i64* __restrict__ starts, const i64* __restrict__ stops,
                            const int* __restrict__ classes, double* gains, int* rivals,
                            const double* __restrict__ weights, double unit, int pick, double noise, double* sums) {
    const i64 place = thread_in_grid() / WARP;
    if (place >= features) return;
    const int lane = threadIdx.x % WARP;
    const i64 feature = numbers ? numbers[place] : place;
    // The warp adds up the classes together, so every lane takes every round.
    const auto in_all_classes = [&](const int* first, i64 stride) {
        int rows = 0;
        for (int own = lane + (overlaps ? class_count - 1 : 0); own < class_count; own += WARP) rows += first[own * stride];
        return team_sum(rows);
    };
    double weighted = 0;
    for (i64 round = starts[feature]; round < stops[feature]; round += WARP) {
        const i64 pair = round + lane;
        const bool is_alive = pair < stops[feature] && gains[pair] != 0;
        if (!__any_sync(ALL_LANES, is_alive)) continue;
        const int own = is_alive ? classes[pair] : 0;
        double gain = 0, all_rows = 0;
        for (int condition = 0; condition < conditions; ++condition) {
            const i64 slots = offsets[features], last = offsets[place + 1], cell = (i64)condition * class_count;
            const int rows = in_all_classes(totals + cell, 1), class_rows = totals[cell + own];
            all_rows += rows;
            int both_left = class_rows, rows_left = rows;
            for (i64 slot = offsets[place]; slot <= last; ++slot) {  // the last round is for level 0
                const int level = slot < last ? in_all_classes(counts + cell * slots + slot, slots) : rows_left;
                const int both = slot < last ? counts[(cell + own) * slots + slot] : both_left;
                both_left -= both;
                rows_left -= level;
                if (!is_alive || class_rows == 0 || class_rows == rows || level == 0 || level == rows) continue;
                gain += (term(both, terms, listed, scale) + term(level - both, terms, listed, scale)) / scale -
                        (approximate_term(level, class_rows, rows, unit) +
                         approximate_term(level, rows - class_rows, rows, unit));
            }
        }
        if (!is_alive) continue;
        if (conditions && (gain /= all_rows) < gains[pair]) {
            gains[pair] = gain > noise ? gain : 0;
            rivals[pair] = pick;
        }
        weighted += weights[own] * gains[pair];
    }
    weighted = team_sum(weighted);
    if (lane == 0) sums[feature] = weighted;
}
