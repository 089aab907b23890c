"""Gauss-Legendre rules, from + - * / alone, so that every machine gets the same bits."""

import functools
import math

import numpy as np

from gpuboost.arrays import Array

_NEWTON_STEPS = 6  # each doubles the correct digits, and the first guess has one or two


@functools.cache
def gauss_legendre(n: int) -> tuple[Array, Array]:
    """The `n` points in (0, 1) and weights that integrate each polynomial of degree below 2n."""
    roots = -_cosine(math.pi * (np.arange(n) + 0.75) / (n + 0.5))
    for _ in range(_NEWTON_STEPS):
        value, slope = _legendre(n, roots)
        roots = roots - value / slope
    _, slope = _legendre(n, roots)
    return (1 + roots) / 2, 1 / ((1 - roots) * (1 + roots) * slope * slope)


def _cosine(angles: Array) -> Array:
    """Taylor's series, for angles from 0 to pi."""
    total = np.ones_like(angles)
    for order in range(30, 0, -2):
        total = 1 - total * angles * angles / (order * (order - 1))
    return total


def _legendre(n: int, x: Array) -> tuple[Array, Array]:
    """The Legendre polynomial of degree `n`, and its derivative."""
    before, value = np.ones_like(x), x
    for k in range(2, n + 1):
        before, value = value, ((2 * k - 1) * x * value - (k - 1) * before) / k
    return value, n * (before - x * value) / ((1 - x) * (1 + x))
