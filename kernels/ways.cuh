// The way that a binned row takes at a branch.

// The codes of one byte feature, in the row-major copy or in the column-major one.
struct ByteCodes {
  const u8* first;
  u32 stride;

  __device__ __forceinline__ int operator[](u32 row) const {
    return __ldg(first + u64(row) * stride);
  }
};

__device__ __forceinline__ ByteCodes byte_codes(const Bins& bins, int home, bool by_row) {
  if (!by_row) return {bins.columns + home * bins.n_rows, 1};
  const int column = home & (bins.width - 1);
  return {bins.rows + (home - column) * bins.n_rows + column, u32(bins.width)};
}

__device__ __forceinline__ int ragged_code(const Bins& bins, const Ragged& ragged, int position,
                                           i64 row) {
  if (!bins.sparse_starts) return __ldg(bins.short_columns + position * bins.n_rows + row);
  const i64* starts = bins.sparse_starts + row * ragged.n_groups;
  const i64 end = __ldg(starts + ragged.n_groups), offset = __ldg(ragged.offsets + position);
  const i64 at = lower_bound(bins.sparse_cells, __ldg(starts), end, u32(offset));
  const bool is_stored = at < end && __ldg(bins.sparse_cells + at) < ragged.offsets[position + 1];
  return is_stored ? int(__ldg(bins.sparse_cells + at) - offset) : ragged.zero_codes[position];
}

__device__ __forceinline__ bool takes_left(int code, const Branch& branch, const Trees& trees) {
  if (branch.bin >= 0) return goes_left(code, branch.bin, branch.missing_left);
  return trees.sets[i64(~branch.bin) * trees.set_words + code / 32] >> code % 32 & 1;
}
