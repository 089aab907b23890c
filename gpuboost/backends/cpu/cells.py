"""Add a row's sums to cells of a histogram table, one instruction for each.

A value is an int64 for a table of packed cells, or a pair of them for one of wide cells.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from gpuboost.arrays import Array
from gpuboost.data.layout import BYTE_BINS, MAX_WIDTH
from gpuboost.jit import element_address

# The cells of a column of bytes. It is one cache line more than the bins, or every column's low
# bins would share a few cache sets.
TABLE_STRIDE = BYTE_BINS + 8

_I64 = ir.IntType(64)


def _adder(context: Any, builder: Any, signature: Any, args: Any) -> Callable[[Any], None]:
    """Writes the code that adds the last argument to a cell of the first."""
    value = args[-1]
    if isinstance(signature.args[-1], types.UniTuple):
        pair, value = value, ir.VectorType(_I64, 2)(None)
        for i in range(2):
            value = builder.insert_element(value, builder.extract_value(pair, i), _I64(i))
    start = element_address(context, builder, signature, [args[0], _I64(0)])
    table = builder.bitcast(start, value.type.as_pointer())

    def add(cell: Any) -> None:
        address = builder.gep(table, [cell])
        builder.store(builder.add(builder.load(address, align=8), value), address, align=8)

    return add


def _add_to_cell(typing_context: Any, table: Any, cell: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        _adder(context, builder, signature, args)(args[1])

    return types.void(table, types.int64, value), generate


def _add_to_columns(typing_context: Any, table: Any, codes: Any, count: Any, value: Any) -> Any:
    """A loop would spend as long on counting as on adding, so this jumps into an unrolled one."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        add = _adder(context, builder, signature, args)
        data = context.make_array(codes)(context, builder, args[1]).data
        blocks = [builder.append_basic_block() for _ in range(MAX_WIDTH + 1)]
        jump = builder.switch(args[2], blocks[0])
        for column in reversed(range(MAX_WIDTH)):
            jump.add_case(_I64(column + 1), blocks[column + 1])
            builder.position_at_end(blocks[column + 1])
            code = builder.zext(builder.load(builder.gep(data, [_I64(column)])), _I64)
            add(builder.add(code, _I64(column * TABLE_STRIDE)))
            builder.branch(blocks[column])
        builder.position_at_end(blocks[0])

    return types.void(table, codes, types.int64, value), generate


def _pair_at(typing_context: Any, table: Any, cell: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        start = element_address(context, builder, signature, [args[0], _I64(0)])
        cells = builder.bitcast(start, ir.VectorType(_I64, 2).as_pointer())
        pair = builder.load(builder.gep(cells, [args[1]]), align=8)
        halves = [builder.extract_element(pair, _I64(i)) for i in range(2)]
        return context.make_tuple(builder, signature.return_type, halves)

    return types.UniTuple(types.int64, 2)(table, types.int64), generate


pair_at: Callable[[Array, int], tuple[int, int]] = intrinsic(_pair_at)  # a wide cell, in one load
add_to_cell: Callable[[Array, int, Any], None] = intrinsic(_add_to_cell)
# Takes a table, a row's codes, how many of them count, and a value.
add_to_columns: Callable[[Array, Array, int, Any], None] = intrinsic(_add_to_columns)
