// Margins and gradients. `Targets` and `read_gradient` are printed from the objective.
//
// Neighbouring threads own neighbouring rows, and blockIdx.y is the output. Gradients are computed
// twice, to measure and to quantise them, which moves fewer bytes than storing them would.
//
// margins: [output][row].
// magnitudes: [output][g, h][PROBES + 1], with the largest after the probes; zero between steps.

// Adds the row's leaf in the latest tree to its margin. Where the table has row-major codes of all
// features, they cost one sector a row on narrow data, while columns cost one a level.
__device__ __forceinline__ void add_leaf(const Bins& bins, const Ragged& ragged, const Trees& trees,
                                         f64* margins, int output, i64 row) {
  f64& margin = margins[output * bins.n_rows + row];
  const f64 before = margin;
  int at = output;
  for (Branch branch = trees.branches[at]; branch.left != NONE; branch = trees.branches[at]) {
    const int code = branch.home < 0
                         ? ragged_code(bins, ragged, ~branch.home, row)
                         : byte_codes(bins, branch.home, bins.rows != nullptr)[u32(row)];
    at = branch.left + !takes_left(code, branch, trees);
  }
  margin = before + trees.nodes[at].value;
}

// Here a thread takes several outputs of its row, which share the row's codes in L1.
extern "C" __global__ void __launch_bounds__(ROW_THREADS, ROW_BLOCKS)
    add_leaves(Bins bins, Ragged ragged, Trees trees, f64* margins, i32 n_outputs) {
  for_own_rows(bins.n_rows, [&](i64 row) {
#pragma unroll 1
    for (int output = blockIdx.y; output < n_outputs; output += gridDim.y)
      add_leaf(bins, ragged, trees, margins, output, row);
  });
}

// With `adds_leaves`, this does the work of add_leaves on the way.
extern "C" __global__ void __launch_bounds__(ROW_THREADS, ROW_BLOCKS)
    measure_gradients(Bins bins, Ragged ragged, Trees trees, f64* margins, i32 adds_leaves,
                      Targets targets, i64* magnitudes, Settings settings) {
  i64* of_g = magnitudes + i64(blockIdx.y) * 2 * (PROBES + 1);
  i64* of_h = of_g + PROBES + 1;
  i64 largest_g = 0, largest_h = 0;
  for_own_rows(bins.n_rows, [&](i64 row) {
    if (adds_leaves) add_leaf(bins, ragged, trees, margins, blockIdx.y, row);
    const Gradient pair = read_gradient(targets, blockIdx.y, row);
    largest_g = max(largest_g, magnitude(pair.g));
    largest_h = max(largest_h, magnitude(pair.h));
    const i64 probe = (settings.first_row + row) >> settings.probe_shift;
    if (probe_row(probe, settings) == settings.first_row + row) {
      of_g[probe] = magnitude(pair.g);
      of_h[probe] = magnitude(pair.h);
    }
  });
  block_raise(of_g + PROBES, largest_g);
  block_raise(of_h + PROBES, largest_h);
}

// A block owns one output, and a thread one probe. Every thread works out the same scale.
extern "C" __global__ void __launch_bounds__(PROBES)
    choose_scales(i64* magnitudes, Segments segments, Trees trees, Settings settings, i64 step,
                  f64 learning_rate) {
  const int output = blockIdx.x;
  i64* of_g = magnitudes + i64(output) * 2 * (PROBES + 1);
  i64* of_h = of_g + PROBES + 1;
  const i64 g = of_g[threadIdx.x], h = of_h[threadIdx.x];
  const i64 largest_g = of_g[PROBES], largest_h = of_h[PROBES];

  Scale scale{};
  if (settings.gradient_based || settings.random_strength > 0.0) {
    const bool both = g && h;
    const i64 g_logs = block_sum(both ? probe_logarithm(g) : 0);
    const i64 h_logs = block_sum(both ? probe_logarithm(h) : 0);
    start_scale(scale, g_logs, h_logs, block_sum(both), settings);
  }
  if (settings.gradient_based) {
    const i64 count = block_sum(g || h);
#pragma unroll 1
    for (int i = 0; i < THRESHOLD_STEPS; ++i)
      refine_threshold(scale, block_sum(g || h ? probe_chance(g, h, scale) : 0), count, settings);
  }

  const auto elect = [&](i64 probe, i64 largest, bool is_hessian) {
    const i64 wanted = limbs_wanted(probe, largest, is_hessian, settings);
    // Three counts of 16 bits share one sum.
    const i64 votes = block_sum(i64(wanted >= 1) | i64(wanted >= 2) << 16 | i64(wanted >= 3) << 32);
    return limbs_elected(votes & 0xffff, votes >> 16 & 0xffff, votes >> 32, is_hessian);
  };
  const i64 g_limbs = elect(g, largest_g, false), h_limbs = elect(h, largest_h, true);
  of_g[threadIdx.x] = of_h[threadIdx.x] = 0;
  if (threadIdx.x < 3) segments.roots[output * 3 + threadIdx.x] = 0;
  if (threadIdx.x == 0) {
    set_scale(scale, largest_g, largest_h, max(g_limbs, h_limbs), step, output, learning_rate,
              settings);
    trees.scales[output] = scale;
    of_g[PROBES] = of_h[PROBES] = segments.moved[output] = 0;
  }
}

// Writes the roots' entries and adds up their sums. Sampled rows close up: the block reserves room
// for each stretch of them with one atomic.
extern "C" __global__ void __launch_bounds__(ROW_THREADS, ROW_BLOCKS)
    quantise_gradients(Targets targets, Segments segments, Trees trees, Settings settings) {
  __shared__ i64 reserved;
  const int output = blockIdx.y;
  const Scale& scale = trees.scales[output];
  const bool samples = settings.subsample < 1.0;
  i64* entries = entries_of(segments, 0, output);
  i64 g_total = 0, h_total = 0, n_kept = 0;
  for (i64 first = i64(blockIdx.x) * ROW_THREADS; first < segments.n_rows;
       first += i64(gridDim.x) * ROW_THREADS) {
    const i64 row = min(first + threadIdx.x, segments.n_rows - 1);
    bool is_kept = row == first + threadIdx.x;
    Gradient pair = read_gradient(targets, output, row);
    i64 place = row;
    if (samples) {
      const auto [is_sampled, g, h] =
          sample_row(pair.g, pair.h, scale, settings.first_row + row, settings);
      is_kept &= is_sampled, pair = Gradient{g, h};
      i64 count;
      place = block_prefix_sum(is_kept, count);
      if (threadIdx.x == 0) reserved = atomic_add(segments.moved + output, count);
      __syncthreads();
      place += reserved;
    }
    if (!is_kept) continue;
    const auto [g_steps, h_steps] = quantise(pair.g, pair.h, scale, settings.first_row + row);
    entries[place] = i64(u64(limb_word(g_steps, h_steps, 0)) << 32 | u64(row));
#pragma unroll 1
    for (int limb = 1; limb < scale.limbs; ++limb)
      upper_limbs_of(segments, limb, output)[row] = u32(limb_word(g_steps, h_steps, limb));
    g_total += g_steps, h_total += h_steps, ++n_kept;
  }
  g_total = block_sum(g_total), h_total = block_sum(h_total), n_kept = block_sum(n_kept);
  if (threadIdx.x == 0) {
    atomic_add(segments.roots + output * 3, g_total);
    atomic_add(segments.roots + output * 3 + 1, h_total);
    atomic_add(segments.roots + output * 3 + 2, n_kept);
    if (!samples) atomic_add(segments.moved + output, n_kept);
  }
}
