"""Take a tile of keys [slot, row] through a tree's top levels with vector instructions.

Every split of the first five levels is evaluated for the whole tile. With AVX-512, the next three
levels' splits are looked up in registers, so that only a row's key is loaded on its own.

A *top* is uint32 [plane, place]: a complete heap in which level `d` has the places from 2^d on.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from gpuboost.arrays import Array
from gpuboost.backends.cpu.vectors import has_avx512
from gpuboost.formulas.lanes import splat
from gpuboost.model.compact import CATEGORY, CompactForest

TILE_ROWS = 128
TOP_LEVELS, _MOST_LEVELS = 5, 8
# The planes: a place's node, that node's threshold, and where its slot starts in a tile.
_NUMBERS, _THRESHOLDS, _STARTS = range(3)
# Place 0 is free in each. It has the steps that remain below TOP_LEVELS, the levels that it pays
# to take, and the steps that remain below those.
_STEPS_BELOW_TOP, _LEVELS, _STEPS_BELOW_LEVELS = range(3)
_LANES = 16
_INDEX, _WORD = cgutils.intp_t, ir.IntType(32)


def plan_tops(forest: CompactForest) -> Array:
    """Each tree's top. A row stays at a leaf or a categorical split, so that fills its places."""
    trees = forest.trees
    mean_size = len(forest.nodes) // max(len(trees), 1)  # a heap is not to be much larger
    n_levels = min(trees["depth"].max(initial=0), mean_size.bit_length(), _MOST_LEVELS)
    n_levels = max(int(n_levels), TOP_LEVELS)
    tops = np.zeros((len(trees), 3, 2 << n_levels), np.uint32)
    level, free = np.zeros((len(trees), 1), np.uint32), trees["depth"]  # levels without a set
    for depth in range(n_levels):
        nodes = forest.nodes[trees["root"][:, None] + level]
        tops[:, _THRESHOLDS, 1 << depth : 2 << depth] = nodes["threshold"]
        tops[:, _STARTS, 1 << depth : 2 << depth] = nodes["slot"].astype(np.uint32) * TILE_ROWS
        has_set = forest.slots[nodes["slot"]] & 3 == CATEGORY
        free = np.where(has_set.any(axis=1), np.minimum(free, depth), free)
        stays = has_set | (nodes["left"] == level)
        children = nodes["left"][:, :, None] + np.arange(2, dtype=np.uint32)
        level = np.where(stays[:, :, None], level[:, :, None], children)
        level = level.reshape(len(trees), 2 << depth)
        tops[:, _NUMBERS, 2 << depth : 4 << depth] = level
    tops[:, _STEPS_BELOW_TOP, 0] = trees["depth"] - np.minimum(free, TOP_LEVELS)
    tops[:, _LEVELS, 0] = np.clip(free, TOP_LEVELS, n_levels)
    tops[:, _STEPS_BELOW_LEVELS, 0] = trees["depth"] - np.minimum(free, n_levels)
    return tops


class _Descent:
    """Writes the code. LLVM's generic vectors become whatever instructions the CPU has."""

    def __init__(self, context: Any, builder: Any, signature: Any, args: Any) -> None:
        self.context, self.builder = context, builder
        self.node_type, self.key_type = signature.args[0].dtype, signature.args[2].dtype
        nodes, top, tile, at = (
            context.make_array(type)(context, builder, array)
            for type, array in zip(signature.args, args, strict=True)
        )
        self.nodes, self.top, self.tile, self.at = nodes.data, top.data, tile.data, at.data
        self.width = builder.extract_value(top.shape, 1)

    def write(self) -> Any:
        builder, is_wide = self.builder, has_avx512(self.context)
        looks_up = is_wide and self.key_type == types.uint32
        lanes = 64 if is_wide else 32  # more rows than the registers hold would be spilled
        with self.rows(lanes) as (row, _):
            reached = self.reached(1, row, lanes, looks_up)
            builder.store(reached, self.vector(self.at, row, lanes), align=4)
        if not looks_up:
            return builder.load(self.entry(_STEPS_BELOW_TOP, 0))
        n_levels = builder.load(self.entry(_LEVELS, 0))
        for level in range(TOP_LEVELS, _MOST_LEVELS + 1):
            with builder.if_then(builder.icmp_unsigned("==", n_levels, _WORD(level))):
                self.number_nodes(level)
            if level < _MOST_LEVELS:
                with builder.if_then(builder.icmp_unsigned(">", n_levels, _WORD(level))):
                    self.step_down(level)
        return builder.load(self.entry(_STEPS_BELOW_LEVELS, 0))

    def rows(self, step: int) -> Any:
        return cgutils.for_range_slice(self.builder, _INDEX(0), _INDEX(TILE_ROWS), _INDEX(step))

    def entry(self, plane: int, place: int) -> Any:
        first = self.builder.mul(self.width, _INDEX(plane))
        return self.builder.gep(self.top, [self.builder.add(first, _INDEX(place))])

    def vector(self, data: Any, first: Any, lanes: int = _LANES) -> Any:
        vector = ir.VectorType(data.type.pointee, lanes)
        return self.builder.bitcast(self.builder.gep(data, [first]), vector.as_pointer())

    def load(self, data: Any, first: Any, lanes: int = _LANES) -> Any:
        return self.builder.load(self.vector(data, first, lanes), align=4)

    def splat(self, value: Any, lanes: int = _LANES) -> Any:
        return splat(self.builder, value, lanes)

    def threshold(self, place: int) -> Any:
        """A top has no room for a 64-bit one."""
        builder = self.builder
        if self.key_type == types.uint32:
            return builder.load(self.entry(_THRESHOLDS, place))
        number = builder.zext(builder.load(self.entry(_NUMBERS, place)), _INDEX)
        node, offset = builder.gep(self.nodes, [number]), self.node_type.offset("threshold")
        return builder.load(cgutils.get_record_member(builder, node, offset, ir.IntType(64)))

    def reached(self, place: int, row: Any, lanes: int, gives_places: bool) -> Any:
        """Where the rows get to from `place`: a node's number, or its place within its level."""
        builder = self.builder
        if (within := place - (1 << TOP_LEVELS)) >= 0:
            end = _WORD(within) if gives_places else builder.load(self.entry(_NUMBERS, place))
            return self.splat(end, lanes)
        start = builder.zext(builder.load(self.entry(_STARTS, place)), _INDEX)
        keys = self.load(self.tile, builder.add(start, row), lanes)
        goes_right = builder.icmp_unsigned(">=", keys, self.splat(self.threshold(place), lanes))
        left, right = (self.reached(2 * place + side, row, lanes, gives_places) for side in (0, 1))
        return builder.select(goes_right, right, left)

    def table(self, plane: int, level: int) -> list[Any]:
        first = self.entry(plane, 1 << level)
        return [self.load(first, _INDEX(place)) for place in range(0, 1 << level, _LANES)]

    def look_up(self, table: list[Any], places: Any) -> Any:
        """One instruction chooses among two registers, and the higher bits among such pairs."""
        builder, half = self.builder, len(table) // 2
        if half == 1:
            prototype = ir.FunctionType(places.type, [places.type] * 3)
            name = "llvm.x86.avx512.vpermi2var.d.512"
            permute = cgutils.get_or_insert_function(builder.module, prototype, name)
            return builder.call(permute, [table[0], places, table[1]])
        bit = builder.and_(places, self.splat(_WORD(half * _LANES)))
        low, high = (self.look_up(part, places) for part in (table[:half], table[half:]))
        return builder.select(builder.icmp_unsigned("==", bit, places.type(None)), low, high)

    def keys(self, starts: Any, row: Any) -> Any:
        """Plain loads are faster than a gather."""
        builder, keys = self.builder, ir.VectorType(_WORD, _LANES)(None)
        for lane in range(_LANES):
            cell, column = (
                builder.gep(builder.gep(data, [row]), [_INDEX(lane)])
                for data in (starts, self.tile)
            )
            key = builder.load(builder.gep(column, [builder.zext(builder.load(cell), _INDEX)]))
            keys = builder.insert_element(keys, key, _INDEX(lane))
        return keys

    def step_down(self, level: int) -> None:
        builder = self.builder
        room, starts = builder.gep(self.at, [_INDEX(TILE_ROWS)]), self.table(_STARTS, level)
        with self.rows(_LANES) as (row, _):
            found = self.look_up(starts, self.load(self.at, row))
            builder.store(found, self.vector(room, row), align=4)
        thresholds = self.table(_THRESHOLDS, level)
        with self.rows(_LANES) as (row, _):
            places, keys = self.load(self.at, row), self.keys(room, row)
            goes_right = builder.icmp_unsigned(">=", keys, self.look_up(thresholds, places))
            places = builder.add(builder.add(places, places), builder.zext(goes_right, places.type))
            builder.store(places, self.vector(self.at, row), align=4)

    def number_nodes(self, level: int) -> None:
        numbers = self.table(_NUMBERS, level)
        with self.rows(_LANES) as (row, _):
            found = self.look_up(numbers, self.load(self.at, row))
            self.builder.store(found, self.vector(self.at, row), align=4)


def _descend_top(typing_context: Any, nodes: Any, top: Any, tile: Any, at: Any) -> Any:
    return types.uint32(nodes, top, tile, at), lambda *call: _Descent(*call).write()


# Stores in `at`, which has room for as many again, the node that each row of the tile reaches.
# Returns the steps that remain.
descend_top: Any = intrinsic(_descend_top)
