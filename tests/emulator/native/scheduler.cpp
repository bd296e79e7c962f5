// Runs a grid one block at a time. Each thread is a fiber that runs until it must wait for others.
// Fibers switch by setjmp and longjmp, because swapcontext costs a system call.
#include <setjmp.h>
#include <stdio.h>
#include <ucontext.h>

#include "internal.h"

uint3 threadIdx, blockIdx, blockDim, gridDim;

extern "C" {
char emulator_error[256];
void* emulator_error_caller;
}

namespace emulator {

Moment now;
char* running_stack;

namespace {

constexpr int max_threads = 1024, warp_size = 32;
// In `lenient` threads may exit while others wait at a barrier, as in some of CuPy's kernels. In `straight`
// none ever waits. Mirrored in kernel.py.
enum class Schedule { strict, lenient, straight };
enum class State { ready, at_block_barrier, at_warp_call, done };

struct Fiber {
    State state;
    bool started;
    uint3 index;
    unsigned warp_barriers;
    // While it waits: where, with whom, what it brings and what it takes away.
    void* caller;
    WarpCall call;
    unsigned mask;
    int source_lane;
    Word offer, result;
    jmp_buf resume_point;
};

Fiber fibers[max_threads];
// The padding keeps the tops of the stacks from competing for the same cache sets.
alignas(64) char stacks[max_threads][stack_bytes + 320];
jmp_buf scheduler_point, failure_point;
Schedule schedule;
int thread_count;
void (*run_thread)(void**);
void** arguments;

[[noreturn]] void fail_in(const Fiber& fiber, const char* what, void* caller) {
    now.thread = &fiber - fibers;
    fail(what, caller);
}

Word wait(State state, Word offer, void* caller) {
    Fiber& fiber = fibers[now.thread];
    fiber.state = state;
    fiber.offer = offer;
    fiber.caller = caller;
    if (!_setjmp(fiber.resume_point)) _longjmp(scheduler_point, 1);
    return fibers[now.thread].result;
}

// A fiber outlives its block and its launch, so it pays for its start only once.
void fiber_main() {
    for (;;) {
        run_thread(arguments);
        wait(State::done, 0, nullptr);
    }
}

__attribute__((noinline)) void resume(int thread) {
    Fiber& fiber = fibers[thread];
    threadIdx = fiber.index;
    now.thread = thread;
    now.warp_barriers = fiber.warp_barriers;
    running_stack = stacks[thread];
    if (_setjmp(scheduler_point)) return;
    if (fiber.started) _longjmp(fiber.resume_point, 1);

    fiber.started = true;
    ucontext_t context;
    getcontext(&context);
    context.uc_stack.ss_sp = running_stack;
    context.uc_stack.ss_size = stack_bytes;
    context.uc_link = nullptr;
    makecontext(&context, fiber_main, 0);
    setcontext(&context);
}

unsigned lanes_offering(Word value, const Fiber* warp, unsigned present) {
    unsigned lanes = 0;
    for (int lane = 0; lane < warp_size; ++lane)
        if (present >> lane & 1 && warp[lane].offer == value) lanes |= 1u << lane;
    return lanes;
}

// Wakes the lanes in a thread's mask, once all of them that have not exited wait at the same call.
bool release_warp(int thread) {
    const Fiber& leader = fibers[thread];
    const int first = thread / warp_size * warp_size;
    Fiber* warp = fibers + first;
    unsigned present = 0;
    for (int lane = 0; lane < warp_size && first + lane < thread_count; ++lane) {
        const Fiber& fiber = warp[lane];
        if (!(leader.mask >> lane & 1) || fiber.state == State::done) continue;
        if (fiber.state != State::at_warp_call || fiber.mask != leader.mask || fiber.caller != leader.caller)
            return false;
        present |= 1u << lane;
    }

    const unsigned ballot = lanes_offering(1, warp, present);
    for (int lane = 0; lane < warp_size; ++lane) {
        if (!(present >> lane & 1)) continue;
        Fiber& fiber = warp[lane];
        fiber.state = State::ready;
        switch (fiber.call) {
            case WarpCall::sync: ++fiber.warp_barriers; break;
            case WarpCall::ballot: fiber.result = ballot; break;
            case WarpCall::match: fiber.result = lanes_offering(fiber.offer, warp, present); break;
            case WarpCall::shuffle:
                if (!(present >> fiber.source_lane & 1))
                    fail_in(fiber, "shuffle from an inactive lane", fiber.caller);
                fiber.result = warp[fiber.source_lane].offer;
        }
    }
    return true;
}

// With no thread able to run, all must have exited or wait at one barrier. Returns false if they exited.
bool release_block() {
    Word votes = 0;
    bool any_waits = false;
    for (int thread = 0; thread < thread_count; ++thread) {
        const Fiber& fiber = fibers[thread];
        any_waits |= fiber.state != State::done;
        if (fiber.state == State::at_warp_call) fail_in(fiber, "a lane in the mask never arrives", fiber.caller);
        if (schedule == Schedule::strict && fiber.caller != fibers[0].caller)
            fail_in(fiber, "divergent __syncthreads", fiber.caller ? fiber.caller : fibers[0].caller);
        votes += fiber.offer;
    }
    if (!any_waits) return false;
    ++now.block_barriers;
    for (int thread = 0; thread < thread_count; ++thread) {
        if (fibers[thread].state != State::done) fibers[thread].state = State::ready;
        fibers[thread].result = votes;
    }
    return true;
}

void run_block(bool backwards) {
    ++now.block;
    for (int thread = 0; thread < thread_count; ++thread) {
        fibers[thread].state = State::ready;
        fibers[thread].warp_barriers = 0;
    }
    bool woke_a_warp;
    do {
        for (int i = 0; i < thread_count; ++i) {
            const int thread = backwards ? thread_count - 1 - i : i;
            if (fibers[thread].state == State::ready) resume(thread);
        }
        woke_a_warp = false;
        for (int thread = 0; thread < thread_count; ++thread)
            woke_a_warp |= fibers[thread].state == State::at_warp_call && release_warp(thread);
    } while (woke_a_warp || release_block());
}

uint3 index_of(Word rank, uint3 shape) {
    return {unsigned(rank % shape.x), unsigned(rank / shape.x % shape.y), unsigned(rank / shape.x / shape.y)};
}

// Threads that never wait need no fibers.
void run_block_straight(bool backwards) {
    for (int i = 0; i < thread_count; ++i) {
        now.thread = backwards ? thread_count - 1 - i : i;
        threadIdx = fibers[now.thread].index;
        run_thread(arguments);
    }
}

void run_grid(bool backwards) {
    thread_count = blockDim.x * blockDim.y * blockDim.z;
    for (int thread = 0; thread < thread_count; ++thread) fibers[thread].index = index_of(thread, blockDim);
    const Word blocks = Word(gridDim.x) * gridDim.y * gridDim.z;
    for (Word i = 0; i < blocks; ++i) {
        blockIdx = index_of(backwards ? blocks - 1 - i : i, gridDim);
        schedule == Schedule::straight ? run_block_straight(backwards) : run_block(backwards);
    }
}

}  // namespace

void fail(const char* what, void* caller) {
    snprintf(emulator_error, sizeof emulator_error, "%s in block (%u, %u, %u), thread %d", what, blockIdx.x,
             blockIdx.y, blockIdx.z, now.thread);
    emulator_error_caller = caller;
    _longjmp(failure_point, 1);
}

int block_barrier(bool vote) { return wait(State::at_block_barrier, vote, CALLER); }

Word warp_call(WarpCall call, unsigned mask, Word offer, int source_lane) {
    if (!(mask >> now.thread % warp_size & 1)) fail("the calling lane is not in the mask", CALLER);
    Fiber& fiber = fibers[now.thread];
    fiber.call = call;
    fiber.mask = mask;
    fiber.source_lane = source_lane;
    return wait(State::at_warp_call, offer, CALLER);
}

// `shapes` holds the grid's and the block's. Returns 0, or 1 with emulator_error set.
extern "C" int emulator_launch(void (*kernel)(void**), void** kernel_arguments, const uint3* shapes,
                               Region* regions, int region_count, int backwards, Schedule launch_schedule) {
    schedule = launch_schedule;
    run_thread = kernel;
    arguments = kernel_arguments;
    gridDim = shapes[0];
    blockDim = shapes[1];
    now = {};
    emulator_error[0] = 0;
    start_checking(regions, region_count);
    if (_setjmp(failure_point)) {
        for (Fiber& fiber : fibers) fiber.started = false;  // they were abandoned inside the kernel
    } else {
        run_grid(backwards);
    }
    stop_checking();
    return emulator_error[0] != 0;
}

}  // namespace emulator
