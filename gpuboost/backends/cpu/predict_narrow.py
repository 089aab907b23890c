"""Walk float64 features down a forest's float32 form, whose vectors hold twice the rows, exactly.

That form has its thresholds rounded up. A value is rounded down, unless that takes it below a
threshold that it has reached: then it is rounded up. This needs the thresholds of a feature to
stay distinct in float32.
"""

from typing import Any, NamedTuple

import numpy as np

from gpuboost.arrays import Array
from gpuboost.backends.cpu.predict_tiles import bits_of, magnitude_mask
from gpuboost.formulas.primitives import formula
from gpuboost.jit import signed, unsigned
from gpuboost.model.forest import Forest
from gpuboost.model.keys import order_key, threshold_keys

_WORDS_PER_GAP = 4  # so that about one value in a thousand is searched for in vain
_MIXER = np.uint32(0x9E3779B1)


class Gaps(NamedTuple):
    """The gaps between neighbouring float32 values that hold a threshold."""

    names: Array  # int64 [gap + 1], increasing: (feature << 32) + the order key above it
    thresholds: Array  # float64 [gap + 1]; the last is NaN
    marks: Array  # uint32 [word]: two bits of a word for each gap, by its hash


@formula
def _word_of(hashed: Any, n_words: int) -> Any:
    return hashed * np.uint64(n_words) >> np.uint64(32)


@formula
def _mark_of(hashed: Any) -> Any:
    one, last = np.uint64(1), np.uint64(31)
    return one << (hashed >> np.uint64(6) & last) | one << (hashed >> np.uint64(11) & last)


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
    marks = np.zeros(len(firsts) * _WORDS_PER_GAP + 1, np.uint32)[: 2**32 - 1]
    hashed = (keys[firsts].astype(np.uint32) * _MIXER).astype(np.uint64)
    np.bitwise_or.at(marks, _word_of(hashed, len(marks)), _mark_of(hashed).astype(np.uint32))
    names = np.append(names[is_inside], np.iinfo(np.int64).max)
    return Gaps(names, np.append(exact[firsts], np.nan), marks)


@formula
def _key_above(nearest: float, shift: int) -> int:
    return order_key(signed(bits_of(nearest)), magnitude_mask(nearest)) + shift + 1


@formula
def narrow(gaps: Gaps, feature: int, exact: Array, nearest: Array, shifts: Array) -> None:
    """Store the `nearest` float32 values, and what to add to their keys: -1, 0 or 1, as uint32.

    `shifts` has three times their length.
    """
    marks, words, wanted = gaps.marks, shifts[len(exact) :], shifts[2 * len(exact) :]
    for i in range(len(exact)):
        rounded: Any = np.float32(exact[i])
        shift = -signed(rounded > exact[i])
        nearest[i], shifts[i] = rounded, shift
        hashed = unsigned(np.uint32(np.uint32(_key_above(rounded, shift)) * _MIXER))
        words[i], wanted[i] = _word_of(hashed, len(marks)), _mark_of(hashed)
    for i in range(len(exact)):
        if marks[words[i]] & wanted[i] == wanted[i]:
            name = (signed(feature) << 32) + _key_above(nearest[i], signed(np.int32(shifts[i])))
            low, count = 0, len(gaps.names)
            while count > 1:
                half = count >> 1
                low, count = low + half * (gaps.names[low + half - 1] < name), count - half
            if gaps.names[low] == name and exact[i] >= gaps.thresholds[low]:
                shifts[i] += 1
