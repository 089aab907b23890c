"""The loops around stages, sums over rows, and softmax. The twin of kernels/scoring.cu."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from gpuboost.arrays import Array
from gpuboost.calls import claim
from gpuboost.formulas.elementary import INFINITY_BITS, exp, log, magnitude
from gpuboost.formulas.primitives import maximum, to_float, where
from gpuboost.formulas.stages import Stage, stage_loop
from gpuboost.jit import atomic_add, atomic_max, loop
from gpuboost.tree.quantisation import fixed_point_scale, to_fixed_point

_TASK_ROWS = 8192
NORMALISED_ROWS = 512  # of all classes stay in cache between two passes


def _declare_assume(typing_context: Any, condition: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.assume(args[0])

    return types.void(types.boolean), generate


_assume: Callable[[bool], None] = intrinsic(_declare_assume)


@functools.cache
def loop_over(stage: Stage) -> Callable[..., None]:
    def each(thread: int, tasks: Array, data: Any, n_outputs: int, count: int) -> None:
        for first in claim(tasks, count, _TASK_ROWS):
            for output in range(n_outputs):
                for index in range(first, min(first + _TASK_ROWS, count)):
                    _assume(index >= 0)  # checks for negative indices would prevent vectorising
                    stage(data, output, index)

    return stage_loop(each, stage)


@loop
def find_largest(thread: int, tasks: Array, values: Array, largest: Array) -> None:
    for first in claim(tasks, values.shape[1], _TASK_ROWS):
        for output in range(len(values)):
            part, own = values[output][first : first + _TASK_ROWS], 0
            for i in range(len(part)):
                own = maximum(own, magnitude(part[i]))
            atomic_max(largest, output, own)


@loop
def add_fixed_point(
    thread: int, tasks: Array, values: Array, largest: Array, bits: int, totals: Array
) -> None:
    for first in claim(tasks, values.shape[1], _TASK_ROWS):
        for output in range(len(values)):
            if largest[output] < INFINITY_BITS:
                part, own = values[output][first : first + _TASK_ROWS], 0
                scale = fixed_point_scale(largest[output], bits)
                for i in range(len(part)):
                    own += to_fixed_point(part[i], scale)
                atomic_add(totals, output, own)


@loop
def normalise(
    thread: int, tasks: Array, margins: Array, normalisers: Array, winners: Array, room: Array
) -> None:
    totals = room[thread]
    for first in claim(tasks, len(normalisers), NORMALISED_ROWS):
        tops, leaders = normalisers[first : first + NORMALISED_ROWS], winners[first:]
        for i in range(len(tops)):
            tops[i], leaders[i], totals[i] = -np.inf, 0.0, 0.0
        for output in range(len(margins)):
            own = margins[output][first:]
            for i in range(len(tops)):
                leaders[i] = where(own[i] > tops[i], to_float(output), leaders[i])
                tops[i] = maximum(own[i], tops[i])
        for output in range(len(margins)):
            own = margins[output][first:]
            for i in range(len(tops)):
                totals[i] += exp(own[i] - tops[i])
        for i in range(len(tops)):
            tops[i] += log(totals[i])
