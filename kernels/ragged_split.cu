// Finds each node's best split on the ragged features, and zeroes their histograms.
//
// A block owns one job and one run of features at a time. In a numeric run a warp owns a feature,
// and scans 32 of its bins at a time by shuffles. A categorical run is one feature, whose
// categories the whole block sorts.

constexpr int RUN_WARPS = ROW_THREADS / WARP;

__device__ __forceinline__ Pair read_pair(const i64* sums, i64 bin) {
  return {sums[2 * bin], sums[2 * bin + 1]};
}

__device__ __forceinline__ void write_pair(i64* sums, i64 bin, Pair pair) {
  sums[2 * bin] = pair.g, sums[2 * bin + 1] = pair.h;
}

// The built node of a job, or its sibling.
struct Subject {
  Kept<1> parent;  // the histogram to subtract from, for the sibling
  Kept<1> kept;    // where its own goes
};

// Gives the bin of 0 the rest of the built node, for each feature of a sparse run.
__device__ __forceinline__ void add_absent(const Ragged& ragged, Segment run, const Node& built,
                                           i64* sums) {
  const int lane = threadIdx.x % WARP;
  for (int position = run.start + threadIdx.x / WARP; position < run.end; position += RUN_WARPS) {
    const i64 offset = ragged.offsets[position];
    Pair stored{0, 0};
    for (i64 bin = offset + lane; bin < ragged.offsets[position + 1]; bin += WARP)
      stored = stored + read_pair(sums, bin);
    stored = {warp_scan(stored.g), warp_scan(stored.h)};
    __syncwarp();
    const i64 zero = offset + ragged.zero_codes[position];
    if (lane == WARP - 1)
      write_pair(sums, zero, read_pair(sums, zero) + Pair{built.g, built.h} - stored);
  }
  __syncthreads();
}

template <class MayUse>
__device__ __forceinline__ void search_numbers(const Ragged& ragged, Segment run, const i64* sums,
                                               const Subject& subject, const Node& node,
                                               const Scale& scale, const Rules& rules,
                                               MayUse is_open, Candidate& result) {
  const int lane = threadIdx.x % WARP;
  Candidate best{};
  Pair best_below{0, 0}, best_missing{0, 0};
  for (int position = run.start + threadIdx.x / WARP; position < run.end; position += RUN_WARPS) {
    const int feature = ragged.features[position];
    const i64 offset = ragged.offsets[position];
    const int n_bins = int(ragged.offsets[position + 1] - offset);
    const int last = is_open(feature) ? n_bins - 1 : 0;
    if (!last && !subject.kept.start) continue;
    const auto of_node = [&](Pair built, int bin) {
      return subject.parent.start ? subject.parent[offset + bin] - built : built;
    };
    const Judge judge{node, scale, of_node(read_pair(sums, offset), 0), rules.directions[feature]};
    Pair carry{0, 0};
    for (int bin = lane; bin - lane < n_bins; bin += WARP) {
      const Pair own = bin < n_bins ? read_pair(sums, offset + bin) : Pair{0, 0};
      const Pair running = carry + Pair{warp_scan(own.g), warp_scan(own.h)};
      carry = {__shfl_sync(ALL_LANES, running.g, WARP - 1),
               __shfl_sync(ALL_LANES, running.h, WARP - 1)};
      if (bin >= n_bins) continue;
      const Pair below = of_node(running, bin);
      if (subject.kept.start) subject.kept.write(offset + bin, below);
      const f64 score = bin < last ? judge.score(below, feature, bin + 1) : 0.0;
      if (score > best.score) {  // this thread meets its features and bins in rising order
        best.score = score, best.feature = feature, best.bin = bin + 1;
        best_below = below, best_missing = judge.missing;
      }
    }
  }
  if (block_winner(best, result))
    Judge{node, scale, best_missing, rules.directions[best.feature]}.write(result, best,
                                                                           best_below);
}

// A bitonic sort. The places from `count` up to a power of two are filled with the largest key.
__device__ __forceinline__ void block_sort(i64* keys, int count) {
  int size = 1;
  while (size < count) size *= 2;
  for (int i = count + threadIdx.x; i < size; i += ROW_THREADS) keys[i] = 0x7fffffffffffffffLL;
  __syncthreads();
  for (int run = 2; run <= size; run *= 2) {
    for (int distance = run / 2; distance > 0; distance /= 2) {
      for (int i = threadIdx.x; i < size / 2; i += ROW_THREADS) {
        const int low = 2 * i - (i & (distance - 1)), high = low + distance;
        const i64 a = keys[low], b = keys[high];
        if ((a > b) == ((low & run) == 0)) keys[low] = b, keys[high] = a;
      }
      __syncthreads();
    }
  }
}

// Tries each category against the rest, and then sets from either end of their sorted order. As on
// the CPU, a candidate's bin is 1 + its code, or 1 + n_bins + 2 * (size of the set - 1) + end.
__device__ __forceinline__ void search_categories(int feature, i64 offset, int n_bins,
                                                  const i64* sums, const Subject& subject,
                                                  const Node& node, const Scale& scale,
                                                  const Settings& settings, bool is_open, int set,
                                                  u32* words, Candidate& result) {
  __shared__ i64 keys[MAX_BINS];
  __shared__ u32 members[MAX_BINS / 32];
  __shared__ int n_keys;
  __shared__ int winner;
  const auto sums_of = [&](int code) {
    const Pair built = read_pair(sums, offset + code);
    return subject.parent.start ? subject.parent[offset + code] - built : built;
  };
  const Judge judge{node, scale, sums_of(0), 0};
  Candidate best{0.0, 0, 0, feature, 0, 0, NONE};
  const auto consider = [&](Pair below, int bin) {
    const f64 score = judge.score(below, feature, bin);
    if (outranks(score, feature, bin, best))
      best = {score, below.g, below.h, feature, bin, 0, NONE};
  };

  if (threadIdx.x == 0) n_keys = 0, winner = NONE;
  for (int word = threadIdx.x; word < settings.set_words; word += ROW_THREADS) members[word] = 0;
  __syncthreads();
  for (int code = threadIdx.x; code < n_bins; code += ROW_THREADS) {
    const Pair own = sums_of(code);
    if (subject.kept.start) subject.kept.write(offset + code, own);
    if (!is_open) continue;
    consider(code ? own + judge.missing : own, code + 1);
    if (code && n_bins - 1 >= settings.max_cat_to_onehot && joins_sets(own.h, scale))
      keys[atomicAdd(&n_keys, 1)] = category_key(own.g, own.h, code, scale);
  }
  __syncthreads();
  const int count = n_keys, largest_set = min(count, settings.max_cat_threshold);
  block_sort(keys, count);
  const auto code_at = [&](int i, int end) {
    return int(keys[end ? count - 1 - i : i] & (MAX_BINS - 1));
  };

#pragma unroll 1
  for (int end = 0; end < 2; ++end) {
    Pair carry = judge.missing;
    for (int i = threadIdx.x; i - int(threadIdx.x) < largest_set; i += ROW_THREADS) {
      const Pair own = i < largest_set ? sums_of(code_at(i, end)) : Pair{0, 0};
      Pair total;
      const i64 g_before = block_prefix_sum(own.g, total.g),
                h_before = block_prefix_sum(own.h, total.h);
      if (i < largest_set)
        consider(carry + Pair{g_before, h_before} + own, 1 + n_bins + 2 * i + end);
      carry = carry + total;
    }
  }

  if (block_winner(best, result)) {
    judge.write(result, best, Pair{best.g_left, best.h_left});
    result.set = set;
    winner = best.bin - 1;
    members[0] = result.missing_left;
    if (0 < winner && winner < n_bins) members[winner / 32] |= 1u << winner % 32;
  }
  __syncthreads();
  for (int i = threadIdx.x; 2 * i <= winner - n_bins; i += ROW_THREADS) {
    const int code = code_at(i, (winner - n_bins) % 2);
    atomicAdd(members + code / 32, 1u << code % 32);  // each bit is added once
  }
  __syncthreads();
  for (int word = threadIdx.x; word < settings.set_words; word += ROW_THREADS)
    words[word] = members[word];
}

extern "C" __global__ void __launch_bounds__(ROW_THREADS, BOUNDED || NOISY ? 1 : 2)
    search_ragged(Ragged ragged, Trees trees, Work work, Histograms histograms, i32 depth,
                  i32 first_job, i32 end_job, Rules rules, Candidates candidates,
                  Settings settings) {
  const i64 n_jobs = min(end_job, work.counts->jobs) - first_job;
  const auto kept_of = [&](const Node& node, int level) -> Kept<1> {
    if (node.slot == NONE) return {};
    return {histograms.kept + slot_start(histograms, level, node.slot),
            words_per_bin(node, trees.scales[node.output])};
  };
  for (i64 task = blockIdx.x; task < n_jobs * ragged.n_runs; task += gridDim.x) {
    const int number = int(task % ragged.n_runs), in_batch = int(task / ragged.n_runs);
    const Job job = work.jobs[first_job + in_batch];
    const Segment run = ragged.runs[number];
    i64* sums = histograms.sums + in_batch * histograms.size;
    const Scale& scale = trees.scales[trees.nodes[job.node].output];
    if (ragged.zero_codes) add_absent(ragged, run, trees.nodes[job.node], sums);

#pragma unroll 1
    for (int is_sibling = 0; is_sibling <= (job.sibling != NONE); ++is_sibling) {
      const int index = is_sibling ? job.sibling : job.node;
      const Node& node = trees.nodes[index];
      if (!can_split(node.rows, node.h, scale)) continue;
      const Subject subject{is_sibling ? kept_of(trees.nodes[node.parent], depth + 1) : Kept<1>{},
                            kept_of(node, depth)};
      const auto is_open = [&](int feature) {
        return may_use(feature, index, depth, trees, rules, settings);
      };
      const i64 place = i64(number) * candidates.level_size + (index - trees.level->first);
      Candidate& result =
          candidates.splits[i64(candidates.n_groups) * candidates.level_size + place];
      if (number < ragged.n_categorical) {
        const int feature = ragged.features[run.start];
        const i64 offset = ragged.offsets[run.start];
        search_categories(feature, offset, int(ragged.offsets[run.end] - offset), sums, subject,
                          node, scale, settings, is_open(feature), number,
                          candidates.sets + place * settings.set_words, result);
      } else {
        search_numbers(ragged, run, sums, subject, node, scale, rules, is_open, result);
      }
      __syncthreads();
    }
    for (i64 i = 2 * ragged.offsets[run.start] + threadIdx.x; i < 2 * ragged.offsets[run.end];
         i += ROW_THREADS)
      sums[i] = 0;
  }
}
