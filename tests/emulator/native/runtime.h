// What a compiled kernel and the emulator's runtime know of each other.
#pragma once

typedef decltype(sizeof 0) size_t;
struct uint3 { unsigned x, y, z; };

namespace emulator {

using Word = unsigned long long;
enum class Access : char { read, write, atomic, volatile_read, volatile_write };
enum class WarpCall { sync, shuffle, ballot, match };

// Each of these reports an error at the line that called it.
void check_atomic(const void* address, size_t size);
int block_barrier(bool vote);  // returns how many threads voted true
Word warp_call(WarpCall call, unsigned mask, Word offer, int source_lane);

}  // namespace emulator
