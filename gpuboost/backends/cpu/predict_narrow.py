"""Walk float64 features down a forest's float32 form, whose vectors hold twice the rows, exactly.

That form has its thresholds rounded up. A value is rounded down, unless that takes it below a
threshold that it has reached: then it is rounded up. This needs the thresholds of a feature to
stay distinct in float32.
"""

from typing import Any, NamedTuple

import numpy as np

from gpuboost.arrays import Array
from gpuboost.backends.cpu.predict_tiles import bits_of
from gpuboost.formulas.primitives import formula
from gpuboost.jit import signed, unsigned
from gpuboost.model.forest import Forest
from gpuboost.model.keys import order_key, threshold_keys

_BITS_PER_GAP = 256  # so that about one value in as many is searched for in vain
_MOST_WORDS = 1 << 27  # a bit's number fits 32 bits
_MIXER = np.uint32(0x9E3779B1)


class Gaps(NamedTuple):
    """The gaps between neighbouring float32 values that hold a threshold."""

    names: Array  # int64 [gap + 1], increasing: (feature << 32) + the order key above it
    thresholds: Array  # float64 [gap + 1]; the last is NaN
    marks: Array  # uint32 [word]: a bit for each gap, by its hash


@formula
def _place_of(key: int, n_words: int) -> int:
    return unsigned(np.uint32(np.uint32(key) * _MIXER)) * unsigned(n_words) >> unsigned(27)


def find_gaps(forest: Forest) -> Gaps | None:
    """None if float32 would merge two thresholds."""
    is_numeric = ~forest.is_leaf & (forest.nodes["set"] < 0)
    features, exact = forest.nodes["feature"][is_numeric], forest.nodes["threshold"][is_numeric]
    keys = threshold_keys(exact, np.dtype(np.float32))
    names = (features.astype(np.int64) << 32) + keys
    names, firsts, places = np.unique(names, return_index=True, return_inverse=True)
    if (exact != exact[firsts][places]).any():
        return None
    with np.errstate(over="ignore", under="ignore"):
        is_inside = exact[firsts] != exact[firsts].astype(np.float32)
    firsts = firsts[is_inside]
    marks = np.zeros(len(firsts) * _BITS_PER_GAP // 32 + 1, np.uint32)[:_MOST_WORDS]
    bits = (keys[firsts].astype(np.uint32) * _MIXER).astype(np.int64) * len(marks) >> 27
    np.bitwise_or.at(marks, bits >> 5, (1 << (bits & 31)).astype(np.uint32))
    names = np.append(names[is_inside], np.iinfo(np.int64).max)
    return Gaps(names, np.append(exact[firsts], np.nan), marks)


@formula
def _key_above(nearest: float, shift: int) -> int:
    return order_key(signed(bits_of(nearest)), 0x7FFFFFFF) + signed(np.int32(shift)) + 1


@formula
def narrow(gaps: Gaps, feature: int, exact: Array, nearest: Array, shifts: Array) -> None:
    """Store the `nearest` float32 values, and what to add to their keys: -1, 0 or 1, as uint32.

    `shifts` has room for as many again.
    """
    marks, places = gaps.marks, shifts[len(exact) :]
    for i in range(len(exact)):
        rounded: Any = np.float32(exact[i])
        shift = -signed(rounded > exact[i])
        nearest[i], shifts[i] = rounded, shift
        places[i] = _place_of(_key_above(rounded, shift), len(marks))
    for i in range(len(exact)):
        if np.uint32(marks[places[i] >> unsigned(5)] >> (places[i] & unsigned(31))) & np.uint32(1):
            name = (signed(feature) << 32) + _key_above(nearest[i], shifts[i])
            low, count = 0, len(gaps.names)
            while count > 1:
                half = count >> 1
                low, count = low + half * (gaps.names[low + half - 1] < name), count - half
            if gaps.names[low] == name and exact[i] >= gaps.thresholds[low]:
                shifts[i] += 1
