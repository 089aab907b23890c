// Exact TreeSHAP (see gpuboost/explain/formulas.py), the twin of backends/cpu/shap_sweep.py.
//
// Every row makes the same moves, so a warp never diverges and reads the forest by broadcast.
//
// keys: [column][row of the chunk]. sums: [output][section][slot][row of the chunk].
// A thread's stack: [level][place in the frame][thread].

constexpr i64 MISSING = -0x7fffffffffffffffLL - 1;
constexpr int LEAN = 0, WAYS = 1, REACH = 2, FIRST_MEAN = REACH + WIDTH, SWAY = FIRST_MEAN + WIDTH;

struct ShapPlan {
  const u8* splits;       // Split [split]
  const i64* thresholds;  // [split], as keys
  const i32* moves;
  const u32* sets;
  const u8* sweeps;     // Sweep [sweep]
  const i32* sections;  // [output][section + 1]
  const f64* weights;   // [sweep][point]
  const u8* points;     // Point [split of a sweep][point]
  i64 n_slots;
  i64 stack_size;  // of a thread
};

// A thread owns one row, and copies its features that the forest uses.
extern "C" __global__ void __launch_bounds__(ROW_THREADS, 2)
    shap_keys(Chunk chunk, const i32* used, i32 n_columns, i64* keys) {
  for_own_rows(chunk.n_rows, [&](i64 row) {
    for (int column = blockIdx.y; column < n_columns; column += gridDim.y) {
      const Key key = read_key(chunk, row, __ldg(used + column));
      keys[column * chunk.n_rows + row] = key.is_missing ? MISSING : key.order;
    }
  });
}

__device__ __forceinline__ bool goes_right(const Chunk& chunk, const ShapPlan& plan,
                                           const Split& split, int number, i64 key) {
  if (split.set < 0)
    return key == MISSING ? !split.missing_left : key >= __ldg(plan.thresholds + number);
  const int code = category_code(chunk, {key, key == MISSING});
  return !(__ldg(plan.sets + split.set + code / 32) >> code % 32 & 1);
}

__device__ __forceinline__ i64 pair_slot(i64 a, i64 b) {
  return (max(a, b) * (max(a, b) + 1) >> 1) + min(a, b);
}

struct Stack {
  f64* own;
  __device__ __forceinline__ f64& at(int level, int place) const {
    return own[(level * FRAME + place) * SHAP_THREADS];
  }
};

// `keys` and `sums` start at this thread's row. No other thread touches these sums, so they keep
// their order. An atomic whose result is unused only spares this one the wait for a load.
__device__ __forceinline__ void sweep_tree(const Chunk& chunk, const ShapPlan& plan, int index,
                                           const i64* keys, Stack stack, f64* sums) {
  const Split* splits = reinterpret_cast<const Split*>(plan.splits);
  const Sweep sweep = reinterpret_cast<const Sweep*>(plan.sweeps)[index];
  f64 carried[WIDTH];  // the reach on the way down, and the mean on the way up
#pragma unroll
  for (int q = 0; q < WIDTH; ++q) carried[q] = __ldg(plan.weights + i64(index) * WIDTH + q);

  for (int at = sweep.first_move; at < sweep.end_move; ++at) {
    const int move = __ldg(plan.moves + at), number = move >> KIND_BITS, kind = move & KIND_MASK;
    const Split& split = splits[number];
    const Point* points = reinterpret_cast<const Point*>(plan.points);
    points += (sweep.offset + number) * WIDTH;
    const int level = split.level;
    const f64 share = split.share;

    f64 lean;
    if (kind <= TWIG) {
      const i64 key = __ldg(keys + split.column * chunk.n_rows);
      const bool is_second = goes_right(chunk, plan, split, number, key) != bool(split.is_swapped);
      const bool is_on_way =
          split.earlier_level < 0 || stack.at(split.earlier_level, WAYS) == f64(split.earlier_side);
      lean = split_lean(f64(is_on_way && !is_second), f64(is_on_way && is_second), share);
      if (kind == DOWN) {
        stack.at(level, LEAN) = lean;
        stack.at(level, WAYS) = is_on_way ? f64(is_second) : -1.0;
      }
    } else {
      lean = stack.at(level, LEAN);
    }

    if (kind == DOWN || kind == ACROSS) {
#pragma unroll
      for (int q = 0; q < WIDTH; ++q) {
        f64 chance = first_chance(share, points[q].known, lean), slope = points[q].slope;
        stack.at(level, (kind == DOWN ? REACH : FIRST_MEAN) + q) = carried[q];
        if (kind == ACROSS) {
          chance = 1.0 - chance;
          slope = -slope;
          carried[q] = stack.at(level, REACH + q);
        }
        carried[q] *= chance;
        if (INTERACTIONS) stack.at(level, SWAY + q) = side_sway(chance, slope, lean);
      }
      continue;
    }

    f64 effects[WIDTH], total = 0.0;
#pragma unroll
    for (int q = 0; q < WIDTH; ++q) {
      f64 reach = carried[q], first = split.first_value, second = split.second_value;
      if (kind != TWIG) {
        reach = stack.at(level, REACH + q);
        first = kind == UP_TWO ? stack.at(level, FIRST_MEAN + q) : carried[q];
        second = kind == UP_TWO ? carried[q] : second;
      }
      carried[q] = split_mean(first_chance(share, points[q].known, lean), first, second);
      effects[q] = split_effect(reach, points[q].slope, first, second);
      total += effects[q];
    }
    const int column = split.column;
    const i64 slot = INTERACTIONS ? pair_slot(column, column) : column;
    atomicAdd(sums + slot * chunk.n_rows, total * lean);

    for (int above = split.parent; INTERACTIONS && above >= 0; above = splits[above].parent) {
      if (splits[above].column == column) continue;
      total = 0.0;
#pragma unroll
      for (int q = 0; q < WIDTH; ++q) total += effects[q] * stack.at(splits[above].level, SWAY + q);
      atomicAdd(sums + pair_slot(column, splits[above].column) * chunk.n_rows, total * lean);
    }
  }
}

// A thread owns one row of one section at a time, and a block strides over (section, tile of
// rows). The stacks are in shared memory, unless the trees are too deep and `stacks` is given.
extern "C" __global__ void __launch_bounds__(SHAP_THREADS, 4)
    shap_sweeps(Chunk chunk, ShapPlan plan, i32 n_outputs, i32 n_sections, const i64* keys,
                f64* stacks, f64* sums) {
  extern __shared__ f64 shared_stacks[];
  f64* block_stacks =
      IN_SHARED ? shared_stacks : stacks + blockIdx.x * plan.stack_size * blockDim.x;
  const i64 n_tiles = (chunk.n_rows + SHAP_THREADS - 1) / SHAP_THREADS;
  for (i64 task = blockIdx.x; task < n_tiles * n_outputs * n_sections; task += gridDim.x) {
    const i64 section = task / n_tiles, row = task % n_tiles * SHAP_THREADS + threadIdx.x;
    if (row >= chunk.n_rows) continue;
    const i32* starts = plan.sections + section + section / n_sections;
    f64* own_sums = sums + section * plan.n_slots * chunk.n_rows + row;
    for (int sweep = __ldg(starts); sweep < __ldg(starts + 1); ++sweep)
      sweep_tree(chunk, plan, sweep, keys + row, {block_stacks + threadIdx.x}, own_sums);
  }
}

// A thread owns one row, and adds up the sections of one (output, column) at a time.
// result: [row][output][feature + 1], with the last axis twice for interactions. It starts as
// zeros.
extern "C" __global__ void __launch_bounds__(ROW_THREADS, 2)
    shap_results(i64 n_rows, i32 n_outputs, i32 n_sections, i64 n_slots, const i32* used,
                 i32 n_columns, i64 side, const f64* sums, const f64* biases, f64* result) {
  const i64 size = INTERACTIONS ? side * side : side;
  for_own_rows(n_rows, [&](i64 row) {
    for (i64 task = blockIdx.y; task < i64(n_outputs) * n_columns; task += gridDim.y) {
      const i64 output = task / n_columns, i = task % n_columns;
      const auto add_sections = [&](i64 slot) {
        f64 total = 0.0;
        for (int section = 0; section < n_sections; ++section)
          total += sums[((output * n_sections + section) * n_slots + slot) * n_rows + row];
        return total;
      };
      f64* square = result + (row * n_outputs + output) * size;
      f64* line = square + (INTERACTIONS ? used[i] * side : 0);
      f64 shared = 0.0;
      for (int j = 0; INTERACTIONS && j < n_columns; ++j)
        if (j != i) shared += line[used[j]] = add_sections(pair_slot(i, j));
      line[used[i]] = add_sections(INTERACTIONS ? pair_slot(i, i) : i) - shared;
      if (i == 0) square[size - 1] = biases[row * n_outputs + output];
    }
  });
}
