// Adds up gradient histograms for one group of WIDTH byte features in shared memory.
//
// The table is u32 [bin][g, h][COLUMNS]. Only 32-bit integer atomics are native there, so a cell
// is two of them, and the table is flushed into 64-bit sums before it can overflow.
//
// A lane loads one word of a row: four codes. At step j it adds to the column of byte
// (j + team) & 3, where a team is the lanes that cover COLUMNS codes. A warp's lanes then hit 32
// different banks whatever the bins are. With 16 columns, half of the warp adds h while the other
// half adds g. Groups narrower than that fill the columns with copies.

constexpr int COLUMNS = WIDTH < 16 ? 16 : WIDTH;
constexpr int COPIES = COLUMNS / WIDTH;
constexpr int LANES_PER_ROW = WIDTH / 4;

struct alignas(16) FourCells {
  u32 cells[4];
};

__device__ __forceinline__ u32* shared_table() {
  extern __shared__ FourCells table_memory[];
  return reinterpret_cast<u32*>(table_memory);
}

__device__ __forceinline__ void clear_table(int height) {
  FourCells* table = reinterpret_cast<FourCells*>(shared_table());
  for (int i = threadIdx.x; i < height * 2 * COLUMNS / 4; i += blockDim.x) table[i] = FourCells{};
}

// Adds `count` entries to the table: their own words, or their rows' `upper` words if given.
// The next entries load while these rows are added, so a row waits for memory once, not twice.
template <int THREADS, int IN_FLIGHT>
__device__ __forceinline__ void accumulate(const u8* rows, const i64* entries, int count,
                                           const u32* upper) {
  constexpr int ROWS_PER_STEP = THREADS / LANES_PER_ROW;
  const int lane = threadIdx.x % WARP, team = lane / (COLUMNS / 4);
  const bool h_first = lane >= COLUMNS;
  const u32* row_words = reinterpret_cast<const u32*>(rows) + lane % LANES_PER_ROW;
  u32* own_cells = shared_table() + h_first * COLUMNS + lane % (COLUMNS / 4) * 4;

  // Past the end an entry is 0, which adds nothing. A branch would keep the loads from overlapping.
  i64 next[IN_FLIGHT];
  const auto load_entries = [&](int first) {
#pragma unroll
    for (int k = 0; k < IN_FLIGHT; ++k) {
      const int i = first + k * ROWS_PER_STEP;
      next[k] = i < count ? __ldg(entries + i) : 0;
    }
  };
  load_entries(threadIdx.x / LANES_PER_ROW);
  for (int first = threadIdx.x / LANES_PER_ROW; first < count; first += IN_FLIGHT * ROWS_PER_STEP) {
    u32 codes[IN_FLIGHT], words[IN_FLIGHT];
#pragma unroll
    for (int k = 0; k < IN_FLIGHT; ++k) {
      const u32 row = u32(next[k]);
      codes[k] = __ldg(row_words + u64(row) * LANES_PER_ROW);
      words[k] = u32(u64(next[k]) >> 32);
      if (upper && first + k * ROWS_PER_STEP < count) words[k] = __ldg(upper + row);
    }
    load_entries(first + IN_FLIGHT * ROWS_PER_STEP);
#pragma unroll
    for (int k = 0; k < IN_FLIGHT; ++k) {
      const u32 g = u32(i32(words[k]) >> LIMB_BITS), h = words[k] & 0xffff;
#pragma unroll
      for (int j = 0; j < 4; ++j) {
        const int byte = (j + team) & 3;
        const int bin = __byte_perm(codes[k], 0, 0x4440 | byte);
        u32* cell = (own_cells + byte) + bin * (2 * COLUMNS);
        atomicAdd(cell, h_first ? h : g);
        atomicAdd(cell + (h_first ? -COLUMNS : COLUMNS), h_first ? g : h);
      }
    }
  }
}

// One sum of the table, widened. Each bin starts at another copy, which spreads the banks.
__device__ __forceinline__ i64 read_table(int bin, int is_hessian, int column) {
  const u32* cells = shared_table() + (bin * 2 + is_hessian) * COLUMNS + column;
  u32 sum = 0;
#pragma unroll
  for (int copy = 0; copy < COPIES; ++copy) sum += cells[(copy + bin) % COPIES * WIDTH];
  return is_hessian ? i64(sum) : i64(i32(sum));
}

// Adds the table to `sums` of one word, [bin][column], and clears it. The bins that a warp covers
// take their halves in different orders, which spreads the banks.
__device__ __forceinline__ void flush_packed(int height, i64* sums) {
  for (int i = threadIdx.x; i < height * WIDTH; i += blockDim.x) {
    const int bin = i / WIDTH, column = i % WIDTH, h_first = bin / COPIES % 2;
    const u32 first = read_table(bin, h_first, column), second = read_table(bin, !h_first, column);
    const u64 word = h_first ? u64(second) << 32 | first : u64(first) << 32 | second;
    if (word) atomic_add(sums + i, i64(word));
  }
  __syncthreads();
  clear_table(height);
  __syncthreads();
}

// Moves `sums` of one word into the zero table, and leaves them zero.
template <int THREADS, int IN_FLIGHT>
__device__ __forceinline__ void load_packed(int height, i64* sums) {
  for (int first = threadIdx.x; first < height * WIDTH; first += IN_FLIGHT * THREADS) {
    u64 words[IN_FLIGHT];
#pragma unroll
    for (int k = 0; k < IN_FLIGHT; ++k)
      words[k] = first + k * THREADS < height * WIDTH ? sums[first + k * THREADS] : 0;
#pragma unroll
    for (int k = 0; k < IN_FLIGHT; ++k) {
      if (!words[k]) continue;
      const int i = first + k * THREADS;
      u32* cell = shared_table() + i / WIDTH * 2 * COLUMNS + i % WIDTH;
      cell[0] = u32(words[k] >> 32), cell[COLUMNS] = u32(words[k]), sums[i] = 0;
    }
  }
  __syncthreads();
}

// Adds at most ROWS_PER_FLUSH rows of a node, from `start` on, to `sums`: [bin][g, h][column].
// The table is zero before and after. With `stays`, the only limb is instead left in the table.
template <int THREADS, int IN_FLIGHT>
__device__ __forceinline__ void add_rows(const Bins& bins, const Segments& segments, int depth,
                                         int output, int limbs, int group, int height, i64 start,
                                         int count, i64* sums, bool stays) {
  const u8* rows = bins.rows + group * bins.n_rows * WIDTH;
  const i64* entries = entries_of(segments, depth, output) + start;
  for (int limb = 0; limb < limbs; ++limb) {
    const u32* upper = limb ? upper_limbs_of(segments, limb, output) : nullptr;
    accumulate<THREADS, IN_FLIGHT>(rows, entries, count, upper);
    __syncthreads();
    if (stays) return;
    for (int i = threadIdx.x; i < height * 2 * WIDTH; i += THREADS) {
      const i64 sum = read_table(i / (2 * WIDTH), i / WIDTH % 2, i % WIDTH);
      if (sum) atomic_add(sums + i, i64(u64(sum) << (limb * LIMB_BITS)));
    }
    __syncthreads();
    clear_table(height);
    __syncthreads();
  }
}

// Builds the pooled jobs of a batch. With one block on each multiprocessor, few tables flush.
extern "C" __global__ void __launch_bounds__(BUILD_THREADS, 1)
    build_histograms(Bins bins, Layout layout, Segments segments, Trees trees, Work work,
                     Histograms histograms, i32 depth, i32 first_job, i32 end_job) {
  if (blockIdx.x == 0 && threadIdx.x == 0) work.counts->next_task = 0;  // for search_splits
  const int end_pool = min(end_job, work.counts->pools);
  if (first_job >= end_pool) return;
  clear_table(BYTE_BINS);
  __syncthreads();
  for_own_stretch(
      work.pool_starts, first_job, end_pool, layout.n_groups,
      [&](int group, int pool, i64 skipped, int count) {
        const int node = work.pool_nodes[pool], output = trees.nodes[node].output;
        const int offset = layout.offsets[group], height = layout.offsets[group + 1] - offset;
        i64* sums =
            histograms.sums + (pool - first_job) * histograms.size + i64(offset) * 2 * WIDTH;
        const Scale& scale = trees.scales[output];
        const bool is_packed = words_per_bin(trees.nodes[node], scale) == 1;
        add_rows<BUILD_THREADS, 6>(bins, segments, depth, output, scale.limbs, group, height,
                                   segments.bounds[node].start + skipped, count, sums, is_packed);
        if (is_packed) flush_packed(height, sums);
      });
}
