"""Move `Lanes` to and from memory, and work across them.

An array here is contiguous, and an index counts its elements as if it were flat. Nothing checks
bounds: `aligned_zeros` leaves room to load a vector that starts at the last element.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from gpuboost.arrays import Array
from gpuboost.formulas.lanes import (
    LANES,
    Lanes,
    LanesType,
    call_llvm,
    lanes_for,
    shuffle,
    to_lanes,
)
from gpuboost.jit import element_address

_INTS, _MASK, _I64 = LanesType(types.int64), LanesType(types.boolean), ir.IntType(64)


def has_avx512(context: Any) -> bool:
    return "+avx512f" in context.codegen().magic_tuple()[2]


def _vector_at(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    address = element_address(context, builder, signature, args)
    return builder.bitcast(address, ir.VectorType(address.type.pointee, LANES).as_pointer())


def _load(typing_context: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values = builder.load(_vector_at(context, builder, signature, args), align=1)
        return builder.zext(values, context.get_value_type(signature.return_type))

    return lanes_for(array.dtype)(array, types.int64), generate


def _store(typing_context: Any, array: Any, index: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        values = to_lanes(context, builder, args[2], value, lanes_for(array.dtype))
        builder.store(values, _vector_at(context, builder, signature, args), align=1)

    return types.void(array, types.int64, value), generate


def _fill(typing_context: Any, value: Any) -> Any:
    lanes = lanes_for(value)
    return lanes(value), lambda context, builder, _, x: to_lanes(
        context, builder, x[0], value, lanes
    )


def _across(signature: Any, build: Callable[..., Any]) -> Any:
    """An intrinsic of one signature, whose code is `build(builder, *args)`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return build(builder, *args)

    declarations = (
        lambda typing_context: (signature, generate),
        lambda typing_context, a: (signature, generate),
        lambda typing_context, a, b: (signature, generate),
    )
    return intrinsic(declarations[len(signature.args)])


def _running_sums(builder: Any, x: Any) -> Any:
    for shift in (1, 2, 4):
        earlier = list(range(LANES - shift, 2 * LANES - shift))
        x = builder.add(x, shuffle(builder, x.type(None), x, earlier))
    return x


def count_mask(builder: Any, mask: Any) -> Any:
    return builder.ctpop(builder.zext(builder.bitcast(mask, ir.IntType(mask.type.count)), _I64))


def compress_vector(context: Any, builder: Any, values: Any, mask: Any) -> Any:
    """The code of `compress`, for any vector of 512 bits."""
    vector = values.type
    if not has_avx512(context):
        return vector(ir.Undefined)
    name = f"llvm.x86.avx512.mask.compress.v{vector.count}{vector.element}"
    return call_llvm(builder, name, vector, values, values, mask)


def _compress(typing_context: Any, values: Any, mask: Any) -> Any:
    return _INTS(_INTS, _MASK), lambda context, builder, _, x: compress_vector(context, builder, *x)


def _reduction(name: str) -> Any:
    name = f"llvm.vector.reduce.{name}.v{LANES}i64"
    return _across(types.int64(_INTS), lambda builder, x: call_llvm(builder, name, _I64, x))


def _can_compress(typing_context: Any) -> Any:
    return types.boolean(), lambda context, *_: ir.IntType(1)(has_avx512(context))


# Narrow unsigned elements are widened.
load: Callable[[Array, int], Lanes] = intrinsic(_load)
store: Callable[[Array, int, Lanes], None] = intrinsic(_store)
fill: Callable[[float], Lanes] = intrinsic(_fill)

# These take integers.
lane_numbers: Callable[[], Lanes] = _across(
    _INTS(), lambda builder: ir.VectorType(_I64, LANES)(list(range(LANES)))
)
running_sums: Callable[[Lanes], Lanes] = _across(_INTS(_INTS), _running_sums)
last_lane: Callable[[Lanes], Lanes] = _across(
    _INTS(_INTS), lambda builder, x: shuffle(builder, x, x, [LANES - 1] * LANES)
)
even_lanes: Callable[[Lanes, Lanes], Lanes] = _across(
    _INTS(_INTS, _INTS), lambda builder, a, b: shuffle(builder, a, b, list(range(0, 2 * LANES, 2)))
)
odd_lanes: Callable[[Lanes, Lanes], Lanes] = _across(
    _INTS(_INTS, _INTS), lambda builder, a, b: shuffle(builder, a, b, list(range(1, 2 * LANES, 2)))
)
largest_lane: Callable[[Lanes], int] = _reduction("smax")
add_lanes: Callable[[Lanes], int] = _reduction("add")
count_lanes: Callable[[Lanes], int] = _across(types.int64(_MASK), count_mask)

# Moves the lanes where a mask holds to the front. Only a CPU that `can_compress` may reach it.
compress: Callable[[Lanes, Lanes], Lanes] = intrinsic(_compress)
can_compress: Callable[[], bool] = intrinsic(_can_compress)
