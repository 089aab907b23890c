"""Lanes: eight numbers that compiled code treats as one, for loops that LLVM would not vectorise.

Python's operators and the primitives work lane by lane and round as on scalars, so a formula runs
on lanes unchanged. A scalar stands for all lanes. LLVM uses whatever instructions the CPU has.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

LANES = 8
Lanes = Any


class LanesType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


def _model(manager: Any, lanes: LanesType) -> Any:
    vector = ir.VectorType(manager.lookup(lanes.dtype).get_value_type(), LANES)
    return models.PrimitiveModel(manager, lanes, vector)


register_model(LanesType)(_model)


def any_lanes(*operands: Any) -> bool:
    return any(isinstance(operand, LanesType) for operand in operands)


def lanes_for(*operands: Any) -> LanesType:
    """The type in which scalars and lanes of these types meet."""
    dtypes = {getattr(operand, "dtype", operand) for operand in map(types.unliteral, operands)}
    if any(isinstance(dtype, types.Float) for dtype in dtypes):
        return LanesType(types.float64)
    if dtypes == {types.boolean}:
        return LanesType(types.boolean)
    return LanesType(types.uint64 if types.uint64 in dtypes else types.int64)


def to_lanes(context: Any, builder: Any, value: Any, source: Any, target: LanesType) -> Any:
    vector = context.get_value_type(target)
    if not isinstance(source, LanesType):
        return splat(builder, context.cast(builder, value, source, target.dtype), LANES)
    if value.type == vector:
        return value
    is_signed, is_float = source.dtype != types.boolean, target.dtype == types.float64
    convert = (builder.sitofp if is_signed else builder.uitofp) if is_float else builder.zext
    return convert(value, vector)


def splat(builder: Any, value: Any, count: int) -> Any:
    vector = ir.VectorType(value.type, count)(ir.Undefined)
    first = builder.insert_element(vector, value, cgutils.int32_t(0))
    return shuffle(builder, first, first, [0] * count)


def shuffle(builder: Any, first: Any, second: Any, places: list[int]) -> Any:
    """The lanes at these places in the two vectors, laid end to end."""
    mask = ir.VectorType(cgutils.int32_t, len(places))(places)
    return builder.shuffle_vector(first, second, mask)


def call_llvm(builder: Any, name: str, result: Any, *args: Any) -> Any:
    prototype = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, prototype, name), args)


def _define(operation: Any, instructions: tuple[str, str, str], sign: str = "") -> None:
    """`instructions` are the builder's methods for floats, for signed and for other integers."""

    def typer(a: Any, b: Any) -> Any:
        if any_lanes(a, b):
            return LanesType(types.boolean) if sign else lanes_for(a, b)
        return None

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        common = lanes_for(*signature.args)
        a, b = (
            to_lanes(context, builder, *arg, common)
            for arg in zip(args, signature.args, strict=True)
        )
        kind = {types.float64: 0, types.int64: 1}.get(common.dtype, 2)
        build: Callable[..., Any] = getattr(builder, instructions[kind])
        return build(sign, a, b) if sign else build(a, b)

    type_callable(operation)(lambda context: typer)
    for pair in ((LanesType, LanesType), (LanesType, types.Any), (types.Any, LanesType)):
        lower_builtin(operation, *pair)(generate)


_define(operator.add, ("fadd", "add", "add"))
_define(operator.sub, ("fsub", "sub", "sub"))
_define(operator.mul, ("fmul", "mul", "mul"))
_define(operator.truediv, ("fdiv", "", ""))
_define(operator.and_, ("", "and_", "and_"))
_define(operator.or_, ("", "or_", "or_"))
_define(operator.xor, ("", "xor", "xor"))
_define(operator.lshift, ("", "shl", "shl"))
_define(operator.rshift, ("", "ashr", "lshr"))
for _name, _sign in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "=="}.items():
    _define(getattr(operator, _name), ("fcmp_ordered", "icmp_signed", "icmp_unsigned"), _sign)
_define(operator.ne, ("fcmp_unordered", "icmp_signed", "icmp_unsigned"), "!=")

type_callable(operator.neg)(lambda context: lambda x: x if any_lanes(x) else None)
lower_builtin(operator.neg, LanesType(types.float64))(lambda _, builder, __, x: builder.fneg(*x))
lower_builtin(operator.neg, LanesType(types.int64))(
    lambda _, builder, __, x: builder.sub(x[0].type(None), *x)
)
