"""A merge sort of many segments at once. The twin of kernels/sort.cu."""

import numpy as np

from gpuboost.arrays import Array
from gpuboost.calls import claim
from gpuboost.formulas.machine import Sorted
from gpuboost.formulas.primitives import where
from gpuboost.jit import loop, unsigned

RUN = 128  # up to this length, vectorised counting beats merging
_RUNS_PER_TASK = 32
_MOVES_PER_KEY = 8


def cut(starts: Array, width: int) -> Array:
    """The starts, and the last end, of the runs of up to `width` places in each segment."""
    counts = -(-np.diff(starts) // width)
    within = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
    return np.append(np.repeat(starts[:-1], counts) + within * width, starts[-1])


@loop
def sort_runs(thread: int, tasks: Array, keys: Array, target: Sorted, runs: Array) -> None:
    """Move each key to its place in its run, found by counting the keys that precede it."""
    for first in claim(tasks, len(runs) - 1, _RUNS_PER_TASK):
        for run in range(first, min(first + _RUNS_PER_TASK, len(runs) - 1)):
            own = keys[runs[run] : runs[run + 1]]
            for i in range(len(own)):
                key, place = own[i], runs[run]
                for j in range(len(own)):
                    place += own[j] < key + (j < i)  # no key is the largest integer
                target.keys[place], target.origins[place] = key, runs[run] + i


@loop
def _pack(keys: Array, mask: int, packed: Array) -> None:
    for i in range(len(keys)):
        packed[i] = keys[i] & ~mask | i


@loop
def _unpack(keys: Array, mask: int, first: int, target: Sorted) -> bool:
    """Turn sorted, packed origins into a sorted run, unless that takes too many moves."""
    for i in range(len(keys)):
        origin = target.origins[i] & mask
        target.keys[i], target.origins[i] = keys[origin], first + origin
    moves = 0
    for i in range(1, len(keys)):
        key, origin, place = target.keys[i], target.origins[i], i
        while place and target.keys[place - 1] > key:
            target.keys[place], target.origins[place] = (
                target.keys[place - 1],
                target.origins[place - 1],
            )
            place -= 1
        target.keys[place], target.origins[place] = key, origin
        moves += i - place
        if moves > _MOVES_PER_KEY * len(keys):
            return False
    return True


def sort_long_run(keys: Array, target: Sorted, runs: Array, run: int) -> None:
    """Sort one run with NumPy, which releases the GIL. Equal keys may end in any order.

    NumPy sorts values several times faster than indices. So each index replaces its key's low bits,
    and an insertion sort then mends the few keys that differ only there.
    """
    first, end = int(runs[run]), int(runs[run + 1])
    keys, own = keys[first:end], Sorted(target.keys[first:end], target.origins[first:end])
    mask = (1 << len(keys).bit_length()) - 1
    _pack(keys, mask, own.origins)
    own.origins.sort()
    if not _unpack(keys, mask, first, own):
        order = np.argsort(keys)
        own.keys[:], own.origins[:] = keys[order], first + order


@loop
def merge_runs(
    thread: int, tasks: Array, source: Sorted, target: Sorted, runs: Array, width: int
) -> None:
    """Merge the first `width` places of each run with the rest of it."""
    for run in claim(tasks, len(runs) - 1, 1):
        left, end = runs[run], runs[run + 1]
        right = middle = min(left + width, end)
        for place in range(runs[run], end):
            overtakes = (
                source.keys[unsigned(min(right, end - 1))]
                < source.keys[unsigned(min(left, end - 1))]
            )
            from_right = (left == middle) | ((right < end) & overtakes)
            taken = unsigned(where(from_right, right, left))
            target.keys[place], target.origins[place] = source.keys[taken], source.origins[taken]
            left, right = left + (not from_right), right + from_right
