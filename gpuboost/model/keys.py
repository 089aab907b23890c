"""Feature values and thresholds as integers that sort like them."""

from typing import Any

import numpy as np

from gpuboost.arrays import Array
from gpuboost.formulas.primitives import formula, where


@formula
def order_key(bits: int, magnitude_mask: int) -> int:
    """An integer that sorts like the float with these sign-extended bits. Both zeros give 0."""
    return where(bits < 0, -(bits & magnitude_mask), bits)


def threshold_keys(thresholds: Array, dtype: np.dtype[Any]) -> Array:
    """Keys that a value of type `dtype` reaches exactly when it reaches the float64 threshold.

    No value reaches a NaN.
    """
    with np.errstate(over="ignore", under="ignore"):
        narrow = thresholds.astype(dtype)
        narrow = np.where(narrow < thresholds, np.nextafter(narrow, dtype.type(np.inf)), narrow)
    bits: Any = narrow.view(f"i{dtype.itemsize}").astype(np.int64)
    largest = np.iinfo(f"i{dtype.itemsize}").max
    return np.where(np.isnan(thresholds), largest, order_key(bits, largest))
