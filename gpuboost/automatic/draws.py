"""Random numbers for the host, which depend only on the seed and on what they are drawn for."""

from typing import Any

import numpy as np

from gpuboost.arrays import Array
from gpuboost.formulas.elementary import random_bits, random_stream
from gpuboost.formulas.primitives import to_signed


@np.errstate(over="ignore")  # the hash wraps around
def draw_below(bound: int, counters: Array, seed: int, purpose: int, variant: int = 0) -> Array:
    """An int32 below `bound` for each of the int64 `counters`."""
    all_counters: Any = counters  # a formula takes arrays too, and so needs no compiling
    bits = to_signed(random_bits(random_stream(seed, purpose, variant, 0), all_counters))
    return np.asarray((bits & 0xFFFFFFFF) * bound >> 32, np.int32)
