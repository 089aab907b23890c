"""`exp`, `log` and the random hash. Those of libm, NumPy and CUDA differ in the last bit."""

import numpy as np

from gpuboost.formulas.primitives import (
    absolute,
    float_bits,
    formula,
    from_bits,
    maximum,
    minimum,
    to_float,
    to_unsigned,
    where,
)

MANTISSA_BITS = 52
EXPONENT_BIAS = 1023
INFINITY_BITS = 0x7FF << MANTISSA_BITS

_LOG2_E = 1.4426950408889634
# ln 2 in two parts. The first ends in 21 zero bits, so its product with an exponent is exact.
_LN2_HIGH = 6.93147180369123816490e-01
_LN2_LOW = 1.90821492927058770002e-10
# Adding 1.5 * 2^52 rounds a small number to an integer and leaves that in the low bits.
_ROUNDER = 6755399441055744.0
_ROUNDER_BITS = 0x4338000000000000
_SQRT_HALF_BITS = 0x3FE6A09E667F3BCD

# The purposes of random numbers. Each has its own stream.
SAMPLING_CUTS, GROWING, SAMPLING_FEATURES = 1, 2, 3
HOLDING_OUT, ORDERING_ROWS, SHUFFLING_CATEGORIES = 4, 5, 6

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_MIX_1, _MIX_2 = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)
_27, _30, _31 = np.uint64(27), np.uint64(30), np.uint64(31)


@formula
def power_of_two(exponent: int) -> float:
    """2^exponent, for an exponent in [-1022, 1023]."""
    return from_bits((exponent + EXPONENT_BIAS) << MANTISSA_BITS)


@formula
def exp(x: float) -> float:
    """e^x to within two units in the last place. It saturates outside [-708, 709]."""
    x = minimum(maximum(x, -708.0), 709.0)
    shifted = x * _LOG2_E + _ROUNDER
    k = shifted - _ROUNDER
    r = (x - k * _LN2_HIGH) - k * _LN2_LOW
    # Taylor's series to r^13, in pairs of terms so that the chain of dependent steps is short.
    r2 = r * r
    tail = 1 / 479001600 + r * (1 / 6227020800)
    tail = (1 / 3628800 + r * (1 / 39916800)) + r2 * tail
    tail = (1 / 40320 + r * (1 / 362880)) + r2 * tail
    tail = (1 / 720 + r * (1 / 5040)) + r2 * tail
    tail = (1 / 24 + r * (1 / 120)) + r2 * tail
    tail = (1 / 2 + r * (1 / 6)) + r2 * tail
    return (1.0 + (r + r2 * tail)) * power_of_two(float_bits(shifted) - _ROUNDER_BITS)


@formula
def log(x: float) -> float:
    """The natural logarithm of a positive, normal number, to within two units in the last place."""
    exponent = (float_bits(x) - _SQRT_HALF_BITS) >> MANTISSA_BITS
    mantissa = from_bits(float_bits(x) - exponent * (1 << MANTISSA_BITS))  # in [0.707, 1.414)
    s = (mantissa - 1.0) / (mantissa + 1.0)
    # log(mantissa) = 2 atanh(s), whose series has the terms 2 s^n / n for odd n.
    z = s * s
    z2 = z * z
    tail = 2 / 19 + z * (2 / 21)
    tail = (2 / 15 + z * (2 / 17)) + z2 * tail
    tail = (2 / 11 + z * (2 / 13)) + z2 * tail
    tail = (2 / 7 + z * (2 / 9)) + z2 * tail
    tail = (2 / 3 + z * (2 / 5)) + z2 * tail
    k = to_float(exponent)
    return k * _LN2_HIGH + (2.0 * s + (s * z * tail + k * _LN2_LOW))


@formula
def log1p(x: float) -> float:
    """log(1 + x) for x above -1, corrected for the rounding of the sum."""
    u = 1.0 + x
    return log(u) + (x - (u - 1.0)) / u


@formula
def expm1(x: float) -> float:
    """e^x - 1, to 13 digits near 0 too."""
    series = x * (1.0 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x * (1 / 120)))))
    return where(absolute(x) < 0.004, series, exp(x) - 1.0)


@formula
def nearest_int(x: float) -> int:
    """x rounded to even, for |x| below 2^51. Unlike a conversion, it vectorises on any CPU."""
    return float_bits(x + _ROUNDER) - _ROUNDER_BITS


@formula
def magnitude(x: float) -> int:
    """|x| as an integer that sorts like it. NaN counts as infinity; a GPU's abs keeps its sign."""
    return where(x == x, float_bits(absolute(x)), INFINITY_BITS)


@formula
def sort_key(x: float) -> int:
    """An integer that sorts like x. Both zeros have the key 0, and NaN that of infinity."""
    size = magnitude(x)
    return where(x < 0.0, -size, size)


@formula
def random_bits(stream: np.uint64, counter: int) -> np.uint64:
    """Number `counter` of a SplitMix64 stream. Distinct counters give distinct values."""
    z: np.uint64 = stream + to_unsigned(counter + 1) * _GOLDEN
    z = (z ^ (z >> _30)) * _MIX_1
    z = (z ^ (z >> _27)) * _MIX_2
    return z ^ (z >> _31)


@formula
def random_stream(seed: int, purpose: int, round: int, output: int) -> np.uint64:
    """The stream to draw from for one purpose in one tree."""
    return random_bits(random_bits(to_unsigned(seed), round * 256 + purpose), output)
