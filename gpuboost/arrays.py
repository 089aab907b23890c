"""The type of host arrays. Shapes and dtypes are documented where an array is declared."""

from collections.abc import Sequence
from typing import Any

import numpy as np

Array = np.ndarray[Any, Any]


def read_only(array: Array) -> Array:
    view = array.view()
    view.flags.writeable = False
    return view


def starts_of(sizes: Array | Sequence[int]) -> Array:
    """int64 [runs + 1]: where each run starts if they lie end to end, and then their total."""
    starts = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, dtype=np.int64, out=starts[1:])
    return starts
