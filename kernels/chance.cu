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
// slots, and `slot_rows` is conditions by slots. A warp takes a feature, and a lane one pair at a time.
__global__ void lower_gains(const int* __restrict__ counts, const int* __restrict__ totals,
                            const int* __restrict__ slot_rows, const int* __restrict__ condition_rows,
                            int conditions, int class_count, const i64* __restrict__ offsets, i64 features,
                            const i64* __restrict__ terms, int listed, double scale,
                            const i64* __restrict__ starts, const i64* __restrict__ stops,
                            const int* __restrict__ classes, double* gains, int* rivals,
                            const double* __restrict__ weights, double unit, int pick, double noise, double* sums) {
    const i64 feature = thread_in_grid() / WARP;
    if (feature >= features) return;
    const i64 slots = offsets[features], first = offsets[feature], last = offsets[feature + 1];
    double weighted = 0;
    for (i64 pair = starts[feature] + threadIdx.x % WARP; pair < stops[feature]; pair += WARP) {
        if (gains[pair] == 0) continue;
        double gain = 0, all_rows = 0;
        for (int condition = 0; condition < conditions; ++condition) {
            const i64 cell = (i64)condition * class_count + classes[pair];
            const int rows = condition_rows[condition], class_rows = totals[cell];
            all_rows += rows;
            if (class_rows == 0 || class_rows == rows) continue;
            int both_left = class_rows, rows_left = rows;
            for (i64 slot = first; slot <= last; ++slot) {  // the last round is for level 0
                const int level = slot < last ? slot_rows[condition * slots + slot] : rows_left;
                const int both = slot < last ? counts[cell * slots + slot] : both_left;
                both_left -= both;
                rows_left -= level;
                if (level == 0 || level == rows) continue;
                gain += (term(both, terms, listed, scale) + term(level - both, terms, listed, scale)) / scale -
                        (approximate_term(level, class_rows, rows, unit) +
                         approximate_term(level, rows - class_rows, rows, unit));
            }
        }
        gain /= all_rows;
        if (gain < gains[pair]) {
            gains[pair] = gain > noise ? gain : 0;
            rivals[pair] = pick;
        }
        weighted += weights[classes[pair]] * gains[pair];
    }
    weighted = team_sum(weighted);
    if (threadIdx.x % WARP == 0) sums[feature] = weighted;
}
