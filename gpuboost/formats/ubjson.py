"""Universal Binary JSON, as XGBoost writes it.

PyPI's readers make a Python object of each number in a typed array, and those arrays are nearly
all of a model. Here they are NumPy arrays.
"""

import io
import struct
from collections.abc import Iterator
from typing import Any

import numpy as np

from gpuboost.model.levels import require

_NUMBERS = {b"i": ">b", b"U": ">B", b"I": ">h", b"l": ">i", b"L": ">q", b"d": ">f", b"D": ">d"}
_MARKERS = {np.dtype(code).str[1:]: marker for marker, code in _NUMBERS.items()}
_CONSTANTS = {b"Z": None, b"T": True, b"F": False}


def is_ubjson(content: bytes) -> bool:
    return content[:1] == b"{" and content[1:2] in _NUMBERS


def loads(content: bytes) -> Any:
    stream = io.BytesIO(content)

    def take(count: int) -> bytes:
        require(0 <= count <= len(content) - stream.tell(), "it is cut short")
        return stream.read(count)

    def number(marker: bytes) -> Any:
        return struct.unpack(_NUMBERS[marker], take(struct.calcsize(_NUMBERS[marker])))[0]

    def markers_until(end: bytes, marker: bytes) -> Iterator[bytes]:
        while marker != end:
            yield marker
            marker = take(1)

    def array(marker: bytes) -> Any:
        if marker == b"$":
            dtype = np.dtype(_NUMBERS[take(1)])
            require(take(1) == b"#", "a typed array has no length")
            return np.frombuffer(take(number(take(1)) * dtype.itemsize), dtype)
        if marker == b"#":
            return [value(take(1)) for _ in range(number(take(1)))]
        return [value(first) for first in markers_until(b"]", marker)]

    def value(marker: bytes) -> Any:
        if marker == b"{":
            keys = (take(number(first)).decode() for first in markers_until(b"}", take(1)))
            return {key: value(take(1)) for key in keys}
        if marker == b"[":
            return array(take(1))
        if marker == b"S":
            return take(number(take(1))).decode()
        return _CONSTANTS[marker] if marker in _CONSTANTS else number(marker)

    return value(take(1))


def dumps(document: Any) -> bytes:
    """Of dicts, lists, strings, integers and NumPy arrays."""
    return b"".join(_parts(document))


def _integer(number: int) -> bytes:
    return struct.pack(">cq", b"L", number)


def _text(text: str) -> bytes:
    return _integer(len(encoded := text.encode())) + encoded


def _parts(value: Any) -> Iterator[bytes]:
    if isinstance(value, np.ndarray):
        yield b"[$" + _MARKERS[value.dtype.str[1:]] + b"#" + _integer(len(value))
        yield value.astype(value.dtype.newbyteorder(">")).tobytes()
    elif isinstance(value, dict):
        yield b"{"
        for key, item in value.items():
            yield _text(key)
            yield from _parts(item)
        yield b"}"
    elif isinstance(value, list):
        yield b"[#" + _integer(len(value))
        for item in value:
            yield from _parts(item)
    else:
        yield b"S" + _text(value) if isinstance(value, str) else _integer(value)
