"""A vector of float64 for compiled code, with a lane for each of a few rows.

A tree walk has too many branches for the compiler to vectorise it unaided. `+ - * /` work lane by
lane and round as scalars do, a comparison gives 1.0 or 0.0, and a float stands for all lanes.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from gpuboost.arrays import Array

LANES = 8
Lanes = Any

_CACHE_LINE = 64
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)


class _LanesType(types.Type):  # type: ignore[misc]
    pass


_LANES = _LanesType("Lanes")
register_model(_LanesType)(lambda manager, type: models.PrimitiveModel(manager, type, _VECTOR))


def lane_zeros(*shape: int) -> Array:
    """float64 [*shape, lane], aligned so that no vector straddles two cache lines."""
    size = math.prod(shape) * LANES
    memory = np.zeros(size + _CACHE_LINE // 8)
    return memory[-memory.ctypes.data % _CACHE_LINE // 8 :][:size].reshape(*shape, LANES)


def _spread(builder: Any, value: Any) -> Any:
    if value.type == _VECTOR:
        return value
    int32 = ir.IntType(32)
    first = builder.insert_element(_VECTOR(ir.Undefined), value, int32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(int32, LANES)(None))


def _define(operation: Any, build: Callable[[Any, Any, Any], Any]) -> None:
    pairs = [(_LANES, _LANES), (_LANES, types.float64), (types.float64, _LANES)]
    type_callable(operation)(lambda context: lambda a, b: _LANES if (a, b) in pairs else None)
    for pair in pairs:
        lower_builtin(operation, *pair)(
            lambda _, builder, __, args: build(builder, *(_spread(builder, x) for x in args))
        )


def _comparison(compare: Any, sign: str) -> Callable[[Any, Any, Any], Any]:
    one, zero = _VECTOR([1.0] * LANES), _VECTOR(None)
    return lambda builder, a, b: builder.select(compare(builder, sign, a, b), one, zero)


_define(operator.add, ir.IRBuilder.fadd)
_define(operator.sub, ir.IRBuilder.fsub)
_define(operator.mul, ir.IRBuilder.fmul)
_define(operator.truediv, ir.IRBuilder.fdiv)
_define(operator.ge, _comparison(ir.IRBuilder.fcmp_ordered, ">="))
_define(operator.eq, _comparison(ir.IRBuilder.fcmp_ordered, "=="))
_define(operator.ne, _comparison(ir.IRBuilder.fcmp_unordered, "!="))


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.gep(builder.bitcast(data, _VECTOR.as_pointer()), [args[1]])


def _load(typing_context: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args), align=8)

    return _LANES(array, types.int64), generate


def _store(typing_context: Any, array: Any, index: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _address(context, builder, signature, args)
        builder.store(_spread(builder, args[2]), address, align=8)

    return types.void(array, types.int64, value), generate


def _fill(typing_context: Any, value: Any) -> Any:
    return _LANES(types.float64), lambda _, builder, __, args: _spread(builder, args[0])


# An array is contiguous float64 [vector, lane].
load: Callable[[Array, int], Lanes] = intrinsic(_load)
store: Callable[[Array, int, Lanes], None] = intrinsic(_store)
fill: Callable[[float], Lanes] = intrinsic(_fill)
