"""The pairs of a ranking objective. The twin of kernels/pairs.cu."""

from gpuboost.arrays import Array
from gpuboost.calls import claim
from gpuboost.jit import loop, step, unsigned
from gpuboost.objectives.lambdas import Pairs, pull

_QUERIES_PER_TASK = 4


@step
def _add_query(pairs: Pairs, query: int) -> None:
    start, end, unit = pairs.starts[query], pairs.starts[query + 1], pairs.units[query]
    all_tied, total = pairs.margins[start] == pairs.margins[end - 1], 0
    for upper in range(start, min(start + pairs.top, end - 1)):
        margin, odds = pairs.margins[upper], pairs.odds[upper]
        gain, above = pairs.gains[upper], pairs.above[upper]
        g_sum = h_sum = 0
        for lower in range(unsigned(upper + 1), unsigned(end)):
            g, h = pull(
                margin,
                odds,
                gain,
                above,
                pairs.margins[lower],
                pairs.odds[lower],
                pairs.gains[lower],
                pairs.below[lower],
                unit,
                all_tied,
            )
            pairs.g_sums[lower] -= g
            pairs.h_sums[lower] += h
            g_sum, h_sum, total = g_sum + g, h_sum + h, total + abs(g)
        pairs.g_sums[upper] += g_sum
        pairs.h_sums[upper] += h_sum
    pairs.totals[query] = total


@loop
def add_pairs(thread: int, tasks: Array, pairs: Pairs) -> None:
    for first in claim(tasks, len(pairs.totals), _QUERIES_PER_TASK):
        for query in range(first, min(first + _QUERIES_PER_TASK, len(pairs.totals))):
            _add_query(pairs, query)
