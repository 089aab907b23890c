// Finds each node's best split on the byte features, from prefix sums of its histogram.
//
// A block owns one job in one group at a time. A lane is a feature and a warp is a range of bins:
// each thread sums its range, the ranges' sums become carries, and each thread walks its range
// again to score it. Lanes along the bins would all read one bank.
//
// A job that is not pooled is built here and scanned where it lies, in shared memory, and a pool
// that fits is moved there. Prefix sums commute with subtraction, so the sibling's are the parent's
// kept ones minus the built node's.

constexpr int RANGES = SEARCH_THREADS / WARP;

// One thread's bins, [first, end), of one column of a built histogram.
struct Range {
  const i64* sums;  // the group's 64-bit sums, or null while they are in the shared table
  int column, first, end;

  __device__ __forceinline__ Pair operator[](int bin) const {
    if (sums) return {sums[bin * 2 * WIDTH + column], sums[(bin * 2 + 1) * WIDTH + column]};
    return {read_table(bin, 0, column), read_table(bin, 1, column)};
  }
};

// One group of a kept histogram. It has an index, because the compiler would not know that a
// pointer read from shared memory points to global memory.
struct Place {
  i64 start;  // NONE if there is none
  int words;

  __device__ __forceinline__ Kept<WIDTH> in(i64* all_kept, int column) const {
    return {start == NONE ? nullptr : all_kept + start + column, words};
  }
};

// A node to score in the block's group.
struct Search {
  Node node;
  Place parent;  // if the node is the sibling: the kept prefix sums to subtract from
  Place kept;    // where its own prefix sums go
  int index;     // NONE if there is nothing to score
};

// A job in one group. One thread looks it up and all read it from shared memory as they go,
// which leaves the registers to the inner loops.
struct Task {
  i64 sums;
  Search searches[2];  // the built node and its sibling
  Scale scale;
  Segment segment;
  int output, group, height;
  bool is_pooled;
};

// The block's shared memory besides the table.
struct Board {
  i64 range_sums[RANGES][2][WIDTH];  // after `scan_ranges`, the sums before each range
  Task task;

  __device__ __forceinline__ Pair before(int range, int column) const {
    return {range_sums[range][0][column], range_sums[range][1][column]};
  }
};

__device__ __forceinline__ void scan_ranges(const Range& range, Board& board) {
  if (threadIdx.x % WARP < WIDTH) {
    Pair sum{0, 0};
#pragma unroll 4
    for (int bin = range.first; bin < range.end; ++bin) sum = sum + range[bin];
    board.range_sums[threadIdx.x / WARP][0][range.column] = sum.g;
    board.range_sums[threadIdx.x / WARP][1][range.column] = sum.h;
  }
  __syncthreads();
  if (threadIdx.x < 2 * WIDTH) {
    i64 carry = 0;
#pragma unroll
    for (int i = 0; i < RANGES; ++i) {
      i64& sum = board.range_sums[i][threadIdx.x / WIDTH][threadIdx.x % WIDTH];
      const i64 own = sum;
      sum = carry;
      carry += own;
    }
  }
  __syncthreads();
}

// Scores one node's splits on this thread's feature below bin `last`, and writes the block's best.
__device__ __forceinline__ void search_node(const Range& range, const Search& search, int feature,
                                            int last, int direction, i64* all_kept,
                                            const Board& board, Candidate& result) {
  const int warp = threadIdx.x / WARP, column = range.column;
  const Kept<WIDTH> parent = search.parent.in(all_kept, column);
  const auto of_node = [&](Pair built, int bin) {
    return parent.start ? parent[bin] - built : built;
  };
  const Judge judge{search.node, board.task.scale, of_node(range[0], 0), direction};

  Candidate best{};
  Pair running = board.before(warp, column), of_parent{0, 0};
  if (parent.start && range.first < range.end) of_parent = parent[range.first];
#pragma unroll 1
  for (int bin = range.first; bin < range.end; ++bin) {
    running = running + range[bin];
    const Pair below = parent.start ? of_parent - running : running;
    if (parent.start && bin + 1 < range.end) of_parent = parent[bin + 1];
    if (search.kept.start != NONE) search.kept.in(all_kept, column).write(bin, below);
    if (bin >= last) continue;
    const f64 score = judge.score(below, feature, bin + 1);
    if (score > best.score) best.score = score, best.bin = bin + 1;
  }

  best.feature = feature;
  if (block_winner(best, result)) {
    // Only the winner needs its sums, so it adds them up again instead of all threads keeping them.
    Pair below = board.before(warp, column);
#pragma unroll 2
    for (int bin = range.first; bin < best.bin; ++bin) below = below + range[bin];
    judge.write(result, best, of_node(below, best.bin - 1));
  }
}

// Blocks claim tasks as they come free, group by group, so that a group's bins stay in L2 while
// all the nodes read them.
extern "C" __global__ void __launch_bounds__(SEARCH_THREADS, SEARCH_BLOCKS)
    search_splits(Bins bins, Layout layout, Segments segments, Trees trees, Work work,
                  Histograms histograms, i32 depth, i32 first_job, i32 end_job, Rules rules,
                  Candidates candidates, Settings settings) {
  __shared__ Board board;
  Task& task = board.task;

  const auto look_up = [&](int number) {
    const int n_jobs = min(end_job, work.counts->jobs) - first_job;
    task.group = n_jobs > 0 ? number / n_jobs : layout.n_groups;
    if (task.group >= layout.n_groups) return;
    const Job job = work.jobs[first_job + number % n_jobs];
    const i64 offset = layout.offsets[task.group];
    const auto place_of = [&](const Node& node, int level) -> Place {
      if (node.slot == NONE) return {NONE, 0};
      const int words = words_per_bin(node, task.scale);
      return {slot_start(histograms, level, node.slot) + offset * words * WIDTH, words};
    };
    task.output = trees.nodes[job.node].output;
    task.scale = trees.scales[task.output];
    task.segment = segments.bounds[job.node];
    task.height = layout.offsets[task.group + 1] - int(offset);
    task.is_pooled = job.pool != NONE;
    task.sums = task.is_pooled ? (job.pool - first_job) * histograms.size + offset * 2 * WIDTH
                               : histograms.n_pools * histograms.size +
                                     i64(blockIdx.x) * layout.offsets[1] * 2 * WIDTH;
#pragma unroll 1
    for (int is_sibling = 0; is_sibling < 2; ++is_sibling) {
      Search& search = task.searches[is_sibling];
      search.index = is_sibling ? job.sibling : job.node;
      if (search.index == NONE) continue;
      search.node = trees.nodes[search.index];
      search.parent =
          is_sibling ? place_of(trees.nodes[search.node.parent], depth + 1) : Place{NONE, 0};
      search.kept = place_of(search.node, depth);
      if (!can_split(search.node.rows, search.node.h, task.scale)) search.index = NONE;
    }
  };

  if (threadIdx.x == 0) look_up(blockIdx.x);
  clear_table(BYTE_BINS);
  __syncthreads();
  while (task.group < layout.n_groups) {
    const bool in_table = words_per_bin(task.searches[0].node, task.scale) == 1;
    if (!task.is_pooled)
      add_rows<SEARCH_THREADS, 8>(bins, segments, depth, task.output, task.scale.limbs, task.group,
                                  task.height, task.segment.start,
                                  task.segment.end - task.segment.start,
                                  histograms.sums + task.sums, in_table);
    else if (in_table) load_packed<SEARCH_THREADS, 8>(task.height, histograms.sums + task.sums);

    const int lane = threadIdx.x % WARP, span = (task.height + RANGES - 1) / RANGES;
    const int first = min(int(threadIdx.x / WARP) * span, task.height);
    const int end = lane < WIDTH ? min(first + span, task.height) : first;
    const Range range{in_table ? nullptr : histograms.sums + task.sums, lane % WIDTH, first, end};
    scan_ranges(range, board);
#pragma unroll 1
    for (const Search& search : task.searches) {
      if (search.index == NONE) continue;
      const int position = task.group * WIDTH + range.column, feature = layout.features[position];
      const bool is_open = may_use(feature, search.index, depth, trees, rules, settings);
      const i64 in_level = search.index - trees.level->first;
      search_node(range, search, feature, is_open ? layout.n_bins[position] - 1 : 0,
                  BOUNDED && is_open ? rules.directions[feature] : 0, histograms.kept, board,
                  candidates.splits[i64(task.group) * candidates.level_size + in_level]);
    }

    const int height = task.height;
    i64* sums = histograms.sums + task.sums;
    __syncthreads();
    if (threadIdx.x == 0) look_up(gridDim.x + atomicAdd(&work.counts->next_task, 1));
    if (in_table) clear_table(height);
    else
      for (int i = threadIdx.x; i < height * 2 * WIDTH; i += SEARCH_THREADS) sums[i] = 0;
    __syncthreads();
  }
}
