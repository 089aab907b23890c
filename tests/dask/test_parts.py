"""Processes with few rows, no rows or no weight, as threads that each call the plain estimator."""

import numpy as np
import pytest
import scipy.sparse
from sklearn.base import clone
from sklearn.metrics import mean_absolute_error

from gpuboost import GPUBoostClassifier, GPUBoostRanker, GPUBoostRegressor
from gpuboost.data.parts import Parts
from tests.cluster import run_cluster

BOUNDS = [0, 0, 6, 96, 240]  # the second process has one query, and no weight
EVAL_BOUNDS = [0, 60, 60, 60, 90]

rng = np.random.default_rng(0)
X = rng.normal(size=(240, 4)).astype(np.float32)
X[:, 3] = rng.integers(30, size=240)
SIGNAL = X[:, 0] + X[:, 1] ** 2 + X[:, 3] % 2
QID = np.repeat(rng.permutation(40), 6)
WEIGHT = np.repeat(rng.random(40) * (np.arange(40) > 0), 6) / 100
SHORT = {"n_estimators": 3, "max_depth": 3, "n_jobs": 1, "feature_types": list("qqqc")}

CASES = {
    "curves": (
        GPUBoostClassifier(eval_metric=["auc", "aucpr", "logloss"], class_weight="balanced"),
        SIGNAL > 1,
    ),
    "classes": (GPUBoostClassifier(eval_metric="auc"), np.digitize(SIGNAL, [1, 2]).astype(str)),
    "quantile": (
        GPUBoostRegressor(
            objective="reg:quantileerror", quantile_alpha=0.3, eval_metric=mean_absolute_error
        ),
        SIGNAL,
    ),
    "ndcg": (GPUBoostRanker(), np.digitize(SIGNAL, [1, 2])),
    "map": (GPUBoostRanker(objective="rank:map", eval_metric=["map@3", "ndcg-"]), SIGNAL > 2),
    "pairwise": (GPUBoostRanker(objective="rank:pairwise"), SIGNAL > 2),
}


def fit(model, y, rows=slice(None), some=slice(90), collective=None, table=X):
    def part(rows):
        own = table[rows]
        return own if collective is None else Parts([own[:4], own[4:]], collective)

    queries = {"qid": QID[rows], "eval_qid": [QID[some]]} if model.kind == "ranker" else {}
    sets = {"eval_set": [(part(some), y[some])], "sample_weight_eval_set": [WEIGHT[some]]}
    model = clone(model).fit(part(rows), y[rows], WEIGHT[rows], **sets, **queries)
    return model.booster_.fingerprint, model.evals_result_


def fit_in_parts(model, y, table=X):
    def work(collective):
        rows, some = (slice(*ends[collective.rank :][:2]) for ends in (BOUNDS, EVAL_BOUNDS))
        return fit(model, y, rows, some, collective, table)

    return run_cluster(4, work)


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("backend", ["cpu", "cuda"])
def test_the_model_and_scores_are_those_of_one_process(name, backend, simulate):
    model, y = CASES[name]
    model = clone(model).set_params(**SHORT)
    expected = fit(model, y)
    simulate()
    assert fit_in_parts(model.set_params(device=backend), y) == [expected] * 4


@pytest.mark.parametrize("backend", ["cpu", "cuda"])
def test_sparse_parts(backend, simulate):
    model, table = GPUBoostRegressor(**SHORT), scipy.sparse.csr_array(np.maximum(X, 0))
    expected = fit(model, SIGNAL, table=table)
    simulate()
    assert fit_in_parts(model.set_params(device=backend), SIGNAL, table) == [expected] * 4


@pytest.mark.parametrize("name", ["curves", "ndcg"])
def test_the_automatic_defaults(name, monkeypatch):
    monkeypatch.setattr("gpuboost.automatic.trial._MOST_ROUNDS", 4)
    model, y = CASES[name]
    model = clone(model).set_params(**SHORT | {"n_estimators": None})
    assert fit_in_parts(model, y) == [fit(model, y)] * 4


@pytest.mark.parametrize(
    ("model", "wrong"),
    [
        (GPUBoostRegressor(), np.nan),
        (GPUBoostClassifier(), np.inf),
        (GPUBoostRegressor(objective="count:poisson"), -2),
        (GPUBoostRegressor(eval_metric="mape"), 0),
        (GPUBoostRanker(), 0.5),
    ],
)
def test_an_error_counts_the_rows_of_all(model, wrong):
    y = np.ones(len(X))
    y[[70, 80, 200]] = wrong
    with pytest.raises(ValueError, match="row 70") as whole:
        fit(model.set_params(**SHORT), y)
    with pytest.raises(ValueError, match="row 70") as in_parts:
        fit_in_parts(model, y)
    assert str(in_parts.value) == str(whole.value)


def test_a_ranker_resumes_from_the_checkpoint_of_one_process(tmp_path):
    model = GPUBoostRanker(**SHORT, checkpoint=tmp_path)
    expected = fit(model, SIGNAL > 2)
    assert fit_in_parts(model, SIGNAL > 2) == [expected] * 4
    assert len(list(tmp_path.iterdir())) == 1
