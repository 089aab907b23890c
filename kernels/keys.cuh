// Feature values as integers that sort like them. CuPy compiles with -ftz=true, so comparing or
// widening a float32 would turn a subnormal into zero.

struct Key {
  i64 order;
  bool is_missing;
};

__device__ __forceinline__ Key read_key(const Chunk& chunk, i64 row, int feature) {
  i64 at = row * chunk.row_stride + feature * chunk.feature_stride;
  if (chunk.starts) {
    const i64 end = __ldg(chunk.starts + row + 1);
    at = lower_bound(chunk.features, __ldg(chunk.starts + row), end, feature);
    if (at == end || __ldg(chunk.features + at) != feature) return {0, chunk.absent_is_missing != 0};
  }
  const i64 bits = chunk.is_float64 ? __ldg(reinterpret_cast<const i64*>(chunk.values) + at)
                                    : __ldg(reinterpret_cast<const i32*>(chunk.values) + at);
  const i64 magnitude_mask = chunk.is_float64 ? 0x7fffffffffffffffLL : 0x7fffffffLL;
  const i64 infinity = chunk.is_float64 ? 0x7ff0000000000000LL : 0x7f800000LL;
  return {order_key(bits, magnitude_mask), (bits & magnitude_mask) > infinity};
}

// The code of a category, whose value is a small whole number.
__device__ __forceinline__ int category_code(const Chunk& chunk, Key key) {
  if (key.is_missing) return 0;
  const int bits = chunk.is_float64 ? 52 : 23, bias = chunk.is_float64 ? 1023 : 127;
  const i64 mantissa = (key.order & ((1LL << bits) - 1)) | 1LL << bits;
  return 1 + int(key.order ? mantissa >> (bits + bias - int(key.order >> bits)) : 0);
}
