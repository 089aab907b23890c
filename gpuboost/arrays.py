"""Host arrays. Shapes and dtypes are documented where an array is declared."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

Array = np.ndarray[Any, Any]

CACHE_LINE = 64  # bytes


def read_only(array: Array) -> Array:
    view = array.view()
    view.flags.writeable = False
    return view


def starts_of(sizes: Array | Sequence[int]) -> Array:
    """int64 [runs + 1]: where each run starts if they lie end to end, and then their total."""
    starts = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, dtype=np.int64, out=starts[1:])
    return starts


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """Zeros that start a cache line, with room to load a vector from the last element on."""
    n_bytes = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(n_bytes + 2 * CACHE_LINE, np.uint8)
    return memory[-memory.ctypes.data % CACHE_LINE :][:n_bytes].view(dtype).reshape(shape)
