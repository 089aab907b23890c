"""Formulas that turn gradients into integers, whose sums do not depend on the order of addition.

A gradient pair is scaled by powers of two, rounded stochastically and cut into 16-bit limbs. One
limb of the gradient (signed) and one of the hessian (unsigned) share a 32-bit word.
"""

import numpy as np

from gpuboost.formulas.elementary import (
    EXPONENT_BIAS,
    GROWING,
    INFINITY_BITS,
    MANTISSA_BITS,
    magnitude,
    power_of_two,
    random_bits,
    random_stream,
)
from gpuboost.formulas.primitives import (
    float_bits,
    floor,
    formula,
    from_bits,
    maximum,
    minimum,
    to_float,
    to_int,
    to_signed,
    to_unsigned,
    where,
)
from gpuboost.tree.records import UNBOUNDED, Scale, Settings

LIMB_BITS = 16
MAX_LIMBS = 3
ROWS_PER_FLUSH = 1 << 16  # this many limbs always fit a 32-bit accumulator

# The number of limbs is chosen from the magnitudes at up to this many evenly spread rows.
PROBES = 512
# Tables this small get at least two limbs, which cost them little.
SMALL_TABLE_ROWS = 4096

ROUNDING, SAMPLING_ROWS, SAMPLING_LEVELS = 1, 2, 3

_MAX_HESSIAN_SCALE = float(1 << 128)
_MAX_NOISE = 1e200
_NOISE_DECAY = 2.0
_MAX_L1 = float(1 << 64)  # above any sum of gradients
_TWO_TO_MINUS_32 = 1 / (1 << 32)
_HEADROOM = 1 + 1 / (1 << 14)  # keeps a value that is rounded up inside its limbs


@formula
def fixed_point_scale(largest: int, bits: int) -> float:
    """The largest power of two that keeps the magnitude `largest` below 2^bits when rounded."""
    exponent = (float_bits(from_bits(largest) * _HEADROOM) >> MANTISSA_BITS) - EXPONENT_BIAS
    return power_of_two(minimum(bits - 1 - exponent, 1000))


@formula
def to_fixed_point(x: float, scale: float) -> int:
    """x in steps of 1 / scale, to the nearest step."""
    return to_int(floor(x * scale + 0.5))


@formula
def probe_row(probe: int, settings: Settings) -> int:
    """The global row of a probe. The odd multiplier keeps periodic data from aliasing."""
    stride = 1 << settings.probe_shift
    return probe * stride + ((probe * 40503) & (stride - 1))


@formula
def limbs_wanted(probe: int, largest: int, is_hessian: bool, settings: Settings) -> int:
    """The limbs that give the magnitude `probe` some 32 steps beside `largest`; 0 for a zero.

    Values far below the regularisation need no steps of their own, since they barely move a
    leaf. For gradients that argument needs margins with a natural unit.
    """
    unit = where(is_hessian, 1.0, settings.margin_unit)
    negligible = unit * (settings.reg_lambda + settings.min_child_weight) * 0.125
    ratio = from_bits(largest) / maximum(from_bits(probe), negligible)
    wanted = 1 + where(ratio > 1024.0, 1, 0) + where(ratio > 33554432.0, 1, 0)
    return where(probe > 0, wanted, 0)


@formula
def limbs_elected(voters: int, want_two: int, want_three: int, is_hessian: bool) -> int:
    """The limbs that serve the median gradient, or all but one hessian in 32.

    Some gradients are always near zero, but a tiny hessian marks a light row that would vanish.
    """
    share = where(is_hessian, 32, 2)
    return 1 + where(want_two * share > voters, 1, 0) + where(want_three * share > voters, 1, 0)


@formula
def set_scale(
    scale: Scale,
    largest_g: int,
    largest_h: int,
    limbs: int,
    step: int,
    output: int,
    learning_rate: float,
    settings: Settings,
) -> None:
    """Complete a scale whose sampling fields and noise are set, given the elected limbs."""
    scale.diverged = where(maximum(largest_g, largest_h) >= INFINITY_BITS, 1, 0)
    # Sampling by gradient lifts a row's importance to the threshold, and no further.
    lifted_h = scale.threshold / where(scale.threshold > 0.0, scale.hessian_share, 1.0)
    largest_g = maximum(largest_g, magnitude(scale.threshold))
    largest_h = maximum(largest_h, magnitude(lifted_h))

    limbs = maximum(limbs, where(settings.total_rows <= SMALL_TABLE_ROWS, 2, 1))
    limbs = where(settings.forced_limbs > 0, settings.forced_limbs, limbs)
    # The lower limbs of a gradient are signed and borrow from the top one, which costs a bit.
    g_bits = where(limbs == 1, LIMB_BITS - 1, limbs * LIMB_BITS - 2)
    g = fixed_point_scale(largest_g, minimum(g_bits, settings.max_bits))
    h = fixed_point_scale(largest_h, minimum(limbs * LIMB_BITS, settings.max_bits))
    # Vanishing hessians would make the penalties overflow.
    h = minimum(h, _MAX_HESSIAN_SCALE)
    scale.g = g
    scale.h = h
    scale.l2 = settings.reg_lambda * h
    scale.l1 = minimum(settings.reg_alpha * g, _MAX_L1)
    scale.min_hessian = maximum(settings.min_child_weight * h, 1.0)
    scale.min_gain = settings.gamma * g / h * g
    limit = minimum(settings.max_delta_step * g / h, UNBOUNDED)
    scale.max_weight = where(settings.max_delta_step > 0.0, limit, UNBOUNDED)
    scale.smoothing = settings.path_smooth * h
    # The noise fades as the model grows. It comes in as the variance of a real gain.
    fading = 1.0 + _NOISE_DECAY * to_float(step) * learning_rate
    scale.noise = minimum(settings.random_strength / fading * scale.noise * g / h * g, _MAX_NOISE)
    scale.learning_rate = learning_rate
    scale.key = to_signed(random_stream(settings.seed, GROWING, step, output))
    scale.limbs = limbs


@formula
def tree_stream(scale: Scale, purpose: int) -> np.uint64:
    """The stream of a tree for one of the purposes ROUNDING, SAMPLING_ROWS and SAMPLING_LEVELS."""
    return random_bits(to_unsigned(scale.key), -purpose - 1)  # a root's own draws count upwards


@formula
def _round_stochastically(x: float, random_32_bits: int) -> int:
    below = floor(x)
    up = to_float(random_32_bits) * _TWO_TO_MINUS_32 < x - below
    return to_int(below + where(up, 1.0, 0.0))


@formula
def quantise(g: float, h: float, scale: Scale, global_row: int) -> tuple[int, int]:
    """Round a gradient pair to whole steps, without bias. A tree that diverged gets zeros."""
    finite = scale.diverged == 0
    bits = to_signed(random_bits(tree_stream(scale, ROUNDING), global_row))
    return (
        _round_stochastically(where(finite, g * scale.g, 0.0), bits & 0xFFFFFFFF),
        _round_stochastically(where(finite, h * scale.h, 0.0), (bits >> 32) & 0xFFFFFFFF),
    )


@formula
def limb_word(g: int, h: int, limb: int) -> int:
    """Limb number `limb` of a quantised pair: the gradient's in the high half of 32 bits."""
    shift = limb * LIMB_BITS
    borrow = 0x80008000 & ((1 << shift) - 1)
    return ((((g + borrow) >> shift) & 0xFFFF) << LIMB_BITS) | ((h >> shift) & 0xFFFF)
