// What a compiled kernel and the simulator's runtime know of each other.
// No system header is included, so that kernels have the global namespace to themselves.
#pragma once
#pragma GCC visibility push(default)

namespace simt {

using Word = unsigned long long;
using Size = decltype(sizeof 0);

struct Dim3 {
  unsigned x, y, z;
};

struct Site {
  const char* file;
  int line;
};

// Mirrored by Parameter and KernelInfo in runtime.py.
struct Parameter {
  int kind;  // a NumPy kind code, or 'P' for a pointer
  int size;
  int offset;  // in the packed arguments
};

struct KernelInfo {
  void (*entry)(const char* arguments);
  const Parameter* parameters;
  int parameter_count;
  int max_threads;
  const char* image_begin;  // the library's own code and constants
  const char* image_end;
};

// One for each declaration of static shared memory.
struct SharedVariable {
  char* start;
  Word last_block;
};

enum class WarpOperation { fence, shuffle, ballot };

void sync_block(Site site);
Word sync_warp(WarpOperation operation, unsigned mask, Word value, unsigned source, Site site);
unsigned current_lane();
void declare_shared(SharedVariable& variable, Size size, Size alignment);
char* dynamic_shared();
void note_atomic(const void* address, Size size, bool is_idle);

}  // namespace simt

#pragma GCC visibility pop
