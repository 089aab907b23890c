// What the searches of byte and of ragged features share. BOUNDED is Settings::bounded, and NOISY
// whether Settings::random_strength is above 0.

struct Pair {
  i64 g, h;
};

__device__ __forceinline__ Pair operator+(Pair a, Pair b) { return {a.g + b.g, a.h + b.h}; }
__device__ __forceinline__ Pair operator-(Pair a, Pair b) { return {a.g - b.g, a.h - b.h}; }

// A kept histogram, or one column of it, whose words are STRIDE apart.
template <int STRIDE>
struct Kept {
  i64* start;  // null if there is none
  int words;

  __device__ __forceinline__ Pair operator[](i64 bin) const {
    const i64* place = start + bin * (words * STRIDE);
    const i64 first = __ldg(place);
    return words == 1 ? Pair{first >> 32, first & 0xffffffff} : Pair{first, __ldg(place + STRIDE)};
  }

  __device__ __forceinline__ void write(i64 bin, Pair sums) const {
    i64* place = start + bin * (words * STRIDE);
    place[0] = words == 1 ? i64(u64(sums.g) << 32) | sums.h : sums.g;
    if (words == 2) place[STRIDE] = sums.h;
  }
};

__device__ __forceinline__ bool may_use(int feature, int index, int depth, const Trees& trees,
                                        const Rules& rules, const Settings& settings) {
  if (feature == NONE) return false;
  if (!settings.tree_features && !rules.n_words) return true;
  const Node& node = trees.nodes[index];
  if (settings.tree_features &&
      !is_sampled(rules.ranks[feature], depth, node, trees.scales[node.output], settings))
    return false;
  if (!rules.n_words || depth == 0 || trees.nodes[node.parent].feature == feature) return true;
  i64 shared = 0;
#pragma unroll 1
  for (int word = 0; word < rules.n_words; ++word)
    shared |= rules.interactions[i64(feature) * rules.n_words + word] &
              rules.open_sets[i64(index) * rules.n_words + word];
  return shared != 0;
}

// Scores a node's splits on one feature, from sums that include the missing rows.
struct Judge {
  const Node& node;
  const Scale& scale;
  Pair missing;
  int direction;

  __device__ __forceinline__ f64 with_left(Pair left) const {
    if constexpr (BOUNDED)
      return bounded_score(left.g, left.h, node.g, node.h, direction, node, scale);
    else return split_score(left.g, left.h, node.g, node.h, scale);
  }

  __device__ __forceinline__ f64 score(Pair below, int feature, int bin) const {
    f64 best = with_left(below);
    if (missing.g | missing.h) best = larger(best, with_left(below - missing));
    if constexpr (NOISY) return with_noise(best, feature, bin, node, scale);
    else return best;
  }

  __device__ __forceinline__ void write(Candidate& result, const Candidate& best,
                                        Pair below) const {
    propose(result, best.feature, best.bin, best.score, with_left(below),
            with_left(below - missing), below.g, below.h, missing.g, missing.h, node);
  }
};

// Gives every lane the warp's best score, feature and bin.
__device__ __forceinline__ Candidate warp_leader(Candidate best) {
  for (int distance = WARP / 2; distance > 0; distance /= 2) {
    const f64 score = __shfl_xor_sync(ALL_LANES, best.score, distance);
    const i32 feature = __shfl_xor_sync(ALL_LANES, best.feature, distance);
    const i32 bin = __shfl_xor_sync(ALL_LANES, best.bin, distance);
    if (outranks(score, feature, bin, best))
      best.score = score, best.feature = feature, best.bin = bin;
  }
  return best;
}

// Whether this thread has the block's best split. If none has any, `result` gets a score of 0.
__device__ __forceinline__ bool block_winner(const Candidate& best, Candidate& result) {
  __shared__ Candidate leaders[WARP];
  const int lane = threadIdx.x % WARP;
  Candidate leader = warp_leader(best);
  if (lane == 0) leaders[threadIdx.x / WARP] = leader;
  __syncthreads();
  leader = warp_leader(leaders[min(lane, int(blockDim.x / WARP) - 1)]);
  __syncthreads();
  if (leader.score == 0.0 && threadIdx.x == 0) result.score = 0.0;
  return best.score > 0.0 && leader.feature == best.feature && leader.bin == best.bin;
}
