"""Stages: formulas that index arrays, so that a pass over the rows is written once.

A stage is `stage(data, output, index)`, where `data` is a named tuple of arrays and numbers whose
fields have the annotations below. A back end calls it for every output and index, in any order.
"""

import sys
from collections.abc import Callable
from typing import Annotated, Any, TypeVar, get_args, get_type_hints

from numba.extending import overload

from gpuboost.formulas.primitives import formula
from gpuboost.formulas.symbolic import Body, Symbol, define, spell
from gpuboost.jit import loop

F = TypeVar("F", bound=Callable[..., Any])
Stage = Callable[[Any, int, int], Any]

# Contiguous arrays in back-end memory, with their C type and number of dimensions.
Floats = Annotated[Any, "f64", 1]
Ints = Annotated[Any, "i64", 1]
FloatGrid = Annotated[Any, "f64", 2]
IntGrid = Annotated[Any, "i64", 2]


def fields_of(data: type) -> dict[str, tuple[str, int]]:
    """The C type and the number of dimensions of each field of a stage's data."""
    return {
        name: get_args(hint)[1:] or ("f64" if hint is float else "i64", 0)
        for name, hint in get_type_hints(data, include_extras=True).items()
    }


def variant(*parts: Callable[..., Any]) -> Callable[[F], F]:
    """Decorate a formula that is a closure over `parts`, and name it after them.

    Numba's cache identifies a function by pickling it, which is repeatable only for one that its
    module holds under its name.
    """

    def decorate(function: F) -> F:
        names = [function.__name__, *(part.__qualname__.replace(".", "_") for part in parts)]
        function.__name__ = function.__qualname__ = "_".join(names)
        setattr(sys.modules[function.__module__], function.__name__, function)
        return formula(function)

    return decorate


def stage_loop(function: F, stage: Stage, *options: bool) -> F:
    """Compile a loop that is a closure over a stage and these options.

    Cached variants must not share a symbol, and the cache knows nothing about users' code.
    """
    function.__qualname__ += "".join(f"_{part}" for part in (stage.__name__, *options))
    return loop(function, cache="_traced_" not in stage.__name__)


class _ArraySymbol:
    def __init__(self, body: Body, name: str, type: str) -> None:
        self.body, self.name, self.type = body, name, type

    def element(self, index: Any) -> str:
        if isinstance(index, tuple):
            return f"{self.name}[{spell(index[0])[0]} * {self.name}_stride + {spell(index[1])[0]}]"
        return f"{self.name}[{spell(index)[0]}]"

    def __getitem__(self, index: Any) -> Symbol:
        return define(self.body, self.element(index), self.type)

    def __setitem__(self, index: Any, value: object) -> None:
        self.body.append(f"{self.element(index)} = {spell(value)[0]};")


def or_one(array: Any, index: int) -> Any:
    """An element of `array`, or 1.0 if the array is empty."""
    if isinstance(array, _ArraySymbol):
        return define(array.body, f"{array.name} ? {array.element(index)} : 1.0", "f64")
    return array[index] if len(array) else 1.0


@overload(or_one, jit_options={"forceinline": True, "_nrt": False})  # type: ignore[untyped-decorator]
def _compile_or_one(array: Any, index: Any) -> Any:
    def compiled(array: Any, index: Any) -> Any:
        return array[index] if len(array) else 1.0

    return compiled


def print_struct(data: type, name: str) -> str:
    """Return the C struct of a stage's data. A grid is a pointer and a stride."""
    lines = []
    for field, (type, dimensions) in fields_of(data).items():
        lines.append(f"  {type}{'*' if dimensions else ''} {field};\n")
        if dimensions == 2:
            lines.append(f"  i64 {field}_stride;\n")
    return f"struct {name} {{\n{''.join(lines)}}};\n"


def print_stage(stage: Stage, name: str, struct: str, returns: str = "void") -> str:
    """Return `stage` as a `__device__` function. `returns` is a struct if it returns a tuple."""
    body, data = Body(), data_of(stage)
    symbols = [
        (_ArraySymbol if dimensions else Symbol)(body, f"data.{field}", type)
        for field, (type, dimensions) in fields_of(data).items()
    ]
    indices: list[Any] = [Symbol(body, "i64(output)", "i64"), Symbol(body, "index", "i64")]
    result = stage(data(*symbols), *indices)
    if result is not None:
        body.append(f"return {{{', '.join(spell(value)[0] for value in result)}}};")
    statements = "".join(
        f"  {'[[maybe_unused]] ' * statement.startswith('const')}{statement}\n"
        for statement in body
    )
    head = f"{returns} {name}(const {struct}& data, int output, i64 index)"
    return f"__device__ __forceinline__ {head} {{\n{statements}}}\n"


def data_of(stage: Stage) -> type:
    """The type of a stage's first argument."""
    data: type = next(iter(get_type_hints(stage).values()))
    return data
