"""The steps of prediction on a tile: the keys [slot, row] of some rows (see model/compact.py).

Vector instructions evaluate every split of a tree's top levels for the whole tile. Below those, the
rows descend one level at a time, so that their loads overlap and nothing branches.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from gpuboost.arrays import Array
from gpuboost.formulas.primitives import formula, to_int, where
from gpuboost.jit import signed, unsigned
from gpuboost.model.compact import CATEGORY, CODES, MISSING_LEFT, CompactForest
from gpuboost.model.keys import order_key

TILE_ROWS = 128
TOP_LEVELS = 5
_TOP_SPLITS = 2**TOP_LEVELS - 1
# In a lopsided tree most rows arrive early, so a long walk stops to look whether all have.
_BLIND_STEPS = 6


def _bits_of(typing_context: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], ir.IntType(value.bitwidth))

    return types.Integer.from_bitwidth(value.bitwidth)(value), generate


bits_of: Any = intrinsic(_bits_of)


@formula
def key_of(value: float, kind: int) -> int:
    """The key of a float in a slot of this kind, once it is stored as an unsigned of its size."""
    bits = bits_of(value)
    mask = signed(np.iinfo(bits).max)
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


def plan_tops(forest: CompactForest) -> Array:
    """Each tree's top levels as a complete heap: uint32 [tree, place] of node numbers, and then the
    steps that remain below. A row stays at a leaf or a categorical split, so that fills its places.
    """
    trees = forest.trees
    level = np.zeros((len(trees), 1), np.uint32)
    heap, steps = [level], np.maximum(trees["depth"] - TOP_LEVELS, 0)
    for depth in range(TOP_LEVELS):
        nodes = forest.nodes[trees["root"][:, None] + level]
        has_set = forest.slots[nodes["slot"]] & 3 == CATEGORY
        steps = np.maximum(steps, (trees["depth"] - depth) * has_set.any(axis=1))
        stays = has_set | (nodes["left"] == level)
        children = nodes["left"][:, :, None] + np.arange(2, dtype=np.uint32)
        level = np.where(stays[:, :, None], level[:, :, None], children)
        level = level.reshape(len(trees), 2 << depth)
        heap.append(level)
    return np.column_stack([*heap, steps]).astype(np.uint32)


def _descend_top(typing_context: Any, nodes: Any, top: Any, tile: Any, at: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        all_nodes, heap, all_keys, out = (
            context.make_array(type)(context, builder, array).data
            for type, array in zip(signature.args, args, strict=True)
        )
        # The rows taken at once. More than the registers hold would be spilled.
        lanes = 64 if "+avx512f" in context.codegen().magic_tuple()[2] else 32
        index = cgutils.intp_t

        def vector_at(data: Any, type: Any, first: Any) -> Any:
            vector = ir.VectorType(context.get_data_type(type), lanes)
            return builder.bitcast(builder.gep(data, [first]), vector.as_pointer())

        def splat(value: Any) -> Any:
            vector, zeros = (ir.VectorType(t, lanes)(None) for t in (value.type, ir.IntType(32)))
            first = builder.insert_element(vector, value, index(0))
            return builder.shuffle_vector(first, vector, zeros)

        def field(number: Any, name: str, wanted: Any) -> Any:
            type, offset = nodes.dtype.typeof(name), nodes.dtype.offset(name)
            node = builder.gep(all_nodes, [builder.zext(number, index)])
            pointer = cgutils.get_record_member(builder, node, offset, context.get_data_type(type))
            return context.cast(builder, builder.load(pointer), type, wanted)

        def reached(place: int, row: Any) -> Any:
            number = builder.load(builder.gep(heap, [index(place)]))
            if place >= _TOP_SPLITS:
                return splat(number)
            first = builder.mul(field(number, "slot", types.intp), index(TILE_ROWS))
            keys = builder.load(vector_at(all_keys, tile.dtype, builder.add(first, row)), align=4)
            threshold = splat(field(number, "threshold", tile.dtype))
            left, right = reached(2 * place + 1, row), reached(2 * place + 2, row)
            return builder.select(builder.icmp_unsigned(">=", keys, threshold), right, left)

        with cgutils.for_range_slice(builder, index(0), index(TILE_ROWS), index(lanes)) as (row, _):
            builder.store(reached(0, row), vector_at(out, at.dtype, row), align=4)

    return types.void(nodes, top, tile, at), generate


# Stores in `at` the node that each row of the tile reaches in a heap of `plan_tops`. LLVM's generic
# vectors become whatever instructions the CPU has.
descend_top: Any = intrinsic(_descend_top)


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
    descend_top(nodes, top, tile, at)
    steps = signed(top[2 * _TOP_SPLITS + 1])
    if tree.has_sets:
        _descend(nodes, tile, sets, steps, at)
    else:
        _descend(nodes, tile, None, steps, at)
