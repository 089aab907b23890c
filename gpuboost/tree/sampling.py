"""Which rows a tree sees, and which features a node may use.

Sampling by gradient keeps a row with a probability proportional to its importance, up to 1, and
divides its gradient pair by that (Ibragimov and Gusev, 2019). The threshold of importance that
keeps the wanted share of rows is estimated from the probes.
"""

import numpy as np

from gpuboost.arrays import Array
from gpuboost.formulas.elementary import SAMPLING_FEATURES, random_bits, random_stream
from gpuboost.formulas.primitives import (
    absolute,
    formula,
    from_bits,
    minimum,
    to_float,
    to_int,
    to_signed,
    to_unsigned,
    where,
)
from gpuboost.jit import loop
from gpuboost.tree.quantisation import SAMPLING_LEVELS, SAMPLING_ROWS, tree_stream
from gpuboost.tree.records import Node, Scale, Settings

THRESHOLD_STEPS = 12

_LOG_SHIFT = 12  # leaves room to add up the bits of all probes
_CHANCE_STEPS = float(1 << 32)
_HESSIAN_SHARE = 0.3  # of a typical gradient, for a typical hessian
_NORMAL_VARIANCE = 3.56  # of a normal variable whose magnitudes have a geometric mean of 1
_LOW_31_BITS = (1 << 31) - 1


@formula
def probe_logarithm(probe: int) -> int:
    """A float's bits are close to its logarithm, so their mean gives a geometric mean."""
    return probe >> _LOG_SHIFT


@formula
def start_scale(scale: Scale, g_logs: int, h_logs: int, count: int, settings: Settings) -> None:
    """Begin from the sums of `probe_logarithm` over the `count` probes where neither is zero.

    A useless split gains about g^2 / h of a typical row, which is 1 under a likelihood.
    """
    divisor = to_float(where(count > 0, count, 1))
    g = from_bits(to_int(to_float(g_logs) / divisor) << _LOG_SHIFT)
    h = from_bits(to_int(to_float(h_logs) / divisor) << _LOG_SHIFT)
    usable = (g > 1e-150) & (g < 1e150) & (h > 1e-100) & (h < 1e100)
    samples = usable & (settings.gradient_based != 0)
    scale.hessian_share = where(samples, _HESSIAN_SHARE * g / h, 0.0)
    scale.threshold = where(samples, g, 0.0)
    measured = where(usable, _NORMAL_VARIANCE * g / h * g, 0.0)
    scale.noise = where(settings.margin_unit > 0.0, 1.0, measured)


@formula
def _chance(g: float, h: float, scale: Scale) -> float:
    importance = absolute(g) + scale.hessian_share * h
    return where(scale.threshold > 0.0, minimum(importance / scale.threshold, 1.0), 1.0)


@formula
def probe_chance(g: int, h: int, scale: Scale) -> int:
    """The chance of a probe with these magnitudes, in fixed point."""
    return to_int(_chance(from_bits(g), from_bits(h), scale) * _CHANCE_STEPS)


@formula
def refine_threshold(scale: Scale, chances: int, count: int, settings: Settings) -> None:
    """Move the threshold so that the chances of the `count` probes add up to their share."""
    wanted = settings.subsample * to_float(where(count > 0, count, 1))
    scale.threshold = scale.threshold * (to_float(chances) / _CHANCE_STEPS / wanted)


@formula
def sample_row(
    g: float, h: float, scale: Scale, global_row: int, settings: Settings
) -> tuple[bool, float, float]:
    """Whether a row is in the tree's sample, and its gradient pair there: zeros if it is not."""
    bits = to_signed(random_bits(tree_stream(scale, SAMPLING_ROWS), global_row))
    by_gradient = _chance(g, h, scale)
    chance = where(settings.gradient_based != 0, by_gradient, settings.subsample)
    is_kept = to_float(bits & 0xFFFFFFFF) < chance * _CHANCE_STEPS
    return is_kept, where(is_kept, g / by_gradient, 0.0), where(is_kept, h / by_gradient, 0.0)


@formula
def _shuffle(rank: int, count: int, bits: int) -> int:
    """A random permutation of the ranks below `count`. Both multipliers are primes above it."""
    multiplier = where(bits < 0, 2147483659, 2654435761)
    return (rank * multiplier + (bits & _LOW_31_BITS)) % count


@formula
def is_sampled(rank: int, depth: int, node: Node, scale: Scale, settings: Settings) -> bool:
    """Whether a node may use the feature with this rank in the step's random order.

    The tree takes the first ranks. A level shuffles those and takes the first, and so does a node.
    """
    level_bits = to_signed(random_bits(tree_stream(scale, SAMPLING_LEVELS), depth))
    in_level = _shuffle(rank, settings.tree_features, level_bits)
    node_bits = to_signed(random_bits(to_unsigned(node.key), depth + 2))
    in_node = _shuffle(in_level, settings.level_features, node_bits)
    in_tree = rank < settings.tree_features
    return in_tree & (in_level < settings.level_features) & (in_node < settings.node_features)


def rank_features(n_features: int, seed: int, step: int) -> Array:
    """Each feature's place in the random order that the trees of one step share, as int32."""
    hashes = np.empty(n_features, np.uint64)
    _hash_features(seed, step, hashes)
    ranks = np.empty(n_features, np.int32)
    ranks[np.argsort(hashes)] = np.arange(n_features)
    return ranks


@loop
def _hash_features(seed: int, step: int, hashes: Array) -> None:
    stream = random_stream(seed, SAMPLING_FEATURES, step, 0)
    for feature in range(len(hashes)):
        hashes[feature] = random_bits(stream, feature)
