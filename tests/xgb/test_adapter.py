"""Refusals, files for XGBoost, and the agreement of the adapter with the core."""

import importlib
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse

import gpuboost
import gpuboost.xgb as xgb
from gpuboost.run import Run

pd = pytest.importorskip("pandas")

RNG = np.random.default_rng(0)
X = RNG.normal(size=(400, 3)).astype(np.float32)
y = 2.0 * X[:, 0] + RNG.normal(size=400)
FRAME = pd.DataFrame(X, columns=["a [m]", "b<1", '$c" \\'])


def fingerprint(booster):
    return booster.to_gpuboost().fingerprint


def test_it_does_not_import_xgboost():
    code = (
        "import sys, gpuboost.optuna; from gpuboost.xgb import *\n"
        "print({'xgboost', 'optuna'} & {*sys.modules})"
    )
    root = Path(__file__).parents[2]
    assert subprocess.check_output([sys.executable, "-c", code], cwd=root).strip() == b"set()"


def test_it_trains_the_cores_model(device):
    rates, data = [0.5, 0.4, 0.3, 0.2, 0.1], xgb.DMatrix(X, y)
    params = {"max_depth": 2, "subsample": 0.7}
    aliased = params | {"lambda": "2", "seed": 3, "nthread": 0}
    aliased |= {"tree_method": "gpu_hist"} if device == "cuda" else {"device": "cpu"}
    ours = xgb.train(aliased, data, 5, callbacks=[xgb.callback.LearningRateScheduler(rates)])
    params |= {"reg_lambda": 2, "random_state": 3, "learning_rate": rates}
    core = gpuboost.train(params, gpuboost.Dataset(X, y, as_xgboost=True), 5)
    assert fingerprint(ours) == core.fingerprint
    assert ours.to_gpuboost().device.startswith(device)


def test_renumbering_keeps_the_cores_predictions_and_continues():
    table = np.column_stack((np.arange(400) % 40, X[:, 0]))
    table[::9, 0] = np.nan
    labels, types = np.nan_to_num(table[:, 0]) % 3 + y / 9, ["c", "q"]
    params = {"max_depth": 4, "min_child_weight": 0.1}
    first = xgb.train(params, xgb.DMatrix(table, labels, feature_types=types), 3)
    data = gpuboost.Dataset(table, labels, feature_types=types, as_xgboost=True)
    core = gpuboost.train(params, data, 3)
    assert fingerprint(first) != core.fingerprint
    table[1::9, 0] = 77  # a new category
    more = xgb.train(params, xgb.DMatrix(table, labels, feature_types=types), 1, xgb_model=first)
    for booster in (first, more[:3], pickle.loads(pickle.dumps(first))):
        assert (booster.to_gpuboost().predict(table) == core.predict(table)).all()


def test_a_gpu_runs_ahead_of_printing_but_never_past_early_stopping(cuda, monkeypatch, capsys):
    counts, advance = [], Run.advance
    monkeypatch.setattr("gpuboost.xgb.training._BATCH_SECONDS", np.inf)
    monkeypatch.setattr(Run, "advance", lambda run, n: counts.append(n) or advance(run, n))

    def fit(device):
        counts.clear()
        model = xgb.XGBRegressor(n_estimators=50, max_depth=2, eta=1, early_stopping_rounds=4)
        model.set_params(device=device).fit(X[:200], y[:200], eval_set=[(X[200:], y[200:])])
        return fingerprint(model.get_booster()), model.best_iteration, capsys.readouterr().out

    assert fit("cpu") == fit(cuda)
    assert 1 < max(counts) <= 4
    assert sum(counts) < 50


def test_a_custom_objective_runs_beside_a_gpu(cuda):
    def fit(device):
        def gradients(margins, data):
            p = 1 / (1 + np.exp(-margins))
            return p - data.get_label(), p * (1 - p)

        data, log = xgb.DMatrix(X, y > 0), {}
        params = {"objective": "binary:logistic", "max_depth": 2, "device": device}
        options = {"custom_metric": lambda p, _: ("top", p.max()), "evals_result": log}
        return fingerprint(xgb.train(params, data, 2, [(data, "own")], gradients, **options)), log

    assert fit("cpu") == fit(cuda)


def test_arrays_on_a_gpu(cuda):
    on_gpu = importlib.import_module("cupy").asarray
    table, labels = X.round(), np.digitize(y, [-1, 1])
    options = {"n_estimators": 2, "max_depth": 2, "objective": "multi:softmax", "missing": 1.0}
    host = xgb.XGBClassifier(**options).fit(table, labels)
    model = xgb.XGBClassifier(device=cuda, **options).fit(on_gpu(table), on_gpu(labels))
    assert (model.predict_proba(on_gpu(table)) == host.predict_proba(table)).all()
    result = model.get_booster().inplace_predict(on_gpu(table), missing=1.0, strict_shape=True)
    assert (result.get()[:, 0] == host.predict(table)).all()


def test_rounds_added_one_at_a_time_make_the_same_model():
    data, params = xgb.DMatrix(X, y), {"subsample": 0.5}
    booster = xgb.Booster(params, [data])
    for round in range(3):
        booster.update(data, round)
    again = xgb.Booster()
    again.load_config(booster.save_config())
    assert fingerprint(booster) == fingerprint(xgb.train(params, data, 3))
    assert fingerprint(booster) == fingerprint(xgb.train({}, data, 3, xgb_model=again))


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"booster": "gblinear"}, "does not offer booster='gblinear'"),
        ({"booster": "dart"}, "does not offer booster='dart'"),
        ({"rate_drop": 0.1}, "does not offer rate_drop"),
        ({"multi_strategy": "multi_output_tree"}, "does not offer multi_strategy"),
        ({"objective": "binary:hinge"}, "has no objective 'binary:hinge'"),
        ({"max_dept": 3}, "Did you mean 'max_depth'"),
        ({"eval_metric": "rmes"}, "Did you mean 'rmse'"),
        ({"eta": float("nan")}, "learning_rate must be a finite number"),
        ({"subsample": "1.5"}, "subsample must be .* at most 1"),
        ({"objective": "binary:logistic"}, "between 0 and 1"),
    ],
)
def test_bad_parameters_are_refused(params, message):
    with pytest.raises(ValueError, match=message):
        xgb.train(params, xgb.DMatrix(X, y), 1)
    with pytest.raises(ValueError, match=message):
        xgb.XGBRegressor(n_estimators=1, **params).fit(X, y)


def test_parameters_without_effect_change_nothing():
    plain = xgb.XGBClassifier(n_estimators=2).fit(X, y > 0)
    idle = {"eval_metric": "mlogloss", "huber_slope": 3, "sampling_method": "gradient_based"}
    idle |= {"use_label_encoder": False, "max_cat_threshold": 5, "monotone_constraints": "()"}
    with pytest.warns(UserWarning, match="use_label_encoder"):
        model = xgb.XGBClassifier(n_estimators=2, **idle).fit(X, y > 0)
    assert fingerprint(model.get_booster()) == fingerprint(plain.get_booster())


def test_weights_keep_their_size():
    def first_tree(weight, **params):
        return xgb.train(params, xgb.DMatrix(X, y, weight=np.full(len(y), weight)), 1)

    assert first_tree(0.25).trees_to_dataframe().Cover[0] == pytest.approx(100)
    for weight in (1 / len(y), 1e-6):
        with pytest.raises(ValueError, match="weights are too small for any split"):
            first_tree(weight)
    assert first_tree(1e-6, min_child_weight=0, reg_lambda=0).get_score()
    assert not first_tree(1.0, min_child_weight=1000).get_score()
    with pytest.raises(ValueError, match="weights are too small for any split"):
        xgb.XGBClassifier(n_estimators=1).fit(X, y > 0, sample_weight=np.full(len(y), 0.01))


def test_bad_evaluation_sets_are_refused():
    model = xgb.XGBRegressor(n_estimators=1)
    with pytest.raises(ValueError, match="evaluation set 'validation_0': y has 5 rows"):
        model.fit(X, y, eval_set=[(X, y[:5])])
    with pytest.raises(ValueError, match="needs an evaluation set"):
        model.set_params(early_stopping_rounds=2).fit(X, y)


def test_columns_are_matched_by_name():
    names, log = list(FRAME.columns), {}
    backwards = [
        xgb.DMatrix(X[:, ::-1], y, feature_names=names[::-1]),
        xgb.DMatrix(FRAME.iloc[:, ::-1], y),
    ]
    data = xgb.DMatrix(X, y, feature_names=names)
    evals = [(matrix, f"set{i}") for i, matrix in enumerate([data, *backwards])]
    booster = xgb.train({}, data, 2, evals, evals_result=log)
    assert log["set0"] == log["set1"] == log["set2"]
    for matrix in backwards:
        assert (booster.predict(matrix) == booster.predict(data)).all()
        assert booster.eval(matrix) == booster.eval(data)
    for table in (X, FRAME):
        other = xgb.DMatrix(table, feature_names=["x", *names[1:]])
        with pytest.raises(ValueError, match=r"lacks 1 of the training columns: \['a \[m\]'\]"):
            booster.predict(other)
        assert (booster.predict(other, validate_features=False) == booster.predict(data)).all()


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_categories_are_matched_by_value(library):
    make = pytest.importorskip(library).DataFrame
    colours = ["red", "green", "blue"] * 30
    data = xgb.DMatrix(make({"colour": colours, "n": [0] * 90}), [1, 2, 3] * 30, missing=0)
    booster = xgb.train({"eta": 1, "lambda": 0}, data.slice(range(60)), 3)
    p = booster.inplace_predict(make({"colour": ["blue", "red", "pink", None], "n": [0] * 4}))
    assert p[:2] == pytest.approx([3, 1], abs=0.01)
    assert p[2] == p[3]


def test_missing_means_nan_in_every_kind_of_table():
    marked = np.where(X > 1, -0.1, X.astype(float))
    expected = xgb.XGBRegressor(n_estimators=2).fit(np.where(X > 1, np.nan, X), y)
    for make in (np.array, pd.DataFrame, scipy.sparse.csc_array, np.ndarray.tolist):
        model = xgb.XGBRegressor(n_estimators=2, missing=-0.1).fit(make(marked), y)
        assert (model.predict(make(marked)) == expected.predict(np.where(X > 1, np.nan, X))).all()
    assert not np.isnan(marked).any()


def test_a_matrix_keeps_its_values():
    table, labels = X.copy(), y.copy()
    data = xgb.DMatrix(table, labels)
    table[:], labels[:], data.get_label()[:] = 0, 0, 0
    assert fingerprint(xgb.train({}, data, 1)) == fingerprint(xgb.train({}, xgb.DMatrix(X, y), 1))


@pytest.mark.parametrize("classes", [["no", "yes"], [2, 5, 9], ["only"], [1]])
def test_any_class_labels_come_back(classes, tmp_path):
    labels = np.array(classes)[np.digitize(X[:, 0], [0, 1][: len(classes) - 1])]
    model = xgb.XGBClassifier(n_estimators=5).fit(X, labels, eval_set=[(X[:1], labels[:1])])
    model.save_model(tmp_path / "model.ubj")
    loaded = xgb.XGBClassifier()
    loaded.load_model(tmp_path / "model.ubj")
    more = xgb.XGBClassifier(n_estimators=1).fit(X[:1], labels[:1], xgb_model=model)
    for fitted in (model, loaded, more, pickle.loads(pickle.dumps(model))):
        assert fitted.classes_.tolist() == classes
        assert fitted.score(X, labels) > 0.98
    with pytest.raises(TypeError, match="holds a classifier"):
        xgb.XGBRegressor().load_model(tmp_path / "model.ubj")


def test_an_estimator_uses_its_best_round_until_it_is_continued():
    stop = xgb.callback.EarlyStopping(rounds=3)
    model = xgb.XGBRegressor(n_estimators=50, callbacks=[stop])
    for _ in range(2):  # the callback starts afresh
        model.fit(X[:200], y[:200], eval_set=[(X[200:], y[200:])], verbose=False)
    end = model.best_iteration + 1
    short = xgb.XGBRegressor(n_estimators=end).fit(X[:200], y[:200])
    assert model.get_booster().num_boosted_rounds() == end + 3
    assert (model.predict(X) == short.predict(X)).all()
    assert (model.apply(X) == short.apply(X)).all()
    assert (model.feature_importances_ == short.feature_importances_).all()
    more = xgb.XGBRegressor(n_estimators=2).fit(X, y, xgb_model=model)
    assert more.apply(X).shape[1] == end + 5


@pytest.mark.parametrize(
    ("kind", "params"),
    [
        ("XGBRegressor", {"num_parallel_tree": 2}),
        ("XGBClassifier", {"objective": "binary:logitraw"}),
        ("XGBClassifier", {"objective": "multi:softmax", "num_parallel_tree": 2}),
        ("XGBClassifier", {"objective": "multi:softprob"}),
    ],
)
def test_files_open_in_xgboost_and_back(kind, params, tmp_path):
    xgboost = pytest.importorskip("xgboost")
    table = FRAME.set_axis(list("abc"), axis=1).mask(X > 1.5)
    table["c"] = pd.Categorical(np.digitize(X[:, 2], [-1, -0.5, 0, 0.5, 1])).rename_categories(str)
    edges = [-1, 1] if "multi" in params.get("objective", "") else [0]
    labels = np.digitize(y + X[:, 2], edges)
    ours = getattr(xgb, kind)(
        n_estimators=40, early_stopping_rounds=2, max_depth=3, eta=1, **params
    )
    ours.fit(table[:200], labels[:200], eval_set=[(table[200:], labels[200:])], verbose=False)
    ours.save_model(tmp_path / "ours.ubj")
    theirs, back = getattr(xgboost, kind)(n_jobs=1), getattr(xgb, kind)()
    theirs.load_model(tmp_path / "ours.ubj")
    theirs.save_model(tmp_path / "theirs.json")
    back.load_model(tmp_path / "theirs.json")
    matrices = xgb.DMatrix(table), xgboost.DMatrix(table, enable_categorical=True)
    for other, matrix in zip((back, theirs), matrices, strict=True):
        assert (other.objective, other.best_iteration) == (ours.objective, ours.best_iteration)
        margins = other.predict(table, output_margin=True)
        np.testing.assert_allclose(margins, ours.predict(table, output_margin=True), atol=1e-5)
        for flags in ({}, {"pred_leaf": True, "strict_shape": True}, {"pred_contribs": True}):
            expected = ours.get_booster().predict(matrices[0], **flags)
            np.testing.assert_allclose(
                other.get_booster().predict(matrix, **flags), expected, atol=1e-4
            )
    frames = [model.get_booster().trees_to_dataframe() for model in (ours, theirs)]
    for column in ("ID", "Feature", "Yes", "Missing"):
        assert list(frames[0][column].fillna("")) == list(frames[1][column].fillna(""))


def test_a_file_keeps_what_xgboosts_format_has_no_place_for():
    booster = xgb.train({}, xgb.DMatrix(FRAME, y, base_margin=y / 2), 2)
    loaded = xgb.Booster(model_file=booster.save_raw())
    assert (loaded.feature_names, loaded.attributes()) == (list(FRAME.columns), {})
    with pytest.raises(ValueError, match="trained with base_margin"):
        loaded.inplace_predict(FRAME)


@pytest.mark.parametrize("objective", ["binary:logistic", "binary:logitraw"])
def test_a_saved_model_continues_under_another_class_weight(objective):
    data = xgb.DMatrix(X, y > 0)
    first = xgb.train({"objective": objective}, data, 2)
    more = [
        xgb.train({"scale_pos_weight": 9}, data, 2, xgb_model=m) for m in (first, first.save_raw())
    ]
    np.testing.assert_allclose(more[0].predict(data), more[1].predict(data), atol=1e-4)
    assert more[1].predict(data).mean() > first.predict(data).mean() + 0.05


def test_a_damaged_file_is_refused():
    content = xgb.train({}, xgb.DMatrix(X, y), 1).save_raw()
    with pytest.raises(ValueError, match="damaged"):
        xgb.Booster(model_file=content[:-40])


def test_names_stay_text_in_pictures():
    figure = pytest.importorskip("matplotlib.figure").Figure()
    table = FRAME.set_axis(['$\\no{$ "] <b>', "b", "c"], axis=1)
    booster = xgb.train({"max_depth": 2}, xgb.DMatrix(table, y), 2)
    left, right = figure.subplots(1, 2)
    assert xgb.plot_importance(booster, left).get_yticklabels()[-1].get_text() == table.columns[0]
    assert xgb.plot_tree(booster, tree_idx=1, ax=right) is right
    figure.draw_without_rendering()
    assert '0 [ label="$\\\\no{$ \\"] <b><' in booster.get_dump(dump_format="dot")[0]


def test_a_tree_as_graphviz_source():
    pytest.importorskip("graphviz")
    booster = xgb.train({"max_depth": 1}, xgb.DMatrix(X, y), 1)
    source = xgb.to_graphviz(booster, rankdir="LR", leaf_node_params={"shape": "box"}).source
    assert (source.count('rankdir="LR"'), source.count('"box"'), source.count("->")) == (1, 2, 2)
