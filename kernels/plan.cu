// Decides which of a level's histograms are built, subtracted, pooled and kept.
//
// One block. A thread owns one node, and prefix sums number the jobs, pools and slots.

extern "C" __global__ void __launch_bounds__(NODE_THREADS, 1)
    plan_histograms(Trees trees, Segments segments, Work work, i32 depth, i64 keep_rows,
                    i32 n_slots, i64 pool_rows, Settings settings) {
  if (threadIdx.x == 0) enter_level(*trees.level, depth, segments.n_outputs);
  __syncthreads();
  const int first = trees.level->first, end = trees.level->children;
  int jobs = 0, pools = 0, slots = 0;
  i64 built_rows = 0, pooled_rows = 0;
  for (int base = first; base < end; base += blockDim.x) {
    const int index = base + threadIdx.x;
    bool splits = false, built = false;
    int sibling = NONE;
    Segment segment{0, 0};
    i64 rows = 0;
    int words = 0;
    if (index < end) {
      Node& node = trees.nodes[index];
      if (depth == 0) {
        const i64* sums = segments.roots + i64(index) * 3;
        start_root(node, index, sums[0], sums[1], sums[2], trees.scales[index]);
        segment.end = i32(segments.moved[index]);
        splits = built = can_split(node.rows, node.h, trees.scales[index]);
      } else {
        const Node& parent = trees.nodes[node.parent];
        const int in_level = node.parent - trees.level->parents;
        const bool is_left = index == parent.left;
        const auto [can, is_built, subtracts] = plan_child(
            node, is_left, parent, segments.left_rows[in_level], trees.scales[node.output]);
        splits = can, built = is_built;
        if (subtracts) sibling = is_left ? index + 1 : index - 1;
        segment = segments.bounds[node.parent];
        const i32 middle = segment.start + i32(segments.moved[in_level] & 0xffffffff);
        if (is_left) segment.end = middle;
        else segment.start = middle;
      }
      segments.bounds[index] = segment;
      rows = node.rows, words = words_per_bin(node, trees.scales[node.output]);
    }
    const bool pooled = built && rows > pool_rows, keeps = splits && rows >= keep_rows * words;
    const int own_rows = segment.end - segment.start;

    i64 totals, all_built, all_pooled;  // three counts of 16 bits share one sum
    const i64 before =
        block_prefix_sum(i64(built) | i64(pooled) << 16 | i64(keeps * words) << 32, totals);
    const i64 built_before = block_prefix_sum(built ? own_rows : 0, all_built);
    const i64 pooled_before = block_prefix_sum(pooled ? own_rows : 0, all_pooled);
    const int pool = pools + int(before >> 16 & 0xffff), slot = slots + int(before >> 32);
    if (built) {
      const int job = jobs + int(before & 0xffff);
      work.jobs[job] = Job{index, sibling, pooled ? pool : NONE};
      work.job_starts[job] = built_rows + built_before;
    }
    if (pooled) {
      work.pool_nodes[pool] = index;
      work.pool_starts[pool] = pooled_rows + pooled_before;
    }
    if (keeps && slot + words <= n_slots && depth + 1 < settings.max_depth)
      trees.nodes[index].slot = slot;
    jobs += int(totals & 0xffff);
    pools += int(totals >> 16 & 0xffff);
    slots += int(totals >> 32);
    built_rows += all_built;
    pooled_rows += all_pooled;
  }
  if (threadIdx.x == 0) {
    work.job_starts[jobs] = built_rows;
    work.pool_starts[pools] = pooled_rows;
    work.counts->jobs = jobs;
    work.counts->pools = pools;
  }
}
