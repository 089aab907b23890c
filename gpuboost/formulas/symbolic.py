"""Print a formula as CUDA source by calling it on symbols.

Each operation appends one statement, so the printed code keeps the formula's order of rounding.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, cast, get_type_hints

import numpy as np

from gpuboost.formulas.records import Record

C_TYPES: dict[np.dtype[Any], str] = {
    np.dtype(np.bool_): "bool",
    np.dtype(np.uint8): "u8",
    np.dtype(np.uint16): "u16",
    np.dtype(np.int32): "i32",
    np.dtype(np.uint32): "u32",
    np.dtype(np.int64): "i64",
    np.dtype(np.uint64): "u64",
    np.dtype(np.float64): "f64",
}


class Body(list[str]):
    """The C statements of the function being printed. `python` has its arithmetic as Python."""

    def __init__(self) -> None:
        super().__init__()
        self.python: list[str] = []


def _operator(sign: str, result: str | None = None, *, reflected: bool = False) -> Any:
    def apply(self: Symbol, other: object) -> Symbol:
        operands = (other, self) if reflected else (self, other)
        types = {spell(operand)[1] for operand in operands}
        if sign == "/" and "f64" not in types:
            raise TypeError("a formula divides floats only")
        if sign == "%" and types != {"i64"}:
            raise TypeError("a formula takes the remainder of non-negative integers only")
        if sign in ("+", "-", "*") and types == {"bool"}:
            operands = (promote(operands[0], "i64"), operands[1])
        return emit(f"{{}} {sign} {{}}", operands, result)

    return apply


class Symbol:
    """A named C value."""

    __array_ufunc__ = None  # makes NumPy scalars defer to the reflected operators

    def __init__(self, body: Body, name: str, type: str) -> None:
        self.body, self.name, self.type = body, name, type

    __add__, __radd__ = _operator("+"), _operator("+", reflected=True)
    __sub__, __rsub__ = _operator("-"), _operator("-", reflected=True)
    __mul__, __rmul__ = _operator("*"), _operator("*", reflected=True)
    __truediv__, __rtruediv__ = _operator("/"), _operator("/", reflected=True)
    __mod__, __rmod__ = _operator("%"), _operator("%", reflected=True)
    __lshift__, __rlshift__ = _operator("<<"), _operator("<<", reflected=True)
    __rshift__, __rrshift__ = _operator(">>"), _operator(">>", reflected=True)
    __and__, __or__, __xor__ = _operator("&"), _operator("|"), _operator("^")
    __rand__, __ror__, __rxor__ = __and__, __or__, __xor__
    __lt__, __le__ = _operator("<", "bool"), _operator("<=", "bool")
    __gt__, __ge__ = _operator(">", "bool"), _operator(">=", "bool")
    __eq__, __ne__ = _operator("==", "bool"), _operator("!=", "bool")

    def __neg__(self) -> Symbol:
        return emit("-{}", (promote(self, "i64") if self.type == "bool" else self,))

    def __invert__(self) -> Symbol:
        if self.type == "bool":
            return emit("!{}", (self,), python="{} ^ True")
        return emit("~{}", (self,))

    def __abs__(self) -> Symbol:
        return emit("fabs({})", (promote(self, "f64"),), python="absolute({})")

    def __pow__(self, exponent: object) -> Any:
        if isinstance(exponent, Symbol) or exponent not in (0.5, *range(-16, 17)):
            raise TypeError("a formula has only small whole powers and 0.5: use exp(p * log(x))")
        base = promote(self, "f64")
        if exponent == 0.5:
            return emit("sqrt({})", (base,), python="sqrt({})")
        power = cast(int, exponent)
        product = math.prod([base] * abs(int(power)), start=1.0)
        return product if power >= 0 else 1.0 / product

    def __bool__(self) -> bool:
        raise TypeError("a formula cannot branch on a value: use where()")


class _RecordSymbol:
    """A reference to a struct, whose fields a formula reads and assigns."""

    def __init__(self, body: Body, name: str, record: type[Record]) -> None:
        vars(self).update(_body=body, _name=name, _dtype=record.dtype(), _assigned=False)

    def __getattr__(self, field: str) -> Any:
        wide = "f64" if self._dtype[field].kind == "f" else "i64"
        return define(self._body, f"{self._name}.{field}", wide)

    def __setattr__(self, field: str, value: object) -> None:
        vars(self)["_assigned"] = True
        self._body.append(f"{self._name}.{field} = {spell(value)[0]};")


def spell(value: object) -> tuple[str, str]:
    """Return the C text and type of a symbol or a constant."""
    match value:
        case Symbol():
            return value.name, value.type
        case bool() | np.bool_():
            return str(value).lower(), "bool"
        case np.unsignedinteger():
            return f"{int(value):#x}ULL", "u64"
        case int() | np.signedinteger():
            return f"({value}LL)", "i64"
        case float() | np.floating() if math.isfinite(value):
            return f"({float(value)!r})", "f64"
    raise TypeError(f"a formula cannot use {value!r}")


def define(body: Body, expression: str, type: str) -> Symbol:
    name = f"v{len(body)}"
    body.append(f"const {type} {name} = {expression};")
    return Symbol(body, name, type)


def as_python(value: Any) -> str:
    """Return the Python text of a symbol or a constant."""
    return value.name if isinstance(value, Symbol) else f"({np.asarray(value).item()!r})"


def promote(value: Any, type: str) -> Any:
    """Widen a truth value to "i64" or "f64", or an integer to "f64", as Numba does."""
    if (spell(value)[1], type) not in (("bool", "i64"), ("bool", "f64"), ("i64", "f64")):
        return value
    if isinstance(value, Symbol):
        return emit(f"{type}({{}})", (value,), type, python=f"{{}} * 1{'.0' * (type == 'f64')}")
    return float(value) if type == "f64" else int(value)


def emit(
    template: str,
    operands: tuple[object, ...],
    result: str | None = None,
    *,
    skip: int = 0,
    python: str | None = None,
) -> Symbol:
    """Append `template` applied to `operands`, which after the first `skip` get one type.

    Unsigned integers mix with nothing, because Numba and C promote them differently.
    """
    given = [spell(operand)[1] for operand in operands[skip:]]
    widest = "f64" if "f64" in given else "i64" if "i64" in given else given[0]
    operands = (*operands[:skip], *(promote(operand, widest) for operand in operands[skip:]))
    texts, types = zip(*map(spell, operands), strict=True)
    if len(set(types[skip:])) > 1:
        raise TypeError(f"a formula cannot mix {' and '.join(given)} in {template}")
    body = next(operand.body for operand in operands if isinstance(operand, Symbol))
    symbol = define(body, template.format(*texts), result or types[-1])
    body.python.append(f"{symbol.name} = {(python or template).format(*map(as_python, operands))}")
    return symbol


def print_record(record: type[Record]) -> str:
    """Return the C struct of `record`, with a check that the compiler lays it out as NumPy does."""
    name, dtype = record.__name__, record.dtype()
    fields = "".join(f"  {C_TYPES[dtype[field]]} {field};\n" for field in dtype.names or ())
    check = f'static_assert(sizeof({name}) == {dtype.itemsize}, "layout of {name}");'
    # So aligned, a record can be loaded as one word. A plain copy may still take it field by field.
    aligned = f"alignas({dtype.itemsize}) " if dtype.itemsize in (8, 16) else ""
    return f"struct {aligned}{name} {{\n{fields}}};\n{check}\n"


def print_formula(formula: Callable[..., Any], name: str | None = None) -> str:
    """Return `formula` as a `__device__` function. A tuple is returned as a struct."""
    name = name or formula.__name__
    hints = get_type_hints(formula)
    hints.pop("return")
    body = Body()
    symbols = {
        key: _RecordSymbol(body, key, hint)
        if issubclass(hint, Record)
        else Symbol(body, key, C_TYPES[np.dtype(hint)])
        for key, hint in hints.items()
    }
    result = formula(**symbols)
    parameters = ", ".join(
        f"{symbol.type} {key}"
        if isinstance(symbol, Symbol)
        else f"{'' if symbol._assigned else 'const '}{hints[key].__name__}& {key}"
        for key, symbol in symbols.items()
    )
    prefix, returns = "", "void"
    if isinstance(result, tuple):
        texts, types = zip(*map(spell, result), strict=True)
        returns = f"{name}_result"
        members = "".join(f"  {type} item{i};\n" for i, type in enumerate(types))
        prefix = f"struct {returns} {{\n{members}}};\n"
        body.append(f"return {{{', '.join(texts)}}};")
    elif result is not None:
        text, returns = spell(result)
        body.append(f"return {text};")
    statements = "".join(f"  {statement}\n" for statement in body)
    return f"{prefix}__device__ __forceinline__ {returns} {name}({parameters}) {{\n{statements}}}\n"
