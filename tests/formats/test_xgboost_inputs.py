"""Codes, categories and absent entries mean the same to both libraries, or are refused."""

import dataclasses
import json
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import gpuboost.xgb as adapter
from gpuboost import Dataset, GPUBoostRegressor, ModelFileError, formats, load_model, train
from tests.formats.test_xgboost import assert_close, matrix, ours, theirs

CODES = np.arange(200) % 4
LABELS = np.array([0.0, 5, 1, 9])[CODES]


def frame(values, categories=None):
    return pd.DataFrame({"a": pd.Categorical(values, categories)})


def imported(table, **options):
    model = theirs(matrix(table, LABELS, **options))
    return model, pickle.loads(pickle.dumps(load_model(model.save_raw())))


def their_predictions(model, table):
    return model.inplace_predict(table, validate_features=False)


@pytest.mark.parametrize("n_rows", [4, 200])
def test_a_file_with_only_codes_reads_a_columns_codes(n_rows):
    model, loaded = imported(CODES[:, None], feature_types=["c"], feature_names=["a"])
    codes = CODES[:n_rows]
    tables = [frame(codes + 1), frame(codes, [3, 2, 1, 0]), frame(np.array(list("dcba"))[codes])]
    for table in (*tables, codes[:, None] * 1.5, pd.DataFrame({"a": codes})):
        expected = their_predictions(model, table)
        assert_close(loaded.predict(table), expected)
        assert_close(their_predictions(loaded.to_xgboost(), table), expected)
    with pytest.raises(ValueError, match=r"column 'a'.* one is -1"):
        loaded.predict(codes[:, None] - 1)


def test_only_a_type_with_fixed_codes_can_stand_for_codes():
    polars, arrow = pytest.importorskip("polars"), pytest.importorskip("pyarrow")
    model, loaded = imported(CODES[:, None], feature_types=["c"])
    assert_close(
        loaded.to_xgboost().inplace_predict(CODES[:, None]), loaded.predict(CODES[:, None])
    )
    expected = their_predictions(model, frame(list("bad"), list("dcba")))
    column = polars.Series("a", list("bad"), polars.Enum(list("dcba")))
    assert_close(loaded.predict(column.to_frame()), expected)
    assert_close(loaded.predict(arrow.table(frame(list("bad"), list("dcba")))), expected)
    with pytest.raises(ValueError, match=r"column 'a'.* not fixed"):
        loaded.predict(column.cast(polars.Categorical).to_frame())


@pytest.mark.parametrize("values", [[1, 2, 3, 7], list("abcd")])
@pytest.mark.parametrize("n_rows", [4, 200])
def test_a_file_with_values_reads_an_arrays_numbers_as_codes(values, n_rows):
    model, loaded = imported(frame(np.array(values)[CODES]))
    codes = CODES[:n_rows]
    for table in (codes[:, None], frame(np.array(values)[codes], values[::-1])):
        expected = their_predictions(model, table)
        assert_close(loaded.predict(table), expected)
        assert_close(their_predictions(loaded.to_xgboost(), table), expected)


def test_numbers_that_could_be_values_or_codes_are_refused():
    _, loaded = imported(frame(CODES + 1))
    for table in (pd.DataFrame({"b": 0, "a": [1, 2]}), np.array([[1], [2]], object)):
        with pytest.raises(ValueError, match=r"column 'a'.* or their codes"):
            loaded.predict(table)


@pytest.mark.parametrize("missing_like", range(4))
def test_an_unknown_code_goes_xgboosts_way_or_is_refused(missing_like):
    is_missing = (np.arange(200) < 100) & (missing_like == CODES)
    model, loaded = imported(frame(np.where(is_missing, None, np.array(list("abcd"))[CODES])))
    if loaded.schema.codes[0] == "closed":
        with pytest.raises(ValueError, match="codes from 0 to 3, and one is 9"):
            loaded.predict([[9]])
    else:
        assert_close(loaded.predict([[9]]), their_predictions(model, np.array([[9]])))


@pytest.mark.parametrize("n_rows", [1, 200])
def test_a_categorical_column_is_not_taken_for_a_quantity(n_rows):
    _, loaded = imported(pd.DataFrame({"a": CODES}))
    with pytest.raises(ValueError, match=r"column 'a'.* reads it as a quantity"):
        loaded.predict(frame(CODES + 1)[:n_rows])


@pytest.mark.parametrize("values", [[0, 1, 2, 3], [1, 2, 3, 7], list("abcd")])
def test_training_goes_on_from_an_array_of_codes(values):
    _, loaded = imported(frame(np.array(values)[CODES]))
    is_own_code = values[0] == 0
    codes = np.where((CODES == 3) & is_own_code, 6, CODES)[:, None]
    model = train({"n_jobs": 1}, Dataset(codes, LABELS), 2, xgb_model=loaded)
    assert list(model.schema.categories[0]) == (list(range(7)) if is_own_code else values)
    assert_close(their_predictions(model.to_xgboost(), codes), model.predict(codes))


def test_an_export_for_sparse_tables_sends_absent_entries_the_way_of_zero():
    random = np.random.default_rng(0)
    X = (random.integers(-3, 4, (300, 3)) * (random.random((300, 3)) < 0.8)).astype(np.float32)
    X[:, 2] = np.abs(X[:, 2])
    table, labels = scipy.sparse.csr_array(X), (X == 0) @ [1.0, 2, 3] + X[:, 0]
    model = train({"n_jobs": 1}, Dataset(table, labels, feature_types=["q", "q", "c"]), 3)
    marked = pickle.loads(pickle.dumps(model))
    dense = dataclasses.replace(model, sparse_missing=None)
    for exported in (dense.to_xgboost(sparse=True), marked.to_xgboost()):
        for rows in (scipy.sparse.csr_matrix(table), X):
            assert_close(exported.inplace_predict(rows), model.predict(X))

    X[::3, 0] = np.nan
    with_nan = ours(scipy.sparse.csr_array(X), np.isnan(X[:, 0]))
    with pytest.raises(ValueError, match="both NaN and absent"):
        with_nan.to_xgboost()
    assert_close(with_nan.to_xgboost(sparse=False).inplace_predict(X), with_nan.predict(X))


def test_blends_checkpoints_and_estimators_export_for_sparse_tables(tmp_path):
    X = np.column_stack([np.arange(200) % 20, CODES - 1]).astype(np.float32)
    table, labels = scipy.sparse.csr_matrix(X), LABELS + X[:, 0] % 3
    data = Dataset(table, labels, feature_types=["c", "q"])
    train({"n_jobs": 1, "checkpoint": tmp_path}, data, 2)
    blend = train({"n_jobs": 1, "learning_rate": 0.5}, data)
    for model in (load_model(next(tmp_path.glob("*.json"))), pickle.loads(pickle.dumps(blend))):
        assert_close(model.to_xgboost().inplace_predict(table), model.predict(X))
    estimator = GPUBoostRegressor(n_estimators=2, n_jobs=1).fit(X, labels)
    estimator.save_model(tmp_path / "m.ubj", "xgboost", sparse=True)
    assert_close(load_model(tmp_path / "m.ubj").predict(table), estimator.predict(X))


def test_a_loaded_export_has_xgboosts_leaves():
    table = frame(np.tile([f"n{i}" for i in range(60)] + [None], 9))
    table["b"] = pd.Categorical(np.arange(len(table)) % 7)
    labels = np.arange(len(table)) % 61 % 5 + np.arange(len(table)) % 7 % 3
    numbers = labels[:, None]
    for rows, same in ((table, False), (numbers, True)):
        model = ours(rows, labels)
        leaves = model.to_xgboost().predict(matrix(rows), pred_leaf=True)
        assert (load_model(formats.xgboost_bytes(model)).predict_leaves(rows) == leaves).all()
        assert (model.predict_leaves(rows) == leaves).all() == same


@pytest.mark.parametrize("kind", ["json", "ubj"])
def test_an_export_has_a_checksum_and_keeps_names_that_xgboost_refuses(kind):
    content = formats.xgboost_bytes(ours(pd.DataFrame({"a[0]": CODES}), LABELS), kind)
    assert load_model(content).schema.names == ("a[0]",)
    with pytest.raises(ModelFileError, match="changed since it was saved"):
        load_model(content.replace(b"a[0]", b"a[1]"))


def test_a_file_from_a_later_major_release_is_refused():
    document = json.loads(theirs(matrix(CODES[:, None], LABELS)).save_raw("json"))
    with pytest.raises(ModelFileError, match="from XGBoost 9"):
        load_model(json.dumps(document | {"version": [9, 0, 0]}).encode())


@pytest.mark.parametrize("missing_like", range(4))
def test_the_adapter_saves_xgboosts_model_of_codes_again(missing_like):
    table = np.where((np.arange(200) < 100) & (missing_like == CODES), np.nan, CODES)[:, None]
    model = theirs(matrix(table, LABELS, feature_types=["c"]))
    loaded = adapter.Booster(model_file=model.save_raw())
    again = type(model)(model_file=loaded.save_raw())
    table[:9] = 7
    assert_close(again.inplace_predict(table), model.inplace_predict(table))
    leaves = loaded.predict(adapter.DMatrix(table), pred_leaf=True)
    assert (again.predict(matrix(table, feature_types=["c"]), pred_leaf=True) == leaves).all()


@pytest.mark.parametrize("levels", [[5, 10, 20, 40], [40, 7, 5, 20, 10], [3, 2, 1, 0]])
def test_the_adapter_reads_an_arrays_numbers_as_codes(levels):
    table, codes = frame(np.array(levels[-4:])[CODES], levels), CODES[:, None] + len(levels) - 4
    model = adapter.train({"eta": 1, "lambda": 0}, adapter.DMatrix(table, LABELS), 2)
    model = adapter.train({}, adapter.DMatrix(table, LABELS), 1, xgb_model=model)
    saved = type(theirs(matrix(table, LABELS)))(model_file=model.save_raw())
    for rows in (table, codes, frame(table["a"].tolist())):
        for each in (model, adapter.Booster(model_file=model.save_raw())):
            assert_close(each.inplace_predict(rows), LABELS)
        assert_close(their_predictions(saved, rows), LABELS)
    with pytest.raises(ValueError, match="or their codes"):
        model.inplace_predict(table.astype(int))


def test_the_need_for_a_base_margin_survives_the_round_trip():
    model = train({"n_jobs": 1}, Dataset(CODES[:, None], LABELS, base_margin=1.0), 1)
    with pytest.raises(ValueError, match="needs one"):
        load_model(model.to_xgboost().save_raw()).predict([[1]])


def test_long_lists_are_the_smaller_side_and_must_fit_in_memory(monkeypatch):
    names = np.array([f"n{i}" for i in range(100)] + [None] * 3)
    table = frame(np.tile(names, 20))
    labels = np.tile(np.arange(103) % 10 == 1, 20) + np.tile(np.arange(103) % 7 == 0, 20) / 2
    model = ours(table, labels)
    exported = model.to_xgboost()
    assert_close(exported.inplace_predict(table), model.predict(table))
    assert exported.trees_to_dataframe()["Category"].dropna().map(len).max() <= 50
    monkeypatch.setattr("gpuboost.resources.SMALL_BYTES", 0)
    monkeypatch.setattr("gpuboost.resources.free_bytes", lambda: 10)
    with pytest.raises(MemoryError, match="lists the categories of each split"):
        formats.xgboost_bytes(model)
