"""Round trips through real XGBoost, and through the tools that read its models."""

import json
import random

import numpy as np
import pytest
import scipy.sparse

from gpuboost import Dataset, ModelFileError, formats, load_model, train
from tests.formats import models
from tests.formats.test_damage import mutate

xgb = pytest.importorskip("xgboost")
IS_RECENT = tuple(map(int, xgb.__version__.split(".")[:2])) >= (3, 5)

X, Y = models.table(300)
X = X.drop(columns="day").assign(town=X["town"].cat.rename_categories({"Köln": "Bonn"}))
NUMBERS = np.column_stack([X["size"], X["shop"], X["town"].cat.codes]).astype(np.float32)
OBJECTIVES = {
    **{name: ({}, Y + 1) for name in ("reg:squarederror", "reg:absoluteerror", "reg:gamma")},
    **{name: ({}, Y + 1) for name in ("reg:pseudohubererror", "reg:squaredlogerror")},
    **{name: ({}, Y + 1) for name in ("count:poisson", "survival:cox")},
    **{name: ({}, Y > 3) for name in ("binary:logistic", "rank:ndcg", "rank:map", "rank:pairwise")},
    "reg:logistic": ({}, np.column_stack([Y > 3, Y > 0.1])),
    "reg:tweedie": ({"tweedie_variance_power": 1.3}, Y),
    "reg:quantileerror": ({"quantile_alpha": [0.1, 0.9]}, Y),
    "multi:softprob": ({"num_class": 3, "num_parallel_tree": 2}, Y // 3),
    "survival:aft": ({"aft_loss_distribution": "logistic"}, Y + 1),
}
IMPORTED = OBJECTIVES | dict.fromkeys(("binary:logitraw", "binary:hinge"), ({}, Y > 3))


def matrix(table, labels=None, **options):
    return xgb.DMatrix(table, labels, enable_categorical=True, nthread=1, **options)


def ours(table, labels, **params):
    return train(params | {"n_jobs": 1}, Dataset(table, labels), 3)


def theirs(data, **params):
    return xgb.train(params | {"nthread": 1}, data, 3)


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=2e-5, atol=1e-5)


@pytest.mark.parametrize("name", OBJECTIVES)
def test_xgboost_predicts_what_we_export(name, tmp_path):
    params, labels = OBJECTIVES[name]
    if name == "reg:squaredlogerror" and not IS_RECENT:
        pytest.skip("this XGBoost has no objective with our link")
    data = Dataset(X, labels, qid=np.arange(len(X)) // 10 if "rank" in name else None)
    model = train(params | {"objective": name, "n_jobs": 1}, data, 3)
    assert len(model.forest.sets)
    shuffled = X.assign(town=X["town"].cat.reorder_categories(["a<b", "Oslo", "Bonn"]))
    for path in (tmp_path / "model.json", tmp_path / "model.ubj"):
        model.save_model(path, format="xgboost")
        assert_close(xgb.Booster(model_file=path).predict(matrix(shuffled)), model.predict(X))
        assert_close(load_model(path).predict(shuffled), model.predict(X))


@pytest.mark.parametrize("name", IMPORTED)
def test_we_predict_what_xgboost_saves(name):
    params, labels = IMPORTED[name]
    bounds = {"label_lower_bound": Y + 1, "label_upper_bound": Y + 1} if "aft" in name else {}
    model = theirs(data := matrix(X, labels, **bounds), objective=name, **params)
    for kind in ("json", "ubj"):
        loaded = formats.loads(formats.dumps(load_model(model.save_raw(kind))))
        assert_close(loaded.predict(X), model.predict(data))
    assert_close(loaded.to_xgboost().predict(data), model.predict(data))


@pytest.mark.parametrize(
    "params",
    [
        {"tree_method": "exact", "gamma": 8},
        {"grow_policy": "lossguide", "max_leaves": 7},
        {"booster": "dart", "rate_drop": 0.9},
    ],
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_pruned_and_weighted_trees_on_sparse_rows(params):
    table = scipy.sparse.csr_matrix(np.nan_to_num(NUMBERS).astype(float) / 3)
    model = theirs(data := matrix(table, Y), **params)
    assert_close(load_model(model.save_raw()).predict(table), model.predict(data))


def test_covers_and_class_numbers_cross_over():
    model = theirs(data := matrix(X, Y // 3), objective="multi:softmax", num_class=3)
    loaded = load_model(model.save_raw())
    for each in (loaded, formats.loads(formats.dumps(loaded))):
        np.testing.assert_array_equal(each.predict(X), model.predict(data))
    assert_close(loaded.predict(X, output_margin=True), model.predict(data, output_margin=True))
    assert_close(loaded.shap_values(X), model.predict(data, pred_contribs=True))
    assert_close(loaded.to_xgboost().predict(data), model.predict(data))
    model = ours(X, Y)
    assert_close(model.to_xgboost().predict(data, pred_contribs=True), model.shap_values(X))


def test_unknown_codes_go_each_librarys_way():
    types, unknown = ["q", "c", "c"], NUMBERS + np.float32([0, 5, 0])
    table = np.where(NUMBERS < 0, np.nan, NUMBERS)
    unknown[:, 2] = table[:, 2]
    model = theirs(matrix(table, Y, feature_types=types))
    assert_close(load_model(model.save_raw()).predict(unknown), model.inplace_predict(unknown))
    model = train({"n_jobs": 1}, Dataset(table, Y, feature_types=types), 3)
    for rows in (table, unknown):
        assert_close(model.to_xgboost().inplace_predict(rows), model.predict(rows))


def test_an_estimators_file_stops_at_the_best_round(tmp_path):
    model = xgb.XGBRegressor(n_estimators=9, early_stopping_rounds=2, n_jobs=1)
    model.fit(NUMBERS, Y, eval_set=[(NUMBERS, -Y)], verbose=False).save_model(tmp_path / "m.ubj")
    assert formats.read(tmp_path / "m.ubj")[0].n_rounds == 3
    assert_close(load_model(tmp_path / "m.ubj").predict(NUMBERS), model.predict(NUMBERS))


def test_extreme_thresholds_and_base_margins_are_kept():
    values = np.float32([-3e38, 0, 1e-45, 1, np.nextafter(np.float32(1), 2), 3e38, np.nan])
    table = np.tile(values, 9)[:, None]
    model = ours(table, np.arange(63) % 7 * 1e-9, objective="count:poisson")
    found = model.to_xgboost().inplace_predict(table)
    np.testing.assert_allclose(found, model.predict(table), rtol=2e-5)


def test_names_that_xgboost_refuses_are_left_out():
    model = ours(X[["size"]].rename(columns={"size": "a[0]<1"}), Y).to_xgboost()
    assert model.feature_names is None
    assert ours(X.rename(columns={"size": "é x"}), Y).to_xgboost().feature_names[0] == "é x"


@pytest.mark.parametrize(
    ("table", "labels", "reason"),
    [
        (1.7e9 + np.arange(300.0)[:, None], Y, "float32 would merge values of column 0"),
        (models.table(300)[0][["day"]], Y, "column 'day' holds dates"),
        (X.assign(shop=X["shop"].cat.rename_categories(lambda v: v + 0.5)), Y, "column 'shop'"),
        (NUMBERS, Y + 1e9, "lose its leaves"),
        (NUMBERS, Y * 1e40, "outside the range of float32"),
        (NUMBERS, Y * 1e-40, "outside the range of float32"),
    ],
)
def test_unfaithful_exports_are_refused(table, labels, reason):
    with pytest.raises(ValueError, match=reason):
        formats.xgboost_bytes(ours(table, labels))


def test_other_boosters_are_refused_and_no_rounds_are_not():
    with pytest.raises(ModelFileError, match="gblinear"):
        load_model(theirs(matrix(NUMBERS, Y), booster="gblinear").save_raw())
    data = matrix(NUMBERS, np.column_stack([Y, -Y]))
    with pytest.raises(ModelFileError, match="vector leaves"):
        load_model(theirs(data, multi_strategy="multi_output_tree").save_raw())
    empty = xgb.train({"base_score": 2}, data, 0)
    loaded = formats.loads(formats.dumps(load_model(empty.save_raw())))
    assert (loaded.n_rounds, loaded.forest.base_margin.tolist()) == (0, [2, 2])
    assert_close(loaded.predict(NUMBERS), empty.predict(data))
    assert_close(loaded.to_xgboost().predict(data), empty.predict(data))


def test_damaged_files_are_refused_or_predict():
    model, rng = theirs(matrix(X, Y), max_depth=2), random.Random(0)
    for key, value in (("left_children", 1), ("right_children", 99), ("split_indices", 3)):
        document = json.loads(model.save_raw("json"))
        document["learner"]["gradient_booster"]["model"]["trees"][0][key][1] = value
        with pytest.raises(ModelFileError, match="damaged"):
            load_model(json.dumps(document).encode())
    for length in range(0, len(model.save_raw()), 101):
        with pytest.raises(ModelFileError, match="damaged"):
            load_model(model.save_raw()[:length])
    text, schema = model.save_raw("json"), load_model(model.save_raw()).schema
    for _ in range(300):
        mutate(document := json.loads(text), rng)
        try:
            loaded = load_model(json.dumps(document).encode())
        except ModelFileError:
            continue
        if loaded.schema == schema:
            assert len(loaded.predict(X)) == len(X)


def test_treelite_onnx_and_shap_read_an_export():
    treelite, shap = pytest.importorskip("treelite"), pytest.importorskip("shap")
    tools, runtime = pytest.importorskip("onnxmltools"), pytest.importorskip("onnxruntime")
    model = ours(NUMBERS, Y)
    exported, expected = model.to_xgboost(), model.predict(NUMBERS)
    compiled = treelite.frontend.from_xgboost(exported)
    assert_close(treelite.gtil.predict(compiled, NUMBERS, nthread=1).ravel(), expected)
    rows = tools.convert.common.data_types.FloatTensorType([None, 3])
    graph = tools.convert_xgboost(exported, initial_types=[("X", rows)]).SerializeToString()
    session = runtime.InferenceSession(graph, providers=["CPUExecutionProvider"])
    assert_close(session.run(None, {"X": NUMBERS})[0].ravel(), expected)
    explained = shap.TreeExplainer(exported)(NUMBERS)
    assert_close(explained.values.sum(1) + explained.base_values, expected)
