"""Inputs on which boosting libraries go wrong, through the estimators and through `train`."""

import json
import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sklearn.metrics import r2_score

import gpuboost.xgb as xgb
from gpuboost import formats

pd = pytest.importorskip("pandas")

RNG = np.random.default_rng(0)
X = RNG.normal(size=(600, 4))
y = 2 * X[:, 0] + X[:, 1]
ROWS = np.arange(600)


@pytest.fixture(params=["estimator", "train"])
def fit(request):
    """Trains, and returns the function that predicts."""

    def estimator(table, labels, weight=None, margin=None, rounds=10, **params):
        model = xgb.XGBRegressor(n_estimators=rounds, **params)
        model.fit(table, labels, sample_weight=weight, base_margin=margin)
        return lambda table, margin=None: model.predict(table, base_margin=margin)

    def train(table, labels, weight=None, margin=None, rounds=10, **params):
        booster = xgb.train(params, xgb.DMatrix(table, labels, weight, margin), rounds)
        return lambda table, margin=None: booster.predict(xgb.DMatrix(table, base_margin=margin))

    return estimator if request.param == "estimator" else train


@pytest.mark.parametrize(("scale", "shift"), [(1e-12, 0), (1e20, 0), (1, 1e9)])
def test_the_scale_of_the_labels_does_not_matter(fit, scale, shift):
    scaled = fit(X, y * scale + shift)(X).astype(float)
    np.testing.assert_allclose((scaled - shift) / scale, fit(X, y)(X), atol=0.01)


def test_labels_far_from_zero_reach_functions_but_no_file():
    def error(predictions, data):
        return "own", np.sqrt(np.mean((predictions - data.get_label()) ** 2))

    def gradients(margins, data):
        return margins - data.get_label(), np.ones(len(margins))

    data, log = xgb.DMatrix(X, y + 1e9), {}
    for obj in (None, gradients):
        options = {"custom_metric": error, "evals_result": log, "verbose_eval": False}
        booster = xgb.train({"base_score": 1e9}, data, 10, [(data, "set")], obj, **options)
        assert log["set"]["own"] == pytest.approx(log["set"]["rmse"])
        assert log["set"]["own"][-1] < 0.3
    assert len(booster.get_dump()) == 10
    with pytest.raises(ValueError, match="Subtract a constant from the labels"):
        booster.save_raw()


def test_one_huge_label_leaves_the_others_their_fit(fit):
    labels = np.where(ROWS == 7, 1e9, y)
    p = fit(X, labels, rounds=40, eta=1, reg_lambda=0, base_score=0)(X)
    assert r2_score(y[ROWS != 7], p[ROWS != 7]) > 0.99


@pytest.mark.parametrize("objective", ["count:poisson", "reg:gamma", "reg:tweedie"])
def test_tiny_positive_labels_are_learnt(fit, objective):
    labels = np.exp(y / 4)
    assert r2_score(labels, fit(X, labels * 1e-6, rounds=25, objective=objective)(X) * 1e6) > 0.9


def test_light_rows_count_beside_heavy_ones(fit):
    table, weights = np.column_stack((X, ROWS < 300)), np.where(ROWS < 300, 1e-6, 1e6)
    labels = np.where(ROWS < 300, 9 - y, 0)
    p = fit(table, labels, weights, rounds=30, min_child_weight=0, reg_lambda=0, eta=1)(table)
    assert r2_score(labels[:300], p[:300]) > 0.9


def test_pseudo_huber_converges_on_large_labels(fit):
    labels = 1000 + 100 * y
    assert r2_score(labels, fit(X, labels, rounds=20, objective="reg:pseudohubererror")(X)) > 0.9


def test_categories_count_by_value_however_they_are_given(fit):
    words = np.array(["red", "green", "blue"])[ROWS % 3]
    predict = fit(pd.DataFrame({"colour": pd.Categorical(words)}), ROWS % 3, eta=1)
    turned = pd.Categorical(words, ["red", "pink", "green", "blue"])
    for table in (pd.DataFrame({"colour": turned}), words[:, None], words[:, None].tolist()):
        np.testing.assert_allclose(predict(table), ROWS % 3, atol=1e-3)
    unseen, missing = predict(pd.DataFrame({"colour": ["pink", None]}))
    assert unseen == missing
    numbered = fit(pd.DataFrame({"code": pd.Categorical(ROWS % 3 * 7 + 1)}), ROWS % 3, eta=1)
    np.testing.assert_allclose(numbered(np.array([[2], [0], [1]])), [2, 0, 1], atol=1e-3)


@pytest.mark.parametrize("kind", ["string", "Int64", "boolean", "int64[pyarrow]", "polars"])
def test_any_type_of_column_is_learnt(fit, kind):
    pytest.importorskip({"polars": "polars", "int64[pyarrow]": "pyarrow"}.get(kind, "pandas"))
    values = [0, 1, None] * 200
    if kind == "polars":
        polars = pytest.importorskip("polars")
        table = polars.DataFrame({"a": values}).cast(polars.String).cast(polars.Categorical)
    else:
        table = pd.DataFrame({"a": pd.array(values, "Int64")}).astype(kind)
    np.testing.assert_allclose(fit(table, ROWS % 3, eta=1)(table), ROWS % 3, atol=1e-3)


def test_infinite_features_and_odd_names_are_learnt(fit):
    table = pd.DataFrame({"a [m] <1": np.array([-np.inf, 5, np.inf, np.nan])[ROWS % 4]})
    np.testing.assert_allclose(fit(table, ROWS % 4, eta=1)(table), ROWS % 4, atol=1e-3)


def test_boolean_classes_come_back_as_the_equal_numbers():
    model = xgb.XGBClassifier(n_estimators=5).fit(X, X[:, 0] > 0)
    assert (model.predict(X) == (X[:, 0] > 0)).mean() > 0.99


def test_tables_with_nothing_to_learn(fit):
    assert fit(X, np.full(600, 3.0))(X) == pytest.approx(3)
    assert fit(X[:1], [4.0])(X) == pytest.approx(4)
    for value in (0, 1, np.nan):
        assert fit(np.full((600, 2), value), y)(X[:, :2]) == pytest.approx(y.mean(), abs=1e-5)
    table = np.column_stack((X, np.full(600, np.nan)))
    assert (fit(table, y)(table) == fit(X, y)(X)).all()


def test_a_saved_estimator_keeps_its_best_round(tmp_path):
    noisy = y + 3 * RNG.normal(size=600)
    model = xgb.XGBRegressor(n_estimators=50, early_stopping_rounds=3)
    model.fit(X[:300], noisy[:300], eval_set=[(X[300:], noisy[300:])], verbose=False)
    model.save_model(tmp_path / "model.json")
    loaded = xgb.XGBRegressor()
    loaded.load_model(tmp_path / "model.json")
    best = xgb.XGBRegressor(n_estimators=model.best_iteration + 1).fit(X[:300], noisy[:300])
    np.testing.assert_allclose(loaded.predict(X), best.predict(X), atol=1e-5)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_threads_and_forked_children(fit):
    with ThreadPoolExecutor(3) as pool:
        first, *others = pool.map(lambda _: fit(X, y, n_jobs=2), range(3))
    assert all((other(X) == first(X)).all() for other in others)
    context = multiprocessing.get_context("fork")
    queue = context.Queue()
    child = context.Process(target=lambda: queue.put(first(X)), daemon=True)
    child.start()
    assert (queue.get(timeout=60) == first(X)).all()
    child.join()


def spoilt(value):
    return np.where(np.isin(ROWS, [7, 9]), value, 1.0)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"labels": spoilt(np.nan)}, "y is NaN or infinite in 2 of 600 rows; the first is row 7"),
        ({"labels": spoilt(np.inf)}, "y is NaN or infinite in 2 of 600 rows; the first is row 7"),
        ({"weight": spoilt(np.nan)}, "weight is NaN or infinite in 2 of 600 .* row 7"),
        ({"weight": spoilt(-1)}, "weight is negative in 2 of 600 .* row 7"),
        ({"weight": np.zeros(600)}, "weight is zero in all 600 rows"),
        ({"weight": np.full(600, 1 / 600)}, "weights are too small for any split"),
        ({"margin": spoilt(np.inf)}, "base_margin is NaN or infinite in 2 of 600 .* row 7"),
        ({"objective": "count:poisson"}, "count:poisson .*0"),
        ({"labels": y[:5]}, "y has 5 rows, but X has 600"),
        ({"table": X[:0], "labels": y[:0]}, "0 row.* minimum of 1"),
        ({"n_estimator": 5}, "Did you mean 'n_estimators'"),
        ({"Gamma": 1}, "Did you mean 'gamma'"),
        ({"max_depth": -2}, "max_depth must be a whole number"),
    ],
)
def test_bad_input_is_refused(fit, given, message):
    with pytest.raises(ValueError, match=message):
        fit(**{"table": X, "labels": y} | given)


def test_parameters_of_other_libraries_only_warn(fit):
    foreign = {"num_leaves": 3, "metric": "l2", "lambda_l2": 9, "num_threads": 1, "silent": 1}
    with pytest.warns(UserWarning, match="'num_leaves', 'metric', .* are not used"):
        assert (fit(X, y, **foreign)(X) == fit(X, y)(X)).all()


def test_prediction_needs_what_training_had(fit):
    predict = fit(X, y, margin=y / 2)
    for table in (X[:, :3], X[:, [0, 1, 2, 3, 3]]):
        with pytest.raises(ValueError, match=f"X has {table.shape[1]} features, .* expecting 4"):
            predict(table, y / 2)
    with pytest.raises(ValueError, match="base_margin and needs one; 0 is allowed"):
        predict(X)
    np.testing.assert_allclose(predict(X, 0), predict(X, y / 2) - y / 2, atol=1e-5)


def test_divergence_names_the_round(fit):
    with pytest.raises(FloatingPointError, match=r"diverged in round \d+.* learning_rate"):
        fit(X, y, eta=1e100)


def test_a_job_too_large_is_refused_before_training(fit, monkeypatch):
    monkeypatch.setattr("gpuboost.resources.SMALL_BYTES", 0)
    monkeypatch.setattr("gpuboost.resources.free_bytes", lambda: 1234)
    with pytest.raises(MemoryError, match=r"needs .* bytes.* 1,234"):
        fit(X, y, device="cpu")


@pytest.mark.parametrize(
    ("key", "value"), [("left_children", 0), ("right_children", 10**6), ("split_indices", 4)]
)
def test_a_file_with_an_impossible_tree_is_refused(key, value):
    document = json.loads(xgb.train({}, xgb.DMatrix(X, y), 1).save_raw("json"))
    document["learner"]["gradient_booster"]["model"]["trees"][0][key][0] = value
    with pytest.raises(ValueError, match="damaged"):
        xgb.Booster(model_file=json.dumps(document).encode())


def test_a_file_of_a_newer_format_is_refused():
    document = json.loads(formats.dumps(xgb.train({}, xgb.DMatrix(X, y), 1).to_gpuboost()))
    with pytest.raises(ValueError, match=rf"99.*{document['version']}"):
        xgb.Booster(model_file=json.dumps(document | {"version": 99}).encode())


def test_a_file_may_be_laid_out_anew_or_changed_by_xgboost():
    xgboost = pytest.importorskip("xgboost")
    content = xgb.train({}, xgb.DMatrix(X, y), 1).save_raw("json")
    theirs = xgboost.train({"nthread": 1}, xgboost.DMatrix(X, y), 1, xgb_model=content)
    others = [content + b"\n", json.dumps(json.loads(content), indent=1).encode()]
    others += [theirs.save_raw("json"), theirs.save_raw("ubj")]
    assert [xgb.Booster(model_file=other).num_boosted_rounds() for other in others] == [1, 1, 2, 2]


@pytest.mark.parametrize("kind", ["json", "ubj"])
def test_a_file_with_one_number_altered_is_refused(kind):
    booster = xgb.train({"max_depth": 1}, xgb.DMatrix(X, y), 1)
    leaf, content = booster.trees_to_dataframe().Gain[1], booster.save_raw(kind)
    old, new = (
        json.dumps(float(number)).encode() if kind == "json" else np.array(number, ">f4").tobytes()
        for number in (leaf, 0.25)
    )
    assert old in content
    with pytest.raises(ValueError, match="damaged"):
        xgb.Booster(model_file=content.replace(old, new))
