"""Formulas that make nodes, and send rows to them."""

from gpuboost.formulas.elementary import random_bits
from gpuboost.formulas.primitives import (
    formula,
    maximum,
    minimum,
    to_float,
    to_signed,
    to_unsigned,
    where,
)
from gpuboost.tree.records import NONE, Candidate, Level, Node, Scale
from gpuboost.tree.scoring import can_split, weight_of


@formula
def make_leaf(node: Node) -> None:
    node.score = 0.0
    node.gain = 0.0
    node.feature = NONE
    node.bin = 0
    node.missing_left = 0
    node.set = NONE
    node.left = NONE


@formula
def _start_node(
    node: Node,
    g: int,
    h: int,
    lower: float,
    upper: float,
    key: int,
    prior: float,
    prior_hessian: float,
    scale: Scale,
) -> None:
    """The weight is drawn towards `prior`, as by rows with a hessian of `prior_hessian`."""
    make_leaf(node)
    node.g = g
    node.h = h
    node.key = key
    node.lower = lower
    node.upper = upper
    own = weight_of(to_float(g), to_float(h), node, scale)
    smoothed = own + (prior - own) * (prior_hessian / maximum(to_float(h) + prior_hessian, 1.0))
    weight = where(prior_hessian > 0.0, minimum(maximum(smoothed, lower), upper), own)
    node.weight = weight
    node.value = weight * scale.h / scale.g * scale.learning_rate
    node.cover = to_float(h) / scale.h
    node.slot = NONE


@formula
def start_root(node: Node, output: int, g: int, h: int, rows: int, scale: Scale) -> None:
    _start_node(node, g, h, -scale.max_weight, scale.max_weight, scale.key, 0.0, 0.0, scale)
    node.rows = rows
    node.parent = NONE
    node.output = output


@formula
def _start_child(
    child: Node,
    side: int,
    g: int,
    h: int,
    rises: int,
    middle: float,
    node: Node,
    index: int,
    scale: Scale,
) -> None:
    """`rises` is 1 if the child must stay above `middle`, and -1 if below."""
    lower, upper = where(rises > 0, middle, node.lower), where(rises < 0, middle, node.upper)
    key = to_signed(random_bits(to_unsigned(node.key), side))
    _start_node(child, g, h, lower, upper, key, node.weight, scale.smoothing, scale)
    child.rows = 0
    child.parent = index
    child.output = node.output


@formula
def split_node(
    node: Node,
    left: Node,
    right: Node,
    index: int,
    left_index: int,
    set: int,
    best: Candidate,
    direction: int,
    scale: Scale,
) -> None:
    """Turn a rated leaf into a split with two new leaves, whose rows are yet to be counted.

    Under a monotone constraint, the children's descendants stay on their side of the midpoint.
    """
    node.gain = node.score / scale.g * scale.h / scale.g
    node.feature = best.feature
    node.bin = best.bin
    node.missing_left = best.missing_left
    node.set = where(best.set == NONE, NONE, set)
    node.left = left_index
    gl, hl = best.g_left, best.h_left
    gr, hr = node.g - gl, node.h - hl
    middle = 0.5 * (
        weight_of(to_float(gl), to_float(hl), node, scale)
        + weight_of(to_float(gr), to_float(hr), node, scale)
    )
    _start_child(left, 0, gl, hl, -direction, middle, node, index, scale)
    _start_child(right, 1, gr, hr, direction, middle, node, index, scale)


@formula
def enter_level(level: Level, depth: int, n_outputs: int) -> None:
    level.parents = where(depth == 0, 0, level.first)
    level.first = where(depth == 0, 0, level.children)
    level.children = where(depth == 0, n_outputs, level.end)
    level.end = level.children


@formula
def goes_left(code: int, bin: int, missing_left: int) -> bool:
    """The way that a row with the bin code `code` takes.

    Code 0 is a missing value. Subtracting 1 wraps it around to the top, which sends it right.
    """
    shift = 1 - missing_left
    is_left: bool = to_unsigned(code - shift) < to_unsigned(bin - shift)
    return is_left


@formula
def plan_child(
    child: Node, is_left: bool, parent: Node, left_rows: int, scale: Scale
) -> tuple[bool, bool, bool]:
    """Count a child's rows, and decide where its histogram comes from.

    Returns whether it can split, whether it is built from its rows, and whether its sibling's
    histogram is then the parent's minus its own.
    """
    rows = where(is_left, left_rows, parent.rows - left_rows)
    other_rows = parent.rows - rows
    child.rows = rows
    splits = can_split(rows, child.h, scale)
    other_splits = can_split(other_rows, parent.h - child.h, scale)
    smaller = (rows < other_rows) | ((rows == other_rows) & is_left)
    subtract = (parent.slot != NONE) & where(smaller, other_splits, splits)
    return splits, where(subtract, smaller, splits), subtract & smaller
