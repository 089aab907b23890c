"""A formula gives on lanes the bits that it gives on scalars."""

import numpy as np
import pytest

from gpuboost.backends.cpu.vectors import load, store
from gpuboost.formulas.elementary import exp, random_bits, sort_key
from gpuboost.formulas.lanes import LANES
from gpuboost.formulas.primitives import (
    float_bits,
    floor,
    formula,
    sqrt,
    to_float,
    to_int,
    to_signed,
    to_unsigned,
    where,
)
from gpuboost.jit import loop


@formula
def rounded(x):
    return to_int(floor(sqrt(where((x >= 0.0) & (x <= 1e9), x, 2.0)) * 3 - 7))


@formula
def hashed(x):
    return to_signed(random_bits(to_unsigned(5), -float_bits(x) >> 3))


@formula
def signs(x):
    return float_bits(-to_float(where(x != x, 1, 0) << 2) / 3.0)


@formula
def exponential(x):
    return float_bits(exp(x))


@pytest.mark.parametrize("function", [rounded, hashed, signs, exponential, sort_key])
def test_lanes_agree_with_scalars(function):
    def both(values, results):
        for i in range(0, len(values), LANES):
            store(results[0], i, function(load(values, i)))
        for i in range(len(values)):
            results[1, i] = function(values[i])

    special = [0.0, -0.0, np.nan, np.inf, -np.inf, 5e-324, -1e308, 1.0]
    values = np.append(special, np.random.default_rng(0).normal(0, 100, 7 * LANES))
    results = np.zeros((2, len(values)), np.int64)
    loop(both, cache=False)(values, results)
    np.testing.assert_array_equal(*results)
    assert np.ptp(results)
