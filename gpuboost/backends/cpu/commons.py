"""Skip the common code of each column, in byte groups that hold little else.

Pixels, counts and columns of missing values are like that. Vector instructions list the other
codes of a block of rows, only those are added, and a common code's cell gets what is left.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from gpuboost.arrays import Array
from gpuboost.backends.cpu.cells import TABLE_STRIDE
from gpuboost.backends.cpu.state import Bundles, Places
from gpuboost.backends.cpu.vectors import (
    add_lanes,
    can_compress,
    compress_vector,
    count_mask,
    even_lanes,
    fill,
    load,
    odd_lanes,
)
from gpuboost.calls import claim
from gpuboost.data.layout import BYTE_BINS, MAX_WIDTH
from gpuboost.formulas.lanes import LANES, splat
from gpuboost.formulas.primitives import formula
from gpuboost.jit import element_address, loop, step

BLOCK_ROWS = 64
LEAST_ROWS = 96  # fewer would not pay for completing the table
TOTAL_CELL = BYTE_BINS  # it gets every row, and lies between two columns
ROW_SHIFT = 16  # a listed code is its cell, plus its row in the block shifted by this

_SAMPLE_ROWS = 64
_LISTING_COST, _ADDING_COST = 7.0, 1.5  # of a row and of a listed code, in plain additions
_HALF = MAX_WIDTH // 2
_I32, _I64 = ir.IntType(32), ir.IntType(64)


@loop
def find_commons(thread: int, tasks: Array, rows: Array, bundles: Bundles) -> None:
    """Fill `commons` and `skips` from a sample of the byte groups. A poor one only costs time."""
    stride = (rows.shape[1] // _SAMPLE_ROWS) | 1
    for group in claim(tasks, len(rows), 1):
        sample, n_columns, others = rows[group, ::stride], bundles.widths[group], 0
        for column in range(n_columns):
            common = lead = 0
            for i in range(len(sample)):  # Boyer and Moore's majority vote
                common = common if lead else sample[i, column]
                lead += 2 * (sample[i, column] == common) - 1
            for i in range(len(sample)):
                others += sample[i, column] != common
            bundles.commons[group, column] = common
        cost = _LISTING_COST + _ADDING_COST * others / max(len(sample), 1)
        bundles.skips[group] = can_compress() and cost < n_columns


def _list_others(
    typing_context: Any, listed: Any, count: Any, codes: Any, commons: Any, width: Any, row: Any
) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bytes_, words = ir.VectorType(ir.IntType(8), _HALF), ir.VectorType(_I32, _HALF)
        count = args[1]
        width, row = (splat(builder, builder.trunc(x, _I32), _HALF) for x in args[4:])
        for first in (0, _HALF):
            starts = (context.make_array(codes)(context, builder, x).data for x in args[2:4])
            own, common = (
                builder.load(
                    builder.bitcast(builder.gep(x, [_I64(first)]), bytes_.as_pointer()), align=1
                )
                for x in starts
            )
            columns = range(first, first + _HALF)
            is_used = builder.icmp_signed("<", words(list(columns)), width)
            mask = builder.and_(builder.icmp_unsigned("!=", own, common), is_used)
            cells = builder.add(
                builder.zext(own, words), words([c * TABLE_STRIDE for c in columns])
            )
            items = builder.or_(cells, builder.shl(row, words([ROW_SHIFT] * _HALF)))
            target = element_address(context, builder, signature, [args[0], count])
            kept = compress_vector(context, builder, items, mask)
            builder.store(kept, builder.bitcast(target, words.as_pointer()), align=4)
            count = builder.add(count, count_mask(builder, mask))
        return count

    return types.int64(listed, types.int64, codes, commons, types.int64, types.int64), generate


# Takes uint32 `listed` and its count so far, a row's codes, the common ones, how many columns there
# are, and the row's place in its block. It lists the codes that differ, and returns the new count.
list_others: Callable[[Array, int, Array, Array, int, int], int] = intrinsic(_list_others)


@formula
def add_words(words: Array, count: int) -> tuple[int, int]:
    """The sums at the even places and at the odd ones, in whole vectors that cover `count`."""
    sums = fill(0)
    for i in range(0, count, LANES):
        sums = sums + load(words, i)
    return add_lanes(even_lanes(sums, fill(0))), add_lanes(odd_lanes(sums, fill(0)))


@step
def complete_commons(
    table: Array, words: int, places: Places, starts: Array, commons: Array
) -> None:
    """Add to each column's common cell what its cells lack of TOTAL_CELL, and zero that.

    A cell has 1 or 2 `words`, and `starts` are those of a group's columns.
    """
    total = table[words * TOTAL_CELL :]
    for column in range(len(starts) - 1):
        first, end = starts[column], starts[column + 1]
        n_bins = BYTE_BINS if end - first > 1 else places.offsets[end] - places.offsets[first]
        cells = table[words * column * TABLE_STRIDE :]
        even, odd = add_words(cells, words * n_bins)
        if n_bins:
            common = cells[words * commons[column] :]
            common[0] += total[0] - even
            common[words - 1] += total[1] * (words - 1) - odd
    total[0] = total[words - 1] = 0
