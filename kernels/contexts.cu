// Puts rows into cells, and counts the cells.

// cell = code * size + the parent's cell, in all rows or in those that are `held`. Without `codes`, the cells are
// the parent's. Any of `cells`, `bytes` and `planes` (one of `words` words for each cell) that is not null gets them.
// `totals` comes zeroed or, with `held`, with the parent's totals first, out of which these rows then move.
template <class Code>
__global__ void lay_out(const Code* __restrict__ codes, const int* __restrict__ held, i64 rows,
                        const int* __restrict__ parent, int size, const int* __restrict__ units, int cell_count,
                        int* __restrict__ cells, u8* __restrict__ bytes, u32* __restrict__ planes, i64 words,
                        int* totals) {
    count_into(totals, cell_count, [&](auto add) {
        const i64 end = planes ? words * WARP : rows, step = (i64)gridDim.x * blockDim.x;
        for (i64 place = thread_in_grid(); place < end; place += step) {
            int cell = -1;
            if (place < rows) {
                const i64 row = held ? held[place] : place;
                const int before = parent[row], weight = units ? units[row] : 1;
                cell = (codes ? codes[place] * size : 0) + before;
                add(cell, weight);
                if (held) add(before, -weight);
                if (cells) cells[place] = cell;
                if (bytes) bytes[place] = cell;
            }
            for (int plane = 0; planes && plane < cell_count; ++plane) {
                const u32 word = __ballot_sync(ALL_LANES, cell == plane);
                if (threadIdx.x % WARP == 0) planes[plane * words + place / WARP] = word;
            }
        }
    });
}

// Writes sparse columns, which lie end to end, into `dense`. lists[i] holds a column's line there, its first entry
// and its last. The grid is tiles by columns.
__global__ void spread_columns(const i64* __restrict__ lists, const int* __restrict__ held,
                               const u8* __restrict__ codes, i64 rows, u8* __restrict__ dense) {
    const i64* own = lists + 3 * blockIdx.y;
    for (i64 entry = own[1] + thread_in_grid(); entry < own[2]; entry += (i64)gridDim.x * blockDim.x)
        dense[own[0] * rows + held[entry]] = codes[entry];
}

// Counts tables of three columns of `dense` by the rows' cells. plans[i] holds a table's first counter and its size,
// and then each column's line and the stride of its codes. The grid is tiles by tables.
__global__ void count_triples(const i64* __restrict__ plans, const u8* __restrict__ dense, i64 rows,
                              const int* __restrict__ cells, const int* __restrict__ units, int* counts) {
    const i64* plan = plans + 8 * blockIdx.y;
    count_into(counts + plan[0], plan[1], [&](auto add) {
        for (i64 row = thread_in_grid(); row < rows; row += (i64)gridDim.x * blockDim.x) {
            i64 cell = cells[row];
#pragma unroll
            for (int column = 1; column <= 3; ++column) cell += dense[plan[2 * column] * rows + row] * plan[2 * column + 1];
            add(cell, units ? units[row] : 1);
        }
    });
}
