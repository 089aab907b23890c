// Reads a user's array that is already on the GPU, whatever its type and strides.
//
// CuPy compiles with -ftz=true, so subnormal float32 values are converted by hand.

struct Cells {
  const u8* data;
  i64 row_stride;     // in bytes
  i64 column_stride;  // in bytes
  i32 kind;           // SIGNED, UNSIGNED or FLOATING
  i32 size;           // in bytes
  i32 mantissa_bits;  // of a float
};

__device__ __forceinline__ u64 read_bits(const Cells& cells, i64 row, i64 column) {
  const u8* const place = cells.data + row * cells.row_stride + column * cells.column_stride;
  if (cells.size == 1) return __ldg(place);
  if (cells.size == 2) return __ldg(reinterpret_cast<const u16*>(place));
  if (cells.size == 4) return __ldg(reinterpret_cast<const u32*>(place));
  return __ldg(reinterpret_cast<const u64*>(place));
}

// The value of a float of `width` bits, which is fewer than 64.
__device__ __forceinline__ f64 widen(u32 bits, int width, int mantissa_bits) {
  const int top = (1 << (width - 1 - mantissa_bits)) - 1, exponent = bits >> mantissa_bits & top;
  const u32 fraction = bits & ((1u << mantissa_bits) - 1);
  const f64 unit = power_of_two(max(exponent, 1) - top / 2 - mantissa_bits);
  const f64 size = exponent == top ? __longlong_as_double(INFINITY_BITS | i64(fraction != 0) << 51)
                                   : f64(fraction | u32(exponent > 0) << mantissa_bits) * unit;
  return bits >> (width - 1) ? -size : size;
}

// The bits of the nearest float32.
__device__ __forceinline__ u32 narrow(f64 value) {
  if (!(fabs(value) < power_of_two(-126))) return __float_as_uint(float(value));
  const u32 sign = u32(u64(__double_as_longlong(value)) >> 63) << 31;
  return sign | u32(nearest_int(fabs(value) * power_of_two(149)));
}

__device__ __forceinline__ f64 read_cell(const Cells& cells, i64 row, i64 column) {
  const u64 bits = read_bits(cells, row, column);
  const int width = 8 * cells.size;
  if (cells.kind == UNSIGNED) return f64(bits);
  if (cells.kind == SIGNED) return f64(i64(bits << (64 - width)) >> (64 - width));
  return width == 64 ? __longlong_as_double(i64(bits))
                     : widen(u32(bits), width, cells.mantissa_bits);
}

// Writes float32 or float64 `out` [row][place]. A thread owns one cell of it.
//
// rows: [row], or null for those from `first_row` on. columns: [place], each a column of `cells`
// or the complement of one of `replaced`, which is [its column][row].
extern "C" __global__ void __launch_bounds__(ROW_THREADS)
    gather_cells(Cells cells, const i64* rows, i64 first_row, i64 n_rows, const i32* columns,
                 i32 n_columns, const f64* replaced, i32 is_float64, u8* out) {
  for_own_rows(n_rows * n_columns, [&](i64 cell) {
    const u32 row = u32(cell) / u32(n_columns);  // a launch has fewer than 2^32 cells
    const int column = __ldg(columns + (u32(cell) - row * n_columns));
    const f64 value = column < 0
                          ? __ldg(replaced + ~column * n_rows + row)
                          : read_cell(cells, rows ? __ldg(rows + row) : first_row + row, column);
    if (is_float64) reinterpret_cast<f64*>(out)[cell] = value;
    else reinterpret_cast<u32*>(out)[cell] = narrow(value);
  });
}

// Adds some columns' keys to hash sets [place of the column][n_places], until a set has `limit`.
// A key is stored with its top bit flipped, which leaves 0 for an empty place.
//
// A thread owns one cell. It looks before it swaps, since nearly every key is there already.
extern "C" __global__ void __launch_bounds__(ROW_THREADS)
    collect_distinct(Chunk chunk, const i32* columns, i32 n_columns, i32 n_places, i32 limit,
                     u64* sets, i32* sizes) {
  for_own_rows(chunk.n_rows * n_columns, [&](i64 cell) {
    const u32 row = u32(cell) / u32(n_columns), own = u32(cell) - row * n_columns;
    const Key key = read_key(chunk, row, __ldg(columns + own));
    if (key.is_missing) return;
    const u64 entry = u64(key.order) ^ 1ULL << 63, hash = random_bits(0, key.order);
    for (int probe = 0; probe < n_places; ++probe) {
      u64* const place = sets + i64(own) * n_places + ((hash + probe) & (n_places - 1));
      u64 found = __ldcg(place);
      if (found == entry || __ldcg(sizes + own) >= limit) return;
      if (!found) found = atomicCAS(place, 0ULL, entry);
      if (!found) atomicAdd(sizes + own, 1);
      if (!found || found == entry) return;
    }
  });
}

// Sets `marks` [feature] to 1 where a value's key is at least `bound` away from 0.
extern "C" __global__ void __launch_bounds__(ROW_THREADS)
    mark_large(Chunk chunk, i32 n_features, i64 bound, i32* marks) {
  for_own_rows(chunk.n_rows * n_features, [&](i64 cell) {
    const u32 row = u32(cell) / u32(n_features), feature = u32(cell) - row * n_features;
    const Key key = read_key(chunk, row, feature);
    if (max(key.order, -key.order) >= bound && !__ldcg(marks + feature))
      atomicMax(marks + feature, 1);
  });
}
