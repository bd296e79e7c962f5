// Finds the candidates that tie for the next pick, with all that the host needs for its next step.

constexpr int LEADER_THREADS = 1024;

// One block. A criterion is the running value or, with `relevance`, that less `weight` times the value.
// `out` comes zeroed, and gets the best criterion, the number of leaders, and the first leader's rival and partner;
// then its gain and its rival for each of `class_count` classes; then the feature, the criterion and the value of up
// to `room` leaders. With `only`, that feature is the one leader, open or not.
__global__ void __launch_bounds__(LEADER_THREADS)
find_leaders(const double* __restrict__ values, const double* __restrict__ relevance, double weight,
             const double* __restrict__ closed, i64 features, double tie, double reference, i64 only,
             const int* __restrict__ rivals, const int* __restrict__ partners, const i64* __restrict__ starts,
             const i64* __restrict__ stops, const int* __restrict__ classes, const double* __restrict__ gains,
             const int* __restrict__ class_rivals, int class_count, int room, double* __restrict__ out) {
    __shared__ double of_warp[LEADER_THREADS / WARP];
    __shared__ int count;
    __shared__ i64 first;
    const double none = -__longlong_as_double(0x7ff0000000000000ll);
    const i64 start = (only < 0 ? 0 : only) + threadIdx.x, stop = only < 0 ? features : only + 1;
    const auto criterion = [&](i64 feature) {
        if (only < 0 && closed[feature] != 0) return none;
        return relevance ? relevance[feature] - __dmul_rn(values[feature], weight) : values[feature];
    };
    double best = none;
    for (i64 feature = start; feature < stop; feature += LEADER_THREADS) best = fmax(best, criterion(feature));
    const double own_best = best;
    best = team_max(best);
    if (threadIdx.x % WARP == 0) of_warp[threadIdx.x / WARP] = best;
    if (threadIdx.x == 0) count = 0;
    __syncthreads();
    best = team_max(of_warp[threadIdx.x % WARP]);

    const double lowest = best - __dmul_rn(tie, fabs(best) + reference);
    double* listed = out + 4 + 2 * class_count;
    for (i64 feature = start; feature < stop && best > none && own_best >= lowest; feature += LEADER_THREADS) {
        if (const double own = criterion(feature); own >= lowest) {
            const int place = atomicAdd(&count, 1);
            if (place == 0) first = feature;
            if (place < room) listed[3 * place] = feature, listed[3 * place + 1] = own, listed[3 * place + 2] = values[feature];
        }
    }
    __syncthreads();

    if (threadIdx.x == 0) out[0] = best, out[1] = count;
    if (!count) return;
    if (threadIdx.x == 0) out[2] = rivals ? rivals[first] : -1, out[3] = partners ? partners[first] : -1;
    if (!class_count) return;
    for (i64 pair = starts[first] + threadIdx.x; pair < stops[first]; pair += LEADER_THREADS)
        out[4 + classes[pair]] = gains[pair], out[4 + class_count + classes[pair]] = class_rivals[pair];
}
