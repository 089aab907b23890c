"""Tell users' functions apart, by their code and the values that they can reach."""

import contextlib
import functools
import types
from collections.abc import Mapping
from typing import Any

import numpy as np

_PLAIN = str | bytes | int | float | None


def describe(value: Any, seen: frozenset[int] = frozenset()) -> Any:
    """Nested lists and plain values that are the same in another process."""
    if isinstance(value, _PLAIN):
        return value
    if id(value) in seen:
        return "again"
    if isinstance(value, types.ModuleType | type):
        return value.__name__
    if (parts := _parts_of(value)) is not None:
        return [describe(part, seen | {id(value)}) for part in parts]
    import joblib

    with contextlib.suppress(Exception):  # a lock or an open file says nothing of a loss
        return joblib.hash(value)
    return type(value).__name__


def _parts_of(value: Any) -> list[Any] | None:
    if isinstance(value, types.CodeType):
        return [value.co_code, value.co_consts, value.co_names]
    if isinstance(value, types.FunctionType):
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        return [value.__code__, cells, value.__defaults__, value.__kwdefaults__, _globals_of(value)]
    if isinstance(value, types.MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, functools.partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, set | frozenset):
        return sorted(map(repr, value))
    if hasattr(value, "__dict__") and not hasattr(value, "shape"):
        methods = [m for m in vars(type(value)).values() if isinstance(m, types.FunctionType)]
        return [type(value), vars(value), methods if callable(value) else None]
    return None


def _globals_of(function: types.FunctionType) -> list[Any]:
    """The numbers and arrays that it names, and the functions of its own module."""
    named = (function.__globals__.get(name) for name in function.__code__.co_names)
    return [
        value
        for value in named
        if isinstance(value, _PLAIN | tuple | np.ndarray | np.generic)
        or (isinstance(value, types.FunctionType) and value.__module__ == function.__module__)
    ]
