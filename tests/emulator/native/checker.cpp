// Checks every memory access of a kernel. Kernels are built with g++'s thread and undefined-behaviour
// sanitizers but not linked to their libraries, so the compiler's hooks land in this file instead.
#include <stdlib.h>

#include "internal.h"

namespace emulator {

struct Touch {
    Moment moment;
    Access access;
};

// The latest accesses to one cell. Two reads are kept so that a thread's own read cannot hide another's.
struct History {
    Touch write, update, reads[2];
};

namespace {

Region* regions;
int region_count;

bool is_read(Access access) { return access == Access::read || access == Access::volatile_read; }

// Atomic and volatile accesses may meet each other; plain reads may meet only reads.
bool conflict(Access a, Access b) {
    if (a == Access::write || b == Access::write) return true;
    return (a == Access::read && !is_read(b)) || (b == Access::read && !is_read(a));
}

bool races(const Touch& earlier, Access access, Space space) {
    const Moment& then = earlier.moment;
    if (!then.block || !conflict(earlier.access, access)) return false;
    if (then.block != now.block) return space == Space::global;
    if (then.thread == now.thread || then.block_barriers != now.block_barriers) return false;
    return then.thread / 32 != now.thread / 32 || then.warp_barriers == now.warp_barriers;
}

void visit(History& history, Access access, Space space, void* caller) {
    const bool is_store = access == Access::write || access == Access::volatile_write;
    const bool is_set = history.write.moment.block == now.block || history.update.moment.block == now.block;
    if (space == Space::shared && !is_store && !is_set) fail("uninitialised shared memory read", caller);
    if (races(history.write, access, space) || races(history.update, access, space) ||
        races(history.reads[0], access, space) || races(history.reads[1], access, space))
        fail(space == Space::shared ? "race on shared memory" : "race on global memory", caller);

    if (is_read(access)) {
        const Moment& first = history.reads[0].moment;
        const bool first_is_current = first.block == now.block && first.block_barriers == now.block_barriers;
        if (!first_is_current || first.thread != now.thread) history.reads[first_is_current] = {now, access};
    } else {
        (access == Access::write ? history.write : history.update) = {now, access};
    }
}

// Cells are as wide as the narrowest access so far, so an array of doubles costs an eighth of one of bytes.
void narrow_cells(Region& region, size_t shift) {
    const size_t cells = (region.size >> shift) + 1;
    auto* narrow = static_cast<History*>(calloc(cells, sizeof(History)));
    if (!narrow) fail("the emulator ran out of memory", nullptr);
    if (region.histories)
        for (size_t i = 0; i < cells; ++i) narrow[i] = region.histories[i >> (region.cell_shift - shift)];
    free(region.histories);
    region.histories = narrow;
    region.cell_shift = shift;
}

void check(const void* pointer, size_t size, Access access, void* caller) {
    const char* address = static_cast<const char*>(pointer);
    if (size_t(address - running_stack) < stack_bytes) return;
    for (Region* region = regions; region < regions + region_count; ++region) {
        const size_t offset = address - region->start;
        if (offset >= region->size || size > region->size - offset) continue;
        if (region->space == Space::read_only) {
            if (!is_read(access)) fail("write to read-only memory", caller);
            return;
        }
        const size_t shift = __builtin_ctzll(offset | size);
        if (!region->histories || shift < region->cell_shift) narrow_cells(*region, shift);
        for (size_t cell = offset >> region->cell_shift; cell < (offset + size) >> region->cell_shift; ++cell)
            visit(region->histories[cell], access, region->space, caller);
        return;
    }
    fail(is_read(access) ? "out-of-bounds read" : "out-of-bounds write", caller);
}

}  // namespace

void start_checking(Region* launch_regions, int count) {
    regions = launch_regions;
    region_count = count;
}

void stop_checking() {
    for (int i = 0; i < region_count; ++i) free(regions[i].histories);
}

void check_atomic(const void* address, size_t size) {
    if (reinterpret_cast<size_t>(address) % size) fail("misaligned atomic", CALLER);
    check(address, size, Access::atomic, CALLER);
}

#define ACCESS_HOOKS(size)                                                                           \
    void __tsan_read##size(void* at) { check(at, size, Access::read, CALLER); }                      \
    void __tsan_write##size(void* at) { check(at, size, Access::write, CALLER); }                    \
    void __tsan_volatile_read##size(void* at) { check(at, size, Access::volatile_read, CALLER); }    \
    void __tsan_volatile_write##size(void* at) { check(at, size, Access::volatile_write, CALLER); }
#define UNDEFINED_HOOK(name, what) \
    void __ubsan_handle_##name() { fail(what, CALLER); }

extern "C" {
void __tsan_init() {}
ACCESS_HOOKS(1)
ACCESS_HOOKS(2)
ACCESS_HOOKS(4)
ACCESS_HOOKS(8)
ACCESS_HOOKS(16)
void __tsan_read_range(void* at, size_t size) { check(at, size, Access::read, CALLER); }
void __tsan_write_range(void* at, size_t size) { check(at, size, Access::write, CALLER); }

UNDEFINED_HOOK(type_mismatch_v1, "misaligned access")
UNDEFINED_HOOK(out_of_bounds, "out-of-bounds index")
UNDEFINED_HOOK(add_overflow, "signed overflow")
UNDEFINED_HOOK(sub_overflow, "signed overflow")
UNDEFINED_HOOK(mul_overflow, "signed overflow")
UNDEFINED_HOOK(negate_overflow, "signed overflow")
UNDEFINED_HOOK(divrem_overflow, "integer division by zero, or overflow")
UNDEFINED_HOOK(shift_out_of_bounds, "shift out of range")
UNDEFINED_HOOK(float_cast_overflow, "float out of integer range")
}

}  // namespace emulator
