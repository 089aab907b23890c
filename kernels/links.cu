// Turns margins [row][output] into predictions, in place. A thread owns a row.
//
// `linked` is the link's formula, and `exponential` our own exp.

extern "C" __global__ void __launch_bounds__(ROW_THREADS)
    link_each(f64* margins, i64 n_rows, i32 n_outputs) {
  for_own_rows(n_rows * n_outputs, [&](i64 cell) { margins[cell] = linked(margins[cell]); });
}

extern "C" __global__ void __launch_bounds__(ROW_THREADS)
    link_softmax(f64* margins, i64 n_rows, i32 n_outputs) {
  for_own_rows(n_rows, [&](i64 row) {
    f64* const values = margins + row * n_outputs;
    f64 top = values[0], total = 0.0;
    for (int k = 0; k < n_outputs; ++k) top = top > values[k] ? top : values[k];
#pragma unroll 1
    for (int k = 0; k < n_outputs; ++k) total += values[k] = exponential(values[k] - top);
#pragma unroll 1
    for (int k = 0; k < n_outputs; ++k) values[k] /= total;
  });
}

// An insertion sort, since quantiles are few and nearly in order.
extern "C" __global__ void __launch_bounds__(ROW_THREADS)
    link_ascending(f64* margins, i64 n_rows, i32 n_outputs) {
  for_own_rows(n_rows, [&](i64 row) {
    f64* const values = margins + row * n_outputs;
    for (int k = 1; k < n_outputs; ++k) {
      const f64 value = values[k];
      int place = k;
      for (; place > 0 && values[place - 1] > value; --place) values[place] = values[place - 1];
      values[place] = value;
    }
  });
}
