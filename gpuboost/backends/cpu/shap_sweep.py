"""One TreeSHAP sweep for one vector of rows. kernels/shap.cu is its twin.

values: [column, lane]. sums: [slot, lane], added to. stack: a frame of vectors for each level.
`interactions` is True or None, which unlike False lets Numba leave their code uncompiled.
"""

from gpuboost.arrays import Array
from gpuboost.backends.cpu import vectors
from gpuboost.backends.cpu.vectors import fill
from gpuboost.explain.formulas import (
    first_chance,
    side_sway,
    split_effect,
    split_lean,
    split_mean,
)
from gpuboost.explain.plan import WIDTHS, Plan
from gpuboost.explain.walk import ACROSS, DOWN, KIND_BITS, KIND_MASK, TWIG, UP_TWO, Split
from gpuboost.formulas.lanes import LANES, Lanes
from gpuboost.formulas.primitives import formula, to_float, to_int, where
from gpuboost.jit import signed, unsigned

# A frame has a vector for each point of the first five, for each side of _WAYS, and one _LEAN.
_REACH, _MEAN, _FIRST_MEAN, _SWAY, _EFFECT, _WAYS = range(0, 6 * max(WIDTHS), max(WIDTHS))
_LEAN = _WAYS + 2
FRAME = _LEAN + 1


@formula
def load(array: Array, vector: int) -> Lanes:
    return vectors.load(array, signed(vector) * LANES)


@formula
def store(array: Array, vector: int, values: Lanes) -> None:
    vectors.store(array, signed(vector) * LANES, values)


@formula
def _frame_of(level: int) -> int:
    """Level -1 has a frame too. Both its ways are open, for a split with no earlier one."""
    return (level + 1) * FRAME


_ABOVE_ROOT, _ROOT = _frame_of(-1), _frame_of(0)


@formula
def sweep_tree(
    plan: Plan, index: int, values: Array, stack: Array, sums: Array, interactions: bool | None
) -> None:
    sweep, width = plan.sweeps[index], plan.weights.shape[1]
    store(stack, _ABOVE_ROOT + _WAYS, 1.0)
    for q in range(width):
        store(stack, _ROOT + _REACH + q, plan.weights[index, q])
    for at in range(unsigned(sweep.first_move), unsigned(sweep.end_move)):
        number, kind = plan.moves[at] >> KIND_BITS, plan.moves[at] & KIND_MASK
        split, points = plan.splits[unsigned(number)], plan.points[unsigned(sweep.offset + number)]
        if kind <= TWIG:
            lean = _arrive(split, plan.sets, values, stack)
        else:
            lean = load(stack, _frame_of(split.level) + _LEAN)
        if kind in (DOWN, ACROSS):
            _descend(split, kind, points, lean, stack, interactions)
            continue
        value = _finish(split, kind, points, lean, stack, interactions)
        slot = split.column if interactions is None else _pair_slot(split.column, split.column)
        store(sums, slot, load(sums, slot) + value)
        if interactions is not None:
            _add_pairs(plan.splits, split, width, lean, stack, sums)


@formula
def _arrive(split: Split, sets: Array, values: Array, stack: Array) -> Lanes:
    """Note the ways that the rows take, and return their lean."""
    frame = _frame_of(split.level)
    if split.set < 0:
        value = load(values, split.column)
        is_right = (value >= split.threshold) + (value != value) * to_float(1 - split.missing_left)
    else:
        for lane in range(LANES):
            category = values[unsigned(split.column), lane]
            code = to_int(where(category == category, category + 1.0, 0.0))
            word = sets[unsigned(split.set + (code >> 5))]
            stack[unsigned(frame + _WAYS), lane] = word >> (code & 31) & 1 == 0
        is_right = load(stack, frame + _WAYS)
    is_on_way = load(stack, _frame_of(split.earlier_level) + _WAYS + split.earlier_side)
    second = is_on_way * (is_right != to_float(split.is_swapped))
    first = is_on_way - second
    lean = split_lean(first, second, split.share)
    store(stack, frame + _WAYS, first)
    store(stack, frame + _WAYS + 1, second)
    store(stack, frame + _LEAN, lean)
    return lean


@formula
def _descend(
    split: Split, kind: int, points: Array, lean: Lanes, stack: Array, interactions: bool | None
) -> None:
    for q in range(len(points)):
        at = _frame_of(split.level) + q
        chance, slope = first_chance(split.share, points[q].known, lean), points[q].slope
        if kind == ACROSS:
            chance, slope = 1.0 - chance, -slope
            store(stack, at + _FIRST_MEAN, load(stack, at + FRAME + _MEAN))
        store(stack, at + FRAME + _REACH, load(stack, at + _REACH) * chance)
        if interactions is not None:
            store(stack, at + _SWAY, side_sway(chance, slope, lean))


@formula
def _finish(
    split: Split, kind: int, points: Array, lean: Lanes, stack: Array, interactions: bool | None
) -> Lanes:
    """Note the split's mean, and return its part of its feature's value."""
    total, first, second = fill(0.0), fill(split.first_value), fill(split.second_value)
    for q in range(len(points)):
        at = _frame_of(split.level) + q
        if kind == UP_TWO:
            first, second = load(stack, at + _FIRST_MEAN), load(stack, at + FRAME + _MEAN)
        elif kind != TWIG:
            first = load(stack, at + FRAME + _MEAN)
        chance = first_chance(split.share, points[q].known, lean)
        store(stack, at + _MEAN, split_mean(chance, first, second))
        effect = split_effect(load(stack, at + _REACH), points[q].slope, first, second)
        total = total + effect
        if interactions is not None:
            store(stack, at + _EFFECT, effect)
    return total * lean


@formula
def _pair_slot(a: int, b: int) -> int:
    high, low = where(a > b, a, b), where(a > b, b, a)
    return (high * (high + 1) >> 1) + low


@formula
def _add_pairs(
    splits: Array, split: Split, width: int, lean: Lanes, stack: Array, sums: Array
) -> None:
    """Add the split's interactions with those above it."""
    effects, parent = _frame_of(split.level) + _EFFECT, split.parent
    while parent >= 0:
        above = splits[unsigned(parent)]
        if above.column != split.column:
            total, sways = fill(0.0), _frame_of(above.level) + _SWAY
            for q in range(width):
                total = total + load(stack, effects + q) * load(stack, sways + q)
            slot = _pair_slot(split.column, above.column)
            store(sums, slot, load(sums, slot) + total * lean)
        parent = above.parent
