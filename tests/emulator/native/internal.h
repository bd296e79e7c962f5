// What the scheduler and the memory checker know of each other.
#pragma once
#include "runtime.h"

#define CALLER __builtin_return_address(0)

namespace emulator {

// Who is running, and how many barriers lie behind: all that decides whether two accesses race.
struct Moment {
    unsigned block;  // counted from 1, so that zeroed memory reads "never"
    unsigned block_barriers;
    unsigned warp_barriers;
    short thread;
};

enum class Space : size_t { read_only, global, shared };  // mirrored in kernel.py

// Memory that the kernel may touch. Python fills the first three fields, and zeroes the rest.
struct Region {
    char* start;
    size_t size;
    Space space;
    struct History* histories;  // one for each cell
    size_t cell_shift;          // a cell is 2^cell_shift bytes
};

// scheduler.cpp
extern Moment now;
extern char* running_stack;
constexpr size_t stack_bytes = 64 << 10;
[[noreturn]] void fail(const char* what, void* caller);

// checker.cpp
void start_checking(Region* regions, int count);
void stop_checking();

}  // namespace emulator
