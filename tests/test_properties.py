"""What holds for any combination of features."""

import numpy as np
import pytest
import scipy.sparse

from gpuboost import threads
from gpuboost.backends.cpu import memory
from gpuboost.backends.cuda import state
from tests.random_fits import draw_fit, run_fit


def outcome(params, X, extras, **changes):
    booster = run_fit(params, X, extras, **changes)
    offsets = extras.get("base_margin")
    predictions = booster.predict(X, base_margin=offsets, device=changes["device"])
    return booster.fingerprint, booster.evals_result, predictions.tolist()


@pytest.mark.parametrize("seed", range(96))
def test_cuda_gives_the_same_bits(seed, cuda, monkeypatch):
    if seed % 3:  # subtraction then happens in small tables too
        monkeypatch.setattr(state, "KEEP_CELLS_PER_BIN", 0.1)
    drawn = draw_fit(seed)
    assert outcome(*drawn, device=cuda) == outcome(*drawn, device="cpu", n_jobs=1)


@pytest.mark.parametrize("seed", range(100, 148))
def test_threads_and_storage_do_not_matter(seed, monkeypatch):
    params, X, extras = draw_fit(seed, 70_000 if seed % 5 == 0 else None)
    expected = outcome(params, X, extras, device="cpu", n_jobs=1)
    monkeypatch.setattr(threads, "_THREAD_COST", 0.001)
    monkeypatch.setattr(memory, "KEEP_CELLS_PER_BIN", 0.1)
    other = X.toarray() if scipy.sparse.issparse(X) else scipy.sparse.csc_array(X)
    assert outcome(params, X, extras, device="cpu", n_jobs=5) == expected
    assert outcome(params, other, extras, device="cpu", n_jobs=3) == expected


@pytest.mark.parametrize("seed", range(200, 232))
def test_continued_training_equals_one_fit(seed, device):
    """The second part starts from predicted margins, so this also checks those of training."""
    params, X, extras = draw_fit(seed, 900)
    whole = run_fit(params, X, extras, n_estimators=4, device="cpu")
    first = run_fit(params, X, extras, n_estimators=2, device="cpu")
    both = run_fit(params, X, extras, first, n_estimators=2, device=device)
    assert (first.n_rounds, both.n_rounds, both.fingerprint) == (2, 4, whole.fingerprint)
    ((metric, curve),) = whole.evals_result["same"].items()
    assert both.evals_result == {"same": {metric: curve[2:]}}


@pytest.mark.parametrize("seed", range(300, 332))
def test_monotone_constraints_hold(seed):
    params, X, extras = draw_fit(seed, 3000)
    X = X.toarray() if scipy.sparse.issparse(X) else X
    X[:, 0] = np.random.default_rng(seed).normal(size=len(X)) + np.nan_to_num(X[:, 0]) % 5
    extras["feature_types"][0] = "q"
    direction = seed // 16 % 2 * 2 - 1
    unlimited = ("interaction_constraints", "max_cat_to_onehot", "max_cat_threshold")
    params = {name: value for name, value in params.items() if name not in unlimited}
    changes = {"monotone_constraints": {0: direction}, "n_estimators": 12, "learning_rate": 0.3}
    booster = run_fit(params, X, extras, **changes)

    grid = np.repeat(X[:150], 40, axis=0)
    grid[:, 0] = np.tile(np.linspace(-3, 7, 40), 150)
    has_link = "num_class" in params  # a class's probability also depends on the others
    predictions = booster.predict(grid, base_margin=0, output_margin=has_link)
    assert (direction * np.diff(predictions.reshape(150, 40, -1), axis=1) >= 0).all()
