// What the files of the runtime share. Python holds the GIL through every call into it, so its
// state can be global.
#pragma once
#include <stdint.h>
#include <string.h>

#include "interface.h"

#define SIMT_API extern "C" __attribute__((visibility("default")))

#pragma GCC visibility push(default)
extern "C" {
extern simt::Dim3 simt_thread_index, simt_block_index, simt_block_shape, simt_grid_shape;
}
#pragma GCC visibility pop

namespace simt {

constexpr unsigned WARP_SIZE = 32, MAX_THREADS = 1024;
constexpr Size PAGE = 4096;
// Large and negative as an integer or a float, so that a stray use spoils the result or faults.
constexpr int POISON = 0xF7;

constexpr Size round_up(Size size, Size step) { return (size + step - 1) / step * step; }

template <class Visit>
void for_each_lane(unsigned lanes, Visit visit) {
  for (; lanes; lanes &= lanes - 1) visit(unsigned(__builtin_ctz(lanes)));
}

struct Range {
  char* start;
  Size size;

  char* end() const { return start + size; }
  bool holds(const void* address) const { return uintptr_t(address) - uintptr_t(start) < size; }
};

enum class Access { read, write, atomic };

// These four are mirrored in runtime.py.
struct Allocation {
  Range bytes;
  bool shared;
};

struct Traffic {
  Allocation allocation;
  Word bytes, atomics;
  Word idle_atomics;  // those among them that add 0
};

struct SharedAccess {
  Word atomics, atomic_conflicts, accesses, conflicts;
};

struct Launch {
  const KernelInfo* kernel;
  const char* arguments;
  int argument_bytes;
  Dim3 grid, block;
  int dynamic_shared_bytes;
  int static_shared_limit;
  int order;
  int check_races;
  int counts_traffic;
  SharedAccess shared_access;  // the rest are results
  const Traffic* traffic;
  int traffic_count;
};

// launch.cpp
extern Launch* launch;

// failure.cpp
[[noreturn]] __attribute__((format(printf, 1, 2))) void fail(const char* format, ...);
[[noreturn]] __attribute__((format(printf, 1, 2))) void fail_thread(const char* format, ...);
Size code_offset(const void* instruction);
const char* run_guarded(void (*work)());

// arena.cpp
constexpr Size ARENA_BYTES = Size(32) << 30;
extern Range arena;
char* reserve(Size size, int protection);
Allocation* allocate(Size size, Size alignment, bool shared);
const Allocation* allocation_on_page(const char* address);
bool repair_canaries(Range bytes);
Size repair_global_canaries();

// shared.cpp
void place_dynamic_shared();
void reset_shared();
void check_shared_canaries();

// scheduler.cpp
extern Range thread_memory;  // the kernel's arguments and the threads' stacks
extern Word block_serial;    // differs for every block of every launch
unsigned current_thread();
void run_grid();

// races.cpp
void forget_accesses();
void order_after_block_start();
void order_after_barrier();
void order_after_fence(unsigned warp, unsigned lanes);
void check_access(const char* address, Size size, Access access, bool whole,
                  const void* instruction);

// traffic.cpp
void forget_traffic();
void start_traffic_phase();
void note_traffic(const char* address, Size size, Access access, const void* instruction);
void note_idle_atomic(const char* address);

// banks.cpp
void forget_shared_accesses();
void note_shared_access(const void* address, Size size, Access access, bool whole,
                        const void* instruction);
void count_bank_conflicts();

}  // namespace simt
