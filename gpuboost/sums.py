"""Sums of floats that depend neither on the order of the rows nor on who holds them."""

import math

import numpy as np

from gpuboost.arrays import Array
from gpuboost.collective import Collective, locate_rows
from gpuboost.formulas.elementary import INFINITY_BITS, magnitude, sort_key
from gpuboost.formulas.primitives import from_bits
from gpuboost.jit import loop
from gpuboost.tree.quantisation import fixed_point_scale, to_fixed_point

_DIGIT_BITS = 16  # a quantile is found this many bits at a time


def sum_bits(n_rows: int) -> int:
    """The widest integer of which `n_rows` add up to less than 2^62."""
    return 62 - n_rows.bit_length()


@loop
def largest_magnitude(values: Array) -> int:
    largest = 0
    for i in range(len(values)):
        largest = max(largest, magnitude(values[i]))
    return largest


@loop
def fixed_point_sum(values: Array, largest: int, bits: int) -> int:
    scale = fixed_point_scale(largest, bits)
    total = 0
    for i in range(len(values)):
        total += to_fixed_point(values[i], scale)
    return total


def from_fixed_point(total: int, largest: int, bits: int) -> float:
    """The real value of a `fixed_point_sum`."""
    if largest >= INFINITY_BITS:
        return math.inf
    return total / float(fixed_point_scale(largest, bits))


def global_sum(values: Array, collective: Collective) -> float:
    """The sum of a float64 array over all processes."""
    bits = sum_bits(locate_rows(len(values), collective)[1])
    largest = max(collective.gather(largest_magnitude(values)))
    total = sum(collective.gather(fixed_point_sum(values, largest, bits)))
    return from_fixed_point(total, largest, bits)


@loop
def _weigh_digits(
    values: Array, weights: Array, scale: float, prefix: int, shift: int, sums: Array
) -> None:
    """Add each weight to the sum for its key >> shift. Sums start at the key `prefix`."""
    for i in range(len(values)):
        leading = sort_key(values[i]) >> shift
        digit = leading - prefix
        if 0 <= digit < len(sums):
            sums[digit] += to_fixed_point(weights[i], scale)


def global_quantiles(
    values: Array, weights: Array, alphas: tuple[float, ...], collective: Collective
) -> list[float]:
    """For each alpha, the least value with that share of all the weight at or below it."""
    bits = sum_bits(locate_rows(len(values), collective)[1])
    scale = float(fixed_point_scale(max(collective.gather(largest_magnitude(weights))), bits))
    quantiles = []
    for alpha in alphas:
        key, wanted = -(1 << _DIGIT_BITS) // 2, None
        for shift in range(64 - _DIGIT_BITS, -1, -_DIGIT_BITS):
            sums = np.zeros(1 << _DIGIT_BITS, np.int64)
            _weigh_digits(values, weights, scale, key, shift, sums)
            collective.sum(sums)
            running = np.cumsum(sums)
            if wanted is None:
                wanted = min(max(math.ceil(alpha * int(running[-1])), 1), int(running[-1]))
            digit = int(np.searchsorted(running, wanted))
            wanted -= int(running[digit - 1]) if digit else 0
            key = (key + digit) << (_DIGIT_BITS if shift else 0)
        quantiles.append(math.copysign(from_bits(abs(key)), key))
    return quantiles
