"""Walk a few rows down a forest, one by one, with many trees in flight.

The call itself is most of the cost, so the loop takes plain arrays and needs no pool.
"""

from gpuboost.arrays import Array
from gpuboost.backends.cpu.predict_tiles import child, child_by_set, key_of
from gpuboost.formulas.primitives import formula
from gpuboost.jit import loop, signed, unsigned

FEW_ROWS = 32  # from here on, walking a whole tile takes less
TREES_IN_FLIGHT = 32


@formula
def _step_down(trees: Array, nodes: Array, sets: Array | None, keys: Array, at: Array) -> None:
    for i in range(len(trees)):
        node, root = nodes[unsigned(at[i])], unsigned(trees[i].root)
        key = keys[node.slot]
        at[i] = root + (child(node, key) if sets is None else child_by_set(node, key, sets))


@loop
def add_rows(
    slots: Array,
    trees: Array,
    nodes: Array,
    values: Array,
    sets: Array,
    rows: Array,
    margins: Array,
    room: Array,
) -> None:
    """Add a CompactForest to margins. `room` is for the slots' keys and the trees in flight."""
    keys, at = room[TREES_IN_FLIGHT:], room[:TREES_IN_FLIGHT]
    for row in range(len(rows)):
        for slot in range(len(slots)):
            keys[slot] = key_of(rows[row, unsigned(slots[slot] >> 2)], slots[slot] & 3)
        sums, output = margins[row], 0
        for first in range(0, len(trees), TREES_IN_FLIGHT):
            group, depth, has_sets = trees[first : first + TREES_IN_FLIGHT], 0, 0
            for i in range(len(group)):
                at[i] = group[i].root
                depth, has_sets = max(depth, signed(group[i].depth)), has_sets | group[i].has_sets
            for _ in range(depth):
                if has_sets:
                    _step_down(group, nodes, sets, keys, at)
                else:
                    _step_down(group, nodes, None, keys, at)
            if len(sums) == 1:  # the sum then stays in a register
                total = sums[0]
                for i in range(len(group)):
                    total += values[unsigned(at[i])]
                sums[0] = total
                continue
            for i in range(len(group)):
                sums[unsigned(output)] += values[unsigned(at[i])]
                output = output + 1 if output + 1 < len(sums) else 0
