"""What a fit does when `n_estimators` is not given."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from gpuboost import (
    Dataset,
    GPUBoostClassifier,
    GPUBoostRanker,
    GPUBoostRegressor,
    load_model,
    train,
)
from gpuboost.automatic import encoding, trial
from gpuboost.automatic.choice import Judge
from tests.random_fits import TASKS, draw_fit
from tests.tables import make_shops, make_table

X, Y = make_shops(1200)
NEW_X, NEW_Y = make_shops(3000, seed=1)


@pytest.fixture(scope="module")
def model():
    return GPUBoostClassifier().fit(X, Y, eval_set=[(NEW_X, NEW_Y)])


@pytest.fixture
def brief(monkeypatch):
    """Short trials, after which every recipe is blended."""
    monkeypatch.setattr(trial, "most_rounds", lambda rate: 2)
    choose = Judge.choose_blend
    monkeypatch.setattr(Judge, "choose_blend", lambda self, all: (all, choose(self, all)[1]))
    monkeypatch.setattr(Judge, "find_useless", lambda self, trial: frozenset())


def test_the_defaults_beat_plain_boosting(model):
    plain = GPUBoostClassifier(n_estimators=100).fit(X, Y)
    chosen, given = (log_loss(NEW_Y, fitted.predict_proba(NEW_X)) for fitted in (model, plain))
    assert chosen < 0.95 * given
    assert model.booster_.params["held_out"]["logloss"] == pytest.approx(chosen, rel=0.2)
    assert (plain.booster_.n_rounds, plain.recipes_) == (100, [])


def test_an_evaluation_set_is_scored_each_round_and_changes_nothing(model):
    curve = model.evals_result_["validation_0"]["logloss"]
    assert len(curve) == model.booster_.n_rounds == sum(r["n_estimators"] for r in model.recipes_)
    for rounds in (1, 40, len(curve)):
        p = model.predict_proba(NEW_X, iteration_range=(0, rounds))
        assert curve[rounds - 1] == pytest.approx(log_loss(NEW_Y, p))
    assert GPUBoostClassifier().fit(X, Y).booster_.fingerprint == model.booster_.fingerprint


def test_the_model_is_an_ordinary_forest(model, tmp_path):
    margins = model.decision_function(NEW_X[:50])
    values = model.shap_values(NEW_X[:50])
    assert values.shape == (50, 5)
    np.testing.assert_allclose(values.sum(axis=1), margins, atol=1e-9)
    model.save_model(tmp_path / "model.json")
    loaded = load_model(tmp_path / "model.json")
    assert (loaded.booster_.fingerprint, loaded.recipes_) == (
        model.booster_.fingerprint,
        model.recipes_,
    )

    xgboost = pytest.importorskip("xgboost")
    frame = NEW_X[:50].astype(dict.fromkeys(["shop", "item", "size"], "category"))
    exported = model.booster_.to_xgboost()
    theirs = exported.predict(xgboost.DMatrix(frame, enable_categorical=True), output_margin=True)
    np.testing.assert_allclose(theirs, margins, atol=1e-4)


def test_an_unseen_category_is_missing(model):
    unseen, missing = (NEW_X[:50].assign(item=value) for value in ("new", None))
    np.testing.assert_array_equal(model.predict_proba(unseen), model.predict_proba(missing))


def test_given_values_win_and_chosen_ones_can_be_given(monkeypatch):
    monkeypatch.setattr(Judge, "find_useless", lambda self, trial: frozenset())
    features, y = make_table("regression", 300, 3)
    given = {"max_depth": 2, "learning_rate": 0.25, "subsample": 1.0}
    chosen = GPUBoostRegressor(**given).fit(features, y)
    assert all(recipe | given == recipe for recipe in chosen.recipes_)
    assert chosen.booster_.forest.depths.max() == 2
    members = [
        GPUBoostRegressor(**recipe, random_state=seed).fit(features, y).predict(features)
        for seed, recipe in enumerate(chosen.recipes_)
    ]
    np.testing.assert_allclose(np.mean(members, axis=0), chosen.predict(features), atol=1e-12)


def test_early_stopping_on_the_users_set_trains_once():
    model = GPUBoostClassifier(early_stopping_rounds=7).fit(X, Y, eval_set=[(NEW_X, NEW_Y)])
    assert len(model.evals_result_["validation_0"]["logloss"]) == model.best_iteration_ + 8
    assert model.best_score_ == pytest.approx(log_loss(NEW_Y, model.predict_proba(NEW_X)))


def test_a_callback_sees_only_the_final_rounds(brief):
    seen = []
    watch = [lambda info: seen.append((info.round, info.booster().n_rounds)) or info.round == 5]
    assert GPUBoostClassifier(callbacks=watch).fit(X, Y).booster_.n_rounds == 6
    assert seen == [(round, round + 1) for round in range(6)]


def test_a_metric_that_does_not_suit_the_labels_is_refused():
    with pytest.raises(ValueError, match="mape"):
        GPUBoostRegressor(eval_metric="mape").fit(X, Y)


def test_a_time_limit_leaves_a_model():
    assert GPUBoostClassifier(time_limit=1e-6).fit(X, Y).booster_.n_rounds == 1


@pytest.mark.parametrize("n_rows", [2, 9, 20])
def test_a_few_rows_and_a_class_of_one_member(n_rows):
    features = np.arange(n_rows)[:, None] * [1.0, -1.0]
    y = np.where(np.arange(n_rows) < n_rows // 2, "low", "high")
    y[-1] = "one"
    model = make_pipeline(StandardScaler(), GPUBoostClassifier()).fit(features, y)
    assert model.predict_proba(features).shape == (n_rows, len(set(y)))
    assert model.score(features, y) >= (0.5 if n_rows == 2 else 0.75)


@pytest.mark.parametrize("kind", ["ids", "number ids", "random"])
def test_a_useless_column_does_not_hurt(model, kind):
    def extended(frame, first):
        ids = np.random.default_rng(first).permutation(len(frame)) + first
        extra = {"ids": ids.astype(str), "number ids": ids, "random": (ids % 200).astype(str)}
        return frame.assign(extra=extra[kind])

    wider = GPUBoostClassifier().fit(extended(X, 0), Y).predict_proba(extended(NEW_X, 10**6))
    assert log_loss(NEW_Y, wider) < 1.03 * log_loss(NEW_Y, model.predict_proba(NEW_X))


def test_noise_gives_a_nearly_constant_model():
    noise = np.random.default_rng(5).normal(size=len(X))
    assert GPUBoostRegressor().fit(X, noise).predict(NEW_X).std() < 0.08
    assert GPUBoostClassifier().fit(X, noise > 0).predict_proba(NEW_X)[:, 1].std() < 0.04


@pytest.mark.parametrize("levels", [17, 120])
def test_a_category_that_matters_only_in_an_interaction_is_learned(levels):
    random = np.random.default_rng(0)
    shop, price = random.integers(levels, size=6000), random.normal(size=6000)
    frame = pd.DataFrame({"shop": pd.Categorical(shop), "price": price})
    y = random.normal(size=levels)[shop] * price + 0.3 * random.normal(size=6000)
    chosen, plain = (
        GPUBoostRegressor(n_estimators=rounds)
        .fit(frame[:4000], y[:4000])
        .score(frame[4000:], y[4000:])
        for rounds in (None, 100)
    )
    assert chosen > plain - 0.02


@pytest.mark.parametrize("seed", range(3))
def test_the_parity_of_three_columns_is_learned(seed, short_trials):
    bits = np.random.default_rng(seed).integers(2, size=(1000, 3))
    assert (
        GPUBoostClassifier().fit(bits, bits.sum(axis=1) % 2).score(bits, bits.sum(axis=1) % 2) == 1
    )


def test_an_output_of_small_scale_keeps_its_columns(short_trials):
    features = np.random.default_rng(0).normal(size=(600, 5))
    y = np.column_stack([1e5 * features[:, 0], features[:, 3]])
    assert GPUBoostRegressor().fit(features, y).score(features, y) > 0.9


def test_a_metric_that_stops_moving_does_not_stop_the_rounds(short_trials):
    features = np.random.default_rng(0).normal(size=(500, 2))
    model = GPUBoostClassifier(eval_metric="auc").fit(features, features[:, 0] > 0)
    assert log_loss(features[:, 0] > 0, model.predict_proba(features)) < 0.03
    assert model.booster_.params["held_out"]["auc"] > 0.99


def test_a_chosen_model_is_continued_with_its_values(model):
    longer = GPUBoostClassifier(n_estimators=5, max_depth=2).fit(X, Y, xgb_model=model).booster_
    assert longer.params["learning_rate"] == model.recipes_[0]["learning_rate"]
    assert (longer.params["max_depth"], longer.n_rounds) == (2, model.booster_.n_rounds + 5)


def test_the_ranker_holds_out_whole_queries():
    features, y = make_table("classes", 900, 4)
    qid = np.random.default_rng(0).integers(40, size=900)
    model = GPUBoostRanker().fit(features[:600], y[:600], qid=qid[:600])
    assert model.recipes_
    assert model.score(features[600:], y[600:], qid=qid[600:]) > 0.93


def test_constraints_hold_through_the_encoding():
    rules = {"monotone_constraints": {"price": -1}, "interaction_constraints": [["shop", "item"]]}
    model = GPUBoostClassifier(**rules, learning_rate=0.3).fit(
        X[:400].eval("price = -price"), Y[:400]
    )
    step = model.decision_function(NEW_X.assign(price=1.0)) - model.decision_function(
        NEW_X.assign(price=-1.0)
    )
    assert step.max() < 0
    assert np.ptp(step) < 1e-9  # price interacts with nothing


def test_every_back_end_chooses_and_trains_the_same(cuda, brief):
    boosters = [GPUBoostClassifier(device=d).fit(X[:500], Y[:500]).booster_ for d in ("cpu", cuda)]
    assert len(boosters[0].params["recipes"]) == 5
    assert boosters[0].fingerprint == boosters[1].fingerprint
    assert boosters[0].params["held_out"] == boosters[1].params["held_out"]


def test_every_container_gives_the_same(brief, monkeypatch):
    codes = X.apply(lambda column: column if column.name == "price" else pd.factorize(column)[0])
    table, types = codes.to_numpy(float), ["q", "c", "c", "c"]

    def fingerprint(features):
        return train({}, Dataset(features, Y, feature_types=types)).fingerprint

    expected = fingerprint(table)
    assert fingerprint(scipy.sparse.csr_array(table)) == expected
    batches = [(table[:70], Y[:70]), (table[70:], Y[70:])]
    assert train({}, Dataset.from_batches(batches, feature_types=types)).fingerprint == expected
    monkeypatch.setattr(encoding, "CHUNK_BYTES", 0)  # the encoded table is never whole
    assert fingerprint(table) == expected


@pytest.mark.parametrize("seed", range(2 * len(TASKS)))
def test_any_task_is_scored_as_its_model_predicts(seed, brief):
    """The scores come from the encoded table, and the predictions from the decoded forest."""
    params, features, extras = draw_fit(seed, n_rows=200)
    params |= {"n_estimators": None, "learning_rate": None}
    data = Dataset(features, **extras)
    booster = train(params, data, evals=[(data, "same")])
    idle = params | {"n_estimators": 1, "learning_rate": lambda round: 0.0}
    again = train(idle, data, evals=[(data, "same")], xgb_model=booster)
    for metric, curve in booster.evals_result["same"].items():
        assert again.evals_result["same"][metric] == [pytest.approx(curve[-1], rel=1e-12)]


def test_a_sparse_export_knows_of_a_nan_in_an_encoded_column(brief):
    codes = np.where(X["shop"].isna(), np.nan, pd.factorize(X["shop"])[0])
    table = scipy.sparse.csr_array(np.column_stack([codes, X["price"]]))
    assert train({}, Dataset(table, Y, feature_types=["c", "q"])).sparse_missing is True
