"""Features that share a byte give the model that they give apart."""

import numpy as np
import pytest

from gpuboost import Dataset, train
from gpuboost.backends.cpu import binning, bundles


def few_valued(n_rows, levels, seed=0):
    """Every third column has missing values, and every fourth is categorical."""
    random = np.random.default_rng(seed)
    X = random.integers(levels, size=(n_rows, len(levels))).astype(np.float32)
    y = np.sin(X) @ random.normal(size=len(levels)) + random.normal(size=n_rows)
    X[:, ::3][random.random(X[:, ::3].shape) < 0.1] = np.nan
    return Dataset(X, y, feature_types=["qqqc"[i % 4] for i in range(len(levels))])


@pytest.mark.parametrize("n_rows", [3000, 150_000])
@pytest.mark.parametrize(
    "params",
    [{}, {"gradient_limbs": 1}, {"gradient_limbs": 3}, {"colsample_bytree": 0.4}, {"n_jobs": 3}],
)
def test_bundles_do_not_change_the_model(n_rows, params, monkeypatch):
    levels = [1, 2, 2, 2, 3, 1, 5, 2, 16, 17, 127, 128, 129, 1000, 2, 2, 4] * 3
    data, make_rows, sizes = few_valued(n_rows, levels), binning.make_rows, []

    def watched(*args):
        rows = make_rows(*args)
        sizes.append(rows.bytes.size)
        return rows

    monkeypatch.setattr(binning, "make_rows", watched)
    params = {"max_depth": 3, "n_jobs": 1, "device": "cpu"} | params
    together = train(params, data, 6)
    monkeypatch.setattr(bundles, "most_joint_bins", lambda *_: 0)
    assert together.fingerprint == train(params, data, 6).fingerprint
    assert sizes[0] < sizes[1] or "colsample_bytree" in params


def test_a_missing_value_in_the_last_row_is_not_taken_for_another_code():
    X = np.random.default_rng(0).integers(2, size=(20_000, 8)).astype(np.float32)
    X[-1, 5], y = np.nan, np.arange(20_000) == 19_999
    params = {"max_depth": 1, "learning_rate": 1, "reg_lambda": 0, "device": "cpu"}
    np.testing.assert_allclose(train(params, Dataset(X, y), 1).predict(X), y, atol=1e-3)
