import tracemalloc

import numpy as np
import pytest
import scipy.sparse

from gpuboost import Dataset, train
from tests.tables import fit


def make_sparse(n_rows, n_features, density, seed=0):
    random = np.random.default_rng(seed)
    X = scipy.sparse.random_array((n_rows, n_features), density=density, format="csr", rng=random)
    X.data = random.normal(size=X.nnz)
    return X, X @ random.normal(size=n_features)


def test_sparse_and_dense_tables_mix_freely(device):
    X, y = make_sparse(2000, 30, 0.2)
    dense = X.toarray()
    evals = [(Dataset(X, y), "sparse"), (Dataset(dense, y), "dense")]
    boosters = [fit("regression", table, y, evals=evals, device=device) for table in (X, dense)]
    assert boosters[0].fingerprint == boosters[1].fingerprint
    for booster in boosters:
        assert booster.evals_result["sparse"] == booster.evals_result["dense"]
        assert (booster.predict(X, device=device) == booster.predict(dense)).all()


@pytest.mark.parametrize("max_bin", [3, 64, 256])
def test_long_sparse_tables_get_the_cuts_of_their_dense_form(max_bin):
    X, y = make_sparse(150_000, 6, 1.0)
    shares = np.array([0.0002, 0.002, 0.05, 0.5, 0.999, 1])
    dense = X.toarray() * (np.random.default_rng(1).random(X.shape) < shares)
    params = {"max_bin": max_bin, "max_depth": 10}
    sparse = fit("regression", scipy.sparse.csr_array(dense), y, **params)
    assert sparse.fingerprint == fit("regression", dense, y, **params).fingerprint


def test_many_groups_of_many_bins(cuda):
    X, y = make_sparse(4000, 3000, 0.02)
    expected = fit("regression", X.toarray(), y).fingerprint
    assert fit("regression", X, y).fingerprint == expected
    assert fit("regression", X, y, device=cuda).fingerprint == expected


def test_duplicates_add_up_and_the_input_is_left_alone():
    X = scipy.sparse.csr_array(([1.0, 2.0, 0.0, 5.0], [1, 1, 0, 0], [0, 3, 4, 4]), (3, 2))
    y = [1.0, 2.0, 4.0]
    assert fit("regression", X, y).fingerprint == fit("regression", X.toarray(), y).fingerprint
    assert X.indices.tolist() == [1, 1, 0, 0]


def test_a_table_without_entries(device):
    X = scipy.sparse.csr_array((4, 3))
    booster = fit("regression", X, [1.0, 2.0, 3.0, 6.0], device=device)
    assert booster.predict(X, device=device) == pytest.approx([3] * 4)


def test_nothing_is_made_dense():
    X, y = make_sparse(100_000, 20_000, 1e-4)  # 16 GB if it were
    fit("regression", X[:500], y[:500]).predict(X[:5])
    tracemalloc.start()
    fit("regression", X, y, n_jobs=2).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6


@pytest.mark.parametrize("n_rows", [1500, 70_000])
def test_under_xgboosts_conventions_an_absent_entry_is_missing(device, n_rows):
    X, y = make_sparse(n_rows, 4, 0.5)
    X.data[::3] = 0
    X.data[X.indices == 1] = np.round(X.data[X.indices == 1])
    dense = np.full(X.shape, np.nan)
    dense[X.tocoo().coords] = X.data
    y += np.isnan(dense).sum(axis=1)
    sets = [Dataset(table, y, as_xgboost=True) for table in (X, dense)]
    evals = list(zip(sets, ["sparse", "dense"], strict=True))
    sparse, full = (train({"device": device, "max_depth": 3}, s, 2, evals=evals) for s in sets)
    assert sparse.fingerprint == full.fingerprint
    assert sparse.evals_result == full.evals_result
    assert sparse.evals_result["sparse"] == sparse.evals_result["dense"]
