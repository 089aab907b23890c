"""Random numbers for the host, which depend only on the seed and on what they are drawn for."""

import numpy as np

from gpuboost.arrays import Array
from gpuboost.formulas.elementary import random_bits, random_stream
from gpuboost.formulas.primitives import to_signed
from gpuboost.jit import loop


def draw_below(bound: int, counters: Array, seed: int, purpose: int, variant: int = 0) -> Array:
    """An int32 below `bound` for each of the int64 `counters`."""
    draws = np.empty(len(counters), np.int32)
    _draw(bound, counters, seed, purpose, variant, draws)
    return draws


@loop
def _draw(bound: int, counters: Array, seed: int, purpose: int, variant: int, draws: Array) -> None:
    stream = random_stream(seed, purpose, variant, 0)
    for i in range(len(draws)):
        draws[i] = (to_signed(random_bits(stream, counters[i])) & 0xFFFFFFFF) * bound >> 32
