"""Python's plain values as strict JSON. What JSON lacks becomes an object with one "$" key."""

import datetime
import decimal
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gpuboost.arrays import Array
from gpuboost.model.levels import require

MAX_NESTING = 32
_MAX_CLASS_BYTES = 1 << 28  # a string dtype can be far wider than its values

_READERS: dict[str, Callable[[Any], Any]] = {
    "$float": float,
    "$pairs": dict,
    "$tuple": tuple,
    "$bytes": bytes.fromhex,
    "$decimal": decimal.Decimal,
    "$datetime": datetime.datetime.fromisoformat,
    "$date": datetime.date.fromisoformat,
    "$time": datetime.time.fromisoformat,
    "$timedelta": lambda parts: datetime.timedelta(*parts),
}


def encode(value: Any, depth: int = 0) -> Any:
    require(depth < MAX_NESTING, f"values are nested over {MAX_NESTING} deep")
    match value:
        case float():
            return value if math.isfinite(value) else {"$float": str(value)}
        case None | str() | int():
            return value
        case np.generic() if value.dtype.kind in "biuf":
            return encode(float(value) if value.dtype.kind == "f" else value.item(), depth)
        case list():
            return [encode(item, depth + 1) for item in value]
        case dict() if all(isinstance(key, str) and key not in _READERS for key in value):
            return {key: encode(item, depth + 1) for key, item in value.items()}
    tag, content = _tagged(value)
    return {tag: encode(content, depth + 1)}


def _tagged(value: Any) -> tuple[str, Any]:
    match value:
        case dict():
            return "$pairs", [list(pair) for pair in value.items()]
        case tuple():
            return "$tuple", list(value)
        case bytes():
            return "$bytes", value.hex()
        case decimal.Decimal():
            return "$decimal", str(value)
        case datetime.datetime():
            return "$datetime", value.isoformat()
        case datetime.date():
            return "$date", value.isoformat()
        case datetime.time():
            return "$time", value.isoformat()
        case datetime.timedelta():
            return "$timedelta", [value.days, value.seconds, value.microseconds]
    raise TypeError(
        f"a model file cannot hold {value!r}, of type {type(value).__name__}. "
        "Use strings, numbers, booleans or dates"
    )


def decode(value: Any, depth: int = 0) -> Any:
    require(depth < MAX_NESTING, f"values are nested over {MAX_NESTING} deep")
    if isinstance(value, list):
        return [decode(item, depth + 1) for item in value]
    if not isinstance(value, dict):
        return value
    items = {key: decode(item, depth + 1) for key, item in value.items()}
    if len(items) == 1 and (tag := next(iter(items))) in _READERS:
        return _READERS[tag](items[tag])
    return items


def encode_classes(classes: Array) -> dict[str, Any]:
    kind = classes.dtype.kind
    values = classes.astype(np.int64) if kind in "mM" else classes  # in the dtype's own unit
    return {"dtype": kind if kind == "T" else classes.dtype.str, "values": encode(values.tolist())}


def decode_classes(section: dict[str, Any]) -> Array:
    name, values = section["dtype"], decode(section["values"])
    require(isinstance(name, str) and isinstance(values, list), "the classes are not a list")
    require(name == "T" or name[:2].lstrip("<>|") in tuple("biufmMOSU"), "the classes have no type")
    dtype = np.dtype(name)
    require(dtype.kind != "V", "the classes have no type")
    require(dtype.itemsize * len(values) <= _MAX_CLASS_BYTES, "the classes are too wide")
    require(len(set(values)) == len(values), "the classes are not distinct")
    with np.errstate(all="raise"):
        classes = np.fromiter(values, object, len(values))
        classes = classes.astype(np.int64) if dtype.kind in "mM" else classes
        return classes.astype(dtype)
