"""Labels, weights and parameters that other libraries get wrong, at default settings too."""

import numpy as np
import pytest
from sklearn.metrics import r2_score

from gpuboost import GPUBoostClassifier, GPUBoostRegressor, load_model
from tests.tables import make_table

pytestmark = pytest.mark.usefixtures("short_trials")

X, Y = make_table("regression", 600, 4)
NEW_X, NEW_Y = make_table("regression", 600, 4, seed=1)


@pytest.fixture(params=[None, 100], ids=["chosen", "given"])
def regressor(request):
    return lambda **params: GPUBoostRegressor(n_estimators=request.param, **params)


@pytest.mark.parametrize(("factor", "shift"), [(1e-12, 0), (1e20, 0), (1, 1e9)])
def test_labels_in_any_units_give_the_same_fit(regressor, factor, shift):
    plain = r2_score(NEW_Y, regressor().fit(X, Y).predict(NEW_X))
    moved = (regressor().fit(X, Y * factor + shift).predict(NEW_X) - shift) / factor
    assert plain > 0.6
    assert r2_score(NEW_Y, moved) == pytest.approx(plain, abs=0.01)


@pytest.mark.parametrize("outlier", [1e9, 1e12])
def test_one_huge_label_harms_the_others_no_more_than_in_xgboost(regressor, outlier):
    xgboost = pytest.importorskip("xgboost")
    y = np.append(outlier, Y[1:])
    ours, theirs = (
        np.median(abs(model.fit(X, y).predict(X) - y))
        for model in (regressor(), xgboost.XGBRegressor(n_jobs=1))
    )
    assert ours < 1.5 * theirs


@pytest.mark.parametrize("objective", ["reg:squarederror", "count:poisson"])
@pytest.mark.parametrize("outlier", [1e15, 1e38])
def test_a_label_that_would_swamp_the_others_is_named(regressor, objective, outlier):
    y = np.exp(Y / 4)
    y[17] = outlier
    with pytest.raises(ValueError, match="label of row 17"):
        regressor(objective=objective).fit(X, y)


@pytest.mark.parametrize("weight", [1e-6, 1 / 600])
def test_small_weights_learn_as_unit_weights_do(regressor, weight):
    light = regressor().fit(X, Y, np.full(600, weight))
    assert light.booster_.fingerprint == regressor().fit(X, Y, np.ones(600)).booster_.fingerprint


def test_large_weights_do_not_weaken_the_chosen_regularisation():
    plain, heavy = (GPUBoostRegressor().fit(X, Y, np.full(600, w)) for w in (1.0, 1024.0))
    np.testing.assert_allclose(heavy.predict(NEW_X), plain.predict(NEW_X), atol=1e-6)


def test_weights_over_twelve_decades_do_as_well_as_unrounded(regressor):
    xgboost = pytest.importorskip("xgboost")
    weights = 10 ** np.random.default_rng(0).uniform(-6, 6, (8, 600))
    ours, theirs = (
        np.mean([r2_score(NEW_Y, model.fit(X, Y, sample_weight=w).predict(NEW_X)) for w in weights])
        for model in (regressor(), xgboost.XGBRegressor(n_jobs=1))
    )
    assert ours > theirs - 0.03


@pytest.mark.parametrize("objective", ["count:poisson", "reg:gamma", "reg:tweedie"])
def test_tiny_positive_labels_are_learned(regressor, objective):
    model = regressor(objective=objective).fit(X, 1e-6 * np.exp(Y / 2))
    assert r2_score(NEW_Y, 2 * np.log(model.predict(NEW_X) / 1e-6)) > 0.6


def test_pseudo_huber_converges_far_from_zero(regressor):
    model = regressor(objective="reg:pseudohubererror").fit(X, 1000 + 150 * Y)
    assert r2_score(1000 + 150 * NEW_Y, model.predict(NEW_X)) > 0.65


@pytest.mark.parametrize(
    ("features", "labels"),
    [(X, np.full(600, 7.0)), (0 * X, Y), (np.nan * X, Y), (X[:1], Y[:1]), (X[:12] * 0, Y[:12])],
)
def test_nothing_to_learn_gives_the_mean(regressor, features, labels):
    np.testing.assert_allclose(
        regressor().fit(features, labels).predict(X), labels.mean(), atol=0.1
    )


def test_everything_uses_the_best_round(tmp_path):
    settings = {"learning_rate": 0.5, "max_depth": 6}
    model = GPUBoostRegressor(n_estimators=200, early_stopping_rounds=5, **settings)
    model.fit(X, Y, eval_set=[(NEW_X, NEW_Y)])
    assert len(model.evals_result_["validation_0"]["rmse"]) == model.best_iteration_ + 6
    best = GPUBoostRegressor(n_estimators=model.best_iteration_ + 1, **settings).fit(X, Y)
    expected = best.predict(X)

    np.testing.assert_array_equal(model.predict(X), expected)
    np.testing.assert_allclose(model.shap_values(X).sum(axis=1), expected, atol=1e-9)
    for format in ("gpuboost", "xgboost"):
        model.save_model(tmp_path / "model.json", format)
        loaded = load_model(tmp_path / "model.json")
        np.testing.assert_allclose(loaded.predict(X), expected, atol=1e-4)


def spoilt(value):
    values = np.ones(600)
    values[[41, 300]] = value
    return values


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y": spoilt(np.nan)}, "y is NaN or infinite in 2 of 600 rows; the first is row 41"),
        ({"y": spoilt(np.inf)}, "y is NaN or infinite in 2 of 600 rows; the first is row 41"),
        ({"sample_weight": spoilt(np.nan)}, "sample_weight is NaN.* 2 of 600.* row 41"),
        ({"sample_weight": spoilt(-1)}, "sample_weight is negative in 2 of 600.* row 41"),
        ({"sample_weight": np.zeros(600)}, "zero in all 600 rows"),
        ({"base_margin": spoilt(np.inf)}, "base_margin is NaN or infinite in 2 of 600.* row 41"),
        ({"y": Y[:599]}, "599.*600"),
        ({"X": X[:0], "y": Y[:0]}, "0 row"),
        ({"eval_set": [(X, spoilt(np.nan))]}, "'validation_0': y is NaN.* row 41"),
    ],
)
def test_bad_rows_are_counted_and_named(regressor, arguments, message):
    with pytest.raises(ValueError, match=message):
        regressor().fit(**{"X": X, "y": Y} | arguments)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"objective": "count:poisson"}, "needs labels that are at least 0"),
        ({"objective": "reg:squarederor"}, "Did you mean 'reg:squarederror'"),
        ({"learning_rate": np.nan}, "learning_rate must be a finite number above 0"),
        ({"subsample": 1.5}, "subsample must be .* at most 1"),
        ({"huber_slope": 2}, "huber_slope has no effect"),
        ({"max_cat_threshold": 2}, "max_cat_threshold has no effect"),
        ({"checkpoint_seconds": 5}, "checkpoint_seconds has no effect"),
    ],
)
def test_bad_parameters_are_named(regressor, params, message):
    with pytest.raises(ValueError, match=message):
        regressor(**params).fit(X, Y)


def test_a_model_with_offsets_asks_for_them(regressor):
    model = regressor().fit(X, Y, base_margin=X[:, 0])
    with pytest.raises(ValueError, match="needs one; 0 is allowed"):
        model.predict(X)
    assert r2_score(NEW_Y, model.predict(NEW_X, base_margin=NEW_X[:, 0])) > 0.6


def test_divergence_names_the_round_and_the_cure(regressor):
    with pytest.raises(FloatingPointError, match=r"diverged in round \d.*learning_rate"):
        regressor(learning_rate=1e100).fit(X, Y)


@pytest.mark.parametrize("names", [["no", "yes"], [False, True], [3, 700]])
def test_class_labels_come_back_at_default_settings(names):
    model = GPUBoostClassifier().fit(X, np.array(names)[(Y > 0) * 1])
    assert np.mean(model.predict(NEW_X) == np.array(names)[(NEW_Y > 0) * 1]) > 0.8
