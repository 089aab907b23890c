// Moves the entries of each split node to its children, in the other copy of the entries.
//
// A block owns one tile of a node at a time, and a warp a consecutive part of that tile. Integer
// sums need no stable order, so a tile ranks its entries by ballot and reserves room with a single
// atomic: left rows fill the node's segment from the front, and right rows from the back.

extern "C" __global__ void __launch_bounds__(ROW_THREADS, ROW_BLOCKS)
    partition_rows(Bins bins, Ragged ragged, Segments segments, Trees trees, i32 depth) {
  constexpr int WARPS = ROW_THREADS / WARP, PER_THREAD = TILE_ROWS / ROW_THREADS;
  __shared__ i64 warp_counts[WARPS];  // right << 32 | left, like Segments::moved
  __shared__ i64 warp_places[WARPS];
  const int lane = threadIdx.x % WARP, warp = threadIdx.x / WARP;
  const int first_node = trees.level->first, n_nodes = trees.level->children - first_node;
  const i64 n_tiles = segments.tile_starts[n_nodes];

  for (i64 tile = blockIdx.x; tile < n_tiles; tile += gridDim.x) {
    const int in_level = find_owner(segments.tile_starts, 0, n_nodes, tile);
    const int index = first_node + in_level, output = trees.nodes[index].output;
    const Branch branch = trees.branches[index];
    const Segment segment = segments.bounds[index];
    const i64 first = segment.start + (tile - segments.tile_starts[in_level]) * TILE_ROWS +
                      warp * (WARP * PER_THREAD);
    const int count = int(max(min(segment.end - first, i64(WARP * PER_THREAD)), 0LL));

    const i64* source = entries_of(segments, depth, output);
    i64 entries[PER_THREAD];
    int codes[PER_THREAD];
#pragma unroll
    for (int k = 0; k < PER_THREAD; ++k)
      entries[k] = k * WARP + lane < count ? __ldg(source + first + k * WARP + lane) : 0;
    if (branch.home >= 0) {
      const ByteCodes column = byte_codes(bins, branch.home, !bins.columns);
#pragma unroll
      for (int k = 0; k < PER_THREAD; ++k) codes[k] = column[u32(entries[k])];
    } else {
#pragma unroll
      for (int k = 0; k < PER_THREAD; ++k)
        codes[k] = ragged_code(bins, ragged, ~branch.home, u32(entries[k]));
    }
    u32 lefts[PER_THREAD];
    int n_left = 0;
#pragma unroll
    for (int k = 0; k < PER_THREAD; ++k) {
      const bool is_left = takes_left(codes[k], branch, trees);
      lefts[k] = __ballot_sync(ALL_LANES, is_left && k * WARP + lane < count);
      n_left += __popc(lefts[k]);
    }

    if (lane == 0) warp_counts[warp] = i64(count - n_left) << 32 | n_left;
    __syncthreads();
    if (threadIdx.x == 0) {
      i64 total = 0;
      for (int i = 0; i < WARPS; ++i) total += warp_counts[i];
      i64 place = atomic_add(segments.moved + in_level, total);
      atomic_add(segments.left_rows + in_level, total & 0xffffffff);
      for (int i = 0; i < WARPS; ++i) {
        warp_places[i] = place;
        place += warp_counts[i];
      }
    }
    __syncthreads();

    i64* target = entries_of(segments, depth + 1, output);
    const int front = segment.start + int(warp_places[warp] & 0xffffffff);
    const int back = segment.end - 1 - int(warp_places[warp] >> 32);
    int lefts_before = 0;
#pragma unroll
    for (int k = 0; k < PER_THREAD; ++k) {
      const int i = k * WARP + lane, rank = lefts_before + __popc(lefts[k] & ((1u << lane) - 1));
      if (i < count) target[lefts[k] >> lane & 1 ? front + rank : back - (i - rank)] = entries[k];
      lefts_before += __popc(lefts[k]);
    }
  }
}
