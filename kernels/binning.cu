// Turns a dense chunk of feature values into bin codes, and packs sampled features.
//
// A thread owns one row of one group. The lanes of a warp search the same feature, so its edges
// stay in L1.
//
// edges: [edge_starts[feature] + code], as keys.

// Several binary searches side by side. The feature NONE gets code 0.
template <int N>
__device__ __forceinline__ void find_codes(const Chunk& chunk, i64 row, const i32* features,
                                           const i64* edges, const i64* edge_starts,
                                           u32 (&codes)[N]) {
  const i64* own_edges[N];
  i64 keys[N];
  int sizes[N], longest = 1;
#pragma unroll
  for (int j = 0; j < N; ++j) {
    const int feature = max(__ldg(features + j), 0);
    const Key key = read_key(chunk, row, feature);
    const i64 start = __ldg(edge_starts + feature);
    const bool is_void = key.is_missing || __ldg(features + j) == NONE;
    own_edges[j] = edges + start, keys[j] = key.order, codes[j] = 0;
    sizes[j] = is_void ? 1 : int(__ldg(edge_starts + feature + 1) - start);
    longest = max(longest, sizes[j]);
  }
  for (; longest > 1; longest -= longest / 2) {
#pragma unroll
    for (int j = 0; j < N; ++j) {
      const int half = sizes[j] / 2;
      if (keys[j] >= __ldg(own_edges[j] + codes[j] + half)) codes[j] += half;
      sizes[j] -= half;
    }
  }
}

// Calls `visit(group, row, column)` for each of this thread's words of four byte features.
template <class Visit>
__device__ __forceinline__ void for_own_words(i64 n_rows, const Layout& layout, Visit visit) {
  for (int group = blockIdx.y; group < layout.n_groups; group += gridDim.y)
    for_own_rows(n_rows, [&](i64 row) {
      for (int column = 0; column < layout.width; column += 4) visit(group, row, column);
    });
}

__device__ __forceinline__ void store_word(const Bins& bins, int group, i64 row, int column,
                                           const u32 (&codes)[4]) {
  u8* place = bins.rows + (group * bins.n_rows + row) * bins.width + column;
  *reinterpret_cast<u32*>(place) = codes[0] | codes[1] << 8 | codes[2] << 16 | codes[3] << 24;
}

// Four searches side by side need more registers than ROW_BLOCKS would leave.
extern "C" __global__ void __launch_bounds__(ROW_THREADS, 3)
    bin_bytes(Chunk chunk, const i64* edges, const i64* edge_starts, Layout layout, Bins bins) {
  for_own_words(chunk.n_rows, layout, [&](int group, i64 chunk_row, int column) {
    const int position = group * layout.width + column;
    const i64 row = chunk.first_row + chunk_row;
    u32 codes[4];
    find_codes(chunk, chunk_row, layout.features + position, edges, edge_starts, codes);
    if (bins.rows) store_word(bins, group, row, column, codes);
#pragma unroll
    for (int j = 0; j < 4; ++j)
      if (position + j < bins.n_columns)
        bins.columns[(position + j) * bins.n_rows + row] = u8(codes[j]);
  });
}

extern "C" __global__ void __launch_bounds__(ROW_THREADS, ROW_BLOCKS)
    bin_shorts(Chunk chunk, const i64* edges, const i64* edge_starts, Ragged ragged, Bins bins) {
  for (int group = blockIdx.y; group < ragged.n_groups; group += gridDim.y) {
    const int first = ragged.starts[group], width = ragged.starts[group + 1] - first;
    for_own_rows(chunk.n_rows, [&](i64 chunk_row) {
      const i64 row = chunk.first_row + chunk_row;
      for (int column = 0; column < width; ++column) {
        u32 code[1];
        find_codes(chunk, chunk_row, ragged.features + first + column, edges, edge_starts, code);
        bins.short_columns[(first + column) * bins.n_rows + row] = u16(code[0]);
        if (bins.short_rows)
          bins.short_rows[first * bins.n_rows + row * width + column] = u16(code[0]);
      }
    });
  }
}

// Fills the row-major codes with the features that a step's trees may use.
extern "C" __global__ void __launch_bounds__(ROW_THREADS, ROW_BLOCKS)
    pack_bytes(Layout layout, const i32* homes, Bins bins) {
  for_own_words(bins.n_rows, layout, [&](int group, i64 row, int column) {
    u32 codes[4];
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      const int feature = __ldg(layout.features + group * layout.width + column + j);
      codes[j] =
          feature == NONE ? 0 : __ldg(bins.columns + __ldg(homes + feature) * bins.n_rows + row);
    }
    store_word(bins, group, row, column, codes);
  });
}
