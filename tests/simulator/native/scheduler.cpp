// Runs a grid with a fiber for each thread.
//
// Blocks run one after another. Within a block each warp runs all the way to the next barrier
// before another starts, and within a warp each lane runs to the next warp operation. That is the
// widest skew CUDA allows, so a missing barrier tends to show even without the race check.
#include <sys/mman.h>

#include <vector>

#include "context.h"
#include "runtime.h"

simt::Dim3 simt_thread_index, simt_block_index, simt_block_shape, simt_grid_shape;

namespace simt {
namespace {

constexpr Size ARGUMENT_BYTES = 64 << 10, STACK_GUARD = 64 << 10, STACK_BYTES = 128 << 10;

struct Thread {
  Context context;
  int stack;  // NO_STACK until the thread starts
  unsigned number;
  Dim3 index;
  Site site;  // where it waits
  WarpOperation operation;
  unsigned mask, source;
  Word sent, received;
};

// Each member is a set of lanes. A live lane that is not waiting is ready to run.
struct Warp {
  unsigned live, at_warp_operation, at_barrier;
};

constexpr int NO_STACK = -1;

Thread threads[MAX_THREADS];
Warp warps[MAX_THREADS / WARP_SIZE];
unsigned thread_count, warp_count;
Thread* running = threads;
Context scheduler_context;

// The lanes of one warp that are to run, ended by null. Each hands over directly to the next.
Thread* turns[WARP_SIZE + 1];
Thread** next_turn;

// Last in, first out: threads that never wait all run on one stack, which stays in the cache.
int free_stacks[MAX_THREADS], free_stack_count;

Word random_state;
unsigned lane_order[WARP_SIZE];

Range map_thread_memory() {
  const Size size = ARGUMENT_BYTES + MAX_THREADS * (STACK_GUARD + STACK_BYTES);
  char* start = reserve(size, PROT_READ | PROT_WRITE);
  for (char* guard = start + ARGUMENT_BYTES; guard < start + size;
       guard += STACK_GUARD + STACK_BYTES)
    mprotect(guard, STACK_GUARD, PROT_NONE);
  return {start, size};
}

Range stack_bytes(int stack) {
  char* start =
      thread_memory.start + ARGUMENT_BYTES + stack * (STACK_GUARD + STACK_BYTES) + STACK_GUARD;
  return {start, STACK_BYTES - stack % 64 * 64};  // staggered, or all tops would share a cache set
}

unsigned random_below(unsigned bound) {
  random_state = random_state * 6364136223846793005ull + 1442695040888963407ull;
  return (random_state >> 32) * bound >> 32;
}

void choose_order(unsigned* order, unsigned count) {
  for (unsigned i = 0; i < count; ++i) order[i] = launch->order == 1 ? count - 1 - i : i;
  if (launch->order < 2) return;
  for (unsigned i = count; i > 1; --i) std::swap(order[i - 1], order[random_below(i)]);
}

Dim3 unravel(unsigned number, Dim3 shape) {
  return {number % shape.x, number / shape.x % shape.y, number / shape.x / shape.y};
}

Warp& warp_of(const Thread* thread) { return warps[thread->number / WARP_SIZE]; }
unsigned lane_bit(const Thread* thread) { return 1u << thread->number % WARP_SIZE; }

void make_current(Thread* thread) {
  running = thread;
  simt_thread_index = thread->index;
}

void run_fiber();

// Saves the caller in `from` and goes on with the next turn, or with the scheduler after the last.
void hand_over(Context* from) {
  Thread* next = *next_turn++;
  if (!next) return switch_context(from, &scheduler_context);
  if (next->stack == NO_STACK) {
    next->stack = free_stacks[--free_stack_count];
    prepare_context(&next->context, stack_bytes(next->stack), run_fiber);
  }
  make_current(next);
  switch_context(from, &next->context);
}

// When a thread ends and the next has yet to start, that one inherits the fiber without a switch.
void run_fiber() {
  for (;;) {
    launch->kernel->entry(thread_memory.start);
    warp_of(running).live &= ~lane_bit(running);
    Thread* next = *next_turn;
    if (!next || next->stack != NO_STACK) break;
    ++next_turn;
    next->stack = running->stack;
    make_current(next);
  }
  free_stacks[free_stack_count++] = running->stack;
  hand_over(&running->context);
}

bool same_site(Site a, Site b) {
  return a.line == b.line && (a.file == b.file || !strcmp(a.file, b.file));
}

bool wait_together(const Thread& a, const Thread& b) {
  // CUDA lets lanes meet at different __syncwarp statements.
  return a.operation == b.operation && a.mask == b.mask &&
         (a.operation == WarpOperation::fence || same_site(a.site, b.site));
}

void complete_shuffle(Thread* lanes, unsigned members) {
  for_each_lane(members, [&](unsigned lane) {
    Thread& thread = lanes[lane];
    if (!(members >> thread.source & 1)) {
      make_current(&thread);
      fail_thread("divergent shuffle at %s:%d reads lane %u, which takes no part", thread.site.file,
                  thread.site.line, thread.source);
    }
    thread.received = lanes[thread.source].sent;
  });
}

void complete_ballot(Thread* lanes, unsigned members) {
  Word votes = 0;
  for_each_lane(members, [&](unsigned lane) { votes |= lanes[lane].sent << lane; });
  for_each_lane(members, [&](unsigned lane) { lanes[lane].received = votes; });
}

// Completes each operation that all the live lanes of its mask have reached. Returns those lanes.
unsigned complete_warp_operations(unsigned number) {
  Warp& warp = warps[number];
  Thread* lanes = threads + number * WARP_SIZE;
  unsigned released = 0;
  for (unsigned pending = warp.at_warp_operation; pending;) {
    const Thread& leader = lanes[__builtin_ctz(pending)];
    unsigned members = 0;
    for_each_lane(pending, [&](unsigned lane) {
      members |= unsigned(wait_together(leader, lanes[lane])) << lane;
    });
    pending &= ~members;
    if (members != (leader.mask & warp.live)) continue;
    if (leader.operation == WarpOperation::shuffle) complete_shuffle(lanes, members);
    else if (leader.operation == WarpOperation::ballot) complete_ballot(lanes, members);
    else if (launch->check_races) order_after_fence(number, members);
    released |= members;
  }
  warp.at_warp_operation &= ~released;
  return released;
}

void run_warp_to_barrier(unsigned number) {
  Warp& warp = warps[number];
  Thread* lanes = threads + number * WARP_SIZE;
  warp.at_barrier = 0;
  for (unsigned ready = warp.live; ready; ready = complete_warp_operations(number)) {
    Thread** turn = next_turn = turns;
    for (unsigned lane : lane_order)
      if (ready >> lane & 1) *turn++ = lanes + lane;
    *turn = nullptr;
    hand_over(&scheduler_context);
    if (launch->check_races) count_bank_conflicts();
  }
  if (warp.at_warp_operation) {
    make_current(lanes + __builtin_ctz(warp.at_warp_operation));
    fail_thread("divergent warp operation at %s:%d, which some lanes of mask %#x never reach",
                running->site.file, running->site.line, running->mask);
  }
}

// Returns false if the block has ended, and true if all of its threads wait at the same barrier.
bool meet_at_barrier() {
  const Thread* waiter = nullptr;
  for (unsigned w = 0; w < warp_count && !waiter; ++w)
    if (warps[w].at_barrier) waiter = threads + w * WARP_SIZE + __builtin_ctz(warps[w].at_barrier);
  if (!waiter) return false;
  for (Thread* thread = threads; thread < threads + thread_count; ++thread) {
    const bool waits = warp_of(thread).at_barrier & lane_bit(thread);
    if (waits && same_site(thread->site, waiter->site)) continue;
    make_current(thread);
    fail_thread("divergent barrier: thread %u waits at %s:%d, but this one %s", waiter->number,
                waiter->site.file, waiter->site.line, waits ? "waits at another" : "has returned");
  }
  return true;
}

void run_block() {
  ++block_serial;
  reset_shared();
  order_after_block_start();
  choose_order(lane_order, WARP_SIZE);
  for (unsigned t = 0; t < thread_count; ++t) threads[t].stack = NO_STACK;
  for (unsigned w = 0; w < warp_count; ++w) {
    const unsigned remaining = thread_count - w * WARP_SIZE;
    warps[w] = {remaining >= WARP_SIZE ? ~0u : (1u << remaining) - 1, 0, 0};
  }
  do {
    start_traffic_phase();
    unsigned warp_order[MAX_THREADS / WARP_SIZE];
    choose_order(warp_order, warp_count);
    for (unsigned i = 0; i < warp_count; ++i) run_warp_to_barrier(warp_order[i]);
    order_after_barrier();
  } while (meet_at_barrier());
  check_shared_canaries();
}

void set_up_threads(Dim3 shape) {
  thread_count = shape.x * shape.y * shape.z;
  warp_count = round_up(thread_count, WARP_SIZE) / WARP_SIZE;
  free_stack_count = thread_count;
  for (unsigned t = 0; t < thread_count; ++t) {
    threads[t].number = t;
    threads[t].index = t < shape.x ? Dim3{t, 0, 0} : unravel(t, shape);
    free_stacks[t] = thread_count - 1 - t;
  }
}

}  // namespace

Range thread_memory = map_thread_memory();
Word block_serial;

unsigned current_thread() { return running->number; }
unsigned current_lane() { return running->number % WARP_SIZE; }

void sync_block(Site site) {
  running->site = site;
  warp_of(running).at_barrier |= lane_bit(running);
  hand_over(&running->context);
}

Word sync_warp(WarpOperation operation, unsigned mask, Word value, unsigned source, Site site) {
  Thread* thread = running;
  if (!(mask & lane_bit(thread)))
    fail_thread("mask %#x at %s:%d leaves out the lane that passes it", mask, site.file, site.line);
  thread->site = site;
  thread->operation = operation;
  thread->mask = mask;
  thread->source = source;
  thread->sent = value;
  warp_of(thread).at_warp_operation |= lane_bit(thread);
  hand_over(&thread->context);
  return thread->received;
}

void run_grid() {
  static std::vector<unsigned> block_order;  // static, because a failure runs no destructors
  const Dim3 grid = simt_grid_shape = launch->grid;
  simt_block_shape = launch->block;
  set_up_threads(launch->block);
  memcpy(thread_memory.start, launch->arguments, launch->argument_bytes);
  random_state = launch->order;
  block_order.resize(Size(grid.x) * grid.y * grid.z);
  choose_order(block_order.data(), block_order.size());
  for (unsigned block : block_order) {
    simt_block_index = unravel(block, grid);
    run_block();
  }
}

}  // namespace simt
