"""Turning margins into predictions on the host. `kernels/links.cu` is the twin."""

import functools
from collections.abc import Callable

from gpuboost.arrays import Array
from gpuboost.formulas.elementary import exp
from gpuboost.formulas.primitives import maximum
from gpuboost.jit import loop
from gpuboost.objectives.point import Link, identity, softmax


def ascending(margin: float) -> float:
    """The link that marks the outputs as quantiles, which are sorted so that they never cross."""
    return margin


def apply_link(link: Link, margins: Array) -> None:
    """Turn contiguous float64 margins [row, output] into predictions, in place."""
    if link is softmax:
        _to_probabilities(margins)
    elif link is ascending:
        margins.sort(axis=1)
    elif link is not identity:
        linker(link)(margins.ravel())


@functools.cache
def linker(link: Link) -> Callable[[Array], None]:
    """The loop that applies a formula to each element of a vector."""

    def apply(margins: Array) -> None:
        for index in range(len(margins)):
            margins[index] = link(margins[index])

    apply.__qualname__ += f"_{link.__name__}"
    return loop(apply)


@loop
def _to_probabilities(margins: Array) -> None:
    for row in range(len(margins)):
        values = margins[row]
        top, total = values[0], 0.0
        for k in range(len(values)):
            top = maximum(top, values[k])
        for k in range(len(values)):
            values[k] = exp(values[k] - top)
            total += values[k]
        for k in range(len(values)):
            values[k] /= total
