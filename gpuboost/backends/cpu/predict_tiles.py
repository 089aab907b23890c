"""The steps of prediction on a tile: the keys [slot, row] of some rows (see model/compact.py).

Below a tree's top (see predict_top.py), the rows descend one level at a time, so that their loads
overlap and nothing branches.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from gpuboost.arrays import Array
from gpuboost.backends.cpu.predict_top import TILE_ROWS, descend_top
from gpuboost.formulas.primitives import formula, to_int, where
from gpuboost.jit import signed, unsigned
from gpuboost.model.compact import CATEGORY, CODES, MISSING_LEFT
from gpuboost.model.keys import order_key

# In a lopsided tree most rows arrive early, so a long walk stops to look whether all have.
_BLIND_STEPS = 6


def _bits_of(typing_context: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], ir.IntType(value.bitwidth))

    return types.Integer.from_bitwidth(value.bitwidth)(value), generate


def _magnitude_mask(typing_context: Any, value: Any) -> Any:
    return types.int64(value), lambda *_: ir.IntType(64)(2 ** (value.bitwidth - 1) - 1)


# Of a float32 or a float64: its bits as an integer of that size, and a mask of all but the sign.
bits_of: Any = intrinsic(_bits_of)
magnitude_mask: Any = intrinsic(_magnitude_mask)


@formula
def key_of(value: float, kind: int) -> int:
    """The key of a float in a slot of this kind, once it is stored as an unsigned of its size."""
    bits, mask = bits_of(value), magnitude_mask(value)
    if kind == CATEGORY:
        return to_int(where(value == value, value + 1.0, 0.0))
    missing = where(kind == MISSING_LEFT, CODES, -2)
    return where(value == value, order_key(signed(bits), mask) ^ ~mask, missing)


@formula
def child(node: Any, key: int) -> int:
    return unsigned(node.left) + unsigned(key >= node.threshold)


@formula
def child_by_set(node: Any, key: int, sets: Array) -> int:
    """As `child`, for a node of either kind."""
    is_category, code = key < unsigned(CODES), signed(key)
    word = sets[unsigned((signed(node.threshold) + (code >> 5)) & -signed(is_category))]
    is_outside = np.uint32(word) & np.uint32(1 << (code & 31)) == 0
    return unsigned(node.left) + unsigned(where(is_category, is_outside, key >= node.threshold))


@formula
def _step_down(nodes: Array, tile: Array, sets: Array | None, number: int, row: int) -> int:
    node = nodes[number]
    key = tile[unsigned(node.slot) * unsigned(TILE_ROWS) + unsigned(row)]
    return child(node, key) if sets is None else child_by_set(node, key, sets)


@formula
def _descend(nodes: Array, tile: Array, sets: Array | None, steps: int, at: Array) -> None:
    for done in range(steps):
        if done >= _BLIND_STEPS and _have_arrived(nodes, at):
            break
        for i in range(TILE_ROWS):
            at[i] = _step_down(nodes, tile, sets, at[i], i)


@formula
def _have_arrived(nodes: Array, at: Array) -> bool:
    row = 0
    while row < TILE_ROWS and nodes[at[row]].left == at[row]:
        row += 1
    return row == TILE_ROWS


@formula
def find_leaves(tree: Any, nodes: Array, sets: Array, top: Array, tile: Array, at: Array) -> None:
    """Store in `at` the leaf of each row of the flattened tile. `nodes` are the tree's own."""
    steps = signed(descend_top(nodes, top, tile, at))
    if tree.has_sets:
        _descend(nodes, tile, sets, steps, at)
    else:
        _descend(nodes, tile, None, steps, at)
