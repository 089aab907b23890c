"""Guided binning finds the codes of a plain search."""

import numpy as np
import pytest

from gpuboost.backends.cpu.binning import bin_table
from gpuboost.collective import SingleProcess
from gpuboost.data.cuts import find_cuts
from gpuboost.data.layout import arrange
from gpuboost.threads import Pool


def hard_columns(n_rows):
    random = np.random.default_rng(0)
    normal, largest = random.normal(size=n_rows), np.finfo(np.float64).max
    choices = [
        [1.0],
        [np.nan],
        [0.0, np.inf],
        [-np.inf, np.inf],
        [-np.inf, -1, 0, 1, np.inf, np.nan],
        [-largest, -1e300, 0, 1e-300, 1e300, largest],
        np.arange(-40, 40) * 5e-324,
        1e15 + np.arange(200) / 8,
    ]
    spread = [normal, np.exp(9 * normal), -np.exp(9 * normal), np.where(normal > 2, np.inf, normal)]
    return np.column_stack([random.choice(values, n_rows) for values in choices] + spread * 7)


@pytest.mark.parametrize("max_bin", [2, 3, 256, 4096])
@pytest.mark.parametrize("n_jobs", [1, 3])
def test_codes_are_those_of_a_plain_search(max_bin, n_jobs):
    X = hard_columns(9000)
    with Pool(n_jobs) as pool:
        cuts = find_cuts(X[:6000], None, {}, max_bin, pool, SingleProcess())
        edges = np.split(cuts.edges, cuts.starts[1:-1])
        for feature, own in enumerate(edges):  # a value on a cut goes above it
            X[: len(own), feature] = own
        X[-3:] = np.array([np.nan, np.inf, -np.inf])[:, None]
        columns = bin_table(X, cuts, arrange(cuts, X, X.shape[1], 1 << 14, True), pool)
    for values, own, home in zip(X.T, edges, columns.homes, strict=True):
        expected = np.where(np.isnan(values), 0, np.searchsorted(own, values, "right") - 1)
        found = columns.bytes[home] if home >= 0 else columns.shorts[~home]
        np.testing.assert_array_equal(found, expected)
