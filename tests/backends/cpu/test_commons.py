"""Skipping each column's common code gives the model that adding it gives."""

import numpy as np
import pytest
from numba.core.registry import cpu_target

from gpuboost import Dataset, train
from gpuboost.backends.cpu.row_major import RowMajor
from gpuboost.backends.cpu.vectors import has_avx512

pytestmark = pytest.mark.skipif(not has_avx512(cpu_target.target_context), reason="needs AVX-512")


def mostly_constant(n_rows, seed=0):
    """The common value of a column is 0, missing, or one amid the others. Some have few values."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, 75)).astype(np.float32)
    X[:, 60:] = X[:, 60:].round()
    common = np.resize(np.float32([0, np.nan, 0.3]), X.shape[1])
    X = np.where(random.random(X.shape) < 0.93, common, X)
    y = np.nan_to_num(X, nan=1) @ random.normal(size=X.shape[1]) + random.normal(size=n_rows)
    return Dataset(X, y)


@pytest.mark.parametrize("n_rows", [2000, 80_000])
@pytest.mark.parametrize(
    "params",
    [
        {"gradient_limbs": 1},
        {"gradient_limbs": 3},
        {"colsample_bytree": 0.5, "subsample": 0.7},
        {"n_jobs": 3},
    ],
)
def test_skipping_does_not_change_the_model(n_rows, params, monkeypatch):
    data, lay_out, would_skip = mostly_constant(n_rows), RowMajor._lay_out, []

    def without_skips(self):
        lay_out(self)
        would_skip.append(self.bundles.skips.all())
        self.bundles.skips[:] = False

    params = {"max_depth": 5, "n_jobs": 1, "device": "cpu"} | params
    skipping = train(params, data, 6)
    monkeypatch.setattr(RowMajor, "_lay_out", without_skips)
    assert skipping.fingerprint == train(params, data, 6).fingerprint
    assert set(would_skip) == {True}
