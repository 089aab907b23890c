"""Codes, categories and absent entries mean the same to both libraries, or are refused."""

import dataclasses
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

from gpuboost import Dataset, formats, load_model, train
from gpuboost.formats import xgboost_limits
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
    marked = pickle.loads(pickle.dumps(dataclasses.replace(model, sparse_missing=())))
    for exported in (model.to_xgboost(sparse=True), marked.to_xgboost()):
        for rows in (scipy.sparse.csr_matrix(table), X):
            assert_close(exported.inplace_predict(rows), model.predict(X))

    with_nan = dataclasses.replace(model, sparse_missing=(0, 1))
    with pytest.raises(ValueError, match="both NaN and absent"):
        with_nan.to_xgboost()
    X[::3, 0] = np.nan
    assert_close(with_nan.to_xgboost(sparse=False).inplace_predict(X), model.predict(X))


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
    monkeypatch.setattr(xgboost_limits, "SMALL_BYTES", 0)
    monkeypatch.setattr(xgboost_limits, "free_bytes", lambda: 10)
    with pytest.raises(MemoryError, match="lists the categories of each split"):
        formats.xgboost_bytes(model)
