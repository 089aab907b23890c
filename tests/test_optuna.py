import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone

import gpuboost
import gpuboost.xgb as xgb
from gpuboost.optuna import PruningCallback

optuna = pytest.importorskip("optuna")

X = np.random.default_rng(0).normal(size=(300, 3))
y = X[:, 0] * 2


def core_train(rate, callbacks):
    data = gpuboost.Dataset(X, y)
    gpuboost.train({"learning_rate": rate}, data, 8, evals=[(data, "test")], callbacks=callbacks)


def core_cv(rate, callbacks):
    gpuboost.cv({"learning_rate": rate}, gpuboost.Dataset(X, y), 8, callbacks=callbacks)


def core_estimator(rate, callbacks):
    model = gpuboost.GPUBoostRegressor(n_estimators=8, learning_rate=rate, callbacks=callbacks)
    clone(model).fit(X, y, eval_set=[(X, y)])


def xgb_train(rate, callbacks):
    data = xgb.DMatrix(X, y)
    xgb.train({"eta": rate}, data, 8, [(data, "test")], callbacks=callbacks)


def xgb_cv(rate, callbacks):
    xgb.cv({"eta": rate}, xgb.DMatrix(X, y), 8, callbacks=callbacks)


def xgb_estimator(rate, callbacks):
    xgb.XGBRegressor(n_estimators=8, eta=rate, callbacks=callbacks).fit(X, y, eval_set=[(X, y)])


def check_pruning(fit, make_callback, steps):
    """A fast learner runs to its end, and a slow one is cut off after the warm-up."""

    def objective(trial):
        fit([0.5, 0.01][trial.number], [make_callback(trial)])
        return 0.0

    study = optuna.create_study(pruner=optuna.pruners.MedianPruner(1, n_warmup_steps=4))
    study.optimize(objective, 2)
    fast, slow = study.trials
    assert (fast.state.name, list(fast.intermediate_values)) == ("COMPLETE", steps)
    assert (slow.state.name, slow.last_step) == ("PRUNED", 4)
    assert fast.intermediate_values[4] < 0.5 < 1.5 < slow.intermediate_values[4]


@pytest.mark.parametrize(
    "fit", [core_train, core_cv, core_estimator, xgb_train, xgb_cv, xgb_estimator]
)
def test_a_slow_trial_is_pruned(fit):
    check_pruning(fit, lambda trial: PruningCallback(trial, interval=2), [0, 2, 4, 6])


@pytest.mark.parametrize(
    ("fit", "key"),
    [(xgb_train, "test-rmse"), (xgb_cv, "test-rmse"), (xgb_estimator, "validation_0-rmse")],
)
def test_optunas_own_callback_works_through_the_adapter(fit, key):
    pytest.importorskip("xgboost")
    theirs = pytest.importorskip("optuna_integration.xgboost").XGBoostPruningCallback
    check_pruning(fit, lambda trial: theirs(trial, key), list(range(8)))


def test_a_score_that_does_not_exist_is_named():
    trial = optuna.create_study().ask()
    with pytest.raises(ValueError, match="Did you mean 'test-rmse'"):
        core_cv(0.3, [PruningCallback(trial, "test-rmsle")])
    with pytest.raises(ValueError, match="needs an evaluation set"):
        xgb.train({}, xgb.DMatrix(X, y), 2, callbacks=[PruningCallback(trial)])


def test_the_example_prunes_and_learns(monkeypatch, capsys):
    example = str(Path(__file__).parents[1] / "examples" / "tuning.py")
    monkeypatch.setattr(sys, "argv", [example, "--rows=800", "--trials=8", "--rounds=25"])
    runpy.run_path(example, run_name="__main__")
    output = capsys.readouterr().out
    assert re.match(r"8 trials, of which [1-5] were pruned", output)
    assert float(re.search(r"test log loss +([\d.]+)", output)[1]) < 0.5
