import numpy as np
import pytest

from gpuboost.collective import SingleProcess
from gpuboost.data.cuts import find_cuts
from gpuboost.threads import Pool
from tests.tables import fit


def cuts_of(column, max_bin=256):
    with Pool(2) as pool:
        cuts = find_cuts(np.asarray(column)[:, None], None, {}, max_bin, pool, SingleProcess())
    return cuts.edges[2:]


def counts_of(column, max_bin=256):
    cuts = cuts_of(column, max_bin)
    assert (np.diff(cuts) > 0).all()
    return np.bincount(np.searchsorted(cuts, column, side="right"))


def test_few_values_are_cut_at_their_midpoints():
    assert cuts_of([3.0, 1.0, np.nan, 1.0, 8.0, -0.0, 0.0]).tolist() == [0.5, 2.0, 5.5]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_value_in_one_row_of_many_gets_a_bin(dtype):
    column = np.zeros(400_000, dtype)
    column[np.arange(1, 255) * 1500] = np.arange(1, 255)
    column[7] = -0.0
    assert cuts_of(column).tolist() == [value + 0.5 for value in range(254)]


@pytest.mark.parametrize("max_bin", [3, 16, 256])
@pytest.mark.parametrize("n_rows", [30_000, 300_000])
def test_quantile_bins_are_even_and_max_bin_counts_the_missing_code(max_bin, n_rows):
    counts = counts_of(np.sort(np.random.default_rng(0).lognormal(size=n_rows)), max_bin)
    assert len(counts) == max_bin - 1
    assert 0.75 < counts.min() / counts.mean() <= counts.max() / counts.mean() < 1.25


@pytest.mark.parametrize("heavy", [-9.0, 0.0, 9.0])
def test_a_heavy_value_gets_one_bin_and_the_rest_share_the_others(heavy):
    column = np.append(np.random.default_rng(0).normal(size=5000), np.full(50_000, heavy))
    counts = np.sort(counts_of(column))
    assert len(counts) == 255
    assert counts[-1] == 50_000
    assert counts[-2] <= 25


@pytest.mark.parametrize("n_round", [60, 140, 200])
def test_many_round_numbers_among_others_leave_no_large_bin(n_round):
    random = np.random.default_rng(0)
    column = np.append(np.repeat(np.arange(n_round), 250), random.uniform(0, 300, 10_000))
    assert counts_of(column).max() < 3 * len(column) / 255


def test_dtype_does_not_change_the_cuts():
    column = np.random.default_rng(0).normal(size=100_000).astype(np.float32)
    assert cuts_of(column).tolist() == cuts_of(column.astype(np.float64)).tolist()


@pytest.mark.parametrize(
    "values",
    [
        1_700_000_000 + np.arange(60),
        1 + np.arange(8) * np.spacing(1.0),
        np.float32(1) + np.arange(8, dtype=np.float32) * np.spacing(np.float32(1)),
        np.arange(-4, 4, dtype=np.float32) * np.float32(1e-45),
        np.arange(-4, 4) * 5e-324,
        np.array([-np.inf, -1.7e308, -1, 1.6e308, 1.7e308, np.inf]),
        np.array([-np.inf, -3.4e38, 3.4e38, np.inf], np.float32),
        np.array([-np.inf, np.inf]),
    ],
)
def test_neighbouring_values_are_told_apart(device, values):
    X, y = values[:, None], np.arange(len(values), dtype=float)
    params = {"n_estimators": 1, "learning_rate": 1, "reg_lambda": 0, "max_depth": 8}
    booster = fit("regression", X, y, **params, device=device)
    np.testing.assert_allclose(booster.predict(X, device=device), y, atol=1e-6)


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (1.7e9 + np.arange(60), True),
        (1.7e9 + np.arange(2), True),
        (1.7e9 + np.arange(200_000) % 2, True),
        (1.7e9 + np.arange(200_000), True),
        (np.array([1e50, 2e50]), True),
        (np.arange(5000) / 10, False),
        (np.random.default_rng(0).normal(size=300), False),
        (np.random.default_rng(0).normal(size=200_000), False),
    ],
)
def test_cuts_know_where_float32_is_too_coarse(column, expected):
    with Pool(1) as pool:
        cuts = find_cuts(column[:, None], None, {}, 256, pool, SingleProcess())
    assert cuts.needs_float64.tolist() == [expected]
