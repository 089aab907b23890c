"""The operations that formulas have besides Python's operators, and the `formula` decorator.

Each primitive has three meanings: on NumPy values, as an LLVM instruction (on scalars or on
`Lanes`) and as CUDA text.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, type_callable

from gpuboost.formulas.lanes import LANES, LanesType, any_lanes, call_llvm, lanes_for, to_lanes
from gpuboost.formulas.symbolic import Symbol, emit, promote
from gpuboost.jit import step

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")

_NUMBA_TYPES = {"f64": types.float64, "i64": types.int64, "u64": types.uint64}


def formula(function: F) -> F:
    """Mark a function as a formula: compiled code may call it, and inlines it."""
    return step(function, inline=True)


def _unary(
    name: str,
    source: str,
    result: str,
    cuda: str,
    llvm: Callable[[Any, Any, Any], Any],
    numpy: Callable[..., Any],
) -> Callable[[Any], Any]:
    def primitive(x: Any) -> Any:
        if isinstance(x, Symbol):
            return emit(cuda, (promote(x, source),), result, python=f"{name}({{}})")
        return numpy(x)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return llvm(builder, args[0], context.get_value_type(signature.return_type))

    primitive.__name__ = primitive.__qualname__ = name
    takes, gives = _NUMBA_TYPES[source], _NUMBA_TYPES[result]
    on_scalars, on_lanes = gives(takes), LanesType(gives)(LanesType(takes))
    type_callable(primitive)(lambda context: lambda x: on_lanes if any_lanes(x) else on_scalars)
    for signature in (on_scalars, on_lanes):
        lower_builtin(primitive, *signature.args)(generate)
    return primitive


def _llvm_call(name: str) -> Callable[[Any, Any, Any], Any]:
    def build(builder: Any, x: Any, result: Any) -> Any:
        suffix = f"v{LANES}f64" if isinstance(result, ir.VectorType) else "f64"
        return call_llvm(builder, f"{name}.{suffix}", result, x)

    return build


absolute: Callable[[float], float] = _unary(
    "absolute", "f64", "f64", "fabs({})", _llvm_call("llvm.fabs"), np.abs
)
floor: Callable[[float], float] = _unary(
    "floor", "f64", "f64", "floor({})", _llvm_call("llvm.floor"), np.floor
)
sqrt: Callable[[float], float] = _unary(
    "sqrt", "f64", "f64", "sqrt({})", _llvm_call("llvm.sqrt"), np.sqrt
)
to_float: Callable[[int], float] = _unary(
    "to_float", "i64", "f64", "f64({})", ir.IRBuilder.sitofp, np.float64
)
to_int: Callable[[float], int] = _unary(
    "to_int", "f64", "i64", "i64({})", ir.IRBuilder.fptosi, np.int64
)
to_unsigned: Callable[[int], Any] = _unary(
    "to_unsigned",
    "i64",
    "u64",
    "u64({})",
    ir.IRBuilder.bitcast,
    lambda x: np.int64(x).view(np.uint64),
)
to_signed: Callable[[np.uint64], int] = _unary(
    "to_signed",
    "u64",
    "i64",
    "i64({})",
    ir.IRBuilder.bitcast,
    lambda x: np.uint64(x).view(np.int64),
)
float_bits: Callable[[float], int] = _unary(
    "float_bits",
    "f64",
    "i64",
    "__double_as_longlong({})",
    ir.IRBuilder.bitcast,
    lambda x: np.float64(x).view(np.int64),
)
from_bits: Callable[[int], float] = _unary(
    "from_bits",
    "i64",
    "f64",
    "__longlong_as_double({})",
    ir.IRBuilder.bitcast,
    lambda x: np.int64(x).view(np.float64),
)


def where(condition: bool, if_true: T, if_false: T) -> T:
    """Choose between two values that have both been computed."""
    operands: Any = (condition, if_true, if_false)
    if any(isinstance(operand, Symbol) for operand in operands):
        return cast(T, emit("{} ? {} : {}", operands, skip=1, python="where({}, {}, {})"))
    return cast(T, np.where(*operands)[()])


def _type_where(context: Any) -> Callable[[Any, Any, Any], Any]:
    def typer(condition: Any, if_true: Any, if_false: Any) -> Any:
        if any_lanes(condition, if_true, if_false):
            return lanes_for(if_true, if_false)
        common = context.unify_types(types.unliteral(if_true), types.unliteral(if_false))
        return common(types.boolean, common, common)

    return typer


def _select(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    condition, *values = args
    if any_lanes(result := signature.return_type):
        typed = zip(values, signature.args[1:], strict=True)
        values = [to_lanes(context, builder, value, type, result) for value, type in typed]
    return builder.select(condition, *values)


type_callable(where)(_type_where)
lower_builtin(where, types.Any, types.Any, types.Any)(_select)

N = TypeVar("N", int, float)


@formula
def minimum(a: N, b: N) -> N:
    return where(a < b, a, b)


@formula
def maximum(a: N, b: N) -> N:
    return where(a > b, a, b)
