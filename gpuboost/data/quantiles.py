"""Cut sorted columns into bins, and find the bins of values."""

import numpy as np

from gpuboost.arrays import Array
from gpuboost.jit import loop, step, unsigned


@step
def _cut(below: float, above: float) -> float:
    """The midpoint, or `above` where rounding or an infinity leaves nothing between the two."""
    middle = below * 0.5 + above * 0.5
    return middle if middle > below else above


@step
def _run_of(values: Array, at: int) -> tuple[int, int]:
    """The start and end of the run of equal values that includes `at`."""
    start, end = at, at + 1
    while start and values[start - 1] == values[at]:
        start -= 1
    while end < len(values) and values[end] == values[at]:
        end += 1
    return start, end


@step
def _next_heavy(values: Array, start: int, heavy: int) -> tuple[int, int]:
    """The first run of at least `heavy` values from `start` on, or an empty one at the end."""
    for at in range(start, len(values), heavy):
        first, end = _run_of(values, at)
        if end - first >= heavy:
            return first, end
    return len(values), len(values)


@step
def _cut_quantiles(values: Array, bins: int, heavy: int, edges: Array) -> int:
    """Fill `bins` bins evenly from sorted values. Returns the number of codes.

    A run of `heavy` equal values gets its own bin, and the light values share the remaining bins.
    So a column that is mostly zero still resolves the rest.
    """
    light_rows, n_heavy, end = len(values), 0, 0
    while end < len(values):
        first, end = _next_heavy(values, end, heavy)
        light_rows -= end - first
        n_heavy += end > first
    light_bins = bins - n_heavy

    edges[0] = edges[1] = -np.inf
    code, start = 1, 0
    heavy_first, heavy_end = _next_heavy(values, 0, heavy)
    while start < len(values) and code < bins:
        share, gap = max(light_rows // max(light_bins, 1), 1), heavy_first - start
        # When bins are scarce, a few light values before a heavy one join its bin.
        joins = light_bins <= (heavy_end < len(values)) or (
            2 * gap < share and 2 * n_heavy > light_bins
        )
        if n_heavy and (gap == 0 or joins):
            end = heavy_end
            light_rows -= gap
            n_heavy -= 1
            heavy_first, heavy_end = _next_heavy(values, end, heavy)
        else:
            goal = start + share
            if light_bins <= 1 or goal >= heavy_first:
                end = heavy_first
            else:  # the nearer end of the run at the goal
                first, end = _run_of(values, goal)
                end = first if first > start and goal - first <= end - goal else end
            light_rows -= end - start
            light_bins -= 1
        if end < len(values):
            code += 1
            edges[code] = _cut(np.float64(values[end - 1]), np.float64(values[end]))
        start = end
    return code + 1


@step
def _needs_float64(values: Array, n_rows: int, edges: Array) -> bool:
    """Whether rounding to float32 carries more than stray sorted values across their cuts.

    By chance a few of many values lie next to a cut. That is a small share of the rows, and of
    the cuts too.
    """
    code, crossed_rows, crossed_cuts, last_cut = 1, 0, 0, 0
    for i in range(len(values)):
        while code + 1 < len(edges) and values[i] >= edges[code + 1]:
            code += 1
        rounded = np.float64(np.float32(values[i]))
        rises = code + 1 < len(edges) and rounded >= edges[code + 1]
        if rises or rounded < edges[code]:
            crossed_rows += 1
            crossed_cuts += code + rises != last_cut
            last_cut = code + rises
    return crossed_rows > n_rows // 1000 + 1 or crossed_cuts * 32 > len(edges) - 2


@loop
def cut_columns(
    values: Array,
    starts: Array,
    zeros: Array,
    max_bin: int,
    edges: Array,
    n_bins: Array,
    few: Array,
    needs_float64: Array,
) -> None:
    """Cut each sorted stretch of `values`, whose NaNs come last, into a row of `edges`.

    A column has `zeros` more zeros than its stretch shows; see `zeros_to_show`. `few` is set
    where every value got a bin of its own.
    """
    for column in range(len(n_bins)):
        own = values[starts[column] : starts[column + 1]]
        count = len(own)
        while count and np.isnan(own[count - 1]):
            count -= 1
        distinct, later = 1, own[1:]
        for i in range(count - 1):
            distinct += later[i] != own[i]
        few[column] = distinct < max_bin
        # A value is heavy if it fills a bin alone, or if there is a bin for every value.
        heavy = 1 if distinct < max_bin else (count + zeros[column]) // (max_bin - 1) + 1
        n_bins[column] = _cut_quantiles(own[:count], max_bin - 1, heavy, edges[column])
        needs_float64[column] = values.itemsize == 8 and _needs_float64(
            own[:count], count + zeros[column], edges[column, : n_bins[column]]
        )


def zeros_to_show(n_rows: int, max_bin: int) -> int:
    """The zeros that make a heavy run among `n_rows` values. More would not move any cut."""
    return n_rows // (max_bin - 1) + 1


@step
def find_codes(values: Array, edges: Array, codes: Array, size: int) -> None:
    """Move each of the uint64 `codes` up to its value's, which is among the `size` from there on.

    These binary searches advance together, so that none waits for its own last load. A NaN fails
    every comparison, and so stays where it starts.
    """
    while size > 1:
        half = unsigned(size >> 1)
        for i in range(len(values)):
            codes[i] += half * unsigned(values[i] >= edges[codes[i] + half])
        size -= size >> 1
