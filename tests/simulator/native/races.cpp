// Checks each load, store and atomic against the earlier accesses to the same bytes.
//
// A clock ticks at every block start, barrier and __syncwarp. Each 4-byte word has a cell that says
// when and by which thread it was accessed, so a few comparisons tell whether anything orders the
// two accesses. A word gets a cell for each byte once a narrower access touches it.
#include <sys/mman.h>

#include <algorithm>
#include <vector>

#include "runtime.h"

namespace simt {
namespace {

struct Stamp {
  unsigned time;  // 0 means never
  unsigned thread;
  unsigned code;
};

// Many threads may read a word or add to it. The most remote of them is the likeliest to race with
// what comes next, so it is kept beside the latest.
struct Visitors {
  Stamp latest, remote;
};

struct Cell {
  Stamp write;
  Visitors reads, atomics;
  unsigned split;  // 0, or the end of this word's four cells in byte_cells
};

struct ShadowPage {
  Size number;
  Allocation allocation;
  Word block;  // the last to use it
  Cell words[PAGE / 4];
};

enum Distance { ORDERED, SAME_WARP, SAME_BLOCK, OTHER_BLOCK };

unsigned now, block_start, last_barrier;
unsigned last_fence[MAX_THREADS][WARP_SIZE];  // that a thread shared with each lane of its warp

// Shadow pages are handed out afresh in each launch. A stale slot is recognised by its page number.
unsigned* const slot_of_page = reinterpret_cast<unsigned*>(
    reserve(ARENA_BYTES / PAGE * sizeof(unsigned), PROT_READ | PROT_WRITE));
std::vector<ShadowPage*> shadow_pages;
unsigned shadow_pages_used;
std::vector<Cell> byte_cells;

struct Visit {
  Access access;
  Stamp stamp;
  bool shared;
};

const char* name_of(Access access) {
  return access == Access::read ? "read" : access == Access::write ? "write" : "atomic";
}

Distance distance(Stamp earlier, unsigned thread) {
  if (earlier.time < block_start) return earlier.time ? OTHER_BLOCK : ORDERED;
  if (earlier.time < last_barrier || earlier.thread == thread) return ORDERED;
  if (earlier.thread / WARP_SIZE != thread / WARP_SIZE) return SAME_BLOCK;
  return earlier.time < last_fence[thread][earlier.thread % WARP_SIZE] ? ORDERED : SAME_WARP;
}

inline void require_order(Stamp earlier, Access earlier_access, const Visit& visit) {
  const Distance apart = distance(earlier, visit.stamp.thread);
  if (apart == ORDERED) return;
  fail_thread("race in %s memory: %s at <0x%x> after %s at <0x%x> by thread %u%s",
              visit.shared ? "shared" : "global", name_of(visit.access), visit.stamp.code,
              name_of(earlier_access), earlier.code, earlier.thread,
              apart == OTHER_BLOCK ? " of another block" : "");
}

inline void require_order(const Visitors& earlier, Access earlier_access, const Visit& visit) {
  if (!earlier.latest.time || earlier_access == visit.access) return;
  require_order(earlier.latest, earlier_access, visit);
  require_order(earlier.remote, earlier_access, visit);
}

void remember(Visitors& visitors, Stamp stamp) {
  if (distance(visitors.latest, stamp.thread) >= distance(visitors.remote, stamp.thread))
    visitors.remote = visitors.latest;
  visitors.latest = stamp;
}

void visit_cell(Cell& cell, const Visit& visit, bool needs_value) {
  if (needs_value && !cell.write.time)
    fail_thread("%s of uninitialised shared memory at <0x%x>", name_of(visit.access),
                visit.stamp.code);
  require_order(cell.write, Access::write, visit);
  require_order(cell.reads, Access::read, visit);
  require_order(cell.atomics, Access::atomic, visit);
  if (visit.access == Access::write) cell = {visit.stamp};
  else remember(visit.access == Access::read ? cell.reads : cell.atomics, visit.stamp);
}

Cell* bytes_of(Cell& word) {
  if (!word.split) {
    byte_cells.insert(byte_cells.end(), 4, word);
    word.split = byte_cells.size();
  }
  return &byte_cells[word.split - 4];
}

// Only the cells inside the allocation are cleared, as most allocations are far less than a page.
void clear_page(ShadowPage& page) {
  char* start = arena.start + page.number * PAGE;
  const Range bytes = page.allocation.bytes;
  const long first = std::max(bytes.start - start, 0L) / 4;
  const long last = (std::min(bytes.end() - start, long(PAGE)) + 3) / 4;
  if (first < last) memset(page.words + first, 0, (last - first) * sizeof(Cell));
  page.block = block_serial;
}

ShadowPage& shadow_of(const char* address) {
  const Size number = (address - arena.start) / PAGE;
  unsigned& slot = slot_of_page[number];
  if (slot < shadow_pages_used && shadow_pages[slot]->number == number) {
    ShadowPage& page = *shadow_pages[slot];
    if (page.allocation.shared && page.block != block_serial) clear_page(page);
    return page;
  }
  if (shadow_pages_used == shadow_pages.size()) shadow_pages.push_back(new ShadowPage);
  ShadowPage& page = *shadow_pages[slot = shadow_pages_used++];
  const Allocation* allocation = allocation_on_page(address);
  page.number = number;
  page.allocation = allocation ? *allocation : Allocation{{arena.start, 0}, false};
  clear_page(page);
  return page;
}

void visit_bytes(const char* start, Size size, const Visit& visit) {
  // Only the first byte must have been written: the rest may be the padding of a struct.
  bool needs_value = visit.shared && visit.access != Access::write;
  for (const char *address = start, *end = start + size; address < end; needs_value = false) {
    Cell& word = shadow_of(address).words[uintptr_t(address) % PAGE / 4];
    const bool whole_word = !word.split && uintptr_t(address) % 4 == 0 && end - address >= 4;
    visit_cell(whole_word ? word : bytes_of(word)[uintptr_t(address) % 4], visit, needs_value);
    address += whole_word ? 4 : 1;
  }
}

}  // namespace

void forget_accesses() {
  shadow_pages_used = 0;
  byte_cells.clear();
  now = 0;
  memset(last_fence, 0, sizeof last_fence);
}

void order_after_block_start() { block_start = last_barrier = ++now; }
void order_after_barrier() { last_barrier = ++now; }

void order_after_fence(unsigned warp, unsigned lanes) {
  ++now;
  for_each_lane(lanes, [&](unsigned lane) {
    for_each_lane(lanes, [&](unsigned other) { last_fence[warp * WARP_SIZE + lane][other] = now; });
  });
}

// `whole` says that a GPU would move these bytes with one instruction.
void check_access(const char* address, Size size, Access access, bool whole,
                  const void* instruction) {
  const unsigned code = code_offset(instruction);
  if (!arena.holds(address))
    fail_thread("%s of %p, which is not device memory, at <0x%x>", name_of(access), address, code);
  const Allocation& allocation = shadow_of(address).allocation;
  if (!allocation.bytes.holds(address) || !allocation.bytes.holds(address + size - 1))
    fail_thread("out-of-bounds %s of %p at <0x%x>", name_of(access), address, code);
  visit_bytes(address, size, {access, {now, current_thread(), code}, allocation.shared});
  if (allocation.shared) note_shared_access(address, size, access, whole, instruction);
}

}  // namespace simt
