"""Callbacks, schedules, offsets, continued training and cross-validation."""

import pickle
import time

import numpy as np
import pytest
from sklearn import metrics, model_selection

from gpuboost import Dataset, cv, train
from tests.tables import OBJECTIVES, fit, make_table

X, Y = make_table("binary", 600, 4)
DATA = Dataset(X, Y)
BINARY = OBJECTIVES["binary"]


def test_callbacks_see_every_round_and_can_stop(device):
    seen = []

    def watch(info):
        seen.append((info.round, info.scores["all"]["logloss"], info.booster().n_rounds))

    callbacks = [lambda info: info.round == 3, watch, lambda info: "not a request to stop"]
    booster = train(
        BINARY | {"device": device}, DATA, 99, evals=[(DATA, "all")], callbacks=callbacks
    )
    assert seen == list(
        zip(range(4), booster.evals_result["all"]["logloss"], range(1, 5), strict=True)
    )
    assert pickle.loads(pickle.dumps(booster)).fingerprint == train(BINARY, DATA, 4).fingerprint


def test_the_time_limit_keeps_the_finished_rounds(device, monkeypatch):
    seconds = []  # one passes in each round
    monkeypatch.setattr(time, "monotonic", lambda: len(seconds))
    params = BINARY | {"time_limit": 4.5, "device": device}
    booster = train(params, DATA, 99, callbacks=[seconds.append])
    assert booster.fingerprint == train(BINARY, DATA, 5).fingerprint


@pytest.mark.parametrize("schedule", [[0.5, 0.25, 0.125], lambda round: 0.5 / 2**round])
def test_a_schedule_gives_each_round_its_rate(device, schedule):
    stepwise = None
    for rate in (0.5, 0.25, 0.125):
        stepwise = train(BINARY | {"learning_rate": rate}, DATA, 1, xgb_model=stepwise)
    scheduled = train(BINARY | {"learning_rate": schedule, "device": device}, DATA, 3)
    assert scheduled.fingerprint == stepwise.fingerprint


def test_fifty_and_fifty_rounds_equal_a_hundred(device):
    params = BINARY | {"subsample": 0.7, "colsample_bytree": 0.5, "max_depth": 3, "device": device}
    half = train(params, DATA, 50)
    assert (
        train(params, DATA, 50, xgb_model=half).fingerprint == train(params, DATA, 100).fingerprint
    )
    with pytest.raises(
        ValueError, match=r"trained under binary:logistic.*cannot continue under reg"
    ):
        train({}, DATA, xgb_model=half)


def test_early_stopping_follows_the_last_metric_upwards(device):
    params = BINARY | {"eval_metric": ["logloss", "auc"], "device": device}
    evals = [(Dataset(X[400:], Y[400:]), "valid")]
    booster = train(params, Dataset(X[:400], Y[:400]), evals=evals, early_stopping_rounds=3)
    curve = booster.evals_result["valid"]["auc"]
    assert booster.best_iteration == np.argmax(curve) == len(curve) - 4
    assert booster.best_score == pytest.approx(
        metrics.roc_auc_score(Y[400:], booster.predict(X[400:]))
    )


def test_early_stopping_refuses_a_metric_of_nan():
    params = {"eval_metric": lambda y, p: np.nan, "early_stopping_rounds": 2}
    with pytest.raises(ValueError, match="NaN in round 0"):
        train(params, DATA, evals=[(DATA, "all")])


def test_a_model_continues_only_with_its_own_quantiles():
    params = {"objective": "reg:quantileerror", "quantile_alpha": 0.1}
    with pytest.raises(ValueError, match="other parameters of reg:quantileerror"):
        train(params | {"quantile_alpha": 0.4}, DATA, xgb_model=train(params, DATA, 1))


def test_base_margin_is_an_offset_and_is_needed_at_predict(device):
    X, y = make_table("regression", 500, 3)
    offsets = np.random.default_rng(0).integers(-9, 9, 500)
    booster = train({"device": device}, Dataset(X, y + offsets, base_margin=offsets), 3)
    plain = fit("regression", X, y, base_score=0, max_depth=6).predict(X)
    shifted = booster.predict(X, base_margin=offsets, device=device)
    np.testing.assert_allclose(shifted - offsets, plain, atol=1e-6)
    np.testing.assert_allclose(booster.predict(X, base_margin=0), plain, atol=1e-6)
    with pytest.raises(ValueError, match="trained with base_margin and needs one; 0 is allowed"):
        booster.predict(X)


@pytest.mark.parametrize(
    ("params", "offsets", "message"),
    [
        ({}, np.where(np.arange(600) == 8, np.nan, 0), "base_margin is NaN.*row 8"),
        ({}, np.zeros(5), r"base_margin has shape \(5,\)"),
        ({}, np.zeros((600, 2)), "base_margin has 2 columns, but the model has 1"),
        ({"base_score": 1}, 0, "base_score has no effect"),
        ({}, 0, "'plain': base_margin must be given for all sets or for none"),
    ],
)
def test_bad_offsets_are_refused(params, offsets, message):
    evals = [(DATA, "plain")] if "plain" in message else []
    with pytest.raises(ValueError, match=message):
        train(params, Dataset(X, Y, base_margin=offsets), evals=evals)


@pytest.mark.parametrize("task", ["binary", "classes"])
def test_cv_predicts_each_row_by_the_model_that_did_not_see_it(device, task):
    X, y = make_table(task, 300, 3)
    params = OBJECTIVES[task] | {"learning_rate": 0.6, "max_depth": 3, "device": device}
    result = cv(params, Dataset(X, y), nfold=4, stratified=True, early_stopping_rounds=3)
    (curves,) = result.scores.values()
    assert result.best_iteration == curves.mean(axis=1).argmin() == len(curves) - 4
    assert sorted(np.concatenate([test for _, test in result.folds])) == list(range(300))
    for (rows, test), score in zip(result.folds, curves[result.best_iteration], strict=True):
        alone = train(params, Dataset(X[rows], y[rows]), result.best_iteration + 1)
        assert (result.predictions[test] == alone.predict(X[test])).all()
        assert score == pytest.approx(metrics.log_loss(y[test], result.predictions[test]))
        assert np.abs(np.bincount(y[test]) - np.bincount(y) / 4).max() < 1


def test_cv_keeps_groups_and_queries_together():
    groups = np.random.default_rng(0).integers(0, 30, 600)
    ranked = cv({"objective": "rank:ndcg"}, Dataset(X, Y, qid=groups), 2)
    for result in (ranked, cv(BINARY, DATA, 2, groups=groups, stratified=X[:, 0] > 0)):
        assert len(result.folds) == 3
        assert all(set(groups[rows]).isdisjoint(groups[test]) for rows, test in result.folds)
    with pytest.raises(ValueError, match="must keep queries whole"):
        cv({"objective": "rank:ndcg"}, Dataset(X, Y, qid=groups), folds=model_selection.KFold())
    with pytest.raises(ValueError, match="groups has no effect"):
        cv(BINARY, DATA, groups=groups, folds=model_selection.KFold())


def test_cv_takes_a_splitter_or_a_list():
    splitter = model_selection.TimeSeriesSplit(2)
    result = cv(BINARY, DATA, 2, folds=splitter)
    assert np.isnan(result.predictions).tolist() == [True] * 200 + [False] * 400
    listed = cv(BINARY, DATA, 2, folds=list(splitter.split(X)))
    np.testing.assert_array_equal(listed.predictions, result.predictions)
    with pytest.raises(ValueError, match="nfold and stratified have no effect"):
        cv(BINARY, DATA, 2, folds=splitter, nfold=3)
    with pytest.raises(ValueError, match="row numbers from 0 to 599"):
        cv(BINARY, DATA, 2, folds=[([0, 600], [1])])
