// Walks a chunk of rows down a compact forest (see gpuboost/model/compact.py).
//
// A thread owns one row. It descends several trees at once, so that their loads overlap. If they
// fit, its keys lie in shared memory as [slot][thread], where no choice of slots can conflict and
// no barrier is needed. Otherwise each step reads the chunk. The warps of a large block pass
// through the trees together, so that one warp's miss in L1 serves them all.
//
// TreeNode, SlotKey, KEYS_ARE_SHARED and HAS_SETS are printed before this file.

constexpr int TREES_IN_FLIGHT = 4;

struct Compact {
  const i32* slots;      // [slot]: feature << 2 | kind
  const Outline* trees;  // [tree]
  const u8* nodes;       // TreeNode [node]
  const f64* values;     // [node]
  const u32* sets;       // [word]
  i32 n_slots;
  i32 n_trees;
};

__device__ __forceinline__ SlotKey read_slot(Chunk chunk, i64 row, int reading) {
  constexpr SlotKey HIGHEST = ~SlotKey(0);
  chunk.is_float64 = sizeof(SlotKey) == 8;  // as it is, but now the compiler knows
  const Key key = read_key(chunk, row, reading >> 2);
  if (HAS_SETS && (reading & 3) == CATEGORY) return category_code(chunk, key);
  if (key.is_missing) return (reading & 3) == MISSING_LEFT ? SlotKey(CODES) : HIGHEST - 1;
  return SlotKey(key.order) + (HIGHEST / 2 + 1);
}

// Returns a function from a slot to this row's key.
__device__ __forceinline__ auto prepare_keys(const Chunk& chunk, const Compact& forest, i64 row) {
  extern __shared__ SlotKey shared_keys[];
  SlotKey* const own = shared_keys + threadIdx.x;
  if (KEYS_ARE_SHARED)
    for (int slot = 0; slot < forest.n_slots; ++slot)
      own[slot * blockDim.x] = read_slot(chunk, row, __ldg(forest.slots + slot));
  return [&chunk, &forest, row, own](u32 slot) {
    return KEYS_ARE_SHARED ? own[slot * blockDim.x]
                           : read_slot(chunk, row, __ldg(forest.slots + slot));
  };
}

// Copying a struct would load its fields apart, however it is aligned.
__device__ __forceinline__ TreeNode load_node(const TreeNode* address) {
  TreeNode node;
  if constexpr (sizeof(TreeNode) == sizeof(u64)) {
    const u64 bits = __ldg(reinterpret_cast<const u64*>(address));
    memcpy(&node, &bits, sizeof(node));
  } else {
    const ulonglong2 bits = __ldg(reinterpret_cast<const ulonglong2*>(address));
    memcpy(&node, &bits, sizeof(node));
  }
  return node;
}

__device__ __forceinline__ u32 child(const TreeNode& node, SlotKey key, const u32* sets) {
  bool is_right = key >= SlotKey(node.threshold);
  if (HAS_SETS && key < SlotKey(CODES))
    is_right = !(__ldg(sets + node.threshold + u32(key) / 32) >> u32(key) % 32 & 1);
  return u32(node.left) + is_right;
}

// Calls `visit(tree, root, leaf)` for the trees `first`, `first + stride` and so on, in order.
template <class Keys, class Visit>
__device__ __forceinline__ void for_each_leaf(const Compact& forest, Keys key_of, int first,
                                              int stride, Visit visit) {
  const TreeNode* const nodes = reinterpret_cast<const TreeNode*>(forest.nodes);
#pragma unroll 1
  for (; first < forest.n_trees; first += TREES_IN_FLIGHT * stride) {
    u32 roots[TREES_IN_FLIGHT], at[TREES_IN_FLIGHT];
    int depth = 0;
#pragma unroll
    for (int j = 0; j < TREES_IN_FLIGHT; ++j) {
      const Outline tree = forest.trees[min(first + j * stride, forest.n_trees - 1)];
      roots[j] = u32(tree.root), at[j] = 0, depth = max(depth, tree.depth);
    }
#pragma unroll 1
    for (u32 moved = 1; depth > 0 && moved; --depth) {  // in lopsided trees, rows arrive early
      TreeNode reached[TREES_IN_FLIGHT];
      SlotKey keys[TREES_IN_FLIGHT];
#pragma unroll
      for (int j = 0; j < TREES_IN_FLIGHT; ++j) reached[j] = load_node(nodes + (roots[j] + at[j]));
#pragma unroll
      for (int j = 0; j < TREES_IN_FLIGHT; ++j) keys[j] = key_of(reached[j].slot);
      moved = 0;
#pragma unroll
      for (int j = 0; j < TREES_IN_FLIGHT; ++j) {
        moved |= reached[j].left ^ at[j];
        at[j] = child(reached[j], keys[j], forest.sets);
      }
    }
#pragma unroll
    for (int j = 0; j < TREES_IN_FLIGHT; ++j)
      if (first + j * stride < forest.n_trees) visit(first + j * stride, roots[j], at[j]);
  }
}

// margins: [row of the chunk][output]. They start as `base` [output], or if that is null, as they
// are.
extern "C" __global__ void __launch_bounds__(PREDICT_THREADS, 1)
    predict_chunk(Chunk chunk, Compact forest, const f64* base, i32 n_outputs, f64* margins) {
  const i64 row = i64(blockIdx.x) * blockDim.x + threadIdx.x;
  if (row >= chunk.n_rows) return;
  const auto key_of = prepare_keys(chunk, forest, row);
  for (int output = 0; output < n_outputs; ++output) {
    f64& result = margins[row * n_outputs + output];
    f64 margin = base ? __ldg(base + output) : result;
    for_each_leaf(forest, key_of, output, n_outputs,
                  [&](int, u32 root, u32 leaf) { margin += __ldg(forest.values + root + leaf); });
    result = margin;
  }
}

// leaves: [row of the chunk][tree].
extern "C" __global__ void __launch_bounds__(PREDICT_THREADS, 1)
    predict_leaves(Chunk chunk, Compact forest, i32* leaves) {
  const i64 row = i64(blockIdx.x) * blockDim.x + threadIdx.x;
  if (row >= chunk.n_rows) return;
  for_each_leaf(forest, prepare_keys(chunk, forest, row), 0, 1,
                [&](int tree, u32, u32 leaf) { leaves[row * forest.n_trees + tree] = i32(leaf); });
}
