// Counts a launch's atomics, and the sectors of global memory that it reads and writes.
//
// A block's reads of one sector between two barriers count once, as if L1 served the repeats, and
// so do its writes. An atomic is a write. Nothing is assumed of L2, which other blocks share.
#include <sys/mman.h>

#include "runtime.h"

namespace simt {
namespace {

constexpr Size SECTOR = 32, MAX_ALLOCATIONS = 256, GUESSES = 1024;

// The phases in which a sector was last read and written.
struct Sector {
  unsigned read, written;
};

Sector* const sectors = reinterpret_cast<Sector*>(
    reserve(ARENA_BYTES / SECTOR * sizeof(Sector), PROT_READ | PROT_WRITE));
unsigned phase;

Traffic counted[MAX_ALLOCATIONS];
Traffic* guesses[GUESSES];  // by instruction, which seldom changes its allocation

Traffic* find_traffic(const char* address) {
  for (int i = 0; i < launch->traffic_count; ++i)
    if (counted[i].allocation.bytes.holds(address)) return counted + i;
  const Allocation* allocation = allocation_on_page(address);
  if (!allocation || !allocation->bytes.holds(address)) fail_thread("stray access of %p", address);
  if (launch->traffic_count == MAX_ALLOCATIONS) fail("too many allocations to count");
  return &(counted[launch->traffic_count++] = {*allocation});
}

}  // namespace

void forget_traffic() {
  memset(guesses, 0, sizeof guesses);
  launch->traffic = counted;
}

void start_traffic_phase() { ++phase; }

void note_idle_atomic(const char* address) { ++find_traffic(address)->idle_atomics; }

void note_traffic(const char* address, Size size, Access access, const void* instruction) {
  Traffic*& traffic = guesses[uintptr_t(instruction) % GUESSES];
  if (!traffic || !traffic->allocation.bytes.holds(address)) traffic = find_traffic(address);
  traffic->atomics += access == Access::atomic;
  if (traffic->allocation.shared) return;
  // On a GPU an allocation begins with a sector.
  const Size first = address - arena.start - uintptr_t(traffic->allocation.bytes.start) % SECTOR;
  for (Size i = first / SECTOR; i <= (first + size - 1) / SECTOR; ++i) {
    unsigned& seen = access == Access::read ? sectors[i].read : sectors[i].written;
    traffic->bytes += seen == phase ? 0 : SECTOR;
    seen = phase;
  }
}

}  // namespace simt
