// The functions that g++'s sanitisers call. They stand in for libtsan and libubsan, which know
// nothing of fibers, barriers or Python.
#include "runtime.h"

// One byte back from the return address lies within the call, and so on the line of the access.
#define CALLER (static_cast<const char*>(__builtin_return_address(0)) - 1)

namespace simt {

static inline void watch_access(const void* pointer, Size size, Access access, bool whole,
                                const void* instruction) {
  const char* address = static_cast<const char*>(pointer);
  if (thread_memory.holds(address) || !size) return;
  if (launch->kernel->image_begin <= address && address < launch->kernel->image_end) return;
  if (launch->check_races) check_access(address, size, access, whole, instruction);
  if (launch->counts_traffic) note_traffic(address, size, access, instruction);
}

void note_atomic(const void* address, Size size, bool is_idle) {
  watch_access(address, size, Access::atomic, true, CALLER);
  if (is_idle && launch->counts_traffic) note_idle_atomic(static_cast<const char*>(address));
}

#define ACCESS_HOOK(access, size)                              \
  SIMT_API void __tsan_##access##size(const void* address) {   \
    watch_access(address, size, Access::access, true, CALLER); \
  }
#define ACCESS_HOOKS(access)                                              \
  ACCESS_HOOK(access, 1)                                                  \
  ACCESS_HOOK(access, 2)                                                  \
  ACCESS_HOOK(access, 4)                                                  \
  ACCESS_HOOK(access, 8)                                                  \
  ACCESS_HOOK(access, 16)                                                 \
  SIMT_API void __tsan_##access##_range(const void* address, Size size) { \
    watch_access(address, size, Access::access, false, CALLER);           \
  }
ACCESS_HOOKS(read)
ACCESS_HOOKS(write)

SIMT_API void __tsan_init() {}

// Each report of the undefined-behaviour sanitiser starts with a file and a line, like a Site.
#define UNDEFINED_HOOK(name, cause)                         \
  SIMT_API void __ubsan_handle_##name(const Site* site) {   \
    fail_thread(cause " at %s:%d", site->file, site->line); \
  }
UNDEFINED_HOOK(add_overflow_abort, "signed overflow")
UNDEFINED_HOOK(sub_overflow_abort, "signed overflow")
UNDEFINED_HOOK(mul_overflow_abort, "signed overflow")
UNDEFINED_HOOK(negate_overflow_abort, "signed overflow")
UNDEFINED_HOOK(divrem_overflow_abort, "division by zero or signed overflow")
UNDEFINED_HOOK(shift_out_of_bounds_abort, "shift count out of range")
UNDEFINED_HOOK(float_cast_overflow_abort, "float out of the integer's range")
UNDEFINED_HOOK(out_of_bounds_abort, "out-of-bounds array index")
UNDEFINED_HOOK(type_mismatch_v1_abort, "misaligned access")
UNDEFINED_HOOK(missing_return, "missing return value")

}  // namespace simt
