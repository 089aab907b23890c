"""Find all the values of dense columns that have few."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from gpuboost.arrays import Array
from gpuboost.calls import claim
from gpuboost.formulas.primitives import float_bits
from gpuboost.jit import loop, unsigned
from gpuboost.threads import Pool

_BLOCK_ROWS = 256
_EMPTY = -1  # the bits of a NaN, which is never stored
_MIXER = unsigned(0x9E3779B97F4A7C15)


def distinct_values(
    chunks: Iterable[Array], dtype: Any, n_rows: int, columns: Array, limit: int, pool: Pool
) -> list[Array]:
    """The distinct values of each column, or at least `limit` of them. Some may come twice."""
    shape = (pool.threads_for(n_rows * len(columns)), len(columns))
    places = 4 << limit.bit_length()  # a hash set that stays nearly empty rarely has to probe
    sets, sizes = np.full((*shape, places), _EMPTY), np.zeros(shape, np.int64)
    for chunk in chunks:
        pool.run(len(chunk) * len(columns), _fill_sets, chunk, columns, limit, sets, sizes)
    found = (bits[bits != _EMPTY].view(np.float64) for bits in sets.swapaxes(0, 1))
    return [values.astype(dtype) for values in found]


@loop
def _fill_sets(
    thread: int,
    tasks: Array,
    features: Array,
    columns: Array,
    limit: int,
    sets: Array,
    sizes: Array,
) -> None:
    for start in claim(tasks, len(features), _BLOCK_ROWS):
        for i in range(len(columns)):
            values, places = features[start : start + _BLOCK_ROWS, columns[i]], sets[thread, i]
            for row in range(len(values)):
                value = np.float64(values[row])
                bits = float_bits(value)
                mixed = unsigned(bits ^ bits >> 32) * _MIXER >> unsigned(32)
                place = mixed * unsigned(len(places)) >> unsigned(32)
                if places[place] == bits or np.isnan(value) or sizes[thread, i] > limit:
                    continue  # one more than the limit, since 0.0 and -0.0 may both be here
                while places[place] != bits and places[place] != _EMPTY:
                    place = (place + unsigned(1)) & unsigned(len(places) - 1)
                if places[place] == _EMPTY:
                    places[place] = bits
                    sizes[thread, i] += 1
