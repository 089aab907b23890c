"""Formulas that score splits (Chen and Guestrin, 2016, section 2.2), in a tree's integer units."""

from gpuboost.formulas.elementary import EXPONENT_BIAS, MANTISSA_BITS, random_bits, sort_key
from gpuboost.formulas.primitives import (
    absolute,
    float_bits,
    formula,
    maximum,
    minimum,
    to_float,
    to_signed,
    to_unsigned,
    where,
)
from gpuboost.tree.records import NONE, Candidate, Node, Scale, Settings

CODE_BITS = 12  # of any bin code

# A category joins a sorted set only with this many times the hessian that a leaf needs. Lighter
# ones would be sorted by their noise.
_SET_WEIGHT = 20.0

_DRAW_BITS = 24
MOST_NOISE = 17.0  # above the largest draw, ln 2^24
_DRAWS_AS_BITS = (EXPONENT_BIAS + _DRAW_BITS) << MANTISSA_BITS
_LOG_PER_BIT = 0.6931471805599453 / (1 << MANTISSA_BITS)


@formula
def _shrunk(g: float, scale: Scale) -> float:
    """|g| after the L1 penalty."""
    return maximum(absolute(g) - scale.l1, 0.0)


@formula
def weight_of(g: float, h: float, node: Node, scale: Scale) -> float:
    """-G / (H + lambda), within the node's bounds. Only a root without rows has H = 0."""
    size = _shrunk(g, scale) / maximum(h + scale.l2, 1.0)
    return minimum(maximum(where(g > 0.0, 0.0 - size, size), node.lower), node.upper)


@formula
def _reduction(g: float, h: float, weight: float, scale: Scale) -> float:
    """Twice the loss that a leaf with this weight saves."""
    return -(2.0 * (g * weight + scale.l1 * absolute(weight)) + (h + scale.l2) * weight * weight)


@formula
def split_score(g_left: int, h_left: int, g_total: int, h_total: int, scale: Scale) -> float:
    """The sum of G^2 / (H + lambda) over both children, or 0 if either is too light."""
    gl, hl = to_float(g_left), to_float(h_left)
    gr, hr = to_float(g_total) - gl, to_float(h_total) - hl
    allowed = (hl >= scale.min_hessian) & (hr >= scale.min_hessian)
    gl, gr = _shrunk(gl, scale), _shrunk(gr, scale)
    hl, hr = hl + scale.l2, hr + scale.l2
    return where(allowed, (gl * gl * hr + gr * gr * hl) / (hl * hr), 0.0)


@formula
def bounded_score(
    g_left: int, h_left: int, g_total: int, h_total: int, direction: int, node: Node, scale: Scale
) -> float:
    """The gain of a split whose weights have bounds and must rise (1) or fall (-1), or 0."""
    g, h = to_float(g_total), to_float(h_total)
    gl, hl = to_float(g_left), to_float(h_left)
    gr, hr = g - gl, h - hl
    left, right = weight_of(gl, hl, node, scale), weight_of(gr, hr, node, scale)
    children = _reduction(gl, hl, left, scale) + _reduction(gr, hr, right, scale)
    gain = children - _reduction(g, h, weight_of(g, h, node, scale), scale)
    allowed = (hl >= scale.min_hessian) & (hr >= scale.min_hessian) & (gain > 0.0)
    in_order = (left != right) & ((right - left) * to_float(direction) >= 0.0)
    return where(allowed & in_order, gain, 0.0)


@formula
def with_noise(score: float, feature: int, bin: int, node: Node, scale: Scale) -> float:
    """A split's score plus an exponential draw, so that the choice samples the good splits.

    A float's bits are close enough to its logarithm.
    """
    bits = to_signed(random_bits(to_unsigned(node.key), -((feature << 16) + bin) - 8))
    draw = float_bits(to_float((bits & (1 << _DRAW_BITS) - 1) + 1))
    return where(
        score > 0.0, score + to_float(_DRAWS_AS_BITS - draw) * _LOG_PER_BIT * scale.noise, 0.0
    )


@formula
def outranks(score: float, feature: int, bin: int, other: Candidate) -> bool:
    """Whether a split beats `other`. Ties go to the lowest (feature, bin)."""
    earlier = (feature < other.feature) | ((feature == other.feature) & (bin < other.bin))
    return (score > other.score) | ((score == other.score) & earlier)


@formula
def propose(
    candidate: Candidate,
    feature: int,
    bin: int,
    score: float,
    with_missing: float,
    without: float,
    g_below: int,
    h_below: int,
    g_missing: int,
    h_missing: int,
    node: Node,
) -> None:
    """Write a split to `candidate`, given its scores with the missing rows on the left and without.

    `score` is the larger of those, with any noise. The sums below `bin` include the missing rows.
    Where both ways score the same, missing values follow the heavier child.
    """
    left_is_heavier = h_below - h_missing >= node.h - h_below
    missing_left = (with_missing > without) | ((with_missing == without) & left_is_heavier)
    candidate.score = score
    candidate.g_left = g_below - where(missing_left, 0, g_missing)
    candidate.h_left = h_below - where(missing_left, 0, h_missing)
    candidate.feature = feature
    candidate.bin = bin
    candidate.missing_left = where(missing_left, 1, 0)
    candidate.set = NONE


@formula
def can_split(rows: int, h: int, scale: Scale) -> bool:
    """Whether a node is large enough to be worth a search."""
    return (rows >= 2) & (to_float(h) >= 2.0 * scale.min_hessian)


@formula
def rate_node(node: Node, best: Candidate, scale: Scale, settings: Settings) -> None:
    """Set a node's score to its best candidate's gain without noise, if that is enough."""
    g = _shrunk(to_float(node.g), scale)
    own = g * g / maximum(to_float(node.h) + scale.l2, 1.0)
    free = split_score(best.g_left, best.h_left, node.g, node.h, scale)
    bounded = bounded_score(best.g_left, best.h_left, node.g, node.h, 0, node, scale)
    gain = where(best.score > 0.0, where(settings.bounded != 0, bounded, free - own), 0.0)
    node.score = where((gain > 0.0) & (gain >= scale.min_gain), gain, 0.0)


@formula
def joins_sets(h: int, scale: Scale) -> bool:
    """Whether a category is heavy enough to be sorted into a set."""
    return to_float(h) >= _SET_WEIGHT * scale.min_hessian


@formula
def category_key(g: int, h: int, code: int, scale: Scale) -> int:
    """An integer that sorts categories by G / (H + lambda), with the code in its low bits."""
    ordered = sort_key(to_float(g) / (to_float(h) + scale.l2))
    return (ordered & -(1 << CODE_BITS)) | code
